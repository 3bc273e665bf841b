"""The earlier incidents, rollbacks and drift of the resources that a plan changes.

This runs for every plan and gate call, so it is written in SQL, and each kind of memory is found by one query.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from django.db import connection

from infraledger.controls.assessment import Assessment
from infraledger.engine.merged_runs import MergedRun
from infraledger.records.runs import Phase, Run
from infraledger.reports.memories import Memory, MemoryKind, changed_addresses, latest_memories
from infraledger.reports.moves import StackMoves
from infraledger.reports.resource_changes import ResourceMove, RunPosition, enclosing_addresses
from ledger.accounts.principals import Principal
from ledger.accounts.scope import environment_patterns, within_scope
from ledger.db.columns import array_literal, hash64, storable
from ledger.gate.queries import PlanDetails
from ledger.resources.moves import moves_by_stack
from ledger.runs.models import RunRow

# How many of a stack's latest rollbacks, causes and drift episodes are searched. It limits the cost of each plan.
MAX_EARLIER_RUNS = 200
_LAST_INDEX = 2**63  # places the plan's own moves after every run that began at the same time

# Most stacks have none of the three, so one cheap query checks first.
_HAS_HISTORY = """
    SELECT
        EXISTS (SELECT FROM ledger_incidentrun WHERE is_cause AND stack = %(stack)s),
        EXISTS (SELECT FROM ledger_runrow WHERE rollback_of IS NOT NULL AND stack = %(stack)s),
        EXISTS (SELECT FROM ledger_episode WHERE stack = %(stack)s),
        EXISTS (SELECT FROM ledger_runresource WHERE moved_from IS NOT NULL)
"""
_WAS_MOVED_TO = "SELECT FROM ledger_runresource WHERE resource = ANY(%s::bigint[]) AND moved_from IS NOT NULL LIMIT 1"

_IS_EARLIER = "stack = %(stack)s AND began_at <= %(until)s AND lower(environment) LIKE ANY(%(environments)s)"
# Those of the plan's resources that a run also changed. NULL if the run lists no resources.
_SHARED = """(
    SELECT coalesce(array_agg(resource) FILTER (WHERE resource = ANY(%(resources)s::bigint[])), '{{}}')
    FROM ledger_runresource WHERE run = {}.first_index AND action <> 'read' AND (action <> '' OR outcome <> '')
    HAVING count(*) > 0
)"""
# OFFSET 0 keeps the planner from merging a subquery into a join, which could read every run of the stack.
_CAUSES = f"""
    WITH cause AS MATERIALIZED (
        SELECT *, {_SHARED.format("latest")} AS shared FROM (
            SELECT run, owner, reason, earlier.* FROM ledger_incidentrun AS mark, LATERAL (
                SELECT first_index, began_at, environment FROM (
                    SELECT first_index, began_at, stack, environment FROM ledger_runrow WHERE id = mark.run OFFSET 0
                ) AS run WHERE {_IS_EARLIER}
            ) AS earlier
            WHERE is_cause AND stack = %(stack)s AND run <> %(own_id)s
            ORDER BY began_at DESC LIMIT {MAX_EARLIER_RUNS}
        ) AS latest
    )
    SELECT owner::text, incident.began_at, title, incident.stack, incident.environment,
        cause.began_at, first_index, cause.environment, reason, shared
    FROM cause, LATERAL (
        SELECT began_at, title, stack, environment FROM ledger_incidentrow WHERE owner = cause.owner OFFSET 0
    ) AS incident
    WHERE shared <> '{{}}' AND incident.began_at <= %(until)s ORDER BY cause.began_at DESC, run
