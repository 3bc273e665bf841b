"""The index of entries, and assessments' dependencies on it. infraledger/engine/entry_store.py explains the idea."""

from django.contrib.postgres.fields import ArrayField
from django.db import models


class EntryIndex(models.Model):
    """An entry under one of its index keys, at a time."""

    pk = models.CompositePrimaryKey("key", "at", "index")
    key = models.BigIntegerField()
    at = models.DateTimeField()
    index = models.BigIntegerField()

    class Meta:
        indexes = [models.Index(fields=["index"], name="keys_of_entry")]


class AssessmentDependency(models.Model):
    """An assessment read this span of time under this key, so a new entry there invalidates it."""

    # `until` comes second so that an entry that arrives in order skips every dependency on the past.
    pk = models.CompositePrimaryKey("key", "until", "since", "owner")
    key = models.BigIntegerField()
    until = models.DateTimeField()
    since = models.DateTimeField()
    owner = models.UUIDField()
    of = models.SmallIntegerField()  # the code of the owner's registry.SubjectType

    class Meta:
        db_table = "ledger_watch"


class ProjectionState(models.Model):
    """How far the projections have got, and which version of the code keeps them. One row."""

    version = models.IntegerField(primary_key=True)
    size = models.BigIntegerField(db_default=0)  # the cursor: the projections show the log's first `size` entries
    index_version = models.IntegerField(db_default=0)
    is_indexing = models.BooleanField(db_default=False)  # some entries still lack that version's keys
    # Counts redactions and repairs of the index, after which cached entries and look-ups are dropped.
    rewrites = models.IntegerField(db_default=0)
    is_upgrading = models.BooleanField(db_default=False)  # some rows are still as an earlier version made them
    rebuild_step = models.BigIntegerField(null=True)  # set while a rebuild is under way
    rebuild_xid = models.BigIntegerField(null=True)  # the transaction that began it

    controls = models.IntegerField(db_default=1)  # the version of the controls that judged the runs
    # How many the last change of that version altered. None if there were no earlier verdicts to compare with.
    verdicts_changed = models.IntegerField(null=True)
    findings_added = ArrayField(models.UUIDField(), db_default=[])  # recent ones from that change, which raise no alert

    class Meta:
        db_table = "ledger_projectionversion"


class Rebuild(models.Model):
    """The rebuild that is under way. At most one row, which is never updated: see ledger/integrity/rebuild.py."""

    size = models.BigIntegerField(primary_key=True)  # of the log when it began
