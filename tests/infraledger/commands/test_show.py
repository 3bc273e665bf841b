import re

import pytest

from tests.support.client import Client
from tests.support.samples import MADE

CASE = MADE / "apply-partial-failure.tofu"


@pytest.fixture(scope="module")
def client(server, tmp_path_factory):
    token = server.token("show", user=server.user("show-operator", "operator"))
    ledger = {"INFRALEDGER_URL": server.url, "INFRALEDGER_TOKEN": token, "INFRALEDGER_TIMEOUT": "60"}
    return Client(tmp_path_factory.mktemp("show"), INFRALEDGER_STACK="show", **ledger)


@pytest.fixture(scope="module")
def apply(client):
    client.json("record", "--json", "--plan", CASE / "plan.json")
    files = ("--plan", CASE / "plan.json", "--log", CASE / "apply.jsonl")
    return client.json("record", "--json", *files, "--approver", "::error::\x1b[2J", "--intent", "a\n##[group]b")


def test_a_run_is_shown_with_what_became_of_each_change(client, apply):
    lines = [line.split() for line in client("show", apply["id"][:8]).stdout.splitlines()]
    assert lines[0] == ["Apply", "of", "show", "in", "dev:", "failed"]
    assert ["create", "terraform_data.bad", "failed"] in [line[:3] for line in lines]
    assert ["plan", "succeeded"] in [line[:2] for line in lines]
    assert ["Serial", "not", "recorded"] in lines


def test_a_records_text_cannot_command_the_terminal_or_the_runner(client, apply):
    printed = client("show", apply["id"]).stdout
    assert "error" in printed
    assert not any(command in printed for command in ("\x1b", "##[", " ::error"))


def test_whoever_approved_the_plan_in_the_ledger_is_named(server, client):
    files = ("--plan", CASE / "plan.json", "--env", "approved", "--actor", "alice")
    plan = client.json("record", "--json", *files)
    token = server.token("show-erin", user=server.user("show-erin", "operator"))
    assert client("approve", plan["id"], "--comment", "Looks right", INFRALEDGER_TOKEN=token).returncode == 0
    apply = client.json("record", "--json", *files, "--log", CASE / "apply.jsonl", "--approver", "alice")

    approvals = client("show", apply["id"]).stdout.partition("Approvals")[2]

    assert re.search(r"show-erin +approved +\S+ \S+ UTC +person +Looks right", approvals)
    assert re.search(r"alice +approved +claimed +does not count, because alice is an author", approvals)


def test_the_address_of_a_runs_page_names_it_too(client, apply):
    assert client.json("show", apply["url"], "--json")["id"] == apply["id"]


def test_a_run_that_does_not_exist_is_refused(client):
    assert client("show", "00000000").returncode == 3
