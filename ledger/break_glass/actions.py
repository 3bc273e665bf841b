"""One person requests a break-glass, another authorizes it, and one who had no part in it reviews it."""

import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime

from infraledger.engine.break_glass import (
    BreakGlassStage,
    BreakGlassState,
    load_break_glass,
    max_break_glass_duration,
    stage_of,
)
from infraledger.engine.index_keys import Target
from infraledger.engine.message_formatting import join_names
from infraledger.engine.rulebook import AccountLookup, Rulebook, current_rulebook, latest_rules, rulebooks_in_scope
from infraledger.records.administration import TokenEvent
from infraledger.records.decisions import BreakGlassEvent, BreakGlassRequest, BreakGlassStep
from infraledger.records.entries import EntrySource
from infraledger.records.errors import FieldError, RecordError
from infraledger.records.ids import content_id
from infraledger.records.incidents import IncidentChange, IncidentEvent
from infraledger.records.times import format_duration
from ledger.accounts.errors import ForbiddenError, InvalidRequestError
from ledger.accounts.models import Token
from ledger.accounts.permissions import Permission
from ledger.accounts.principals import Principal
from ledger.accounts.tokens import derived_secret, find_active_token, hash_secret
from ledger.append import AppendContext, AppendedEntry, Draft, append_under_lock
from ledger.break_glass.queries import break_glass_id, load_break_glasses, runs_covered_by
from ledger.db.columns import storable
from ledger.outbox.jobs import report_on_commit
from ledger.projections.cursor import require_projections
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.stacks.known_names import KnownNames
from ledger.users.tokens import token_draft

# Returns why the person may not take the step, or None if they may.
PermissionCheck = Callable[[Principal, BreakGlassState, Rulebook], str | None]


def is_requester(name: str, break_glass: BreakGlassState, rules: Rulebook) -> bool:
    sender = break_glass.entry.context.name if break_glass.entry.envelope.source == EntrySource.PERSON else None
    return rules.may_be_one_of(name, [break_glass.requester, sender])


def why_not_authorize(person: Principal, break_glass: BreakGlassState, rules: Rulebook) -> str | None:
    if is_requester(person.name, break_glass, rules):
        return "It is your own, so somebody else must authorize it."
    return None if rules.may_authorize(person.name) else "You are not among its approvers."


def why_not_close(person: Principal, break_glass: BreakGlassState, rules: Rulebook) -> str | None:
    has_a_say = is_requester(person.name, break_glass, rules) or rules.may_authorize(person.name)
    return (
        None
        if has_a_say or person.may(Permission.ADMINISTER)
        else "Only its requester, an approver or an admin may close it."
    )


def why_not_review(person: Principal, break_glass: BreakGlassState, rules: Rulebook) -> str | None:
    runs = runs_covered_by(break_glass)
    users = [*(run.actor for run in runs), *(run.sender for run in runs if run.source == EntrySource.PERSON)]
    if rules.is_one_of(person.name, [break_glass.authorizer]):
        return "You authorized it, so somebody else must review it."
    had_a_part = is_requester(person.name, break_glass, rules) or rules.may_be_one_of(person.name, users)
    return "You requested or used it, so somebody else must review it." if had_a_part else None


def stacks_not_covered(break_glass: BreakGlassState, authorizer: str) -> list[str]:
    """The stacks in its scope, as the rules name them, whose own approvers do not include this authorizer."""
    store = DatabaseEntryStore()
    rulebooks = rulebooks_in_scope(latest_rules(store), break_glass, AccountLookup(store))
    return [target.stack for target, rules in rulebooks.items() if not rules.may_authorize(authorizer)]


_Steps = Callable[[BreakGlassState, AppendContext], Iterator[Draft]]


def request_break_glass(by: Principal, request: BreakGlassRequest) -> AppendedEntry:
    by.require(Permission.DECIDE)
    target, identity = Target(request.stack or "*", request.environment), str(uuid.uuid4())
    by.require_scope(*target)
    if "*" in request.environment:
        raise RecordError([FieldError("/environment", "A break-glass is for one environment, not a glob.")])
    KnownNames(by).require_target(request.environment, request.stack)

    def decide(context: AppendContext) -> list[Draft]:
        longest = max_break_glass_duration(latest_rules(context.store), target)
        if request.duration > longest:
            detail = f"The rules allow a break-glass of at most {format_duration(longest)} in this scope."
            raise RecordError([FieldError("/duration", detail)])
        report_on_commit(f"Break-glass {identity} was requested by {by.name}.")
        return [Draft(by, request, identity, request.stack, request.environment)]

    return append_under_lock(decide).entries[0]


