"""An assessment stores few dependencies, and those still catch every entry that changes it."""

import pytest

from bench.workload import RULES, runs_of_one_commit
from ledger.integrity.check import check_integrity
from ledger.integrity.rebuild import rebuild
from ledger.projections.models import AssessmentDependency
from ledger.runs import projection
from tests.support.memory_ledger import edit, planned, saved
from tests.support.records import commit, failure, run, sha

CODE = {"commit": commit("head"), "actor": "alice"}
APPROVED = {"approvals": [{"approver": "bob", "at": "2026-03-02T10:00:00Z"}]}


def at(minute):
    return {"started_at": f"2026-03-02T10:{minute:02}:00Z"}


@pytest.fixture
def reviewed(clock, ledger):
    clock.set(days=-3650)
    ledger.rules("[environments.prod]\napprovals = 1")
    clock.set()


def controls(auditor, answer):
    return [finding["control"] for finding in auditor.run(answer)["findings"]]


@pytest.fixture
def assessed(monkeypatch):
    """The id of each run that is assessed."""
    ids, assess = [], projection.assess
    monkeypatch.setattr(projection, "assess", lambda store, merged: ids.append(merged.id) or assess(store, merged))
    return ids


@pytest.mark.parametrize("has_times", [True, False])
def test_a_late_attachment_to_an_earlier_plan_of_the_code_reaches_the_apply(ledger, ci, auditor, has_times):
    ledger.rules("[environments.prod]")
    plan = run(phase="plan", plan=planned(edit(), file="first"), **CODE | (at(1) if has_times else {}))
    apply = run(plan=planned(edit(), file="second"), **CODE | (at(2) if has_times else {}))
    answer = ci.make("/runs/batch", [plan, apply])["results"][1]
    assert controls(auditor, answer) == []
    ci.attach(plan_hash=sha("first"), policy_results=[failure()])
    assert controls(auditor, answer) == ["policy-failed"]
    check_integrity()


def test_the_ending_of_a_plan_that_began_in_the_applys_batch_reaches_the_apply(ledger, ci, auditor):
    ledger.rules("[environments.prod]")
    plan = run(key="plan", phase="plan", status="started", **CODE)
    answer = ci.make("/runs/batch", [plan, run(plan=planned(edit(), file="second"), **CODE)])["results"][1]
    ending = {"status": "succeeded", "plan": planned(edit(), file="first"), "policy_results": [failure()]}
    ci.record(key="plan", phase="plan", **ending)
    assert controls(auditor, answer) == ["policy-failed"]
    check_integrity()


@pytest.mark.parametrize("late", [CODE, {"plan": saved()}], ids=["of the commit", "of the plan"])
def test_a_late_apply_that_used_the_approval_reaches_the_next(reviewed, ci, auditor, late):
    ci.record(phase="plan", plan=planned(edit()), **CODE | APPROVED | at(1))
    answer = ci.record(plan=saved(), **CODE | at(3))
    assert controls(auditor, answer) == []
    ci.record(**late | at(2))
    assert controls(auditor, answer) == ["unapproved"]
    check_integrity()


@pytest.mark.parametrize("with_times", [True, False])
def test_runs_at_one_commit_are_assessed_once_and_add_one_dependency_for_each_earlier_plan(
    ledger, ci, assessed, with_times
):
    ledger.rules(RULES)
    runs = runs_of_one_commit("network", 40, with_times=with_times)
    ids = [result["id"] for part in (runs[:20], runs[20:]) for result in ci.make("/runs/batch", part)["results"]]
    assert sorted(assessed) == sorted(ids)
    earlier, later = (AssessmentDependency.objects.filter(owner=ids[at]).count() for at in (29, 39))
    assert later - earlier == 5
    for replay in (check_integrity, rebuild):
        assessed.clear()
        replay()
        assert sorted(assessed) == sorted(ids)


def test_stacks_at_one_commit_do_not_depend_on_each_other(ledger, ci, assessed):
    ledger.rules(RULES)
    batches = (runs_of_one_commit(f"stack-{number}", 2, with_times=True) for number in range(8))
    applies = [ci.make("/runs/batch", runs)["results"][1]["id"] for runs in batches]
    assert len(assessed) == 16
    assert len({AssessmentDependency.objects.filter(owner=apply).count() for apply in applies}) == 1
