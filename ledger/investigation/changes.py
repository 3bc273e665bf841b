"""Gathers the changes around a moment: those that runs made, those that runs only noticed, and those in audit logs."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import islice
from typing import Any
from uuid import UUID

from django.db import connection
from django.db.models import OuterRef, Q, QuerySet, Subquery

from infraledger.engine.index_keys import Target
from infraledger.engine.merged_runs import UNFINISHED_AFTER
from infraledger.engine.message_formatting import join_names
from infraledger.query.grammar import QueryTerm
from infraledger.query.query_keys import FREE_TEXT, addresses_in_stacks
from infraledger.records import globs
from infraledger.records.plans import Action, ChangeOutcome
from infraledger.records.quantities import format_rough_duration, pluralize
from infraledger.records.runs import Phase, Status
from infraledger.records.verdicts import Control
from ledger.accounts.scope import readable
from ledger.db.columns import hash64
from ledger.db.expressions import exists_per_row, in_subquery
from ledger.findings.models import FindingRow
from ledger.investigation.covered_targets import Focus
from ledger.investigation.parameters import InvestigationParameters
from ledger.investigation.ranking import (
    CandidateChange,
    Reason,
    Scored,
    UnrecordedChange,
    target_reasons,
)
from ledger.outside_changes.models import ManualSessionRow, ResourceMatchRow
from ledger.outside_changes.queries import manual_sessions
from ledger.resources.moves import moves_by_stack
from ledger.runs.models import IS_LONG, LONG_RUN, ResourceAddress, RunResource, RunRow
from ledger.runs.queries import completed_rollbacks
from ledger.runs.search import newest_first, search_runs
from ledger.stacks.models import DriftEpisodeRow

MAX_SESSIONS = 200


MAX_CHANGES = 2000
_MAX_OTHERS = 200  # of later changes, of gaps, of episodes of drift, and of rollbacks
_NOTICED_WITHIN = timedelta(days=30)

# Materializes both sides. Otherwise PostgreSQL compares the resources of every suspect with those of every rollback.
_ROLLED_BACK = """
    WITH undone AS MATERIALIZED (
        SELECT rollback.first_index AS rollback, rollback.began_at, undone.id, undone.stack, resource
        FROM ledger_runrow AS rollback
        JOIN ledger_runrow AS undone ON undone.id = rollback.rollback_of
        JOIN ledger_runresource ON run = undone.first_index
        WHERE rollback.first_index = ANY(%s) AND action NOT IN ('', 'read')
        UNION ALL
        SELECT rollback.first_index, rollback.began_at, undone.id, undone.stack, moved.resource
        FROM unnest(%s::bigint[], %s::bigint[]) AS moved (run, resource)
        JOIN ledger_runrow AS undone ON undone.first_index = moved.run
        JOIN ledger_runrow AS rollback ON undone.id = rollback.rollback_of AND rollback.first_index = ANY(%s)
    ), suspect AS MATERIALIZED (
        SELECT first_index, began_at, id, stack, resource
        FROM ledger_runrow JOIN ledger_runresource ON run = first_index
        WHERE first_index = ANY(%s) AND action NOT IN ('', 'read')
    )
    SELECT DISTINCT ON (first_index) first_index, rollback FROM suspect JOIN undone USING (stack, resource)
    WHERE suspect.began_at > undone.began_at AND suspect.id <> undone.id
    ORDER BY first_index, undone.began_at DESC
