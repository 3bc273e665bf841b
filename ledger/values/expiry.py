"""Deletes the values that are older than the rules' `keep_values`. Each deletion is an entry."""

from datetime import datetime
from functools import partial

from django.db.models import F, Q, QuerySet

from infraledger.engine.index_keys import Target
from infraledger.engine.rulebook import build_rulebook, latest_rules
from infraledger.records.ids import content_id
from infraledger.records.rules import DEFAULT_KEEP_VALUES
from infraledger.records.times import format_duration
from infraledger.records.values import ValuesDeletion
from ledger.accounts.principals import SERVER
from ledger.append import AppendContext, Draft, append_under_lock
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.values.models import STORED, RunValues
from ledger.values.storage import erase_values, values_entries_at

_BATCH = 100  # runs for each entry, which is written under the log's lock
_LOST = Q(deleted_by=F("entry"))
_LOST_REASON = "Lost in a restore: they arrived after the backup was made."


def expire_values(now: datetime) -> None:
    """Safe to call from any number of servers. The rules in force now apply, so a shorter time reaches older values."""
    rules = latest_rules(DatabaseEntryStore())
    for target in _targets(STORED):
        kept_for = build_rulebook(rules, target).requirements.keep_values or DEFAULT_KEEP_VALUES
        expired = ValuesDeletion(f"The rules keep them for {format_duration(kept_for)}.", expired=True)
        if now - datetime.min.replace(tzinfo=now.tzinfo) > kept_for:
            _delete(target, STORED & Q(received_at__lte=now - kept_for), expired)
    for target in _targets(_LOST):
        _delete(target, _LOST, ValuesDeletion(_LOST_REASON, expired=True))


def _targets(condition: Q) -> list[Target]:
    pairs = RunValues.objects.filter(condition).values_list("environment", "stack").distinct()
    return [Target(stack, environment) for environment, stack in pairs]


def _delete(target: Target, condition: Q, deletion: ValuesDeletion) -> None:
    rows = RunValues.objects.filter(condition, stack=target.stack, environment=target.environment)
    while rows.exists() and append_under_lock(partial(_delete_batch, target, rows, deletion)).entries:
        pass


def _delete_batch(
    target: Target, rows: QuerySet[RunValues], deletion: ValuesDeletion, context: AppendContext
) -> list[Draft]:
    entries = values_entries_at(list(rows.order_by("received_at").values_list("entry", flat=True)[:_BATCH]))
    if not entries:
        return []
    erase_values(entries, deleted_by=context.next_index)
    record = ValuesDeletion(deletion.reason, tuple(entry.index for entry in entries), deletion.expired)
    return [Draft(SERVER, record, content_id("values expiry", *target), *target)]
