"""Caches the little that the navigation's count and the promotion page need of each waiting plan.

Judging a plan takes milliseconds, and hundreds may wait. So a plan is judged again only when an entry arrives under a
key that its assessment looked up, or when something that it relied on runs out. Each web worker has its own cache.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.db import connection

from infraledger.reports.pull_request_check import next_expiry
from ledger.accounts.principals import Principal
from ledger.db.columns import hash64
from ledger.gate.awaiting import change_key, needs_approval_from
from ledger.gate.queries import prefetched_batches, preview_gate
from ledger.projections.entry_cache import CachedLog

_MAX_AGE = timedelta(hours=1)
_NEW_KEYS = "SELECT DISTINCT key FROM ledger_entryindex WHERE index >= %s AND index < %s"


@dataclass(frozen=True)
class Rejection:
    approver: str
    comment: str | None


@dataclass(frozen=True)
class PlanSummary:
    change: object  # plans with the same one are decided together
    can_be_applied: bool  # it neither failed nor is empty
    rejections: list[Rejection]
    until: datetime
    keys: set[int] = field(default_factory=set)  # the hashes of those that were looked up
    awaits: dict[str, bool] = field(default_factory=dict)  # by the name of each person who has asked


class _SummaryCache:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._log = CachedLog()  # only for its size, and to notice a redaction or a restored backup
        self._summaries: dict[str, PlanSummary] = {}

    def get(self, plans: Sequence[str], person: Principal, now: datetime) -> dict[str, PlanSummary]:
        with self._lock:
            self._drop_outdated(now)
            known = self._summaries
            self._judge(
                [plan for plan in plans if plan not in known or person.name not in known[plan].awaits], person, now
            )
            return {plan: known[plan] for plan in plans if plan in known}

    def _drop_outdated(self, now: datetime) -> None:
        summaries, self._summaries = self._summaries, {}  # so an error leaves nothing outdated behind
        size = self._log.store.size
        if self._log.advance() is None:
            return
        with connection.cursor() as cursor:
            cursor.execute(_NEW_KEYS, [size, self._log.store.size])
            new_keys = {key for (key,) in cursor.fetchall()}
        self._summaries = {
            plan: summary
            for plan, summary in summaries.items()
            if now < summary.until and summary.keys.isdisjoint(new_keys)
        }

    def _judge(self, plans: Sequence[str], person: Principal, now: datetime) -> None:
        for store, batch in prefetched_batches(plans):
            for plan in batch:
                with store.recording_keys() as keys:
                    if (preview := preview_gate(store, plan, now)) is None:
                        continue
                    awaits = needs_approval_from(person, preview)
                    made = PlanSummary(
                        change_key(preview),
                        can_be_applied=not preview.has_failed and not preview.record.plan_is_empty,
                        rejections=[Rejection(review.approver, review.comment) for review in preview.rejections],
                        until=min(next_expiry(preview.assessment) or now + _MAX_AGE, now + _MAX_AGE),
                    )
                summary = self._summaries.setdefault(plan, made)
                summary.keys.update(hash64(*key) for key in keys)
                summary.awaits[person.name] = awaits


_cache = _SummaryCache()


def plan_summaries(plans: Sequence[str], person: Principal, now: datetime) -> dict[str, PlanSummary]:
    """By plan. Each has the person in its `awaits`."""
    return _cache.get(plans, person, now) if plans else {}
