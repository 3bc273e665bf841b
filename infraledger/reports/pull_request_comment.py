"""A pull request's comment, in Markdown. It shows addresses, actions and the names of attributes, and never values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from infraledger.engine.index_keys import Target
from infraledger.engine.message_formatting import join_names, short_commit
from infraledger.records.plans import Change, Counts
from infraledger.records.pull_request_comments import COMMENT_MARKER, CheckState, CommentResponse
from infraledger.records.quantities import pluralize
from infraledger.records.verdicts import Finding
from infraledger.reports.job_summary import MAX_BYTES, attribute_names, counts_in_words
from infraledger.reports.markdown import code, link, text
from infraledger.reports.pull_request_check import (
    APPROVAL_CONTROLS,
    PullRequestCheck,
    Readiness,
    TargetCheck,
    count_states,
)
from infraledger.reports.rollout_runs import rollout_id

_SECTION_BYTES = 5_000  # of each list. The table of targets gets what they leave
_OMISSION_BYTES = 200
_OPEN_TABLE_ROWS = 15
_MAX_NAMED = 3
_ICONS = {CheckState.SUCCESS: "✅", CheckState.PENDING: "⏳", CheckState.FAILURE: "❌"}
_STATE_ORDER = list(Readiness)

# A line of a list, and the target that it is about.
_Item = tuple[str, Target]


def render_comment(check: PullRequestCheck, in_scope: Callable[[str, str], bool], ledger_url: str) -> CommentResponse:
    """Targets outside the scope are only counted. With no `ledger_url` there are no links."""
    comment = _Comment(check, in_scope, ledger_url.rstrip("/"))
    return CommentResponse(
        check.state,
        check.description,
        comment.markdown(),
        comment.rollout_url,
        check.is_empty,
        tuple(check.carries),
    )


class _Comment:
    def __init__(self, check: PullRequestCheck, in_scope: Callable[[str, str], bool], ledger_url: str) -> None:
        self._check, self._ledger_url = check, ledger_url
        ordered = sorted(check.targets, key=lambda target: (_STATE_ORDER.index(target.state), target.target))
        self._targets = [target for target in ordered if in_scope(*target.target)]
        self._hidden = [target for target in ordered if not in_scope(*target.target)]

    @property
    def rollout_url(self) -> str | None:
        has_page = any(target.path for target in self._check.targets)  # from its first run
        return self._url(f"/rollouts/{rollout_id(self._check.repository, self._check.number)}" if has_page else "/")

    def markdown(self) -> str:
        check = self._check
        before = [
            f"{COMMENT_MARKER} -->",
            f"### {_ICONS[check.state]} {check.description}",
            self._summary(),
            self._hidden_targets(),
            _section("Blocking", self._blocking()),
            _section("Destroyed or replaced", self._changes(destroying=True)),
            _section("Deleted from the code", self._removed()),
            _section("Approval still needed", self._findings(_needs_approval)),
            _section("Let through by a waiver or a break-glass", self._findings(lambda finding: finding.excepted)),
            _section("These resources have a history", self._memories()),
        ]
        after = [_collapsed("Other changes", _list(self._changes(destroying=False))), self._footer()]
        room = MAX_BYTES - _size([*before, *after]) - _OMISSION_BYTES
        return "\n\n".join(filter(None, [*before, self._table(room), *after]))

    def _summary(self) -> str:
        counts = [counts for target in self._targets if target.plan and (counts := target.plan.known_counts)]
        totals = counts and counts_in_words(_total(counts))
        parts = [
            f"Commit {code(short_commit(self._check.commit))}",
            totals and f"in all: {totals}",
            link("Open in infraledger", self.rollout_url),
        ]
        return " · ".join(part for part in parts if part)

    def _hidden_targets(self) -> str:
        if not self._hidden:
            return ""
        count = pluralize(len(self._hidden), "target")
        return f"Not shown: {count} outside the scope of the token that wrote this ({count_states(self._hidden)})."

    def _blocking(self) -> Iterator[_Item]:
        for target in self._targets:
            if target.state is Readiness.PLAN_FAILED:
                yield "The plan did not succeed. Its job has the error.", target.target
            if target.state is Readiness.APPLY_FAILED:
                yield "The apply did not succeed. Its job has the error.", target.target
            if target.is_unjudged:
                environment = code(target.target.environment)
                yield f"No rules name the environment {environment}, so the gate cannot open there.", target.target
        yield from self._findings(lambda finding: not finding.excepted and not _needs_approval(finding))

    def _removed(self) -> Iterator[_Item]:
        line = "Deleting its code destroys nothing. Destroy what it still manages before the merge, and retire it."
        return ((line, target.target) for target in self._targets if target.state is Readiness.REMOVED)

    def _findings(self, is_wanted: Callable[[Finding], bool]) -> Iterator[_Item]:
        """Without the commands, each of which is for one target. That target's page has them."""
        for target in self._targets:
            for finding in filter(is_wanted, target.findings):
                message = finding.message if _needs_approval(finding) else finding.fact
                yield text(message), target.target

    def _changes(self, *, destroying: bool) -> Iterator[_Item]:
        lines: dict[tuple[object, ...], str] = {}  # hundreds of stacks often make the same changes
        for target in self._targets:
            for change in (target.plan and target.plan.changes) or ():
                if change.is_modifying and change.destroys == destroying:
                    key = change.action, change.address, change.attributes, change.forces_replacement
                    yield lines.get(key) or lines.setdefault(key, _change_line(change)), target.target
            if destroying and (unlisted := _unlisted_destroys(target)):
                yield f"{pluralize(unlisted, 'resource')} that the record does not list", target.target

    def _memories(self) -> Iterator[_Item]:
        for target in self._targets:
            for memory in target.memories:
                yield f"{text(memory.message)} {link('More', self._url(memory.path)) or ''}".rstrip(), target.target

    def _table(self, room: int) -> str:
        """Gives up most links before it leaves out a target."""
        head = ["| Stack | Environment | State | Changes |", "|---|---|---|---|"]
        rows = [self._row(target, has_link=True) for target in self._targets]
        if _size([*head, *rows]) > room:
            rows = rows[:_OPEN_TABLE_ROWS] + [
                self._row(target, has_link=False) for target in self._targets[_OPEN_TABLE_ROWS:]
            ]
        table = rows and "\n".join([*head, *_fitted(rows, room - _size(head), total=len(rows))])
        return _collapsed("Each target", table or "") if rows[_OPEN_TABLE_ROWS:] else table or ""

    def _row(self, target: TargetCheck, *, has_link: bool) -> str:
        state, counts = target.state.value, target.plan and target.plan.known_counts
        linked = has_link and target.path and link(state, self._url(target.path))
        changes = counts_in_words(counts) if counts else "not recorded" if target.plan else ""
        return f"| {code(target.target.stack)} | {code(target.target.environment)} | {linked or state} | {changes} |"

    def _footer(self) -> str:
        meaning = "The check passes when the gate would open on every target, promotion and freezes aside."
        if not self._check.has_expected_targets:
            meaning += " No expected targets were declared, so it waits for those that any of its commits planned."
        return f"<sub>{meaning}</sub>"

    def _url(self, path: str) -> str | None:
        return self._ledger_url + path if self._ledger_url else None


