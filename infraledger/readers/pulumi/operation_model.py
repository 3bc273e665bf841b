"""One Pulumi preview or update. The JSON and text readers both fill it in."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from infraledger.readers.change_lists import check_completeness
from infraledger.readers.diagnostics import Diagnostic, mask_possible_secrets
from infraledger.readers.digests import changes_hash
from infraledger.readers.input_file import InputFile
from infraledger.readers.outcomes import ReportedProgress
from infraledger.readers.parsed_output import ParsedOutput, with_result
from infraledger.readers.pulumi.values import StepValues
from infraledger.records.errors import quoted
from infraledger.records.plans import Action, Change, ChangeOutcome, Counts, Plan
from infraledger.records.runs import Phase, Status, Tool
from infraledger.records.values import ValueChange

_ACTIONS = {
    **dict.fromkeys(("create-replacement", "delete-replaced", "import-replacement"), Action.REPLACE.value),
    **dict.fromkeys(("read-replacement", "discard", "discard-replaced"), Action.READ.value),
}
BLOCKING_LEVELS = ("mandatory", "remediate")  # a violation is reported at `remediate` when no remedy worked
_NO_CHANGE = ("same", "refresh", "remove-pending-replace")
_COUNTED = ("create", "update", "delete", "replace", "import")
_UNCOUNTED = (*_ACTIONS, *_NO_CHANGE, "read", "unchanged", "change", "changes")
_DEFAULT_PROVIDER = re.compile(r"pulumi:providers:[^:]+::default(?:_|$)")  # in none of Pulumi's own counts
_CANCELLED = re.compile(r"(?:update|preview|destroy|refresh) cancell?ed|confirmation declined")
_LOCKED = re.compile(r"the stack is currently locked|\[409\] Conflict")
_EXPECT_NO_CHANGES = "no changes were expected"  # --expect-no-changes, which is how a drift check is written


@dataclass
class ResourceSteps:
    change: Change
    steps: dict[str, bool] = field(default_factory=dict)  # whether each has finished
    failed: bool = False
    values: StepValues | None = None

    @property
    def is_done(self) -> bool:
        """A replacement has a step that creates and one that deletes, in either order."""
        halves = self.steps.keys() & {"create-replacement", "delete-replaced"}
        return all(self.steps.values()) and len(halves) != 1 and not self.failed


@dataclass
class PulumiOperation:
    is_preview: bool
    resources: dict[str, ResourceSteps] = field(default_factory=dict)  # by URN, or by address where there is none
    summary: dict[str, int] | None = None  # by operation
    drift: list[Change] = field(default_factory=list)  # what --refresh found before the steps
    drift_values: list[StepValues] = field(default_factory=list)  # for each of `drift`, if read from JSON
    gaps: list[str] = field(default_factory=list)  # why the steps may not name every change
    errors: list[Diagnostic] = field(default_factory=list)
    stopped: Status | None = None
    hash: str | None = None
    digest_scheme: str | None = None
    volatile: tuple[str, ...] = ()

    def add_step(
        self, identity: str, op: str, change: Change, *, done: bool = False, values: StepValues | None = None
    ) -> None:
        """The three steps of a replacement are one change, and only some of them name its attributes."""
        if op in _NO_CHANGE or _DEFAULT_PROVIDER.match(change.address):
            return
        change = replace(change, action=action_of(op))
        resource = self.resources.setdefault(identity, ResourceSteps(change, values=values))
        if op != "delete-replaced" and (change.attributes or not resource.change.attributes):
            resource.change, resource.values = change, values
        resource.steps[op] = done

    def value_changes(self) -> Iterator[ValueChange]:
        for resource in self.resources.values():
            yield from resource.values.changes(resource.change) if resource.values else ()
        for change, values in zip(self.drift, self.drift_values):
            yield from values.changes(change, drift=True)

    def add_error(self, message: str, place: str | None = None) -> None:
        """Providers quote values anywhere in a message, and nothing says which are secret."""
        text = message.strip().removeprefix("error: ").partition("\n")[0]
        if not text.startswith(_EXPECT_NO_CHANGES):
            self.errors.append(Diagnostic(mask_possible_secrets(text), place))
        if _CANCELLED.match(text):
            self.stopped = Status.CANCELLED
        elif _LOCKED.match(text) and not self.resources:
            self.stopped = Status.BLOCKED

    def add_violation(self, policy: str | None, place: str | None) -> None:
        """Records a mandatory policy's violation. Its message can quote values, so it is not kept."""
        self.errors.append(Diagnostic(f"The mandatory policy {policy} was violated.", place))
        self.stopped = self.stopped or Status.FAILED

    def parsed_output(self, source: InputFile) -> ParsedOutput:
        status = self.stopped or (Status.SUCCEEDED if self.summary is not None else None)
        if status is None and self.is_preview:
            raise source.unreadable("the log is cut short: it ends before the preview's summary.")
        plan, warnings = self._plan(status)
        if status is None:
            warnings = ("the log is cut short: it ends before the update does.",)
        parsed = ParsedOutput(
            plan,
            tool=Tool("pulumi"),
            status=status,
            phase=Phase.PLAN if self.is_preview else Phase.APPLY,
            warnings=tuple(map(source.message, warnings)),
            progress=None if self.is_preview else self._outcomes(status, plan),
            diagnostics=tuple(self.errors),
            is_preview=True,
        )
        return with_result(parsed)

    def _plan(self, status: Status | None) -> tuple[Plan | None, tuple[str, ...]]:
        changes, summary = tuple(resource.change for resource in self.resources.values()), self.summary or {}
        if status is not Status.SUCCEEDED:
            return Plan(changes=changes, cut=True) if changes else None, ()
        plan = Plan(
            hash=self.hash,
            changes_hash=self.digest_scheme and changes_hash(changes),
            digest_scheme=self.digest_scheme,
            changes=changes,
            drift=tuple(self.drift) or None,
            volatile=self.volatile,
        )
        unfamiliar = {op for op, number in summary.items() if number} - {*_COUNTED, *_UNCOUNTED}
        unlisted = sorted(unfamiliar - {change.action for change in changes})
        gaps = [*self.gaps, *(f"its summary counts {quoted(op)} steps that it does not list" for op in unlisted)]
        total = _counts(summary)
        return check_completeness(plan, total=total, tool_says_empty=not total.any, gaps=gaps)

    def _outcomes(self, status: Status | None, plan: Plan | None) -> ReportedProgress:
        unfinished = (
            {Status.SUCCEEDED: ChangeOutcome.DONE, Status.FAILED: ChangeOutcome.FAILED}.get(status) if status else None
        )
        outcomes = {
            resource.change.address: ChangeOutcome.DONE
            if resource.is_done
            else ChangeOutcome.FAILED
            if resource.failed
            else unfinished
            for resource in self.resources.values()
            if resource.change.is_modifying
        }
        summary = None if self.summary is None else _counts(self.summary)
        all_told = status and not (status is Status.SUCCEEDED and plan and plan.cut)
        return ReportedProgress(
            (), summary, status is not None, outcomes, ChangeOutcome.NOT_STARTED if all_told else None
        )


def action_of(op: str) -> str:
    return _ACTIONS.get(op, op)


def top_level_attributes(paths: Iterable[str]) -> tuple[str, ...]:
    """`tags` from `tags.owner` or `tags["a.b"]`: a map's keys can be secrets."""
    names = (re.match(r'\["([^"]*)"\]|[^.\[]*', path) for path in paths)
    return tuple(sorted({name[1] or name[0] for name in names if name and name[0] and not name[0].startswith("__")}))


def _counts(summary: Mapping[str, int]) -> Counts:
    create, update, delete, both, imports = (summary.get(op, 0) for op in _COUNTED)
    return Counts(create + both, update, delete + both, imports, move=0, forget=0)
