"""The projection of plans that may need approval."""

from django.db import models


class PendingPlan(models.Model):
    """A plan that may need approving: a plan run made it, or the gate was asked about it."""

    index = models.BigIntegerField(primary_key=True)
    at = models.DateTimeField(db_index=True)
    plan = models.UUIDField()
    plan_hash = models.TextField()
    stack = models.TextField()
    environment = models.TextField()
    commit = models.TextField()
    repository = models.TextField(default="")  # of the pull request, and empty without one
    pull_request = models.BigIntegerField(null=True)
    is_state_operation = models.BooleanField(db_default=False, default=False)  # `plan_hash` is of its arguments
    is_from_gate = models.BooleanField(db_default=False, default=False)  # else it is from a run's record
    is_wanted = models.BooleanField()  # false if it is empty, or the gate allowed it

    class Meta:
        db_table = "ledger_proposal"
        indexes = [models.Index(fields=["stack", "environment", "at"], name="plans_of_target")]
