"""Searches, suspects and memories follow a resource through its moves."""

import pytest

from ledger.accounts.principals import SERVER
from ledger.runs.typed_queries import read_query
from tests.ledger.runs.test_matcher import exporter
from tests.support.records import change

OLD, NEW = "aws_lb.old", "aws_lb.new"


def apply(ci, intent, *changes, **fields):
    return ci.record(intent=intent, plan={"changes": list(changes)}, **fields)


def move(source, destination, action="move"):
    return change(destination, action, previous_address=source)


def intents(reader, query):
    return [found["intent"] for found in reader.search(query)][::-1]


@pytest.mark.parametrize("address", [OLD, NEW, "aws_lb.n*"])
def test_a_search_finds_the_runs_on_both_sides_of_a_move_in_that_stack_only(ci, auditor, address):
    apply(ci, "before", change(f"{OLD}[0]", "update"))
    apply(ci, "move", move(f"{OLD}[0]", f"{NEW}[0]"), move(f"{OLD}[1]", f"{NEW}[1]"))
    apply(ci, "after", change(f"{NEW}[1]", "update"))
    apply(ci, "elsewhere", change(NEW if address == OLD else OLD, "update"), stack="other")
    assert intents(auditor, f"resource:{address}") == ["before", "move", "after"]
    assert intents(auditor, f"-resource:{address}") == ["elsewhere"]
    read = read_query(f"resource:{address}", SERVER).text
    assert read == f'resource:{address},"{NEW if address == OLD else OLD} in network"' == read_query(read, SERVER).text
    assert exporter(auditor)(read) == [found["id"] for found in auditor.search(read)]


def test_a_move_that_was_only_planned_is_not_followed(ci, auditor):
    apply(ci, "before", change(OLD, "update"))
    apply(ci, "planned", move(OLD, NEW), phase="plan")
    assert intents(auditor, f"resource:{NEW}") == ["planned"]


def test_a_module_moved_by_hand_takes_its_resources_along(ci, auditor):
    apply(ci, "before", change(f"module.a.{OLD}", "update"))
    ci.record(phase="state", intent="mv", tool={"name": "tofu", "arguments": ["state", "mv", "module.a", "module.b"]})
    assert intents(auditor, f"resource:module.b.{OLD}") == ["before"]


def test_a_rollback_is_remembered_under_the_new_address_and_not_for_a_newcomer_at_the_old_one(ci, auditor):
    def remembered(*changes):
        return [memory["resources"] for memory in apply(ci, "plan", *changes, phase="plan")["memories"]]

    bad = apply(ci, "bad", change(OLD, "update"))
    apply(ci, "undo", change(OLD, "update"), rollback_of=bad["id"])
    assert remembered(move(OLD, NEW, "update")) == [[NEW]]
    apply(ci, "move", move(OLD, NEW))
    assert remembered(change(NEW, "update"), change(OLD, "create")) == [[NEW]]
    apply(ci, "again", change(NEW, "update"))
    suspects = auditor.get("/investigation", q=f"resource:{NEW}").json()["suspects"]
    signals = {suspect["intent"]: suspect["signals"] for suspect in suspects}
    assert ("rolled-back-before" in signals["again"], "resource" in signals["bad"]) == (True, True)
