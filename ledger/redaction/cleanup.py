"""Removes a redacted text from the projections and the operational tables, and refuses if a verdict would change."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from django.apps import apps
from django.db import models
from django.db.models import Exists, Model, OuterRef

from infraledger.engine.index_keys import index_keys_of
from infraledger.engine.message_formatting import join_names
from infraledger.records.entries import Entry
from infraledger.records.fields import Record
from infraledger.records.masking import TARGET_FIELDS, UUID, RecordMasker
from ledger.accounts.errors import InvalidRequestError
from ledger.findings.models import Closure, FindingRow
from ledger.log.masks import Mask
from ledger.projections import registry
from ledger.projections.dependencies import Subject
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.projections.update import delete_dependencies, reassess, replace_entry_rows
from ledger.redaction.replacements import MaskedEntry
from ledger.runs.models import ResourceAddress, RunResource, RunRow, SearchTerm
from ledger.values.models import RunValues
from ledger.waivers.models import WaiverRow

_UNMASKED_FIELDS = TARGET_FIELDS | {
    "kind",
    "password",
    "secret_hash",
    "sha256",
    "checkpoint",
    "pseudonym",
    "keys",
    "commit",
}

T = TypeVar("T")
_BATCH = 500
_ADVICE = (
    "A glob in a waiver or the rules probably matches the text without holding all of it, or the ledger reads the text "
    "as more than words. Propose a text that leaves the matched part as it is, or one that the glob holds whole."
)


def _drop_recorded_waivers(mask: Mask) -> None:
    """Call before the runs are reassessed, which inserts each of these again under its new id."""
    rows = WaiverRow.objects.exclude(kind=WaiverRow.Kind.GRANTED)
    texts = rows.values_list("id", "policy", "resource", "reason", "granted_by").iterator()
    rows.filter(id__in=[waiver_id for waiver_id, *fields in texts if any(map(mask.is_in, fields))]).delete()


def _drop_unused_terms(mask: Mask) -> None:
    """Call after reassessing. A term that is still in use is not free text but, for example, a stack's name."""
    for number in _ids_containing(SearchTerm, "text", mask):
        if not RunRow.objects.filter(terms__contains=[number]).exists():
            SearchTerm.objects.filter(id=number).delete()
    addresses = ResourceAddress.objects.filter(id__in=_ids_containing(ResourceAddress, "address", mask))
    addresses.exclude(id__in=RunResource.objects.filter(resource__in=addresses).values("resource")).delete()


def mask_operational_rows(mask: Mask) -> None:
    for row, changes in list(operational_changes(mask)):
        for name, value in changes.items():
            max_length = getattr(row._meta.get_field(name), "max_length", None)
            if max_length and len(value) > max_length:
                raise InvalidRequestError(
                    f"The {row._meta.verbose_name}'s {name} “{value}” would be longer than {max_length} characters."
                )
        type(row)._default_manager.filter(pk=row.pk).update(**changes)


def operational_changes(mask: Mask, *tables: type[Model]) -> Iterator[tuple[Model, dict[str, Any]]]:
    """The rows that contain the text, each with its columns' new values. By default, from every operational table."""
    for table in tables or _operational_tables():
        names = [column.attname for column in table._meta.concrete_fields if _is_free_text(column)]
        for row in table._default_manager.only(*names).iterator() if names else ():
            masked = {name: _masked(getattr(row, name), mask) for name in names}
            if changes := {name: value for name, value in masked.items() if value != getattr(row, name)}:
                yield row, changes


def _operational_tables() -> list[type[Model]]:
    tables = apps.get_app_config("ledger").get_models()
    masked_otherwise = (*registry.TABLES, RunValues)
    return [table for table in tables if table not in masked_otherwise and not table._meta.db_table.startswith("log_")]


