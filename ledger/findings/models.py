"""Projections of findings and of their resolutions."""

from django.db import models


class FindingRow(models.Model):
    """A finding that no exception covers. It is open from `opens_at` until it has a Closure."""

    id = models.UUIDField(primary_key=True)
    owner = models.UUIDField(db_index=True)
    control = models.TextField()
    message = models.TextField()
    stack = models.TextField()
    environment = models.TextField()
    run = models.UUIDField(null=True)
    opens_at = models.DateTimeField()  # in the future for a finding that opens at a deadline

    class Meta:
        indexes = [
            models.Index(fields=["opens_at", "id"], name="findings_in_order"),
            models.Index(fields=["stack", "environment"], name="findings_of_target"),
            # Lets open findings be counted by an index-only merge join with Closure.
            models.Index(
                fields=["id"], include=["opens_at", "control", "stack", "environment"], name="findings_counted"
            ),
        ]


class Closure(models.Model):
    """A person resolved this finding, or revoked this waiver."""

    subject = models.UUIDField(primary_key=True)
    index = models.BigIntegerField()
    at = models.DateTimeField()
    by = models.TextField()
    reason = models.TextField()
    how = models.TextField()
    # The finding as it read then, which outlives its FindingRow. A waiver's revocation has no control.
    control = models.TextField(db_default="")
    message = models.TextField(db_default="")
    stack = models.TextField(db_default="")
    environment = models.TextField(db_default="")

    class Meta:
        indexes = [models.Index(fields=["at", "subject"], name="closures_in_order")]
