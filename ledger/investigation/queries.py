"""Runs an investigation in a fixed number of queries, and loads the details of its top suspects."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID

from django.db import connection

from infraledger.records import globs
from infraledger.records.history import PullRequest
from infraledger.records.parser import load
from infraledger.records.run_review import Waiver
from infraledger.records.runs import Run
from infraledger.records.values import ValueChange
from infraledger.records.verdicts import Control, Finding
from infraledger.reports.history import RunFlag
from ledger.accounts.principals import Principal
from ledger.break_glass.models import BreakGlassRow
from ledger.investigation.changes import OutsideSuspect, gather_changes, outside_suspects
from ledger.investigation.covered_targets import Focus, focus_of
from ledger.investigation.parameters import InvestigationParameters
from ledger.investigation.ranking import CandidateChange, Suspect, group_by_rollout, rank_changes
from ledger.investigation.state_at_time import InvestigationContext, investigation_context
from ledger.rollouts.queries import newest_rollouts
from ledger.runs.models import RunRow
from ledger.runs.summaries import run_summaries
from ledger.stacks.models import DriftEpisodeRow
from ledger.values.diffs import diffs_of_runs
from ledger.values.queries import Values
from ledger.waivers.models import WaiverRow, WaiverUse

_MAX_RESOURCES = 4
_MAX_EXCEPTIONS = 5  # of waivers, and of findings

_RESOURCES = f"""
    SELECT wanted, address, action, outcome, total FROM unnest(%s::bigint[]) AS wanted, LATERAL (
        SELECT resource, action, outcome, count(*) OVER () AS total,
            CASE outcome WHEN 'failed' THEN 2 WHEN 'not_started' THEN -2 ELSE 0 END
                + (action IN ('delete', 'replace'))::int AS weight
        FROM ledger_runresource WHERE run = wanted AND action NOT IN ('', 'read')
        ORDER BY weight DESC, resource LIMIT {_MAX_RESOURCES}
    ) AS touched JOIN ledger_resource ON id = resource ORDER BY weight DESC, address
"""


@dataclass(frozen=True)
class Deviation:
    """A waiver, break-glass or finding on a change."""

    kind: str  # waived, break-glass, or a control
    message: str


@dataclass(frozen=True)
class ChangedResource:
    address: str
    action: str
    outcome: str
    total: int  # how many the run touched in all
    values: Sequence[ValueChange] = ()


@dataclass(frozen=True)
class SuspectDetails:
    suspect: Suspect
    pull_requests: Sequence[PullRequest] = ()
    exceptions: Sequence[Deviation] = ()
    resources: Sequence[ChangedResource] = ()  # the first few: those that failed, then those destroyed
    values: Values | None = None
    drifted: Sequence[Sequence[ValueChange]] = ()  # for each of the first resources of the drift that the run noticed

    is_outside_change = False

    @property
    def run(self) -> RunRow:
        return self.suspect.change.run

    @property
    def title(self) -> str:
        return change_title(self.suspect.change)

    @property
    def headline(self) -> str:
        """The title of its only pull request, or else its intent."""
        return (len(self.pull_requests) == 1 and self.pull_requests[0].title) or self.title

    @property
    def authors(self) -> list[str]:
        """Of its pull requests, or else whoever started it. Nobody is named for a change that a run only noticed."""
        if not self.suspect.change.is_made_by_run:
            return []
        written = [pull_request.author for pull_request in self.pull_requests if pull_request.author]
        return list(dict.fromkeys(written or filter(None, [self.run.actor])))

    @property
    def more_resources(self) -> int:
        return self.resources[0].total - len(self.resources) if self.resources else 0


@dataclass(frozen=True)
class Investigation:
    parameters: InvestigationParameters
    focus: Focus
    suspects: list[Suspect | OutsideSuspect]  # best first
    details: list[SuspectDetails | OutsideSuspect]  # for the top suspects. An OutsideSuspect needs no more
    after: list[CandidateChange]
    is_truncated: bool
    context: InvestigationContext


def investigate(reader: Principal, parameters: InvestigationParameters, *, limit: int) -> Investigation:
    focus = focus_of(parameters, reader)
    found = gather_changes(parameters, focus)
    by_hand, has_more = outside_suspects(parameters, focus)
    is_truncated = found.is_truncated or has_more
    rollouts = newest_rollouts([change.run.id for change in found.before])
    of_runs = group_by_rollout(rank_changes(found.before, parameters.at), rollouts)
    suspects: list[Suspect | OutsideSuspect] = [*by_hand, *of_runs]
    suspects.sort(key=lambda suspect: -suspect.score)
    return Investigation(
        parameters,
        focus,
        suspects,
        _with_details(reader, suspects[:limit]),
        found.after,
        is_truncated,
        investigation_context(parameters, focus),
    )


def _with_details(reader: Principal, suspects: list[Suspect | OutsideSuspect]) -> list[SuspectDetails | OutsideSuspect]:
    details = suspect_details([suspect for suspect in suspects if isinstance(suspect, Suspect)])
    of_runs = _with_values(reader, details)
    return [next(of_runs) if isinstance(suspect, Suspect) else suspect for suspect in suspects]


def _with_values(reader: Principal, suspects: Sequence[SuspectDetails]) -> Iterator[SuspectDetails]:
    episodes = DriftEpisodeRow.objects.filter(owner__in=[details.run.id for details in suspects])
    drifted = {run: addresses[:_MAX_RESOURCES] for run, addresses in episodes.values_list("owner", "resources")}
    shown = {
        details.run.id: [*(resource.address for resource in details.resources), *drifted.get(details.run.id, ())]
        for details in suspects
    }
    by_run = diffs_of_runs(reader, shown)
    for details in suspects:
        diffs = by_run[details.run.id]
        resources = [replace(resource, values=diffs.of(resource.address)) for resource in details.resources]
        drift = diffs.of_drift(drifted.get(details.run.id, ()))
        yield replace(details, resources=resources, values=diffs.values, drifted=drift)


def change_title(change: CandidateChange) -> str:
    """The run's intent, which may be empty, or a fixed title for a change that the run only noticed."""
    if change.is_made_by_run or not change.unrecorded:
        return change.run.intent
    is_gap = change.unrecorded[0].kind is Control.STATE_GAP
    return (
        "The state file was changed outside any recorded run" if is_gap else "Resources were changed outside the code"
    )


