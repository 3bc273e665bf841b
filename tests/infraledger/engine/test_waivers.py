import pytest

from infraledger.controls.policies import used_waivers
from tests.support.memory_ledger import at, edit, planned, saved
from tests.support.records import failure, waiver

FAILING = {"author": "alice", "policy_results": [failure()]}


@pytest.mark.parametrize(
    ("grant", "verdict"),
    [
        ({}, "excepted"),
        ({"policy": "No-Public-*", "environment": "pr*", "stack": "net*", "resource": "aws_subnet.*"}, "excepted"),
        ({"policy": "no-public"}, "violation"),
        ({"environment": "staging"}, "violation"),
        ({"stack": "dns"}, "violation"),
        ({"resource": "aws_subnet.db"}, "violation"),
        ({"scope": {"environments": "staging"}}, "violation"),
    ],
)
def test_a_waiver_covers_when_policy_environment_stack_and_resource_match(prod, grant, verdict):
    prod.waive(**grant)
    assert prod.apply(**FAILING).verdict == verdict


@pytest.mark.parametrize(
    ("by", "expected"), [("carol", "carol waived it"), ("alice", "is an author"), ("erin", "not among the approvers")]
)
def test_it_comes_from_an_approver_who_is_not_an_author(prod, by, expected):
    prod.rules('approvers = ["alice", "carol"]')
    prod.waive(by=by)
    run = prod.apply(**FAILING)
    assert expected in run.message
    assert run.allowed == (by == "carol")


def test_under_verified_trust_only_a_persons_own_waiver_covers(prod):
    prod.rules('trust = "verified"')
    assert "only a pipeline reported it" in prod.apply(**FAILING, waivers=[waiver()]).message
    granted = prod.waive()
    run = prod.apply(**FAILING, waivers=[waiver()])
    assert (run.verdict, [waiver.id for waiver in used_waivers(run.assessment.case)]) == ("excepted", [granted])


def test_one_granted_after_the_apply_began_covers_nothing_even_if_the_record_comes_later(prod):
    prod.wait("5m")
    prod.waive()
    assert prod.apply(**FAILING, started_at=at("10:04")).verdict == "violation"


@pytest.mark.parametrize(("wait", "verdict"), [("58m", "excepted"), ("59m", "violation")])
def test_it_covers_until_it_expires(prod, wait, verdict):
    prod.waive(lasts="1h")
    prod.wait(wait)
    assert prod.apply(**FAILING).verdict == verdict


@pytest.mark.parametrize(
    ("wait", "expected"), [("58m", "waived it until 2026-03-02 11:01 UTC"), ("59m", "reached the longest life")]
)
def test_a_longer_one_lapses_at_the_age_that_the_rules_allow(prod, wait, expected):
    prod.rules('max_waiver = "1h"')
    prod.waive(lasts="30d")
    prod.wait(wait)
    assert expected in prod.apply(**FAILING).message


def test_one_in_a_record_dates_from_that_runs_start(prod):
    prod.rules('max_waiver = "1h"')
    prod.plan(plan=planned(edit()), **FAILING, waivers=[waiver()])
    assert prod.gate(plan=saved()).verdict == "excepted"
    prod.wait("1h")
    assert prod.gate(plan=saved(), waivers=[waiver()]).verdict == "violation"


def test_a_revocation_ends_it_and_changes_no_earlier_verdict(prod):
    granted = prod.waive()
    before = prod.apply(**FAILING)
    prod.revoke(granted)
    late = prod.apply(**FAILING, started_at=at("10:01:40"))
    assert (before.verdict, late.verdict) == ("excepted", "excepted")
    assert prod.apply(**FAILING).message == (
        "Policy “no-public-ip” (conftest) failed on aws_subnet.app. Its waiver does not count, because "
        "dana revoked it at 2026-03-02 10:02 UTC. Fix the change, or get a waiver for it: "
        "infraledger waive no-public-ip --env prod --stack network --resource aws_subnet.app --expires 7d --reason WHY"
    )


