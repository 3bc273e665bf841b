"""New entries enqueue updates of the comments that they may change."""

from ledger.projections.registry import Projection
from ledger.pull_requests.comment_queue import enqueue_statement, updates_for_entries

PROJECTION = Projection(job_statement=lambda entries: enqueue_statement(updates_for_entries(entries)))
