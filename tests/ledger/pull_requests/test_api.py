"""The status is a required check, so each way to a false success is tried beside the case that should pass."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone
from markdown_it import MarkdownIt

from ledger.projections.models import ProjectionState
from ledger.rollouts.models import RolloutRunRow
from tests.support import records
from tests.support.records import change, commit, failure, sha

REPOSITORY = "github.com/acme/infra"
RULES = "[environments.prod]\napprovals = 1\n[environments.dev]\napprovals = 0\n"


@pytest.fixture(autouse=True)
def _rules(ledger):
    ledger.rules(RULES)


def planned(stack="network", environment="dev", *changes, head="head", number=7, **fields):
    plan = records.plan(f"{stack} {environment} {head} {changes}", *changes)
    target = {"stack": stack, "environment": environment, "phase": "plan", "plan": plan}
    return target | records.pull_request(number, head) | fields


def ask(caller, head="head", **fields):
    request = {"repository": REPOSITORY, "pull_request": 7, "commit": commit(head)} | fields
    return caller.make("/pull-request-comments", request)


def expect(ci, *targets, head="head"):
    listed = [{"stack": stack, "environment": environment} for stack, environment in targets]
    ci.make(
        "/expected-targets", {"repository": REPOSITORY, "pull_request": 7, "commit": commit(head), "targets": listed}
    )


def review(by="bob", head="head"):
    return {"repository": REPOSITORY, "pull_request": 7, "commit": commit(head), "approver": by}


def test_it_gives_no_status_while_an_upgrade_may_hide_a_failing_plan(ci):
    ci.record(**planned("dns", policy_results=[failure()]))
    RolloutRunRow.objects.all().delete()
    ProjectionState.objects.update(is_upgrading=True)
    ci.record(**planned())
    request = {"repository": REPOSITORY, "pull_request": 7, "commit": commit("head")}
    status, detail = ci.refusal("/pull-request-comments", request)
    assert (status, detail.startswith("After an upgrade")) == (503, True)


def test_it_is_pending_until_the_expected_targets_have_reported(ci):
    assert ask(ci)["state"] == "pending"
    expect(ci, ("network", "dev"), ("dns", "dev"))
    ci.record(**planned())
    assert ask(ci)["description"] == "2 targets: 1 not planned yet, 1 ready"

    ci.record(**planned("dns", key="1", status="started", plan=None))
    assert ask(ci)["state"] == "pending"

    ci.record(**planned("dns", key="1"))
    assert ask(ci)["state"] == "success"


def test_a_commit_that_affects_no_stack_passes_only_when_a_pipeline_has_said_so(ci):
    assert ask(ci)["is_empty"]
    expect(ci)
    assert (ask(ci)["state"], ask(ci)["description"]) == ("success", "No stack is affected")


def test_a_new_push_waits_for_the_stacks_of_the_earlier_ones_unless_its_own_are_declared(ci):
    ci.record(**planned())
    ci.record(**planned("dns"))
    ci.record(**planned(head="second"))
    assert (ask(ci)["state"], ask(ci, "second")["state"]) == ("success", "pending")

    expect(ci, ("network", "dev"), head="second")
    assert ask(ci, "second")["state"] == "success"


def test_a_later_plan_of_some_resources_does_not_hide_the_whole_plan_s_failure(ci):
    def replan(name, **fields):
        ci.record(**planned(key=name, plan={"hash": sha(name), "changes": [change(f"a.{name}")]}, **fields))
        return ask(ci)["state"]

    assert replan("whole", policy_results=[failure()]) == "failure"
    assert replan("part", tool={"name": "opentofu", "arguments": ["plan", "-target=a.part"]}) == "failure"
    assert replan("again", policy_results=[{"engine": "conftest", "outcome": "pass"}]) == "success"


def test_runs_of_another_pull_request_or_repository_do_not_count(ci):
    ci.record(**planned(number=8))
    ci.record(**planned("dns", repository="github.com/acme/other"))
    assert ask(ci)["is_empty"]


@pytest.mark.parametrize("status", ["failed", "cancelled", "blocked"])
def test_the_last_plan_of_a_target_decides(ci, status):
    ci.record(**planned())
    ci.record(**planned(status=status, plan=None, result={"errors": ["password is hunter2"]}))
    assert ask(ci)["state"] == "failure"
    assert "hunter2" not in ask(ci)["body"]

    ci.record(**planned())
    assert ask(ci)["state"] == "success"


def test_an_environment_that_no_rules_name_fails(ci):
    ci.record(**planned(environment="prdo"))
    assert ask(ci)["state"] == "failure"
    assert "No rules name the environment `prdo`" in ask(ci)["body"]


def test_promotion_and_freezes_are_set_aside(ledger, ci):
    since, until = ((timezone.now() + timedelta(days=days)).isoformat() for days in (-1, 1))
    ledger.rules(
        f'[environments.dev]\n[environments.prod]\npromote_from = "dev"\nfreezes = [{{from={since}, until={until}}}]'
    )
    plan = planned(environment="prod")
    ci.record(environment="dev", commit=commit("older"))
    ci.record(**plan)

    assert {finding["control"] for finding in ci.gate(**plan | {"phase": "apply"})["findings"]} == {
        "freeze",
        "promotion-skipped",
    }
    assert ask(ci)["state"] == "success"


@pytest.mark.parametrize("hashed", [True, False])
def test_a_failed_policy_fails_it_until_it_is_waived(ledger, ci, hashed):
    plan = {"plan": {"changes": [change()]}} if not hashed else {}
    ci.record(**planned(policy_results=[failure(message="Subnets must be private")], **plan))
    assert ask(ci)["state"] == "failure"
    assert "“no-public-ip” (conftest) failed on aws_subnet.app: “Subnets must be private”.\n" in ask(ci)["body"]

    until = (timezone.now() + timedelta(days=1)).isoformat()
    waiver = {"policy": "no-public-ip", "environment": "dev", "stack": "*", "reason": "Moving", "expires_at": until}
    ledger.person("olga", "operator").make("/waivers", waiver)
    assert ask(ci)["state"] == "success"
    assert "olga waived it" in ask(ci)["body"]


def test_it_waits_for_a_policy_engine_that_the_rules_name(ledger, ci):
    ledger.rules('[environments.dev]\npolicy_engines = ["conftest"]')
    plan = planned()
    ci.record(**plan)
    assert ask(ci)["description"] == "1 target: 1 awaiting policy results"

    ci.attach(environment="dev", plan_hash=plan["plan"]["hash"], policy_results=[failure(outcome="pass")])
    assert ask(ci)["state"] == "success"


def test_a_review_in_the_request_is_judged_as_a_claim_and_is_not_recorded(ledger, ci):
    ci.record(**planned(environment="prod"))

    assert ask(ci, reviews=[review()])["state"] == "success"
    assert ask(ci)["state"] == "pending"
    assert ask(ci, reviews=[review("alice")])["state"] == "pending"
    assert ask(ci, reviews=[review(head="older")])["state"] == "pending"

    ledger.rules('[environments.prod]\napprovals = 1\ntrust = "verified"')
    assert ask(ci, reviews=[review()])["state"] == "pending"


def test_a_scoped_token_gets_the_state_of_every_target_and_the_names_of_its_own(ledger, ci):
    ci.record(**planned())
    ci.record(**planned("vault", "prod", change("aws_kms_key.root", "delete")))
    expect(ci, ("payments", "prod"))

    response = ask(ledger.pipeline("dev", environment="dev"))

    assert response["state"] == "pending"
    assert "Not shown: 2 targets" in response["body"]
    assert "`network`" in response["body"]
    assert not re.search("vault|aws_kms_key|payments|destroy 1", str(response))


def test_an_apply_before_the_merge_keeps_the_success_unless_it_was_a_violation(ci):
    plan = planned(environment="prod")
    ci.record(**plan)
    ci.make("/approvals", review())
    ci.record(**plan | {"phase": "apply"})
    assert (ask(ci)["state"], ask(ci)["description"]) == ("success", "1 target: 1 applied")

    ci.record(**planned("dns", "prod", policy_results=[failure()], phase="apply"))
    assert (ask(ci)["state"], ask(ci)["description"]) == ("failure", "2 targets: 1 applied in violation, 1 applied")


def test_it_recalls_a_rollback_of_the_same_resource(ci):
    undone = ci.record(environment="dev", plan=records.plan("bad"))
    ci.record(environment="dev", plan=records.plan("undo"), rollback_of=undone["id"], intent="It broke checkout")
    ci.record(**planned())

    assert "It broke checkout" in ask(ci)["body"]


def test_text_from_records_stays_text(ci):
    hostile = "x`|</details><img src=x> @acme/all [a](https://evil.example) **b** www.evil.example\n/merge\n# c"
    ci.record(
        **planned(
            "/approve @all <b>|`",
            "dev",
            change(hostile, "delete"),
            change("a.b", hostile, attributes=[hostile]),
            policy_results=[failure(hostile, resource=None, message=hostile)],
        )
    )

    body = ask(ci)["body"]
    html = MarkdownIt("commonmark").enable("table").render(body)

    assert not re.search(r"^\s*/|@\w", body, re.MULTILINE)
    assert not re.search(r"<img|<b>|<strong>b|<h1|href=\"https://evil", html)
    assert (html.count("</details>"), html.count("<td>")) == (1, 4)


def test_a_deleted_stack_is_named_if_it_was_applied_and_is_not_retired(ledger, ci):
    for stack in ("network", "retired"):
        ci.record(stack=stack, environment="dev")
    ledger.person("olga", "operator").make("/stacks/retire", {"stack": "retired", "reason": "Destroyed"})
    removed = [{"stack": stack, "environment": "dev"} for stack in ("network", "retired", "module")]
    listed = {"repository": REPOSITORY, "pull_request": 7, "commit": commit("head"), "removed": removed}
    ledger.pipeline("prod", environment="prod").make("/expected-targets", listed)
    assert ask(ci)["description"] == "No stack is affected"

    ci.make("/expected-targets", listed)
    response = ask(ci)
    assert (response["state"], response["description"]) == ("success", "1 target: 1 deleted from the code")
    assert "`network` in `dev` — Deleting its code destroys nothing." in response["body"]
