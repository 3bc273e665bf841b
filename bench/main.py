"""Runs the benchmark's parts, which `--only` names, and prints their table."""

import signal
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import (
    ara,
    contention,
    diffs,
    exports,
    history_growth,
    large_plans,
    reads,
    rollouts,
    run_overhead,
    serve_startup,
    slow_disk,
    upgrade,
    writes,
)
from bench.client import BenchmarkError
from bench.history_cache import fill, fill_both
from bench.servers import running_ledger
from bench.table import ResultRow, SkippedError, markdown
from bench.workload import ERA
from infraledger.records import limits


def _writes(options: Namespace, scratch: Path) -> Iterator[ResultRow]:
    with running_ledger(scratch / "ledger", options.workers) as ledger:
        yield from writes.measure(ledger, posts=options.posts, clients=options.clients, rounds=options.rounds)


def _slow_disk(options: Namespace, scratch: Path) -> Iterator[ResultRow]:
    with slow_disk.slowed() as settings, running_ledger(scratch / "ledger", options.workers, settings) as ledger:
        yield from slow_disk.measure(ledger, posts=options.posts, clients=options.clients, rounds=options.rounds)


def _ara(options: Namespace, scratch: Path) -> Iterator[ResultRow]:
    peer = ara.Ara(options.ara, home=scratch)
    peer.install()
    with running_ledger(scratch / "ledger", options.workers) as ledger:
        yield from ara.measure(ledger, peer, posts=options.posts, clients=options.clients, rounds=options.rounds)


def _gate(options: Namespace, scratch: Path) -> Iterator[ResultRow]:
    with running_ledger(scratch / "ledger", options.workers) as ledger:
        yield from contention.measure(ledger, changes=options.changes, redacted=options.redacted)


def _run(options: Namespace, scratch: Path) -> Iterator[ResultRow]:
    with running_ledger(scratch / "ledger", options.workers) as ledger:
        yield from run_overhead.measure(ledger, scratch, repeats=options.repeats)


def _plans(options: Namespace, scratch: Path) -> Iterator[ResultRow]:
    return large_plans.measure(scratch, resources=options.resources, rounds=options.rounds)


def _diffs(options: Namespace, scratch: Path) -> Iterator[ResultRow]:
    with running_ledger(scratch / "ledger", options.workers) as ledger:
        yield from diffs.measure(ledger, repeats=options.repeats)


def _rollouts(options: Namespace, scratch: Path) -> Iterator[ResultRow]:
    with running_ledger(scratch / "ledger", options.workers) as ledger:
        yield from rollouts.measure(ledger, repeats=options.repeats)


def _serve(options: Namespace, scratch: Path) -> Iterator[ResultRow]:
    return serve_startup.measure(scratch, workers=options.workers, idle_seconds=options.idle)


def _reads(options: Namespace, scratch: Path) -> Iterator[ResultRow]:
    cache = options.keep or scratch
    fill_both(cache, options.small, options.large, multiply=options.fill == "multiply")
    with (
        running_ledger(cache / "small", options.workers) as small,
        running_ledger(cache / "large", options.workers) as large,
    ):
        yield from reads.measure(small, large, repeats=options.repeats, pages=options.through == "pages")
        with running_ledger(scratch / "empty", options.workers) as empty:
            yield from history_growth.measure(empty, large, runs=15 * options.repeats)


def _streams(options: Namespace, scratch: Path) -> Iterator[ResultRow]:
    return exports.measure(options.keep or scratch, scratch, runs=options.streamed, workers=options.workers)


def _upgrade(options: Namespace, scratch: Path) -> Iterator[ResultRow]:
    runs = 10 * options.streamed
    fill(history := (options.keep or scratch) / f"streams-{runs}", runs, multiply=False)
    return upgrade.measure(history, scratch, runs=runs, workers=options.workers)


def _month(options: Namespace, scratch: Path) -> Iterator[ResultRow]:
    return exports.measure_month(options.keep or scratch, scratch, runs=options.streamed, workers=options.workers)


