import pytest

from ledger.stacks import views as stacks_views
from tests.support.pages import MARKUP, fault_beside, queries_for
from tests.support.records import change, commit, plan, pull_request, sha

RULES = """
[environments.zoo]
[environments.canary]
promote_from = "zoo"
[environments.prod]
promote_from = "canary"
"""
OLD, NEW, FIX = (commit(name)[:7] for name in ("old", "new", "fix"))
EMPTY = {"phase": "plan", "plan": {"changes": []}}


@pytest.fixture
def ran(ledger, ci):
    ledger.rules(RULES)
    return lambda environment, code, **fields: ci.record(environment=environment, commit=commit(code), **fields)


@pytest.fixture
def behind(ran):
    """Prod runs the old commit, and canary the new."""
    ran("canary", "old"), ran("prod", "old"), ran("canary", "new", pull_requests=[{"number": 7}])


def prod(person):
    return person.open("/promotion").rows()[0].rpartition("prod ")[2]


def names(person, **parameters):
    return [row.split()[0] for row in person.open("/promotion", **parameters).rows()]


def test_environments_are_in_the_order_of_promotion_and_otherwise_the_customary_one(ran, viewer):
    for environment in ("prod", "canary", "zoo", "staging", "dev"):
        ran(environment, "old")
    assert "<th>dev</th><th>staging</th><th>zoo</th><th>canary</th><th>prod</th>" in viewer.open("/promotion").html


@pytest.mark.usefixtures("behind")
class TestACommitAppliedInTheEnvironmentBefore:
    def test_is_waiting(self, ran, viewer):
        ran("prod", "old", stack="dns")
        assert names(viewer, state="waiting") == ["network"]
        assert f"{OLD} just now compliant {NEW} is waiting, from canary" in viewer.open("/promotion").rows()[1]

    @pytest.mark.parametrize("code", [{"code": "new"}, {"code": "fix", "pull_requests": [{"number": 7}]}])
    def test_has_arrived_with_its_commit_or_pull_request(self, ran, viewer, code):
        ran("prod", **code)
        assert prod(viewer) == f"{commit(code['code'])[:7]} just now compliant"

    def test_need_not_come_when_its_plan_here_is_empty(self, ran, viewer):
        ran("prod", "new", **EMPTY)
        assert prod(viewer) == f"{OLD} just now compliant Nothing to change at {NEW} · just now"
        ran("prod", "fix", **EMPTY)
        assert "waiting" not in prod(viewer)

    def test_still_waits_after_an_empty_plan_of_other_code_or_a_plan_that_says_nothing(self, ran, viewer):
        ran("prod", "fix", **EMPTY), ran("prod", "new", phase="plan")
        assert f"{NEW} is waiting" in prod(viewer)

    def test_still_waits_after_its_apply_failed(self, ran, viewer):
        ran("prod", "new", status="failed")
        assert prod(viewer).startswith(f"{OLD} just now compliant An apply of {NEW} failed just now {NEW} is waiting")
        ran("prod", "new")
        assert "failed" not in prod(viewer)

    def test_is_not_said_to_wait_once_other_code_was_applied_here(self, ran, viewer):
        ran("prod", "fix")
        assert prod(viewer) == f"{FIX} just now violation Not the commit that canary runs"
        ran("canary", "fix", **EMPTY)
        assert "Not the commit" not in prod(viewer)


def test_a_plan_waits_until_it_is_applied(ran, viewer):
    planned = {"plan": {"hash": sha("plan"), "changes": [change()]}, "pull_requests": [{"number": 7}]}
    ran("prod", "new", phase="plan", **planned)
    assert prod(viewer) == "no successful apply recorded The plan of #7 awaits approval or apply"
    assert viewer.open(viewer.open("/promotion").links("The plan of #7")[0]).status == 200
    ran("prod", "new", **planned)
    assert names(viewer, state="waiting") == []


def test_a_rejected_plan_is_not_waiting(ran, ci, admin):
    url = f"/plans/{ci.record(phase='plan', plan=plan(), **pull_request())['id']}"
    assert names(admin, state="waiting") == ["network"]
    admin.submit(url, decision="rejected", comment="Wrong zone")
    assert prod(admin).endswith("The plan of #7 was rejected by root: Wrong zone")
    assert names(admin, state="waiting") == []


