"""What is kept of posted forms. The ids are keyed hashes, and the keys to the contents are not stored."""

from django.db import models


class FormSubmission(models.Model):
    """A form that was posted, so that posting it again does nothing."""

    class State(models.TextChoices):
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"  # with a server error, before or after it took effect

    id = models.CharField(max_length=64, primary_key=True)
    state = models.CharField(max_length=10, choices=State)
    created_at = models.DateTimeField(db_index=True)
    encrypted_response = models.BinaryField(null=True)


class UnsentForm(models.Model):
    """A form that waits for its sender to sign in again."""

    id = models.CharField(max_length=64, primary_key=True)
    created_at = models.DateTimeField()
    encrypted_form = models.BinaryField()
