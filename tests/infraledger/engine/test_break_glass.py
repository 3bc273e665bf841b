from datetime import timedelta

import pytest

from infraledger.engine.break_glass import load_break_glass, unreviewed_findings
from infraledger.records.administration import UserChange, UserEvent
from tests.support.memory_ledger import MemoryLedger, at
from tests.support.records import failure

DECLARED = {"actor": "alice", "break_glass": {"reason": "Checkout is down"}}


def due(history, break_glass):
    return [opens_at for opens_at, _ in unreviewed_findings(load_break_glass(history.store, break_glass))]


class TestARequest:
    def test_covers_nothing_until_it_is_authorized_and_then_every_finding(self, reviewed):
        break_glass = reviewed.request_break_glass()
        before = reviewed.apply(actor="alice")
        reviewed.authorize(break_glass)
        run = reviewed.apply(actor="alice", policy_results=[failure()])
        assert (before.verdict, run.verdict, run.controls) == ("violation", "excepted", ["unapproved", "policy-failed"])
        assert all(message.endswith("It is covered by a break-glass, authorized by dana.") for message in run.messages)
        assert reviewed.gate(actor="alice").allowed

    @pytest.mark.parametrize(("wait", "verdict"), [("58m", "excepted"), ("59m", "violation")])
    def test_runs_from_its_authorization(self, reviewed, wait, verdict):
        break_glass = reviewed.request_break_glass(duration="1h")
        reviewed.wait("3h")
        reviewed.authorize(break_glass)
        reviewed.wait(wait)
        assert reviewed.apply(actor="alice").verdict == verdict

    @pytest.mark.parametrize(
        ("scope", "verdict"),
        [({"stack": "Net*"}, "excepted"), ({"stack": "dns"}, "violation"), ({"environment": "dev"}, "violation")],
    )
    def test_covers_only_its_scope(self, reviewed, scope, verdict):
        reviewed.authorize(reviewed.request_break_glass(**scope))
        assert reviewed.apply(actor="alice").verdict == verdict

    def test_ends_by_closing(self, reviewed):
        break_glass = reviewed.request_break_glass()
        reviewed.authorize(break_glass)
        during = reviewed.apply(actor="alice")
        reviewed.close(break_glass)
        spooled = reviewed.apply(actor="alice", started_at=at("10:03:40"))
        assert [run.verdict for run in (during, spooled, reviewed.apply(actor="alice"))] == [
            "excepted",
            "excepted",
            "violation",
        ]

    def test_covers_no_apply_that_a_script_dates_to_the_second_in_which_it_was_closed(self):
        quick = MemoryLedger(step=timedelta(milliseconds=100))
        quick.rules("approvals = 1")
        break_glass = quick.request_break_glass()
        quick.authorize(break_glass)
        during = quick.apply(actor="alice")
        quick.close(break_glass)
        assert (during.verdict, quick.apply(actor="alice").verdict) == ("excepted", "violation")

    def test_does_not_cover_a_late_record_of_an_earlier_apply(self, reviewed):
        reviewed.authorize(reviewed.request_break_glass())
        assert reviewed.apply(actor="alice", started_at=at("10:01:30")).verdict == "violation"

    def test_leaves_a_compliant_apply_compliant(self, prod):
        prod.rules()
        prod.authorize(prod.request_break_glass())
        assert prod.apply(**DECLARED).verdict == "compliant"

    def test_is_due_for_review_after_it_ends_until_somebody_reviews_it(self, prod):
        prod.rules('[environments.prod.break_glass]\nreview_within = "2h"')
        break_glass = prod.request_break_glass(duration="1h")
        assert due(prod, break_glass) == []
        prod.authorize(break_glass)
        assert due(prod, break_glass) == [at("13:02")]
        prod.close(break_glass)
        assert due(prod, break_glass) == [at("12:03")]
        prod.review_break_glass(break_glass)
        assert due(prod, break_glass) == []

    @pytest.mark.parametrize(
        ("fields", "verdict"),
        [
            ({"actor": "ASmith"}, "excepted"),
            ({"actor": "bob"}, "violation"),
            ({"actor": "bob", "author": "alice"}, "violation"),
            ({"actor": "alice@elsewhere.example"}, "violation"),
            ({}, "violation"),
            ({"actor": "bob", "break_glass": {"reason": "Me too"}}, "violation"),
        ],
    )
    def test_covers_its_requester_and_nobody_else(self, prod, fields, verdict):
        prod.rules("approvals = 1", 'aliases = { alice = ["asmith"] }')
        prod.add(UserChange(UserEvent.CREATED, "alice", "operator"))
        prod.authorize(prod.request_break_glass())
        assert (prod.gate(**fields).verdict, prod.apply(**fields).verdict) == (verdict, verdict)

    def test_covers_a_colleague_who_names_its_id(self, reviewed):
        break_glass = reviewed.request_break_glass()
        reviewed.authorize(break_glass)
        for named in (
            {"reason": break_glass[:8]},
            {"reason": "Down", "incident": f"https://ledger.example/{break_glass}"},
        ):
            run = reviewed.apply(actor="bob", break_glass=named)
            assert (run.verdict, run.controls) == ("excepted", ["unapproved"])

    @pytest.mark.parametrize(("stack", "verdict"), [("*", "violation"), ("*work", "violation"), ("net*", "excepted")])
    def test_lasts_no_longer_than_the_shortest_limit_in_its_scope(self, prod, stack, verdict):
        prod.rules('approvals = 1\n[environments.prod.stacks."db-*"]\nbreak_glass.max_duration = "30m"')
        prod.authorize(prod.request_break_glass(stack=stack, duration="1h"))
        assert prod.apply(actor="alice").verdict == "excepted"
        prod.wait("30m")
        assert prod.apply(actor="alice").verdict == verdict


