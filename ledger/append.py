"""The only writer. Every entry reaches the log through here, and the projections follow it (projections/cursor.py).

prepare -> lock the head -> drop repeats -> number, hash and store the entries with their index keys -> commit -> sign
"""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from infraledger.engine.index_keys import IndexKey, subject_key
from infraledger.protocol.checkpoints import Receipt
from infraledger.protocol.tree import leaf_hash
from infraledger.records.administration import ClockConfirmation
from infraledger.records.entries import Entry
from infraledger.records.fields import Record
from infraledger.records.runs import Run, without_sensitive_digests
from ledger import metrics
from ledger.log.checkpoint_signer import CheckpointSigner
from ledger.log.clock import ClockSample
from ledger.log.drafts import Draft as Draft
from ledger.log.durability import locked_head
from ledger.log.entries import StoredEntry, entries_at
from ledger.log.group_commit import GroupCommit
from ledger.log.head import Head, lock_head, read_head, write_entries
from ledger.log.keyring import keyring
from ledger.log.masks import Masks
from ledger.projections.cursor import project_unless_deferred
from ledger.projections.entry_cache import CachedLog, CachePool
from ledger.projections.entry_index import as_parameters
from ledger.projections.entry_store import DatabaseEntryStore, IndexRow

T = TypeVar("T")

_MAX_GROUPED_BYTES = 1 << 17  # a larger append commits alone, so that no small one waits for it
# A decision that was made outside the lock is made again if the lock then takes more seconds than this to get.
_MAX_DECISION_DELAY = 2.0
_MAX_TRIES_OUTSIDE_LOCK = 3

caches = CachePool(max_bytes=6 << 20, keep=2)


@dataclass(frozen=True)
class AppendContext:
    """The state of the ledger that new entries will follow."""

    store: DatabaseEntryStore
    now: datetime
    next_index: int
    masks: Masks  # applied to every draft, so apply them to a record before judging or comparing it
    clock: ClockSample


@dataclass(frozen=True)
class AppendedEntry:
    entry: Entry[Record]  # for a duplicate, the original
    is_new: bool
    receipt: Receipt
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class AppendResult:
    entries: list[AppendedEntry]  # one for each draft


MakeDrafts = Callable[[AppendContext], Sequence[Draft]]
ReadBack = Callable[[DatabaseEntryStore, list[AppendedEntry]], T]


class _Request(NamedTuple):
    drafts: Sequence[Draft]
    keys: Sequence[IndexKey]
    read_back: ReadBack[Any]


class _StaleDecisionError(Exception):
    pass


def append(drafts: Sequence[Draft], before_write: Callable[[], object] = lambda: None) -> AppendResult:
    """`before_write` runs first under the lock. It may raise, and what it writes commits only with the entries."""
    with caches.borrow() as cached:
        cached.advance()
        ready = _prepare(cached, drafts)

        def make_drafts(_: AppendContext) -> Sequence[Draft]:
            before_write()
            return ready

        result = _commit(cached, make_drafts)
    project_unless_deferred()
    return result


def append_with_group_commit(drafts: Sequence[Draft], read_back: ReadBack[T], keys: Sequence[IndexKey] = ()) -> T:
    """Shares a commit with the other appends that this process has waiting.

    After the commit, `read_back` gets the results and a store that ends with the group's entries, and may run in
    another thread. `keys` are those that it will look up, so that the whole group's are fetched in one query.
    """
    request, is_small = _Request(drafts, keys, read_back), sum(draft.weight for draft in drafts) <= _MAX_GROUPED_BYTES
    response: T = _group_commit.submit(request) if is_small else _append_group([request])[0]
    project_unless_deferred()
    return response


def _append_group(requests: Sequence[_Request]) -> list[Any]:
    with caches.borrow() as cached:
        cached.advance()
        cached.store.prefetch_later(key for request in requests for key in request.keys)
        ready = _prepare(cached, [draft for request in requests for draft in request.drafts])
        results = iter(_commit(cached, lambda _: ready).entries)
        return [request.read_back(cached.store, list(islice(results, len(request.drafts)))) for request in requests]


_group_commit = GroupCommit(_append_group)


def append_under_lock(
    make_drafts: MakeDrafts,
    after_write: Callable[[], object] = lambda: None,
    before_lock: Callable[[], object] = lambda: None,
) -> AppendResult:
    """For entries that depend on what the log holds: no other append can come in between. Every writer waits for it.

    The projections may be behind under the lock, so decide from `context.store`. `before_lock` and
    `after_write` run first and last in the same transaction. If either raises, everything is rolled back.
    """
    with caches.borrow() as cached:
        result = _commit(cached, make_drafts, after_write, before_lock=before_lock)
    project_unless_deferred()
    return result


def append_if_unchanged(make_drafts: MakeDrafts) -> AppendResult:
    """Like `append_under_lock`, for a `make_drafts` that takes long, writes nothing, and reads only its context.

    It runs outside the lock, and again if an entry has meanwhile arrived under a key that it looked up.
    """
    with caches.borrow() as cached:
        result = None
        for _ in range(_MAX_TRIES_OUTSIDE_LOCK):
            with suppress(_StaleDecisionError):
                result = _decide_then_commit(cached, make_drafts)
                break
        result = result or _commit(cached, make_drafts)
    project_unless_deferred()
    return result


