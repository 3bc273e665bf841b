"""Who owns a state, and `wrong-target`."""

import re
from itertools import permutations

import pytest

from ledger.integrity.rebuild import rebuild
from tests.support.records import sha

PROD = {"location": sha("prod's bucket"), "lineage": "first"}
pytestmark = pytest.mark.usefixtures("clock")


@pytest.fixture(autouse=True)
def rules(clock, ledger):
    ledger.rules("[environments.prod]\n[environments.dev]")


@pytest.fixture
def olga(ledger):
    return ledger.person("olga", "operator")


def controls(judged):
    return [finding["control"] for finding in judged["findings"]]


def state_named_in(judged):
    return re.search(r"assign-state (\S+)", judged["findings"][0]["message"])[1]


def test_a_state_used_under_another_name_shuts_the_gate_and_is_a_violation(ci):
    assert ci.record(state=PROD)["verdict"] == "compliant"
    for other in ({"environment": "dev"}, {"stack": "web"}):
        refusal = ci.gate(state=PROD, **other)
        assert (refusal["allowed"], controls(refusal)) == (False, ["wrong-target"])
        assert "belongs to network in prod" in refusal["findings"][0]["message"]
        assert ci.record(state=PROD, **other)["verdict"] == "violation"
    assert ci.gate(state=PROD)["allowed"]


@pytest.mark.parametrize(
    "state",
    [
        pytest.param(PROD | {"location": sha("dev's bucket")}, id="a copy, or a migrated backend"),
        pytest.param(PROD | {"lineage": "second"}, id="a new state in the old one's place"),
        pytest.param({"lineage": "first", "key": "network.tfstate"}, id="a record with no location"),
    ],
)
def test_another_state_raises_nothing(ci, state):
    ci.record(state=PROD | {"key": "network.tfstate"})
    assert ci.record(environment="dev", state=state)["verdict"] == "compliant"


@pytest.mark.parametrize("fields", [{"phase": "plan"}, {"phase": "drift"}, {"status": "blocked"}])
def test_only_an_apply_that_ran_takes_a_state(ci, fields):
    ci.record(environment="dev", state=PROD, **fields)
    assert ci.record(state=PROD)["verdict"] == "compliant"


@pytest.mark.parametrize("order", list(permutations(range(3))), ids=str)
def test_the_owner_is_the_same_in_any_order_of_arrival_and_after_a_rebuild(ci, auditor, clock, order):
    clock.set(days=-1, hours=1)
    runs = [
        {"environment": name, "started_at": clock.at(days=-1, minutes=at)}
        for at, name in enumerate(("prod", "dev", "prod"))
    ]
    sent = {at: ci.record(state=PROD, **runs[at]) for at in order}
    for _ in range(2):
        assert [run["id"] for run in auditor.search("verdict:violation")] == [sent[1]["id"]]
        rebuild()


def test_an_operator_assigns_a_state_from_now_on(ci, olga):
    ci.record(environment="dev", state=PROD)
    before = ci.record(state=PROD)
    state = state_named_in(before)
    olga.make(f"/states/{state}/assign", {"stack": "network", "environment": "prod", "reason": "Mislabelled"})

    assert (ci.gate(state=PROD)["allowed"], ci.gate(environment="dev", state=PROD)["allowed"]) == (True, False)
    assert olga.run(before)["verdict"] == "violation"
    shown = olga.get(f"/states/{state}").json()
    assert [owner["environment"] for owner in (*shown["earlier_owners"], shown["owner"])] == ["dev", "prod"]


def test_an_operator_of_dev_cannot_take_prods_state(ledger, ci):
    ci.record(state=PROD)
    state, dev = state_named_in(ci.gate(environment="dev", state=PROD)), {"stack": "network", "environment": "dev"}
    scoped = ledger.person("sam", "operator", environment="dev")
    assert scoped.refusal(f"/states/{state}/assign", dev | {"reason": "Mine"})[0] == 404
    assert ci.refusal(f"/states/{state}/assign", dev | {"reason": "Mine"})[0] == 403


def test_renames_carry_a_state_along_in_their_own_environment(ci, olga):
    dev = PROD | {"location": sha("dev's bucket")}
    ci.record(state=PROD)
    ci.record(environment="dev", state=dev)
    olga.make("/stacks/rename", {"stack": "network", "environment": "prod", "to": "vpc", "reason": "Clearer"})
    assert ci.record(stack="vpc", state=PROD)["verdict"] == "compliant"
    assert (controls(ci.gate(state=PROD)), controls(ci.gate(environment="dev", state=dev))) == (["wrong-target"], [])

    olga.make("/stacks/rename", {"stack": "vpc", "to": "network", "reason": "Back again"})
    assert (controls(ci.gate(state=PROD)), controls(ci.gate(stack="vpc", state=PROD))) == ([], ["wrong-target"])


def test_a_rename_carries_a_state_whose_first_apply_arrives_later(ci, olga, clock):
    ci.record(phase="plan")
    clock.set(days=-1, hours=1)
    olga.make("/stacks/rename", {"stack": "network", "to": "vpc", "reason": "Clearer"})
    clock.set(days=-1, hours=2)
    renamed = ci.record(stack="vpc", state=PROD)
    clock.set(days=-1, hours=3)
    late = ci.record(state=PROD, started_at=clock.at(days=-1, minutes=1))
    assert [olga.run(run)["verdict"] for run in (late, renamed)] == ["compliant", "compliant"]


def test_undoing_a_rename_onto_another_stack_gives_back_only_its_own_state(ci, olga, admin, clock):
    other = PROD | {"location": sha("web's bucket")}
    ci.record(state=PROD)
    ci.record(stack="web", state=other)
    clock.set()
    typed = {"stack": "network", "to": "web", "reason": "Mistyped"}
    assert "Rename network onto web?" in admin.submit("/promotion/rename", **typed).text
    assert ci.gate(state=PROD)["allowed"]
    admin.submit("/promotion/rename", **typed, _confirmed="yes")
    meanwhile = ci.record(state=PROD, status="failed")
    [undo] = admin.open("/promotion", state="retired").links("Undo")
    assert "is undone" in admin.submit(undo, stack="network", environment="prod", reason="Not web").text
    assert [ci.gate(state=state)["allowed"] for state in (PROD, other)] == [True, False]
    assert [ci.gate(stack="web", state=state)["allowed"] for state in (PROD, other)] == [False, True]
    rebuild()
    assert (admin.open("/promotion", state="retired").rows(), controls(olga.run(meanwhile))) == ([], ["wrong-target"])
    assert olga.refusal("/stacks/undo", {"stack": "network", "reason": "Again"})[0] == 404


def test_undoing_follows_later_renames_and_leaves_an_earlier_retirement(ledger, ci, olga, admin, clock):
    ci.record(state=PROD)
    ci.record(environment="dev")
    clock.set()
    olga.make("/stacks/retire", {"stack": "network", "environment": "dev", "reason": "Gone"})
    assert "is now vcp" in admin.submit("/promotion/rename", stack="network", to="vcp", reason="Clearer").text
    ci.record(stack="vcp", state=PROD)
    olga.make("/stacks/rename", {"stack": "vcp", "to": "vpx", "reason": "Worse"})
    undoing = {"stack": "network", "environment": "prod", "reason": "Mistyped"}
    assert ledger.person("pat", "operator", environment="prod").refusal("/stacks/undo", undoing)[0] == 403
    olga.make("/stacks/undo", undoing)
    assert ci.gate(state=PROD)["allowed"]
    assert [row.split()[0] for row in admin.open("/promotion", state="retired").rows()] == ["vcp", "network"]