class TestADeclaration:
    def test_is_a_violation_until_it_is_authorized_afterwards(self, prod):
        prod.rules('approvers = ["alice", "@sre"]', 'teams = { sre = ["dana", "erin"] }')
        run = prod.apply(**DECLARED)
        assert (run.verdict, run.message) == (
            "violation",
            "alice used break-glass at 2026-03-02 10:01 UTC: “Checkout is down”. Nobody has authorized it. "
            "Ask dana or erin to authorize it.",
        )
        prod.authorize(run.id)
        assert run.verdict == "excepted"
        assert run.message.endswith("authorized afterwards by dana.")

    def test_that_is_authorized_covers_that_run_alone(self, reviewed):
        reviewed.gate(key="k", **DECLARED)
        run = reviewed.apply(key="k", **DECLARED)
        reviewed.authorize(run.id)
        assert (run.verdict, run.controls) == ("excepted", ["unapproved", "break-glass-unauthorized", "gate-bypassed"])
        assert reviewed.apply(**DECLARED).verdict == "violation"

    @pytest.mark.parametrize(
        ("rules", "actor", "named", "verdict"),
        [
            ("", "alice", "dana", "excepted"),
            ("", "alice", "Alice", "violation"),
            ("", None, "dana", "violation"),
            ("", "alice", "ci[bot]", "violation"),
            ('trust = "verified"', "alice", "dana", "violation"),
            ('approvers = ["bob"]', "alice", "dana", "violation"),
            ('approvers = ["bob"]\nbreak_glass.approvers = ["dana"]', "alice", "dana", "excepted"),
            ('approvers = ["bob"]\nbreak_glass.approvers = ["dana"]', "alice", "bob", "violation"),
        ],
    )
    def test_may_name_an_approver_other_than_the_actor_where_claims_are_trusted(
        self, prod, rules, actor, named, verdict
    ):
        prod.rules(f"approvals = 1\n{rules}")
        run = prod.apply(actor=actor, break_glass={"authorized_by": named})
        assert (run.verdict, "break-glass-unauthorized" in run.controls) == (verdict, verdict == "violation")

    def test_is_unreviewed_after_three_days(self, prod):
        run = prod.apply(**DECLARED)
        prod.wait("71h")
        assert prod.open == []
        prod.wait("1h")
        assert prod.open_message == (
            "The break-glass by alice in prod ended at 2026-03-02 10:00 UTC, and its review was due by "
            "2026-03-05 10:00 UTC. Somebody who did not request, authorize or use it must review it."
        )
        prod.review_break_glass(run.id)
        assert prod.open == []
