from django.contrib.postgres.fields import ArrayField
from django.db import models


class CommentedPullRequest(models.Model):
    """An open pull request whose comment a sender keeps. It finds those that a waiver or an approval may change."""

    sender = models.UUIDField()
    repository = models.TextField()
    number = models.BigIntegerField()
    stacks = ArrayField(models.BigIntegerField())  # a hash of each name
    carries = ArrayField(models.BigIntegerField())  # the other pull requests that its plans would ship
    paused_until = models.DateTimeField(null=True)  # while its plans are still arriving

    class Meta:
        constraints = [models.UniqueConstraint(fields=["sender", "repository", "number"], name="one_comment")]
