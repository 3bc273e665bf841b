"""The page of a resource with more runs than are counted."""

import pytest

from tests.support.records import change

APP = "aws_subnet.app"


@pytest.fixture(autouse=True)
def three_runs(ci, monkeypatch):
    monkeypatch.setattr("ledger.resources.queries.MAX_COUNTED", 2)
    monkeypatch.setattr("ledger.resources.addresses._BUSY_RUNS", 2)
    for environment, actor in (("dev", "alice"), ("prod", "bob"), ("prod", "carol")):
        ci.record(environment=environment, actor=actor, plan={"changes": [change(APP, attributes=["tags"])]})


def test_one_target_among_the_newest_runs_is_not_taken_for_the_only_one(viewer):
    page = viewer.open("/resources", address=APP)
    assert "2+ runs in at least 1 stack and environment" in page.text
    assert ["network in dev" in row for row in page.rows("history")] == [False, False, True]
    assert "authorship" not in page.response.context


def test_a_chosen_target_says_who_changed_it_however_many_runs_it_has(ci, viewer):
    assert "2 runs of network in prod" in viewer.open("/resources", address=APP, environment="prod").text
    for actor, address in (("dana", APP), ("eve", "aws_vpc.main")):
        ci.record(actor=actor, plan={"changes": [change(address, attributes=["tags"])]})
    page = viewer.open("/resources", address=APP, stack="network", environment="prod")
    assert "2+ runs of network in prod" in page.text
    assert len(page.rows("history")) == 3
    assert page.rows("attributes")[0].startswith("tags dana")
