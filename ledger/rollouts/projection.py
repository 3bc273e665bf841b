"""The rows that put runs, and the gate's refusals, in their rollouts."""

from collections.abc import Iterable, Iterator

from infraledger.engine.cases import RunCase
from infraledger.records.decisions import GateDecision
from infraledger.records.entries import Entry
from infraledger.records.forges import ForgePullRequest
from infraledger.reports.notes import Notes
from infraledger.reports.rollout_runs import RolloutRun, pull_request_status, refusals_of, rollout_runs_of
from ledger.db.bulk import TableRow, raw_row, storable_row
from ledger.projections.registry import Projection
from ledger.rollouts.models import PullRequestStatusRow, RolloutRunRow


def rollout_rows(case: RunCase, notes: Notes) -> Iterator[TableRow]:
    """They are owned by the run."""
    return _rows(rollout_runs_of(case, notes))


def _refusal_rows(entry: Entry[GateDecision]) -> Iterator[TableRow]:
    return _rows(refusals_of(entry))


def _status_rows(entry: Entry[ForgePullRequest]) -> Iterator[TableRow]:
    yield raw_row(PullRequestStatusRow, index=entry.index, **pull_request_status(entry)._asdict())


def _rows(runs: Iterable[RolloutRun]) -> Iterator[TableRow]:
    for run in runs:
        columns = run._asdict()
        yield storable_row(RolloutRunRow, owner=columns.pop("id"), **columns)


PROJECTION = Projection(
    tables=[PullRequestStatusRow],
    owned_tables=[RolloutRunRow],
    entry_rows={GateDecision: _refusal_rows, ForgePullRequest: _status_rows},
)
