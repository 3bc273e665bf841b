import pytest

from tests.support.client import Client
from tests.support.samples import MADE

HOSTILE = "\x1b]0;owned\x07 ##[error]x\n::add-mask::y"


@pytest.fixture(scope="module")
def client(server, tmp_path_factory):
    token = server.token("log", user=server.user("log-operator", "operator"))
    client = Client(tmp_path_factory.mktemp("log"), INFRALEDGER_URL=server.url, INFRALEDGER_TOKEN=token)
    record = ("record", "--stack", "log", "--strict", "--timeout", "60", "--json")
    client.json(*record, "--plan", MADE / "plan-create.tofu" / "plan.json", "--intent", "First hotfix")
    client.json(*record, "--phase", "apply", "--status", "failed", "--intent", HOSTILE, "--actor", HOSTILE)
    return client


def test_runs_are_listed_newest_first_and_unknown_counts_are_not_zero(client):
    headings, apply, plan = client("log", "stack:log").stdout.splitlines()
    assert headings.split()[:2] == ["ID", "BEGAN"]
    assert apply.split()[3:9] == ["log", "dev", "apply", "failed", "not", "recorded"]
    assert plan.split()[5:10] == ["plan", "succeeded", "+2", "~0", "-0"]


def test_a_records_text_cannot_command_the_terminal_or_the_runner(client):
    printed = client("log", "stack:log").stdout
    assert "owned" in printed
    assert not any(command in printed for command in ("\x1b", "\x07", "##[", "\n::"))


@pytest.mark.parametrize("term", ["-phase:plan", "-hotfix"])
def test_a_negated_term_is_not_taken_for_a_flag(client, term):
    assert [run["phase"] for run in client.json("log", term, "--json", "stack:log")["results"]] == ["apply"]


def test_a_list_that_is_cut_short_says_so(client):
    done = client("log", "stack:log", "--limit", "1")
    assert len(done.stdout.splitlines()) == 2
    assert "More runs match" in done.stderr


def test_a_mistyped_query_gets_the_ledgers_suggestion(client):
    done = client("log", "stak:log")
    assert done.returncode == 3
    assert "“stack" in done.stderr


def test_an_apply_that_failed_does_not_show_its_plan_as_done(client):
    apply = ("record", "--stack", "log-failed", "--strict", "--json", "--phase", "apply", "--status", "failed")
    client.json(*apply, "--plan", MADE / "plan-create.tofu" / "plan.json")
    assert "+2 ~0 -0 (planned)" in client("log", "stack:log-failed").stdout
