from argparse import Namespace

import pytest

from infraledger.records.parser import load
from infraledger.records.runs import Run
from infraledger.runner.job_summary import recorded_message
from tests.support.records import change, run

TAGS = change("aws_instance.app", attributes=["tags"])


@pytest.mark.parametrize(
    ("fields", "ending"),
    [
        ({"plan": {"changes": []}}, ", which found no drift"),
        ({"plan": {"changes": [TAGS], "volatile": ["aws_instance.tags"]}}, ", which found no drift"),
        ({"plan": {"changes": [TAGS], "drift": [TAGS, change()]}}, ", which found differences in 2 resources"),
        ({"plan": {"counts": {"change": 3}}}, ", which found differences"),
        ({}, ", whose result was not read"),
        ({"status": "failed"}, " as failed"),
    ],
)
def test_a_drift_check_says_what_it_found(fields, ending):
    record = load(Run, run(phase="drift", **fields))

    assert recorded_message(record, Namespace(stack="network")) == f"Recorded the drift check{ending}"
