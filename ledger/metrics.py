"""Prometheus counters and histograms. No label may hold anything that a client chooses."""

from prometheus_client import Counter, Histogram

_SECONDS_BUCKETS = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10)

REQUESTS = Counter("infraledger_requests", "Requests that were answered.", ["route", "method", "status"])
REQUEST_SECONDS = Histogram(
    "infraledger_request_seconds", "The application's time for an answer.", ["route"], buckets=_SECONDS_BUCKETS
)
REJECTED_REQUESTS = Counter(
    "infraledger_turned_away", "Requests too slow, large or malformed to be routed.", ["status"]
)
CANCELLED_QUERIES = Counter("infraledger_cancelled_queries", "Queries that ran too long.")
APPENDED_ENTRIES = Counter("infraledger_appended_entries", "Entries that were committed.", ["kind"])
LOCK_WAIT = Histogram(
    "infraledger_lock_wait_seconds", "An append's wait for the head of the log.", buckets=_SECONDS_BUCKETS
)
LOCK_HELD = Histogram(
    "infraledger_lock_held_seconds", "An append's time from getting the lock to its commit.", buckets=_SECONDS_BUCKETS
)
GATE_RESPONSES = Counter("infraledger_gate_answers", "The gate's answers, repeats included.", ["answer", "verdict"])
DELIVERIES = Counter("infraledger_webhook_deliveries", "Deliveries to each sender.", ["sender", "outcome"])
