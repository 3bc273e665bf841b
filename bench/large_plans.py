"""What reading a large plan costs against `json.load`, on plans made by repeating a sample's resources.

Each reading has its own process, so that its peak memory can be measured: `python -m bench.large_plans WAY FILE`.
"""

import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

from bench.client import BenchmarkError
from bench.table import ResultRow, SkippedError, ratio_row
from infraledger.client.value_delivery import values_request
from infraledger.readers.formats import read_plan
from infraledger.records.plans import Plan

_SAMPLES = Path(__file__).parent.parent / "tests" / "samples"
# Every resource changes, which is the most work for the reader. The AWS ones are created, replaced and destroyed.
SHAPES = {
    "AWS": ("plan-aws-create.tofu", "plan-aws-db-replace.tofu", "plan-aws-db-destroy.tofu"),
    "minimal": ("plan-create.tofu", "plan-update.tofu"),
}
_LINEAR = 1.25
_LISTS = (
    ("resource_changes",),
    ("planned_values", "root_module", "resources"),
    ("prior_state", "values", "root_module", "resources"),
)


def plan_of(resources: int, samples: Sequence[str]) -> str:
    plans = [json.loads((_SAMPLES / name / "plan.json").read_text()) for name in samples]
    changes = [(plan, resource) for plan in plans for resource in plan["resource_changes"]]
    originals = [
        (plan, resource["address"]) for plan, resource in changes if resource["change"]["actions"] != ["no-op"]
    ]
    chosen = list(enumerate(islice(cycle(originals), resources)))
    copies = [
        [
            resource | {"address": f"{address}_{number}", "name": f"{resource['name']}_{number}"}
            for number, (plan, address) in chosen
            for resource in _list_at(plan, path)
            if resource["address"] == address
        ]
        for path in _LISTS
    ]
    for path, made in zip(_LISTS, copies, strict=True):
        _list_at(plans[0], path)[:] = made
    return json.dumps(plans[0], separators=(",", ":"))


def with_distinct_names(plan: str) -> str:
    """Hiding looks at each distinct text once, so each resource gets names, ARNs and secrets of its own."""
    document = json.loads(plan)
    for number, resource in enumerate(document["resource_changes"]):
        resource["change"] = json.loads(re.sub(r"acme|CANARY", rf"\g<0>{number}", json.dumps(resource["change"])))
    return json.dumps(document, separators=(",", ":"))


def _list_at(document: dict[str, Any], path: Sequence[str]) -> list[dict[str, Any]]:
    for name in path[:-1]:
        document = document.setdefault(name, {})
    return document.setdefault(path[-1], [])  # type: ignore[no-any-return]


class ReadCost(NamedTuple):
    seconds: float
    megabytes: float


def measure(scratch: Path, *, resources: int, rounds: int) -> Iterator[ResultRow]:
    if sys.platform != "linux":
        raise SkippedError("It needs Linux's /proc.")
    for shape, samples in SHAPES.items():
        per_resource = []
        for size in (resources // 10, resources):
            (path := scratch / "plan.json").write_text(plan_of(size, samples))
            ours, plain = _costs(path, rounds)
            what = f"Reading a plan of {size:,} {shape} resources"
            yield ratio_row(f"{what}, time", 1000 * ours.seconds, 1000 * plain.seconds, "ms", 5, "json.load")
            yield ratio_row(f"{what}, memory", ours.megabytes, plain.megabytes, "MB", 2, "json.load")
            per_resource.append(1e6 * ours.seconds / size)
        yield ratio_row(
            f"The same, time for one of {resources:,}",
            per_resource[1],
            per_resource[0],
            "µs",
            _LINEAR,
            "the smaller plan",
        )
        path.write_text(with_distinct_names(plan_of(resources // 10, samples)))
        with_values, without = _costs(path, rounds, ("values", "ours"))
        what = f"Reading a plan of {resources // 10:,} {shape} resources with its values"
        yield ratio_row(what, 1000 * with_values.seconds, 1000 * without.seconds, "ms", 2, "without")


def _costs(path: Path, rounds: int, ways: tuple[str, str] = ("ours", "plain")) -> tuple[ReadCost, ReadCost]:
    """The ways take turns, and the quickest round of each counts."""
    first, second = zip(*([_cost(way, path) for way in ways] for _ in range(rounds)), strict=True)
    return min(first), min(second)


def _cost(way: str, path: Path) -> ReadCost:
    command = [sys.executable, "-m", __name__, way, str(path)]
    done = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True)
    if done.returncode:
        raise BenchmarkError(f"The plan was not read: {done.stderr[-2000:]}")
    return ReadCost(*json.loads(done.stdout))


def _read_here(way: str, path: Path) -> ReadCost:
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, began = _peak_megabytes(), time.process_time()
    if way == "ours":
        read_plan(path)
    elif way == "values":
        values_request(read_plan(path).plan or Plan())
    else:
        with path.open() as file:
            json.load(file)
    return ReadCost(time.process_time() - began, _peak_megabytes() - before)


def _peak_megabytes() -> float:
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


if __name__ == "__main__":
    print(json.dumps(_read_here(sys.argv[1], Path(sys.argv[2]))))
