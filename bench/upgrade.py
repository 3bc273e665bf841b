"""How soon after an upgrade the ledger records and answers at the gate, on a long history."""

import json
import shutil
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from bench import workload
from bench.client import BenchmarkError
from bench.servers import running_ledger
from bench.table import ResultRow, limit_row

_MAX_SECONDS = 30
# What the database looks like to a newer version.
_UPGRADES = {
    "new controls or tables": "version = 0, controls = 1",
    "new index keys too": "version = 0, controls = 1, index_version = 0",
}


def measure(history: Path, scratch: Path, *, runs: int, workers: int) -> Iterator[ResultRow]:
    """Works on a copy, whose rebuild is not waited for."""
    copy = shutil.copytree(history, scratch / "upgraded", symlinks=True)
    records = (run for run in workload.following_runs(datetime.now(UTC)) if run["phase"] == "apply")
    for what, change in _UPGRADES.items():
        with running_ledger(copy, workers) as ledger, ledger.database() as database:
            pipeline, browser = ledger.pipeline(), ledger.user("viewer")
            database.execute(f"UPDATE ledger_projectionversion SET {change}")
        began, record = time.perf_counter(), next(records)
        with running_ledger(copy, workers, port=ledger.port, start_seconds=3600) as ledger, closing(pipeline):
            pipeline.post("/api/v1/gate", json.dumps(record | {"status": "started"}).encode())
            pipeline.create("/api/v1/runs", json.dumps(record).encode())
            seconds = time.perf_counter() - began
            if runs > 10_000 and b"Catching up" not in ledger.signed_in(*browser).get("/"):
                raise BenchmarkError("The history does not say that it is catching up.")
        yield limit_row(
            f"An upgrade with {what} at {runs:,} runs, until a gate and a record", seconds, _MAX_SECONDS, "s"
        )
