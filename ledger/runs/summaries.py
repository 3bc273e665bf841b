"""A run as the API lists it: its record without the lists that can be long, and the ledger's fields.

Only what neither the run's row nor a small body in the log holds is stored. So most summaries are empty, and a list
never reads a large body.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from infraledger.controls.assessment import Assessment
from infraledger.records.json_documents import JsonObject, canonical_json
from infraledger.records.parser import dump
from infraledger.records.runs import Run
from infraledger.records.times import format_time
from infraledger.reports.notes import Notes
from infraledger.reports.run_documents import ledger_fields
from ledger.db.bulk import TableRow, raw_row
from ledger.db.expressions import in_array
from ledger.log.models import LogBody
from ledger.runs.models import RunRow, RunSummary

MAX_BODY_BYTES = 16_000
# The columns of a run that `run_summaries` reads.
SUMMARY_COLUMNS = ("id", "began_at", "index", "received_at", "sender", "source", "verdict")

# The fields that are left out, each with its empty value.
_LONG_FIELDS: dict[str, Any] = {"history": None, "policy_results": ()}
_LONG_FIELDS_OF_PARTS: dict[str, dict[str, Any]] = {
    "plan": {"changes": None, "drift": None, "ignored_drift": ()},
    "result": {"changes": None, "errors": None},
}
_DEFAULTS: JsonObject = {"late": False, "proven": None, "originals": {}, "findings": []}


def summary_row(assessment: Assessment, notes: Notes) -> TableRow:
    run, fields = assessment.run, ledger_fields(assessment, notes)
    entry, known = run.effective_entry, _DEFAULTS | {"ticket": run.record.ticket}
    own = {name: value for name, value in fields.items() if name not in SUMMARY_COLUMNS and value != known.get(name)}
    is_small = entry.redacted_by is None and entry.body_size <= MAX_BODY_BYTES
    if not is_small or run.record.unknown or run.record != entry.record:
        own = _brief_document(run.record) | own
    return raw_row(RunSummary, run=run.entries[0].index, document=canonical_json(own))


def run_summaries(runs: Sequence[RunRow]) -> dict[int, JsonObject]:
    """By each run's first index."""
    rows = RunSummary.objects.filter(in_array("run", (run.pk for run in runs)))
    stored = {run: json.loads(document) for run, document in rows.values_list("run", "document")}
    lacking = [run.index for run in runs if "stack" not in stored[run.pk]]
    bodies = dict(LogBody.objects.filter(in_array("index", lacking)).values_list("index", "body"))
    return {run.pk: _summary(run, stored[run.pk], bodies.get(run.index)) for run in runs}


def _summary(run: RunRow, own: JsonObject, body: bytes | memoryview | None) -> JsonObject:
    record = _without_long_fields(json.loads(bytes(body))["record"]) if body else {}
    columns: JsonObject = {
        "id": str(run.id),
        "began_at": format_time(run.began_at),
        "index": run.index,
        "received_at": format_time(run.received_at),
        "sender": run.sender,
        "source": run.source,
        "verdict": run.verdict or None,
    }
    return {**record, **_DEFAULTS, **own, **columns}


def _brief_document(record: Run) -> JsonObject:
    """Empties the lists first, since dumping 50,000 changes is slow."""
    parts = {name: getattr(record, name) for name in _LONG_FIELDS_OF_PARTS}
    emptied = {name: replace(part, **_LONG_FIELDS_OF_PARTS[name]) for name, part in parts.items() if part}
    return dump(replace(record, **emptied, **_LONG_FIELDS, unknown={}))


def _without_long_fields(record: dict[str, Any]) -> JsonObject:
    parts = {name: _without(record[name], long) for name, long in _LONG_FIELDS_OF_PARTS.items() if name in record}
    return _without(record, _LONG_FIELDS) | parts


def _without(document: JsonObject, names: dict[str, Any]) -> JsonObject:
    return {name: value for name, value in document.items() if name not in names}
