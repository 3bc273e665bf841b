"""A reader's result, its options, and merging a run's plan with its log."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

from infraledger.readers.diagnostics import Diagnostic, error_messages
from infraledger.readers.outcomes import ApplyProgress
from infraledger.readers.secrets import NO_SECRETS, Secrets
from infraledger.records.plans import Action, Change, Plan, Result, count_changes
from infraledger.records.runs import Phase, State, Status, Tool


class UnreadableFileError(Exception):
    """The message names the file, the cause and, where known, the fix."""


@dataclass(frozen=True)
class ParsedOutput:
    plan: Plan | None = None
    result: Result | None = None
    tool: Tool | None = None
    state: State | None = None
    status: Status | None = None  # None when the file cannot tell
    phase: Phase | None = None  # None too for a log that holds only an error
    saved: bool = False  # plan.hash is that of a saved plan file
    is_preview: bool = False  # the apply may do more than this plan shows
    warnings: tuple[str, ...] = ()
    reads_state: tuple[str, ...] = ()  # the keys of other states
    secrets: Secrets = field(default=NO_SECRETS, repr=False, compare=False)
    # The inputs of `result`, kept so that it can be recomputed with the plan. Not scrubbed of secrets: never send them.
    progress: ApplyProgress | None = field(default=None, repr=False, compare=False)
    diagnostics: tuple[Diagnostic, ...] = field(default=(), repr=False, compare=False)


@dataclass(frozen=True)
class ReadOptions:
    digest_key: bytes | None = field(default=None, repr=False)
    volatile: tuple[str, ...] = ()  # TYPE.ATTRIBUTE globs to leave out of digests
    tool: tuple[str, ...] = ()  # runs `show -json`, as in ("tofu", "-chdir=x"); empty: the plan's own tool, on PATH
    variables: tuple[str, ...] = field(default=(), repr=False)  # -var and -var-file flags, should `show` need them
    cwd: Path | None = None  # where to run it; None: the current folder, else the plan's own
    root: Path | None = None  # the root module's folder, if it is known and is not `cwd`
    phase: Phase | None = None  # for a log that does not say: Ansible's check mode prints what a real run does

    @property
    def is_plan_phase(self) -> bool:
        return self.phase in (Phase.PLAN, Phase.DRIFT)


def merge_plan_and_log(plan: ParsedOutput | None, log: ParsedOutput | None) -> ParsedOutput:
    """Merges one run's plan and log. Planned changes come from the plan, and outcomes from the log."""
    if plan is None or log is None:
        return plan or log or ParsedOutput()
    # A run that cannot get the state lock makes no plan, so if there is a plan, the blocked command was its apply.
    refused = log.status is Status.BLOCKED and log.progress is None
    phase = Phase.APPLY if refused else log.phase or plan.phase
    plan_failed = plan.status is Status.FAILED and phase is Phase.PLAN and log.status is not Status.CANCELLED
    planned, remarks = _reconcile_plans(plan, log)
    both = replace(
        plan,
        plan=planned,
        result=log.result or plan.result,
        tool=_merge_tools(plan.tool, log.tool),
        status=Status.FAILED if plan_failed else log.status,
        phase=phase,
        warnings=tuple(dict.fromkeys(plan.warnings + log.warnings + remarks)),
        progress=ApplyProgress() if refused else log.progress,
        diagnostics=log.diagnostics or plan.diagnostics,
    )
    return with_result(both)


def with_result(parsed: ParsedOutput) -> ParsedOutput:
    """Computes `result` from the progress and diagnostics, using the plan and its secrets."""
    errors = error_messages(parsed.diagnostics, parsed.secrets)
    if (progress := parsed.progress) is None:
        return replace(parsed, result=Result(errors=errors)) if errors else parsed
    known_errors = errors if errors or progress.ended else None
    return replace(parsed, result=Result(progress.counts(parsed.plan), progress.changes(parsed.plan), known_errors))


def _reconcile_plans(plan: ParsedOutput, log: ParsedOutput) -> tuple[Plan | None, tuple[str, ...]]:
    done = log.progress.counts(None) if log.progress else None
    if plan.plan and plan.plan.is_empty and done and done.any and not (plan.is_preview and log.plan):
        warning = "The plan is empty and the log shows changes, so the plan is not this run's and is left out."
        return log.plan or Plan(cut=True), (warning,)
    if not (plan.is_preview and plan.plan and log.plan and log.phase is Phase.APPLY):
        return _plan_with_changes(plan.plan, log.plan), _mismatch_warnings(plan.plan, log.plan)
    happened = _with_unplanned_changes(plan.plan, log.plan)
    return happened, () if happened is plan.plan else (
        "The log shows changes that the plan does not, and they are recorded.",
    )


def _with_unplanned_changes(preview: Plan, logged: Plan) -> Plan:
    """Adds the logged changes that the preview lacks. That makes it a different plan, so its hashes are dropped."""
    previewed = {change.address: change for change in preview.changes or ()}
    unplanned = {
        change.address: change
        for change in logged.changes or ()
        if not _was_previewed(previewed.get(change.address), change)
    }
    if logged.cut and _exceeds_preview(logged, preview):
        return logged
    if not unplanned:
        return preview
    changes = (*(change for change in preview.changes or () if change.address not in unplanned), *unplanned.values())
    happened = replace(preview, hash=None, changes_hash=None, counts=count_changes(changes), changes=changes)
    return replace(happened, value_source=logged.value_source)


def _was_previewed(previewed: Change | None, done: Change) -> bool:
    if previewed is None:
        return not done.is_modifying
    updated_in_place = previewed.action == Action.REPLACE and done.action == Action.UPDATE
    more_attributes = previewed.attributes is not None and set(done.attributes or ()) - set(previewed.attributes)
    return (previewed.action == done.action or updated_in_place) and not more_attributes


def _exceeds_preview(logged: Plan, preview: Plan) -> bool:
    if logged.counts is None or preview.counts is None:
        return False
    return any(done > previewed for done, previewed in zip(logged.counts.numbers, preview.counts.numbers))


def _plan_with_changes(plan: Plan | None, logged: Plan | None) -> Plan | None:
    if plan is None or logged is None:
        return plan or logged
    return plan if plan.changes is not None else replace(logged, hash=plan.hash, hash_of_text=plan.hash_of_text)


def _mismatch_warnings(plan: Plan | None, logged: Plan | None) -> tuple[str, ...]:
    if not plan or not logged or plan.complete_changes is None or logged.complete_changes is None:
        return ()
    if _addresses_and_actions(plan.complete_changes) == _addresses_and_actions(logged.complete_changes):
        return ()
    return ("The log shows other changes than the plan does, so they may be of different runs.",)


def _addresses_and_actions(changes: tuple[Change, ...]) -> set[tuple[str, str]]:
    """Skips outputs and invocations, which a plan's text names differently or not at all."""
    return {
        (change.address, change.action) for change in changes if not change.is_output and change.action != Action.INVOKE
    }


def _merge_tools(from_plan: Tool | None, from_log: Tool | None) -> Tool | None:
    if from_plan is None or from_log is None:
        return from_plan or from_log
    return replace(from_plan, name=from_log.name or from_plan.name, version=from_log.version or from_plan.version)
