"""Projections of runs, shaped for listing and searching. A run's own page reads its entries instead."""

from datetime import timedelta

from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex, OpClass
from django.db import models
from django.db.models.functions import Left, Lower
from django.db.models.lookups import GreaterThanOrEqual

# A B-tree cannot hold a long text, so terms are indexed by their prefixes.
TERM_PREFIX_LENGTH = 100

HAS_NON_ASCII = models.Q(words__regex=r"[^\x01-\x7f]")
# A run that lasted this long is also indexed by its end, so that a search need not reach far back for its start.
LONG_RUN = timedelta(hours=6)
IS_LONG = models.Q(GreaterThanOrEqual(models.F("finished_at") - models.F("began_at"), LONG_RUN))
IS_INCOMPLETE_APPLY = models.Q(phase="apply", status__in=["failed", "cancelled", "started"])
IS_EMPTY_PLAN = models.Q(phase="plan", status="succeeded", add=0, change=0, destroy=0)
_MOVES = models.Q(moved_from__isnull=False) | models.Q(moved_to__isnull=False)


class RunRow(models.Model):
    """infraledger.reports.history.HistoryRow, field for field, and what the query language searches."""

    first_index = models.BigIntegerField(primary_key=True)
    id = models.UUIDField(unique=True)
    began_at = models.DateTimeField()
    stack = models.TextField()
    environment = models.TextField()
    phase = models.TextField()
    status = models.TextField()
    verdict = models.TextField()
    findings = ArrayField(models.TextField())
    add = models.BigIntegerField(null=True)
    change = models.BigIntegerField(null=True)
    destroy = models.BigIntegerField(null=True)
    imported = models.BigIntegerField(null=True)
    moved = models.BigIntegerField(null=True)
    forgotten = models.BigIntegerField(null=True)
    drifted = models.BigIntegerField(null=True)
    intent = models.TextField()
    ticket = models.TextField()
    actor = models.TextField()
    approvers = ArrayField(models.TextField())
    flags = ArrayField(models.TextField())
    repository = models.TextField()
    commit = models.TextField()
    pull_requests = ArrayField(models.BigIntegerField())
    plan_hash = models.TextField()
    finished_at = models.DateTimeField(null=True)
    received_at = models.DateTimeField()
    sender = models.TextField()
    source = models.TextField()
    index = models.BigIntegerField()

    changes_something = models.BooleanField(db_default=True)  # unless its plan or result shows that it does not
    authors = ArrayField(models.TextField(), db_default=[])  # of its pull requests
    rollback_of = models.UUIDField(null=True)
    first_planned_at = models.DateTimeField(null=True)  # an apply's first plan of the same code
    state_key = models.TextField(db_default="")
    depends_on = ArrayField(models.TextField(), db_default=[])  # stacks
    reads_state = ArrayField(models.TextField(), db_default=[])  # other targets' state keys
    degraded = ArrayField(models.TextField(), db_default=[])  # its dependencies that were not healthy, each as JSON
    healthy = ArrayField(models.TextField(), db_default=[])  # the names of the dependencies that it reported healthy
    shows_serial = models.BooleanField(db_default=False)  # it recorded its state's lineage and final serial

    # Every `key:value` that the run matches, as SearchTerm ids. With them in one array on the row, PostgreSQL can
    # choose for any mix of terms between scanning the history (common terms) and the GIN index (rare ones).
    terms = ArrayField(models.BigIntegerField())
    words = models.TextField()  # what bare words search, in lower case
    resources_hash = models.BigIntegerField()  # avoids rewriting RunResource rows when only the verdict changes

    class Meta:
        indexes = [
            models.Index(fields=["began_at", "first_index"], name="run_history"),
            models.Index(fields=["stack", "environment", "began_at"], name="run_of_target"),
            models.Index(
                fields=["stack", "environment", "began_at", "first_index"],
                condition=models.Q(phase="apply", status="succeeded"),
                name="run_successful_applies",
            ),
            models.Index(
                fields=["stack", "environment", "began_at", "first_index"],
                condition=~models.Q(depends_on=[]) | ~models.Q(reads_state=[]),
                name="run_dependencies",
            ),
            models.Index(
                fields=["stack", "environment", "began_at"], condition=IS_INCOMPLETE_APPLY, name="incomplete_applies"
            ),
            models.Index(fields=["stack", "environment", "began_at"], condition=IS_EMPTY_PLAN, name="empty_plans"),
            models.Index(fields=["rollback_of"], condition=models.Q(rollback_of__isnull=False), name="run_rollbacks"),
            models.Index(
                fields=["stack", "began_at"], condition=models.Q(rollback_of__isnull=False), name="stack_rollbacks"
            ),
            models.Index(fields=["environment"], condition=~models.Q(reads_state=[]), name="run_reads_state"),
            models.Index(fields=["began_at", "first_index"], condition=HAS_NON_ASCII, name="run_beyond_ascii"),
            models.Index(fields=["finished_at"], condition=IS_LONG, name="long_runs_by_end"),
            GinIndex(fields=["terms"], name="run_terms"),
            GinIndex(OpClass("words", name="gin_trgm_ops"), name="run_words"),
        ]


class RunSummary(models.Model):
    """What summaries.py stores of a run. JSON as text, because jsonb refuses NUL and lone surrogates."""

    run = models.BigIntegerField(primary_key=True)
    document = models.TextField()


class SearchTerm(models.Model):
    """Each distinct `key:value`, so that a glob can be turned into ids."""

    id = models.BigIntegerField(primary_key=True)
    text = models.TextField(db_collation="C")

    class Meta:
        db_table = "ledger_term"
        indexes = [models.Index(Left("text", TERM_PREFIX_LENGTH), name="term_head")]


class ResourceAddress(models.Model):
    """Each distinct address. A trigram index here is a twentieth of the size of one on every change."""

    id = models.BigIntegerField(primary_key=True)
    address = models.TextField()

    class Meta:
        db_table = "ledger_resource"
        indexes = [GinIndex(OpClass(Lower("address"), name="gin_trgm_ops"), name="resource_address")]


class RunResource(models.Model):
    """What a run did to a resource: infraledger.reports.resource_changes.ResourceActivity, field for field."""

    pk = models.CompositePrimaryKey("run", "resource")
    run = models.BigIntegerField()
    resource = models.BigIntegerField()
    action = models.TextField(db_default="")
    attributes = ArrayField(models.TextField(), db_default=[])
    outcome = models.TextField(db_default="")
    drifted = ArrayField(models.TextField(), null=True)
    moved_from = models.BigIntegerField(null=True)  # a ResourceAddress id
    moved_to = models.BigIntegerField(null=True)
    imported = models.BooleanField(db_default=False)

    class Meta:
        indexes = [
            models.Index(fields=["resource", "run"], name="resource_runs"),
            models.Index(fields=["resource"], condition=_MOVES, name="resource_moves"),
            models.Index(fields=["resource", "run"], condition=models.Q(drifted__isnull=False), name="resource_drift"),
            models.Index(fields=["run"], condition=_MOVES, name="run_moves"),
        ]
