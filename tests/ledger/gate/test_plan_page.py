import re

import pytest

from tests.support.records import change, failure, plan, pull_request

CODE = pull_request(title="Widen the subnet", url="https://github.com/acme/infra/pull/7")
NOT_ALICE = '["alice"]'


@pytest.fixture
def bob(ledger, operator_named):
    ledger.rules('[environments.prod]\napprovals = 1\napprovers = ["alice", "bob"]')
    return operator_named("bob")


def ask(ci, name="plan", **fields):
    return ci.gate(key=name, **{"plan": plan(name)} | CODE | fields)


def link(ci, name="plan", **fields):
    return ask(ci, name, **fields)["approval_url"]


def test_it_shows_what_a_reviewer_needs(ci, bob):
    planned = plan("plan", change("a.tag"), change("a.db", "delete"))
    cost = {"currency": "USD", "monthly_before": "10", "monthly_after": "25"}
    ci.record(phase="plan", plan=planned, policy_results=[failure()], cost=cost, **CODE)
    shown = bob.open(link(ci, plan=planned))
    assert [row.split()[1] for row in shown.rows("changes")] == ["a.db", "a.tag"]
    assert "Widen the subnet" in shown.part("findings")
    assert "The gate would refuse it unapproved" in shown.part("findings")
    assert "Monthly cost +15 USD" in shown.part("findings")
    assert shown.links("Diff of #7") == ["https://github.com/acme/infra/pull/7/files"]
    [waive] = shown.links("Grant a waiver")
    assert waive == "/waivers/new?policy=no-public-ip&environment=prod&stack=network&resource=aws_subnet.app"


def test_what_is_not_recorded_is_not_zero(ci, bob):
    shown = bob.open(link(ci, plan={"hash": plan()["hash"]}))
    assert "Changes not recorded Policies not recorded Monthly cost not recorded" in shown.text
    assert "None" not in shown.text


def test_what_only_the_gate_was_told_is_not_given_an_entry_of_its_own(ci, bob):
    [row] = bob.open(link(ci, policy_results=[failure()])).rows("policies")
    assert row.endswith("the waiting apply reported by a pipeline at the gate")


def test_approving_opens_the_gate(ci, bob):
    shown = bob.submit(link(ci), decision="approved", comment="Looks right", not_me=NOT_ALICE)
    assert "The gate would allow it" in shown.text
    assert "You have approved this plan." in shown.part("decide")
    assert "Looks right" in shown.part("approvals")
    assert ask(ci)["allowed"]


def test_a_rejection_needs_a_comment(ci, bob):
    refused = bob.submit(link(ci), decision="rejected", comment=" ")
    assert (refused.status, "Say why you reject it" in refused.part("decide")) == (400, True)
    assert [finding["control"] for finding in ask(ci)["findings"]] == ["unapproved"]


def test_a_rejection_stands_until_it_is_taken_back(ci, bob):
    url = link(ci, approvals=[{"approver": "alice"}], **pull_request(author="erin"))
    assert "You rejected this plan." in bob.submit(url, decision="rejected", comment="Wrong zone").part("decide")
    assert "bob rejected" in bob.open(url).part("findings")
    for stale in ("approved", "dismissed"):
        assert "Your rejection stands" in bob.submit(url, decision=stale, not_me='["erin"]').part("decide")
    [shown] = re.findall(r'name="rejections_shown" value="(\d+)"', bob.open(url).html)
    assert "The gate would allow it" in bob.submit(url, decision="dismissed", rejections_shown=shown).text


def test_approver_declares_that_an_unmatched_author_is_somebody_else(ledger, ci, bob):
    code = pull_request(author="r.smith@acme.example")
    url = link(ci, **code)
    assert "No account here matches r.smith@acme.example" in bob.open(url).part("decide")
    for declared in ("", NOT_ALICE, '"r.smith@acme.example"', "{"):
        assert bob.submit(url, decision="approved", not_me=declared).status == 400
    assert not ask(ci, **code)["allowed"]
    shown = bob.submit(url, decision="approved", not_me='["r.smith@acme.example", "somebody"]')
    assert "declared not to be r.smith@acme.example this exact plan" in shown.part("approvals")
    assert ask(ci, **code)["allowed"]