"""
# A revert that has reached staging is no warning to its own plan for prod. A rollback made from the bad commit is.
_ROLLBACKS = f"""
    WITH rollback AS MATERIALIZED (
        SELECT *, {_SHARED.format("latest")} AS shared FROM (
            SELECT id, first_index, began_at, environment, intent, rollback_of FROM ledger_runrow AS own
            WHERE {_IS_EARLIER} AND id <> %(own_id)s
                AND rollback_of IS NOT NULL AND phase IN ('apply', 'state') AND status = 'succeeded'
                AND (commit IS DISTINCT FROM %(commit)s
                    OR EXISTS (SELECT FROM ledger_runrow WHERE id = own.rollback_of AND commit = %(commit)s))
            ORDER BY began_at DESC LIMIT {MAX_EARLIER_RUNS}
        ) AS latest
    )
    SELECT id::text, environment, intent, rollback.began_at, rollback.first_index, rollback.shared, undone.*
    FROM rollback LEFT JOIN LATERAL (
        SELECT began_at, first_index, {_SHARED.format("named")} FROM (
            SELECT first_index, began_at, stack, environment FROM ledger_runrow
            WHERE id = rollback.rollback_of AND id <> %(own_id)s OFFSET 0
        ) AS named WHERE {_IS_EARLIER} OFFSET 0
    ) AS undone ON true
    WHERE rollback.shared IS DISTINCT FROM '{{}}'
"""
_EPISODES = f"""
    SELECT owner::text, began_at, environment, finding::text, resources FROM ledger_episode
    WHERE {_IS_EARLIER} AND resources && %(addresses)s::text[] ORDER BY began_at DESC LIMIT {MAX_EARLIER_RUNS}
"""
_LAST_RESOLUTION = "SELECT reason FROM ledger_closure WHERE subject = ANY(%s::uuid[]) ORDER BY index DESC LIMIT 1"


@dataclass(frozen=True)
class _MemorySearch:
    reader: Principal
    stack: str
    addresses: set[str]
    until: datetime
    own_id: str
    commit: str | None
    # For each address that one of the plan's resources had earlier, its address now and when it was moved.
    former_addresses: dict[str, tuple[str, RunPosition]]

    @cached_property
    def _by_id(self) -> dict[int, str]:
        return {hash64(address): address for address in (*self.addresses, *self.former_addresses)}

    @cached_property
    def parameters(self) -> dict[str, object]:
        return {
            "stack": self.stack,
            "until": self.until,
            "own_id": self.own_id,
            "commit": self.commit,
            "environments": environment_patterns(self.reader, self.stack),
            "resources": array_literal(self._by_id),
            "addresses": list(self._by_id.values()),
        }

    def current_addresses(self, addresses: Iterable[str], at: RunPosition) -> set[str]:
        """Those of the plan's addresses whose resources had one of these at that time."""
        if not self.former_addresses:
            return self.addresses.intersection(addresses)
        found = set()
        for address in addresses:
            moved = self.former_addresses.get(address)
            found.add(moved[0] if moved and at < moved[1] else address)
        return found & self.addresses

    def addresses_of(self, resources: Iterable[int], at: RunPosition) -> set[str]:
        return self.current_addresses(map(self._by_id.__getitem__, resources), at)


class _Cause(NamedTuple):
    incident: str
    incident_began_at: datetime
    title: str
    incident_stack: str
    incident_environment: str
    began_at: datetime
    first_index: int
    environment: str
    reason: str
    shared: list[int]


class _Episode(NamedTuple):
    id: str
    began_at: datetime
    environment: str
    finding: str
    resources: list[str]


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
    stack, addresses = storable(record.stack), set(map(storable, changed_addresses(record.plan)))
    if not addresses:
        return []
    [(has_causes, has_rollbacks, has_episodes, has_moves)] = _fetch(_HAS_HISTORY, {"stack": stack})
    if not (has_causes or has_rollbacks or has_episodes):
        return []
    planned, moves = _planned_moves(record, until), StackMoves()
    if has_moves and _any_was_moved_to({*addresses, *(move.source for move in planned)}):
        runs = within_scope(RunRow.objects.filter(stack=stack, began_at__lte=until).exclude(id=own_id), reader)
        moves = moves_by_stack(runs).get(stack, moves)
    for move in planned:
        moves.add(move)
    former = {old: (address, at) for address in addresses for old, at in moves.former_addresses(address)}
    past = _MemorySearch(reader, stack, addresses, until, own_id, record.commit and storable(record.commit), former)
    return [
        *latest_memories(_incident_memories(past) if has_causes else ()),
        *latest_memories(_rollback_memories(past) if has_rollbacks else ()),
        *(_drift_memories(past) if has_episodes else ()),
    ]


