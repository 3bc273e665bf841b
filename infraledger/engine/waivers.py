"""The waivers that apply to a run: what each covers, until when, and whether it was valid when the run began."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from infraledger.engine.entry_store import MAX_TIME, MICROSECOND, UNTRACKED, EntryStore, Window
from infraledger.engine.evidence import Evidence, WithOrigin, load_evidence
from infraledger.engine.index_keys import (
    RULES_KEY,
    WAIVERS_KEY,
    HasTarget,
    RunTimeline,
    Target,
    recorded_waiver_id,
    recorded_waiver_key,
    steps_key,
    timeline_key,
)
from infraledger.engine.merged_runs import NEIGHBOUR_LIMIT, load_runs
from infraledger.engine.message_formatting import format_utc
from infraledger.engine.rulebook import Rulebook, rulebooks_in_scope, rules_at
from infraledger.records import globs
from infraledger.records.decisions import Revocation, WaiverGrant
from infraledger.records.entries import Entry, EntrySource, of_kind
from infraledger.records.fields import Record
from infraledger.records.rules import Rules
from infraledger.records.run_review import PolicyResult, Waiver
from infraledger.records.runs import Phase

# Rego has no rule ids. Every `deny` of a package is reported as `PACKAGE.deny`, and in Conftest's text as `PACKAGE`.
_SHARED_NAME = re.compile(r"main|(.+\.)?(deny|denied|denials|violations?)")
_REGO_ENGINES = ("conftest", "opa")
_REGO_PATH = re.compile(r"[a-z_][a-z0-9_]*(\.\w+)*")
_NAMED_RULE = re.compile(r"(.+\.)?(deny|violation)_\w+")

# A waiver that expired this recently is still reported, since its expiry is the likely reason for the finding.
_RECENTLY_EXPIRED = timedelta(days=30)


def is_shared_name(policy: str) -> bool:
    """Whether many rules have this name, whichever engine reports it."""
    return bool(_SHARED_NAME.fullmatch(policy.lower()))


def has_shared_name(result: PolicyResult) -> bool:
    """Whether its policy's name may be another rule's too, so that only its message tells which rule failed."""
    if not result.policy or is_shared_name(result.policy):
        return True
    is_rego_path = result.engine in _REGO_ENGINES and _REGO_PATH.fullmatch(result.policy)
    return bool(is_rego_path) and not _NAMED_RULE.fullmatch(result.policy)


def names_a_message(waiver: Waiver) -> bool:
    return bool((waiver.message or "").strip("* "))


def waiver_matches(waiver: Waiver, result: PolicyResult) -> bool:
    return (
        globs.matches(waiver.policy.lower(), (result.policy or "").lower())
        and globs.matches(waiver.resource or "*", result.resource or "")
        and globs.matches((waiver.message or "*").replace("\\*", "\0"), (result.message or "").replace("*", "\0"))
    )


def exact_message_glob(result: PolicyResult) -> str | None:
    """The glob that matches its message alone. Messages often hold a star, as in `allows s3:*`."""
    return result.message and result.message.replace("*", "\\*")


def why_terms_are_invalid(waiver: Waiver, source: str, rules: Rulebook) -> Iterator[str]:
    """Why it covers nothing under these rules, whoever applies. Each is the end of a sentence."""
    if not waiver.reason:
        yield "it gives no reason"
    if not waiver.expires_at:
        yield "it has no expiry"
    if not waiver.granted_by:
        yield "it does not say who granted it"
    elif rules.is_bot(waiver.granted_by):
        yield f"{waiver.granted_by} is a bot"
    elif not rules.may_approve(waiver.granted_by):
        yield f"{waiver.granted_by} is not among the approvers"
    if not rules.trusts(source):
        yield "only a pipeline reported it, and the rules count only verified waivers"


def waiver_end(
    store: EntryStore,
    scope: HasTarget,
    granted_at: datetime,
    expires_at: datetime,
    as_of: tuple[datetime, int] = (MAX_TIME, 0),
) -> datetime:
    """Its expiry, or the first moment at which it was as old as the rules then in force allowed.

    So raising `max_waiver` extends a live waiver, and never brings back one that has lapsed. `as_of` is the time and
    the index from which pushes of rules are left out.
    """
    until, below = min(as_of, (expires_at, 0))
    later = of_kind(Rules, store.find(RULES_KEY, window=Window(granted_at, until, below, untracked=True)))
    starts = [granted_at, *(version.received_at for version in later)]
    for version, start, end in zip([rules_at(store, granted_at, 0), *later], starts, [*starts[1:], expires_at]):
        longest = max_waiver_life(version, scope)
        if longest and longest <= end - granted_at:
            return min(max(start, granted_at + longest), expires_at)
    return expires_at


def max_waiver_life(version: Entry[Rules] | None, scope: HasTarget) -> timedelta | None:
    """The shortest `max_waiver` in its scope, so that a waiver has one end on every target."""
    limits = (rules.requirements.max_waiver for rules in rulebooks_in_scope(version, scope).values())
    return min(filter(None, limits), default=None)


@dataclass(frozen=True)
class EffectiveWaiver:
    id: str
    waiver: Waiver
    scope: Target  # globs, for a person's grant
    granted_at: datetime  # for one in records, the time of the first to hold it
    source: str
    entry: Entry[Record]
    ends_at: datetime | None = None  # its expiry, or when the rules make it lapse
    void: str | None = None  # why it covers nothing in this run, as the end of a sentence
    # For a waiver with no message: the only failures that it covers among those whose rules share a name.
    granted_for: frozenset[PolicyResult] = frozenset()

    def applies_to(self, result: PolicyResult) -> bool:
        is_bound = names_a_message(self.waiver) or not has_shared_name(result) or result in self.granted_for
        return is_bound and waiver_matches(self.waiver, result)


def find_waivers(store: EntryStore, evidence: Evidence, rules: Rulebook) -> list[EffectiveWaiver]:
    """The waivers in the run's records, and those that people granted for the policies that it failed."""
    failures = [result.value for result in evidence.policy_results if result.value.failed]
    waivers = [
        _bind_to_failures(store, _recorded_waiver(store, evidence.merged_record, recorded), evidence)
        for recorded in evidence.waivers
    ]
    if evidence.merged_record.phase is Phase.APPLY and failures:
        granted = (_bind_to_failures(store, known, evidence) for known in _granted_waivers(store, evidence, failures))
        waivers += [known for known in granted if any(map(known.applies_to, failures))]
    if not waivers:
        return []
    rules.accounts.prefetch(filter(None, (known.waiver.granted_by for known in waivers)))
    revocations = of_kind(Revocation, store.find(*(steps_key(known.id) for known in waivers), window=UNTRACKED))
    revoked = {entry.subject: entry for entry in revocations if evidence.run.came_after(entry)}
    dated = (replace(known, ends_at=_end_for_run(store, known, evidence, rules)) for known in waivers)
    return [
        replace(known, void=next(_why_void(known, revoked.get(known.id), evidence, rules), None)) for known in dated
    ]