def test_author_with_a_git_address_is_refused_under_their_account_name(ledger, ci, bob, operator_named):
    code = {"pull_requests": [], "actor": "Alice@laptop.example"}
    url, alice = link(ci, **code), operator_named("alice")
    assert "You are an author of this change" in alice.submit(url, decision="approved").part("decide")
    assert not ask(ci, **code)["allowed"]
    assert "No account here matches" not in bob.open(url).text
    bob.submit(url, decision="approved")
    assert ask(ci, **code)["allowed"]


def test_program_that_declares_nothing_is_warned_and_its_approval_counts(ledger, ci):
    ledger.rules("[environments.prod]\napprovals = 1")
    ask(ci)
    approval = {"stack": "network", "environment": "prod", "plan_hash": plan("plan")["hash"]}
    assert ci.refusal("/approvals", approval | {"approver": "bob", "not_me": ["alice"]})[0] == 400
    assert "No account matches alice" in ledger.person("bob", "operator").make("/approvals", approval)["warnings"][0]
    assert ask(ci)["allowed"]
    assert ledger.person("eve", "operator").make("/approvals", approval | {"not_me": ["alice"]})["warnings"] == []


@pytest.mark.parametrize(
    ("name", "fields", "why"),
    [
        ("alice", {}, "You are an author of this change"),
        ("erin", {}, "You are not an approver for this stack and environment."),
        ("alice", {"pull_requests": []}, "No author is recorded"),
    ],
)
def test_whose_approval_would_not_count_is_told_why_and_cannot_give_it(ci, bob, operator_named, name, fields, why):
    person, url = operator_named(name), link(ci, **fields)
    assert why in person.open(url).part("decide")
    assert 'value="approved"' not in person.open(url).html
    refused = person.submit(url, decision="approved")
    assert (refused.status, refused.rows("approvals")) == (400, [])


def test_a_viewer_reads_it_and_cannot_decide(ci, bob, viewer):
    assert "your role is viewer" in viewer.open(link(ci)).part("decide")
    assert viewer.submit(link(ci), decision="approved").status == 403


def test_it_lists_the_open_findings_of_its_own_target_only(ci, bob):
    for stack in ("network", "dns"):
        ci.record(phase="drift", stack=stack, plan={"drift": [change(f"a.{stack}")]})
    wrong = bob.open(link(ci)).part("target")
    assert ("a.network" in wrong, "a.dns" in wrong) == (True, False)


def test_it_says_when_the_plan_has_been_applied(ci, bob):
    url = link(ci)
    ci.record(status="blocked", plan=plan(), **CODE)
    assert bob.open(url).links("Open the apply") == []
    applied = ci.record(plan=plan(), **CODE)
    assert bob.open(url).links("Open the apply") == [f"/runs/{applied['id']}"]


def test_only_a_later_plan_of_the_same_pull_request_replaces_it(ci, bob):
    old, new = (f"/plans/{ci.record(phase='plan', plan=plan(name), **CODE)['id']}" for name in ("old", "new"))
    ci.record(phase="plan", plan=plan("other"), **pull_request(8, "other"))
    ask(ci, "old")
    [newer] = bob.open(old).links("Review the newer plan")
    assert plan("new")["hash"] in bob.open(newer).text
    assert "newer plan" not in bob.open(new).text


def test_it_warns_when_another_change_was_applied_after_it_was_made(ci, bob):
    url = link(ci)
    ci.record(plan=plan("other"), **pull_request(8, "other"))
    assert "This plan may be stale." in bob.open(url).text


def test_it_shows_what_changed_since_the_review(ci, bob):
    ci.record(phase="plan", plan=plan("first"), **CODE)
    bob.submit(link(ci, "first"), decision="approved", not_me=NOT_ALICE)
    shown = bob.open(link(ci, plan=plan("second", change(), change("a.db", "delete"))))
    assert shown.rows("compared-1")[0] == "a.db not reviewed no change delete"
    assert 'value="approved"' in shown.html


@pytest.mark.parametrize("identity", ["nonsense", "00000000-0000-0000-0000-000000000000"])
def test_an_unknown_plan_is_not_found(bob, identity):
    assert bob.open(f"/plans/{identity}").status == 404