@pytest.mark.parametrize(
    ("planned_with", "applied_with", "is_destroyed"),
    [
        (["plan"], ["destroy"], True),
        (["plan", "-destroy"], ["apply", "tfplan"], True),
        (["plan"], ["destroy", "-target=a.db"], False),
        (["plan"], ["apply", "tfplan"], False),
    ],
)
def test_a_destroyed_stack_runs_nothing_until_it_is_applied_again(
    ran, viewer, planned_with, applied_with, is_destroyed
):
    ran("canary", "old"), ran("prod", "old")
    deletion = plan("end", change("a.db", "delete"))
    for phase, arguments in (("plan", planned_with), ("apply", applied_with)):
        ran("canary", "new", phase=phase, plan=deletion, tool={"name": "opentofu", "arguments": arguments})
    [row] = viewer.open("/promotion").rows()
    assert ("canary Destroyed" in row, f"{NEW} is waiting" in row) == (is_destroyed, not is_destroyed)
    ran("canary", "new")
    assert "Destroyed" not in viewer.open("/promotion").text


@pytest.mark.parametrize("has_head", [True, False])
def test_a_later_commit_of_the_same_pull_request_is_waiting(ran, viewer, has_head):
    def at(head):
        return [{"number": 7, "head_commit": commit(head) if has_head else None}]

    for environment, code in [("canary", "old"), ("prod", "old"), ("canary", "new")]:
        ran(environment, code, pull_requests=at(code))
    assert f"{NEW} is waiting, from canary" in prod(viewer)
    ran("prod", "merged", pull_requests=at("new"))
    assert ("waiting" in prod(viewer), "Not the commit" in prod(viewer)) == (False, False)


def test_a_retired_stack_is_listed_apart_with_who_and_why(ran, admin):
    ran("prod", "old"), ran("prod", "old", stack="dns")
    admin.submit("/promotion/retire", stack="dns", reason=MARKUP)
    shown = admin.open("/promotion", state="retired")
    assert (names(admin), MARKUP in shown.html) == (["network"], False)
    assert shown.rows()[0].startswith(f"dns in prod retired Undo {MARKUP} root")


def test_a_renamed_stack_shows_its_old_applies_until_it_has_its_own(ran, admin):
    ran("canary", "old"), ran("prod", "old")
    admin.submit("/promotion/rename", stack="network", to="vpc", reason="Clearer")
    ran("canary", "new", stack="vpc")
    [row] = admin.open("/promotion", q="NETW").rows()
    assert (row.startswith("vpc formerly network"), row.count("as network")) == (True, 1)
    assert prod(admin) == f"{OLD} just now, as network compliant {NEW} is waiting, from canary"


@pytest.mark.parametrize(("then", "listed"), [({"to": "core"}, ["core"]), ({"to": "network"}, ["network"]), ({}, [])])
def test_a_renamed_stack_can_be_renamed_again_or_back_or_retired(ran, admin, then, listed):
    ran("canary", "old"), ran("prod", "old")
    admin.submit("/promotion/rename", stack="network", to="vpc", reason="Clearer")
    ran("canary", "new", stack="vpc")
    admin.submit(f"/promotion/{'rename' if then else 'retire'}", stack="vpc", reason="Again", **then)
    assert names(admin) == listed


def test_a_wrong_name_is_explained_and_loses_nothing(ran, admin):
    ran("prod", "old")
    unknown = admin.submit("/promotion/retire", stack="netwrok", reason="Gone for good")
    assert (unknown.status, "Did you mean “network”?" in unknown.text) == (400, True)
    assert "Gone for good" in unknown.text
    same = admin.submit("/promotion/rename", stack="network", to="network", reason="Oops")
    assert "new name" in fault_beside(same, "to")


def test_stacks_are_filtered_and_paged_in_a_fixed_number_of_queries(ran, behind, viewer, monkeypatch):
    few = [queries_for(viewer, "/promotion", state=state) for state in ("all", "waiting")]
    for number in range(6):
        ran(f"region-{number}", "old", stack=f"app-{number}")
    assert [queries_for(viewer, "/promotion", state=state) for state in ("all", "waiting")] == few
    assert "region-5" in viewer.open("/promotion").rows()[5]
    monkeypatch.setattr(stacks_views, "STACKS_PER_PAGE", 4)
    assert names(viewer, q="app-*", stacks=2) == ["app-4", "app-5"]