def _is_free_text(column: "models.Field[Any, Any]") -> bool:
    is_text = isinstance(getattr(column, "base_field", column), (models.CharField, models.TextField, models.JSONField))
    is_fixed = (
        column.choices or column.primary_key or column.name in _UNMASKED_FIELDS or column.name.startswith("sealed_")
    )
    return is_text and not is_fixed


def _masked(value: Any, mask: Mask) -> Any:
    if isinstance(value, dict):  # its keys are field names, not users' text
        return {name: item if name in _UNMASKED_FIELDS else _masked(item, mask) for name, item in value.items()}
    if isinstance(value, (str, list)) and not UUID.fullmatch(str(value)):
        return RecordMasker(mask).document(value)
    return value


def _ids_containing(table: type[Model], column: str, mask: Mask) -> list[int]:
    """Compared here rather than in SQL, since PostgreSQL may write a statement to its own log."""
    rows = table._default_manager.values_list("pk", column).iterator(chunk_size=10_000)
    return [number for number, text in rows if mask.is_in(text)]


@dataclass
class AssessmentOutcome:
    """What a redaction must leave as it is, for one run, target or break-glass."""

    label: str = ""
    verdict: str = ""
    controls: list[str] = field(default_factory=list)  # excepted ones too
    open_findings: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        findings = (
            join_names(self.open_findings or self.controls) if self.open_findings or self.controls else "no findings"
        )
        return f"{self.verdict or 'no verdict'} with {findings}"


def assessment_outcomes(subjects: Collection[Subject]) -> dict[str, AssessmentOutcome]:
    found: defaultdict[str, AssessmentOutcome] = defaultdict(AssessmentOutcome)
    for ids in _batches([subject.id for subject in subjects]):
        for run in RunRow.objects.filter(id__in=ids).only("id", "stack", "environment", "verdict", "findings"):
            name = f"the run {str(run.id)[:8]} of {run.stack} in {run.environment}"
            found[str(run.id)] = AssessmentOutcome(name, run.verdict, run.findings)
        closed = Exists(Closure.objects.filter(subject=OuterRef("id")))
        for row in FindingRow.objects.filter(owner__in=ids).annotate(closed=closed).order_by("control", "closed"):
            outcome = found[str(row.owner)]
            outcome.label = outcome.label or f"{row.stack} in {row.environment}"
            outcome.open_findings.append(f"{row.control} (resolved)" if row.closed else row.control)
    return dict(found)


def rewrite_projections(mask: Mask, changed: Sequence[MaskedEntry], readers: Collection[Subject], size: int) -> None:
    """`readers` are the subjects that read the changed entries, whose bodies have not been replaced yet."""
    before = assessment_outcomes(readers)
    replaced = [replace(entry.new, redacted_by=size) for entry in changed]
    _drop_recorded_waivers(mask)
    for old, new in zip(_batches([entry.old for entry in changed]), _batches(replaced), strict=True):
        replace_entry_rows(old, new)
    _reassess_unchanged(readers, before, replaced, size)
    _drop_unused_terms(mask)


def _reassess_unchanged(
    subjects: Collection[Subject], before: dict[str, AssessmentOutcome], replaced: Sequence[Entry[Record]], size: int
) -> None:
    delete_dependencies(subjects)  # their keys may be hashes of the text
    with_keys = [(entry, index_keys_of(entry)) for entry in replaced]
    for batch in _batches(sorted(subjects)):
        store = DatabaseEntryStore(size)
        for entry, keys in with_keys:
            store.add(entry, keys, weight=0)
        reassess(store, batch)
        after = assessment_outcomes(batch)
        for owner in (subject.id for subject in batch):
            was, now = before.get(owner, AssessmentOutcome()), after.get(owner, AssessmentOutcome())
            if was != now:
                raise InvalidRequestError(
                    f"Nothing was redacted: {was.label or now.label} would go from {was} to {now}. {_ADVICE}"
                )


def _batches(items: Sequence[T]) -> Iterable[Sequence[T]]:
    return (items[at : at + _BATCH] for at in range(0, len(items), _BATCH))
