"""What a feature declares in its projection.py, and the registry of those declarations.

A projection is a table that is derived from the log, and can always be rebuilt from it. Its rows are of two kinds:

- Entry rows follow from one entry alone, and are written once.
- Subject rows come from assessing a subject, such as a run or an incident, which may read any number of entries. The
  subject is assessed again whenever an entry arrives that it would have read (dependencies.py).

ledger/features.py lists every feature's `Projection`. Nothing in this package imports a feature.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from django.core.exceptions import ImproperlyConfigured
from django.db.models import Model

from infraledger.controls.assessment import CONTROLS_VERSION
from infraledger.controls.registry import CONTROLS
from infraledger.engine.index_keys import IndexKey
from infraledger.query.query_keys import KEYS as QUERY_KEYS
from infraledger.records.entries import Entry
from infraledger.records.fields import Record
from ledger.db.bulk import Statement, TableRow
from ledger.outbox.models import OutboxJob
from ledger.projections.dependencies import Subject, TrackingEntryStore
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.projections.models import AssessmentDependency

# Raise this with any change to the index keys of a kind of entry that may already be stored. The next start then
# indexes the whole log before it serves, since the gate reads the index.
INDEX_VERSION = 1
# Raise this with any change to what a projection holds. The next start then rebuilds them all, while it serves.
_TABLES_VERSION = 8
# Also rises with a new control, query key or version of the controls. It never falls, so servers can compare versions.
VERSION = INDEX_VERSION + _TABLES_VERSION + len(CONTROLS) + len(QUERY_KEYS) + 1000 * CONTROLS_VERSION

EntryRows = Callable[[Entry[Any]], Iterable[TableRow]]
JobStatement = Callable[[Sequence[Entry[Record]]], Statement | None]


@dataclass(frozen=True)
class SubjectRows:
    """The result of assessing one subject."""

    subject: Subject
    rows: list[TableRow]
    # Rows that are costly to make. A rebuild writes them all, and new entries only those that `before_write` returns.
    lazy_rows: Iterable[TableRow] = ()


@dataclass(frozen=True)
class WritePlan:
    extra_rows: Iterable[TableRow] = ()
    jobs: Sequence[OutboxJob] = ()
    new_ids: Collection[str] = ()  # subjects that are known to own no rows yet, which saves a DELETE


class SubjectType:
    """A type of thing that is assessed. Most need only `code`, `record_types` and `rows`."""

    code: ClassVar[int]  # stored in AssessmentDependency, and unique. Types are assessed in its order
    record_types: ClassVar[tuple[type[Record], ...]]  # a new entry of one of these has its subject assessed

    def rows(self, store: TrackingEntryStore, subject_id: str) -> Iterable[TableRow]:
        """Assesses one subject. Whatever it reads from `store` becomes a dependency."""
        raise NotImplementedError

    def subject_id(self, entry: Entry[Any]) -> str | None:
        """The subject that an entry of `record_types` belongs to, if any."""
        return entry.subject

    def likely_keys(self, subject_id: str) -> Iterable[IndexKey]:
        """Index keys that `rows` will read, so that all can be fetched in one query."""
        return ()

    def assess(self, store: DatabaseEntryStore, ids: Sequence[str]) -> Iterable[SubjectRows]:
        """Override this instead of `rows` to load many subjects together."""
        for subject_id in ids:
            tracking = TrackingEntryStore(store, Subject(self.code, subject_id))
            yield SubjectRows(tracking.subject, [*self.rows(tracking, subject_id), *tracking.dependency_rows()])

    def before_write(self, assessed: Sequence[SubjectRows], new_indexes: range) -> WritePlan:
        """Runs while the old rows are still stored. `new_indexes` are the appended entries': none after a redaction."""
        return WritePlan()

    def left_to_dependencies(self, store: DatabaseEntryStore, ids: Sequence[str], first_new: int) -> Collection[str]:
        """Those of the subjects with new entries that need assessing only if the entries invalidate a dependency."""
        return ()

    def began_before(self, store: DatabaseEntryStore, indexes: Mapping[str, int]) -> Collection[str] | None:
        """Those with an entry before the index given for each. None makes a replay keep every id that it has seen."""
        return None

    def untracked_readers(self, store: DatabaseEntryStore, entries: Sequence[Entry[Record]]) -> Iterable[str]:
        """The subjects that may have read these entries through an untracked window. A redaction reassesses them."""
        return ()


@dataclass(frozen=True)
class Projection:
    """One feature's declaration. Each of its projected tables is in exactly one of the first four fields."""

    # Rows are only inserted.
    tables: Sequence[type[Model]] = ()
    # Rows have a subject's id in an `owner` column, and are deleted when that subject is assessed again.
    owned_tables: Sequence[type[Model]] = ()
    # A row replaces the one with the same primary key.
    upserted_tables: Sequence[type[Model]] = ()
    # Several subjects may insert the same row, and rows left over from an earlier assessment do no harm.
    shared_tables: Sequence[type[Model]] = ()

    entry_rows: Mapping[type[Record], EntryRows] = field(default_factory=dict)
    subject_types: Sequence[SubjectType] = ()
    # An INSERT into the job queue for new entries. It commits with the cursor, so it runs once for each entry.
    job_statement: JobStatement | None = None


TABLES: list[type[Model]] = [AssessmentDependency]
OWNED: list[type[Model]] = []
UPSERTED: set[type[Model]] = set()
SHARED: set[type[Model]] = {AssessmentDependency}
ENTRY_ROWS: dict[type[Record], list[EntryRows]] = {}
SUBJECT_TYPES: dict[int, SubjectType] = {}
JOB_STATEMENTS: list[JobStatement] = []
_registered: list[Projection] = []


def register(projections: Iterable[Projection]) -> None:
    for projection in projections:
        if projection in _registered:  # Django may call `ready` more than once
            continue
        for subject_type in projection.subject_types:
            if taken := SUBJECT_TYPES.get(subject_type.code):
                names = f"{type(taken).__name__} and {type(subject_type).__name__}"
                raise ImproperlyConfigured(f"The subject types {names} both have the code {subject_type.code}.")
            SUBJECT_TYPES[subject_type.code] = subject_type
        TABLES.extend(
            [*projection.tables, *projection.owned_tables, *projection.upserted_tables, *projection.shared_tables]
        )
        OWNED.extend(projection.owned_tables)
        UPSERTED.update(projection.upserted_tables)
        SHARED.update(projection.shared_tables)
        for record_type, make_rows in projection.entry_rows.items():
            ENTRY_ROWS.setdefault(record_type, []).append(make_rows)
        if projection.job_statement:
            JOB_STATEMENTS.append(projection.job_statement)
        _registered.append(projection)
