"""The keys that each kind of entry is indexed under, each at a time. entry_store.py looks entries up by them.

The server stores a hash of each key's strings, so changing a key needs a rebuild of the projections.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple, Protocol, Union

from infraledger.engine.drift.differences import DriftDifference, stated_differences
from infraledger.records.addresses import normalize_resource_type, type_from_address
from infraledger.records.administration import UserChange, UserEvent
from infraledger.records.audit_log_events import OutsideCall
from infraledger.records.decisions import (
    BreakGlassStep,
    GateDecision,
    PostedApproval,
    Resolution,
    Revocation,
    StackChange,
    WaiverGrant,
)
from infraledger.records.entries import Entry
from infraledger.records.expected_targets import ExpectedTargets
from infraledger.records.field_types import StrEnum
from infraledger.records.fields import Record
from infraledger.records.forges import ForgeDeployment, ForgePullRequest
from infraledger.records.ids import content_id, plan_id, target_id
from infraledger.records.parser import dump
from infraledger.records.rules import Rules
from infraledger.records.run_review import Decision, Waiver
from infraledger.records.runs import PARTIAL_FLAGS, Attachment, Phase, Run, Status
from infraledger.records.verdicts import Control

IndexKey = tuple[str, ...]

# Commits are indexed by this many digits, so that an abbreviated hash finds the full one.
SHORT_COMMIT_LENGTH = 7
# How many of a check's differences are indexed, for noticing drift that keeps coming back.
MAX_INDEXED_DIFFERENCES = 200

RULES_KEY: IndexKey = ("rules",)
DEFAULT_BRANCH_TARGETS_KEY: IndexKey = ("default branch targets",)
# These two are indexed at their expiry, so that a window starting now leaves out the expired ones.
WAIVERS_KEY: IndexKey = ("waivers",)
AUTHORIZATIONS_KEY: IndexKey = ("authorizations",)


class HasTarget(Protocol):
    @property
    def stack(self) -> str: ...

    @property
    def environment(self) -> str: ...


class Target(NamedTuple):
    stack: str
    environment: str

    @classmethod
    def of(cls, thing: HasTarget) -> Target:
        return cls(thing.stack, thing.environment)


class RunTimeline(StrEnum):
    """A subset of a target's runs, in order of time."""

    RUNS = "runs"
    PLANS = "plans"
    WRITES = "writes"  # applies and state operations
    SUCCESSES = "successes"  # applies that succeeded
    CHECKS = "checks"  # drift checks that succeeded
    CONCLUSIVE_CHECKS = "conclusive checks"  # those checks whose record says what they found


def subject_key(subject: str) -> IndexKey:
    return ("subject", subject)


def is_subject_key(key: IndexKey) -> bool:
    return key[0] == "subject"


def id_prefix_key(stack: str, run_id: str) -> IndexKey:
    """People name a run by the first digits of its id, as lists show it."""
    return ("id", stack, run_id[:8])


def steps_key(subject: str) -> IndexKey:
    """The later steps of a waiver or a break-glass: revocation, authorization, closing and review."""
    return ("steps", subject)


def timeline_key(target: HasTarget | str, sort: RunTimeline) -> IndexKey:
    return (str(sort), target if isinstance(target, str) else _target_id(target))


def plan_file_key(target: HasTarget, plan_hash: str) -> IndexKey:
    """The runs that made the plan file with this hash."""
    return plan_key(plan_id(target.stack, target.environment, plan_hash))


def plan_key(plan: str) -> IndexKey:
    return ("plan", plan)


def plan_changes_key(target: HasTarget, changes_hash: str, commit: str | None) -> IndexKey:
    """The runs that planned these changes at this commit."""
    return ("changes", _target_id(target), changes_hash, (commit or "")[:SHORT_COMMIT_LENGTH])


def plan_match_keys(
    target: HasTarget, plan_hash: str | None, changes_hash: str | None, commit: str | None
) -> Iterator[IndexKey]:
    if plan_hash:
        yield plan_file_key(target, plan_hash)
    if changes_hash:
        yield plan_changes_key(target, changes_hash, commit)


def keys_for_run_plan(run: Run) -> Iterator[IndexKey]:
    return plan_match_keys(run, run.plan.hash, run.plan.changes_hash, run.commit) if run.plan else iter(())


def attachment_keys(plans: Iterable[IndexKey]) -> Iterator[IndexKey]:
    """Attachments to these plans, and approvals of them."""
    return (("attached", *key) for key in plans)


def plan_attached_to(key: IndexKey) -> IndexKey | None:
    """For the key of the attachments to a plan file, that file's own key."""
    return key[1:] if key[:2] == ("attached", "plan") else None


