"""The controls on where, when and how an apply went ahead."""

from __future__ import annotations

from collections.abc import Iterator

from infraledger.engine.break_glass import BreakGlassState
from infraledger.engine.carried_commits import CarriedCommit
from infraledger.engine.cases import RunCase
from infraledger.engine.index_keys import Target
from infraledger.engine.message_formatting import format_utc, join_names, short_commit
from infraledger.engine.stacks import state_id, state_owner_history
from infraledger.records.decisions import BreakGlassEvent
from infraledger.records.entries import EntrySource
from infraledger.records.runs import Run
from infraledger.records.verdicts import Control, Finding


def wrong_target(apply: RunCase) -> Iterator[Finding]:
    record = apply.evidence.merged_record
    state = state_id(record.state)
    for owner in state_owner_history(apply.store, state, apply.evidence.run)[-1:] if state else ():
        if owner.target != Target.of(record):
            message = (
                f"It runs as {record.stack} in {record.environment}, but its state belongs to {owner.target.stack} in "
                f"{owner.target.environment}, {owner.explanation}."
            )
            advice = (
                "Check --stack, --env, the workspace and the backend. If the state has changed hands, an operator runs "
                f"“infraledger stack assign-state {state} STACK --env NAME --reason TEXT”."
            )
            yield Finding.advised(Control.WRONG_TARGET, message, advice)


def promotion_skipped(apply: RunCase) -> Iterator[Finding]:
    if apply.promotion and apply.promotion.is_skipped:
        record, there = apply.evidence.merged_record, apply.promotion.environment
        if code := join_names(map(_describe_commit, apply.promotion.missing), conjunction="or") or _describe_code(
            record
        ):
            message = f"No apply of {code} to {record.stack} in {there} came before this one."
            advice = "Apply it there first."
        else:
            message = f"Nothing ties it to an apply in {there}."
            advice = "Record its commit, or name that run in “promotes”."
        yield Finding.advised(Control.PROMOTION_SKIPPED, message, advice)


def inside_freeze(apply: RunCase) -> Iterator[Finding]:
    for freeze in dict.fromkeys(apply.requirements.freezes):
        if freeze.from_ <= apply.began_at < freeze.until:
            name = f"the freeze “{freeze.reason}”" if freeze.reason else "a freeze"
            message = f"It falls in {name}, which ends at {format_utc(freeze.until)}."
            about = f"{freeze.from_}/{freeze.until}/{freeze.reason}"
            yield Finding.advised(Control.FREEZE, message, "Wait until then, or request a break-glass.", about=about)


def gate_bypassed(apply: RunCase) -> Iterator[Finding]:
    gate = apply.evidence.run.gate
    if gate and not gate.record.allowed:
        why = join_names(str(finding.control) for finding in gate.record.findings if not finding.excepted)
        refusal = f"The gate said no at {format_utc(gate.received_at)} ({why or 'no rules named the environment'})"
        message = f"{refusal}, and the apply went ahead."
        yield Finding.advised(Control.GATE_BYPASSED, message, "Make the pipeline stop when the gate refuses.")
    elif not gate and apply.requirements.require_gate:
        message = "The rules require the gate, and it was not asked."
        yield Finding.advised(Control.GATE_BYPASSED, message, "Apply with “infraledger run --gate”.")


def break_glass_unauthorized(apply: RunCase) -> Iterator[Finding]:
    """The finding remains after a late authorization, which excepts it like every other finding."""
    break_glass = apply.declared_break_glass
    if break_glass is None or break_glass.claimed_authorizer or apply.requested_break_glass:
        return
    reason = f": “{break_glass.reason}”" if break_glass.reason else ""
    broke = f"{break_glass.requester or 'Somebody'} used break-glass at {format_utc(break_glass.requested_at)}{reason}."
    if break_glass.step(BreakGlassEvent.AUTHORIZED):
        status, advice = "Nobody had authorized it beforehand.", ""
    else:
        approvers = break_glass.rules.expand_approvers(
            break_glass.rules.break_glass_approvers or (), excluding=break_glass.requesters
        )
        status = _why_not_authorized(break_glass)
        advice = f"Ask {join_names(approvers, conjunction='or') or 'somebody else'} to authorize it."
    yield Finding.advised(Control.BREAK_GLASS_UNAUTHORIZED, f"{broke} {status}", advice)


def _describe_commit(carried: CarriedCommit) -> str:
    return (
        f"pull request #{carried.pull_requests[0]}"
        if carried.pull_requests
        else f"commit {short_commit(carried.commit.id)}"
    )


def _describe_code(run: Run) -> str:
    commit = [f"commit {short_commit(run.commit)}"] if run.commit else []
    return join_names(
        [*commit, *(f"pull request #{pull_request.number}" for pull_request in run.pull_requests)], conjunction="or"
    )


def _why_not_authorized(break_glass: BreakGlassState) -> str:
    declared = break_glass.run and break_glass.run.record.break_glass
    name = declared.authorized_by if declared else None
    if not name:
        return "Nobody has authorized it."
    if not break_glass.rules.trusts(EntrySource.CLAIMED):
        return f"The record names {name}, but the rules count only a verified authorization."
    if not break_glass.rules.may_authorize(name):
        return f"The record names {name}, who is not among its approvers."
    return f"The record names {name}, who cannot be shown to be somebody other than the actor."
