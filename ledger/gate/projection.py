"""The rows of plans that may need approval."""

from collections.abc import Iterator

from infraledger.records.decisions import GateDecision
from infraledger.records.entries import Entry
from infraledger.records.fields import Record
from infraledger.records.ids import plan_id
from infraledger.records.runs import Phase, Run, Status
from ledger.db.bulk import TableRow, storable_row
from ledger.gate.models import PendingPlan
from ledger.projections.registry import Projection


def _run_rows(entry: Entry[Run]) -> Iterator[TableRow]:
    run = entry.record
    if run.phase in (Phase.PLAN, Phase.STATE) and run.status is Status.SUCCEEDED and not entry.is_imported:
        yield from _pending_plan_rows(entry, run, is_wanted=run.phase is Phase.PLAN)


def _gate_decision_rows(entry: Entry[GateDecision]) -> Iterator[TableRow]:
    return _pending_plan_rows(entry, entry.record.run, is_wanted=not entry.record.allowed)


def _pending_plan_rows(entry: Entry[Record], run: Run, *, is_wanted: bool) -> Iterator[TableRow]:
    if run.plan and run.plan.hash:
        number = min((pull_request.number for pull_request in run.pull_requests), default=None)
        yield storable_row(
            PendingPlan,
            index=entry.index,
            at=entry.envelope.occurred_at,
            plan=plan_id(run.stack, run.environment, run.plan.hash),
            plan_hash=run.plan.hash,
            stack=run.stack,
            environment=run.environment,
            commit=run.commit or "",
            repository="" if number is None else run.repository or "",  # a number is unique only within it
            pull_request=number,
            is_from_gate=isinstance(entry.record, GateDecision),
            is_state_operation=run.phase is Phase.STATE,
            is_wanted=is_wanted and not run.plan.is_empty,
        )


PROJECTION = Projection(tables=[PendingPlan], entry_rows={Run: _run_rows, GateDecision: _gate_decision_rows})
