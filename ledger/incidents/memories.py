"""The earlier incidents, rollbacks and drift of the resources that a plan changes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple
from uuid import UUID

from django.contrib.postgres.aggregates import ArrayAgg
from django.db import connection
from django.db.models import Q, QuerySet

from infraledger.controls.assessment import Assessment
from infraledger.engine.merged_runs import MergedRun
from infraledger.records.plans import Action
from infraledger.records.runs import Phase, Run
from infraledger.reports.memories import Memory, MemoryKind, changed_addresses, latest_memories
from infraledger.reports.moves import StackMoves
from infraledger.reports.resource_changes import ResourceMove, RunPosition
from ledger.accounts.principals import Principal
from ledger.accounts.scope import within_scope
from ledger.db.columns import hash64, storable
from ledger.db.expressions import in_array, in_subquery
from ledger.findings.models import Closure
from ledger.gate.queries import PlanDetails
from ledger.incidents.models import IncidentRow, IncidentRun
from ledger.resources.moves import moves_by_stack
from ledger.runs.models import RunResource, RunRow
from ledger.runs.queries import completed_rollbacks
from ledger.stacks.models import DriftEpisodeRow

# How many of a stack's latest rollbacks, causes and drift episodes are searched. It limits the cost of each plan.
MAX_EARLIER_RUNS = 200
_LAST_INDEX = 2**63  # places the plan's own moves after every run that began at the same time

# This runs for every plan, and most stacks have none of the three, so one cheap query checks first.
_HAS_HISTORY = """
    SELECT
        EXISTS (SELECT FROM ledger_incidentrun WHERE is_cause AND stack = %(stack)s),
        EXISTS (SELECT FROM ledger_runrow WHERE rollback_of IS NOT NULL AND stack = %(stack)s),
        EXISTS (SELECT FROM ledger_episode WHERE stack = %(stack)s)
"""

# For each run's first index, the plan's addresses that the run also changed. Runs that list no resources are absent.
_SharedAddresses = Mapping[int, set[str]]


@dataclass(frozen=True)
class _MemorySearch:
    reader: Principal
    stack: str
    addresses: set[str]
    until: datetime
    own_id: str
    planned_moves: Sequence[ResourceMove]

    @cached_property
    def former_addresses(self) -> dict[str, tuple[str, RunPosition]]:
        """For each address that one of the plan's resources had earlier, its address now and when it was moved."""
        moves = moves_by_stack(self.runs).get(self.stack, StackMoves())
        for move in self.planned_moves:
            moves.add(move)
        return {old: (address, at) for address in self.addresses for old, at in moves.former_addresses(address)}

    def current_addresses(self, addresses: Iterable[str], at: RunPosition) -> set[str]:
        """Those of the plan's addresses whose resources had one of these at that time."""
        found = set()
        for address in addresses:
            moved = self.former_addresses.get(address)
            found.add(moved[0] if moved and at < moved[1] else address)
        return found & self.addresses

    @property
    def runs(self) -> QuerySet[RunRow]:
        rows = within_scope(RunRow.objects.order_by("-began_at"), self.reader)
        return rows.filter(stack=self.stack, began_at__lte=self.until).exclude(id=self.own_id)


class _EarlierRun(NamedTuple):
    """Hundreds are read for each plan, and a model instance takes ten times as long to create."""

    pk: int
    id: UUID
    began_at: datetime
    stack: str
    environment: str
    intent: str
    rollback_of: UUID | None


def _latest_runs(runs: QuerySet[RunRow]) -> list[_EarlierRun]:
    return list(map(_EarlierRun._make, runs.values_list(*_EarlierRun._fields)[:MAX_EARLIER_RUNS]))


def memories_of_run(reader: Principal, assessment: Assessment) -> list[Memory]:
    """The memories as of when a plan or an apply began."""
    run = assessment.run
    is_change = run.record.phase in (Phase.PLAN, Phase.APPLY)
    return _memories(reader, assessment.evidence.merged_record, run.began_by, run.id) if is_change else []


def memories_of_new_plan(reader: Principal, run: MergedRun) -> list[Memory]:
    """Like `memories_of_run`, for a plan that has not been assessed."""
    return _memories(reader, run.record, run.began_by, run.id)


def memories_of_plan(reader: Principal, plan: PlanDetails) -> list[Memory]:
    """The memories as of now or, if the plan has been applied, as of that apply."""
    run = next((apply for apply in plan.applies if apply.ran), plan.preview.assessment.run)
    return _memories(reader, plan.preview.record, run.began_by, run.id)


def _memories(reader: Principal, record: Run, until: datetime, own_id: str) -> list[Memory]:
    """Searches the record's stack in every environment of the reader's scope. The reader may be a pipeline."""
    planned_moves = [
        ResourceMove((until, _LAST_INDEX), storable(change.previous_address), storable(change.address), False)
        for change in (record.plan and record.plan.changes) or ()
        if change.previous_address
    ]
    addresses = set(map(storable, changed_addresses(record.plan)))
    past = _MemorySearch(reader, storable(record.stack), addresses, until, own_id, planned_moves)
    if not past.addresses:
        return []
    with connection.cursor() as cursor:
        cursor.execute(_HAS_HISTORY, {"stack": past.stack})
        has_causes, has_rollbacks, has_episodes = cursor.fetchone()
    return [
        *latest_memories(_incident_memories(past) if has_causes else ()),
        *latest_memories(_rollback_memories(past) if has_rollbacks else ()),
        *(_drift_memories(past) if has_episodes else ()),
    ]


