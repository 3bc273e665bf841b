"""A setting that could never work is refused or pointed out, and the nearest honest one is not."""

import pytest

from ledger.accounts.principals import SERVER
from ledger.stacks.known_names import KnownNames
from tests.support.pages import fault_beside
from tests.support.records import failure, run

WAIVER = {"policy": "no-ip", "reason": "For now", "expires_at": "2099-01-01T00:00Z"}


@pytest.fixture(autouse=True)
def history(ci):
    for environment in ("prod", "staging", "us-east-a"):
        ci.record(environment=environment, policy_results=[failure("no-ip")])


@pytest.fixture
def olga(ledger):
    return ledger.person("olga", "operator")


def test_a_slip_is_told_from_a_new_name():
    typed = ["prdo", "prd", "stagign", "stageing", "Prod", "prod2", "prod-eu", "us-west-a", "us-east-b", "qa", "prdo*"]
    known = KnownNames(SERVER)
    assert [name for name in typed if known.why_mistyped("environment", name)] == typed[:4]


def test_a_tokens_scope_can_be_a_list(ledger):
    listed = ledger.pipeline("listed", environment="Prod, staging", stack="dns,net*")
    statuses = [listed.post("/runs", run(environment=name)).status_code for name in ("prod", "staging", "dev")]
    assert statuses == [201, 201, 403]
    assert listed.post("/runs", run(stack="app")).status_code == 403
    reader = ledger.person("sam", "viewer", environment="prod,staging")
    assert {found["environment"] for found in reader.search("")} == {"prod", "staging"}
    assert {found["environment"] for found in reader.findings()} == {"prod", "staging"}


def test_the_token_page_shows_what_a_scope_matches(viewer):
    (row,) = viewer.submit("/settings/tokens", name="laptop", environment="prod,stagign", stack="*").rows("tokens")
    assert "It matches 1 stack in prod: network." in row
    assert "“stagign”. Did you mean “staging”?" in row


@pytest.mark.parametrize("typed", ["prod*", "prod,staging"])
def test_a_sender_has_one_environment(admin, typed):
    shown = admin.submit("/settings/senders/new/argocd", name="argo", environment=typed)
    assert "is not one environment" in fault_beside(shown, "environment")


@pytest.mark.parametrize(
    ("route", "body"), [("/waivers", WAIVER), ("/break-glass", {"reason": "Down", "duration": "1h"})]
)
def test_a_mistyped_target_is_refused(olga, route, body):
    assert "Did you mean “prod”?" in olga.refusal(route, body | {"environment": "prdo"})[1]
    assert "not a list" in olga.refusal(route, body | {"environment": "prod,staging"})[1]
    assert "Did you mean “network”?" in olga.refusal(route, body | {"environment": "prod", "stack": "netwrok"})[1]


def test_a_waiver_that_matches_nothing_yet_is_granted_with_a_warning(ledger, olga):
    assert olga.make("/waivers", WAIVER | {"environment": "prod"})["warnings"] == []
    assert (
        "no failure of “no-pi”"
        in olga.make("/waivers", WAIVER | {"environment": "prod", "policy": "no-pi"})["warnings"][0]
    )
    ledger.rules("[environments.pprod]")
    assert "environment “pprod”" in olga.make("/waivers", WAIVER | {"environment": "pprod"})["warnings"][0]


def test_names_with_spaces_between_them_make_no_token(ci, viewer):
    ci.record(stack="network edge")
    shown = viewer.submit("/settings/tokens", name="laptop", environment="prod and staging", stack="*")
    assert fault_beside(shown, "environment") == "Put commas between names, as in prod,staging."
    (row,) = viewer.submit("/settings/tokens", name="laptop", environment="prod", stack="network edge").rows("tokens")
    assert "It matches 1 stack in prod: network edge." in row
