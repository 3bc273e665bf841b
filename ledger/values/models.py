"""Not projections: the log holds only their hash, so these rows cannot be rebuilt from it."""

from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex, OpClass
from django.db import models

STORED = models.Q(deleted_by__isnull=True)


class RunValues(models.Model):
    """One run's values. Deleting them empties `salt`, `hashes`, `terms` and `words`, and leaves the row."""

    entry = models.BigIntegerField(primary_key=True)  # the index of the entry that holds their hash
    run = models.UUIDField()  # after a gate's refusal, the run may not be recorded yet
    stack = models.TextField()
    environment = models.TextField()
    plan_hash = models.TextField()
    received_at = models.DateTimeField()
    deleted_by = models.BigIntegerField(null=True)  # the index of the deletion's entry; its own, if lost in a restore

    salt = models.BinaryField()
    # The salted SHA-256 of each resource's document, by position. So one resource is verified without the others.
    hashes = models.BinaryField()

    words = models.TextField()  # the search words, one a line, for globs
    terms = ArrayField(models.BigIntegerField())  # the hash64 of each search word

    class Meta:
        indexes = [
            models.Index(fields=["run"], name="values_of_run"),
            models.Index(fields=["plan_hash", "stack", "environment"], name="values_of_plan"),
            models.Index(fields=["environment", "stack", "received_at"], condition=STORED, name="values_by_age"),
            GinIndex(fields=["terms"], name="values_terms"),
            GinIndex(OpClass("words", name="gin_trgm_ops"), name="values_words"),
        ]


class ResourceValues(models.Model):
    """The values of one address in one run."""

    pk = models.CompositePrimaryKey("entry", "position")
    entry = models.BigIntegerField()
    position = models.IntegerField()
    resource = models.BigIntegerField()  # the address's hash64
    document = models.BinaryField()  # the bytes that were hashed

    class Meta:
        indexes = [models.Index(fields=["resource", "entry"], name="values_of_resource")]