def granted_waiver(entry: Entry[WaiverGrant]) -> EffectiveWaiver:
    grant = entry.record
    waiver = Waiver(grant.policy, grant.resource, grant.reason, entry.context.name, grant.expires_at, grant.message)
    scope = Target(grant.stack or "*", grant.environment)
    return EffectiveWaiver(
        entry.subject, waiver, scope, entry.received_at, entry.envelope.source, entry, grant.expires_at
    )


def grant_covers_target(grant: WaiverGrant, target: HasTarget) -> bool:
    in_stack = globs.matches((grant.stack or "*").lower(), target.stack.lower())
    return in_stack and globs.matches(grant.environment, target.environment)


def _recorded_waiver(store: EntryStore, target: HasTarget, recorded: WithOrigin[Waiver]) -> EffectiveWaiver:
    """Repeating a waiver in every record does not grant it again."""
    identity, origin = recorded_waiver_id(target, recorded.value), recorded.origin
    first = store.find(recorded_waiver_key(identity), window=Window(until=origin.at, limit=1, keep_oldest=True))
    granted_at = first[0].envelope.occurred_at if first else origin.at
    return EffectiveWaiver(
        identity, recorded.value, Target.of(target), granted_at, str(EntrySource.CLAIMED), origin.entry
    )


def _granted_waivers(store: EntryStore, evidence: Evidence, failures: list[PolicyResult]) -> Iterator[EffectiveWaiver]:
    window = Window(since=evidence.began_at - _RECENTLY_EXPIRED, untracked=True)
    for entry in filter(evidence.run.came_after, of_kind(WaiverGrant, store.find(WAIVERS_KEY, window=window))):
        known = granted_waiver(entry)
        if grant_covers_target(entry.record, evidence.merged_record) and any(
            waiver_matches(known.waiver, failure) for failure in failures
        ):
            yield known


