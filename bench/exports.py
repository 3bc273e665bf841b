"""What the commands that read the whole log cost, and an export of one month of it."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bench.client import BenchClient, BenchmarkError
from bench.history_cache import fill
from bench.servers import BenchServer, running_ledger
from bench.table import ResultRow, SkippedError
from bench.usage import ResourceUsage, is_measurable, usage_of

_MIN_RUNS = 50  # the cost at this size is start-up, and is subtracted from the others
_LINEAR = 1.25
_MAX_MB = 300
_BY_THE_SERVER = ("History as CSV", "CSV export", "Bundle")


def measure(cache: Path, scratch: Path, *, runs: int, workers: int) -> Iterator[ResultRow]:
    if not is_measurable():
        raise SkippedError("It reads Linux's /proc.")
    sizes = (runs, 10 * runs)
    fixed, short, long = (_usages(cache, scratch, size, workers) for size in (_MIN_RUNS, *sizes))
    for what in long:
        yield _time_row(what, fixed[what], short[what], long[what], sizes)
        yield _memory_row(what, short[what], long[what], sizes)
    before, after = (max(usage.database for usage in usages.values()) / 1e6 for usages in (short, long))
    yield _megabytes("PostgreSQL's largest process in any of these", before, after, sizes)


def _usages(cache: Path, scratch: Path, runs: int, workers: int) -> dict[str, ResourceUsage]:
    fill(path := cache / f"streams-{runs}", runs, multiply=False)
    with running_ledger(path, workers) as ledger, closing(ledger.viewer(in_browser=True)) as browser:
        return {what: usage_of(work, _postmaster(ledger)) for what, work in _work(ledger, browser, scratch).items()}


class _MonthCost(NamedTuple):
    export: ResourceUsage
    verify: ResourceUsage
    entries: int
    bodies: int
    runs: int  # of the month


def measure_month(cache: Path, scratch: Path, *, runs: int, workers: int) -> Iterator[ResultRow]:
    """One year of `runs`, against ten years at the same rate."""
    if not is_measurable():
        raise SkippedError("It reads Linux's /proc.")
    (short,) = _month_costs(cache, scratch, runs, 1, workers, [])
    long, whole = _month_costs(cache, scratch, runs, 10, workers, [], ["--whole-history"])
    before, after = (cost.bodies / cost.runs for cost in (short, long))
    yield ResultRow(
        "A month's bundle, bodies for each of its runs",
        f"{after:.1f} of ten years ({long.bodies:,}; {whole.bodies:,} with the whole history)",
        f"{before:.1f} of one year",
        after / before,
        f"≤ {_LINEAR}×",
        after <= _LINEAR * before,
    )
    for what, step in (("Exporting", "export"), ("Verifying", "verify")):
        one, ten, unlimited = (getattr(cost, step).cpu_seconds for cost in (short, long, whole))
        measured = f"{ten:.1f} s, or {(ten - one) / (long.entries - short.entries) * 1e6:.0f} µs for each older entry"
        against = f"{unlimited:.1f} s with the whole history; {one:.1f} s of one year"
        yield ResultRow(f"{what} a month of ten years, CPU", measured, against, ten / unlimited, "none", None)


def _month_costs(
    cache: Path, scratch: Path, runs: int, years: int, workers: int, *flags: list[str]
) -> list[_MonthCost]:
    fill(path := cache / f"month-{runs}-{years}", runs * years, multiply=False, days=365 * years)
    with running_ledger(path, workers) as ledger:
        run = partial(_run, ledger, ledger.token_of("auditor"), "infraledger")
        return [_month_cost(ledger, run, str(scratch / "month.zip"), given) for given in flags]


def _month_cost(ledger: BenchServer, run: Callable[..., str], bundle: str, flags: list[str]) -> _MonthCost:
    key, postmaster, printed = ledger.command("key", "show"), _postmaster(ledger), []
    export = usage_of(lambda: run("export", "--since", "60d", "--until", "30d", *flags, "-o", bundle), postmaster)
    verify = usage_of(lambda: printed.append(run("verify", bundle, "--key", key, "--json")), postmaster)
    result = json.loads(printed[0])
    return _MonthCost(export, verify, result["checkpoint"]["size"], result["bodies"], result["rows"]["runs"])


def _postmaster(ledger: BenchServer) -> int:
    return int((ledger.folder.postgres / "postmaster.pid").read_text().split()[0])


def _run(ledger: BenchServer, token: str, *command: str) -> str:
    variables = ledger.variables | {"INFRALEDGER_URL": f"http://127.0.0.1:{ledger.port}", "INFRALEDGER_TOKEN": token}
    done = subprocess.run([sys.executable, "-m", *command], env=variables, capture_output=True, text=True)
    if done.returncode:
        raise BenchmarkError(
            f"{' '.join(command)} exited {done.returncode}: {done.stdout[-1000:]}{done.stderr[-1000:]}"
        )
    return done.stdout


def _work(ledger: BenchServer, browser: BenchClient, scratch: Path) -> Mapping[str, Callable[[], object]]:
    key, bundle = ledger.command("key", "show"), str(scratch / "bundle.zip")
    run = partial(_run, ledger, ledger.token_of("auditor"))
    return {
        "History as CSV": lambda: browser.get("/runs.csv"),
        "CSV export": lambda: run("infraledger", "export", "-o", str(scratch / "runs.csv")),
        "Bundle": lambda: run("infraledger", "export", "-o", bundle),
        "`verify`": lambda: run("infraledger", "verify", bundle, "--key", key),
        "`check`": lambda: run("infraledger_server", "check"),
        "`rebuild`": lambda: run("infraledger_server", "rebuild"),
    }


def _time_row(
    what: str, fixed: ResourceUsage, short: ResourceUsage, long: ResourceUsage, sizes: tuple[int, int]
) -> ResultRow:
    before, after = (
        max(usage.cpu_seconds - fixed.cpu_seconds, 0.01) / (runs - _MIN_RUNS) * 1000
        for usage, runs in zip((short, long), sizes, strict=True)
    )
    measured, against = f"{after:.2f} ms at {sizes[1]:,} ({long.seconds:.1f} s)", f"{before:.2f} ms at {sizes[0]:,}"
    return ResultRow(
        f"{what}, CPU for each run", measured, against, after / before, f"≤ {_LINEAR}×", after <= _LINEAR * before
    )


def _memory_row(what: str, short: ResourceUsage, long: ResourceUsage, sizes: tuple[int, int]) -> ResultRow:
    before, after = (max(usage.command, usage.server * (what in _BY_THE_SERVER)) / 1e6 for usage in (short, long))
    return _megabytes(f"{what}, largest process", before, after, sizes)


def _megabytes(what: str, before: float, after: float, sizes: tuple[int, int]) -> ResultRow:
    measured, against = f"{after:.0f} MB at {sizes[1]:,}", f"{before:.0f} MB at {sizes[0]:,}"
    return ResultRow(what, measured, against, after / before, f"< {_MAX_MB} MB", after < _MAX_MB)