def gate_decisions_key(plan: IndexKey) -> IndexKey:
    return ("gates", *plan)


def plan_applies_key(target: HasTarget, plan_hash: str) -> IndexKey:
    return ("applies", *plan_file_key(target, plan_hash))


def commit_key(phase: Phase, target: HasTarget, commit: str) -> IndexKey:
    return (str(phase), _target_id(target), "commit", commit[:SHORT_COMMIT_LENGTH])


def pull_request_key(phase: Phase, target: HasTarget, number: int) -> IndexKey:
    return (str(phase), _target_id(target), "pull request", str(number))


def related_run_keys(phase: Phase, run: Run, target: HasTarget | None = None) -> Iterator[IndexKey]:
    """The plans, or the applies, that share a commit, a pull request or a pipeline run with this run."""
    target = target or run
    yield from (commit_key(phase, target, commit) for commit in run.commits)
    yield from (pull_request_key(phase, target, pull_request.number) for pull_request in run.pull_requests)
    if run.pipeline and run.pipeline.run_id:
        yield pipeline_run_key(phase, target, run.pipeline.run_id)


def pipeline_run_key(phase: Phase, target: HasTarget, run_id: str) -> IndexKey:
    return (str(phase), _target_id(target), "pipeline", run_id)


def either_phase_key(key: IndexKey) -> IndexKey | None:
    """One name for a key of plans and the like key of applies. No entry is indexed under it."""
    kind = key[0]
    if kind == "applies":
        return ("either", key[2])
    return ("either", *key[1:]) if kind in ("plan", "apply") and key[-2] != "type" else None


def changing_applies_key(target: HasTarget) -> IndexKey:
    """Successful applies, except those whose own record shows that they were partial or changed nothing."""
    return ("changing applies", _target_id(target))


def empty_plans_key(target: HasTarget, branch: str) -> IndexKey:
    """Plans, drift checks and applies of merged code that found nothing to change."""
    return ("empty plans", _target_id(target), branch)


def includes_commit_key(target: HasTarget, commit: str) -> IndexKey:
    """Successful applies and empty plans whose history lists this commit, with a change or a pull request."""
    return ("including", _target_id(target), commit[:SHORT_COMMIT_LENGTH])


def rejections_key(target: HasTarget) -> IndexKey:
    """Rejections of a plan, and runs whose record holds one. A search that reached its limit reads these too."""
    return ("rejections", _target_id(target))


def policy_failures_key(target: HasTarget, changes_hash: str | None) -> IndexKey:
    """Plans and attachments with a failed policy. A search that reached its limit reads these too."""
    return ("policy failures", _target_id(target), changes_hash or "")


def reviews_key(repository: str, pull_request: int) -> IndexKey:
    return ("reviews", repository, str(pull_request))


def merge_commit_key(repository: str, commit: str) -> IndexKey:
    """The forge's entries about the pull requests whose merge made this commit."""
    return ("brought in", repository, commit[:SHORT_COMMIT_LENGTH])


def manual_steps_key(repository: str, pipeline_run_id: str, environment: str) -> IndexKey:
    return ("manual steps", repository, pipeline_run_id, environment)


def lineage_key(target: HasTarget, lineage: str) -> IndexKey:
    return ("lineage", _target_id(target), lineage)


def drift_key(target: HasTarget, difference: DriftDifference, *, is_planned: bool) -> IndexKey:
    """The checks that list this among their drift or, with `is_planned`, only among their changes."""
    return ("would change" if is_planned else "drifted", _target_id(target), *difference)


def drift_resolutions_key(target: HasTarget) -> IndexKey:
    return ("drift resolutions", _target_id(target))


def account_key(name: str) -> IndexKey:
    """The entries that gave an account this name, email address or forge login."""
    return ("account", name.casefold())


def recorded_waiver_key(waiver_id: str) -> IndexKey:
    """The runs and attachments that hold this waiver."""
    return ("carrying waiver", waiver_id)


def recorded_waiver_id(target: HasTarget, waiver: Waiver) -> str:
    """Derived from its content, so that a waiver repeated in every record is one waiver and can be revoked."""
    return content_id("waiver", target.stack, target.environment, dump(waiver))


def stack_changes_key(stack: str) -> IndexKey:
    return ("stack", stack)


def expected_targets_key(repository: str, commit: str) -> IndexKey:
    return ("expected targets", repository, commit[:SHORT_COMMIT_LENGTH])


def resource_type_key(phase: Phase, environment: str, plain: str) -> IndexKey:
    """The applies that changed a resource of this type, or the checks that found one drifted."""
    return (str(phase), environment, "type", plain)


