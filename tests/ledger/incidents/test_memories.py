import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from ledger.runs.models import RunRow
from tests.support import records

DB, SUBNET = "aws_db_instance.main", "aws_subnet.app"


@pytest.fixture
def olga(ledger):
    return ledger.person("olga", "operator")


def changing(*addresses, action="update"):
    return {"changes": [records.change(address, action) for address in addresses]}


def told(ci, *addresses, **fields):
    return ci.record(phase="plan", plan=changing(*addresses), **fields)["memories"]


def roll_back(ci, *addresses, **fields):
    undone = ci.record(plan=changing(*addresses), environment=fields.get("environment", "prod"))
    return ci.record(**{"rollback_of": undone["id"], "intent": "It broke checkout"} | fields)


def cause_incident(ci, olga, *addresses, **opening):
    run = ci.record(plan=changing(*addresses))["id"]
    incident = olga.make("/incidents", {"title": "Checkout is down", "environment": "prod"} | opening)
    olga.make(f"/incidents/{incident['id']}/events", {"event": "cause-marked", "run": run, "text": "Too small"})
    return incident


def drift(ci, *addresses):
    return ci.record(phase="drift", plan=changing(*addresses) | {"drift": changing(*addresses)["changes"]})


def test_a_plan_and_the_gate_are_warned_of_an_incident_and_a_rollback_in_any_environment(ci, olga):
    incident, rollback = cause_incident(ci, olga, DB), roll_back(ci, DB, SUBNET)
    plan = ci.record(phase="plan", environment="staging", plan=changing(DB) | {"hash": records.sha("plan")})
    assert [(memory["kind"], memory["reason"], memory["url"], memory["resources"]) for memory in plan["memories"]] == [
        ("incident", "Too small", incident["url"], [DB]),
        ("rollback", "It broke checkout", rollback["url"], [DB]),
    ]
    assert plan["memories"][0]["message"].startswith(f"A change to {DB} in prod caused the incident “Checkout is down”")
    assert ci.gate(environment="staging", plan={"hash": records.sha("plan")})["memories"] == plan["memories"]
    assert olga.run(plan)["memories"] == plan["memories"]


def test_other_resources_other_stacks_and_reads_bring_nothing_back(ci, olga):
    cause_incident(ci, olga, DB)
    roll_back(ci, DB)
    assert told(ci, SUBNET) == told(ci, DB, stack="payments") == []
    assert ci.record(phase="plan", plan=changing(DB, action="read"))["memories"] == []


def test_only_what_came_before_is_remembered(ci, olga):
    plan = ci.record(phase="plan", plan=changing(DB))
    cause_incident(ci, olga, DB)
    roll_back(ci, DB)
    assert olga.run(plan)["memories"] == []


def test_a_rollback_counts_for_what_it_really_undid(ci):
    roll_back(ci, "aws_vpc.main", status="failed")
    roll_back(ci, "aws_vpc.main", phase="plan")
    roll_back(ci, DB, SUBNET, plan=changing(SUBNET, "aws_eip.nat"))
    assert [memory["resources"] for memory in told(ci, DB, SUBNET, "aws_vpc.main", "aws_eip.nat")] == [[SUBNET]]


def test_a_rollback_that_names_a_run_by_its_first_digits_is_remembered(ci):
    ci.record(rollback_of=ci.record(plan=changing(DB))["id"][:8])
    assert [memory["message"].rpartition(". ")[2] for memory in told(ci, DB)] == ["No reason was recorded."]


def test_a_resource_keeps_drifting_from_its_second_episode(ci, olga):
    drift(ci, DB, SUBNET), drift(ci, DB, SUBNET)
    assert told(ci, DB) == []
    [finding] = olga.findings("finding:drift")
    olga.make(f"/findings/{finding['id']}/resolve", {"reason": "The autoscaler resizes it"})
    drift(ci)
    again = drift(ci, DB)
    [memory] = told(ci, DB, SUBNET)
    assert memory["message"].startswith(f"{DB} keeps drifting: 2 episodes")
    assert (memory["reason"], memory["url"]) == ("The autoscaler resizes it", again["url"])


