"""What posting and the gate cost on the large history, against an empty one."""

import json
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from itertools import islice
from statistics import median

from bench import workload
from bench.client import BenchClient
from bench.servers import BenchServer
from bench.table import ResultRow
from infraledger.records.json_documents import JsonObject

_MAX_RATIO = 1.5
_WARM_UP = 12  # runs
_PLAN, _APPLY, _GATE = "Posting a plan", "Posting an apply", "The gate"
_POSTING = (BenchClient.create, "/api/v1/runs")
_SENDING = {_PLAN: _POSTING, _APPLY: _POSTING, _GATE: (BenchClient.post, "/api/v1/gate")}


def measure(empty: BenchServer, large: BenchServer, *, runs: int) -> Iterator[ResultRow]:
    """One client sends each request to both in turn. The runs stay in the large history."""
    empty.push_rules(workload.RULES)
    times: dict[tuple[str, int], list[float]] = defaultdict(list)
    with closing(empty.pipeline()) as one, closing(large.pipeline()) as other:
        for number, run in enumerate(islice(workload.following_runs(datetime.now(UTC)), _WARM_UP + runs)):
            for what, record in _requests(run):
                (send, path), body = _SENDING[what], json.dumps(record).encode()
                for side, client in enumerate((one, other)):
                    began = time.perf_counter()
                    send(client, path, body)
                    if number >= _WARM_UP:
                        times[what, side].append(1000 * (time.perf_counter() - began))
    for what in _SENDING:
        before, after = median(times[what, 0]), median(times[what, 1])
        figures, ratio = (f"{after:.1f} ms", f"{before:.1f} ms"), after / before
        yield ResultRow(
            f"{what} on the large history, median", *figures, ratio, f"≤ {_MAX_RATIO}× empty", ratio <= _MAX_RATIO
        )


def _requests(run: JsonObject) -> Iterator[tuple[str, JsonObject]]:
    if run["phase"] == "apply":
        begun = {name: value for name, value in run.items() if name not in ("started_at", "finished_at", "result")}
        yield _GATE, begun | {"status": "started"}
    now = datetime.now(UTC).isoformat()
    yield _APPLY if run["phase"] == "apply" else _PLAN, run | {"started_at": now, "finished_at": now}