def test_one_that_records_repeat_can_be_revoked(prod):
    [recorded] = used_waivers(prod.apply(**FAILING, waivers=[waiver()]).assessment.case)
    prod.revoke(recorded.id)
    assert prod.apply(**FAILING, waivers=[waiver()]).verdict == "violation"


def test_a_dead_waiver_does_not_hide_a_live_one(prod):
    prod.waive()
    prod.revoke(prod.waive())
    assert prod.apply(**FAILING).verdict == "excepted"


def test_an_inherited_failure_brings_its_waiver(prod):
    prod.plan(plan=planned(edit()), **FAILING, waivers=[waiver()])
    assert prod.apply(plan=planned(edit(), file="again"), author="alice").verdict == "excepted"


def test_a_waiver_excepts_no_other_finding(reviewed):
    reviewed.waive(policy="*")
    assert reviewed.apply(**FAILING).verdict == "violation"


def denial(message, resource=None, policy="main.deny"):
    return {"outcome": "fail", "engine": "conftest", "policy": policy, "resource": resource, "message": message}


PUBLIC, UNENCRYPTED = denial("The subnet is public"), denial("The bucket is not encrypted")


def verdicts(history, *failures, **fields):
    return [history.apply(author="alice", policy_results=[failed], **fields).verdict for failed in failures]


@pytest.mark.parametrize("message", ["The subnet is public", "* is public"])
def test_waiver_of_a_shared_name_covers_only_the_failure_with_its_message(prod, message):
    prod.waive(policy="main.deny", message=message)
    assert verdicts(prod, PUBLIC, UNENCRYPTED) == ["excepted", "violation"]


@pytest.mark.parametrize("policy", ["main.deny", "main", "aws_s3", "terraform.plan.violation"])
@pytest.mark.parametrize("terms", [{}, {"resource": "a.logs"}, {"policy": "*"}, {"message": "*"}])
def test_one_with_no_message_covers_only_what_failed_when_it_was_granted(prod, policy, terms):
    public, unencrypted = (denial(message, "a.logs", policy) for message in ("It is public", "It is not encrypted"))
    prod.plan(policy_results=[public])
    prod.waive(**{"policy": policy} | terms)
    assert verdicts(prod, unencrypted, public, unencrypted, public) == ["violation", "excepted"] * 2
    assert verdicts(prod, public, stack="dns") == ["violation"]


@pytest.mark.parametrize("policy", ["main.deny_public", "NET001", "no-public-ip"])
def test_rule_with_a_name_of_its_own_needs_no_message(prod, policy):
    prod.waive(policy=policy)
    assert (
        verdicts(prod, denial("a is public", policy=policy), denial("b is public", policy=policy)) == ["excepted"] * 2
    )


def test_one_that_records_repeat_stays_bound_to_the_first_records_failure(prod):
    recorded = {"waivers": [waiver(policy="main.deny", resource=None)]}
    assert verdicts(prod, PUBLIC, UNENCRYPTED, PUBLIC, **recorded) == ["excepted", "violation", "excepted"]


def test_repeating_one_in_a_new_record_does_not_renew_it(prod):
    prod.rules('max_waiver = "1h"')
    first = prod.apply(**FAILING, waivers=[waiver()])
    prod.wait("1h")
    assert (first.verdict, prod.apply(**FAILING, waivers=[waiver()]).verdict) == ("excepted", "violation")


@pytest.mark.parametrize(("raised_after", "verdict"), [("30m", "excepted"), ("2h", "violation")])
@pytest.mark.parametrize("raised", ['max_waiver = "30d"', ""])
def test_raising_the_limit_extends_a_live_waiver_and_brings_back_no_lapsed_one(prod, raised_after, raised, verdict):
    prod.rules('max_waiver = "1h"')
    prod.waive(lasts="20d")
    prod.wait(raised_after)
    prod.rules(raised)
    prod.wait("2h")
    assert prod.apply(**FAILING).verdict == verdict
