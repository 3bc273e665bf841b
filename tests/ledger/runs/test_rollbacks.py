"""A rollback that was declared on its plan."""

import pytest

from tests.ledger.runs.test_matcher import exporter
from tests.support.records import change, commit, sha

CODE = {"repository": "github.com/acme/infra", "commit": commit("revert")}
CHANGES = [change("aws_lb.web", "update")]


@pytest.mark.parametrize(
    ("planned", "applied", "counts"),
    [
        ({"hash": sha("revert")}, {"hash": sha("revert")}, True),
        ({"changes": CHANGES}, {"changes": CHANGES}, True),
        ({"changes": CHANGES}, {"changes": []}, False),
    ],
)
def test_it_counts_once_that_plan_is_applied(ci, auditor, planned, applied, counts):
    bad = ci.record()["id"]
    ci.record(phase="plan", rollback_of=bad[:8], plan=planned, **CODE)
    assert auditor.search("is:rolled-back") == []
    apply = ci.record(plan=applied, **CODE)["id"]
    exported = exporter(auditor)
    for query, run in {"is:rolled-back": bad, "is:rollback phase:apply": apply}.items():
        assert [found["id"] for found in auditor.search(query)] == exported(query) == ([run] if counts else [])
