"""Projections of incidents and of monitoring alerts. An incident's own page reads its entries instead."""

from django.contrib.postgres.fields import ArrayField
from django.db import models


class IncidentRow(models.Model):
    owner = models.UUIDField(primary_key=True)
    title = models.TextField()
    stack = models.TextField()  # "*" when it names none
    environment = models.TextField()  # "*" when it names none
    began_at = models.DateTimeField()
    closed_at = models.DateTimeField(null=True)
    break_glass = models.UUIDField(null=True)
    outside_causes = ArrayField(models.UUIDField(), default=list)

    class Meta:
        indexes = [models.Index(fields=["began_at", "owner"], name="incidents_in_order")]


class IncidentRun(models.Model):
    pk = models.CompositePrimaryKey("owner", "run")
    owner = models.UUIDField()  # the incident
    run = models.UUIDField(db_index=True)
    is_cause = models.BooleanField()
    is_ruled_out = models.BooleanField(db_default=False)
    reason = models.TextField()
    stack = models.TextField(db_default="")  # the run's stack, by which every plan looks up earlier causes

    class Meta:
        indexes = [models.Index(fields=["stack"], condition=models.Q(is_cause=True), name="causes_in_stack")]


class SymptomRow(models.Model):
    """One for each entry, so a resolved alert usually has two."""

    index = models.BigIntegerField(primary_key=True)
    subject = models.UUIDField(db_index=True)
    environment = models.TextField()  # empty for every environment
    began_at = models.DateTimeField(db_index=True)
    ended_at = models.DateTimeField(null=True)
