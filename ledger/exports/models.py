"""The job that writes an export's files. What was requested, and by whom, is only in the export's entry."""

from django.db import models
from django.db.models.functions import Now


class ExportJob(models.Model):
    """Not a projection, so a rebuild leaves it. It commits with its entry, so a lost broker message loses no job."""

    class State(models.TextChoices):
        WAITING = "waiting"
        WORKING = "working"
        READY = "ready"
        FAILED = "failed"
        REMOVED = "removed"

    PENDING_STATES = (State.WAITING, State.WORKING)

    id = models.UUIDField(primary_key=True)  # its entry's subject
    index = models.BigIntegerField(unique=True)  # of its entry
    requested_at = models.DateTimeField()
    checkpoint = models.TextField()  # as signed when it was requested: the key may have been rotated since
    state = models.CharField(max_length=20, choices=State, default=State.WAITING)
    reason = models.TextField(default="")  # why it failed or was removed, in a sentence

    # Identifies one attempt, its scratch folder and its file. An attempt that finds another value here stores nothing.
    lease = models.UUIDField(null=True)
    due_at = models.DateTimeField(db_default=Now())  # the lease's expiry, which a live worker keeps extending
    attempts = models.IntegerField(default=0)
    percent = models.SmallIntegerField(default=0)

    ledger_url = models.TextField(db_default="")  # where it was requested, for the bundle's link to the verifier
    summary = models.JSONField(null=True)  # an ExportSummary
    other_files = models.JSONField(db_default={})  # the size and sha256 of each, by FileKind.key

    # Of the file in the entry's `format`.
    size = models.BigIntegerField(null=True)
    sha256 = models.CharField(max_length=64, default="")
    expires_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [models.Index(fields=["requested_at", "id"], name="exports_by_time")]
