import pytest

from tests.support.records import change, commit, failure, sha, waiver

PASS = {"engine": "conftest", "outcome": "pass"}
NOTHING = {"engine": "conftest", "outcome": "skip", "count": 0}


def plan(file, changes="changes"):
    return {"hash": sha(file), "changes_hash": sha(changes)}


@pytest.mark.parametrize(
    ("outcome", "controls"),
    [("fail", ["policy-failed"]), ("error", ["policy-failed"]), ("warn", []), ("skip", []), ("pass", [])],
)
def test_a_failure_or_an_error_raises_policy_failed(prod, outcome, controls):
    assert prod.apply(policy_results=[failure(outcome=outcome)]).controls == controls


def test_a_tally_of_no_failures_is_no_failure(prod):
    assert prod.apply(policy_results=[{"outcome": "fail", "count": 0}]).controls == []


def test_without_rules_a_clean_apply_is_unjudged_rather_than_compliant(prod):
    assert prod.apply(policy_results=[PASS]).verdict == "unjudged"


def test_one_finding_names_the_policy_and_its_resources(prod):
    run = prod.apply(policy_results=[failure(resource=f"a.b[{number}]") for number in range(7)])
    assert run.messages == [
        "Policy “no-public-ip” (conftest) failed on a.b[0], a.b[1], a.b[2], a.b[3], a.b[4] and 2 more. "
        "Fix the change, or get a waiver for each failure, as in: "
        "infraledger waive no-public-ip --env prod --stack network --resource 'a.b[0]' --expires 7d --reason WHY"
    ]


def test_the_finding_quotes_the_policy_s_message(prod):
    assert "on aws_subnet.app: “It is public”." in prod.apply(policy_results=[failure(message="It is public")]).message


@pytest.mark.parametrize(
    ("listed", "controls"),
    [({"changes": []}, []), ({"changes": [], "cut": True}, ["policy-failed"]), ({}, ["policy-failed"])],
)
def test_only_a_plan_known_to_be_empty_raises_nothing(prod, listed, controls):
    assert prod.apply(plan=plan("a") | listed, policy_results=[failure()]).controls == controls


def test_the_plans_results_belong_to_its_apply_and_to_no_other(prod):
    prod.plan(plan=plan("a"), policy_results=[failure()])
    assert prod.apply(plan={"hash": sha("a")}).verdict == "violation"
    assert prod.apply(plan={"hash": sha("b")}).verdict == "unjudged"


class TestAPlanMadeAgain:
    @pytest.mark.parametrize(
        "shared", [{"commit": commit("c")}, {"commit": commit("c")[:7]}, {"pull_requests": [{"number": 7}]}]
    )
    def test_borrows_results_from_a_plan_of_the_same_code_and_changes(self, prod, shared):
        prod.plan(plan=plan("first"), commit=commit("c"), pull_requests=[{"number": 7}], policy_results=[failure()])
        assert prod.apply(plan=plan("again"), **shared).controls == ["policy-failed"]

    @pytest.mark.parametrize(
        ("again", "controls"),
        [
            ({"plan": plan("again", "other changes")}, []),
            ({"pull_requests": [{"number": 8}]}, []),
            ({"repository": "example.com/other"}, []),
            ({"policy_results": [PASS]}, []),
            ({"policy_results": [PASS | {"engine": "checkov"}]}, ["policy-failed"]),
            ({"policy_results": [NOTHING]}, ["policy-failed"]),
        ],
    )
    def test_borrows_only_for_engines_that_did_not_run_again(self, prod, again, controls):
        code = {"pull_requests": [{"number": 7}], "repository": "example.com/infra"}
        prod.plan(plan=plan("first"), **code, policy_results=[failure()])
        assert prod.apply(**{"plan": plan("again"), **code, **again}).controls == controls

    def test_borrows_from_the_last_plan_before_it(self, prod):
        for number, result in enumerate([failure(), PASS]):
            prod.plan(plan=plan(str(number)), commit=commit("c"), policy_results=[result])
        run = prod.apply(plan=plan("again"), commit=commit("c"))
        prod.plan(plan=plan("later"), commit=commit("c"), policy_results=[failure()])
        assert run.controls == []

    @pytest.mark.parametrize(("attribute", "controls"), [("cidr_block", ["policy-failed"]), ("tags", [])])
    def test_is_compared_by_attribute_names_when_it_has_no_digests(self, prod, attribute, controls):
        prod.plan(plan={"changes": [change(attributes=["cidr_block"])]}, commit="c", policy_results=[failure()])
        assert prod.apply(plan={"changes": [change(attributes=[attribute])]}, commit="c").controls == controls


