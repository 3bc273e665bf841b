"""When two runs are about the same code or the same state, and when two plans make the same changes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence

from infraledger.engine.index_keys import SHORT_COMMIT_LENGTH
from infraledger.records import globs
from infraledger.records.plans import Change, Plan
from infraledger.records.runs import Run, State


def same_commit(one: str | None, other: str | None) -> bool:
    """An abbreviated hash is the same as the full one."""
    if not one or not other:
        return False
    short, full = (one, other) if len(one) <= len(other) else (other, one)
    return short == full or (len(short) >= SHORT_COMMIT_LENGTH and full.startswith(short))


def is_at_commit(run: Run, commit: str | None) -> bool:
    return any(same_commit(own, commit) for own in run.commits)


def shared_pull_requests(one: Run, other: Run) -> frozenset[int]:
    if _differ(one.repository, other.repository):
        return frozenset()
    return frozenset(pull_request.number for pull_request in one.pull_requests) & {
        pull_request.number for pull_request in other.pull_requests
    }


def share_code(one: Run, other: Run) -> bool:
    """Whether they have a commit or a pull request in common."""
    if same_commit(one.commit, other.commit):
        return True
    return any(is_at_commit(one, commit) for commit in other.commits) or bool(shared_pull_requests(one, other))


def share_pipeline_run(one: Run, other: Run) -> bool:
    mine, theirs = (run.pipeline and run.pipeline.run_id for run in (one, other))
    return mine is not None and mine == theirs and not _differ(one.repository, other.repository)


def same_state(one: State | None, other: State | None) -> bool:
    """True unless both name a key, or both a workspace, and those differ."""
    return not (one and other and (_differ(one.key, other.key) or _differ(one.workspace, other.workspace)))


def same_hashes(one: Plan, other: Plan) -> bool:
    return bool((one.hash and one.hash == other.hash) or (one.changes_hash and one.changes_hash == other.changes_hash))


def same_changes(one: Plan | None, other: Plan | None) -> bool:
    if one is None or other is None:
        return False
    if one.complete_changes is None or other.complete_changes is None:
        return same_hashes(one, other)
    return one.changes == other.changes or not (changes_not_in(one, other) or changes_not_in(other, one))


def same_variables(one: Plan, other: Plan, ignored: Collection[str] = ()) -> bool:
    """Whether every root variable but those ignored is shown to have one value in both."""
    if not (lists_variables(one) and lists_variables(other)) or one.digest_scheme != other.digest_scheme:
        return False
    differing = differing_variables(one, other) | differing_variables(other, one)
    return not differing.difference(ignored, volatile_variables(one, other))


def lists_variables(plan: Plan) -> bool:
    return plan.variables is not None or bool(plan.inputs_listed)


def differing_variables(earlier: Plan, later: Plan) -> set[str]:
    """Those of the later plan that are not shown to have had the same value in the earlier one."""
    before, now = earlier.variables or {}, later.variables or {}
    return {name for name in _variable_names(later) if name not in now or now[name] != before.get(name)}


def volatile_variables(one: Plan, other: Plan) -> set[str]:
    """Those that both plans name with `--volatile var.NAME`."""
    return {
        name
        for name in _variable_names(one) | _variable_names(other)
        if all(any(globs.matches(glob, f"var.{name}") for glob in plan.volatile) for plan in (one, other))
    }


def same_attribute_names(one: Change, other: Change) -> bool:
    return set(one.attributes or ()) == set(other.attributes or ())


def changes_not_in(reviewed: Plan, applied: Plan) -> Sequence[Change]:
    """The listed changes of `applied` for which `reviewed` has no change that looks the same.

    It compares only what both plans recorded, so it cannot show that an approval covers a change. plan_comparison.py
    does that.
    """
    if reviewed.changes == applied.changes:
        return []
    by_address = defaultdict(list)
    for change in reviewed.changes or ():
        by_address[change.address].append(change)
    by_digest = reviewed.digest_scheme == applied.digest_scheme
    return [
        change
        for change in applied.changes or ()
        if change.is_modifying
        and not any(_same_change(change, other, by_digest) for other in by_address.get(change.address, ()))
    ]


def _same_change(one: Change, other: Change, by_digest: bool) -> bool:
    if one.action != other.action:
        return False
    if not (by_digest and one.digest and other.digest):
        return same_attribute_names(one, other)
    if one.sensitive_digest and other.sensitive_digest:
        return one.sensitive_digest == other.sensitive_digest
    return one.digest == other.digest


def _variable_names(plan: Plan) -> set[str]:
    return {*(plan.variables or ()), *plan.sensitive_variables}


def _differ(one: str | None, other: str | None) -> bool:
    return bool(one and other and one != other)
