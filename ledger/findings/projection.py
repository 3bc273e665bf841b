"""The rows of findings, which other features' assessments raise, and of their resolutions."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from infraledger.engine.index_keys import HasTarget
from infraledger.records.decisions import Resolution, Revocation
from infraledger.records.entries import Entry
from infraledger.records.ids import finding_id
from infraledger.records.verdicts import Finding
from ledger.db.bulk import TableRow, storable_row
from ledger.findings.models import Closure, FindingRow
from ledger.projections.registry import Projection


def finding_rows(
    owner: str, target: HasTarget, findings: Iterable[tuple[datetime, Finding]], run_id: str | None
) -> Iterator[TableRow]:
    """Each finding comes with the time when it opens. Excepted findings get no row."""
    by_id = {finding_id(owner, finding): (opens_at, finding) for opens_at, finding in findings if not finding.excepted}
    for row_id, (opens_at, finding) in by_id.items():
        yield storable_row(
            FindingRow,
            id=row_id,
            owner=owner,
            control=str(finding.control),
            message=finding.message,
            stack=target.stack,
            environment=target.environment,
            run=run_id,
            opens_at=opens_at,
        )


def _closure_rows(entry: Entry[Resolution] | Entry[Revocation]) -> Iterator[TableRow]:
    how = entry.record.how if isinstance(entry.record, Resolution) else None
    finding = entry.record.finding if isinstance(entry.record, Resolution) else None
    yield storable_row(
        Closure,
        subject=entry.subject,
        index=entry.index,
        at=entry.received_at,
        by=entry.context.name,
        reason=entry.record.reason,
        how=str(how or ""),
        control=str(finding.control) if finding else "",
        message=finding.message if finding else "",
        stack=entry.envelope.stack or "",
        environment=entry.envelope.environment or "",
    )


PROJECTION = Projection(
    tables=[Closure],
    owned_tables=[FindingRow],
    entry_rows={Resolution: _closure_rows, Revocation: _closure_rows},
)
