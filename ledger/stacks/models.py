"""Projections of targets and of their drift."""

from django.contrib.postgres.fields import ArrayField
from django.db import models


class DriftEpisodeRow(models.Model):
    """infraledger.engine.drift.findings.DriftEpisode. It is open while it has no `ended_at`."""

    owner = models.UUIDField(primary_key=True)  # the check that first saw it
    stack = models.TextField()
    environment = models.TextField()
    began_at = models.DateTimeField()
    last_check = models.UUIDField()  # the latest that found drift
    last_seen_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True)
    ended_by = models.UUIDField(null=True)  # the clean check. An episode ends without one when its target is retired
    resources = ArrayField(models.TextField())  # addresses; the first of them when there are very many
    resource_count = models.IntegerField()
    last_resources = ArrayField(models.TextField(), default=list)  # the first few that the latest check found
    last_resource_count = models.IntegerField(default=0)
    recurs = models.BooleanField()
    finding = models.UUIDField()  # its latest. A Closure with this subject is its resolution

    class Meta:
        db_table = "ledger_episode"
        indexes = [
            models.Index(fields=["began_at", "owner"], name="episodes_in_order"),
            models.Index(fields=["stack", "environment", "began_at"], name="episodes_of_target"),
            models.Index(fields=["ended_at"], name="episodes_by_end"),
        ]


class TargetRow(models.Model):
    owner = models.UUIDField(primary_key=True)
    stack = models.TextField()
    environment = models.TextField()
    first_seen_at = models.DateTimeField()
    last_check = models.UUIDField(null=True)  # the last drift check that succeeded
    last_check_at = models.DateTimeField(null=True)
    awaits_apply = models.BooleanField(default=False)  # merged code explains all that the last check found
    retired_at = models.DateTimeField(null=True)
    retired_by = models.TextField()
    retired_because = models.TextField()
    renamed_to = models.TextField()


class ExpectedTargetRow(models.Model):
    """A target in the latest list of a repository's default branch."""

    pk = models.CompositePrimaryKey("owner", "stack", "environment")
    owner = models.UUIDField()  # the subject of that list and of those that it replaced
    stack = models.TextField()
    environment = models.TextField()
    repository = models.TextField()
    directory = models.TextField()


class ExpectedRunRow(models.Model):
    """A commit on the default branch changed the target's sources."""

    pk = models.CompositePrimaryKey("stack", "environment", "index")
    stack = models.TextField()
    environment = models.TextField()
    index = models.BigIntegerField()
    at = models.DateTimeField()
    commit = models.TextField()
