"""Updates the projections for new entries, and for entries that a redaction replaced."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from django.db import connection

from infraledger.engine.index_keys import plan_applies_key, subject_key
from infraledger.records.decisions import GateDecision
from infraledger.records.entries import Entry, of_kind
from infraledger.records.fields import Record
from infraledger.records.runs import Run
from ledger.db.bulk import TableRow, bulk_delete, bulk_rewrite, bulk_upsert
from ledger.db.columns import array_literal
from ledger.outbox.jobs import enqueue_many, notify_worker_on_commit
from ledger.projections import entry_index, registry
from ledger.projections.dependencies import Subject, invalidate, tracked_readers, with_their_runs
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.projections.models import AssessmentDependency
from ledger.projections.registry import SubjectRows, SubjectType


def update_projections(entries: Sequence[Entry[Record]], store: DatabaseEntryStore, *, rewrite: bool = False) -> None:
    """Call with the projections' lock held, and a store that ends with these entries.

    With `rewrite`, a row is written again even if it is stored already, so that the rebuild under way keeps it.
    """
    new_indexes, subjects = range(entries[0].index, entries[-1].index + 1), set(subjects_in(entries))
    for subject_type, ids in ids_by_type(subjects):
        skipped = subject_type.left_to_dependencies(store, ids, new_indexes.start)
        subjects.difference_update(Subject(subject_type.code, subject_id) for subject_id in skipped)
    assessed = assess_subjects(store, subjects | invalidate(entries, store))
    _write(assessed, new_indexes, entry_rows(entries), rewrite=rewrite)
    job_statements = [statement for make in registry.JOB_STATEMENTS if (statement := make(entries))]
    if bulk_upsert(statements=job_statements):
        notify_worker_on_commit()


def entry_rows(entries: Iterable[Entry[Record]]) -> list[TableRow]:
    """The rows that features derive from each entry alone."""
    return [row for entry in entries for make in registry.ENTRY_ROWS.get(type(entry.record), ()) for row in make(entry)]


def subjects_in(entries: Sequence[Entry[Record]]) -> dict[Subject, int]:
    """The subjects that these entries belong to, each with the index of its first entry among them."""
    found: dict[Subject, int] = {}
    for subject_type in registry.SUBJECT_TYPES.values():
        for entry in entries:
            if type(entry.record) in subject_type.record_types and (subject_id := subject_type.subject_id(entry)):
                found.setdefault(Subject(subject_type.code, subject_id), entry.index)
    return found


def ids_by_type(subjects: Iterable[Subject]) -> list[tuple[SubjectType, list[str]]]:
    grouped = defaultdict(list)
    for type_code, subject_id in sorted(subjects):
        grouped[type_code].append(subject_id)
    return [(registry.SUBJECT_TYPES[type_code], ids) for type_code, ids in grouped.items()]


def assess_subjects(store: DatabaseEntryStore, subjects: Iterable[Subject]) -> list[SubjectRows]:
    grouped = ids_by_type(subjects)
    for subject_type, ids in grouped:
        store.prefetch_later(key for subject_id in ids for key in subject_type.likely_keys(subject_id))
    return [result for subject_type, ids in grouped for result in subject_type.assess(store, ids)]


def subjects_that_read(entries: Sequence[Entry[Record]], size: int) -> set[Subject]:
    """Every subject whose rows may change if these stored entries are replaced."""
    store = DatabaseEntryStore(size)
    store.cache(entries)
    gates = of_kind(GateDecision, entries)  # an apply is read together with the gate's decision on it
    keys = [subject_key(gate.subject) for gate in gates]
    keys += [plan_applies_key(run, run.plan_hash) for gate in gates if (run := gate.record.run).plan_hash]
    entries = with_their_runs([*entries, *of_kind(Run, store.find(*keys))], store)
    found = {*subjects_in(entries), *tracked_readers(entries, store)}
    for type_code, subject_type in registry.SUBJECT_TYPES.items():
        found.update(Subject(type_code, subject_id) for subject_id in subject_type.untracked_readers(store, entries))
    return found


def replace_entry_rows(old_entries: Sequence[Entry[Record]], new_entries: Sequence[Entry[Record]]) -> None:
    bulk_delete(entry_rows(old_entries))
    bulk_upsert(insert=entry_rows(new_entries))
    entry_index.repair(new_entries)


def delete_dependencies(subjects: Iterable[Subject]) -> None:
    AssessmentDependency.objects.filter(owner__in=[subject.id for subject in subjects]).delete()


def reassess(store: DatabaseEntryStore, subjects: Sequence[Subject]) -> None:
    """For subjects whose entries were replaced. No entry is new, so no job is enqueued."""
    _write(assess_subjects(store, subjects), range(0), (), rewrite=True)


def delete_owned_rows(owners: Collection[str]) -> None:
    if owners:
        tables = (table._meta.db_table for table in registry.OWNED)
        with connection.cursor() as cursor:
            deletes = ";".join(f"DELETE FROM {table} WHERE owner = ANY(%(owners)s::uuid[])" for table in tables)
            cursor.execute(deletes, {"owners": array_literal(owners)})


def _write(assessed: Sequence[SubjectRows], new_indexes: range, more: Iterable[TableRow], *, rewrite: bool) -> None:
    by_type = defaultdict(list)
    for result in assessed:
        by_type[result.subject.type_code].append(result)
    plans = [registry.SUBJECT_TYPES[code].before_write(results, new_indexes) for code, results in by_type.items()]

    delete_owned_rows({result.subject.id for result in assessed}.difference(*(plan.new_ids for plan in plans)))
    rows = [*more, *(row for result in assessed for row in result.rows)]
    rows += (row for plan in plans for row in plan.extra_rows)
    if rewrite:
        bulk_rewrite(rows)
    else:
        bulk_upsert(
            upsert=[row for row in rows if row.table in registry.UPSERTED],
            insert=[row for row in rows if row.table not in registry.UPSERTED],
        )
    enqueue_many(job for plan in plans for job in plan.jobs)
