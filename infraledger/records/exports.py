"""A request for an export, and the parameters that, with a checkpoint, decide all of its rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from infraledger.records.field_types import BOOLEAN, NAME, TEXT, TIME, WHOLE_NUMBER, StrEnum, one_of
from infraledger.records.fields import Record, optional, required, unknown_fields
from infraledger.records.json_documents import Json

MAX_SAMPLE_SIZE = 1000

DEFAULT_SAMPLE_SIZE = 25
MAX_PDF_SHEETS = 200  # in a PDF, which is made in memory


@dataclass(frozen=True)
class ExportParameters(Record):
    """Nothing in it depends on the clock or on a database of time zones."""

    since: datetime | None = optional(TIME, "The period's first instant. Absent means from the start.")
    until: datetime | None = optional(TIME, "The first instant after the period. Absent means up to the checkpoint.")
    zone: str = optional(TEXT, "The time zone that the period was given in.", default="UTC")
    local_since: str | None = optional(TEXT, "`since` in that zone, with its offset.")
    local_until: str | None = optional(TEXT, "`until` in that zone, with its offset.")
    query: str = optional(TEXT, "Without `since` and `until`, which have become the period.", default="")
    sample_size: int = optional(WHOLE_NUMBER, default=0)
    seed: str | None = optional(TEXT, "Chooses the sample.")
    whole_history: bool | None = optional(BOOLEAN, "The bundle holds the scope's evidence of any age.")
    unknown: Mapping[str, Json] = unknown_fields()

    def period_contains(self, moment: datetime) -> bool:
        return (self.since is None or self.since <= moment) and (self.until is None or moment < self.until)

    def period_overlaps(self, start: datetime, end: datetime | None) -> bool:
        """Whether something that lasted from `start` to `end`, or has not ended, reaches into the period."""
        return (self.until is None or start < self.until) and (self.since is None or end is None or self.since <= end)

    def validation_errors(self) -> Iterator[tuple[str, str]]:
        if self.since and self.until and self.until <= self.since:
            yield "until", "The period must end after it starts."
        if not 0 <= self.sample_size <= MAX_SAMPLE_SIZE:
            yield "sample_size", f"A sample holds at most {MAX_SAMPLE_SIZE:,} changes."
        if self.sample_size and not self.seed:
            yield "seed", "A sample needs a seed: any text, best chosen by the auditor."
        if self.seed and not self.seed.isprintable():
            yield "seed", "A seed is one line of printable text, so that it can be typed again."


class ExportFormat(StrEnum):
    CSV = "csv"
    JSONL = "jsonl"
    XLSX = "xlsx"
    PDF = "pdf"
    BUNDLE = "bundle"

    @property
    def file_extension(self) -> str:
        return ".zip" if self is ExportFormat.BUNDLE else f".{self}"

    @property
    def holds_one_report(self) -> bool:
        return self in (ExportFormat.CSV, ExportFormat.JSONL)


def report_name(typed: str) -> str:
    return typed.lower().replace("_", "-").replace(" ", "-")


_FORMAT = one_of(ExportFormat, zip=ExportFormat.BUNDLE, excel=ExportFormat.XLSX, ndjson=ExportFormat.JSONL)


@dataclass(frozen=True)
class ExportRequest(Record):
    """An export as a person asks for it. The ledger fixes its times and its checkpoint."""

    format: ExportFormat | None = optional(_FORMAT, "Make only this format. By default every format is made.")
    report: str | None = optional(NAME, "Which report a csv or jsonl holds. By default `runs`.")
    query: str = optional(TEXT, "In the query language, such as `env:prod`.", default="")
    since: str | None = optional(NAME, "A date or a time in `zone`, a time with its offset, or an age such as `90d`.")
    until: str | None = optional(NAME, "The same. A time is outside the period, but a date takes in that day.")
    zone: str = optional(NAME, "An IANA time zone.", default="UTC")
    sample: int | None = optional(WHOLE_NUMBER, "How many changes get an evidence sheet. By default 25.")
    seed: str | None = optional(NAME, "Any text. It chooses the sample. By default it follows from the log.")
    checkpoint: int | None = optional(WHOLE_NUMBER, "Read only this many entries of the log. By default all.")
    whole_history: bool | None = optional(
        BOOLEAN, "Put the scope's evidence of any age in the bundle. The rows are the same."
    )
    unknown: Mapping[str, Json] = unknown_fields()


@dataclass(frozen=True)
class Export(Record):
    """Somebody asked for an export. Its rows follow from the parameters and the checkpoint."""

    format: ExportFormat = required(_FORMAT)
    parameters: ExportParameters = required(ExportParameters)
    checkpoint: int = required(WHOLE_NUMBER, "The size of the log that it is made from.")
    report: str | None = optional(TEXT, "Absent for a format that holds more than one.")
    all_formats: bool = optional(BOOLEAN, "Every other format is made too, beside `format`.", default=False)
    unknown: Mapping[str, Json] = unknown_fields()
