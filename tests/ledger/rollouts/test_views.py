import re

from tests.support.pages import MARKUP, queries_for
from tests.support.records import change, failure, plan

LOGS = change("aws_cloudwatch_log_group.this", attributes=["kms_key_id"])


def page(viewer, team, number=7, **parameters):
    return viewer.open(f"/rollouts/{team.rollout(number)['id']}", **parameters)


def story(shown):
    return [text.strip() for text in re.split(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC", shown.part("story"))[1:]]


def test_alike_changes_are_shown_once_after_the_odd_ones(team, viewer):
    for stack in "abcde":
        team.plan(stack=stack, changes=[LOGS])
    team.plan(stack="e", environment="dev", changes=[LOGS])
    team.plan(stack="orders", changes=[LOGS, change("aws_db_instance.main", "replace", attributes=["kms_key_id"])])
    team.plan(stack="wider", changes=[LOGS | {"attributes": ["kms_key_id", "retention"]}])
    team.plan(stack="same", changes=[]), team.plan(stack="vague", plan={"hash": plan()["hash"]})
    shown = page(viewer, team)
    assert shown.part("changes") == (
        "Changes 3 Each is shown once, with those that differ between stacks first "
        "replace aws_db_instance.main only on orders in prod kms_key_id "
        "update aws_cloudwatch_log_group.this only on wider in prod kms_key_id retention "
        "update aws_cloudwatch_log_group.this same on 6 stacks in prod, dev · not on wider kms_key_id "
        "Changes are not recorded for vague in prod."
    )


def test_a_stack_whose_values_differ_is_odd_unless_they_differ_everywhere(team, ledger, viewer):
    ledger.rules("[environments.prod]\nrecord_values = true\n")
    for stack in "abcde":
        planned = team.plan(stack=stack, changes=[change("a.logs"), change("a.name")])
        values = {"a.logs": 1 if stack == "d" else 90, "a.name": stack}
        documents = [{"address": address, "path": "it", "before": 30, "after": new} for address, new in values.items()]
        team.ci.make(f"/runs/{planned['id']}/values", {"values": documents})
    found = re.findall(r"a\.\w+ (?:other values on \w|same on \d stacks)|not on", page(viewer, team).part("changes"))
    assert found == ["a.logs other values on d", "a.logs same on 4 stacks", "a.name same on 5 stacks"]


def test_many_odd_changes_leave_the_common_one_in_view(team, viewer):
    plans = [team.document("plan", stack=f"s{n}", changes=[LOGS, change(f"a.own_{n}")]) for n in range(12)]
    team.ci.make("/runs/batch", plans)
    shown = page(viewer, team).part("changes")
    assert (shown.count("only on"), "1–10 of 12" in shown, "same on 12 stacks" in shown) == (10, True, True)


def test_a_retry_does_not_hide_what_the_first_apply_changed(team, viewer):
    team.plan(head="first", changes=[change("a.dropped")]), team.merge()
    team.apply(status="failed", changes=[change("a.one"), change("a.two")]), team.apply(changes=[change("a.two")])
    assert re.findall(r"a\.\w+", page(viewer, team).part("changes")) == ["a.one", "a.two"]


def test_the_grid_has_the_stacks_that_need_a_person_first(team, viewer):
    team.merge()
    team.apply(stack="app", environment="dev"), team.apply(stack="app"), team.plan(stack="cdn", changes=[])
    team.plan(stack="dns"), team.apply(stack="web", environment="dev", status="failed")
    rows = ["web failed –", "dns – waiting", "app applied applied", "cdn – no changes"]
    assert page(viewer, team).rows("stacks") == rows
    assert page(viewer, team, state="waiting").rows("stacks") == ["dns – waiting"]


def test_the_story_runs_from_the_first_plan_to_the_rollback(team, ledger, viewer):
    ledger.rules("[environments.prod]\napprovals = 1\n")
    team.plan(stack="app", policy_results=[failure()]), team.plan(stack="dns", plan=plan())
    team.tick()
    team.reader.make(
        "/waivers",
        {"policy": "no-public-*", "environment": "prod", "reason": "For now", "expires_at": team.clock.at(days=1)},
    )
    team.gate(stack="dns", plan=plan())
    team.tell("approved"), team.tell("merged"), team.merge()
    team.apply(stack="app", policy_results=[failure()]), team.apply(stack="dns", status="failed")
    applied = team.apply(stack="dns")
    incident = team.reader.make("/incidents", {"title": "DNS is down", "began_at": team.tick()})
    team.reader.make(
        f"/incidents/{incident['id']}/events",
        {"event": "cause-marked", "run": applied["id"], "text": "A record was lost"},
    )
    team.apply(8, stack="dns", rollback_of=applied["id"], intent="It broke mail")
    events = [re.sub(r"\b[0-9a-f]{7}\b", "COMMIT", event) for event in story(page(viewer, team))]
    assert [event for event in events if "Broke the rules" not in event] == [
        "Planned app and dns in prod at COMMIT",
        "The policy no-public-ip failed on app in prod",
        "rita waived no-public-* For now",
        "The gate refused dns in prod unapproved",
        "bob approved the code at COMMIT",
        "Merged",
        "Applied to app in prod at COMMIT",
        "The waiver of no-public-* was used on app in prod by rita · For now",
        "The apply failed on dns in prod at COMMIT",
        "Applied to dns in prod at COMMIT",
        "Incident: DNS is down This rollout is marked as its cause",
        "Rolled back on dns in prod It broke mail",
    ]


def test_a_record_s_text_stays_text(team, viewer):
    named = {"number": 7, "title": MARKUP, "author": MARKUP, "description": MARKUP, "url": "javascript:alert(1)"}
    team.plan(stack=MARKUP, pull_requests=[named], changes=[change(MARKUP)], policy_results=[failure(MARKUP)])
    for shown in (viewer.open("/rollouts"), page(viewer, team)):
        assert (MARKUP in shown.text, MARKUP in shown.html, "javascript:" in shown.html) == (True, False, False)


def test_queries_do_not_grow_with_the_stacks(team, ledger, viewer):
    ledger.rules("[environments.prod]\napprovals = 1\n")
    counts = []
    for stacks in (range(3), range(3, 12)):
        team.ci.make("/runs/batch", [team.document("plan", stack=f"s{stack}") for stack in stacks])
        counts.append([queries_for(viewer, path) for path in ("/rollouts", f"/rollouts/{team.rollout()['id']}")])
    assert counts[0] == counts[1]


def test_the_list_says_why_it_is_empty(team, viewer):
    assert viewer.open("/rollouts").text.count("infraledger run") == viewer.open("/").text.count("infraledger run") > 0
    team.ci.record()
    assert "No rollouts yet" in viewer.open("/rollouts").text
    team.plan()
    assert viewer.open("/rollouts").rows()[0].startswith("Change 7 #7 by alice · network")
    assert "No rollout matches" in viewer.open("/rollouts", q="pr:8").text
    assert viewer.open("/rollouts", q="colour:red").status == 400
