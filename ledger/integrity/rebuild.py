"""Rebuilds the index and the projections from the log, in short steps, while the ledger serves.

A rebuild goes over the log twice: first it repairs the index, then it assesses every subject and writes its rows over
the old ones. Each step is a transaction that stores how far it has got, so any process can take the next.

Rows that the rebuild has not written by its end come from no entry, and are deleted. They are told by `xmin`, the id
of the transaction that last wrote a row. A copy of the database has other ids, so there the rebuild starts again.
"""

from collections.abc import Sequence
from datetime import timedelta

from django.db import connection
from django.db.models import F, Q
from django.db.models.expressions import RawSQL
from django.utils import timezone

from infraledger.controls import assessment
from ledger.db.bulk import TableRow, bulk_rewrite
from ledger.findings.models import FindingRow
from ledger.log.entries import page_of_log
from ledger.log.head import current_frontier, lock_head
from ledger.projections import entry_index, registry
from ledger.projections.cursor import locked_projections, project_batch
from ledger.projections.entry_cache import CachePool
from ledger.projections.models import ProjectionState, Rebuild
from ledger.projections.replay import CACHE_BYTES, ProgressCallback, Replay, no_progress
from ledger.projections.update import delete_owned_rows
from ledger.runs.models import RunRow

# Alert rules look back a day for findings that no new entry names.
_RECENT = timedelta(days=2)
_INDEX_STEP_ENTRIES, _INDEX_STEP_BYTES = 500, 2 << 20
# An upgrade finishes a rebuild of up to this many entries before the server starts. That takes a few seconds.
_SMALL_LOG = 2000
_XMIN = RawSQL("xmin::text::bigint", ())


def rebuild(progress: ProgressCallback = no_progress) -> int:
    """Returns the log's size when it began."""
    with locked_projections() as state:
        size = _begin(state)
    steps = RebuildSteps(progress)
    while steps.take_step():
        pass
    return size


def upgrade_projections(progress: ProgressCallback) -> None:
    """At a start. Begins a rebuild if another version made the projections, and leaves a long one to the background.

    It returns only once the index has this version's keys, since a verdict could be wrong without them.
    """
    ours = ProjectionState.objects.filter(version=registry.VERSION, index_version=registry.INDEX_VERSION)
    begun = ours.filter(Q(controls=assessment.CONTROLS_VERSION) | Q(is_upgrading=True))
    if not begun.exists():
        with locked_projections() as state:
            if not begun.exists():  # another server may be starting too
                _begin(state)
    is_small = current_frontier().size <= _SMALL_LOG
    steps, unfinished = RebuildSteps(progress), ours.filter(Q(is_upgrading=True) if is_small else Q(is_indexing=True))
    while unfinished.exists() and steps.take_step():
        pass


def _begin(state: ProjectionState | None) -> int:
    has_new_keys = state is None or state.index_version != registry.INDEX_VERSION
    # From the commit on, a server with other keys appends nothing.
    size = lock_head().frontier.size if has_new_keys else current_frontier().size
    if state is None:
        state = ProjectionState.objects.create(version=0, size=size, controls=assessment.CONTROLS_VERSION)
    has_new_controls = state.controls != assessment.CONTROLS_VERSION
    is_upgrade = state.version != registry.VERSION or (has_new_controls and not state.is_upgrading)
    if is_upgrade and has_new_controls:
        ProjectionState.objects.update(verdicts_changed=0, findings_added=[])
    Rebuild.objects.all().delete()
    Rebuild.objects.create(size=size)
    ProjectionState.objects.update(
        version=registry.VERSION,
        index_version=registry.INDEX_VERSION,
        size=min(state.size, size),
        is_indexing=state.is_indexing or has_new_keys,
        is_upgrading=state.is_upgrading or is_upgrade or has_new_keys,
        rebuild_step=0,
        rebuild_xid=_marker()[1],
    )
    entry_index.delete_rows_outside_the_log()
    return size


def _marker() -> tuple[int, int | None]:
    """The log's size when the rebuild began, and the transaction that wrote that."""
    return Rebuild.objects.annotate(xid=_XMIN).values_list("size", "xid").first() or (0, None)


