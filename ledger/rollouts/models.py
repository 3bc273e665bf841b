"""Projections of rollouts. Each row follows from one run or one entry, so states are worked out when they are read."""

from django.contrib.postgres.fields import ArrayField
from django.db import models


class RolloutRunRow(models.Model):
    """infraledger.reports.rollout_runs.RolloutRun, field for field, with its `id` as `owner`."""

    pk = models.CompositePrimaryKey("owner", "rollout")
    rollout = models.UUIDField()
    owner = models.UUIDField()
    first_index = models.BigIntegerField()
    stack = models.TextField()
    environment = models.TextField()
    began_at = models.DateTimeField()
    phase = models.TextField()
    status = models.TextField()
    commit = models.TextField()
    head_commit = models.TextField()
    merged_at = models.DateTimeField(null=True)
    changes_something = models.BooleanField()
    is_partial = models.BooleanField()
    was_allowed = models.BooleanField(null=True)
    applied_code_at = models.DateTimeField(null=True)
    changes_hash = models.TextField()
    gate_inputs = models.TextField()
    types_hash = models.TextField(db_default="")
    refused_for = models.TextField(db_default="")
    reverts = ArrayField(models.UUIDField(), db_default=[])
    repository = models.TextField()
    number = models.BigIntegerField(null=True)
    title = models.TextField()
    author = models.TextField()
    url = models.TextField()
    decisions = ArrayField(models.TextField())
    failed_policies = ArrayField(models.TextField())

    class Meta:
        db_table = "ledger_rolloutrun"
        indexes = [
            models.Index(fields=["rollout", "merged_at"], name="runs_of_rollout"),
            models.Index(fields=["began_at", "first_index"], condition=models.Q(phase="gate"), name="refusals_by_time"),
            # A row is in at most one of these two.
            models.Index(
                fields=["stack", "environment", "applied_code_at"],
                condition=models.Q(applied_code_at__isnull=False),
                name="applied_code_of_target",
            ),
            models.Index(
                fields=["stack", "environment", "began_at"],
                condition=models.Q(applied_code_at__isnull=True, changes_something=True),
                name="planned_changes_of_target",
            ),
        ]


class PullRequestStatusRow(models.Model):
    """infraledger.reports.rollout_runs.PullRequestStatus, one for each entry."""

    index = models.BigIntegerField(primary_key=True)
    rollout = models.UUIDField(db_index=True)
    at = models.DateTimeField()
    merged_at = models.DateTimeField(null=True)
    is_closed = models.BooleanField()

    class Meta:
        db_table = "ledger_pullrequeststatus"
