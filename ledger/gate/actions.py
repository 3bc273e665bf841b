"""Evaluates the gate and records approvals. Each gate decision is an entry, computed from the entries before it."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from infraledger.controls.assessment import Assessment, assess_as_gate, prospective_run
from infraledger.controls.plan_review import values_not_compared
from infraledger.engine.entry_store import Window
from infraledger.engine.index_keys import IndexKey, subject_key
from infraledger.engine.merged_runs import load_run
from infraledger.engine.message_formatting import join_names
from infraledger.records import globs
from infraledger.records.decisions import GateDecision, PostedApproval
from infraledger.records.entries import EntrySource
from infraledger.records.errors import FieldError, RecordError, quoted
from infraledger.records.ids import content_id, plan_id, run_id
from infraledger.records.parser import dump
from infraledger.records.run_review import Decision
from infraledger.records.runs import Phase, Run
from infraledger.records.verdicts import Verdict
from ledger import metrics
from ledger.accounts.errors import ForbiddenError, InvalidRequestError
from ledger.accounts.permissions import Permission
from ledger.accounts.principals import Principal
from ledger.append import AppendContext, AppendedEntry, Draft, append_if_unchanged, append_under_lock
from ledger.forges.lookup_queue import enqueue_lookups, lookups_for_run
from ledger.gate.awaiting import unmatched_authors
from ledger.gate.queries import GatePreview, preview_gates
from ledger.integrity.actions import require_running_clock
from ledger.runs.actions import authorize_record
from ledger.runs.digest_keying import keyed_approvals, keyed_runs


@dataclass(frozen=True)
class GateResult:
    appended: AppendedEntry
    decision: GateDecision
    assessment: Assessment  # of the apply, as if it began at the time of the decision
    keys_read: set[IndexKey]  # by that assessment


def evaluate_gate(by: Principal, run: Run) -> GateResult:
    authorize_record(by, run)
    if run.phase not in (Phase.APPLY, Phase.STATE):
        raise InvalidRequestError(
            f"The gate is for applies and state operations, and this record's phase is {quoted(run.phase)}."
        )
    [run] = keyed_runs([run])
    subject = run_id(run) if run.key else content_id("gate", dump(run))
    assessed: list[tuple[Assessment, set[IndexKey]]] = []

    def decide(context: AppendContext) -> list[Draft]:
        asked, principal = context.masks.record(run), context.masks.record(by.context)
        context.store.prefetch_for_runs([(subject, asked)])
        with context.store.recording_keys() as keys_read:
            # A rerun under the same key must not inherit the earlier apply's approvals or authorization.
            earlier = load_run(context.store, subject)
            identity = content_id("rerun", subject) if earlier and earlier.ran else subject
            apply = prospective_run(asked, identity, context.now, context.next_index, principal, str(by.source))
            assessment = assess_as_gate(context.store, apply)
        if assessment.allowed and assessment.verdict is Verdict.EXCEPTED:
            require_running_clock(context)
        assessed[:] = [(assessment, keys_read)]
        decision = GateDecision(asked, assessment.allowed, assessment.verdict or Verdict.UNJUDGED, assessment.findings)
        # A waiting pipeline polls. Deduplicate denials only; each allow is logged again.
        last = context.store.find(subject_key(subject), window=Window(limit=1))
        same = last[0] if last and last[0].record == decision and not decision.allowed else None
        return [Draft(by, decision, subject, run.stack, run.environment, str(run.phase), duplicate_of=same)]

    [appended] = append_if_unchanged(decide).entries
    [(assessment, keys_read)] = assessed
    decision = appended.entry.record
    assert isinstance(decision, GateDecision)
    if not appended.is_new:  # no new entry enqueues a look-up, and an approval may have come with no webhook
        enqueue_lookups(lookups_for_run(decision.run, "gate"))
    metrics.GATE_RESPONSES.labels("allowed" if decision.allowed else "refused", decision.verdict).inc()
    if decision.verdict is Verdict.UNJUDGED:
        warning = f"No rules name the environment {quoted(run.environment)}, so the gate cannot allow an apply there."
        appended = replace(appended, warnings=(f"{warning} Check its spelling, or push rules that do.",))
    appended = replace(appended, warnings=(*appended.warnings, *values_not_compared(assessment.case)))
    return GateResult(appended, decision, assessment, keys_read)


def record_decisions(by: Principal, approvals: Sequence[PostedApproval]) -> list[AppendedEntry]:
    """Atomic. A decision that will not count is still recorded, with a warning that says why."""
    return _append_decisions([(by, approval) for approval in approvals])


def record_posted_decisions(by: Principal, approvals: Sequence[PostedApproval]) -> list[AppendedEntry]:
    """A decision that names its approver is recorded as claimed, so flushing a spool cannot make it the sender's."""
    relay = replace(by, source=EntrySource.CLAIMED)
    return _append_decisions([(relay if approval.approver else by, approval) for approval in approvals])


