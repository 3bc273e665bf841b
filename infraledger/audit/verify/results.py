"""The result of verifying a bundle or a receipt."""

from __future__ import annotations

from dataclasses import dataclass, field

from infraledger.protocol import VerificationError
from infraledger.protocol.checkpoints import Checkpoint
from infraledger.protocol.envelopes import Envelope
from infraledger.records.exports import ExportParameters

MAX_FAILURES = 20


class UnverifiableInputError(Exception):
    """The input cannot be checked. This does not mean that anything was altered."""


class CannotCheckError(VerificationError):
    """A key or a proof is missing. This does not mean that anything was altered."""


@dataclass(frozen=True)
class VerificationFailure:
    file: str
    message: str
    entry: int | None = None
    row: int | None = None  # of a report, as a spreadsheet counts: the header is row 1
    line: int | None = None
    altered: bool = True  # otherwise the verifier lacks something that it needs

    def __str__(self) -> str:
        numbers = {"entry": self.entry, "row": self.row, "line": self.line}
        place = [self.file, *(f"{name} {number}" for name, number in numbers.items() if number is not None)]
        return f"{', '.join(place)}: {self.message}"


@dataclass
class VerificationResult:
    """Filled in as verification proceeds. The other fields cannot be trusted if there are failures."""

    failures: list[VerificationFailure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    checkpoint: Checkpoint | None = None
    envelope: Envelope | None = None  # a receipt's own, or a bundle's last
    agrees_with: list[tuple[str, int]] = field(default_factory=list)  # saved checkpoints, by name and size
    # Only of a bundle.
    parameters: ExportParameters | None = None
    scope: str | None = None
    bodies: int = 0
    redacted: int = 0
    omitted: int = 0  # bodies that are outside the history window
    controls: int | None = None
    rows: dict[str, int] | None = None  # row counts by report, once compared
    changes: int | None = None  # the population's rows that are not blocked attempts

    def fail(self, file: str, message: object, **place: int | None) -> None:
        altered = not isinstance(message, CannotCheckError)
        if not self.is_at_failure_limit:
            self.failures.append(VerificationFailure(file, str(message), **place, altered=altered))

    @property
    def is_at_failure_limit(self) -> bool:
        return len(self.failures) >= MAX_FAILURES
