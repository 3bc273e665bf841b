"""The action's `discover` step: runs `infraledger stack discover`, and gives its targets to later jobs.

The arguments are the command that starts the client. Standard library only, on Python 3.9.
"""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

MATRIX_LIMIT = 256  # GitHub's, on the jobs of one matrix
REFUSED, UNREACHABLE = 3, 4  # the client's exit codes


def main(client: list[str]) -> int:
    since = os.environ.get("INPUT_CHANGED_SINCE", "").strip() or default_base()
    flags = [*shlex.split(os.environ.get("INPUT_ARGS", "")), *([f"--changed-since={since}"] if since else [])]
    done = subprocess.run([*client, "stack", "discover", "--json", "--expect", *flags], stdout=subprocess.PIPE)
    if done.returncode in (REFUSED, UNREACHABLE) and done.stdout:
        print("::warning title=infraledger::The ledger does not know which targets to expect. They run all the same.")
    elif done.returncode:
        return done.returncode
    matrix = json.loads(done.stdout)
    with Path(os.environ["GITHUB_OUTPUT"]).open("a") as outputs:
        for name, value in (("matrix", matrix), ("batches", list(batches(matrix["include"])))):
            print(f"{name}={json.dumps(value, separators=(',', ':'))}", file=outputs)
    return 0


def default_base() -> str | None:
    """None for a schedule or a manual start, which runs every target."""
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    if pull_request := event.get("pull_request"):
        # Once it is merged, its base branch has the change too.
        return (
            str(pull_request["base"]["sha"]) if pull_request.get("merged") else f"origin/{pull_request['base']['ref']}"
        )
    base: str | None = (event.get("merge_group") or {}).get("base_sha") or event.get("before")
    return base


def batches(targets: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """One for each wave, or several for a large one. A pull request only plans, so its waves are joined."""
    is_ordered = not os.environ.get("GITHUB_BASE_REF")
    for _, group in groupby(targets, key=lambda target: is_ordered and target["wave"]):
        wave = list(group)
        for start in range(0, len(wave), MATRIX_LIMIT):
            batch = wave[start : start + MATRIX_LIMIT]
            name = ", ".join(dict.fromkeys(target["environment"] for target in batch))
            yield {"name": name, "matrix": {"include": batch}}


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