def _needs_approval(finding: Finding) -> bool:
    return not finding.excepted and finding.control in APPROVAL_CONTROLS


def _total(counts: Sequence[Counts]) -> Counts:
    add, change, destroy, imported, moved, forgotten = map(sum, zip(*(count.numbers for count in counts)))
    return Counts(add, change, destroy, imported, moved, forgotten)


def _change_line(change: Change) -> str:
    names = attribute_names(change)
    return f"{text(change.action)} {code(change.address)}" + (f": {names}" if names else "")


def _unlisted_destroys(target: TargetCheck) -> int:
    plan = target.plan
    if plan is None or plan.counts is None or plan.complete_changes is not None:
        return 0
    return max((plan.counts.destroy or 0) - sum(change.destroys for change in plan.changes or ()), 0)


def _section(heading: str, items: Iterable[_Item]) -> str:
    listed = _list(items)
    return listed and f"#### {heading}\n\n{listed}"


def _collapsed(summary: str, content: str) -> str:
    return content and f"<details><summary>{summary}</summary>\n\n{content}\n\n</details>"


def _list(items: Iterable[_Item]) -> str:
    """A line that many targets share is shown once. The rarest come first, since those are the easiest to miss."""
    targets_by_line: defaultdict[str, dict[Target, None]] = defaultdict(dict)
    for line, target in items:
        targets_by_line[line][target] = None
    ordered = sorted(targets_by_line.items(), key=lambda item: len(item[1]))
    lines = (f"- {_name_targets(list(targets))} — {line}" for line, targets in ordered)
    return "\n".join(_fitted(lines, _SECTION_BYTES, total=len(ordered)))


def _name_targets(targets: Sequence[Target]) -> str:
    if len(targets) > _MAX_NAMED:
        environments = join_names(map(code, sorted({target.environment for target in targets})), limit=_MAX_NAMED)
        return f"**{pluralize(len({target.stack for target in targets}), 'stack')}** in {environments}"
    return join_names(f"{code(stack)} in {code(environment)}" for stack, environment in targets)


def _fitted(lines: Iterable[str], room: int, total: int) -> list[str]:
    """Whole lines only, so that a cut never leaves markup open."""
    kept: list[str] = []
    for line in lines:
        room -= _size([line])
        if room < 0:
            return [*kept, "", f"And {total - len(kept):,} more, which the ledger shows."]
        kept.append(line)
    return kept


def _size(parts: Iterable[str]) -> int:
    return sum(len(part.encode()) + 2 for part in parts)
