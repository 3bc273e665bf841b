"""How long a small call to the gate takes while the ledger does something large, and what a repeated refusal costs."""

import json
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from hashlib import sha256
from itertools import cycle, islice
from math import ceil
from statistics import median
from typing import Any

from bench import workload
from bench.client import BenchClient, BenchmarkError
from bench.servers import BenchServer
from bench.table import ResultRow, limit_row

_MAX_MS = 250
_WARM_UP = 16  # calls
_PAUSE = 0.02  # seconds between the small calls
_POLLS = 20
_SECRET = "hunter2-leaked"


def measure(ledger: BenchServer, *, changes: int, redacted: int) -> Iterator[ResultRow]:
    ledger.push_rules(workload.RULES)
    requests = _gate_requests()
    with closing(ledger.pipeline()) as small, closing(small.clone()) as other:
        for request in islice(requests, _WARM_UP):
            small.post("/api/v1/gate", request)

        def beside(what: str, work: Callable[[], object]) -> ResultRow:
            def work_until_projected() -> None:
                work()
                ledger.wait_for_projections()

            return _waits_beside(what, work_until_projected, small, requests)

        for phase, run in _large_runs(changes).items():
            body = json.dumps(run).encode()
            yield beside(f"a {changes:,}-change {phase}", lambda body=body: other.create("/api/v1/runs", body))  # type: ignore[misc]

        waiting, polls = _waiting_request(changes * 2 // 5), list[float]()

        def poll() -> None:
            polls.extend(_milliseconds(other, waiting) for _ in range(_POLLS))

        yield beside(f"a waiting gate on {changes * 2 // 5:,} changes, asked {_POLLS} times", poll)
        again, first = median(polls[1:]), polls[0]
        figures = f"{again:.1f} ms", f"{first:.1f} ms"
        yield ResultRow("That refused question again, median", *figures, again / first, "≤ 0.1×", again <= first / 10)

        confirm = _proposed_redaction(ledger, other, redacted)
        yield beside(f"a redaction of {redacted:,} runs", confirm)
        admin = ledger.admin()
        yield beside("a push of rules", lambda: admin.put("/api/v1/rules", f"{workload.RULES}\n# again".encode()))
        yield beside("`check`", lambda: ledger.command("check"))
        yield beside("`rebuild`", lambda: ledger.command("rebuild"))


def _waits_beside(what: str, work: Callable[[], object], small: BenchClient, requests: Iterator[bytes]) -> ResultRow:
    """A call that is turned away ends the benchmark."""
    with ThreadPoolExecutor(1) as pool:
        working, waits = pool.submit(work), [_milliseconds(small, next(requests))]
        while not working.done():
            time.sleep(_PAUSE)
            waits.append(_milliseconds(small, next(requests)))
        try:
            working.result()
        except subprocess.TimeoutExpired as error:
            raise BenchmarkError(str(error)) from None
    p99, longest = sorted(waits)[ceil(0.99 * len(waits)) - 1], max(waits)
    return limit_row(f"The gate beside {what}, p99 of {len(waits):,} (longest {longest:,.0f} ms)", p99, _MAX_MS, "ms")


def _milliseconds(client: BenchClient, request: bytes) -> float:
    began = time.perf_counter()
    client.post("/api/v1/gate", request)
    return 1000 * (time.perf_counter() - began)


def _gate_requests() -> Iterator[bytes]:
    """Each is about another apply, so that no response can come from a cache."""
    return (_as_gate_request(run) for run in workload.typical_runs(1) if run["phase"] == "apply")


def _as_gate_request(run: Any) -> bytes:
    begun = {name: value for name, value in run.items() if name not in ("started_at", "finished_at", "result")}
    return json.dumps(begun | {"status": "started"}).encode()


def _waiting_request(size: int) -> bytes:
    return _as_gate_request(_large_runs(size, pipeline=2)["apply"] | {"approvals": []})


def _large_runs(size: int, pipeline: int = 0) -> dict[str, Any]:
    """A plan and its apply in prod, where every control looks at them."""
    plan: Any
    plan, apply = islice((run for run in workload.typical_runs(pipeline) if run["environment"] == "prod"), 2)
    changes = [
        change | {"address": f"module.m{n}.{change['address']}", "digest": f"sha256:{sha256(b'%d' % n).hexdigest()}"}
        for n, change in enumerate(islice(cycle(plan["plan"]["changes"]), size))
    ]
    planned = {"plan": plan["plan"] | {"changes": changes}}
    outcomes = [{"address": change["address"], "outcome": "done"} for change in changes]
    applied: Any = {"status": "succeeded", "result": {"changes": outcomes}}
    return {"plan": plan | planned, "apply": apply | planned | applied}


def _proposed_redaction(ledger: BenchServer, pipeline: BenchClient, runs: int) -> Callable[[], object]:
    """Records runs that hold a secret, and returns the call that confirms its redaction."""
    leaking = (run | {"intent": f"Log in with {_SECRET}"} for run in islice(workload.typical_runs(3), runs))
    while batch := list(islice(leaking, 500)):
        pipeline.create_batch(json.dumps(batch).encode())
    ledger.wait_for_projections()
    proposal = json.dumps({"text": _SECRET, "reason": "It leaked"}).encode()
    proposed, second = json.loads(ledger.admin().send("POST", "/api/v1/redactions", proposal, 201)), ledger.admin()
    return lambda: second.create(f"/api/v1/redactions/{proposed['id']}/confirm", b"{}")
