"""What has become of a plan: whether a newer one replaces it, its change has been applied, or it still waits.

The approval page, Awaiting you, promotion and alerts all go by this.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db import connection

from infraledger.engine.index_keys import Target
from infraledger.reports.rollout_runs import rollout_id
from infraledger.reports.rollout_states import Rollout, TargetProgress, TargetState
from ledger.accounts.principals import Principal
from ledger.db.columns import storable
from ledger.gate.queries import GatePreview
from ledger.rollouts.queries import load_rollouts

STALE_AFTER = timedelta(days=14)  # an abandoned pull request's plans drop off the list by themselves

# A plan dates from its plan run, because the gate may be asked about an old plan at any time. It belongs to the pull
# request that its plan run names, or else to the one that the gate was told of.
# An apply from before the gate's last decision does not end the wait, since a pipeline has asked again. Nor does the
# apply of a plan that this one replaced, which was of other code.
_STATUSES = """
    WITH seen AS (
        SELECT index, at, plan, plan_hash, stack, environment, commit, repository, pull_request,
            coalesce(max(at) FILTER (WHERE NOT is_from_gate) OVER same, min(at) OVER same) AS made_at,
            coalesce(max(index) FILTER (WHERE is_from_gate) OVER same, -1) AS gate_index,
            bool_and(is_from_gate) OVER same AS has_no_run,
            bool_or(NOT is_from_gate AND NOT is_wanted) OVER same AS is_empty,
            rank() OVER (PARTITION BY plan ORDER BY pull_request IS NULL, is_from_gate) AS preference
        FROM ledger_proposal WHERE at >= %(since)s AND NOT is_state_operation {of_target}
        WINDOW same AS (PARTITION BY plan)
    ), plans AS (
        SELECT *, first_value(plan) OVER series AS newest, first_value(made_at) OVER series AS newest_at
        FROM (
            SELECT DISTINCT ON (plan, repository, pull_request) * FROM seen WHERE preference = 1
            ORDER BY plan, repository, pull_request, at DESC, index DESC
        ) AS once
        WINDOW series AS (PARTITION BY stack, environment, repository, pull_request ORDER BY made_at DESC, index DESC)
    )
    SELECT plan::text, stack, environment, commit, repository, pull_request, made_at, gate_index,
        nullif(newest, plan)::text, newest_at,
        CASE WHEN is_its_code THEN apply.id::text END, coalesce(NOT is_its_code, false)
    FROM plans LEFT JOIN LATERAL (
        SELECT run.id, is_its_code FROM ledger_runrow AS run, LATERAL (
            SELECT run.plan_hash = plans.plan_hash OR (run.commit = plans.commit AND run.commit <> '') OR coalesce(
                plans.pull_request = ANY(run.pull_requests)
                    AND (run.repository IN (plans.repository, '') OR plans.repository = ''),
                false
            ) AS is_its_code
        ) AS compared
        WHERE run.stack = plans.stack AND run.environment = plans.environment AND run.phase = 'apply'
            AND run.source <> 'imported' AND run.index > gate_index AND run.began_at >= made_at - interval '1 day'
            AND (run.began_at >= made_at OR (has_no_run AND run.plan_hash = plans.plan_hash))
            AND (run.status = 'succeeded' OR (run.status <> 'blocked' AND run.plan_hash = plans.plan_hash))
            AND (is_its_code OR plans.pull_request IS NULL)
            AND (run.plan_hash = plans.plan_hash OR NOT EXISTS (
                SELECT FROM ledger_proposal AS older
                WHERE older.stack = plans.stack AND older.environment = plans.environment
                    AND older.at >= %(since)s AND older.at < made_at AND older.plan_hash = run.plan_hash
                    AND older.pull_request IS NOT DISTINCT FROM plans.pull_request
                    AND older.commit NOT IN (plans.commit, '')
            ))
        ORDER BY is_its_code DESC, run.status = 'succeeded' DESC, run.began_at LIMIT 1
    ) AS apply ON true
    WHERE {wanted} ORDER BY made_at DESC, plans.index DESC
"""
_NEWEST = _STATUSES.format(of_target="", wanted="plan = newest AND NOT is_empty AND apply.id IS NULL")
_OF_PLAN = _STATUSES.format(
    of_target="AND stack = %(stack)s AND environment = %(environment)s", wanted="plan = %(plan)s::uuid"
)


class PlanStatus(NamedTuple):
    plan: str
    stack: str
    environment: str
    commit: str
    repository: str  # of the pull request, and empty without one
    pull_request: int | None
    at: datetime  # when it was made
    gate_index: int = -1  # of the gate's last decision on it
    replaced_by: str | None = None  # the target's newest plan of the same pull request, or its newest of none
    replaced_at: datetime | None = None
    applied_by: str | None = None  # an apply of this plan that began, or a run that showed its change to be in place
    is_overtaken: bool = False  # it is of no pull request, and its target has had other code since
    is_closed: bool = False  # its pull request was closed without a merge

    @property
    def is_waiting(self) -> bool:
        return not (self.replaced_by or self.applied_by or self.is_overtaken or self.is_closed)


def waiting_plans(reader: Principal, now: datetime) -> list[PlanStatus]:
    """The recent plans that change something and have yet to be applied. Newest first."""
    statuses = _read(_NEWEST, since=now - STALE_AFTER)
    visible = [status for status in statuses if reader.reaches(status.stack, status.environment)]
    return list({status.plan: status for status in _with_rollouts(reader, visible) if status.is_waiting}.values())


def status_of_plan(reader: Principal, preview: GatePreview) -> PlanStatus | None:
    """None for a state operation, and for a plan that failed or was imported."""
    target = {"stack": storable(preview.record.stack), "environment": storable(preview.record.environment)}
    statuses = _with_rollouts(reader, _read(_OF_PLAN, since=preview.made_at - STALE_AFTER, plan=preview.id, **target))
    return max(statuses, key=lambda status: status.is_waiting, default=None)


def _read(query: str, **parameters: str | datetime) -> list[PlanStatus]:
    with connection.cursor() as cursor:
        cursor.execute(query, parameters)
        return [PlanStatus(*row) for row in cursor.fetchall()]


def _with_rollouts(reader: Principal, statuses: Sequence[PlanStatus]) -> list[PlanStatus]:
    """A rollout also knows that its pull request was closed, or was shipped by an apply that does not name it."""
    ids = [status.pull_request and rollout_id(status.repository, status.pull_request) for status in statuses]
    views = load_rollouts(reader, list({str(rollout) for rollout in ids if rollout}))
    progress_by_target = {
        (view.id, Target.of(run)): (view.rollout, progress)
        for view in views
        for progress in view.targets
        for run in progress.runs
    }
    found = (progress_by_target.get((str(id), Target.of(status))) for id, status in zip(ids, statuses, strict=True))
    return [_with_rollout(status, *own) if own else status for status, own in zip(statuses, found, strict=True)]


def _with_rollout(status: PlanStatus, rollout: Rollout, progress: TargetProgress) -> PlanStatus:
    run = progress.run
    is_finished = rollout.merged_at and progress.state in (TargetState.APPLIED, TargetState.ROLLED_BACK)
    if is_finished and run.began_at > status.at and run.first_index > status.gate_index:
        return status._replace(applied_by=status.applied_by or run.id)
    # A plan that the closing itself started, such as one to destroy a preview environment, still waits.
    return status._replace(is_closed=bool(rollout.closed_at and status.at <= rollout.closed_at))
