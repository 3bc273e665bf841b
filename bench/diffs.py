"""How long the pages take to open for a plan in which every resource has values."""

import json
from collections.abc import Iterator
from contextlib import closing
from statistics import median

from bench.client import BenchClient, BenchmarkError
from bench.servers import BenchServer
from bench.table import ResultRow, limit_row
from infraledger.readers.digests import sha256
from infraledger.records.values import ValueChange, path_steps

RESOURCES = 2000
_MAX_MILLISECONDS = 300
_SETTINGS = "".join(f"setting_{number}: {number}\n" for number in range(60))


def measure(ledger: BenchServer, *, repeats: int) -> Iterator[ResultRow]:
    ledger.push_rules("[environments.prod]\napprovals = 1\nrecord_values = true\n")
    with closing(ledger.pipeline()) as pipeline, closing(ledger.viewer(in_browser=True)) as viewer:
        run = _record_plan(pipeline)
        pages = {"approval page": f"/plans/{run}", "last page of the run": f"/runs/{run}?changes={RESOURCES}"}
        for name, path in pages.items():
            if b"0.0.0.0/0" not in viewer.get(path):
                raise BenchmarkError(f"The {name} shows no diff.")
            took = median(viewer.milliseconds(path) for _ in range(repeats))
            yield limit_row(f"A diff of {RESOURCES:,} resources, {name}", took, _MAX_MILLISECONDS, "ms")


def _record_plan(pipeline: BenchClient) -> str:
    resources = [list(_values(number)) for number in range(RESOURCES)]
    changes = [
        {
            "address": values[0].address,
            "action": "create" if values[0].before is None else "update",
            "attributes": sorted({str(path_steps(value.path)[0]) for value in values}),
        }
        for values in resources
    ]
    plan = {"hash": sha256(b"plan"), "changes": changes}
    record = {"stack": "everything", "environment": "prod", "phase": "plan", "status": "succeeded", "plan": plan}
    run = str(json.loads(pipeline.send("POST", "/api/v1/runs", json.dumps(record).encode(), 201))["id"])
    documents = [value.document() for values in resources for value in values]
    pipeline.create(f"/api/v1/runs/{run}/values", json.dumps({"values": documents}).encode())
    return run


def _values(number: int) -> Iterator[ValueChange]:
    """Every other resource is created with 20 values. The rest change a set, a policy and a line of a long text."""
    address = f'module.service["{number}"].aws_instance.this'
    if number % 2:
        yield from (ValueChange(address, f"option_{option}", None, f"value-{number}-{option}") for option in range(20))
        return
    yield ValueChange(address, "ingress[0].cidr_blocks", ["10.0.0.0/8"], ["0.0.0.0/0"], {"from_port": number})
    actions = [f"s3:Action{action}" for action in range(12)]
    yield ValueChange(address, "policy.Statement[0].Action", actions[:10], actions[1:], {"Effect": "Allow"})
    yield ValueChange(address, "settings", _SETTINGS, _SETTINGS.replace(": 30", f": {number}.5"))
