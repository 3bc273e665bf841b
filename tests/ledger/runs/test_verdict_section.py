"""What a run's page says of its verdict, and of what the verdict rests on."""

import pytest

from infraledger.protocol.checkpoints import Receipt
from infraledger.records.ids import target_id
from ledger.log.checkpoint_signer import CheckpointSigner
from ledger.log.keyring import DigestKey
from tests.support.records import change, commit, failure, plan, pull_request, sha

ONE_APPROVAL = "[environments.prod]\napprovals = 1\n"
CODE = pull_request()


def review(ci, by, number=7, **fields):
    of_what = {"repository": CODE["repository"], "pull_request": number, "commit": CODE["commit"]}
    return ci.make("/approvals", of_what | {"approver": by} | fields)


def apply_after_review(ci, reviewed, applied, **fields):
    ci.record(phase="plan", plan=plan("reviewed", *reviewed), state={"key": "a"}, **CODE)
    review(ci, "bob")
    return ci.record(plan=plan("applied", *applied), **CODE, **fields)


def test_it_names_the_version_of_the_rules_that_judged_it(ledger, ci, viewer):
    before = ci.record()
    ledger.rules("[environments.prod]")
    judged, elsewhere = ci.record(), ci.record(environment="dev")
    ledger.rules(ONE_APPROVAL)
    version = judged["index"] - 1
    assert "No rules name prod No version was in force." in viewer.open_run(before).text
    assert viewer.open_run(judged).links(f"Rules version (log entry {version})") == [f"/rules/{version}"]
    assert f"No rules name dev in the version of that time (log entry {version})" in viewer.open_run(elsewhere).text


def test_it_gives_its_gates_answer(ledger, ci, viewer):
    ledger.rules(ONE_APPROVAL)
    assert "Gate Not asked" in viewer.open_run(ci.record()).text
    ci.gate(key="first", plan=plan(), **CODE)
    blocked = viewer.open_run(ci.record(key="first", status="blocked", plan=plan(), **CODE)).part("findings")
    assert blocked.startswith("Stopped by the gate It did not run, so it has no verdict. unapproved Pull request #7")
    ci.gate(key="second", plan=plan(), **CODE)
    review(ci, "bob")
    went_ahead = viewer.open_run(ci.record(key="second", plan=plan(), **CODE))
    assert "Gate Refused" in went_ahead.text
    assert "needs 1 approval and has none" in went_ahead.part("gate")


def test_each_pull_request_has_its_own_approvals_with_why_one_does_not_count(ledger, ci, viewer):
    ledger.rules(ONE_APPROVAL)
    both = [*CODE["pull_requests"], *pull_request(8, author="bob")["pull_requests"]]
    review(ci, "bob", 7), review(ci, "bob", 8)
    first, second = viewer.open_run(ci.record(**CODE | {"pull_requests": both})).part("approvals").split("8 · by bob")
    assert "7 · by alice 1 of 1 needed" in first
    assert "does not count" not in first
    assert "0 of 1 needed" in second
    assert "does not count because bob is an author of the change no recorded plan" in second


def test_a_persons_approval_is_told_from_a_claim(ledger, ci, viewer):
    ci.record(phase="plan", plan=plan(), **CODE)
    review(ci, "bob")
    of_the_plan = {"stack": "network", "environment": "prod", "plan_hash": sha("plan")}
    ledger.person("dana", "operator").make("/approvals", of_the_plan)
    claimed, in_person = viewer.open_run(ci.record(plan=plan(), **CODE)).rows("approvals")
    assert f"this exact plan at commit {commit('head')[:7]} a code review reported by a pipeline (log entry" in claimed
    assert "this exact plan a decision on the plan from a signed-in user (log entry" in in_person


def test_a_mismatch_sets_the_plans_side_by_side_differences_first(ledger, ci, viewer):
    ledger.rules(ONE_APPROVAL)
    same, dropped = change("a.same"), change("a.dropped")
    reviewed = [same, dropped, change("a.value", digest=sha("1")), change("a.db"), change("a.more", attributes=["x"])]
    applied = [
        same,
        change("a.value", digest=sha("2")),
        change("a.more", attributes=["x", "y"]),
        change("a.new", "create"),
        change("a.db", "replace"),
    ]
    shown = viewer.open_run(apply_after_review(ci, reviewed, applied))
    one, two = (DigestKey().keyed(target_id("network", "prod"), "a.value", sha(value))[7:19] for value in "12")
    assert shown.rows("compared-1") == [
        "a.db other action update replace",
        "a.new not reviewed no change create",
        "a.more other attributes update x update x y",
        f"a.value other values update digest {one} update digest {two}",
        "a.dropped left out update no change",
        "a.same covered update update",
    ]
    assert "It leaves out 1 reviewed change" in shown.part("findings")


def test_a_change_that_cannot_be_compared_is_not_said_to_have_other_values(ledger, ci, viewer):
    ledger.rules(ONE_APPROVAL)
    shown = viewer.open_run(apply_after_review(ci, [change("a.b", digest=sha("1"))], [change("a.b")]))
    assert shown.rows("compared-1") == [
        "a.b may differ The apply was recorded with no digests, so the values cannot be compared. update update"
    ]


def test_one_difference_among_thousands_is_not_buried(ledger, ci, viewer):
    ledger.rules(ONE_APPROVAL)
    same = [change(f"a.b[{number}]") for number in range(2000)]
    shown = viewer.open_run(apply_after_review(ci, same, [*same, change("a.last")]))
    assert [row.split()[0] for row in shown.rows("compared-1")] == [
        "a.last",
        *(f"a.b[{number}]" for number in range(5)),
    ]
    assert "The 1,995 other covered changes are under Changes." in shown.part("compared-1")


