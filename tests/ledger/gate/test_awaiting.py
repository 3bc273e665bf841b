import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from ledger.gate import summary_cache
from tests.support import records
from tests.support.forge_events import CAROL, REPOSITORY, deployment_review, review
from tests.support.forge_events import pull_request as pull_request_event
from tests.support.pages import path_of
from tests.support.records import change, commit, failure, plan, pull_request
from tests.support.senders import Hook
from tests.support.values import OPENED, send_values

CODE = pull_request(title="Tag everything")
RULES = '[environments.prod]\nalso = ["staging"]\napprovals = 1\n'
NOT_ALICE = '["alice"]'


@pytest.fixture
def bob(ledger, operator_named):
    ledger.rules(RULES)
    return operator_named("bob")


def propose(ci, stack="network", **fields):
    return ci.record(phase="plan", stack=stack, **{"plan": plan()} | CODE | fields)


def propose_many(ci, stacks):
    ci.make("/runs/batch", [records.run(phase="plan", stack=f"s{stack}", plan=plan(), **CODE) for stack in stacks])


def forms(person):
    """The plans that each form on the page names."""
    return re.findall(r'name="shown" value="([^"]*)"', person.open("/approvals").html)


def stacks(person):
    """Also checks the navigation's count, which comes from a cache."""
    assert count(person) == len(forms(person))
    return [row.split()[0] for row in person.open("/approvals").rows()]


def count(person):
    return person.open("/approvals/count").response.json()["count"]


def decide(person, decision="approved", **fields):
    return person.submit("/approvals", shown=forms(person)[0], decision=decision, **{"not_me": NOT_ALICE} | fields)


def test_a_pull_request_is_summed_up_with_its_risky_plans_first(ci, bob):
    propose(ci, "app")
    propose(ci, "dns", policy_results=[failure()])
    propose(ci, "orders", plan=plan("plan", change("a.db", "delete")))
    propose(ci, "vague", plan={"hash": plan()["hash"]})
    shown = bob.open("/approvals")
    assert "4 plans +0 add ~2 change −1 destroy 1 destructive 1 failing a policy 1 with counts not" in shown.text
    assert [row.removesuffix(" Leave out") for row in shown.rows()] == [
        "orders in prod +0 ~0 −1 destroys a.db",
        "dns in prod +0 ~1 −0 fails no-public-ip",
        "vague in prod +? ~? −? counts not recorded",
        "app in prod +0 ~1 −0",
    ]


def test_one_decision_covers_more_plans_than_a_form_may_have_fields(ci, bob, settings):
    settings.DATA_UPLOAD_MAX_NUMBER_FIELDS = 6
    propose_many(ci, range(12))
    shown = decide(bob)
    assert "You approved 12 plans. Awaiting you Nothing awaits you" in shown.text
    assert ci.gate(stack="s11", plan=plan(), **CODE)["allowed"]


def test_a_plan_that_arrived_after_the_page_was_shown_is_not_decided(ci, bob):
    propose(ci, "app"), propose(ci, "dns")
    [shown] = forms(bob)
    propose(ci, "late"), propose(ci, "dns", plan=plan("again", change("a.db", "delete")))
    bob.submit("/approvals", shown=shown, decision="approved", not_me=NOT_ALICE)
    assert stacks(bob) == ["dns", "late"]


def test_pull_requests_of_one_number_in_two_repositories_are_kept_apart(ci, bob):
    elsewhere = pull_request(head="other") | {"repository": "github.com/acme/apps", "plan": plan("other")}
    first = ci.gate(key="first", plan=plan(), **CODE)["approval_url"]
    propose(ci, **elsewhere)
    assert [len(form.split()) for form in forms(bob)] == [1, 1]
    assert "newer plan" not in bob.open(first).text

    ci.record(**elsewhere)
    assert [first.endswith(form) for form in forms(bob)] == [True]


@pytest.mark.parametrize(
    ("planned_in", "applied_in", "waiting"),
    [("a.io/x", "a.io/x", []), ("a.io/x", None, []), (None, "a.io/x", []), ("a.io/x", "a.io/y", ["network"])],
)
def test_an_apply_ends_the_wait_unless_it_is_of_another_repository(ci, bob, planned_in, applied_in, waiting):
    propose(ci, repository=planned_in)
    assert stacks(bob) == ["network"]
    ci.record(plan=plan("merged"), **pull_request(head="merged") | {"repository": applied_in})
    assert stacks(bob) == waiting


def test_plans_and_whole_environments_can_be_left_out(ci, bob):
    propose(ci, "app"), propose(ci, "dns"), propose(ci, "web", environment="staging")
    shown = decide(bob, without=forms(bob)[0].split()[0], without_environment="staging")
    assert "You approved 1 plan, and left out 2." in shown.text
    assert stacks(bob) == ["app", "web"]


