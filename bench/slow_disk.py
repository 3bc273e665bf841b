"""Single posts where every flush takes 5 ms: PostgreSQL's for both servers, and the ledger's own checkpoint file's."""

import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from bench import workload
from bench.client import BenchmarkError
from bench.servers import BenchServer, running_baseline
from bench.table import ResultRow, SkippedError
from bench.writes import SINGLES_TARGET, LoadGenerator, rate_row
from infraledger_server.postgres import binaries

_FLUSH_MS = 5


@contextmanager
def slowed() -> Iterator[dict[str, str]]:
    """Yields the variables that put a server on the slow disk."""
    with TemporaryDirectory(prefix="infraledger-bench-") as name:
        folder = Path(name)
        folder.chmod(0o755)  # PostgreSQL may run under another account
        library = _build(folder / "slow_flush.so")
        yield {"LD_PRELOAD": str(library), binaries.BIN_VARIABLE: str(_postgres_with(library))}


def measure(ledger: BenchServer, *, posts: int, clients: int, rounds: int) -> Iterator[ResultRow]:
    _require_slow_commits(ledger)
    ledger.push_rules(workload.RULES)
    with running_baseline(ledger) as baseline:
        writer = LoadGenerator(ledger, baseline, clients)
        writer.singles(8 * clients)  # opens every thread's connection to the database
        plain, single = map(median, zip(*(writer.singles(posts) for _ in range(rounds)), strict=True))
    yield rate_row(f"Single posts, {clients} clients, {_FLUSH_MS} ms commits", single, plain, least=SINGLES_TARGET)


def _build(library: Path) -> Path:
    if sys.platform != "linux" or not (compiler := shutil.which("cc")):
        raise SkippedError("Slowing the disk needs Linux and a C compiler named cc.")
    source = Path(__file__).with_name("slow_flush.c")
    command = [compiler, "-shared", "-fPIC", f"-DFLUSH_MS={_FLUSH_MS}", "-o", str(library), str(source)]
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        raise SkippedError(f"cc could not build {source.name}: {done.stderr.strip()}")
    library.chmod(0o755)
    return library


def _postgres_with(library: Path) -> Path:
    """The server hands PostgreSQL none of its variables, so a script stands in for the program."""
    real, programs = binaries.find().folder.resolve(), library.with_name("bin")
    programs.mkdir()
    library.with_name("share").symlink_to(real.with_name("share"))
    (programs / "initdb").symlink_to(real / "initdb")
    preloaded = shlex.join(["env", f"LD_PRELOAD={library}", str(real / "postgres")])
    (programs / "postgres").write_text(f'#!/bin/sh\nexec {preloaded} "$@"\n')
    for path in (programs, programs / "postgres"):
        path.chmod(0o755)
    return programs


def _require_slow_commits(ledger: BenchServer) -> None:
    """A library that cannot be preloaded is passed over with no more than a warning."""
    with ledger.database() as database:
        database.execute("CREATE TABLE bench_probe ()")
        for _ in range(20):
            began = time.perf_counter()
            database.execute("INSERT INTO bench_probe DEFAULT VALUES")
            if (took := 1000 * (time.perf_counter() - began)) < _FLUSH_MS:
                raise BenchmarkError(f"The disk was not slowed: a commit took {took:.1f} ms.")
