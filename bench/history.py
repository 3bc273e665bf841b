"""Writes a history through the ledger's own actions. Only the process that `history_cache` starts imports this."""

import sys
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import islice
from random import Random

from django.db.models.functions import Now
from django.utils import timezone

import infraledger_server.celery  # noqa: F401  (appending may queue tasks)
from bench import synthetic_history, workload
from bench.servers import BenchServer, Database
from bench.workload import ERA
from infraledger.cli.gc_tuning import tune_gc
from infraledger.engine.merged_runs import correct_clock
from infraledger.engine.rules_file import read_rules
from infraledger.records.decisions import Resolution
from infraledger.records.ids import run_id
from infraledger.records.incidents import IncidentChange, IncidentEvent
from infraledger.records.parser import load
from infraledger.records.runs import Phase, Run
from infraledger.records.verdicts import Control
from infraledger_server import database
from infraledger_server.folder import DataFolder
from infraledger_server.main import raise_on_signals
from ledger.accounts.principals import SERVER, Principal, principal_for_token, principal_for_user
from ledger.findings.actions import resolve_finding
from ledger.findings.models import FindingRow
from ledger.incidents.actions import change_incident, open_incident
from ledger.integrity.actions import open_ledger
from ledger.integrity.models import IntegrityCheck
from ledger.log.clock import override_time
from ledger.log.head import current_frontier
from ledger.outbox.models import OutboxJob
from ledger.projections import cursor
from ledger.projections import registry as projected
from ledger.rules.actions import push_rules
from ledger.runs.actions import record_runs
from ledger.runs.models import RunRow
from ledger.users.actions import create_user
from ledger.users.tokens import create_token
from ledger.values.actions import store_values

_RUNS_PER_APPEND = 10  # runs. Any more would span an hour, and the first of them would be late
_BETWEEN_INCIDENTS = 250  # runs
_PROD = "[environments.prod]\n"
_WITH_VALUES = timedelta(days=365)  # older ones would soon have expired
_CACHE_BYTES = 160 << 20  # enough for every target's last runs
_RESOLVED = 0.9  # of the findings


def write(runs: int, end: datetime, between: timedelta) -> None:
    with override_time(end - between * runs - timedelta(hours=1)):
        open_ledger()
        admin = principal_for_user(create_user(SERVER, "historian", "admin", None))
        pipeline = principal_for_token(create_token(admin, "history").token)
        push_rules(admin, read_rules(workload.RULES.replace(_PROD, f"{_PROD}record_values = true\n")))
    cursor.caches.max_bytes = _CACHE_BYTES
    tune_gc()
    extra = between - workload.BETWEEN_RUNS
    documents = zip(workload.history(runs, end), range(runs, 0, -1), strict=True)
    records = (correct_clock(load(Run, document), -extra * left) for document, left in documents)
    for done in range(0, runs, _RUNS_PER_APPEND):
        together = list(islice(records, _RUNS_PER_APPEND))
        now = together[-1].finished_at
        assert now
        with override_time(now), cursor.deferring_projection():
            record_runs(pipeline, together)
            if end - now < _WITH_VALUES:
                _send_values(pipeline, together)
        if done % _BETWEEN_INCIDENTS == 2 * _RUNS_PER_APPEND:
            cursor.catch_up()
            with override_time(now):
                _have_an_incident(admin, together)
                _resolve_findings(admin, now - between * _BETWEEN_INCIDENTS, now)
    cursor.catch_up()


def _send_values(by: Principal, runs: Sequence[Run]) -> None:
    """For at most one plan in prod."""
    plans = (run for run in runs if (run.phase, run.environment) == (Phase.PLAN, "prod"))
    if (run := next(plans, None)) and run.plan:
        store_values(by, run_id(run), [*workload.values_of(run.plan)])


def _have_an_incident(by: Principal, runs: Sequence[Run]) -> None:
    cause = next(run for run in runs if run.phase is Phase.APPLY)
    opening = IncidentChange(IncidentEvent.OPENED, f"Outage of {cause.stack}", cause.environment, cause.stack)
    incident = open_incident(by, opening).entry.subject
    change_incident(by, incident, IncidentChange(IncidentEvent.CAUSE_MARKED, run=run_id(cause), text=cause.intent))
    change_incident(by, incident, IncidentChange(IncidentEvent.CLOSED))


def _resolve_findings(by: Principal, since: datetime, now: datetime) -> None:
    """Those since the last incident. The rest stay open for ever."""
    raised = FindingRow.objects.filter(opens_at__gt=since, opens_at__lte=now)
    for finding in raised.exclude(control=Control.BREAK_GLASS_UNREVIEWED).order_by("opens_at", "id"):
        if Random(finding.id.int).random() < _RESOLVED:
            resolve_finding(by, str(finding.id), Resolution("Looked into, and put right."))


def main(runs: int, real: int, days: int = 0) -> int:
    raise_on_signals()
    ledger = BenchServer(DataFolder.locate(), port=0, workers=1)
    with database.running(ledger.folder), ledger.database() as sql:
        if synthetic_history.has_begun(sql) and not _is_current(sql):
            print(f"{ledger.folder.path} was multiplied by another version. Remove it.", file=sys.stderr)
            return 1
        with database.ready(ledger.folder):
            if current_frontier().size == 0:
                print(f"Appending {real:,} runs", file=sys.stderr)
                write(real, timezone.now(), timedelta(days=days) / real or workload.BETWEEN_RUNS)
            open_ledger()
            if (
                present := RunRow.objects.filter(sender="history", pk__lt=synthetic_history.FIRST_COPY).count()
            ) != real:
                print(f"{ledger.folder.path} has {present:,} appended runs, not {real:,}. Remove it.", file=sys.stderr)
                return 1
            if runs > real:
                synthetic_history.multiply(ledger, sql, runs // ERA)
            else:
                sql.execute("VACUUM ANALYZE")
            _clear_background_work()
    return 0


def _is_current(sql: Database) -> bool:
    return sql.execute("SELECT version FROM ledger_projectionversion").fetchall() == [(projected.VERSION,)]


def _clear_background_work() -> None:
    """Otherwise the daily check would run beside the benchmark."""
    OutboxJob.objects.all().delete()
    IntegrityCheck.objects.all().delete()
    IntegrityCheck.objects.create(started_at=Now(), finished_at=Now(), entries=0, runs=0)
