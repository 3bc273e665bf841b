"""The only writer. Every entry reaches the log through here, and the projections follow it (projections/cursor.py).

prepare -> lock the head -> drop repeats -> number, hash and store the entries with their index keys -> commit -> sign
"""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import chain, islice
from typing import Any, Generic, TypeVar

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
from ledger.log.masks import Masks
from ledger.projections.cursor import project_unless_deferred
from ledger.projections.entry_cache import CachedLog, CachePool
from ledger.projections.entry_index import as_parameters
from ledger.projections.entry_store import DatabaseEntryStore, IndexRow

T = TypeVar("T")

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


@dataclass(frozen=True)
class AppendRequest(Generic[T]):
    """Its functions run outside the lock, perhaps in another thread. `make_drafts` may run more than once."""

    make_drafts: Callable[[DatabaseEntryStore], Sequence[Draft]]
    # Runs after the commit, with a store that ends with the commit's entries.
    read_back: Callable[[DatabaseEntryStore, list[AppendedEntry]], T]
    keys: Sequence[IndexKey] = ()  # those that both will look up, so that a whole group's are fetched in one query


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


def append_and_read_back(request: AppendRequest[T], *, share_commit: bool) -> T:
    """With `share_commit`, it commits together with the other such requests that this process has waiting."""
    response: T = _group_commit.submit(request) if share_commit else _append_group([request])[0]
    project_unless_deferred()
    return response


def _append_group(requests: Sequence[AppendRequest[Any]]) -> list[Any]:
    counts: list[int] = []

    def make_drafts(store: DatabaseEntryStore) -> list[Draft]:
        store.prefetch(key for request in requests for key in request.keys)
        drafts = [request.make_drafts(store) for request in requests]
        counts[:] = map(len, drafts)
        return list(chain.from_iterable(drafts))

    def advance() -> DatabaseEntryStore:
        cached.advance_unless_recent()
        return cached.store

    with caches.borrow() as cached:
        result = _commit_if_unchanged(cached, advance, make_drafts)
        result = result or _commit(cached, lambda context: make_drafts(context.store))
        entries = iter(result.entries)
        return [
            request.read_back(cached.store, list(islice(entries, count)))
            for request, count in zip(requests, counts, strict=True)
        ]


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

    def advance() -> AppendContext:
        head = read_head()
        cached.advance(head.frontier.size)
        return _context(cached, head)

    with caches.borrow() as cached:
        result = _commit_if_unchanged(cached, advance, make_drafts, _MAX_DECISION_DELAY) or _commit(cached, make_drafts)
    project_unless_deferred()
    return result


def _commit_if_unchanged(
    cached: CachedLog, advance: Callable[[], T], decide: Callable[[T], Sequence[Draft]], max_delay: float = math.inf
) -> AppendResult | None:
    """None if what `decide` reads keeps changing."""
    for _ in range(_MAX_TRIES_OUTSIDE_LOCK):
        with suppress(_StaleDecisionError):
            state = advance()
            with cached.store.recording_keys() as keys_read:
                ready = _prepare(cached, decide(state))
            confirm = partial(_confirm, keys_read, time.monotonic() + max_delay)
            confirm(cached.advance_unless_recent(far=True))  # after a slow decision, this leaves less for the lock
            return _commit(cached, lambda _: ready, confirm=confirm)  # noqa: B023
    return None


def _confirm(keys_read: set[IndexKey], deadline: float, changed: set[IndexKey] | None) -> None:
    if changed is None or not changed.isdisjoint(keys_read) or time.monotonic() > deadline:
        raise _StaleDecisionError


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
    signer = CheckpointSigner()
    with locked_head(before_lock) as head:
        changed = cached.advance(head.frontier.size)
        signer.verify_head(head.frontier, cached.last_advance)
        confirm(changed)
        drafts = [draft.masked(cached.masks) for draft in make_drafts(_context(cached, head))]
        if not all(isinstance(draft.record, ClockConfirmation) for draft in drafts):
            head.clock.check_clock_jump()
        entries, new = _assign_indexes(drafts, head, cached.store)
        head, envelopes, rows = _write([(drafts[at], entries[at]) for at in new], head, cached.store, signer)
        after_write()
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
