"""What an export's page shows of its contents. It is stored with the job, and holds no text from the log."""

from dataclasses import dataclass

from infraledger.audit.compiler import Audit
from infraledger.audit.glossary import labelled_verdicts
from infraledger.controls.assessment import CONTROLS_VERSION


@dataclass(frozen=True)
class ExportSummary:
    controls: int  # the version that made the reports
    key: str  # the log's key when the files were made
    blocked: int
    verdicts: dict[str, int]  # changes by verdict. Those that reported no end are under ""
    rows: dict[str, int]  # by report

    @classmethod
    def of(cls, audit: Audit, key: str) -> "ExportSummary":
        rows = {name: table.count for name, table in audit.tables.items()}
        return cls(CONTROLS_VERSION, key, audit.counts.blocked, dict(audit.counts.verdicts), rows)

    @property
    def changes(self) -> int:
        return sum(self.verdicts.values())

    @property
    def by_verdict(self) -> list[tuple[str, str, int]]:
        return labelled_verdicts(self.verdicts)