def _append_decisions(sent: Sequence[tuple[Principal, PostedApproval]]) -> list[AppendedEntry]:
    sent = [(by.with_apply_scopes(), approval) for by, approval in sent]
    for by, approval in sent:
        _authorize(by, approval)
    if not sent:
        return []
    keyed = keyed_approvals([approval for _, approval in sent])
    sent = [(by, approval) for (by, _), approval in zip(sent, keyed, strict=True)]
    appended = append_under_lock(lambda context: [_draft(by, approval, context) for by, approval in sent])
    now = max(appended.entry.received_at for appended in appended.entries)
    plans = list(filter(None, (_plan_id_of(approval) for _, approval in sent)))
    previews = {preview.id: preview for preview in preview_gates(plans, now)}
    return [
        replace(appended, warnings=tuple(_warnings(by, approval, appended, previews.get(_plan_id_of(approval)))))
        for (by, approval), appended in zip(sent, appended.entries, strict=True)
    ]


def _authorize(by: Principal, approval: PostedApproval) -> None:
    """A code review names no target. It counts only for the targets in its sender's scope, which its entry holds."""
    by.require(Permission.APPROVE)
    if by.source is not EntrySource.PERSON and not approval.approver:
        raise RecordError([FieldError("/approver", "“approver” is required from a pipeline.")])
    if by.source is not EntrySource.PERSON and approval.not_me:
        raise RecordError([FieldError("/not_me", "Only the approver can declare “not_me”, with their own token.")])
    if approval.plan_hash:
        by.require_scope(approval.stack or "", approval.environment or "")
    elif approval.pipeline_run_id:
        _require_environment(by, approval.environment or "")


def _require_environment(by: Principal, environment: str) -> None:
    reached = [scope.environments for scope in by.context.scopes]
    if not any(globs.matches_list(patterns, environment) for patterns in reached):
        raise ForbiddenError(
            f"{quoted(environment)} is outside this token's environments, {', '.join(map(quoted, reached))}."
        )


def _draft(by: Principal, approval: PostedApproval, context: AppendContext) -> Draft:
    target = (approval.stack, approval.environment)
    if by.source is EntrySource.PERSON:
        return Draft(by, replace(approval, approver=by.name, at=None), str(uuid.uuid4()), *target)
    of_what = dump(replace(approval, decision=Decision.APPROVED, comment=None, at=None, unknown={}))
    subject = content_id("approval", of_what, by.context.environments, by.context.stacks, *map(dump, by.context.also))
    if approval.at:
        return Draft(by, approval, subject, *target, occurred_at=approval.at, deduplicate=True)
    # With no time, an approval after a rejection equals the first approval, so compare only with the last.
    last = context.store.find(subject_key(subject), window=Window(limit=1))
    same = last[0] if last and last[0].record == context.masks.record(approval) else None
    return Draft(by, approval, subject, *target, duplicate_of=same)


def _plan_id_of(approval: PostedApproval) -> str:
    """Empty unless the decision is on a plan."""
    return plan_id(approval.stack or "", approval.environment or "", approval.plan_hash) if approval.plan_hash else ""


def _warnings(
    by: Principal, approval: PostedApproval, appended: AppendedEntry, preview: GatePreview | None
) -> Iterator[str]:
    if by.source is EntrySource.PERSON and (
        approval.at or (approval.approver or by.name).casefold() != by.name.casefold()
    ):
        yield f"“approver” and “at” were left out: the decision is {by.name}'s own, and made now."
    if not approval.plan_hash:
        return
    target = f"{approval.stack} in {approval.environment}"
    if preview is None:
        yield f"No plan of {target} has this hash yet. This was kept, and counts when one arrives."
    elif by.source is EntrySource.PERSON and approval.decision is Decision.APPROVED:
        weighed = [decision for tally in preview.assessment.case.tallies for decision in tally.decisions]
        reasons = [decision.why_not for decision in weighed if decision.review.entry.index == appended.entry.index]
        if reasons and all(reasons):
            yield f"This approval was kept, but does not count for {target}, because {reasons[0]}."
        elif undeclared := set(unmatched_authors(by, preview.assessment.case)) - set(approval.not_me):
            yield (
                f"No account matches {join_names(sorted(undeclared))}, who wrote the change to {target}. "
                "If that is you, take this approval back, and ask an admin to add the name to your account."
            )