PARTS: dict[str, Callable[[Namespace, Path], Iterator[ResultRow]]] = {
    "writes": _writes,
    "slow-disk": _slow_disk,
    "ara": _ara,
    "gate": _gate,
    "run": _run,
    "plans": _plans,
    "diffs": _diffs,
    "rollouts": _rollouts,
    "serve": _serve,
    "reads": _reads,
    "streams": _streams,
    "month": _month,
    "upgrade": _upgrade,
}


def main() -> int:
    options = _options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped on the way out
    failed: list[str] = []
    try:
        print(markdown(_rows(options, failed)))
    except KeyboardInterrupt:
        return 130
    return 1 if failed else 0


def _rows(options: Namespace, failed: list[str]) -> Iterator[ResultRow]:
    """A part that fails does not take the other parts' figures with it."""
    for name in dict.fromkeys(options.only):
        try:
            with TemporaryDirectory(prefix="infraledger-bench-") as scratch:
                yield from PARTS[name](options, Path(scratch))
        except SkippedError as reason:
            print(f"bench: {name} was skipped. {reason}", file=sys.stderr)
        except BenchmarkError as failure:
            print(f"bench: {name} failed. {failure}", file=sys.stderr)
            failed.append(name)


def _options() -> Namespace:
    parser = ArgumentParser(prog="scripts/bench", description="Measure the product, and print a Markdown table.")
    parser.add_argument(
        "--only", nargs="+", choices=PARTS, default=PARTS, metavar="PART", help=f"any of: {', '.join(PARTS)}"
    )
    for flag, default, meaning in (
        ("--workers", 2, "web workers of each server"),
        ("--clients", 16, "clients that post single records at once"),
        ("--posts", 2000, "records in a round of each kind of write"),
        ("--rounds", 3, "rounds of writes, whose median is shown"),
        ("--small", ERA, "runs in the small history"),
        ("--large", 1_000_000, "runs in the large history"),
        (
            "--streamed",
            1000,
            "runs in the short history of `streams` and `month`; the long one and `upgrade` have ten times as many",
        ),
        ("--repeats", 20, "times that each read is made, and that `run` is started"),
        ("--changes", limits.CHANGES, "changes in the run that is recorded beside the gate"),
        ("--redacted", 5000, "runs that are redacted beside the gate"),
        ("--resources", 20_000, "resources in the larger plan; the smaller has a tenth"),
        ("--idle", 60, "seconds for which the idle server is watched"),
    ):
        parser.add_argument(flag, type=_count, default=default, metavar="N", help=f"{meaning} (default: {default:,})")
    parser.add_argument(
        "--fill",
        choices=("multiply", "append"),
        default="multiply",
        help=f"append {ERA:,} runs of the large history and copy their projections (the default), or append every run",
    )
    parser.add_argument("--through", choices=("pages", "api"), default="pages", help="how to read (default: pages)")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the histories here, and use them again")
    parser.add_argument(
        "--ara",
        type=Path,
        default=Path.home() / ".cache" / "infraledger-bench" / "ara",
        metavar="DIR",
        help="ARA's virtual environment, made if it is missing (default: ~/.cache/infraledger-bench/ara)",
    )
    options = parser.parse_args()
    if options.fill == "multiply" and options.large > ERA and options.large % ERA:
        parser.error(f"--large must be a multiple of {ERA:,}, unless --fill is append")
    if min(options.small, options.large) < 50:
        parser.error("a history needs at least 50 runs, to fill a page")
    if options.resources < 1000:
        parser.error("--resources must be at least 1,000, or the smaller plan's memory cannot be measured")
    if options.streamed < 200:
        parser.error("--streamed must be at least 200, or start-up is all that is measured")
    return options


def _count(text: str) -> int:
    digits = text.replace(",", "").replace("_", "")
    if not digits.isdecimal() or int(digits) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(digits)