"""


@dataclass(frozen=True)
class GatheredChanges:
    before: list[CandidateChange]
    after: list[CandidateChange]
    is_truncated: bool  # the window holds more than MAX_CHANGES, and these are the latest


def gather_changes(parameters: InvestigationParameters, focus: Focus) -> GatheredChanges:
    runs = focus.runs()
    made = _in_window(_that_changed_something(runs), parameters)
    later = _that_changed_something(runs).filter(began_at__gt=parameters.latest, began_at__lte=parameters.until)
    changes = {run.id: CandidateChange(run) for run in made[:MAX_CHANGES]}
    unrecorded = _unrecorded_changes(parameters, focus)
    for run in runs.filter(id__in=list(unrecorded)):
        changes[run.id] = CandidateChange(run, is_made_by_run=run.id in changes, unrecorded=tuple(unrecorded[run.id]))
    return GatheredChanges(
        _with_relevance(list(changes.values()), parameters, focus),
        [CandidateChange(run) for run in later.reverse()[:_MAX_OTHERS]],
        is_truncated=len(made) > MAX_CHANGES,
    )


def _that_changed_something(runs: QuerySet[RunRow]) -> QuerySet[RunRow]:
    """A resource that failed may have been changed first, though it is in no count."""
    attempted = RunResource.objects.filter(
        run=OuterRef("first_index"), outcome__in=[ChangeOutcome.DONE, ChangeOutcome.FAILED]
    )
    others = (Q(**{name: None}) | Q(**{name: 0}) for name in ("imported", "moved", "forgotten"))
    stopped_at_once = Q(*others, status__in=[Status.FAILED, Status.CANCELLED], add=0, change=0, destroy=0)
    runs = runs.filter(phase__in=[Phase.APPLY, Phase.STATE]).exclude(status=Status.BLOCKED)
    return runs.filter(
        Q(changes_something=True) & ~stopped_at_once | ~Q(status="succeeded") & exists_per_row(attempted)
    )


def _in_window(runs: QuerySet[RunRow], parameters: InvestigationParameters) -> list[RunRow]:
    """Newest first, and one more than MAX_CHANGES at most. Includes runs that began earlier and were still running."""
    since, reach = parameters.since, parameters.since - max(LONG_RUN, UNFINISHED_AFTER)
    is_running = Q(status=Status.STARTED, began_at__gt=since - UNFINISHED_AFTER)
    in_window = Q(began_at__gte=since) | Q(finished_at__gte=since) | is_running
    recent = runs.filter(in_window, began_at__gt=reach, began_at__lte=parameters.latest)
    long_runs = RunRow.objects.filter(IS_LONG, finished_at__gte=since, received_at__gte=since, began_at__lte=reach)
    earlier = runs.filter(in_subquery("first_index", long_runs.values("first_index")))
    return [*recent[: MAX_CHANGES + 1], *earlier[: MAX_CHANGES + 1]][: MAX_CHANGES + 1]


def _unrecorded_changes(parameters: InvestigationParameters, focus: Focus) -> dict[UUID, list[UnrecordedChange]]:
    """State gaps and drift, by the id of the run that noticed them. Resolved ones are included."""
    period = (parameters.since, parameters.at + _NOTICED_WITHIN)
    gaps = focus.rows(FindingRow.objects.filter(control=Control.STATE_GAP, opens_at__range=period))
    episodes = focus.rows(DriftEpisodeRow.objects.filter(began_at__range=period))
    found = defaultdict(list)
    for gap in _possibly_before(gaps, "opens_at", Q(shows_serial=True), parameters):
        found[gap.owner].append(UnrecordedChange(Control.STATE_GAP, gap.previous_check_at, gap.message))
    for episode in _possibly_before(episodes, "began_at", Q(phase=Phase.DRIFT, status=Status.SUCCEEDED), parameters):
        found[episode.owner].append(UnrecordedChange(Control.DRIFT, episode.previous_check_at, describe_drift(episode)))
    return found


def _possibly_before(rows: QuerySet[Any], noticed: str, looks: Q, parameters: InvestigationParameters) -> QuerySet[Any]:
    """Keeps the rows whose previous check was before the moment, so that the change may have been too."""
    earlier = RunRow.objects.filter(looks, stack=OuterRef("stack"), environment=OuterRef("environment"))
    earlier = earlier.filter(began_at__lt=OuterRef(noticed)).order_by("-began_at")
    rows = rows.annotate(previous_check_at=Subquery(earlier.values("began_at")[:1]))
    first_look = Q(previous_check_at=None, **{f"{noticed}__lte": parameters.at + parameters.window})
    return rows.filter(Q(previous_check_at__lt=parameters.at) | first_look).order_by(f"-{noticed}")[:_MAX_OTHERS]


def describe_drift(episode: DriftEpisodeRow) -> str:
    if episode.resource_count > 3 and episode.resources:
        return f"{episode.resources[0]} and {pluralize(episode.resource_count - 1, 'other resource')}"
    return join_names(episode.resources) or "resources that the check does not list"


def _with_relevance(
    changes: Sequence[CandidateChange], parameters: InvestigationParameters, focus: Focus
) -> list[CandidateChange]:
    indexes = [change.run.first_index for change in changes]
    touching, rollbacks = _runs_touching_resources(indexes, focus), _earlier_rollbacks(changes, parameters, focus)
    return [
        replace(
            change,
            is_affected=focus.names_a_stack and change.target in (focus.affected or ()),
            path=focus.upstream.get(change.target, ()),
            touches_the_resource=change.run.first_index in touching,
            earlier_rollback=rollbacks.get(change.run.first_index),
        )
        for change in changes
    ]


def _runs_touching_resources(indexes: Collection[int], focus: Focus) -> set[int]:
    if not focus.resources:
        return set()
    runs = search_runs(focus.resources, focus.reader).filter(first_index__in=indexes)
    return set(runs.values_list("first_index", flat=True))


def _earlier_rollbacks(
    changes: Sequence[CandidateChange], parameters: InvestigationParameters, focus: Focus
) -> dict[int, RunRow]:
    """Searches every environment, since a rollback in staging is relevant to prod."""
    done = readable(completed_rollbacks(), focus.reader).filter(stack__in={change.run.stack for change in changes})
    newest = done.filter(began_at__lt=parameters.at).order_by("-began_at")
    latest = dict(newest.values_list("pk", "rollback_of")[:_MAX_OTHERS])
    moved = list(_later_addresses(list(latest.values()), focus))
    moved_columns = [[run for run, _ in moved], [hash64(address) for _, address in moved]]
    with connection.cursor() as cursor:
        cursor.execute(
            _ROLLED_BACK, [list(latest), *moved_columns, list(latest), [change.run.first_index for change in changes]]
        )
        found = dict(cursor.fetchall())
    rollbacks = newest_first().in_bulk(set(found.values()))
    return {suspect: rollbacks[rollback] for suspect, rollback in found.items()}


def _later_addresses(run_ids: Collection[UUID | None], focus: Focus) -> Iterator[tuple[int, str]]:
    """For each of these runs, the addresses that the resources which it changed were moved to afterwards."""
    undone = RunRow.objects.filter(id__in=run_ids).only("stack", "began_at").in_bulk()
    stacks = {run.stack for run in undone.values()}
    moves = moves_by_stack(readable(RunRow.objects.filter(stack__in=stacks), focus.reader))
    changed = RunResource.objects.filter(run__in=[run.pk for run in undone.values() if run.stack in moves])
    address = Subquery(ResourceAddress.objects.filter(id=OuterRef("resource")).values("address"))
    for index, name in changed.exclude(action__in=["", Action.READ]).values_list("run", address):
        run = undone[index]
        yield from ((index, later) for later in moves[run.stack].later_addresses(name, (run.began_at, index)))


@dataclass(frozen=True)
class OutsideSuspect(Scored):
    session: ManualSessionRow
    matches: Sequence[ResourceMatchRow]

    is_outside_change = True

    @property
    def title(self) -> str:
        return f"Outside the pipeline: {self.session.deeds}"


def outside_suspects(parameters: InvestigationParameters, focus: Focus) -> tuple[list[OutsideSuspect], bool]:
    """The latest manual sessions, and whether there were more. One with no stack counts for its whole environment."""
    rows = manual_sessions(focus.reader).filter(
        _in_focus(focus), ended_at__gte=parameters.since, began_at__lte=parameters.latest
    )
    passing = (row for row in rows if _session_matches(row, parameters))
    found = list(islice(passing, MAX_SESSIONS))
    matches = defaultdict(list)
    of_found = ResourceMatchRow.objects.filter(sitting__in=[row.id for row in found]).order_by("position")
    for match in readable(of_found, focus.reader):
        matches[match.sitting].append(match)
    return [_outside_suspect(row, matches[row.id], parameters, focus) for row in found], any(passing)


def _in_focus(focus: Focus) -> Q:
    if not focus.names_a_stack:
        return Q()
    untied = Q(stack="", environment__in={target.environment for target in focus.targets})
    return untied | Q(id__in=focus.rows(ResourceMatchRow.objects.all()).values("sitting"))


def _session_matches(row: ManualSessionRow, parameters: InvestigationParameters) -> bool:
    """A positive term whose key only runs have excludes every session."""
    fields = {"env": row.environment, "finding": str(Control.OUTSIDE_CHANGE)}
    fields |= dict.fromkeys(("actor", "author", "person"), row.person)

    def meets(term: QueryTerm) -> bool:
        if term.key in ("stack", "resource"):
            return not term.negated or (term.key == "stack" and _matches(term.values, row.stack))
        if term.key == FREE_TEXT:
            return _matches([f"*{value}*" for value in term.values], row.message)
        return term.key in fields and _matches(term.values, fields[term.key])

    return all(meets(term) != term.negated for term in parameters.query.terms)


def _matches(patterns: Sequence[str], text: str) -> bool:
    return any(globs.matches(glob.lower(), text.lower()) for glob in patterns)


def _outside_suspect(
    row: ManualSessionRow, matches: Sequence[ResourceMatchRow], parameters: InvestigationParameters, focus: Focus
) -> OutsideSuspect:
    age = max(parameters.at - row.ended_at, timedelta())
    when = f"Its last call was {format_rough_duration(age)} before." if age else "Still going on at that moment."
    return OutsideSuspect(
        (Reason("time", when), *_risk_reasons(row), *_relevance_reasons(matches, focus)), age, row, matches
    )


def _risk_reasons(row: ManualSessionRow) -> Iterator[Reason]:
    under = ", under a break-glass" if row.break_glass else ""
    yield Reason("outside-change", f"Made outside the pipeline, by {row.person} in {row.site}{under}.")
    if row.destroys:
        yield Reason("destructive", "Destructive: it deleted something.")


def _relevance_reasons(matches: Sequence[ResourceMatchRow], focus: Focus) -> Iterator[Reason]:
    asked = [glob for term in (focus.resources.terms if focus.resources else ()) for glob in term.values]
    moved = addresses_in_stacks(asked)
    if any(_matches([*asked, *moved.get(match.stack.lower(), ())], match.address) for match in matches):
        yield Reason("resource", "Likely touched the resource that was asked about.")
    targets = [Target(match.stack, match.environment) for match in matches]
    is_affected = focus.names_a_stack and any(target in (focus.affected or ()) for target in targets)
    yield from target_reasons(is_affected, next(filter(None, map(focus.upstream.get, targets)), ()))
