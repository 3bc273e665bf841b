"""Finds the addresses that match a search, and the addresses that a resource had before each move."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django.db import connection
from django.db.models import OuterRef, QuerySet, Subquery

from infraledger.engine.index_keys import Target
from infraledger.reports.resource_changes import (
    START,
    AddressPeriod,
    ResourceMove,
    RunPosition,
    address_periods,
    displaced_resource,
    enclosing_addresses,
)
from ledger.accounts.principals import Principal
from ledger.accounts.scope import matches_glob, readable
from ledger.db.columns import hash64, storable
from ledger.runs.models import ResourceAddress, RunResource, RunRow

MAX_MATCHES = 200
_BUSY_RUNS = 5000


# All moves in each target where this address, or one that encloses it, was the source or destination of a move.
_MOVES = """
    WITH move AS NOT MATERIALIZED (
        SELECT * FROM ledger_runresource AS touch JOIN ({runs}) AS run ON first_index = touch.run
        WHERE (moved_from IS NOT NULL OR moved_to IS NOT NULL)
            AND (phase IN ('apply', 'state') AND status = 'succeeded' OR phase = 'apply' AND status = 'failed')
    ), involved AS MATERIALIZED (
        SELECT DISTINCT stack, environment FROM move WHERE resource = ANY(%s)
    ), made AS MATERIALIZED (
        SELECT * FROM move WHERE EXISTS (SELECT FROM involved) AND moved_from IS NOT NULL
            AND (stack, environment) IN (SELECT * FROM involved) IS TRUE -- as a filter it is hashed, never looped over
    )
    SELECT stack, environment, began_at, first_index, source.address, destination.address, phase, status
    FROM made
    JOIN ledger_resource AS source ON source.id = moved_from
    JOIN ledger_resource AS destination ON destination.id = resource
"""
_LAST_USED = """
    SELECT DISTINCT ON (stack, environment) stack, environment, began_at, first_index
    FROM ledger_runresource AS touch JOIN ledger_runrow ON first_index = touch.run
    WHERE resource = %s AND stack = ANY(%s) AND action <> '' AND phase IN ('apply', 'state') AND status <> 'blocked'
    ORDER BY stack, environment, began_at DESC, first_index DESC
"""


def addresses_like(text: str, within: QuerySet[RunRow]) -> list[str]:
    """The matching addresses that these runs touched. Returns MAX_MATCHES + 1 of them if there are more."""
    changes = RunResource.objects.filter(resource=OuterRef("id"), run__in=within.values("pk"))
    named = ResourceAddress.objects.filter(matches_glob("address", text if "*" in text else f"*{text}*"))
    # A subquery for each address: a join would fetch every change of every match.
    touched = named.annotate(run=Subquery(changes.values("run")[:1])).filter(run__isnull=False)
    return sorted(touched.values_list("address", flat=True)[: MAX_MATCHES + 1])


def address_by_id(number: str) -> str:
    """Empty when there is none."""
    known = ResourceAddress.objects.filter(id=int(number)).first() if re.fullmatch(r"-?[0-9]{1,19}", number) else None
    return known.address if known else ""


@dataclass(frozen=True)
class AddressHistory:
    address: str
    within: QuerySet[RunRow]  # the runs to search: visible to the reader, and in the requested stack and environment
    periods: Mapping[Target, list[AddressPeriod]]  # only for targets where it has moved
    displaced: Mapping[Target, str]  # the new address of a resource that had this address before
    is_plain: bool  # it never moved, and no run has named a module or resource that encloses it
    is_busy_in_one_target: bool  # one target was asked for, and thousands of runs, of any, touched the address


def address_history(reader: Principal, address: str, stack: str = "", environment: str = "") -> AddressHistory:
    address, within = storable(address), runs_within(reader, stack, environment)
    moves = _moves(address, within)
    used = _last_used(address, {target.stack for target in moves})
    periods = {target: address_periods(address, made, used.get(target, START)) for target, made in moves.items()}
    here = {target: found[-1] for target, found in periods.items() if found[-1].address == address}
    former = {
        target: holder for target, period in here.items() if (holder := displaced_resource(period, moves[target]))
    }
    is_enclosed = ResourceAddress.objects.filter(id__in=list(map(hash64, enclosing_addresses(address)))).exists()
    is_busy = bool(stack and environment) and RunResource.objects.filter(resource=hash64(address))[_BUSY_RUNS:].exists()
    return AddressHistory(address, within, periods, former, not moves and not is_enclosed, is_busy)


def runs_within(reader: Principal, stack: str, environment: str) -> QuerySet[RunRow]:
    asked = {"stack": storable(stack), "environment": storable(environment.lower())}
    return readable(RunRow.objects.filter(**{column: name for column, name in asked.items() if name}), reader)


def runs_sql(runs: QuerySet[RunRow]) -> tuple[str, tuple[Any, ...]]:
    """SQL for these runs, with its parameters."""
    return runs.values("first_index", "stack", "environment", "began_at", "phase", "status").query.sql_with_params()


def _moves(address: str, within: QuerySet[RunRow]) -> dict[Target, list[ResourceMove]]:
    runs, parameters = runs_sql(within)
    found = defaultdict(list)
    with connection.cursor() as cursor:
        cursor.execute(
            _MOVES.format(runs=runs), [*parameters, [*map(hash64, (address, *enclosing_addresses(address)))]]
        )
        for stack, environment, at, index, source, destination, phase, status in cursor.fetchall():
            move = ResourceMove((at, index), source, destination, phase == "state", status == "succeeded")
            found[Target(stack, environment)].append(move)
    return found


def _last_used(address: str, stacks: set[str]) -> dict[Target, RunPosition]:
    with connection.cursor() as cursor:
        cursor.execute(_LAST_USED, [hash64(address), list(stacks)])
        return {Target(stack, environment): (at, index) for stack, environment, at, index in cursor.fetchall()}
