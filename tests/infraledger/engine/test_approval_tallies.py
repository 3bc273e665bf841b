import pytest

from tests.support.memory_ledger import at, edit, planned, pull, saved
from tests.support.records import commit


def approved_by(*names, **fields):
    return [{"approver": name} | fields for name in names]


class TestUnapproved:
    @pytest.mark.parametrize(
        ("names", "controls"), [([], ["unapproved"]), (["bob"], ["unapproved"]), (["bob", "carol"], [])]
    )
    def test_is_raised_when_fewer_count_than_the_rules_ask(self, prod, names, controls):
        prod.rules("approvals = 2")
        assert prod.apply(actor="alice", approvals=approved_by(*names)).controls == controls

    def test_is_not_raised_by_default(self, prod):
        prod.rules()
        assert prod.apply(actor="alice").verdict == "compliant"

    def test_each_pull_request_needs_its_own(self, reviewed):
        reviewed.review(by="carol", pull_request=7)
        run = reviewed.apply(pull_requests=[pull(7), pull(8, "bob")])
        assert (
            run.message == "Pull request #8 needs 1 approval and has none. Ask somebody other than bob to approve it."
        )

    def test_says_whose_did_not_count_and_who_is_left_to_ask(self, prod):
        prod.rules(
            'approvals = 2\napprovers = ["@platform", "dana"]', 'teams = { platform = ["alice", "bob", "carol"] }'
        )
        assert prod.apply(author="alice", approvals=approved_by("alice", "bob")).message == (
            "Pull request #7 needs 2 approvals and has 1, from bob. "
            "The approval by alice does not count, because alice is an author of the change. "
            "Ask carol or dana to approve it."
        )

    def test_says_so_when_nobody_is_left_to_ask(self, prod):
        prod.rules('approvals = 1\napprovers = ["alice"]')
        assert "name nobody else who may approve it" in prod.apply(author="alice").message


class TestTheLatestDecision:
    @pytest.mark.parametrize(
        ("decisions", "controls"),
        [
            (["rejected", "approved"], []),
            (["dismissed", "approved"], []),
            (["approved", "rejected"], ["unapproved", "rejected"]),
            (["approved", "dismissed"], ["unapproved"]),
            (["rejected", "dismissed"], ["unapproved"]),
        ],
    )
    def test_blocks_the_apply(self, reviewed, decisions, controls):
        for decision in decisions:
            reviewed.review(decision=decision)
        assert reviewed.apply(author="alice").controls == controls

    @pytest.mark.parametrize("order", [1, -1])
    def test_of_a_review_that_the_forge_now_calls_dismissed_is_the_dismissal(self, reviewed, order):
        for decision in ["approved", "dismissed"][::order]:
            reviewed.review(decision=decision, at=at("10:00"))
        assert "because it was dismissed" in reviewed.apply(author="alice").message

    def test_is_the_last_before_the_apply_began(self, reviewed):
        reviewed.review()
        run = reviewed.apply(author="alice")
        reviewed.review(decision="rejected")
        assert run.verdict == "compliant"

    def test_cannot_come_afterwards(self, reviewed):
        run = reviewed.apply(author="alice")
        reviewed.review()
        assert "it came at 2026-03-02 10:02 UTC, after the apply began" in run.message

    def test_may_be_reported_afterwards(self, reviewed):
        run = reviewed.apply(author="alice")
        reviewed.review(at=at("10:00"))
        assert run.verdict == "compliant"

    @pytest.mark.parametrize(("time", "controls"), [(None, []), (at("10:01"), []), (at("10:01:10"), ["unapproved"])])
    def test_in_the_applys_own_record_is_taken_as_earlier_only_without_a_time(self, reviewed, time, controls):
        run = reviewed.apply(actor="alice", approvals=approved_by("bob", at=time))
        assert run.controls == controls
        assert (run.assessment.case.decisions[0].untimed is not None) == (time is None)

    def test_without_a_time_takes_back_no_timed_rejection(self, reviewed):
        reviewed.review(decision="rejected")
        assert "rejected" in reviewed.apply(author="alice", approvals=approved_by("bob")).controls

    def test_is_judged_for_each_pull_request_apart(self, reviewed):
        reviewed.review(pull_request=7, decision="rejected")
        reviewed.review(pull_request=8)
        run = reviewed.apply(pull_requests=[pull(7), pull(8)])
        assert run.controls == ["unapproved", "rejected"]
        assert all("#7" in message for message in run.messages)

    def test_is_listed_once_however_many_jobs_report_it(self, reviewed):
        for scope in ({"environments": "staging"}, {"environments": "prod"}, None):
            reviewed.review(at=at("10:00"), scope=scope)
        [tally] = reviewed.apply(author="alice").assessment.case.tallies
        assert [evaluated.why_not for evaluated in tally.decisions] == [None]