@pytest.mark.parametrize(
    ("environment", "cause"), [("prod", "Every plan was left out"), ("prd", "None of these plans")]
)
def test_leaving_out_everything_or_what_is_not_there_decides_nothing(ci, bob, environment, cause):
    propose(ci)
    shown = decide(bob, without_environment=environment)
    assert (shown.status, cause in shown.text, stacks(bob)) == (400, True, ["network"])


def test_a_rejection_without_a_comment_comes_back_with_its_choices_kept(ci, bob):
    propose(ci, "app"), propose(ci, "dns")
    shown = decide(bob, "rejected", without=forms(bob)[0].split()[0])
    assert (shown.status, shown.html.count(" checked"), stacks(bob)) == (400, 1, ["app", "dns"])
    assert "You rejected 2 plans." in decide(bob, "rejected", comment="Not this week").text


def test_a_form_that_names_an_unknown_plan_decides_nothing(ci, bob):
    propose(ci)
    assert bob.submit("/approvals", shown=f"{forms(bob)[0]} nonsense", decision="approved").status == 404
    assert stacks(bob) == ["network"]


def test_an_author_who_sends_the_form_all_the_same_approves_nothing(ci, bob, operator_named):
    propose(ci)
    shown = operator_named("alice").submit("/approvals", shown=forms(bob)[0], decision="approved")
    assert "does not count for network in prod, because alice is an author" in shown.text
    assert stacks(bob) == ["network"]


def test_pull_requests_of_one_number_in_two_repositories_are_two_decisions(ci, bob):
    propose(ci, "app"), propose(ci, "dns", repository="github.com/acme/dns")
    assert len(forms(bob)) == 2


def test_pushes_with_no_pull_request_are_grouped_by_commit_and_a_later_one_replaces_an_earlier(ci, bob):
    for stack, push in [("app", "first"), ("dns", "first"), ("web", "first"), ("app", "second")]:
        propose(ci, stack, pull_requests=[], actor="alice", commit=commit(push), plan=plan(push))
    assert ([len(shown_form.split()) for shown_form in forms(bob)], stacks(bob)) == ([1, 2], ["app", "dns", "web"])
    ci.record(stack="dns", commit=commit("third"))
    assert stacks(bob) == ["app", "web"]


def test_a_plan_that_the_latest_push_did_not_make_again_is_called_out(ci, bob):
    propose(ci, "dns"), propose(ci, "app", **pull_request(head="second"))
    assert ["older commit" in row for row in bob.open("/approvals").rows()] == [True, False]


def test_an_abandoned_plan_leaves_the_list(clock, ci, bob):
    for stack, age in [("abandoned", 15), ("slow", 13)]:
        clock.set(days=-age)
        propose(ci, stack)
    assert stacks(bob) == ["slow"]


def test_a_new_plan_goes_back_to_whoever_rejected_the_last(ci, bob, operator_named):
    propose(ci)
    decide(bob, "rejected", comment="Wrong zone")
    propose(ci, plan=plan("fixed"))
    decide(operator_named("carol"))
    assert stacks(bob) == ["network"]


def test_a_plan_that_lacks_only_somebody_elses_approval_does_not_await_the_first_approver(ledger, ci, bob):
    ledger.rules(RULES.replace("approvals = 1", "approvals = 2"))
    propose(ci)
    decide(bob)
    propose(ci, plan=plan("same changes"))
    assert stacks(bob) == []


def test_a_review_of_one_pull_request_leaves_the_other_that_a_plan_carries_waiting(ci, bob):
    propose(ci, pull_requests=[*CODE["pull_requests"], *pull_request(8, "other")["pull_requests"]])
    review = {"repository": CODE["repository"], "pull_request": 7, "commit": CODE["commit"], "approver": "bob"}
    ci.make("/approvals", review)
    assert stacks(bob) == ["network"]


def test_more_plans_take_no_more_queries(ledger, ci, bob):
    def queries():
        with CaptureQueriesContext(connection) as made:
            bob.open("/approvals")
        return len(made)

    ledger.rules(f'{RULES}promote_from = "staging"')
    propose_many(ci, range(2))
    for_two = queries()
    propose_many(ci, range(2, 20))
    assert queries() == for_two


def test_stale_list_leaves_a_rejection_standing_and_a_fresh_one_says_that_approving_lifts_it(ci, bob):
    planned, _ = propose(ci, "app"), propose(ci, "dns")
    [stale] = forms(bob)
    bob.submit(f"/plans/{planned['id']}", decision="rejected", comment="Wrong zone")
    shown = bob.submit("/approvals", shown=stale, decision="approved", not_me=NOT_ALICE)
    assert "You approved 1 plan, and left out 1." in shown.text
    assert "you have rejected app in prod since" in shown.text
    assert [ci.gate(stack=stack, plan=plan(), **CODE)["allowed"] for stack in ("app", "dns")] == [False, True]

    propose(ci, "app", plan=plan("again"))
    fresh = bob.open("/approvals")
    assert "you rejected an earlier plan" in fresh.text
    assert decide(bob).status == 400
    decide(bob, rejections_shown=re.search(r'name="rejections_shown" value="(\d+)"', fresh.html)[1])
    assert ci.gate(stack="app", plan=plan("again"), **CODE)["allowed"]