def suspect_details(suspects: Sequence[Suspect]) -> list[SuspectDetails]:
    runs = [suspect.change.run for suspect in suspects if suspect.change.is_made_by_run]
    summaries = run_summaries(runs)
    waivers, break_glasses, resources = _waivers_by_run(runs), _break_glasses_during(runs), _resources_by_run(runs)

    def details_of(suspect: Suspect) -> SuspectDetails:
        run, unrecorded = suspect.change.run, suspect.change.unrecorded
        gaps = [Deviation(str(found.kind), found.detail) for found in unrecorded if found.kind is Control.STATE_GAP]
        if not suspect.change.is_made_by_run:
            return SuspectDetails(suspect, exceptions=gaps)
        document: dict[str, Any] = summaries[run.first_index]
        record, findings = load(Run, document), [load(Finding, finding) for finding in document["findings"]]
        exceptions = [
            *(_waiver_deviation(waiver) for waiver in (waivers[run.id] or record.waivers)[:_MAX_EXCEPTIONS]),
            *_break_glass_deviations(run, break_glasses),
            *[Deviation(str(finding.control), finding.message) for finding in findings if not finding.excepted][
                :_MAX_EXCEPTIONS
            ],
        ]
        return SuspectDetails(suspect, record.pull_requests, [*exceptions, *gaps], resources[run.first_index])

    return [details_of(suspect) for suspect in suspects]


def _waiver_deviation(waiver: WaiverRow | Waiver) -> Deviation:
    by, why = waiver.granted_by and f", by {waiver.granted_by}", waiver.reason and f": “{waiver.reason}”"
    return Deviation("waived", f"The policy {waiver.policy}{by or ''}{why or '. No reason was recorded.'}")


def _break_glass_deviations(run: RunRow, break_glasses: Sequence[BreakGlassRow]) -> Iterator[Deviation]:
    for break_glass in break_glasses if RunFlag.BREAK_GLASS in run.flags else ():
        if break_glass.owner == run.id or _covers(break_glass, run):
            why = f": “{break_glass.reason}”" if break_glass.reason else ". No reason was recorded."
            yield Deviation("break-glass", f"By {break_glass.requester or 'somebody'}{why}")


def _covers(break_glass: BreakGlassRow, run: RunRow) -> bool:
    in_time = (
        break_glass.in_use_from
        and break_glass.in_use_until
        and break_glass.in_use_from <= run.began_at < break_glass.in_use_until
    )
    in_place = break_glass.environment == run.environment and globs.matches(
        break_glass.stack.lower(), run.stack.lower()
    )
    return bool(in_time) and in_place


def _break_glasses_during(runs: Sequence[RunRow]) -> list[BreakGlassRow]:
    times = [run.began_at for run in runs if RunFlag.BREAK_GLASS in run.flags]
    if not times:
        return []
    return list(BreakGlassRow.objects.filter(in_use_from__lte=max(times), in_use_until__gte=min(times)))


def _waivers_by_run(runs: Sequence[RunRow]) -> dict[UUID, list[WaiverRow]]:
    uses = list(WaiverUse.objects.filter(owner__in=[run.id for run in runs]).order_by("waiver"))
    waivers = WaiverRow.objects.exclude(kind=WaiverRow.Kind.SUPPRESSION).in_bulk({use.waiver for use in uses})
    found = defaultdict(list)
    for use in uses:
        if use.waiver in waivers:
            found[use.owner].append(waivers[use.waiver])
    return found


def _resources_by_run(runs: Sequence[RunRow]) -> dict[int, list[ChangedResource]]:
    found = defaultdict(list)
    with connection.cursor() as cursor:
        cursor.execute(_RESOURCES, [[run.first_index for run in runs]])
        for run, *touched in cursor.fetchall():
            found[run].append(ChangedResource(*touched))
    return found