def test_text_from_a_record_stays_text(ci, bob):
    text = "<script>a\x00b\ud800c\u202ed"
    fields = {"stack": text, "plan": plan("plan", change(text, "delete")), "policy_results": [failure(text)]}
    url = link(ci, **fields, **pull_request(title=text, author=text, url=text))
    for shown in (bob.open("/approvals"), bob.submit(url, decision="rejected", comment="<script>")):
        assert (shown.status, "<script>a" in shown.text) == (200, True)
        assert not any(raw in shown.html for raw in ("<script>", "\x00", "\u202e"))


def test_an_estimate_that_failed_is_unknown_here_and_on_the_runs_page(ci, bob):
    run = ci.record(phase="plan", plan=plan(), cost={"currency": "USD", "failed_projects": ["infra/db"]}, **CODE)
    assert "Monthly cost Unknown the estimate failed for infra/db" in bob.open(link(ci, plan=plan())).text
    assert "Monthly cost, USD Unknown The estimate failed for infra/db From" in bob.open_run(run).text


@pytest.mark.parametrize(("name", "heading"), [("plan", "It was applied"), ("merged", "Its change was applied")])
def test_after_a_compliant_apply_it_shows_that_verdict_and_asks_for_nothing(ci, bob, name, heading):
    ci.record(phase="plan", plan=plan(), **CODE)
    url = link(ci)
    bob.submit(url, decision="approved", not_me=NOT_ALICE)
    assert ask(ci, name)["allowed"]
    assert ci.record(plan=plan(name), **CODE)["verdict"] == "compliant"
    shown = bob.open(url)
    assert f"{heading}: compliant" in shown.part("findings")
    assert [word for word in ("unapproved", "does not count", "0 of 1", "Reject") if word in shown.text] == []

    ask(ci, plan=plan(), intent="Once more")
    assert "It needs approval" in bob.open(url).text


def test_after_an_unapproved_apply_it_shows_the_violation(ci, bob):
    ci.record(phase="plan", plan=plan(), **CODE)
    applied = ci.record(plan=plan(), **CODE)
    shown = bob.open(f"/plans/{applied['id']}").part("findings")
    assert ("It was applied: violation" in shown, "unapproved" in shown) == (True, True)


def test_an_approved_state_operation_that_has_run_is_not_called_unapproved(ci, bob):
    operation = {"phase": "state", "actor": "alice", "plan": {"hash": plan()["hash"]}}
    url = ci.gate(**operation)["approval_url"]
    bob.submit(url, decision="approved", not_me=NOT_ALICE)
    ci.record(**operation)
    assert "It was applied: compliant" in bob.open(url).text


def test_a_failed_plan_says_so_and_cannot_be_approved(ci, bob):
    failed = ci.record(phase="plan", status="failed", plan=plan(), **CODE)
    url = f"/plans/{failed['id']}"
    shown = bob.open(url)
    assert ("The plan failed" in shown.text, "approval" in shown.part("findings")) == (True, False)
    assert bob.submit(url, decision="approved", not_me=NOT_ALICE).status == 400
    ask(ci)
    assert "Nothing awaits you" in bob.open("/approvals").text


def test_somebody_elses_rejection_is_beside_the_buttons_with_who_and_why(ci, bob, operator_named):
    url = link(ci, **pull_request(author="erin"))
    operator_named("alice").submit(url, decision="rejected", comment="Wrong zone")
    assert "Rejected by alice: Wrong zone Your approval does not lift it." in bob.open(url).part("decide")


@pytest.mark.parametrize(
    ("fields", "notice"),
    [
        (plan("p", change("a.ip", "replace"), change("a.db", "delete")), "2 resources: a.db, a.ip (replaced) Approve"),
        ({"hash": plan()["hash"], "counts": {"add": 0, "change": 0, "destroy": 3}}, "3 resources. Approve"),
        (plan(), None),
    ],
)
def test_what_it_destroys_is_beside_the_approve_button(ci, bob, fields, notice):
    for shown in (bob.open(link(ci, plan=fields)), bob.open("/approvals")):
        assert f"It destroys {notice}" in shown.text if notice else "It destroys" not in shown.text