def test_a_stacks_own_token_is_warned_of_an_incident_that_names_no_stack_but_not_its_title(ledger, ci, olga):
    cause_incident(ci, olga, DB)
    cause_incident(ci, olga, DB, stack="payments")
    [memory] = told(ledger.pipeline("network", stack="network"), DB)
    assert memory["message"].startswith(f"A change to {DB} in prod caused an incident, which began")
    assert (memory["reason"], "Checkout" in str(memory)) == ("Too small", False)


def test_a_token_is_told_nothing_from_outside_its_scope(ledger, ci, olga):
    cause_incident(ci, olga, DB)
    cause_incident(ci, olga, DB, environment="management")
    roll_back(ci, DB)
    drift(ci, DB), drift(ci), drift(ci, DB)
    assert told(ledger.pipeline("dev", environment="dev"), DB, environment="dev") == []
    in_prod = told(ledger.pipeline("prod", environment="prod"), DB)
    assert [memory["kind"] for memory in in_prod] == ["incident", "rollback", "drift"]


def test_two_thousand_resources_and_many_rollbacks_give_a_few_sentences_in_as_many_queries(ci, olga):
    addresses = [f"aws_route53_record.host[{number}]" for number in range(2000)]

    def read():
        plan = ci.record(phase="plan", plan=changing(*addresses))
        with CaptureQueriesContext(connection) as queries:
            memories = olga.run(plan)["memories"]
        return memories, sum(
            "ledger_entryindex" not in query["sql"] and "ledger_log" not in query["sql"] for query in queries
        )

    roll_back(ci, *addresses), cause_incident(ci, olga, addresses[0])
    [_, whole], with_one = read()
    for address in addresses[:4]:
        roll_back(ci, address), cause_incident(ci, olga, address)
    memories, with_many = read()
    assert (whole["resource_count"], "and 1,998 more" in whole["message"]) == (2000, True)
    assert (len(memories), "3 more like it" in memories[-1]["message"], with_many) == (4, True, with_one)


def test_applies_and_batches_are_not_made_to_wait_for_memories(ci):
    roll_back(ci, DB)
    [in_batch] = ci.make("/runs/batch", [records.run(phase="plan", plan=changing(DB))])["results"]
    assert "memories" not in in_batch
    assert "memories" not in ci.record(plan=changing(DB))


def roll_back_by_its_plan(ci, olga):
    plan = changing(DB) | {"hash": records.sha("rollback")}
    ci.record(phase="plan", plan=plan, rollback_of=ci.record(plan=changing(DB))["id"])
    ci.record(plan=plan)


def roll_back_by_a_revert(ci, olga):
    for number, description in ((7, "Resize"), (8, "Reverts acme/infra#7")):
        merged = {"number": number, "description": description, "merged_at": f"2020-03-0{number}T10:00:00Z"}
        code = {"repository": "github.com/acme/infra", "commit": records.commit(f"merge {number}")}
        ci.record(plan=changing(DB), pull_requests=[merged], **code)


def roll_back_by_a_correction(ci, olga):
    undone, rollback = (ci.record(plan=changing(DB))["id"] for _ in range(2))
    olga.make(f"/runs/{rollback}/notes", {"corrects": "rollback_of", "text": undone})


def roll_back_and_move(ci, olga):
    roll_back(ci, SUBNET)
    ci.record(plan={"changes": [records.change(DB, previous_address=SUBNET)]})


@pytest.mark.parametrize(
    "happen",
    [
        lambda ci, olga: roll_back(ci, DB),
        roll_back_by_its_plan,
        roll_back_by_a_revert,
        roll_back_by_a_correction,
        roll_back_and_move,
        lambda ci, olga: cause_incident(ci, olga, DB),
    ],
)
def test_the_very_next_plan_recalls_it_without_the_background_worker(ci, olga, no_projector, happen):
    happen(ci, olga)
    assert [memory["resources"] for memory in told(ci, DB)] == [[DB]]


def test_an_ordinary_apply_does_not_wait_for_the_projections(ci, no_projector):
    ci.record(plan=changing(DB))
    assert not RunRow.objects.exists()
