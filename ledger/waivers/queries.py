"""The register of waivers, and the policy failures that a waiver can be granted for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import reduce
from operator import or_
from uuid import UUID

from django.db.models import Count, Exists, Min, OuterRef, Q, QuerySet

from infraledger.controls.policies import waiver_for
from infraledger.engine.cases import RunCase, build_case
from infraledger.engine.entry_store import MAX_TIME
from infraledger.engine.index_keys import Target, recorded_waiver_key
from infraledger.engine.rulebook import AccountLookup, Rulebook, latest_rules, rulebooks_in_scope
from infraledger.engine.waivers import (
    grant_covers_target,
    is_shared_name,
    names_a_message,
    waiver_end,
    waiver_matches,
    why_terms_are_invalid,
)
from infraledger.query.grammar import Query, QueryTerm
from infraledger.query.query_keys import TARGET_KEYS
from infraledger.records.decisions import WaiverGrant
from infraledger.records.entries import EntrySource
from infraledger.records.run_review import PolicyResult, Waiver
from infraledger.records.runs import Phase
from ledger.accounts.principals import Principal
from ledger.accounts.scope import get_by_id_prefix, matches_any_glob, matches_glob, readable
from ledger.db.columns import hash64
from ledger.findings.models import Closure
from ledger.gate.plan_status import STALE_AFTER, waiting_plans
from ledger.gate.queries import preview_gates
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.projections.models import EntryIndex
from ledger.runs.models import RunRow
from ledger.waivers.models import WaiverRow, WaiverUse

EXPIRING_WITHIN = timedelta(days=7)
_SEARCHED = ("policy", "environment", "stack", "resource", "message", "reason", "granted_by")


@dataclass(frozen=True)
class WaiverDetails:
    row: WaiverRow
    rulebooks: Sequence[Rulebook]  # those in force now, for each part of its scope
    ends_at: datetime | None  # its expiry, or sooner where the rules limit a waiver's life
    revocation: Closure | None
    uses: int

    @property
    def why_invalid(self) -> str | None:
        """Why it covers nothing in any part of its scope, as the end of a sentence."""
        row = self.row
        if row.kind == WaiverRow.Kind.SUPPRESSION:
            return None
        waiver = Waiver(row.policy, reason=row.reason, granted_by=row.granted_by, expires_at=self.ends_at)
        source = EntrySource.PERSON if row.kind == WaiverRow.Kind.GRANTED else EntrySource.CLAIMED
        named = [rules for rules in self.rulebooks if rules.names_environment] or self.rulebooks
        flaws = [next(why_terms_are_invalid(waiver, source, rules), None) for rules in named]
        return flaws[0] if all(flaws) else None

    @property
    def failures(self) -> str | None:
        """Which of its policy's failures it covers, when that is not all."""
        row = self.row
        if names_a_message(Waiver(row.policy, message=row.message)):
            return f"only “{row.message}”"
        is_bound = is_shared_name(row.policy) and row.kind != WaiverRow.Kind.SUPPRESSION
        return "only the failures that were on record when it was granted" if is_bound else None

    def state(self, now: datetime) -> str:
        return "revoked" if self.revocation else "expired" if self.ends_at and self.ends_at <= now else "live"


def list_waivers(reader: Principal, now: datetime, *, live_only: bool = True) -> QuerySet[WaiverRow]:
    """Latest expiry first."""
    rows = readable(WaiverRow.objects.order_by("-expires_at", "-id"), reader)
    return rows.filter(is_live(now)) if live_only else rows


def is_live(now: datetime) -> Q:
    """Neither revoked, nor expired, nor lapsed."""
    open_controls = Q(~Exists(Closure.objects.filter(subject=OuterRef("id"))), expires_at__gt=now)
    ends = effective_expiries(
        DatabaseEntryStore(), list(WaiverRow.objects.filter(open_controls, expires_at__lt=MAX_TIME).defer("reason"))
    )
    return open_controls & ~Q(id__in=[identity for identity, end in ends.items() if end <= now])


def is_expiring(now: datetime) -> Q:
    """Live, and ending within a week, by its own expiry or by the rules' limit."""
    return is_live(now) & ~is_live(now + EXPIRING_WITHIN) & ~Q(kind=WaiverRow.Kind.SUPPRESSION)