class TestRejected:
    def test_blocks_the_apply_despite_enough_approvals(self, reviewed):
        reviewed.review(by="carol", decision="changes_requested", comment="Too wide")
        reviewed.review(by="bob")
        assert reviewed.apply(author="alice").message == (
            "carol rejected pull request #7 at 2026-03-02 10:01 UTC: “Too wide”. "
            "That stands until they approve, or it is dismissed."
        )

    def test_needs_no_rules(self, prod):
        assert prod.apply(approvals=approved_by("bob", decision="rejected")).verdict == "violation"

    def test_is_not_raised_by_a_bot(self, prod):
        assert prod.apply(approvals=approved_by("lint[bot]", decision="rejected")).controls == []

    def test_is_not_raised_by_a_review_of_code_that_has_changed_since(self, reviewed):
        reviewed.review(by="carol", decision="rejected", commit=commit("first push"))
        reviewed.review(by="bob")
        assert reviewed.apply(author="alice").controls == []


class TestAnAuthor:
    @pytest.mark.parametrize(("by", "controls"), [("alice", ["unapproved"]), ("carol", ["unapproved"]), ("bob", [])])
    def test_opened_or_committed_to_the_pull_request_and_is_not_who_pressed_merge(self, reviewed, by, controls):
        reviewed.review(by=by)
        assert reviewed.apply(actor="bob", pull_requests=[pull(committers=["carol"])]).controls == controls

    @pytest.mark.parametrize(("actor", "controls"), [("bob", ["unapproved"]), ("alice", [])])
    def test_is_the_actor_without_a_pull_request(self, reviewed, actor, controls):
        assert reviewed.apply(actor=actor, approvals=approved_by("bob")).controls == controls

    @pytest.mark.parametrize("record", [{}, {"actor": "alice", "pull_requests": [{"number": 7}]}])
    def test_must_be_recorded_for_anything_to_count(self, reviewed, record):
        assert "no author is recorded" in reviewed.apply(**record, approvals=approved_by("bob")).message

    def test_that_only_the_plan_names_is_one(self, reviewed):
        reviewed.plan(plan=planned(edit()), pull_requests=[pull(committers=["bob"])])
        reviewed.approve(by="bob")
        assert reviewed.apply(plan=saved(), pull_requests=[pull(committers=["alice"])]).controls == ["unapproved"]


class TestAPerson:
    PEOPLE = 'aliases = { alice = ["alice-gh"], bob = ["Bob@acme.example"] }\nteams = { Platform = ["bob"] }'

    @pytest.mark.parametrize(
        ("bots", "name", "counts"),
        [("", "renovate[bot]", False), ("", "abbot", True), ('bots = ["Renovate"]', "renovate", False)],
    )
    def test_is_no_bot(self, prod, bots, name, counts):
        prod.rules("approvals = 1", bots)
        assert prod.apply(actor="alice", approvals=approved_by(name)).allowed == counts

    @pytest.mark.parametrize(("name", "counts"), [("DANA", True), ("bob@ACME.example", True), ("carol", False)])
    def test_must_be_among_the_approvers(self, prod, name, counts):
        prod.rules('approvals = 1\napprovers = ["@platform", "dana"]', self.PEOPLE)
        assert prod.apply(actor="alice", approvals=approved_by(name)).allowed == counts

    def test_is_an_author_under_any_of_their_names(self, prod):
        prod.rules("approvals = 1", self.PEOPLE)
        assert prod.apply(author="Alice-GH", approvals=approved_by("alice")).controls == ["unapproved"]

    def test_counts_once(self, prod):
        prod.rules("approvals = 2", self.PEOPLE)
        prod.review(by="BOB")
        assert "has 1, from" in prod.apply(author="alice", approvals=approved_by("bob", "bob@acme.example")).message


