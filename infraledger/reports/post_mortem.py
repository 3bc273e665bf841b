"""An incident as Markdown, to start a post-mortem from. Missing values are shown as not recorded."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo

from infraledger.controls.assessment import Assessment
from infraledger.engine.waivers import EffectiveWaiver
from infraledger.records.plans import Change
from infraledger.records.quantities import format_short_duration, pluralize
from infraledger.records.runs import Status
from infraledger.records.values import ValueChange, by_address
from infraledger.records.verdicts import Control, Finding
from infraledger.reports.incidents import IncidentReport, InvolvedOutsideChange, InvolvedRun, RunRole, TimelineEvent
from infraledger.reports.markdown import code, code_block, link, text
from infraledger.reports.value_diffs import diff_lines

NOT_RECORDED = "not recorded"

_MAX_CHANGES = 20
_MAX_DIFF_LINES = 50  # of each change
_WIDTH = 900  # lines are wrapped here, because `text` truncates longer ones


@dataclass(frozen=True)
class PostMortem:
    report: IncidentReport
    assessments: Mapping[str, Assessment]  # of the causes, by id
    zone: tzinfo
    address: str  # the ledger's public URL
    values: Mapping[str, Sequence[ValueChange]]  # of the causes' `listed_changes`, by id
    missing_values: Mapping[str, str]  # a sentence for each cause that had values which are not in `values`

    def markdown(self) -> str:
        report, title = self.report, text(self.report.incident.title)
        causes = [block for run in report.causes for block in self._cause(run)]
        causes += [block for change in report.outside_causes for block in self._outside_cause(change)]
        timeline = report.timeline
        ruled_out = [event for event in timeline if event.involved and event.involved.role is RunRole.RULED_OUT]
        blocks = [
            [f"# {title}"],
            _field_lines(self._summary()),
            ["## Cause"],
            *(causes or [["Nothing is marked as the cause."]]),
            ["## Fix"],
            [line for run in report.fixes for line in self._fix(run)] or ["No rollback or later apply is linked."],
            *([["## Ruled out"], self._event_lines(ruled_out)] if ruled_out else []),
            ["## Timeline"],
            self._event_lines(timeline),
        ]
        return "\n\n".join("\n".join(block) for block in blocks) + "\n"

    def _summary(self) -> Iterator[tuple[str, str | None]]:
        incident, break_glass = self.report.incident, self.report.break_glass
        yield (
            "Where",
            " in ".join(code(name) for name in (incident.stack, incident.environment) if name and name != "*"),
        )
        yield "Began", self._time(incident.began_at)
        yield "Closed", self._time(incident.closed_at) if incident.closed_at else "still open"
        yield from ((name, format_short_duration(duration)) for name, duration in self.report.durations)
        if break_glass:
            yield "Break-glass", self._link("break-glass", break_glass.id)
        yield "In the ledger", self._link("incidents", incident.id)

    def _cause(self, run: InvolvedRun) -> Iterator[list[str]]:
        row, assessment = run.row, self.assessments[run.row.id]
        yield [f"### {row.phase.capitalize()} of {code(row.stack)} in {code(row.environment)}"]
        yield list(_blockquote(run.reason)) or ["No reason was given."]
        fields = {
            "Run": f"{self._link('runs', row.id)}, {row.status}",
            "Began": self._time(row.began_at),
            "Intent": text(row.intent),
            "Ticket": text(row.ticket),
            "Authors": text(", ".join(assessment.evidence.authors)),
            "Run by": text(row.actor),
            "Commit": code(row.commit),
            "Approved by": _approved_by(run),
            "Verdict": row.verdict or "none",
        }
        on_target = [finding for at, finding in assessment.target_findings if at <= row.began_at]
        yield [
            *_field_lines(fields.items()),
            *_nested_list("Findings", map(_finding_line, (*assessment.findings, *on_target))),
            *_nested_list("Waivers", map(self._waiver, assessment.case.waivers)),
            *_nested_list(
                "Changes" if row.status == Status.SUCCEEDED else "Planned changes", _change_lines(assessment)
            ),
        ]
        if lines := list(_diff(assessment, self.values[row.id])):
            yield code_block(lines, "diff")
        if row.id in self.missing_values:
            yield [self.missing_values[row.id]]

    def _outside_cause(self, change: InvolvedOutsideChange) -> Iterator[list[str]]:
        yield [f"### {text(change.what)}"]
        yield list(_blockquote(change.reason)) or ["No reason was given."]
        fields = {
            "Outside change": self._link("outside-changes", change.id),
            "Began": self._time(change.began_at) if change.person else None,
            "By": text(change.person or ""),
            "What": text(change.message or ""),
        }
        yield _field_lines(fields.items())

    def _waiver(self, known: EffectiveWaiver) -> str:
        waiver = known.waiver
        until = f", until {self._time(waiver.expires_at)}" if waiver.expires_at else ""
        granted = f"granted by {text(waiver.granted_by or 'somebody unnamed')}{until}"
        void = f" (it covered nothing: {text(known.void)})" if known.void else ""
        return f"{code(waiver.policy)}, {granted}: {text(waiver.reason or 'no reason was given')}{void}"

    def _fix(self, run: InvolvedRun) -> Iterator[str]:
        row = run.row
        what = f"Rollback of {self._link('runs', run.rollback_of)}" if run.rollback_of else row.phase.capitalize()
        what = "Rollback" if run.role is RunRole.ROLLBACK and not run.rollback_of else what
        under = ", under the break-glass" if run.role is RunRole.BREAK_GLASS else ""
        where = f"{code(row.stack)} in {code(row.environment)}{under}"
        yield f"- **{self._time(row.began_at)}** {what}, {where}: {row.status} ({self._link('runs', row.id)})"
        yield from _blockquote(row.intent, "  ")
        yield from _comment_lines(run)

    def _event_lines(self, events: Iterable[TimelineEvent]) -> list[str]:
        return [line for event in events for line in self._event(event)]

    def _event(self, event: TimelineEvent) -> Iterator[str]:
        run, outside = event.run, event.outside_change
        about = [f"{run.row.status}, {run.role}", self._link("runs", run.row.id)] if run else []
        about += [str(outside.role), self._link("outside-changes", outside.id)] if outside else []
        by = [f"{'by' if event.kind != 'opened' else 'opened by'} {text(event.by)}"] if event.by else []
        written = [f"written {self._time(event.written_at)}"] if event.written_at else []
        details = ", ".join([*by, *about, *written])
        yield f"- **{self._time(event.at)}** {text(event.what)}" + (f" ({details})" if details else "")
        yield from _blockquote(event.text, "  ")
        for field in event.corrections:
            yield f"  - {field.label}: from {self._value(field.before)} to {self._value(field.after)}"
        if event.involved and event.involved.role is not RunRole.CAUSE:  # a cause's reason heads its own section
            yield from _comment_lines(event.involved)

    def _value(self, value: str | datetime | None) -> str:
        return self._time(value) if isinstance(value, datetime) else f"“{text(value)}”" if value else "none"

    def _time(self, moment: datetime) -> str:
        try:
            return f"{moment.astimezone(self.zone):%Y-%m-%d %H:%M:%S %Z}"
        except OverflowError:  # a waiver that expires on 9999-12-31
            return f"{moment:%Y-%m-%d %H:%M:%S %Z}"

    def _link(self, section: str, identity: str) -> str:
        return link(code(identity[:8]), f"{self.address}/{section}/{identity}") or code(identity)


def _comment_lines(change: InvolvedRun | InvolvedOutsideChange) -> Iterator[str]:
    if change.link and change.reason:
        yield f"  - Comment by {text(change.link.context.name)}:"
        yield from _blockquote(change.reason, "    ")


def _field_lines(fields: Iterable[tuple[str, str | None]]) -> list[str]:
    return [f"- **{name}:** {value or NOT_RECORDED}" for name, value in fields]


def _nested_list(name: str, items: Iterable[str]) -> list[str]:
    lines = [f"  - {item}" for item in items]
    return [f"- **{name}:**", *lines] if lines else [f"- **{name}:** none on record"]


def _finding_line(finding: Finding) -> str:
    return f"{code(str(finding.control))}{' (excepted)' if finding.excepted else ''}: {text(finding.message)}"


def listed_changes(assessment: Assessment) -> list[Change]:
    """The changes of a cause that a post-mortem lists."""
    return sorted(_changes(assessment), key=lambda change: (not change.destroys, change.is_output))[:_MAX_CHANGES]


def _changes(assessment: Assessment) -> Sequence[Change]:
    plan = assessment.evidence.plan
    return (plan and plan.changes) or ()


def _change_lines(assessment: Assessment) -> Iterator[str]:
    yield from (f"{text(change.action)} {code(change.address)}" for change in listed_changes(assessment))
    if others := _changes(assessment)[_MAX_CHANGES:]:
        yield f"and {len(others):,} more"


def _diff(assessment: Assessment, values: Sequence[ValueChange]) -> Iterator[str]:
    planned = by_address(value for value in values if not value.drift)
    for change in listed_changes(assessment):
        if lines := diff_lines(value for value in planned.get(change.address, ()) if value.deposed == change.deposed):
            yield f"# {change.action} {change.address}"
            yield from map(str, lines[:_MAX_DIFF_LINES])
            if others := lines[_MAX_DIFF_LINES:]:
                yield f"  # and {pluralize(len(others), 'more line')}"


def _blockquote(words: str | None, indent: str = "") -> Iterator[str]:
    for line in (words or "").splitlines():
        yield from (f"{indent}> {text(part)}".rstrip() for part in textwrap.wrap(line, _WIDTH) or [""])


def _approved_by(run: InvolvedRun) -> str:
    names = text(", ".join(run.row.approvers))
    if names and Control.PLAN_MISMATCH in run.row.findings:
        return f"{names}, but it cannot be shown to be the plan that they approved"
    return names or "nobody on record"
