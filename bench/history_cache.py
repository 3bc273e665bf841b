"""Fills a data folder with history, or updates one that an earlier benchmark left. No server may be running on it.

Django's settings name one database, so each folder gets a process: `python -m bench.history_cache RUNS REAL_RUNS DAYS`.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import django

from bench.client import BenchmarkError
from bench.servers import BenchServer
from bench.workload import ERA
from infraledger_server.folder import DataFolder


def fill_both(cache: Path, small: int, large: int, *, multiply: bool) -> None:
    fill(cache / "small", small, multiply=False)
    if multiply and small == ERA <= large and not (cache / "large").exists():
        shutil.copytree(cache / "small", cache / "large", symlinks=True)
    fill(cache / "large", large, multiply=multiply)


def fill(path: Path, runs: int, *, multiply: bool, days: int = 0) -> None:
    """With `days` the runs are spread over that many, and otherwise come at a million in ten years."""
    ledger = BenchServer(DataFolder.locate(str(path)), port=0, workers=1)
    ledger.folder.prepare()
    command = [sys.executable, "-m", __name__, str(runs), str(min(runs, ERA) if multiply else runs), str(days)]
    variables = ledger.variables | {"DJANGO_SETTINGS_MODULE": "infraledger_server.settings"}
    with subprocess.Popen(command, env=variables, cwd=Path(__file__).parent.parent) as process:
        try:
            if process.wait():
                raise BenchmarkError(f"{path} could not be filled.")
        finally:
            process.terminate()


if __name__ == "__main__":
    django.setup()
    from bench import history  # it imports models, which need the setup

    sys.exit(history.main(*map(int, sys.argv[1:])))