def _planned_moves(record: Run, at: datetime) -> list[ResourceMove]:
    return [
        ResourceMove((at, _LAST_INDEX), storable(change.previous_address), storable(change.address), False)
        for change in (record.plan and record.plan.changes) or ()
        if change.previous_address
    ]


def _any_was_moved_to(addresses: set[str]) -> bool:
    """In any stack. A state command may have moved a module that encloses one."""
    names = addresses.union(*map(enclosing_addresses, addresses))
    return bool(_fetch(_WAS_MOVED_TO, [array_literal(map(hash64, names))]))


def _incident_memories(past: _MemorySearch) -> Iterator[Memory]:
    latest: dict[str, _Cause] = {}
    addresses = defaultdict[str, set[str]](set)
    for cause in map(_Cause._make, _fetch(_CAUSES, past.parameters)):
        if shared := past.addresses_of(cause.shared, (cause.began_at, cause.first_index)):
            latest.setdefault(cause.incident, cause)
            addresses[cause.incident] |= shared
    for incident, cause in latest.items():
        if (title := _visible_title(past, cause)) is not None:
            when, where, named = cause.incident_began_at, cause.environment, sorted(addresses[incident])
            yield Memory(MemoryKind.INCIDENT, incident, when, past.stack, where, named, cause.reason, title)


def _visible_title(past: _MemorySearch, cause: _Cause) -> str | None:
    """None if the incident is outside the reader's scope. Empty if it names no stack or environment and so may be."""
    reader = past.reader
    if not reader.is_scoped or reader.context.in_scope(cause.incident_stack, cause.incident_environment):
        return cause.title
    stack = past.stack if cause.incident_stack == "*" else cause.incident_stack
    environment = cause.environment if cause.incident_environment == "*" else cause.incident_environment
    return "" if reader.context.in_scope(stack, environment) else None


def _rollback_memories(past: _MemorySearch) -> Iterator[Memory]:
    """The rolled-back resources are those that both runs changed, ignoring a run that lists none."""
    for rollback, where, intent, when, *columns in _fetch(_ROLLBACKS, past.parameters):
        pair = ((when, *columns[:2]), columns[2:])
        named = [past.addresses_of(shared, (at, index)) for at, index, shared in pair if shared is not None]
        if named and (addresses := sorted(set.intersection(*named))):
            yield Memory(MemoryKind.ROLLBACK, rollback, when, past.stack, where, addresses, intent)


def _drift_memories(past: _MemorySearch) -> Iterator[Memory]:
    """For resources that have been in at least two drift episodes."""
    seen = list(map(_Episode._make, _fetch(_EPISODES, past.parameters)))
    drifted = [past.current_addresses(episode.resources, (episode.began_at, 0)) for episode in seen]
    times = Counter(address for addresses in drifted for address in addresses)
    again = {address for address, count in times.items() if count > 1}
    if episodes := [episode for episode, own in zip(seen, drifted, strict=True) if not again.isdisjoint(own)]:
        last, addresses = episodes[0], sorted(again, key=lambda address: (-times[address], address))
        resolutions = _fetch(_LAST_RESOLUTION, [array_literal(episode.finding for episode in episodes)])
        reason, where = resolutions[0][0] if resolutions else "", last.environment
        yield Memory(
            MemoryKind.DRIFT, last.id, last.began_at, past.stack, where, addresses, reason, episodes=len(episodes)
        )


def _fetch(sql: str, parameters: Sequence[Any] | dict[str, Any]) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return list(cursor.fetchall())
