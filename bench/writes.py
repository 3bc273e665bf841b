"""What recording costs, against the baseline."""

import json
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from statistics import median

from bench import workload
from bench.client import BenchClient
from bench.servers import BenchServer, running_baseline
from bench.table import ResultRow, limit_row, ratio_row
from infraledger.records.json_documents import JsonObject

_STORAGE = """
    SELECT sum(pg_total_relation_size(oid)) / (SELECT count(*) FROM ledger_runrow) FROM pg_class
    WHERE relkind = 'r' AND relname ~ '^(log|ledger)_'
"""
SINGLES_TARGET = 0.5
_STORAGE_TARGET = 8000
_BATCH_SIZE = 500
_BATCH_CLIENTS = 2

Send = Callable[[BenchClient, bytes], None]


def measure(ledger: BenchServer, *, posts: int, clients: int, rounds: int) -> Iterator[ResultRow]:
    """The three kinds of write take turns, so that a noisy moment does not fall on one of them alone."""
    ledger.push_rules(workload.RULES)
    with running_baseline(ledger) as baseline:
        writer, monitor = LoadGenerator(ledger, baseline, clients), ledger.admin()
        writer.singles(8 * clients)  # opens every thread's connection to the database

        def one_round() -> tuple[float, ...]:
            before = _lock_seconds(monitor)
            singles, between = writer.singles(posts), _lock_seconds(monitor)
            batched, after = writer.batches(posts), _lock_seconds(monitor)
            return *singles, batched, (between - before) / posts, (after - between) / posts

        plain, single, batched, *held = map(median, zip(*(one_round() for _ in range(rounds)), strict=True))
    yield rate_row(f"Single posts, {clients} clients", single, plain, least=SINGLES_TARGET)
    yield rate_row(f"Batches of {_BATCH_SIZE}, {_BATCH_CLIENTS} clients", batched, plain, least=1)
    for what, seconds in zip(("single posts", "batches"), held, strict=True):
        yield limit_row(
            f"Under the lock for a run, {what} (at most {1 / seconds:,.0f} runs/s)", 1000 * seconds, 0.3, "ms"
        )
    yield _storage_row(ledger)
    yield from _one_commit_rows(ledger, min(posts, 400))


def _lock_seconds(monitor: BenchClient) -> float:
    return float(re.findall(rb"infraledger_lock_held_seconds_sum (\S+)", monitor.get("/metrics"))[0])


def _one_commit_rows(ledger: BenchServer, runs: int) -> Iterator[ResultRow]:
    """One target's plans and applies of the same commit, as from a job that runs every night."""
    with closing(ledger.pipeline()) as pipeline:

        def seconds(count: int, *, with_times: bool) -> float:
            records = workload.runs_of_one_commit(f"one-commit-{count}-{with_times}", count, with_times=with_times)
            body, began = json.dumps(records).encode(), time.perf_counter()
            pipeline.create_batch(body)
            ledger.wait_for_projections()
            return time.perf_counter() - began

        for with_times in (True, False):
            few, many = (1000 * seconds(count, with_times=with_times) / count for count in (runs // 4, runs))
            what = f"{runs} runs at one commit{'' if with_times else ', with no times'}, for each"
            yield ratio_row(what, many, few, "ms", 1.25, f"{runs // 4} runs")


class LoadGenerator:
    """Returns rates in runs per second. The clock starts once the bodies are made, and ends when all are projected."""

    def __init__(self, ledger: BenchServer, baseline: BenchClient, clients: int) -> None:
        self._pipeline, self._baseline, self._finish = ledger.pipeline(), baseline, ledger.wait_for_projections
        self._records = [workload.typical_runs(number) for number in range(max(clients, _BATCH_CLIENTS))]
        self._clients = clients

    def singles(self, posts: int) -> tuple[float, float]:
        """The baseline's rate and the ledger's, for the same records."""
        shares = [list(islice(records, max(posts // self._clients, 1))) for records in self._records[: self._clients]]
        plain = [[json.dumps({"document": record}).encode() for record in share] for share in shares]
        single = [[json.dumps(record).encode() for record in share] for share in shares]
        runs = sum(map(len, shares))
        return (
            runs / _seconds(self._baseline, plain, lambda to, body: to.create("/records", body)),
            runs / _seconds(self._pipeline, single, lambda to, body: to.create("/api/v1/runs", body), self._finish),
        )

    def batches(self, posts: int) -> float:
        per_client = max(posts // _BATCH_CLIENTS, 1)
        shares = [list(_batch_bodies(islice(records, per_client))) for records in self._records[:_BATCH_CLIENTS]]
        return per_client * _BATCH_CLIENTS / _seconds(self._pipeline, shares, BenchClient.create_batch, self._finish)


def rate_row(what: str, rate: float, baseline: float, *, least: float) -> ResultRow:
    ratio = rate / baseline
    return ResultRow(
        what, f"{rate:,.0f} runs/s", f"{baseline:,.0f} runs/s", ratio, f"≥ {least}× baseline", ratio >= least
    )


def _batch_bodies(records: Iterable[JsonObject]) -> Iterator[bytes]:
    remaining = iter(records)
    while batch := list(islice(remaining, _BATCH_SIZE)):
        yield json.dumps(batch).encode()


def _seconds(
    server: BenchClient, shares: Sequence[Sequence[bytes]], send: Send, finish: Callable[[], None] = lambda: None
) -> float:
    def send_share(share: Sequence[bytes]) -> None:
        with closing(server.clone()) as client:
            for body in share:
                send(client, body)

    began = time.perf_counter()
    with ThreadPoolExecutor(len(shares)) as pool:
        list(pool.map(send_share, shares))
    finish()
    return time.perf_counter() - began


def _storage_row(ledger: BenchServer) -> ResultRow:
    with ledger.database() as database:
        database.execute("VACUUM")
        [(stored,)] = database.execute(_STORAGE)
    sent = sum(len(json.dumps(record)) for record in islice(workload.typical_runs(0), 600)) / 600
    sizes = f"{stored / 1000:.1f} KB", f"{sent / 1000:.1f} KB sent"
    return ResultRow(
        "Storage for a run, with indexes", *sizes, float(stored) / sent, "< 8 KB", stored < _STORAGE_TARGET
    )
