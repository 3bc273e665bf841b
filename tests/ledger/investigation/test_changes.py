import pytest

from ledger.investigation import changes
from tests.support.records import change, failure, waiver

NOTHING = {"add": 0, "change": 0, "destroy": 0}


def serial(before, after=None):
    return {"state": {"lineage": "4f1c", "serial_before": before, "serial_after": after}}


def test_only_what_can_have_changed_something_by_then_is_suspect(night):
    night.run("plan", 10, phase="plan")
    night.check("clean check", 10)
    night.run("blocked", 10, status="blocked")
    night.run("no-op", 10, plan={"changes": []})
    night.run("failed at once", 10, status="failed", result={"counts": NOTHING})
    night.run("afterwards", -1)
    night.run("too old", 25 * 60)
    night.run("no plan", 20, plan=None)
    failed = {"counts": NOTHING, "changes": [{"address": "aws_subnet.app", "outcome": "failed"}]}
    night.run("failed in a resource", 30, status="failed", result=failed)
    assert night.order() == ["failed in a resource", "no plan"]
    assert [change["intent"] for change in night.ask()["after"]] == ["afterwards"]


def test_a_moment_takes_in_the_whole_of_its_second(night):
    night.run("in that second", -0.5 / 60, lasting=None)
    night.run("in the next", -1 / 60, lasting=None)
    assert night.order() == ["in that second"]
    assert night.why("in that second") == "Began less than a minute before."
    assert [change["intent"] for change in night.ask()["after"]] == ["in the next"]


def test_an_apply_that_was_running_is_suspect_though_it_began_before_the_window(night):
    night.run("ended later", 90, lasting=100)
    night.run("no end yet", 120, lasting=None, status="started", stack="shop")
    night.run("abandoned", 600, lasting=None, status="started", stack="dns")
    assert night.order(window="1h") == ["ended later", "no end yet"]
    assert night.why("ended later") == "Still running at that moment: it began 90 minutes before."
    assert night.why("abandoned") == "Began 10 hours before. Unfinished: it never reported an end."


def test_a_state_gap_that_is_noticed_afterwards_points_to_a_change_before(night):
    night.run("apply", 200, **serial(4, 5))
    night.run("says no serial", -10, phase="plan")
    night.run("noticer", -60, phase="plan", actor="innocent", **serial(7))
    night.run("routine", 2, stack="shop")
    assert night.order() == ["noticer", "routine", "apply"]
    gap = night.suspects()["noticer"]
    assert (gap["only_noticed"], gap["intent"], gap["authors"]) == (True, None, [])
    assert gap["reasons"][0] == "Noticed 60 minutes afterwards. It may have happened as early as 3 hours before."
    assert "from serial 5 to 7" in gap["exceptions"][0]["message"]


def test_a_state_gap_is_no_suspect_when_the_state_was_still_whole_after_the_moment(night):
    night.run("apply", 200, **serial(4, 5))
    night.run("saw it whole", -10, phase="plan", **serial(5))
    night.run("noticer", -60, phase="plan", **serial(7))
    assert night.order() == ["apply"]


def test_an_apply_that_notices_a_gap_is_one_suspect_and_a_later_one_is_blamed_for_nothing_of_its_own(night):
    night.run("apply", 200, **serial(4, 5))
    night.run("both", 100, **serial(7, 8))
    night.run("later", -5, change(action="delete"), **serial(9, 10))
    signals = {name: suspect["signals"] for name, suspect in night.suspects().items()}
    assert signals == {"both": ["time", "state-gap"], "later": ["time", "state-gap"], "apply": ["time"]}


@pytest.mark.parametrize(("last_clean", "suspects"), [(300, ["first sighting"]), (-10, [])])
def test_drift_is_suspect_once_if_it_can_have_begun_by_then(night, last_clean, suspects):
    night.check("clean", last_clean)
    night.check("first sighting", -60, change("aws_security_group.app"))
    night.check("seen again", -120, change("aws_security_group.app"))
    assert night.order() == suspects
    assert all("drift was first seen in aws_security_group.app" in night.why(name) for name in suspects)


def test_a_suspect_shows_its_exceptions_with_their_reasons(night):
    glass = {"reason": "Checkout is down", "authorized_by": "dana"}
    night.run("cause", 5, actor="bob", policy_results=[failure()], waivers=[waiver()], break_glass=glass)
    assert night.suspects()["cause"]["exceptions"] == [
        {"kind": "waived", "message": "The policy no-public-ip, by carol: “Until the NAT move”"},
        {"kind": "break-glass", "message": "By bob: “Checkout is down”"},
    ]


def test_a_window_with_too_many_changes_keeps_the_latest_and_says_so(night, monkeypatch):
    monkeypatch.setattr(changes, "MAX_CHANGES", 2)
    for minutes in (10, 20, 30):
        night.run(str(minutes), minutes)
    assert (night.order(), night.ask()["cut"], night.ask(window="25m")["cut"]) == (["10", "20"], True, False)


@pytest.mark.parametrize(("status", "was_undone"), [("succeeded", True), ("failed", False), ("cancelled", False)])
def test_only_a_rollback_that_succeeded_is_said_to_have_undone_a_change(night, status, was_undone):
    night.run("rollback", 3000, rollback_of=night.run("first try", 3100), status=status)
    night.run("second try", 10)
    assert ("was undone" in night.why("second try")) == was_undone


def test_a_long_apply_counts_by_when_it_ended(night):
    night.run("eight hours", 8 * 60 + 4, lasting=8 * 60)
    night.run("three days, and still running then", 3 * 24 * 60, lasting=3 * 24 * 60 + 5, stack="data")
    night.run("ended before the window", 10 * 60, lasting=8 * 60, stack="dns")
    assert night.order(window="1h") == ["three days, and still running then", "eight hours"]