def touched_addresses(run: Run) -> list[str]:
    """The first addresses that a run changed. An apply of a saved plan may list them only in its result."""
    planned = run.plan.differences if run.plan else ()
    done = run.result.changes if run.result else None
    return [change.address for change in (planned or done or ())[:MAX_INDEXED_DIFFERENCES]]


def outside_calls_key(call: OutsideCall) -> IndexKey:
    return ("calls", str(call.system), call.place)


def call_digest_key(call: OutsideCall) -> IndexKey:
    return ("call", call.digest)


def unmapped_calls_key(call: Entry[OutsideCall]) -> IndexKey:
    """Calls with no environment, in the same account or cluster and month of arrival. Indexed at their arrival."""
    return ("unplaced", *outside_calls_key(call.record), f"{call.received_at:%Y-%m}")


def _target_id(target: HasTarget) -> str:
    return target_id(target.stack, target.environment)


class _KeyAt(NamedTuple):
    """A key with a time of its own. A plain key is indexed at the time when the entry occurred."""

    key: IndexKey
    at: datetime


_Indexed = Iterable[Union[IndexKey, _KeyAt]]


def index_keys_of(entry: Entry[Record]) -> dict[IndexKey, datetime]:
    """Every key that the entry is indexed under, with its time there."""
    kind, occurred_at = type(entry.record), entry.envelope.occurred_at
    keys = {(steps_key if kind in _STEP_KINDS else subject_key)(entry.subject): occurred_at}
    for key in _KEYS_BY_KIND[kind](entry) if kind in _KEYS_BY_KIND else ():
        if isinstance(key, _KeyAt):
            keys[key.key] = key.at
        else:
            keys[key] = occurred_at
    return keys


def _index_run(entry: Entry[Run]) -> _Indexed:
    run = entry.record
    yield id_prefix_key(run.stack, entry.subject)
    if entry.is_imported:  # it is evidence of nothing, so no control may find it
        return
    yield from _keys_of_run(run)
    yield from _keys_of_applied_code(run)
    yield from (timeline_key(run, timeline) for timeline in _timelines(run))
    yield from (recorded_waiver_key(recorded_waiver_id(run, waiver)) for waiver in run.waivers)
    if any(approval.decision is Decision.REJECTED for approval in run.approvals):
        yield rejections_key(run)
    if run.plan and run.phase is Phase.PLAN and any(result.failed for result in run.policy_results):
        yield policy_failures_key(run, run.plan.changes_hash)


def _keys_of_run(run: Run) -> Iterator[IndexKey]:
    if run.phase in (Phase.PLAN, Phase.APPLY):
        yield from related_run_keys(run.phase, run)
    elif run.pipeline and run.pipeline.run_id:
        yield pipeline_run_key(run.phase, run, run.pipeline.run_id)
    if run.phase not in (Phase.APPLY, Phase.STATE):
        yield from keys_for_run_plan(run)
    elif run.plan_hash:
        yield plan_applies_key(run, run.plan_hash)
    if run.state and run.state.lineage:
        yield lineage_key(run, run.state.lineage)
    if run.phase is Phase.DRIFT and run.plan:
        stated = islice(stated_differences(run.plan).items(), MAX_INDEXED_DIFFERENCES)
        yield from (drift_key(run, difference, is_planned=is_planned) for difference, is_planned in stated)
    if run.phase in (Phase.APPLY, Phase.DRIFT) and run.status is Status.SUCCEEDED:
        types = filter(None, set(map(type_from_address, touched_addresses(run))))
        yield from (resource_type_key(run.phase, run.environment, normalize_resource_type(name)) for name in types)


def _keys_of_applied_code(run: Run) -> Iterator[IndexKey]:
    if run.status is not Status.SUCCEEDED or run.phase is Phase.STATE or run.flags & PARTIAL_FLAGS:
        return
    if run.shows_merged_code_applied:
        yield empty_plans_key(run, run.branch)
    elif run.phase is Phase.APPLY and not run.plan_is_empty:
        yield changing_applies_key(run)
    if run.history and (run.phase is Phase.APPLY or run.shows_merged_code_applied):
        listed = (commit for commit in run.history.commits if commit.touches is not False or commit.pull_requests)
        yield from (includes_commit_key(run, commit.id) for commit in listed)


def _timelines(run: Run) -> Iterator[RunTimeline]:
    yield RunTimeline.RUNS
    if run.phase in (Phase.APPLY, Phase.STATE):
        yield RunTimeline.WRITES
    if run.status is Status.SUCCEEDED and run.phase in _SUCCESS_TIMELINES:
        yield _SUCCESS_TIMELINES[run.phase]
        if run.phase is Phase.DRIFT and run.plan and run.plan.has_results:
            yield RunTimeline.CONCLUSIVE_CHECKS