def test_list_is_not_approved_without_the_declaration_and_can_be_rejected(ci, bob):
    propose(ci, "app"), propose(ci, "dns")
    assert "tick the box" in decide(bob, not_me="").text
    assert stacks(bob) == ["app", "dns"]
    assert "You rejected 2 plans" in decide(bob, "rejected", not_me="", comment="No").text


def offered(person):
    assert count(person) == len(forms(person))
    return " ".join(forms(person)).split()


def id_of(gate_response):
    return gate_response["approval_url"].rpartition("/")[2]


@pytest.mark.parametrize("has_pull_request", [True, False])
def test_an_older_pipeline_that_reaches_the_gate_later_does_not_replace_the_newest_plan(ci, bob, has_pull_request):
    extra = {} if has_pull_request else {"pull_requests": [], "actor": "alice"}
    old, new = (pull_request(head=name) | {"plan": plan(name)} | extra for name in ("old", "new"))
    propose(ci, **old), propose(ci, **new)
    newest, replaced = id_of(ci.gate(**new)), id_of(ci.gate(**old))
    assert offered(bob) == [newest]
    assert bob.open(f"/plans/{replaced}").links("Review the newer plan") == [f"/plans/{newest}"]
    ci.record(**old)
    assert offered(bob) == [newest]


def test_a_plan_is_replaced_although_the_gate_was_not_told_of_its_pull_request(ci, bob):
    propose(ci, plan=plan("old")), propose(ci, plan=plan("new"))
    ci.gate(plan=plan("old"), actor="alice")
    assert offered(bob) == [id_of(ci.gate(plan=plan("new"), **CODE))]


@pytest.mark.parametrize(
    ("status", "waiting"), [("succeeded", []), ("started", []), ("failed", []), ("blocked", ["network"])]
)
def test_an_apply_that_went_ahead_ends_the_wait_until_the_gate_is_asked_again(clock, ci, bob, status, waiting):
    clock.set()
    ci.gate(plan=plan(), **CODE)
    assert stacks(bob) == ["network"]
    ci.record(plan=plan(), status=status, started_at=clock.at(seconds=-30), **CODE)
    assert stacks(bob) == waiting
    ci.gate(plan=plan(), **CODE)
    assert stacks(bob) == ["network"]


def test_a_review_on_the_forge_ends_the_wait_and_so_does_a_later_apply_that_ships_the_merge(ledger, ci, bob):
    ledger.rules(f'{RULES}approvers = ["bob", "carol"]')
    hook, code = Hook("github", repositories="github.example/acme/*"), CODE | {"repository": REPOSITORY}
    propose(ci, **code)
    assert stacks(bob) == ["network"]
    hook.deliver(review(CODE["commit"], timezone.now().isoformat(), by=CAROL))
    assert stacks(bob) == []

    merged_at = timezone.now().isoformat()
    hook.deliver(pull_request_event(CODE["commit"], merged_as=commit("merged"), at=merged_at))
    assert stacks(bob) == []
    other = pull_request(8, "other") | {"repository": REPOSITORY}
    propose(ci, "dns", **other)
    hook.deliver(pull_request_event(commit("other"), number=8, merged_as=commit("8"), at=timezone.now().isoformat()))
    assert stacks(bob) == ["dns"]
    ci.record(
        stack="dns", **pull_request(9, "later", merged_at=timezone.now().isoformat()) | {"repository": REPOSITORY}
    )
    assert stacks(bob) == []


@pytest.mark.parametrize("ending", ["closed", "ran out"])
@pytest.mark.parametrize("phase", ["apply", "state"])
def test_what_a_break_glass_let_through_the_gate_waits_once_that_ends(
    ci, bob, operator_named, monkeypatch, ending, phase
):
    alice = operator_named("alice")
    break_glass = path_of(alice.submit("/break-glass/new", environment="prod", reason="Down", duration="10m"))
    bob.submit(f"{break_glass}/authorize")
    assert ci.gate(phase=phase, plan=plan(), actor="alice", **CODE)["allowed"]
    assert offered(bob) == []
    if ending == "closed":
        alice.submit(f"{break_glass}/close")
    else:
        later = timezone.now() + timedelta(minutes=11)
        monkeypatch.setattr(timezone, "now", lambda: later)
    assert len(offered(bob)) == 1


