"""Runs the controls in registry.py: at the gate before an apply, on each run afterwards, and on each target."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from infraledger.controls.drift import TargetAssessment, last_successful_check
from infraledger.controls.registry import CHANGE_CONTROLS, RUN_CONTROLS, TARGET_CONTROLS, ChangeScope
from infraledger.engine.break_glass import BreakGlassState, unreviewed_findings
from infraledger.engine.cases import RunCase, build_case, is_state_change
from infraledger.engine.drift.findings import awaits_apply
from infraledger.engine.entry_store import EntryStore, Window
from infraledger.engine.evidence import Evidence
from infraledger.engine.index_keys import RunTimeline, Target, timeline_key
from infraledger.engine.merged_runs import MergedRun
from infraledger.engine.stacks import find_retirement
from infraledger.protocol.envelopes import Envelope
from infraledger.records.entries import Entry, EntrySource, SenderContext, of_kind
from infraledger.records.rules import Rules
from infraledger.records.runs import Phase, Run, Status
from infraledger.records.verdicts import Finding, Verdict

# Raise this once in each release that could give other reports from the same log: a new control, how a run is judged,
# the words of a finding, a report's rows, the cover, or the bundle's page. `verify` compares reports only within one
# version, and the server rebuilds its projections when it changes. The last release has version 1.
CONTROLS_VERSION = 2


@dataclass(frozen=True)
class Assessment:
    case: RunCase
    findings: tuple[Finding, ...] = ()
    verdict: Verdict | None = None  # only a change that ran has one
    # What the run shows about its target, each with the time from which it is open. These affect no verdict.
    target_findings: tuple[tuple[datetime, Finding], ...] = ()

    @property
    def evidence(self) -> Evidence:
        return self.case.evidence

    @property
    def run(self) -> MergedRun:
        return self.evidence.run

    @property
    def is_change(self) -> bool:
        """An apply, or a state operation that is judged, whether or not it ran."""
        return self.run.record.phase is Phase.APPLY or bool(self.case.tallies or self.findings)

    @property
    def allowed(self) -> bool:
        return self.verdict in (Verdict.COMPLIANT, Verdict.EXCEPTED)


def assess(store: EntryStore, run: MergedRun) -> Assessment:
    judged = judge(store, run)
    if run.is_imported:
        return judged
    on_target = [
        (run.began_at + control.opens_after, finding)
        for control in RUN_CONTROLS
        for finding in control.check(store, run)
    ]
    if judged.case.declared_break_glass and not judged.case.requested_break_glass:
        on_target += unreviewed_findings(judged.case.declared_break_glass)
    return replace(judged, target_findings=tuple(on_target))


def judge(store: EntryStore, run: MergedRun) -> Assessment:
    """A run's verdict and the findings behind it, without those on its target."""
    case = build_case(store, run)
    if run.is_imported:
        return Assessment(case, verdict=Verdict.UNJUDGED if run.is_apply_that_ran else None)
    judged = _judge(case, at_gate=False) if may_have_verdict(run) else Assessment(case)
    return judged if judged.is_change else Assessment(case)


def may_have_verdict(run: MergedRun) -> bool:
    return run.is_apply_that_ran or (run.ran and is_state_change(run))


def assess_as_gate(store: EntryStore, run: MergedRun, version: Rules | None = None) -> Assessment:
    """What the gate says, or would have said under another version of the rules, when the run begins."""
    return _judge(build_case(store, run, version), at_gate=True)


def assess_target(store: EntryStore, target_id: str) -> TargetAssessment | None:
    """None when the target has no run."""
    runs = of_kind(Run, store.find(timeline_key(target_id, RunTimeline.RUNS), window=Window(limit=1, keep_oldest=True)))
    if not runs:
        return None
    target = Target.of(runs[0].record)
    last_check = last_successful_check(store, target)
    assessment = TargetAssessment(
        id=target_id,
        target=target,
        first_seen_at=runs[0].envelope.occurred_at,
        last_check=last_check,
        awaits_apply=bool(last_check and awaits_apply(store, last_check)),
        retirement=find_retirement(store, target),
    )
    if assessment.retirement:
        return assessment
    findings = (finding for control in TARGET_CONTROLS for finding in control.check(store, assessment))
    return replace(assessment, findings=tuple(findings))


def prospective_run(
    record: Run, identity: str, now: datetime, index: int, sender: SenderContext, source: str = EntrySource.CLAIMED
) -> MergedRun:
    """An apply or a state operation that begins now, as if it were the log's next entry."""
    phase = Phase.STATE if record.phase is Phase.STATE else Phase.APPLY
    caller = sender if record.phase is phase else None  # who will apply a plan is not known from the plan run
    record = replace(record, phase=phase, status=Status.STARTED, started_at=now, finished_at=None)
    entry = Entry(Envelope(index, "run", now, now, "", source, "", subject=identity), record, sender)
    return MergedRun(identity, record, entry, (entry,), gate_caller=caller)


def _judge(case: RunCase, *, at_gate: bool) -> Assessment:
    scopes = _scopes_of(case)
    findings = [
        finding
        for control in CHANGE_CONTROLS
        if control.scope in scopes and (control.at_gate if at_gate else control.after_apply)
        for finding in control.check(case)
    ]
    if break_glass := case.covering_break_glass:
        findings = [
            finding if finding.excepted else _except_by_break_glass(finding, break_glass) for finding in findings
        ]
    return Assessment(case, tuple(findings), _verdict(findings, case))


def _scopes_of(case: RunCase) -> tuple[ChangeScope, ...]:
    """The scopes that include this change."""
    phase = case.evidence.merged_record.phase
    if phase is Phase.STATE:
        return (
            (ChangeScope.EVERY_CHANGE, ChangeScope.APPLIES_AND_STATE) if case.tallies else (ChangeScope.EVERY_CHANGE,)
        )
    if phase is Phase.APPLY and case.evidence.changes_nothing:
        return (ChangeScope.EVERY_CHANGE,)
    return (ChangeScope.EVERY_CHANGE, ChangeScope.APPLIES_AND_STATE, ChangeScope.APPLIES)


def _verdict(findings: Sequence[Finding], case: RunCase) -> Verdict:
    if findings:
        return Verdict.EXCEPTED if all(finding.excepted for finding in findings) else Verdict.VIOLATION
    # Neither a mistyped environment nor history from before the rules may turn green.
    return Verdict.COMPLIANT if case.rules.names_environment else Verdict.UNJUDGED


def _except_by_break_glass(finding: Finding, break_glass: BreakGlassState) -> Finding:
    how = "authorized afterwards" if break_glass.authorized_afterwards else "authorized"
    return replace(
        finding,
        message=f"{finding.message} It is covered by a break-glass, {how} by {break_glass.authorizer}.",
        excepted=True,
    )