class RebuildSteps:
    """Takes the steps of the rebuild that is under way, and keeps a cache from one to the next."""

    def __init__(self, progress: ProgressCallback = no_progress) -> None:
        self._progress = progress
        self._caches = CachePool(CACHE_BYTES, keep=1)
        self._replay, self._expected = Replay(0), (0, 0)

    def take_step(self) -> bool:
        """Returns whether there are more."""
        with locked_projections() as state:
            if state is None or state.rebuild_step is None or state.version != registry.VERSION:
                return False
            (size, xid), step = _marker(), state.rebuild_step
            if xid is None or xid != state.rebuild_xid:
                _begin(state)
            elif step < size:
                self._repair_index(step, size)
            elif state.is_indexing:
                ProjectionState.objects.update(is_indexing=False)
            elif state.size < size:  # entries that were never projected, as after a recovery
                project_batch(state)
            elif step < 2 * size:
                self._rewrite_rows(state, xid, step - size, size)
            else:
                _finish(xid)
                return False
        return True

    def _repair_index(self, done: int, size: int) -> None:
        self._progress("Indexing entries", done, size)
        page = page_of_log(done, min(_INDEX_STEP_ENTRIES, size - done), _INDEX_STEP_BYTES)
        is_changed = entry_index.repair([stored.read() for stored in page])
        ProjectionState.objects.update(rebuild_step=done + len(page), rewrites=F("rewrites") + int(is_changed))
        self._progress("Indexing entries", done + len(page), size)

    def _rewrite_rows(self, state: ProjectionState, xid: int, done: int, size: int) -> None:
        self._progress("Assessing runs", done, size)
        # What the last step marked as assessed counts only if that step committed, and in this rebuild.
        if self._expected[0] != xid or done < self._expected[1]:
            self._replay = Replay(size)
        self._expected = xid, 2 * size
        with self._caches.borrow() as cached:
            cached.advance(state.size)
            batch = self._replay.batch(done, cached.store)
            rows = [row for _, row in batch.rows()]
        if state.controls != assessment.CONTROLS_VERSION:
            _count_changes(rows)
        runs = {row.values["first_index"]: row.values["id"] for row in rows if row.table is RunRow}
        RunRow.objects.filter(id__in=runs.values()).exclude(pk__in=runs).delete()  # it would hold on to a unique id
        delete_owned_rows([result.subject.id for result in batch.assessed])
        bulk_rewrite(rows)
        done += len(batch.entries)
        ProjectionState.objects.update(rebuild_step=size + done)
        self._expected = xid, done
        self._progress("Assessing runs", done, size)


def _count_changes(rows: Sequence[TableRow]) -> None:
    """Counts the verdicts that a new version of the controls changes, and lists the recent findings that it adds."""
    now = timezone.now()
    verdicts = {row.values["first_index"]: row.values["verdict"] for row in rows if row.table is RunRow}
    before = dict(RunRow.objects.filter(pk__in=verdicts).values_list("pk", "verdict"))
    findings = (row.values for row in rows if row.table is FindingRow)
    recent = {str(finding["id"]) for finding in findings if now - _RECENT <= finding["opens_at"] <= now}
    added = recent - set(map(str, FindingRow.objects.filter(id__in=recent).values_list("id", flat=True)))
    ProjectionState.objects.update(
        verdicts_changed=F("verdicts_changed") + sum(before.get(run, "") != after for run, after in verdicts.items()),
        findings_added=RawSQL("findings_added || %s::uuid[]", [sorted(added)]),
    )


def _finish(xid: int) -> None:
    with connection.cursor() as cursor:
        for table in registry.TABLES:
            cursor.execute(f"DELETE FROM {table._meta.db_table} WHERE age(xmin) > age(%s::xid)", [str(xid)])
    Rebuild.objects.all().delete()
    ProjectionState.objects.update(
        controls=assessment.CONTROLS_VERSION, is_upgrading=False, rebuild_step=None, rebuild_xid=None
    )