def test_a_break_glass_awaits_those_who_can_authorize_it(ledger, ci, bob, operator_named, viewer):
    ledger.rules(f'{RULES}approvers = ["alice", "bob"]')
    alice, erin = operator_named("alice"), operator_named("erin")
    requested = path_of(alice.submit("/break-glass/new", environment="prod", reason="Out of disk", duration="10m"))
    declared = ci.record(actor="alice", break_glass={"reason": "Checkout is down"})
    shown = bob.open("/approvals")
    assert shown.links("Open to authorize") == [f"/break-glass/{declared['id']}", requested]
    assert "2 decisions: 2 break-glass requests" in shown.text
    assert list(map(count, (bob, alice, erin, viewer))) == [2, 0, 0, 0]
    alice.submit(f"{requested}/close"), bob.submit(f"/break-glass/{declared['id']}/authorize")
    assert (count(bob), "Nothing awaits you" in bob.open("/approvals").text) == (0, True)


def test_a_redaction_awaits_every_other_admin(ledger, ci, bob, admin):
    ci.record(intent="hunter2")
    dana = type(admin)(ledger.browser("dana", "admin"))
    proposal = path_of(admin.submit("/redactions/new", text="hunter2", reason="A password"))
    assert dana.open("/approvals").links("Open to confirm") == [proposal]
    assert list(map(count, (dana, admin, bob))) == [1, 0, 0]
    assert "A password" not in bob.open("/approvals").text
    admin.submit(f"{proposal}/withdraw")
    assert count(dana) == 0


def test_the_count_judges_again_only_the_plans_that_new_entries_affect(ledger, ci, bob, monkeypatch):
    judged, preview_gate = [], summary_cache.preview_gate
    monkeypatch.setattr(summary_cache, "preview_gate", lambda *given: judged.append(given) or preview_gate(*given))
    planned, _ = propose(ci, "app"), propose(ci, "dns", **pull_request(8, "other"))
    bob.open("/")
    assert judged == []
    assert (count(bob), len(judged)) == (2, 2)
    ci.record(stack="elsewhere")
    assert (count(bob), len(judged)) == (2, 2)
    bob.submit(f"/plans/{planned['id']}", decision="approved", not_me=NOT_ALICE)
    assert (count(bob), len(judged)) == (1, 3)
    ledger.rules("[environments.prod]")
    assert count(bob) == 0


def test_the_list_says_who_rejected_a_plan_and_why(ci, bob, operator_named):
    propose(ci)
    decide(operator_named("carol"), "rejected", comment="Wrong zone")
    assert "Rejected by carol: Wrong zone" in bob.open("/approvals").rows()[0]


def test_rejecting_with_some_plans_left_out_names_the_others_first(ci, bob):
    propose(ci, "app"), propose(ci, "dns"), propose(ci, "web")
    asked = decide(bob, "rejected", comment="No", without=forms(bob)[0].split()[0])
    assert "Reject the 2 plans that you did not tick?" in asked.text
    assert "This rejects dns in prod and web in prod." in asked.text
    assert stacks(bob) == ["app", "dns", "web"]


def test_the_list_shows_the_values_that_a_plan_changes(ledger, ci, bob):
    ledger.rules(f"{RULES}record_values = true")
    planned = propose(ci, plan=plan("plan", change(OPENED.address, attributes=["ingress"]), change("a.other")))
    send_values(ci, planned, [OPENED])
    shown = bob.open("/approvals").text
    assert ("10.0.0.0/8 → 0.0.0.0/0" in shown, "and 1 more change" in shown) == (True, True)


@pytest.mark.parametrize("trust", ["claimed", "verified"])
@pytest.mark.parametrize("where", ["head", "trial merge", "deployment"])
def test_an_approval_on_the_forge_ends_the_wait(ledger, ci, bob, trust, where):
    ledger.rules(f'{RULES}approvers = ["bob", "carol"]\ntrust = "{trust}"')
    hook, head = Hook("github", repositories="github.example/acme/*"), CODE["commit"]
    planned_at = commit("trial") if where == "trial merge" else head
    opened = pull_request_event(head, at=timezone.now().isoformat())
    opened["pull_request"]["merge_commit_sha"] = commit("trial")
    hook.deliver(opened)
    propose(ci, repository=REPOSITORY, commit=planned_at, pipeline={"system": "github", "run_id": "1"})
    assert stacks(bob) == ["network"]
    hook.deliver((deployment_review if where == "deployment" else review)(head, timezone.now().isoformat(), by=CAROL))
    assert stacks(bob) == []


def test_a_finding_is_explained_in_words(ledger, ci, bob):
    ledger.rules('[environments.staging]\n[environments.prod]\napprovals = 1\npromote_from = "staging"\n')
    ci.record(environment="staging", commit=commit("older"))
    propose(ci)
    assert "promotion-skipped It had not first been applied in the earlier" in bob.open("/approvals").text