def effective_expiries(store: DatabaseEntryStore, rows: Sequence[WaiverRow]) -> dict[UUID, datetime]:
    """When each waiver ends, by id. Those with no expiry are left out."""
    dated = [row for row in rows if row.expires_at != MAX_TIME]
    keys = {row.id: hash64(*recorded_waiver_key(str(row.id))) for row in dated if not row.granted_at}
    first_recorded = dict(EntryIndex.objects.filter(key__in=keys.values()).values_list("key").annotate(Min("at")))
    starts = ((row, row.granted_at or first_recorded.get(keys[row.id], row.expires_at)) for row in dated)
    return {row.id: waiver_end(store, Target.of(row), start, row.expires_at) for row, start in starts}


def search_filter(query: Query) -> Q:
    return Q(*map(_term_filter, query.terms))


def _term_filter(term: QueryTerm) -> Q:
    if term.key in TARGET_KEYS:  # a waiver's target can be a glob: one for `*` is in `env:prod`, and in `-env:dev`
        column = TARGET_KEYS[term.key]
        scopes = WaiverRow.objects.values_list(column, flat=True).distinct()
        return Q(**{f"{column}__in": [scope for scope in scopes if term.may_match(scope.lower())]})
    patterns = term.values if term.key else [f"*{word}*" for word in term.values]
    found = reduce(or_, (matches_any_glob(column, patterns) for column in ([term.key] if term.key else _SEARCHED)))
    return ~found if term.negated else found


def waiver_by_id(reader: Principal, identity: str) -> WaiverRow:
    return get_by_id_prefix(readable(WaiverRow.objects.all(), reader), "id", identity, "waiver")


def waiver_details(rows: Sequence[WaiverRow]) -> list[WaiverDetails]:
    ids, store = [row.id for row in rows], DatabaseEntryStore()
    rules, accounts, ends = latest_rules(store), AccountLookup(store), effective_expiries(store, rows)
    accounts.prefetch(row.granted_by for row in rows)
    revocations = Closure.objects.in_bulk(ids)
    uses = dict(WaiverUse.objects.filter(waiver__in=ids).values_list("waiver").annotate(Count("owner")))
    rulebooks = (list(rulebooks_in_scope(rules, Target.of(row), accounts).values()) for row in rows)
    return [
        WaiverDetails(row, target_rules, ends.get(row.id), revocations.get(row.id), uses.get(row.id, 0))
        for row, target_rules in zip(rows, rulebooks, strict=True)
    ]


def applies_using(reader: Principal, waiver: WaiverRow) -> QuerySet[RunRow]:
    """Newest first."""
    runs = RunRow.objects.filter(id__in=WaiverUse.objects.filter(waiver=waiver.id).values("owner"))
    return readable(runs.defer("terms", "words").order_by("-began_at", "-first_index"), reader)


@dataclass(frozen=True)
class PolicyFailure:
    result: PolicyResult
    case: RunCase

    @property
    def is_waived(self) -> bool:
        waiver = waiver_for(self.result, self.case)
        return waiver is not None and not waiver.void

    @property
    def is_applied(self) -> bool:
        return self.case.evidence.run.is_apply_that_ran


def failures_matching(reader: Principal, grant: WaiverGrant, now: datetime) -> list[PolicyFailure]:
    """The failures in its scope's waiting plans or else last runs. Only the unwaived ones, if there are any."""
    plans = [
        pending_plan.plan
        for pending_plan in waiting_plans(reader, now)
        if grant_covers_target(grant, Target.of(pending_plan))
    ]
    waiting = (preview.assessment.case for preview in preview_gates(plans, now))
    failures = _failures(grant, waiting) or _failures(grant, _last_runs(reader, grant, now))
    return [failure for failure in failures if not failure.is_waived] or failures


def _last_runs(reader: Principal, grant: WaiverGrant, now: datetime) -> Iterator[RunCase]:
    rows = RunRow.objects.filter(
        matches_glob("stack", grant.stack or "*"),
        matches_glob("environment", grant.environment),
        phase__in=[Phase.PLAN, Phase.APPLY],
        began_at__gte=now - STALE_AFTER,
    )
    last = readable(rows, reader).order_by("stack", "environment", "-began_at").distinct("stack", "environment")
    store = DatabaseEntryStore()
    return (build_case(store, run) for run in store.runs(map(str, last.values_list("id", flat=True))))


def _failures(grant: WaiverGrant, cases: Iterator[RunCase]) -> list[PolicyFailure]:
    terms = Waiver(grant.policy, grant.resource, message=grant.message)
    found = (PolicyFailure(result.value, case) for case in cases for result in case.evidence.policy_results)
    return [failure for failure in found if failure.result.failed and waiver_matches(terms, failure.result)]
