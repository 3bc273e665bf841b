import re
from datetime import timedelta
from pathlib import Path

import pytest

from ledger.investigation.ranking import POINTS, Reason, Scored, why_first
from tests.support.records import change, failure, waiver

HALF_DONE = {"changes": [{"address": "aws_subnet.app", "outcome": "done"}], "errors": ["Quota"]}
SIGNS = {
    "Destructive: it destroyed or replaced 1 resource": {"plan": {"changes": [change(action="replace")]}},
    "Failed part-way": {"status": "failed", "result": HALF_DONE},
    "Cancelled part-way": {"status": "cancelled", "result": HALF_DONE},
    "Waived": {"policy_results": [failure()], "waivers": [waiver()]},
    "Break-glass": {"break_glass": {"reason": "Checkout is down"}},
    "Edited the state directly": {"phase": "state", "plan": None},
}


@pytest.mark.parametrize("words", SIGNS)
def test_a_change_with_something_against_it_comes_before_routine_ones_that_are_nearer(night, words):
    night.run("cause", 600, **SIGNS[words])
    for minutes in (900, 40, 10, 2):
        night.run(f"routine {minutes}", minutes, stack="shop")
    assert night.order() == ["cause", "routine 2", "routine 10", "routine 40", "routine 900"]
    assert words in night.why("cause")
    assert night.why("routine 10") == "Ended 9 minutes before."


def test_an_old_destruction_gives_way_to_what_has_just_changed(night):
    night.run("last week", 6 * 24 * 60, change(action="delete"))
    night.run("just now", 5)
    assert night.order(window="7d") == ["just now", "last week"]


@pytest.mark.parametrize(
    ("signals", "words"),
    [
        (["destructive"], "only suspect"),
        (["destructive", "violation"], "has the strongest reasons"),
        (["destructive", "waived"], "most recent of those with equally strong"),
        (["violation", "upstream", "destructive"], "more recent than those with stronger"),
    ],
)
def test_why_the_top_suspect_is_first(signals, words):
    ranked = [Scored((Reason(signal, ""),), timedelta(days=place)) for place, signal in enumerate(signals)]
    assert words in why_first(ranked)


def test_a_longer_window_changes_no_score(night):
    night.run("cause", 30)
    assert night.suspects(window="1h")["cause"]["score"] == night.suspects(window="30d")["cause"]["score"]


def test_an_apply_of_another_plan_than_was_reviewed_is_mismatched(clock, ledger, night):
    ledger.rules("[environments.prod]\napprovals = 1\n")
    code = {
        "repository": "git.example/x",
        "pull_requests": [{"number": 7, "author": "al", "head_commit": "a" * 40}],
    }
    clock.set()
    night.run("reviewed", 90, phase="plan", commit="a" * 40, **code)
    review = {"approver": "bob", "pull_request": 7, "commit": "a" * 40, "at": night.time(80)}
    night.ci.make("/approvals", review | {"repository": code["repository"]})
    night.run("applied", 60, change("aws_vpc.main"), commit="b" * 40, actor="carol", **code)
    night.run("unapproved", 50, stack="shop")
    applied = night.suspects()["applied"]
    assert (applied["signals"], applied["authors"], applied["approvers"]) == (["time", "mismatched"], ["al"], ["bob"])
    assert "aws_vpc.main" in applied["exceptions"][0]["message"]
    assert "Broke the rules: unapproved." in night.why("unapproved")


def test_a_run_recorded_by_a_person_is_outside_the_pipeline(ledger, night):
    night.run("laptop", 60, by=ledger.person("ben", "operator"))
    assert "Outside the pipeline: recorded by hand, with ben’s own token" in night.why("laptop")


def test_resources_that_were_rolled_back_before_count_against_the_next_change_to_them(night):
    first = night.run("first try", 9000, environment="staging")
    night.run("Pods lost their addresses", 8000, environment="staging", rollback_of=first)
    night.run("second try", 60)
    night.run("other resource", 30, change("aws_vpc.main"))
    night.run("other stack", 20, stack="shop")
    assert night.order() == ["second try", "other stack", "other resource"]
    assert "undone in staging 6 days earlier (“Pods lost their addresses”)" in night.why("second try")


def test_later_notes_links_and_rollbacks_change_no_score(ledger, night):
    blamed = night.run("blamed", 120)
    night.run("innocent", 60, stack="shop")
    before = night.suspects()
    night.run("undo", -20, rollback_of=blamed)
    dana = ledger.person("dana", "operator")
    incident = dana.make("/incidents", {"title": "Down"})["id"]
    dana.make(f"/incidents/{incident}/events", {"event": "cause-marked", "run": blamed, "text": "It was this"})
    assert night.suspects() == before
    night.run("earlier undo", 30, rollback_of=blamed)
    assert night.suspects()["blamed"] == before["blamed"]


def test_the_docs_give_every_weight():
    page = (Path(__file__).parents[3] / "docs" / "incidents.md").read_text()
    assert {name: int(points) for name, points in re.findall(r"\| `([a-z-]+)` \| (\d+) \|", page)} == POINTS
