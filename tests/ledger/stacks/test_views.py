"""The pages of stacks, drift and resources."""

from urllib.parse import urljoin

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from ledger.integrity.check import check_integrity
from ledger.stacks.models import DriftEpisodeRow
from tests.support.records import change, commit, run

APP = "aws_subnet.app"
EDIT = change(attributes=["tags"])


@pytest.fixture
def past(clock, ledger):
    """Records a run that began so many hours ago."""
    pipeline = ledger.pipeline("nightly")
    clock.set()
    return lambda hours, **fields: pipeline.record(started_at=clock.at(hours=-hours), **fields)


def checked(*drift, **fields):
    return {"phase": "drift", "plan": {"changes": [], "drift": drift}} | fields


def test_the_list_gives_each_targets_last_apply_commit_drift_and_findings(past, viewer):
    past(9, commit=commit("old"))
    past(5, commit=commit("new"), repository="example.com/infra", intent="Widen")
    past(4, commit=commit("failed"), status="blocked")
    past(3, **checked(EDIT))
    past(3, **checked(stack="clean"))
    past(3, stack="mute", phase="drift")
    past(3, stack="planned", phase="plan")
    assert viewer.open("/stacks").rows() == [
        "clean prod none has succeeded none no drift checked 3 hours ago none",
        "mute prod none has succeeded none not recorded checked 3 hours ago none",
        f"network prod 5 hours ago Widen {commit('new')[:7]} example.com/infra drifting began 3 hours ago 1 open",
        "planned prod none has succeeded none never checked none",
    ]
    for asked in ({"q": "EXAMPLE.com prod"}, {"q": "net*"}, {"show": "drifting"}, {"show": "findings"}):
        assert [row.split()[0] for row in viewer.open("/stacks", **asked).rows()] == ["network"]


def test_the_list_comes_a_page_at_a_time(ci, viewer):
    ci.make("/runs/batch", [run(stack=f"s{number:03}") for number in range(101)])
    [following] = viewer.open("/stacks").links("Next")
    assert [row.split()[0] for row in viewer.open("/stacks" + following).rows()] == ["s100"]


def test_a_stack_of_any_name_has_a_page(ci, viewer):
    for name in ["live/eu/net", "..", "./a", "/a//b/", "a/../b", "~2E", "a?b#c%2F", "<b>\\é", "a\nb", "a*"]:
        ci.record(stack=name, intent="Its own")
        url = reverse("stack", args=[name])
        assert urljoin("http://ledger/", url) == "http://ledger" + url
        assert len(viewer.open(url).rows("runs")) == 1
    assert "<b>" not in viewer.open("/stacks").html
    assert viewer.open("/stacks/nothing").status == 404


def test_a_stack_and_its_runs_say_what_lies_downstream_and_whether_it_was_applied_since(past, viewer):
    past(9, stack="web", depends_on=["app", "dns"])
    applied = past(5, state={"key": "net.tfstate"}, plan={"changes": [EDIT]})
    past(3, stack="app", reads_state=["net.tfstate"])
    downstream = ["web prod through app 9 hours ago not applied since", "app prod 3 hours ago applied since"]
    assert viewer.open("/stacks/network").rows("downstream") == downstream
    assert viewer.open_run(applied).rows("downstream") == downstream
    plan = viewer.open_run(past(2, phase="plan", plan={"changes": [EDIT]}))
    assert plan.rows("downstream") == ["app prod 3 hours ago", "web prod through app 9 hours ago"]
    web = viewer.open("/stacks/web")
    assert web.rows("upstream") == ["app prod 3 hours ago", "network prod through app 5 hours ago"]
    assert "not matched to one recorded stack: dns" in web.part("upstream")


def test_episodes_show_their_age_resources_recurrence_and_resolution(past, ledger, viewer):
    operator = ledger.person("olga", "operator")
    past(50, **checked(EDIT))
    operator.make(f"/findings/{operator.findings()[0]['id']}/resolve", {"reason": "Put back", "how": "reverted"})
    past(5, **checked(EDIT))
    past(3, **checked(EDIT))
    past(26, **checked())  # arrives late, and parts the two
    page = viewer.open("/drift")
    [still_open], [ended] = page.rows("open"), page.rows("ended")
    assert "open for 5 hours" in still_open
    assert still_open.endswith(f"{APP} recurring 2nd episode here unresolved last seen 3 hours ago")
    assert "lasted 1 day" in ended
    assert ended.endswith(f"{APP} 1st episode here reverted by olga Put back checked clean 26 hours ago")
    check_integrity()


def test_retiring_a_stack_ends_its_episode(past, ledger, viewer):
    past(5, **checked(EDIT))
    ledger.person("olga", "operator").make("/stacks/retire", {"stack": "network", "reason": "Gone"})
    assert not DriftEpisodeRow.objects.filter(ended_at=None).exists()
    assert viewer.open("/drift").rows("ended")[0].endswith("The stack was retired")