class TestAWaiver:
    def test_makes_the_failure_an_exception(self, prod):
        run = prod.apply(actor="alice", policy_results=[failure()], waivers=[waiver(resource="aws_subnet.*")])
        assert run.verdict == "excepted"
        assert run.messages[0].endswith("carol waived it until 2099-01-01 00:00 UTC: “Until the NAT move”.")

    @pytest.mark.parametrize(
        ("flaw", "expected"),
        [
            ({"reason": None}, "gives no reason"),
            ({"expires_at": None}, "has no expiry"),
            ({"granted_by": None}, "does not say who granted it"),
            ({"granted_by": "Alice"}, "Alice is an author"),
            ({"granted_by": "renovate[bot]"}, "is a bot"),
            ({"expires_at": "2026-03-02T10:00:00Z"}, "expired at 2026-03-02 10:00 UTC"),
            ({"policy": "another"}, "get a waiver"),
            ({"resource": "aws_vpc.*"}, "get a waiver"),
        ],
    )
    def test_with_a_flaw_covers_nothing(self, prod, flaw, expected):
        run = prod.apply(actor="alice", policy_results=[failure()], waivers=[waiver(**flaw)])
        assert run.verdict == "violation"
        assert expected in run.messages[0]

    def test_may_come_from_a_reviewer_who_pressed_merge(self, prod):
        code = {"actor": "carol", "pull_requests": [{"number": 7, "author": "alice"}]}
        assert prod.apply(**code, policy_results=[failure()], waivers=[waiver()]).verdict == "excepted"

    def test_must_cover_every_failure(self, prod):
        failures = [failure(), failure(resource="aws_instance.web")]
        run = prod.apply(policy_results=failures, waivers=[waiver(resource="aws_subnet.*")])
        assert (run.verdict, sorted(finding.excepted for finding in run.assessment.findings)) == (
            "violation",
            [False, True],
        )

    def test_that_is_attached_covers_only_applies_that_begin_after_it(self, prod):
        prod.plan(plan=plan("a"), policy_results=[failure()])
        before = prod.apply(plan=plan("a"))
        prod.attach(plan_hash=sha("a"), waivers=[waiver()])
        assert (before.verdict, prod.apply(plan=plan("a")).verdict) == ("violation", "excepted")


class TestPolicyMissing:
    @pytest.fixture(autouse=True)
    def _rules(self, prod):
        prod.rules('policy_engines = ["Conftest"]')

    @pytest.mark.parametrize(
        ("results", "controls"),
        [
            ([], ["policy-missing"]),
            ([NOTHING], ["policy-missing"]),
            ([PASS | {"count": 0}], ["policy-missing"]),
            ([PASS | {"engine": "checkov"}], ["policy-missing"]),
            ([PASS], []),
            ([PASS | {"outcome": "warn"}], []),
            ([failure()], ["policy-failed"]),
        ],
    )
    def test_is_raised_when_an_engine_evaluated_nothing(self, prod, results, controls):
        assert prod.apply(policy_results=results).controls == controls

    def test_goes_away_when_the_report_is_attached(self, prod):
        run = prod.apply(plan=plan("a"))
        assert (
            run.message
            == "The rules ask for conftest, and it evaluated nothing. Run it on the plan, and attach its report."
        )
        prod.attach(plan_hash=sha("a"), policy_results=[PASS])
        assert run.verdict == "compliant"

    @pytest.mark.parametrize(("named", "controls"), [("c", []), ("other", ["policy-missing"])])
    def test_a_report_may_name_its_plan_by_changes_and_commit(self, prod, named, controls):
        prod.plan(plan=plan("a"), commit=commit("c"))
        prod.attach(changes_hash=sha("changes"), commit=commit(named), policy_results=[PASS])
        assert prod.apply(plan={"hash": sha("a")}).controls == controls

    @pytest.mark.parametrize(("changes", "controls"), [("changes", []), ("other", ["policy-missing"])])
    def test_is_met_by_the_pull_requests_plan_of_the_same_changes(self, prod, changes, controls):
        prod.plan(plan=plan("first"), pull_request=7)
        prod.attach(plan_hash=sha("first"), policy_results=[PASS])
        assert prod.apply(plan=plan("again", changes), pull_request=7).controls == controls


def test_where_rules_share_a_name_the_finding_gives_their_messages(prod):
    denial = {"outcome": "fail", "engine": "conftest", "policy": "main.deny", "resource": "a.logs"}
    results = [denial | {"message": message} for message in ("It is public", "It is not encrypted")]
    assert prod.apply(policy_results=results).message.startswith(
        "Policy “main.deny” (conftest) failed on a.logs: “It is not encrypted” and “It is public”. "
    )