_SUCCESS_TIMELINES = {
    Phase.PLAN: RunTimeline.PLANS,
    Phase.APPLY: RunTimeline.SUCCESSES,
    Phase.DRIFT: RunTimeline.CHECKS,
}


def _index_attachment(entry: Entry[Attachment]) -> _Indexed:
    attachment = entry.record
    plans = plan_match_keys(attachment, attachment.plan_hash, attachment.changes_hash, attachment.commit)
    yield from attachment_keys(plans)
    if not entry.is_imported:
        yield from (recorded_waiver_key(recorded_waiver_id(attachment, waiver)) for waiver in attachment.waivers)
        if any(result.failed for result in attachment.policy_results):
            yield policy_failures_key(attachment, attachment.changes_hash)


def _index_approval(entry: Entry[PostedApproval]) -> _Indexed:
    approval = entry.record
    target, repository = Target(approval.stack or "", approval.environment or ""), approval.repository or ""
    if approval.plan_hash:
        yield from attachment_keys([plan_file_key(target, approval.plan_hash)])
        if approval.decision is Decision.REJECTED and not entry.is_imported:
            yield rejections_key(target)
    elif approval.pull_request is not None:
        yield reviews_key(repository, approval.pull_request)
    elif approval.pipeline_run_id:
        yield manual_steps_key(repository, approval.pipeline_run_id, target.environment)


def _index_pull_request(entry: Entry[ForgePullRequest]) -> _Indexed:
    """Under the same key as the reviews that pipelines claim, so that one look-up finds both."""
    pull_request = entry.record
    yield reviews_key(pull_request.repository, pull_request.number)
    landed = (carrier.commit for carrier in pull_request.carriers if carrier.landed)
    yield from (merge_commit_key(pull_request.repository, commit) for commit in landed)


def _index_deployment(entry: Entry[ForgeDeployment]) -> _Indexed:
    yield manual_steps_key(entry.record.repository, entry.record.pipeline_run_id, entry.record.environment)


def _index_gate_decision(entry: Entry[GateDecision]) -> _Indexed:
    run = entry.record.run
    if run.plan_hash:
        yield gate_decisions_key(plan_file_key(run, run.plan_hash))


def _index_outside_call(entry: Entry[OutsideCall]) -> _Indexed:
    yield from (outside_calls_key(entry.record), call_digest_key(entry.record))
    if not entry.record.environment:
        yield _KeyAt(unmapped_calls_key(entry), entry.received_at)


def _index_user_change(entry: Entry[UserChange]) -> _Indexed:
    if entry.record.event in (UserEvent.CREATED, UserEvent.ALIASES_CHANGED):
        yield from (_KeyAt(account_key(name), entry.received_at) for name in entry.record.names)


def _index_resolution(entry: Entry[Resolution]) -> _Indexed:
    if entry.record.finding and entry.record.finding.control is Control.DRIFT:
        target = Target(entry.envelope.stack or "", entry.envelope.environment or "")
        yield _KeyAt(drift_resolutions_key(target), entry.received_at)


def _index_expected_targets(entry: Entry[ExpectedTargets]) -> _Indexed:
    record = entry.record
    yield expected_targets_key(record.repository, record.commit) if record.commit else DEFAULT_BRANCH_TARGETS_KEY


def _index_break_glass_step(entry: Entry[BreakGlassStep]) -> _Indexed:
    if entry.record.until:
        yield _KeyAt(AUTHORIZATIONS_KEY, entry.record.until)


# Every entry is indexed under its subject: by `steps_key` for these kinds, and by `subject_key` for the rest.
_STEP_KINDS = (Revocation, BreakGlassStep)

# The further keys of each kind of entry. A kind that is only looked up by its subject needs no row.
_KEYS_BY_KIND: Mapping[type[Record], Callable[[Entry[Any]], _Indexed]] = {
    Run: _index_run,
    Attachment: _index_attachment,
    PostedApproval: _index_approval,
    ForgePullRequest: _index_pull_request,
    ForgeDeployment: _index_deployment,
    GateDecision: _index_gate_decision,
    OutsideCall: _index_outside_call,
    UserChange: _index_user_change,
    Resolution: _index_resolution,
    BreakGlassStep: _index_break_glass_step,
    ExpectedTargets: _index_expected_targets,
    WaiverGrant: lambda entry: [_KeyAt(WAIVERS_KEY, entry.record.expires_at)],
    StackChange: lambda entry: [stack_changes_key(entry.record.stack)],
    Rules: lambda entry: [RULES_KEY],
}
