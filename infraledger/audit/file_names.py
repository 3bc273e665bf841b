"""Names an export's files by its scope and period."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime, timedelta
from hashlib import sha256

from infraledger.protocol.checkpoints import Checkpoint
from infraledger.query.grammar import split_query
from infraledger.query.query_keys import TARGET_KEYS
from infraledger.records.exports import ExportFormat, ExportParameters
from infraledger.records.json_documents import canonical_json
from infraledger.records.parser import dump

_MAX_SCOPE_LENGTH = 48


def export_file_name(
    parameters: ExportParameters, checkpoint: Checkpoint, file_format: ExportFormat, report: str | None = None
) -> str:
    """It needs no quotes in any shell. Its hash tells apart exports of one period and scope that differ in rows."""
    digest = sha256(checkpoint.root + canonical_json(dump(parameters)).encode(errors="replace")).hexdigest()[:6]
    parts = ["infraledger", report or "audit", _scope_part(parameters.query), _period_part(parameters), digest]
    return "-".join(parts) + file_format.file_extension


def local_bound(time: datetime | None, local: str | None) -> datetime | None:
    """The bound in the period's zone. The reports use `time`, so `local` counts only if it is the same instant."""
    with suppress(ValueError):
        if local and (stated := datetime.fromisoformat(local)) == time:
            return stated
    return time


def _scope_part(query: str) -> str:
    terms = (
        f"{'not ' * term.negated}{'' if term.key in TARGET_KEYS else term.key} {' '.join(term.values)}"
        for term in split_query(query)
    )
    words = "-".join(re.findall(r"[a-z0-9]+", " ".join(terms).lower()))
    return words[:_MAX_SCOPE_LENGTH].rstrip("-") or ("filtered" if query else "everything")


def _period_part(parameters: ExportParameters) -> str:
    since = local_bound(parameters.since, parameters.local_since)
    until = local_bound(parameters.until, parameters.local_until)
    first, last = since and since.date(), until and (until - timedelta(microseconds=1)).date()
    if first and last:
        return f"{first}-to-{last}"
    return f"from-{first}" if first else f"to-{last}" if last else "all-time"