def authorize_break_glass(by: Principal, identity: str, comment: str | None) -> AppendedEntry:
    """Opens an incident and, for a request, starts its time and makes the requester's token."""

    def steps(break_glass: BreakGlassState, context: AppendContext) -> Iterator[Draft]:
        if break_glass.authorizer or break_glass.step(BreakGlassEvent.CLOSED):
            raise InvalidRequestError(
                f"{break_glass.authorizer} has already authorized it."
                if break_glass.authorizer
                else "It was withdrawn."
            )
        longest, incident = (
            max_break_glass_duration(latest_rules(context.store), break_glass),
            content_id("incident", break_glass.id),
        )
        until = context.now + min(break_glass.duration, longest) if break_glass.duration else None
        yield _step_draft(by, break_glass, BreakGlassStep(BreakGlassEvent.AUTHORIZED, comment, until, incident))
        title = f"Break-glass in {break_glass.environment}" + (f": {break_glass.reason}" if break_glass.reason else "")
        yield Draft(
            by,
            IncidentChange(IncidentEvent.OPENED, title, break_glass=break_glass.id),
            incident,
            break_glass.stack,
            break_glass.environment,
        )
        if until:
            yield token_draft(by, _make_token(break_glass, until), TokenEvent.CREATED)
        report_on_commit(f"Break-glass {break_glass.id} was authorized by {by.name}.")

    appended = _append_step(by, identity, why_not_authorize, steps)
    [break_glass] = load_break_glasses([appended.entry.subject])
    if stacks := stacks_not_covered(break_glass, by.name):
        return replace(appended, warnings=(f"It does not cover {join_names(stacks)}: you are not an approver there.",))
    return appended


def close_break_glass(by: Principal, identity: str, comment: str | None) -> AppendedEntry:
    """Ends it early, or withdraws a request that nobody has authorized."""

    def steps(break_glass: BreakGlassState, context: AppendContext) -> Iterator[Draft]:
        if break_glass.run:
            raise InvalidRequestError(
                "A break-glass that a run declared ends with that run. What is left is to review it."
            )
        if (stage := stage_of(break_glass, context.now)) not in (BreakGlassStage.REQUESTED, BreakGlassStage.ACTIVE):
            raise InvalidRequestError(f"This break-glass is already {stage}.")
        yield _step_draft(by, break_glass, BreakGlassStep(BreakGlassEvent.CLOSED, comment))
        for token in Token.objects.filter(id=_token_id(break_glass), revoked_at=None):
            token.revoked_at = context.now
            token.save(update_fields=["revoked_at"])
            yield token_draft(by, token, TokenEvent.REVOKED)

    return _append_step(by, identity, why_not_close, steps)


def review_break_glass(by: Principal, identity: str, comment: str | None) -> AppendedEntry:
    def steps(break_glass: BreakGlassState, context: AppendContext) -> Iterator[Draft]:
        if (stage := stage_of(break_glass, context.now)) is not BreakGlassStage.ENDED:
            raise InvalidRequestError(_WHY_NO_REVIEW[stage])
        yield _step_draft(by, break_glass, BreakGlassStep(BreakGlassEvent.REVIEWED, comment))

    require_projections()  # they show who used it
    return _append_step(by, identity, why_not_review, steps)


def break_glass_token(reader: Principal, break_glass: BreakGlassState) -> str | None:
    """The token, for its requester alone and while it is valid. It is derived each time, and never stored."""
    secret = derived_secret(_token_id(break_glass))
    is_theirs = reader.id == break_glass.entry.envelope.sender and reader.may(Permission.DECIDE)
    return secret if is_theirs and find_active_token(secret) else None


_WHY_NO_REVIEW = {
    BreakGlassStage.REQUESTED: "Nobody has authorized this break-glass, so there is nothing to review yet.",
    BreakGlassStage.WITHDRAWN: "This break-glass was withdrawn before anybody authorized it, and needs no review.",
    BreakGlassStage.ACTIVE: "This break-glass is still in use. It can be reviewed once it has ended or been closed.",
    BreakGlassStage.REVIEWED: "This break-glass has been reviewed.",
}


def _append_step(by: Principal, identity: str, why_not: PermissionCheck, steps: _Steps) -> AppendedEntry:
    by.require(Permission.DECIDE)
    identity = break_glass_id(by, identity)

    def decide(context: AppendContext) -> list[Draft]:
        break_glass = load_break_glass(context.store, identity)
        assert break_glass  # its id was found
        # Today's rules: somebody who is no longer an approver cannot authorize an old request.
        if error := why_not(by, break_glass, current_rulebook(context.store, break_glass)):
            raise ForbiddenError(error)
        return list(steps(break_glass, context))

    return append_under_lock(decide).entries[0]


def _step_draft(by: Principal, break_glass: BreakGlassState, step: BreakGlassStep) -> Draft:
    return Draft(by, step, break_glass.id, break_glass.stack, break_glass.environment)


def _token_id(break_glass: BreakGlassState) -> str:
    return content_id("break-glass token", break_glass.id)


def _make_token(break_glass: BreakGlassState, until: datetime) -> Token:
    return Token.objects.create(
        id=_token_id(break_glass),
        name=f"break-glass {break_glass.id[:8]}",
        secret_hash=hash_secret(derived_secret(_token_id(break_glass))),
        user_id=break_glass.entry.envelope.sender,
        environments=storable(break_glass.environment),
        stacks=storable(break_glass.stack),
        expires_at=until,
        only_records=True,
    )
