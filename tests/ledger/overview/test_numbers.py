"""Numbers that once said something other than what happened."""

import re
from html import unescape

import pytest

from tests.support.records import change, sha, waiver

GROUP, BUCKET = "aws_security_group.app", "aws_s3_bucket.logs"
PLAN = {"changes": [change()]}


@pytest.fixture
def check(ci):
    def record(day, **drifted):
        drift = [change({"group": GROUP, "bucket": BUCKET}[name], attributes=names) for name, names in drifted.items()]
        return ci.record(phase="drift", plan={"changes": [], "drift": drift}, started_at=f"2026-03-{day:02}T02:00:00Z")

    return record


def time_to_restore(person):
    return re.search(r"Time to restore\s*(.*?)Highest", person.open("/overview").text)[1]


def test_time_to_restore_counts_a_failure_until_it_is_restored(clock, viewer, ci):
    def apply(stack, hours, status):
        return ci.record(
            stack=stack, status=status, started_at=clock.at(hours=hours), finished_at=clock.at(hours=hours)
        )

    clock.set()
    broken = apply("dns", -96, "failed")
    assert time_to_restore(viewer).startswith("at least 4 d median of 1; 1 not yet restored")
    assert viewer.open("/overview").links("dns in prod") == [f"/runs/{broken['id']}"]
    for stack in ("app", "web"):
        apply(stack, -10, "failed")
        apply(stack, -7, "succeeded")
    assert time_to_restore(viewer).startswith("3 h median of 3; 1 not yet restored")


def test_expiring_waivers_have_a_list_of_their_own(clock, viewer, ci):
    clock.set()
    for policy, days in (("soon", 3), ("later", 20), ("over", -1)):
        ci.record(waivers=[waiver(policy=policy, expires_at=clock.at(days=days))])
    [url] = viewer.open("/overview").links("1 Waivers expiring in 7 days")
    assert [row.split()[0] for row in viewer.open(url).rows()] == ["soon"]


def test_a_drift_row_names_only_what_still_drifts(check, viewer):
    check(1, group=["ingress"])
    check(2, group=["ingress"], bucket=["policy"])
    assert [name in viewer.open("/drift").part("open") for name in (GROUP, BUCKET, "at first")] == [True, True, False]
    check(3, bucket=["policy"])
    assert [name in viewer.open("/drift").part("open") for name in (GROUP, BUCKET, "at first")] == [False, True, True]


def test_a_drifted_attribute_is_dated_by_the_first_check_since_it_was_last_in_order(ci, check, viewer):
    def dates():
        changes = viewer.open("/resources", address=GROUP).response.context["authorship"].changes
        return {change.attribute: change.event.run.began_at.day for change in changes}

    check(1, group=["ingress"])
    check(2)
    check(3, group=["ingress"])
    check(4, group=["ingress", "tags"])
    check(5, group=["ingress", "tags"])
    assert dates() == {"ingress": 3, "tags": 4}
    ci.record(plan={"changes": [change(GROUP, attributes=["ingress", "tags"])]}, started_at="2026-03-06T02:00:00Z")
    check(7, group=["ingress"])
    check(8, group=["ingress"])
    assert dates() == {"ingress": 7, "tags": 6}


@pytest.mark.parametrize(
    ("status", "shown"),
    [("succeeded", "+0 ~1 −0"), ("started", "+0 ~1 −0 planned"), ("failed", "not recorded"), ("blocked", "never ran")],
)
def test_only_an_apply_that_succeeded_shows_its_plan_as_done(ci, viewer, status, shown):
    ci.record(status=status, plan=PLAN)
    cell = re.search('<td class="changes">(.*?)</td>', viewer.open("/").html, re.DOTALL)[1]
    assert " ".join(re.sub("<[^>]*>", " ", cell).split()).endswith(shown)


def test_lead_time_opens_only_the_applies_that_have_one(ci, viewer, auditor):
    plan = PLAN | {"hash": sha("plan")}
    ci.record(phase="plan", plan=plan)
    planned, unplanned = ci.record(plan=plan), ci.record(stack="dns", plan=PLAN)
    url = re.search(r'Lead time</h3>\s*<p class="figure"><a href="(.*?)"', viewer.open("/overview").html)[1]
    assert viewer.open(unescape(url)).response.context["count"] == 1
    found = [[run["id"] for run in auditor.search(f"phase:apply {term}")] for term in ("is:planned", "-is:planned")]
    assert found == [[planned["id"]], [unplanned["id"]]]