def _decide_then_commit(cached: CachedLog, make_drafts: MakeDrafts) -> AppendResult:
    head = read_head()
    cached.advance(head.frontier.size)
    with cached.store.recording_keys() as keys_read:
        ready = _prepare(cached, make_drafts(_context(cached, head)))
    deadline = time.monotonic() + _MAX_DECISION_DELAY

    def confirm(changed: set[IndexKey] | None) -> None:
        if changed is None or not changed.isdisjoint(keys_read) or time.monotonic() > deadline:
            raise _StaleDecisionError

    return _commit(cached, lambda _: ready, confirm=confirm)


def _context(cached: CachedLog, head: Head) -> AppendContext:
    return AppendContext(cached.store, head.now, head.frontier.size, cached.masks, head.clock)


def _prepare(cached: CachedLog, drafts: Sequence[Draft]) -> list[Draft]:
    """Does before the lock what would take long under it: masking, and parsing the entries that they may repeat."""
    cached.store.find(*(subject_key(draft.subject) for draft in drafts if draft.deduplicate))
    return [draft.masked(cached.masks) for draft in drafts]


def _commit(
    cached: CachedLog,
    make_drafts: MakeDrafts,
    after_write: Callable[[], object] = lambda: None,
    confirm: Callable[[set[IndexKey] | None], None] = lambda _changed: None,
    before_lock: Callable[[], object] = lambda: None,
) -> AppendResult:
    remote_signer = CheckpointSigner() if keyring().is_remote else None  # read a remote keyring before locking
    with locked_head(before_lock) as head:
        signer = remote_signer or CheckpointSigner()
        signer.verify_head(head.frontier)
        confirm(cached.advance(head.frontier.size))
        drafts = [draft.masked(cached.masks) for draft in make_drafts(_context(cached, head))]
        if not all(isinstance(draft.record, ClockConfirmation) for draft in drafts):
            head.clock.check_clock_jump()
        entries, new = _assign_indexes(drafts, head, cached.store)
        head, envelopes, rows = _write([(drafts[at], entries[at]) for at in new], head, cached.store, signer)
        after_write()
    if new:
        cached.add_appended(head.frontier, rows)
    signer.mark_replicated(head.frontier)
    for kind, count in Counter(entries[position].envelope.kind for position in new).items():
        metrics.APPENDED_ENTRIES.labels(kind).inc(count)
    envelopes |= {
        entry.index: entry.envelope for entry in entries_at({entry.index for entry in entries} - envelopes.keys())
    }
    receipts = signer.receipts(head.frontier, [(entry.index, envelopes[entry.index]) for entry in entries])
    is_new = set(new)
    return AppendResult([AppendedEntry(entry, at in is_new, receipts[at]) for at, entry in enumerate(entries)])


def append_unsigned(drafts: Sequence[Draft]) -> None:
    """Only for a recovery, inside its transaction. The caller updates the keys and the last checkpoint."""
    head, store, masks = lock_head(), DatabaseEntryStore(), Masks.in_force()
    drafts = [draft.masked(masks) for draft in drafts]
    entries, new = _assign_indexes(drafts, head, store)
    _write([(drafts[position], entries[position]) for position in new], head, store, signer=None)


def _assign_indexes(
    drafts: Sequence[Draft], head: Head, store: DatabaseEntryStore
) -> tuple[list[Entry[Record]], list[int]]:
    """An entry for each draft, and the positions in that list of those that are not duplicates."""
    known: dict[str, list[Entry[Record]]] = {draft.subject: [] for draft in drafts}
    for entry in store.find(*(subject_key(draft.subject) for draft in drafts if draft.deduplicate)):
        known[entry.subject].append(entry)
    entries: list[Entry[Record]] = []
    new: list[int] = []
    now = head.now
    for position, draft in enumerate(drafts):
        earlier, first = known[draft.subject], draft.duplicate_of
        if earlier and draft.deduplicate and not first:
            first = next((entry for entry in earlier if _is_duplicate(draft.record, entry.record)), None)
        entries.append(first or draft.to_entry(head.frontier.size + len(new), now, draft.time_of(now, earlier)))
        if first is None:
            new.append(position)
            earlier.append(entries[-1])
    return entries, new


def _is_duplicate(record: Record, stored: Record) -> bool:
    """A client spools a run before it sends it, and the spool's copy has no digests of sensitive values."""
    if record == stored:
        return True
    if not (isinstance(record, Run) and isinstance(stored, Run) and record.status is stored.status):
        return False
    return record == without_sensitive_digests(stored) or stored == without_sensitive_digests(record)


def _write(
    new: Sequence[tuple[Draft, Entry[Record]]], head: Head, store: DatabaseEntryStore, signer: CheckpointSigner | None
) -> tuple[Head, dict[int, bytes], list[IndexRow]]:
    """The new head, each new entry's envelope by its index, and their rows in the index."""
    frontier, written, rows = head.frontier, [], []
    for draft, entry in new:
        envelope = entry.envelope.encode()
        frontier, completed = frontier.extended(leaf_hash(envelope))
        written.append(StoredEntry(entry.index, envelope, b"".join(completed), draft.salt, draft.body))
        keys, own_rows = draft.index_keys(entry)
        store.add(entry, keys, draft.weight)
        rows += own_rows
        if signer:
            signer.tree.cache_entry(entry.index, written[-1].hashes)
            signer.follow_key_change(entry.index, entry.record)
    head = replace(head, frontier=frontier)
    if written:
        write_entries(head, written, as_parameters(rows))
    return head, {stored.index: stored.envelope for stored in written}, rows
