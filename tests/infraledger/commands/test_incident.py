import json
import uuid

import pytest

from tests.support import records
from tests.support.client import Client


@pytest.fixture
def stack():
    return f"remembered-{uuid.uuid4().hex[:8]}"


@pytest.fixture(scope="module")
def token(server):
    return server.token("on call", user=server.user("on-call", "operator"))


@pytest.fixture
def operator(server, token, stack, tmp_path):
    return Client(tmp_path, INFRALEDGER_URL=server.url, INFRALEDGER_TOKEN=token, INFRALEDGER_STACK=stack)


def done(client, *arguments):
    ran = client(*arguments)
    assert ran.returncode == 0, ran.stderr
    return ran


def test_an_incident_is_kept_from_the_command_line_and_the_next_plan_hears_of_it(server, token, stack, operator):
    run = records.run(stack=stack, environment="dev", intent="wip", plan={"changes": [records.change()]})
    cause = server.request("/api/v1/runs", token, run).json["id"][:8]
    incident = done(operator, "incident", "open", "Checkout is down", "--env", "dev").stdout.strip()
    done(operator, "incident", "cause", incident, cause, "--reason", "Too *small* \x1b[2J")
    done(operator, "incident", "note", incident, "Paged", "--at", "20m")
    done(operator, "note", cause, "--intent", "Shrink the subnet")
    assert "Paged" in done(operator, "incident", "show", incident).stdout
    assert "Checkout is down" in done(operator, "incident", "list").stdout
    done(operator, "incident", "correct", incident, "--stack", stack, "--at", "30m")
    other = server.request("/api/v1/runs", token, records.run(stack=stack)).json["id"]
    done(operator, "incident", "rule-out", incident, f"{server.url}/runs/{other}", "--comment", "Only tags")
    assert "Only tags" in done(operator, "incident", "show", incident).stdout.partition("Ruled out")[2]
    done(operator, "incident", "close", incident)
    assert "- **Intent:** Shrink the subnet\n" in done(operator, "incident", "export", incident).stdout
    shown = done(operator, "show", cause).stdout
    assert all(words in shown for words in ("corrected intent", "originally: wip", "Checkout is down"))

    change = {"address": "aws_subnet.app", "change": {"actions": ["update"], "before": {"a": 1}, "after": {"a": 2}}}
    plan = {"format_version": "1.2", "planned_values": {}, "resource_changes": [change]}
    (operator.folder / "plan.json").write_text(json.dumps(plan))
    said = done(
        operator, "record", "--phase", "plan", "--status", "succeeded", "--summary", "summary.md", "--plan", "plan.json"
    ).stderr
    assert "Remember: A change to aws_subnet.app in dev caused the incident “Checkout is down”" in said
    assert "\x1b" not in said
    assert r"Too \*small\*" in (operator.folder / "summary.md").read_text()
    assert operator("gate", "--plan", "plan.json").stderr.count("Remember: ") == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("note", "6f1c0c1e"), "is required"),
        (("note", "6f1c0c1e", "Words", "--ticket", "OPS-1"), "not allowed with"),
        (("incident", "open", "Down", "--at", "2026-03-02 03:00"), "no time zone"),
        (("incident", "cause", "6f1c0c1e", "9b20e4aa"), "--reason"),
    ],
)
def test_a_mistake_is_named_before_anything_is_sent(client, arguments, words):
    ran = client(*arguments)
    assert (ran.returncode, words in ran.stderr) == (2, True)