def _bind_to_failures(store: EntryStore, known: EffectiveWaiver, evidence: Evidence) -> EffectiveWaiver:
    """Limits a waiver that names no message to the failures that its target had on record when it was granted."""
    if names_a_message(known.waiver) or not _failures_with_shared_name(known, evidence.policy_results):
        return known
    # A report may be attached to a plan after the record that holds the waiver, but a person saw only what was there.
    seen_by = known.granted_at if isinstance(known.entry.record, WaiverGrant) else MAX_TIME

    def seen_in(source: Evidence) -> set[PolicyResult]:
        return _failures_with_shared_name(
            known, (result for result in source.policy_results if result.origin.at <= seen_by)
        )

    was_planned = min(run.began_at for run in (evidence.run, *evidence.plan_runs)) <= known.granted_at
    failures = seen_in(evidence) if was_planned else set()
    if not failures:
        keys = (timeline_key(evidence.merged_record, sort) for sort in (RunTimeline.PLANS, RunTimeline.WRITES))
        earlier = store.find(*keys, window=Window(until=known.granted_at + MICROSECOND, limit=NEIGHBOUR_LIMIT))
        seen = (seen_in(load_evidence(store, run)) for run in reversed(load_runs(store, earlier)))
        failures = next(filter(None, seen), set())
    return replace(known, granted_for=frozenset(failures))


def _failures_with_shared_name(
    known: EffectiveWaiver, results: Iterable[WithOrigin[PolicyResult]]
) -> set[PolicyResult]:
    failures = (result.value for result in results if result.value.failed)
    return {failure for failure in failures if has_shared_name(failure) and waiver_matches(known.waiver, failure)}


def _end_for_run(store: EntryStore, known: EffectiveWaiver, evidence: Evidence, rules: Rulebook) -> datetime | None:
    if known.waiver.expires_at is None:
        return None
    as_of = evidence.run.began_by, evidence.run.effective_entry.index
    end = waiver_end(store, known.scope, known.granted_at, known.waiver.expires_at, as_of)
    on_trial = (
        rules.requirements.max_waiver if rules.index is None else None
    )  # rules that are being previewed, and are not in the log
    return min(end, known.granted_at + on_trial) if on_trial else end


def _why_void(
    known: EffectiveWaiver, revocation: Entry[Revocation] | None, evidence: Evidence, rules: Rulebook
) -> Iterator[str]:
    yield from why_terms_are_invalid(known.waiver, known.source, rules)
    if (grantor := known.waiver.granted_by) and rules.may_be_one_of(grantor, evidence.authors):
        yield f"{grantor} is an author of the change"
    if not known.entry.context.in_scope(evidence.merged_record.stack, evidence.merged_record.environment):
        yield "it was granted with a token whose scope does not include this stack and environment"
    if revocation:
        yield f"{revocation.context.name} revoked it at {format_utc(revocation.received_at)}"
    if evidence.merged_record.phase is Phase.APPLY and known.granted_at > evidence.run.began_by:
        yield f"it was granted at {format_utc(known.granted_at)}, after the apply began"
    if known.ends_at and known.ends_at <= evidence.began_at:
        is_expiry = known.ends_at == known.waiver.expires_at
        ended = "expired" if is_expiry else "reached the longest life that the rules allow"
        yield f"it {ended} at {format_utc(known.ends_at)}"