class TestASource:
    @pytest.mark.parametrize(
        ("source", "counts"), [("claimed", False), ("imported", False), ("forge", True), ("person", True)]
    )
    def test_is_verified_when_it_is_the_forge_or_a_person(self, prod, source, counts):
        prod.rules('approvals = 1\ntrust = "verified"')
        prod.review(source=source)
        assert prod.apply(author="alice").allowed == counts

    def test_inside_a_record_is_a_claim(self, prod):
        prod.rules('approvals = 1\ntrust = "verified"')
        assert "only a pipeline reported it" in prod.apply(author="alice", approvals=approved_by("bob")).message

    def test_that_is_not_trusted_takes_back_no_rejection(self, prod):
        prod.rules('trust = "verified"')
        prod.review(source="forge", decision="rejected")
        prod.review(source="claimed")
        assert prod.apply(author="alice").controls == ["rejected"]

    @pytest.mark.parametrize(
        ("scope", "counts"),
        [
            ({"environments": "staging"}, False),
            ({"stacks": "dns"}, False),
            ({"environments": "pr*", "stacks": "net*"}, True),
        ],
    )
    def test_counts_only_inside_its_scope(self, reviewed, scope, counts):
        reviewed.review(scope=scope)
        assert reviewed.apply(author="alice").allowed == counts

    def test_outside_its_scope_cannot_reject_either(self, reviewed):
        reviewed.review()
        reviewed.review(decision="rejected", scope={"environments": "staging"})
        assert reviewed.apply(author="alice").controls == []


class TestAnApprovalsLife:
    @pytest.mark.parametrize(
        ("life", "wait", "counts"),
        [
            ("", "29d23h58m", True),
            ("", "29d23h59m", False),
            ('approval_life = "1h"', "58m", True),
            ('approval_life = "1h"', "59m", False),
        ],
    )
    def test_ends_at_its_age(self, prod, life, wait, counts):
        prod.rules(f"approvals = 1\n{life}")
        prod.review()
        prod.wait(wait)
        assert prod.apply(author="alice").allowed == counts

    def test_ends_when_an_apply_has_used_it(self, reviewed):
        reviewed.review()
        first, second = reviewed.apply(author="alice"), reviewed.apply(author="alice")
        assert first.verdict == "compliant"
        assert "the apply of 2026-03-02 10:02 UTC has already used it" in second.message

    @pytest.mark.parametrize(
        "first",
        [
            {"status": "failed"},
            {"status": "blocked"},
            {"plan": {"changes": []}},
            {"result": {"counts": {"add": 0}}},
            {"stack": "dns"},
            {"environment": "staging"},
        ],
    )
    def test_goes_on_after_an_apply_that_changed_nothing_here_or_failed(self, reviewed, first):
        reviewed.review()
        reviewed.apply(author="alice", **first)
        assert reviewed.apply(author="alice").verdict == "compliant"

    def test_is_not_renewed_by_reporting_it_again(self, reviewed):
        record = {"author": "alice", "approvals": approved_by("bob", at=at("10:00"))}
        assert [reviewed.apply(**record).verdict for _ in range(2)] == ["compliant", "violation"]

    def test_begins_anew_with_a_fresh_approval(self, reviewed):
        for _ in range(2):
            reviewed.review()
            assert reviewed.apply(author="alice").verdict == "compliant"

    def test_of_a_plan_ends_with_the_first_apply_of_it(self, reviewed):
        reviewed.plan(plan=planned(edit()), actor="alice")
        reviewed.approve()
        assert [reviewed.apply(plan=saved()).verdict for _ in range(2)] == ["compliant", "violation"]


def test_without_a_pull_request_the_planner_cannot_approve_what_another_applies(reviewed):
    reviewed.plan(plan=planned(edit()), actor="alice")
    reviewed.approve(by="alice")
    assert reviewed.gate(plan=saved(), actor="deploy[bot]").controls == ["unapproved"]
    reviewed.approve(by="bob")
    assert reviewed.gate(plan=saved(), actor="deploy[bot]").allowed


def test_only_the_person_can_lift_a_rejection_that_they_made_signed_in(reviewed):
    reviewed.approve(decision="rejected")
    reviewed.approve(source="claimed")
    assert "rejected" in reviewed.gate(plan=planned(edit()), actor="alice").controls
    reviewed.approve()
    assert reviewed.gate(plan=planned(edit()), actor="alice").allowed


@pytest.mark.parametrize(
    "plan",
    [{"changes": [{"address": "", "action": ""}]}, {"changes": [None]}, {"changes": [], "counts": {"destroy": 5}}],
)
def test_a_list_that_a_script_failed_to_fill_is_no_empty_plan(reviewed, plan):
    assert reviewed.gate(plan=plan, actor="alice").controls == ["unapproved"]


@pytest.mark.parametrize("rerun", [{"status": "blocked"}, {"phase": "plan"}])
def test_a_later_ending_under_the_same_key_that_applied_nothing_leaves_the_verdict(reviewed, rerun):
    first = reviewed.apply(key="k", actor="alice", finished_at=at("10:01"))
    reviewed.apply(key="k", actor="alice", finished_at=at("10:02"), **rerun)
    assert first.verdict == "violation"
