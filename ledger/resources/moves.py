"""The moves that runs made, by stack, and the other addresses that a `resource:` term stands for."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from django.db.models import OuterRef, Q, QuerySet, Subquery

from infraledger.query.grammar import Query, QueryTerm
from infraledger.query.query_keys import TARGET_KEYS, address_in_stack, split_address_in_stack, value_globs
from infraledger.records import globs
from infraledger.records.addresses import short_pulumi_name
from infraledger.records.errors import storable
from infraledger.records.runs import Phase, Status
from infraledger.reports.moves import StackMoves
from infraledger.reports.resource_changes import ResourceMove, enclosing_addresses
from ledger.accounts.principals import Principal
from ledger.accounts.scope import matches_any_glob, within_scope
from ledger.db.columns import hash64
from ledger.db.expressions import in_subquery
from ledger.runs.models import ResourceAddress, RunResource, RunRow
from ledger.runs.search import query_condition

_MAX_MOVES = 10_000  # the latest, of all the stacks that are asked about
_INSTANCE_KEY = re.compile(r'\[(\d+|"(?:[^"\\]|\\.)*")\]$')
# A failed apply has usually made its moves.
_MADE_ITS_MOVES = Q(phase__in=[Phase.APPLY, Phase.STATE], status=Status.SUCCEEDED) | Q(
    phase=Phase.APPLY, status=Status.FAILED
)


def moves_by_stack(runs: QuerySet[RunRow]) -> dict[str, StackMoves]:
    """The moves that these runs made. It starts from the index of moves, which most runs are not in."""
    rows = RunResource.objects.filter(moved_from__isnull=False)
    movers = runs.filter(_MADE_ITS_MOVES, in_subquery("first_index", rows.values("run").distinct()))
    by_index = {
        run.first_index: run for run in movers.values_list("first_index", "stack", "began_at", "phase", named=True)
    }
    pairs = rows.filter(run__in=list(by_index)).order_by("-run")
    found = defaultdict[str, StackMoves](StackMoves)
    for index, source, destination in pairs.values_list("run", _address("moved_from"), _address("resource"))[
        :_MAX_MOVES
    ]:
        run = by_index[index]
        found[run.stack].add(ResourceMove((run.began_at, index), source, destination, run.phase == Phase.STATE))
    return dict(found)


def _address(column: str) -> Subquery:
    return Subquery(ResourceAddress.objects.filter(id=OuterRef(column)).values("address"))


def with_moved_addresses(terms: Sequence[QueryTerm], reader: Principal, limit: int) -> tuple[list[QueryTerm], bool]:
    """Adds to each `resource` term the addresses before and after each move, and says whether `limit` cut them."""
    places = (replace(term, values=_lower(term.values)) for term in terms if term.key in TARGET_KEYS)
    target_query, expanded, is_cut = Query(tuple(places)), [], False
    for term in terms:
        if term.key == "resource":
            runs = within_scope(RunRow.objects.filter(query_condition(target_query)), reader)
            added = sorted(set(_other_addresses(term, runs)).difference(term.values))
            expanded.append(replace(term, values=(*term.values, *added[:limit])))
            limit, is_cut = max(limit - len(added), 0), is_cut or len(added) > limit
        else:
            expanded.append(term)
    return expanded, is_cut


def _other_addresses(term: QueryTerm, runs: QuerySet[RunRow]) -> Iterator[str]:
    typed = [short_pulumi_name(storable(value)) for value in term.values if not split_address_in_stack(value)]
    if not typed:
        return
    patterns = value_globs("resource", _lower(typed))
    for stack, moves in moves_by_stack(runs.filter(stack__in=_stacks_that_moved(typed))).items():
        named = (address for address in moves.addresses if _matches(patterns, address))
        for address in {*named, *(value for value in typed if "*" not in value)}:
            key = "" if address.lower() in _lower(typed) else _instance_key(address)
            former = (other for other, _ in moves.former_addresses(address))
            for other in (*former, *moves.later_addresses(address)):
                if not _matches(patterns, other):
                    yield address_in_stack(other.removesuffix(key), stack)  # one value for all of its instances


def _stacks_that_moved(typed: Sequence[str]) -> list[str]:
    """Those with a move from or to an address that is like one of these, or that encloses one."""
    enclosing = [hash64(name) for value in typed for name in enclosing_addresses(value)]
    like = ResourceAddress.objects.filter(matches_any_glob("address", (f"*{value}*" for value in typed)))
    moves = RunResource.objects.filter(Q(moved_from__isnull=False) | Q(moved_to__isnull=False))
    runs = (
        moves.filter(resource__in=like.values("id"))
        .values("run")
        .union(moves.filter(resource__in=enclosing).values("run"))
    )
    return list(RunRow.objects.filter(first_index__in=runs).values_list("stack", flat=True).distinct())


def _instance_key(address: str) -> str:
    return found[0] if (found := _INSTANCE_KEY.search(address)) else ""


def _matches(patterns: Iterable[str], address: str) -> bool:
    return any(globs.matches(glob, address.lower()) for glob in patterns)


def _lower(values: Iterable[str]) -> tuple[str, ...]:
    return tuple(value.lower() for value in values)