def test_checks_go_quiet_by_the_rules_or_by_their_own_rhythm(past, ledger, viewer):
    ledger.rules('[environments.prod]\ndrift_check_every = "24h"')
    checks = {"hourly": (7, 6, 5), "weekdays": (160, 88, 64), "once": (900,)}
    for stack, times in checks.items():
        for hours in times:
            past(hours, **checked(stack=stack, environment="dev"))
    past(30, **checked(stack="late"))
    past(20, **checked(stack="timely"))
    past(3, stack="failing", phase="drift", status="failed")
    page = viewer.open("/drift")
    assert page.rows("quiet") == [
        "late prod 30 hours ago The rules ask for one every 1 day",
        "hourly dev 5 hours ago Its checks used to be at most 60 minutes apart",
    ]
    assert page.part("never").endswith("is not known failing prod The rules ask for a check every 1 day")
    assert "check overdue" in viewer.open("/stacks", q="hourly").rows()[0]


def test_a_resource_says_who_last_changed_each_attribute(past, viewer):
    def update(*attributes):
        return {"changes": [change(attributes=attributes)]}

    past(9, plan={"changes": [change("aws_subnet.old", "create")]}, actor="carol")
    past(8, plan={"changes": [change(action="move", previous_address="aws_subnet.old")]})
    past(7, plan=update("cidr", "tags"), actor="bob", pull_requests=[{"number": 1, "author": "alice"}])
    past(6, **checked(EDIT))
    past(5, plan=update("cidr"), actor="eve", status="failed")
    past(4, plan=update("cidr"), actor="eve", phase="plan")
    done = {"changes": [{"address": APP, "outcome": "done"}]}
    past(3, plan=update("zone"), actor="dan", status="failed", result=done)
    page = viewer.open("/resources", address=APP)
    assert [row.partition(" 20")[0] for row in page.rows("attributes")] == [
        "zone dan",
        "tags outside the pipeline before",
        "cidr bob pull request by alice",
        "All others, as created carol",
    ]
    assert f"oldest first: aws_subnet.old → {APP}" in page.text


def test_an_address_in_several_targets_offers_each(ci, viewer):
    for environment in ("dev", "prod"):
        ci.record(environment=environment, plan={"changes": [EDIT]})
    page = viewer.open("/resources", address=APP)
    assert len(page.rows("history")) == 2
    assert len(viewer.open(page.links("network in dev 1")[0]).rows("history")) == 1


def test_a_glob_or_a_part_offers_the_matching_addresses(ci, viewer):
    ci.record(plan={"changes": [change(f"{APP}[0]"), change('aws_vpc.main["<b>"]')]})
    ci.record(stack="other", plan={"changes": [change(f"{APP}[1]")]})
    assert viewer.open("/resources", address="SUBNET").part("addresses").endswith(f"2 {APP}[0] {APP}[1]")
    page = viewer.open("/resources", address="aws_*", stack="network")
    assert page.part("addresses").endswith(f'2 {APP}[0] aws_vpc.main["<b>"]')
    assert len(viewer.open(page.links('aws_vpc.main["<b>"]')[0]).rows("history")) == 1
    assert "No run has touched" in viewer.open("/resources", address="%\x00").text


def test_a_runs_addresses_lead_to_their_histories(ci, viewer):
    [url] = viewer.open_run(ci.record(plan={"changes": [EDIT]})).links(APP)
    assert url == f"/resources?address={APP}&stack=network&environment=prod"


def test_each_page_makes_as_many_queries_for_many_rows_as_for_few(past, viewer):
    def grow(number):
        hours, moved = 100 - 10 * number, change(action="move", previous_address=f"aws_subnet.n{number}")
        past(hours, plan={"changes": [moved]}, depends_on=["base"], environment=f"e{number}")
        past(hours, stack="base", environment=f"e{number}")
        past(hours, stack=f"s{number}", depends_on=["network"], environment=f"e{number}")
        for later, drift in enumerate(([EDIT], [], [EDIT]), 1):
            past(hours - later, **checked(*drift, environment="e0"))

    def queries(path):
        with CaptureQueriesContext(connection) as made:
            assert viewer.open(path).status == 200
        return len(made)

    paths = ("/stacks", "/stacks/network", "/drift", f"/resources?address={APP}&environment=e0")
    grow(0)
    few = [queries(path) for path in paths]
    for number in (1, 2, 3):
        grow(number)
    assert [queries(path) for path in paths] == few


def test_a_stacks_page_offers_a_rename_to_those_who_may(ci, admin, viewer):
    ci.record(stack="shops/fr")
    assert admin.open("/stacks/shops/fr").links("Rename") == ["/promotion/rename?stack=shops%2Ffr"]
    assert viewer.open("/stacks/shops/fr").links("Rename") == []
