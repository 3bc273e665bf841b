"""Granting and revoking waivers."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace

from django.utils import timezone

from infraledger.engine.index_keys import steps_key
from infraledger.engine.message_formatting import format_utc, join_names
from infraledger.engine.waivers import exact_message_glob, has_shared_name, is_shared_name, names_a_message
from infraledger.records.decisions import Revocation, WaiverGrant
from infraledger.records.entries import of_kind
from infraledger.records.errors import FieldError, RecordError, quoted
from infraledger.records.run_review import PolicyResult, Waiver
from infraledger.records.times import format_duration
from ledger.accounts.errors import ForbiddenError, InvalidRequestError
from ledger.accounts.permissions import Permission
from ledger.accounts.principals import Principal
from ledger.append import AppendContext, AppendedEntry, Draft, append_under_lock
from ledger.projections.cursor import require_projections
from ledger.projections.update import entry_rows
from ledger.stacks.known_names import KnownNames
from ledger.waivers.models import WaiverRow
from ledger.waivers.queries import PolicyFailure, failures_matching, waiver_by_id, waiver_details


def grant_waiver(by: Principal, grant: WaiverGrant, *, fill_resource: bool = False) -> AppendedEntry:
    """Whether it covers a failure is judged at each apply, under the rules then in force.

    With `fill_resource`, a grant that names no resource is for the one that fails now.
    """
    by.require(Permission.DECIDE)
    by.require_scope(grant.stack or "*", grant.environment)
    require_projections()  # with a failure missed, the waiver would not be narrowed to it
    failures, known = failures_matching(by, grant, timezone.now()), KnownNames(by)
    if not failures:
        known.require_target(grant.environment, grant.stack)
    if failures and all(_is_author(by, failure) for failure in failures):
        raise ForbiddenError("You are an author of the change that fails this policy, so somebody else must waive it.")
    grant = _narrow_to_failure(grant, [failure.result for failure in failures], fill_resource)

    def decide(context: AppendContext) -> list[Draft]:
        if grant.expires_at <= context.now:
            raise RecordError([FieldError("/expires_at", f"{format_utc(grant.expires_at)} has already passed.")])
        return [Draft(by, grant, str(uuid.uuid4()), grant.stack, grant.environment)]

    [appended] = append_under_lock(decide).entries
    unmatched = () if failures else _why_nothing_fails(grant, known)
    return replace(appended, warnings=(*_warnings(grant, appended), *unmatched))


def revoke_waiver(by: Principal, identity: str, revocation: Revocation) -> AppendedEntry:
    """Any operator may revoke one, because that is always safe."""
    by.require(Permission.DECIDE)
    waiver = waiver_by_id(by, identity)
    if waiver.kind == WaiverRow.Kind.SUPPRESSION:
        raise InvalidRequestError("This suppression is written in the code. Remove it there.")

    def decide(context: AppendContext) -> list[Draft]:
        for earlier in of_kind(Revocation, context.store.find(steps_key(str(waiver.id)))):
            raise InvalidRequestError(
                f"{earlier.context.name} revoked this waiver at {format_utc(earlier.received_at)}."
            )
        return [Draft(by, revocation, str(waiver.id), waiver.stack, waiver.environment)]

    return append_under_lock(decide).entries[0]


def _is_author(by: Principal, failure: PolicyFailure) -> bool:
    return not failure.is_applied and failure.case.rules.may_be_one_of(by.name, failure.case.evidence.authors)


def _narrow_to_failure(grant: WaiverGrant, failures: Sequence[PolicyResult], fill_resource: bool) -> WaiverGrant:
    """Fills in the failure's message and resource where the grant needs them."""
    is_shared = is_shared_name(grant.policy) or (bool(failures) and all(map(has_shared_name, failures)))
    if is_shared and not names_a_message(Waiver(grant.policy, message=grant.message)):
        grant, fill_resource = replace(grant, message=_only_message(grant, failures)), True
    resources = {failure.resource for failure in failures}
    if grant.resource or not fill_resource or not resources or None in resources:
        return grant
    if len(resources) > 1:
        names = join_names(sorted(filter(None, resources)))
        raise RecordError(
            [FieldError("/resource", f"It fails on {names}. Give one resource, a glob, or * for every one.")]
        )
    return replace(grant, resource=resources.pop())


def _only_message(grant: WaiverGrant, failures: Sequence[PolicyResult]) -> str | None:
    messages = set(map(exact_message_glob, failures))
    if len(messages) == 1:
        return messages.pop()
    failing = join_names(sorted(f"“{message}”" for message in messages if message))
    now = f"These fail now: {failing}" if failing else "Nothing fails under that name here"
    detail = f"Many rules share the name {quoted(grant.policy)}, so give the message of the one to waive. {now}."
    raise RecordError([FieldError("/message", detail)])


def _why_nothing_fails(grant: WaiverGrant, known: KnownNames) -> list[str]:
    if not known.targets:
        return []
    unknown = list(known.scope_warnings(grant.environment, grant.stack or "*"))
    return unknown or [f"It matches no failure of {quoted(grant.policy)} in a waiting plan or a stack's last run."]


def _warnings(grant: WaiverGrant, appended: AppendedEntry) -> Iterator[str]:
    [details] = waiver_details([WaiverRow(**row.values) for row in entry_rows([appended.entry])])
    if details.why_invalid:
        yield f"This waiver was kept, but covers nothing while {details.why_invalid}."
    if details.ends_at and details.ends_at < grant.expires_at:
        longest = format_duration(details.ends_at - appended.entry.received_at)
        yield f"The rules let a waiver last {longest}, so it lapses at {format_utc(details.ends_at)}."
