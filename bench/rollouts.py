"""How long the pages take to open for one pull request that changes hundreds of stacks in three environments."""

import json
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from statistics import median

from bench.client import BenchClient, BenchmarkError
from bench.servers import BenchServer
from bench.table import ResultRow, limit_row
from bench.workload import ENVIRONMENTS
from infraledger.readers.digests import sha256
from infraledger.records.json_documents import JsonObject
from infraledger.reports.rollout_runs import rollout_id

STACKS = 300
_MAX_MILLISECONDS = 300
_BATCH = 100
_REPOSITORY, _NUMBER = "git.example.com/acme/infra", 412
_RULES = '[environments.dev]\n[environments.staging]\n[environments.prod]\napprovals = 1\npromote_from = "staging"\n'


def measure(ledger: BenchServer, *, repeats: int) -> Iterator[ResultRow]:
    """First with every target planned on the pull request, then with it merged and applied everywhere but prod."""
    ledger.push_rules(_RULES)
    page = f"/rollouts/{rollout_id(_REPOSITORY, _NUMBER)}"
    after_merge = [("plan", environment) for environment in ENVIRONMENTS] + [
        ("apply", name) for name in ENVIRONMENTS[:-1]
    ]
    merged_at = datetime.now(UTC) + timedelta(seconds=1)
    stages = (
        ("planned", None, after_merge[: len(ENVIRONMENTS)], {"its page": page}),
        ("partly applied", merged_at, after_merge, {"its page": page, "the list": "/rollouts", "stacks": "/stacks"}),
    )
    with closing(ledger.pipeline()) as pipeline, closing(ledger.viewer(in_browser=True)) as viewer:
        for stage, merged, steps, paths in stages:
            for phase, environment in steps:
                _record(pipeline, [_run(number, environment, phase, merged) for number in range(STACKS)])
            if f"same on {STACKS} stacks".encode() not in viewer.get(page):
                raise BenchmarkError("The rollout's page does not group its changes.")
            for name, path in paths.items():
                took = median(viewer.milliseconds(path) for _ in range(repeats))
                what = f"A rollout of {STACKS} stacks in three environments, {stage}: {name}"
                yield limit_row(what, took, _MAX_MILLISECONDS, "ms")


def _record(pipeline: BenchClient, runs: list[JsonObject]) -> None:
    for start in range(0, len(runs), _BATCH):
        pipeline.create_batch(json.dumps(runs[start : start + _BATCH]).encode())


def _run(number: int, environment: str, phase: str, merged_at: datetime | None) -> JsonObject:
    """Five changes are alike everywhere. Every tenth stack has one of its own, and every hundredth fails a policy."""
    stack, head = f"service-{number:03}", sha256(b"head")[-40:]
    addresses = [f"module.logs.aws_cloudwatch_log_group.part_{part}" for part in range(5)]
    addresses += [f"aws_sqs_queue.queue_{number}"] * (number % 10 == 0)
    pull_request: JsonObject = {
        "number": _NUMBER,
        "title": "Bump the logs module",
        "author": "alice",
        "head_commit": head,
    }
    return {
        "key": f"{phase} {bool(merged_at)}",
        "stack": stack,
        "environment": environment,
        "phase": phase,
        "status": "succeeded",
        "repository": _REPOSITORY,
        "commit": sha256(b"merge")[-40:] if merged_at else head,
        "pull_requests": [pull_request | {"merged_at": merged_at.isoformat() if merged_at else None}],
        "policy_results": [
            {"engine": "conftest", "policy": "tags", "outcome": "fail" if number % 100 == 0 else "pass"}
        ],
        "plan": {
            "hash": sha256(f"{stack} {environment} {merged_at}".encode()),
            "changes_hash": sha256(f"{stack} {environment}".encode()),
            "changes": [{"address": address, "action": "update", "attributes": ["tags"]} for address in addresses],
        },
    }
