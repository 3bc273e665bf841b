import subprocess
import sys
from pathlib import Path

import pytest

from bench.large_plans import SHAPES, plan_of
from bench.reads import QUERIES
from infraledger.query.grammar import split_query
from infraledger.query.query_keys import KEYS
from infraledger.readers.formats import read_plan

ROOT = Path(__file__).parents[2]


def test_the_benchmark_searches_by_every_key():
    asked = {term.key for queries in QUERIES.values() for query in queries for term in split_query(query)}
    assert asked >= KEYS.keys()


@pytest.mark.slow
def test_a_tiny_benchmark_prints_every_row_and_never_touches_the_configured_database(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgresql:///real?host=/nonexistent")
    sizes = ["--posts=10", "--clients=2", "--rounds=1", "--small=60", "--large=120", "--repeats=1", "--through=api"]

    done = subprocess.run(
        [sys.executable, "-m", "bench", *sizes, "--only", "writes", "reads"],
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=300,
    )

    assert done.returncode == 0, done.stderr
    for row in (
        "Single posts",
        "Batches",
        "Storage",
        "History API",
        "A run",
        "Posting a plan on",
        "The gate on",
        *QUERIES,
    ):
        assert f"\n| {row}" in done.stdout


@pytest.mark.parametrize("shape", SHAPES)
def test_every_resource_of_the_benchmarks_plans_is_a_change_of_its_own(shape, tmp_path):
    (tmp_path / "plan.json").write_text(plan_of(30, SHAPES[shape]))
    changes = read_plan(tmp_path / "plan.json").plan.changes
    assert len({change.address for change in changes if not change.is_output}) == 30


@pytest.mark.slow
@pytest.mark.parametrize("part", ["slow-disk", "gate", "run", "plans", "serve"])
def test_a_tiny_part_prints_rows_or_says_why_not(part):
    sizes = ["--posts=10", "--clients=2", "--rounds=1", "--repeats=1", "--changes=100", "--resources=1000", "--idle=1"]
    sizes += ["--redacted=10"]

    done = subprocess.run(
        [sys.executable, "-m", "bench", *sizes, "--only", part], cwd=ROOT, capture_output=True, text=True, timeout=300
    )

    assert done.returncode == 0, done.stderr
    assert "× |" in done.stdout or f"{part} was skipped" in done.stderr
