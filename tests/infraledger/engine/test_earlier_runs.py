"""A search that reaches its limit never makes an apply compliant for want of what it did not read."""

from datetime import timedelta
from itertools import product

import pytest

from infraledger.controls.assessment import assess
from infraledger.engine.entry_store import MemoryEntryStore
from infraledger.engine.merged_runs import LOOK_BACK_LIMIT, load_run
from tests.support.memory_ledger import HEAD, MemoryLedger, edit, planned, pull
from tests.support.records import failure

CODE = {"commit": HEAD, "pull_requests": [pull()]}


def bury(history, **fields):
    for number in range(LOOK_BACK_LIMIT + 5):
        history.apply(**{"phase": "plan", "plan": planned(edit(), file=f"again {number}")} | CODE | fields)


def test_an_old_rejection_of_a_plan_stands(reviewed):
    reviewed.plan(plan=planned(edit(), file="first"), **CODE)
    reviewed.approve("carol", "first", decision="rejected")
    bury(reviewed)
    reviewed.review()
    assert reviewed.apply(plan=planned(edit()), **CODE).controls == ["rejected"]


def test_an_old_rejection_in_a_record_stands(reviewed):
    reviewed.plan(plan=planned(edit(), file="first"), approvals=[{"approver": "carol", "decision": "rejected"}], **CODE)
    bury(reviewed)
    reviewed.review()
    assert reviewed.apply(plan=planned(edit()), **CODE).controls == ["rejected"]


def test_an_old_policy_failure_of_the_same_changes_stands(reviewed):
    reviewed.plan(plan=planned(edit(), file="first"), policy_results=[failure()], **CODE)
    bury(reviewed)
    reviewed.review()
    assert reviewed.apply(plan=planned(edit()), **CODE).controls == ["policy-failed"]


def test_a_review_stays_with_the_plan_that_it_saw(reviewed):
    reviewed.plan(plan=planned(edit(value="harmless"), file="first"), **CODE)
    reviewed.review()
    bury(reviewed)
    assert reviewed.apply(plan=planned(edit()), **CODE).controls == ["plan-mismatch"]


def test_an_approval_that_an_unread_apply_may_have_used_does_not_count(reviewed):
    reviewed.plan(plan=planned(edit()), **CODE)
    reviewed.review()
    reviewed.apply(plan=planned(edit()), **CODE)
    bury(reviewed, phase="apply", status="blocked")
    assert not reviewed.gate(plan=planned(edit()), **CODE).allowed
    reviewed.approve("carol")
    assert reviewed.gate(plan=planned(edit()), **CODE).allowed


class CountingStore(MemoryEntryStore):
    look_ups = 0

    def positions(self, key, window):
        self.look_ups += 1
        return super().positions(key, window)


def own_approval(history, number):
    history.apply(plan=planned(edit(), file=str(number)), approvals=[{"approver": "bob"}], **CODE)


def another_approver(history, number):
    history.apply(plan=planned(edit(), file=str(number)), approvals=[{"approver": f"user{number}"}], **CODE)


def another_approver_of_the_plan(history, number):
    history.approve(f"user{number}", str(number))
    history.apply(plan=planned(edit(), file=str(number)), **CODE)


def no_changes(history, number):
    history.apply(plan=planned(file=str(number)), **CODE)


@pytest.mark.parametrize(
    ("apply", "is_batch"),
    [*product([own_approval, another_approver, no_changes], [False, True]), (another_approver_of_the_plan, False)],
)
def test_each_earlier_apply_of_a_commit_adds_no_more_look_ups_than_the_last(apply, is_batch):
    history, look_ups = MemoryLedger("untimed", timedelta()) if is_batch else MemoryLedger(), []
    history.rules("approvals = 1")
    history.review("carol")
    for number in range(1, 31):
        history.plan(plan=planned(edit(), file=str(number)), **CODE)
        apply(history, number)
        if number % 10 == 0:
            store = CountingStore(history.entries)
            assert assess(store, load_run(store, list(history.runs)[-1])).verdict
            look_ups.append(store.look_ups)
    assert look_ups[2] - look_ups[1] <= look_ups[1] - look_ups[0]