def test_a_plan_of_another_state_is_never_shown_as_covered(ledger, ci, viewer):
    ledger.rules(ONE_APPROVAL)
    shown = viewer.open_run(apply_after_review(ci, [change()], [change()], state={"key": "b"}))
    assert "covers nothing here, because that plan was made for another state" in shown.part("compared-1")
    assert shown.rows("compared-1") == ["aws_subnet.app not compared update update"]


def test_a_new_plan_of_the_same_changes_needs_no_comparison(ledger, ci, viewer):
    ledger.rules(ONE_APPROVAL)
    shown = viewer.open_run(apply_after_review(ci, [change()], [change()]))
    assert shown.part("findings").startswith("Compliant")
    assert "Reviewed and applied" not in shown.text


def test_a_granted_waiver_is_shown_beside_the_failure_that_it_covers(ledger, ci, viewer):
    grant = {"policy": "no-*", "environment": "prod", "reason": "For now", "expires_at": "2099-01-01T00:00:00Z"}
    waiver = ledger.person("dana", "operator").make("/waivers", grant)
    shown = viewer.open_run(ci.record(policy_results=[failure()]))
    assert "waived by dana" in shown.part("policies")
    assert shown.links("no-*") == [f"/waivers/{waiver['id']}"]


def test_a_declared_break_glass_is_marked_when_it_is_authorized_afterwards(ledger, ci, viewer):
    run = ci.record(actor="alice", break_glass={"reason": "Checkout is down", "authorized_by": "alice"})
    assert "nobody yet The record names alice, which does not count" in viewer.open_run(run).part("break-glass")
    ledger.person("dana", "operator").make(f"/break-glass/{run['id']}/authorize")
    assert "dana from a signed-in user authorized afterwards" in viewer.open_run(run).part("break-glass")


def test_a_break_glass_that_covers_it_is_linked(ledger, ci, viewer):
    request = {"environment": "prod", "reason": "Checkout is down", "duration": "1h"}
    glass = ledger.person("alice", "operator").make("/break-glass", request)
    ledger.person("dana", "operator").make(f"/break-glass/{glass['id']}/authorize")
    shown = viewer.open_run(ci.record(actor="alice"))
    assert "Requested by alice Authorized by dana" in shown.part("break-glass")
    assert shown.links("Open it") == [f"/break-glass/{glass['id']}"]


def test_it_links_to_the_run_that_it_was_promoted_from(ledger, ci, viewer):
    ledger.rules('[environments.prod]\npromote_from = "staging"\n[environments.staging]')
    staged = ci.record(environment="staging", **CODE)
    assert viewer.open_run(ci.record(**CODE)).links(f"apply {staged['id'][:8]}") == [f"/runs/{staged['id']}"]
    assert "Not through staging" in viewer.open_run(ci.record(commit=commit("other"))).text


def test_a_finding_on_its_target_shows_who_resolved_it(ledger, ci, viewer):
    ci.record(state={"lineage": "l", "serial_before": 1, "serial_after": 2})
    run = ci.record(state={"lineage": "l", "serial_before": 5, "serial_after": 6})
    assert "Resolved" not in viewer.open_run(run).part("target")
    dana = ledger.person("dana", "operator")
    dana.make(f"/findings/{dana.findings('finding:state-gap')[0]['id']}/resolve", {"reason": "A taint by hand"})
    shown = viewer.open_run(run).part("target")
    assert all(words in shown for words in ("state-gap", "Resolved by dana", "A taint by hand"))


def test_a_drift_check_shows_the_drift_finding(ci, viewer):
    check = ci.record(phase="drift", plan={"drift": [change()]})
    assert "verdict. drift " in viewer.open_run(check).part("target")


@pytest.mark.parametrize(
    ("fields", "note"),
    [
        ({"tool": {"arguments": ["apply", "-target=a.b"]}}, "limited by -target"),
        ({"tool": {"arguments": ["apply", "-lock=false"]}}, "ran with -lock=false"),
        ({"finished_at": "2026-03-02T10:00:00Z"}, "Its record is late"),
    ],
)
def test_notes_follow_the_verdict(ci, viewer, fields, note):
    assert note in viewer.open_run(ci.record(**fields)).part("findings")


def test_a_plan_leads_to_its_approval_page(ci, viewer):
    [link] = viewer.open_run(ci.record(phase="plan", plan=plan())).links("Review this plan")
    assert "Plan for network in prod" in viewer.open(link).text
    assert "cannot be approved here" in viewer.open_run(ci.record(phase="plan")).text


def test_its_gate_and_its_approvals_have_receipts(ledger, ci, viewer):
    ledger.rules(ONE_APPROVAL)
    review(ci, "bob")
    ci.gate(key="k", **CODE)
    links = viewer.open_run(ci.record(key="k", **CODE)).links("Receipt")
    kinds = [Receipt.read(viewer.open(link).html).verify(CheckpointSigner().key)[0].kind for link in links]
    assert kinds == ["approval", "gate", "run"]


@pytest.mark.parametrize("digest", [sha("1"), None])
def test_a_comparison_speaks_of_digests_only_where_there_are_some(ledger, ci, viewer, digest):
    ledger.rules(ONE_APPROVAL)
    run = apply_after_review(ci, [change("a.db", digest=digest)], [change("a.db", "delete", digest=digest)])
    shown = viewer.open_run(run).text
    assert ("other action" in shown, "only their fingerprints" in shown) == (True, bool(digest))