def _incident_memories(past: _MemorySearch) -> Iterator[Memory]:
    marks = IncidentRun.objects.filter(is_cause=True, stack=past.stack)
    causes = {run.id: run for run in _latest_runs(past.runs.filter(in_subquery("id", marks.values("run"))))}
    shared = _shared_addresses(past, causes.values())
    if not (sharing := [run.id for run in causes.values() if shared.get(run.pk)]):
        return
    links = defaultdict(list)
    for link in (
        marks.filter(in_array("run", sharing)).order_by("run").values_list("owner", "run", "reason", named=True)
    ):
        links[link.owner].append(link)
    for incident in IncidentRow.objects.filter(in_array("owner", links), began_at__lte=past.until):
        own = links[incident.owner]
        addresses = sorted({address for link in own for address in shared[causes[link.run].pk]})
        last = max(own, key=lambda link: causes[link.run].began_at)
        where, identity = causes[last.run].environment, str(incident.owner)
        if (title := _visible_title(past.reader, incident, causes[last.run])) is not None:
            yield Memory(
                MemoryKind.INCIDENT, identity, incident.began_at, past.stack, where, addresses, last.reason, title
            )


def _visible_title(reader: Principal, incident: IncidentRow, cause: _EarlierRun) -> str | None:
    """None if the incident is outside the reader's scope. Empty if it names no stack or environment and so may be."""
    if reader.context.in_scope(incident.stack, incident.environment):
        return incident.title
    stack = cause.stack if incident.stack == "*" else incident.stack
    environment = cause.environment if incident.environment == "*" else incident.environment
    return "" if reader.context.in_scope(stack, environment) else None


def _rollback_memories(past: _MemorySearch) -> Iterator[Memory]:
    rollbacks = _latest_runs(past.runs & completed_rollbacks())
    named_by = in_array("id", (rollback.rollback_of for rollback in rollbacks if rollback.rollback_of))
    undone = {run.id: run for run in _latest_runs(past.runs.filter(named_by))}
    shared = _shared_addresses(past, [*rollbacks, *undone.values()])
    for rollback in rollbacks:
        # The rolled-back resources are those that both runs changed, ignoring a run that lists none.
        pair = (rollback, undone.get(rollback.rollback_of) if rollback.rollback_of else None)
        named = [shared[run.pk] for run in pair if run and run.pk in shared]
        if named and (addresses := sorted(set.intersection(*named))):
            when, where = rollback.began_at, rollback.environment
            yield Memory(MemoryKind.ROLLBACK, str(rollback.id), when, past.stack, where, addresses, rollback.intent)


def _drift_memories(past: _MemorySearch) -> Iterator[Memory]:
    """For resources that have been in at least two drift episodes."""
    rows = DriftEpisodeRow.objects.filter(
        stack=past.stack, began_at__lte=past.until, resources__overlap=[*past.addresses, *past.former_addresses]
    )
    seen = list(within_scope(rows, past.reader).order_by("-began_at")[:MAX_EARLIER_RUNS])
    drifted = {episode: past.current_addresses(episode.resources, (episode.began_at, 0)) for episode in seen}
    times = Counter(address for addresses in drifted.values() for address in addresses)
    again = {address for address, count in times.items() if count > 1}
    if episodes := [episode for episode in seen if not again.isdisjoint(drifted[episode])]:
        last, addresses = episodes[0], sorted(again, key=lambda address: (-times[address], address))
        reason, count = _last_resolution(episodes), len(episodes)
        yield Memory(
            MemoryKind.DRIFT,
            str(last.owner),
            last.began_at,
            past.stack,
            last.environment,
            addresses,
            reason,
            episodes=count,
        )


def _last_resolution(episodes: Sequence[DriftEpisodeRow]) -> str:
    closures = Closure.objects.filter(in_array("subject", (episode.finding for episode in episodes)))
    return closures.order_by("-index").values_list("reason", flat=True).first() or ""


def _shared_addresses(past: _MemorySearch, runs: Iterable[_EarlierRun]) -> _SharedAddresses:
    if not (indexes := {run.pk: (run.began_at, run.pk) for run in runs}):
        return {}
    named = {hash64(address): address for address in (*past.addresses, *past.former_addresses)}
    changes = RunResource.objects.filter(in_array("run", indexes)).exclude(
        Q(action="", outcome="") | Q(action=Action.READ)
    )
    found = changes.values_list("run").annotate(ours=ArrayAgg("resource", filter=in_array("resource", named)))
    return {run: past.current_addresses((named[key] for key in keys or ()), indexes[run]) for run, keys in found}
