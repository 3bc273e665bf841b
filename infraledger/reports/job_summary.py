"""A run in Markdown, for a job's summary or a note on a merge request. What matters most comes first."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from infraledger.records.plans import Action, Change, Counts, Plan
from infraledger.records.runs import Run
from infraledger.reports.markdown import code, link, text

MAX_BYTES = 60_000  # a GitHub comment holds 65,536 characters, the lowest limit of any destination

_MAX_FINDINGS = 20
_MAX_CHANGES = 200
_TRUNCATION_NOTICE_BYTES = 100


@dataclass(frozen=True)
class JobSummary:
    run: Run
    outcome: str
    verdict: str = ""
    findings: Sequence[str] = ()
    remarks: Sequence[str] = ()
    command: str | None = None  # a command that the last remark asks the reader to run
    run_url: str | None = None
    approval_url: str | None = None
    memories: Sequence[tuple[str, str]] = ()  # each a sentence and a URL

    def markdown(self, max_bytes: int = MAX_BYTES) -> str:
        """Whole lines only, so that a cut never leaves markup open."""
        lines: list[str] = []
        room = min(max_bytes, MAX_BYTES) - _TRUNCATION_NOTICE_BYTES
        for line in self._lines():
            room -= len(line.encode()) + 1
            if room < 0:
                lines += ["", "The rest does not fit here. The ledger has all of it."] if lines else []
                break
            lines.append(line)
        return "\n" + "\n".join(lines) + "\n" if lines else ""

    def _lines(self) -> Iterator[str]:
        run, plan, break_glass = self.run, self.run.plan or Plan(), self.run.break_glass
        yield f"### {run.phase.capitalize()} of {code(run.stack)} in {code(run.environment)}: {text(self.outcome)}"
        yield from _paragraph(self.verdict and f"Verdict: **{text(self.verdict)}**")
        yield from _paragraph(" · ".join(filter(None, self._links())))
        yield from _paragraph(*(f"- {text(finding)}" for finding in self.findings[:_MAX_FINDINGS]))
        yield from _paragraph(_omitted_line(len(self.findings) - _MAX_FINDINGS, "findings"))
        yield from _paragraph(f"**Break-glass:** {text(break_glass.reason or 'declared')}" if break_glass else None)
        for remark in self.remarks:
            yield from _paragraph(f"> {text(remark)}")
        yield from _paragraph(self.command and code(self.command))
        yield from _paragraph("**These resources have a history**" if self.memories else None)
        yield from _paragraph(*(f"- {text(said)} {link('More', url) or ''}".rstrip() for said, url in self.memories))
        yield from _paragraph(_counts_line("Planned", plan.known_counts))
        yield from _paragraph(_counts_line("Applied", run.result.counts if run.result else None))
        yield from _change_tables(plan)

    def _links(self) -> Iterator[str | None]:
        yield link("Review the plan", self.approval_url)
        yield link("The run in the ledger", self.run_url)
        yield from (
            link(f"Pull request {pull_request.number}", pull_request.url)
            for pull_request in self.run.pull_requests[:10]
        )
        yield link("Job", self.run.pipeline.url if self.run.pipeline else None)


def _paragraph(*lines: str | None) -> Iterator[str]:
    if any(lines):
        yield from ("", *filter(None, lines))


def _omitted_line(left_out: int, what: str) -> str | None:
    return f"And {left_out:,} more {what}." if left_out > 0 else None


def _counts_line(heading: str, counts: Counts | None) -> str | None:
    return f"{heading}: {counts_in_words(counts)}." if counts else None


def counts_in_words(counts: Counts) -> str:
    named = zip(counts.numbers, ("add", "change", "destroy", "import", "move", "forget"))
    return ", ".join(f"{verb} {number:,}" for number, verb in named if number) or "no resource changes"


def _change_tables(plan: Plan) -> Iterator[str]:
    changes = sorted(
        plan.changes or (), key=lambda change: (not change.destroys, change.action != Action.DELETE, change.is_output)
    )
    if changes:
        yield from ("", "| Action | Address | Attributes |", "|---|---|---|", *map(_change_row, changes[:_MAX_CHANGES]))
        yield from _paragraph(_omitted_line(len(changes) - _MAX_CHANGES, "changes"))
    if plan.drift:
        yield from (
            "",
            "| Drift | Address | Attributes |",
            "|---|---|---|",
            *map(_change_row, plan.drift[:_MAX_CHANGES]),
        )
        yield from _paragraph(_omitted_line(len(plan.drift) - _MAX_CHANGES, "resources drifted"))


def _change_row(change: Change) -> str:
    action = f"**{text(change.action)}**" if change.destroys else text(change.action)
    return f"| {action} | {code(change.address)} | {attribute_names(change)} |"


def attribute_names(change: Change) -> str:
    """In Markdown, those that force a replacement first."""
    forcing = change.forces_replacement
    names = sorted(change.attributes or (), key=lambda name: name not in forcing)
    shown = [f"{code(name)} (forces replacement)" if name in forcing else code(name) for name in names[:8]]
    return ", ".join(shown) + (", …" if names[8:] else "")
