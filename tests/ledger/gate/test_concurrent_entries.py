"""The gate judges outside the log's lock, and repeats a refusal from its cache. Neither may miss an entry."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from ledger.gate import actions
from tests.support.records import failure, sha

PLAN = {"hash": sha("plan")}


@pytest.fixture
def judged(monkeypatch):
    """Lists the gate's assessments. After each, it calls the next of `judged.then`, as another process might."""

    class Judged(list):
        then = []

    def assess(store, run):
        assessments.append(assessment := assess_as_gate(store, run))
        if assessments.then:
            assessments.then.pop(0)()
        return assessment

    assessments, assess_as_gate = Judged(), actions.assess_as_gate
    monkeypatch.setattr(actions, "assess_as_gate", assess)
    return assessments


def test_an_entry_that_arrives_while_the_gate_is_judging_counts(ledger, ci, judged):
    ledger.rules("[environments.prod]\napprovals = 0")
    judged.then = [lambda: ci.attach(plan_hash=PLAN["hash"], policy_results=[failure()])]
    assert not ci.gate(plan=PLAN)["allowed"]
    assert [assessment.allowed for assessment in judged] == [True, False]


def test_another_stack_s_entry_does_not_make_the_gate_judge_again(ledger, ci, judged):
    ledger.rules("[environments.prod]\napprovals = 0")
    judged.then = [lambda: ci.record(stack="other", plan=PLAN, policy_results=[failure()])]
    assert ci.gate(plan=PLAN)["allowed"]
    assert len(judged) == 1


def test_a_gate_whose_evidence_keeps_changing_judges_under_the_lock(ledger, ci, judged):
    ledger.rules("[environments.prod]\napprovals = 0")
    judged.then = [lambda n=n: ci.attach(plan_hash=PLAN["hash"], policy_results=[failure(f"p{n}")]) for n in range(3)]
    assert len(ci.gate(plan=PLAN)["findings"]) == 3


def test_a_refusal_is_repeated_without_judging_until_its_evidence_changes(ledger, ci, judged):
    ledger.rules("[environments.prod]\napprovals = 1")
    first = ci.gate(key="k", plan=PLAN, actor="alice")
    ci.record(stack="other")
    with CaptureQueriesContext(connection) as queries:
        assert ci.gate(key="k", plan=PLAN, actor="alice") == first
    assert (first["allowed"], len(judged)) == (False, 1)
    assert not [query for query in queries if "FOR UPDATE" in query["sql"]]
    approval = {"stack": "network", "environment": "prod", "plan_hash": PLAN["hash"]}
    ledger.person("bob", "operator").make("/approvals", approval)
    assert ci.gate(key="k", plan=PLAN, actor="alice")["allowed"]


def test_a_refusal_is_not_repeated_to_another_token(ledger, ci, judged):
    ledger.rules("[environments.prod]\napprovals = 1")
    ci.gate(key="k", plan=PLAN)
    assert (
        ledger.pipeline("dev", environment="dev").refusal("/gate", {"stack": "network", "environment": "prod"})[0]
        == 403
    )
    ledger.pipeline("other").gate(key="k", plan=PLAN)
    assert len(judged) == 2


def test_a_refusal_ends_with_its_freeze(clock, ledger, ci):
    ledger.rules(f"[environments.prod]\nfreezes = [{{from = {clock.at(days=-2)}, until = {clock.at(days=-1)}}}]")
    clock.set(days=-1, seconds=-1)
    assert not ci.gate(key="k")["allowed"]
    clock.set(days=-1)
    assert ci.gate(key="k")["allowed"]
