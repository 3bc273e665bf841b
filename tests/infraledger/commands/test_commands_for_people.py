"""The commands for people, against one ledger of their own: rules are global to a ledger."""

import json
import shutil
import subprocess
import uuid
from hashlib import sha256
from pathlib import Path

import pytest

from infraledger.engine import rules_file
from infraledger.records.ids import plan_id
from ledger.stacks.models import TargetRow
from tests.support.client import Client, Gateway
from tests.support.samples import MADE
from tests.support.server import Server

RULES = '# Zoë\'s ##[rules]\n[environments.prod]\n\tapprovals = 1\napprovers = ["ada", "bob"]\n'
HOSTILE = "\x1b]0;owned\x07 ##[error]x\n::add-mask::y"
PLAN_FILE = MADE / "plan-delete.tf115" / "plan.json"
UPDATE = {"address": "aws_vpc.main", "action": "update"}
REPLACE = {"address": "aws_db_instance.orders", "action": "replace", "forces_replacement": ["engine"]}
FAILED = {"outcome": "fail", "engine": "conftest", "policy": "no-public"}


class Ledger:
    def __init__(self, server):
        self.server, self.tokens = server, {"ci": server.token("ci")}
        for name, role in {"ada": "admin", "bob": "operator", "cy": "operator"}.items():
            self.tokens[name] = server.token(name, user=server.user(name, role))

    def client(self, name, home):
        return Client(home, INFRALEDGER_URL=self.server.url, INFRALEDGER_TOKEN=self.tokens[name])

    def post(self, route, document):
        answer = self.server.request(f"/api/v1/{route}", self.tokens["ci"], document)
        assert answer.status < 300, answer.text
        return answer.json

    def plan(self, stack, *changes, number=None, author="eve", **fields):
        plan = {"hash": f"sha256:{sha256(uuid.uuid4().bytes).hexdigest()}", "changes": list(changes or [UPDATE])}
        requests = [{"number": number, "author": author, "title": HOSTILE}] if number else []
        run = {"stack": stack, "environment": "prod", "actor": author, "plan": plan, "pull_requests": requests}
        run = {**run, "repository": "git.example.com/acme/infra", **fields}
        return run, self.post("runs", {**run, "phase": "plan", "status": "succeeded"})["id"]

    def apply(self, run, **fields):
        return self.post("runs", {**run, "phase": "apply", "status": "succeeded", **fields})

    def objections(self, run):
        return [finding["control"] for finding in self.post("gate", run)["findings"] if not finding.get("excepted")]


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("deciding") / "data", celery=False) as server:
        made = Ledger(server.start())
        admin = made.client("ada", tmp_path_factory.mktemp("ada"))
        (admin.folder / "rules.toml").write_text(RULES)
        made.first_rules = admin.json("rules", "push", "--json")["index"]
        yield made


@pytest.fixture
def acting_as(ledger, command):
    return lambda name: lambda *words: command(*words, "--url", ledger.server.url, "--token", ledger.tokens[name])


@pytest.fixture
def ada(acting_as):
    return acting_as("ada")


@pytest.fixture
def bob(acting_as):
    return acting_as("bob")


def is_escaped(printed):
    return "owned" in printed and not any(command in printed for command in ("\x1b", "\x07", "##[", "\n::"))


# rules


def test_pushed_rules_are_shown_as_they_were_written_and_older_ones_by_their_entry(ledger, ada):
    Path("rules.toml").write_text(f"{RULES}[environments.dev]\n", "utf-16", newline="\r\n")
    assert "It names prod, dev." in ada("rules", "push").stderr
    assert ada("rules", "show").stdout == f"{RULES}[environments.dev]\n"
    assert ada("rules", "show", "--index", ledger.first_rules).stdout == RULES


def test_pushing_the_rules_in_force_adds_no_entry(ada):
    Path("rules.toml").write_text(RULES)
    first, second = (json.loads(ada("rules", "push", "--json").stdout)["index"] for _ in range(2))
    assert first == second


def test_rules_shown_through_a_pipe_keep_their_tabs_and_cannot_command_a_runner(ledger, tmp_path):
    printed = ledger.client("bob", tmp_path)("rules", "show", "--index", ledger.first_rules).stdout
    assert printed == RULES.replace("##[", "#\\x23[")


@pytest.mark.parametrize("verb", ["push", "check"])
def test_the_ledger_names_a_wrong_files_line_and_changes_nothing(ada, monkeypatch, verb):
    monkeypatch.setattr(rules_file, "HAS_TOML_PARSER", False)
    before = ada("rules", "show").stdout
    Path("rules.toml").write_text("[environments.prod]\naprovals = 0\n")
    done = ada("rules", verb)
    assert (done.returncode, done.stdout.split()[0]) == (1, "rules.toml:2:")
    assert ada("rules", "show").stdout == before


def test_only_an_admin_pushes_rules(bob):
    Path("rules.toml").write_text(RULES)
    assert bob("rules", "push").returncode == 3


def test_a_check_shows_a_person_what_the_rules_would_have_stopped(ledger, bob, acting_as):
    apply = ledger.apply(ledger.plan("preview", environment="qa")[0])
    Path("rules.toml").write_text("[environments.qa]\napprovals = 1\n")
    done = bob("rules", "check")
    assert (done.returncode, "would have stopped" in done.stdout) == (0, True)
    assert f"{apply['id'][:8]} " in done.stdout
    assert "preview in qa  was unjudged\n  unapproved: " in done.stdout
    assert acting_as("ci")("rules", "check").stdout == "rules.toml is valid. It names qa.\n"


# approve


def test_a_plan_awaits_until_it_is_approved_and_then_passes_the_gate(ledger, bob):
    run, _ = ledger.plan("single", REPLACE, number=1)
    identity = plan_id("single", "prod", run["plan"]["hash"])
    waiting = bob("approve").stdout
    assert identity in waiting
    assert is_escaped(waiting)

    done = bob("approve", ledger.post("gate", run)["approval_url"])
    assert "single in prod  +1 ~0 -1\n  REPLACE aws_db_instance.orders, forced by engine" in done.stderr
    assert is_escaped(done.stderr)
    assert ledger.objections(run) == []
    assert identity not in bob("approve").stdout


def test_a_plan_is_rejected_by_its_runs_id_with_a_comment(ledger, bob):
    run, run_id = ledger.plan("rejected")
    assert bob("approve", run_id[:8], "--reject", "--comment", "Not on a Friday").returncode == 0
    assert "rejected" in ledger.objections(run)
    assert "Not on a Friday" in ledger.server.dump()


def test_an_author_is_told_that_their_approval_does_not_count(ledger, bob):
    run, run_id = ledger.plan("own", number=2, author="bob")
    assert "warning: This approval was kept, but does not count" in bob("approve", run_id).stderr
    assert ledger.objections(run) == ["unapproved"]


def test_a_pull_requests_plans_are_one_decision_and_the_destructive_ones_are_named(ledger, bob):
    runs = [ledger.plan(f"many-{n}", change, number=3)[0] for n, change in enumerate((REPLACE, UPDATE, UPDATE))]
    elsewhere, _ = ledger.plan("many-3", number=3, repository="git.example.com/acme/other-infra")
    assert "Choose with --repo" in bob("approve", "--pr", "3").stderr

    done = bob("approve", "--pr", "#3", "--repo", "git@git.example.com:acme/infra.git", "--json")
    assert len(json.loads(done.stdout)["results"]) == 3
    assert "REPLACE aws_db_instance.orders" in done.stderr
    assert [ledger.objections(run) for run in (*runs, elsewhere)] == [[], [], [], ["unapproved"]]
    assert bob("approve", "--pr", "3", "--repo", "infra").returncode == 1


def test_a_stack_that_only_one_repository_has_needs_no_repo_flag(ledger, bob):
    chosen, _ = ledger.plan("chosen", number=31)
    elsewhere, _ = ledger.plan("elsewhere", number=31, repository="git.example.com/acme/other-infra")
    assert bob("approve", "--pr", "31", "--stack", "chosen").returncode == 0
    assert (ledger.objections(chosen), ledger.objections(elsewhere)) == ([], ["unapproved"])


def test_a_pull_requests_plans_can_be_narrowed(ledger, bob):
    runs = [ledger.plan(stack, number=4)[0] for stack in ("narrow-a", "wide")]
    bob("approve", "--pr", "4", "--stack", "narrow-*", "--env", "PROD")
    assert [ledger.objections(run) for run in runs] == [[], ["unapproved"]]


def test_a_plan_file_can_be_approved_before_or_after_it_is_recorded(ledger, ada, bob, tmp_path):
    target = ("--plan", PLAN_FILE, "--stack", "file", "--env", "Prod")
    early = ada("approve", *target).stderr
    assert "DELETE " in early
    assert "No plan of file in prod has this hash yet" in early
    ledger.client("ci", tmp_path).json("record", *target, "--actor", "eve", "--intent", "Tidy up", "--json")
    late = bob("approve", *target, "--not-me", "Eve").stderr
    assert ("Tidy up" in late, "warning" in late) == (True, False)


@pytest.mark.parametrize(("typed", "code", "objections"), [("\n", 1, ["unapproved"]), ("y\n", 0, [])])
def test_at_a_terminal_nothing_is_approved_without_a_yes(ledger, tmp_path, typed, code, objections):
    run, run_id = ledger.plan(f"asked-{code}")
    with ledger.client("bob", tmp_path).in_terminal("approve", run_id) as terminal:
        terminal.wait_for("and declare that you are not eve? [y/N]")
        terminal.type(typed)
        assert terminal.exit_code() == code
    assert ledger.objections(run) == objections


@pytest.mark.parametrize(
    ("address", "author", "flags", "code", "objections"),
    [
        ("R.Smith@home.example", "r.smith@home.example", ["--yes"], 1, ["unapproved"]),
        ("7+rsmith@users.noreply.github.com", "rsmith", [], 1, ["unapproved"]),
        ("r.smith@home.example", "r.smith@home.example", ["--reject"], 0, ["rejected", "unapproved"]),
        ("r.smith@home.example", "r.smith@home.example", ["--not-me", "r.smith@home.example"], 0, []),
        ("r.smith@home.example", "j.smith@home.example", ["--yes"], 0, []),
    ],
)
def test_a_script_cannot_approve_a_change_by_its_own_git_address(ledger, bob, address, author, flags, code, objections):
    for arguments in (["init", "--quiet"], ["config", "user.email", address]):
        subprocess.run(["git", *arguments], check=True)
    run, run_id = ledger.plan(f"own-address-{uuid.uuid4().hex}", author=author)
    done = bob("approve", run_id, *flags)
    assert (done.returncode, sorted(ledger.objections(run))) == (code, objections)
    assert (f"--not-me {author}" in done.stderr) == bool(code)


def test_a_pipelines_token_approves_nothing(ledger, acting_as):
    assert acting_as("ci")("approve", ledger.plan("posed")[1]).returncode == 3


# waive


def test_a_waiver_covers_a_failure_until_it_is_revoked(ledger, bob):
    run, run_id = ledger.plan("waived", policy_results=[FAILED])
    bob("approve", run_id)
    grant = ("no-public", "--env", "prod", "--stack", "waived", "--reason", HOSTILE, "--expires", "30d", "--json")
    identity = json.loads(bob("waive", *grant).stdout)["id"][:8]
    assert ledger.objections(run) == []
    assert identity in bob("waive", "--list").stdout

    assert bob("waive", "--revoke", identity, "--reason", "Fixed").returncode == 0
    assert ledger.objections(run) == ["policy-failed"]
    assert identity not in bob("waive", "--list").stdout
    everything = bob("waive", "--list", "--all").stdout
    assert f"{identity}  revoked" in everything
    assert is_escaped(everything)


def test_a_waiver_can_end_at_a_time(bob):
    done = bob("waive", "p", "--env", "prod", "--reason", "r", "--expires", "2099-03-01T02:00+02:00")
    assert "every resource of every stack in prod, until 2099-03-01 00:00 UTC" in done.stderr


# break-glass


def test_a_break_glass_goes_from_request_to_review(ledger, acting_as, ada, bob, tmp_path):
    asking = ("break-glass", "request", "--env", "prod", "--stack", "glass", "--reason", HOSTILE, "--wait", "2m")
    with ledger.client("bob", tmp_path).start(*asking) as waiting:
        identity = waiting.stderr.readline().strip().rpartition("/")[2]
        assert bob("break-glass", "authorize", identity).returncode == 3
        assert ada("break-glass", "authorize", identity[:8], "--comment", "Go on").returncode == 0
        [token] = waiting.stdout.read().splitlines()
    assert bob("break-glass", "token", identity).stdout == f"{token}\n"
    assert ada("break-glass", "token", identity).returncode == 3
    by_hand = {"stack": "glass", "environment": "prod", "phase": "apply", "status": "succeeded"}
    apply = ledger.server.request("/api/v1/runs", token, by_hand).json
    assert apply["verdict"] == "excepted"

    shown = bob("break-glass", "show", identity).stdout
    assert shown.startswith("Break-glass for glass in prod: active")
    assert ("Go on" in shown, apply["id"] in shown, is_escaped(shown)) == (True, True, True)
    assert token not in shown + bob("break-glass", "show", identity, "--json").stdout

    assert bob("break-glass", "close", identity).returncode == 0
    assert f"{identity[:8]}  ended" in ada("break-glass", "list").stdout
    assert [acting_as(name)("break-glass", "review", identity).returncode for name in ("bob", "ada", "cy")] == [3, 3, 0]
    assert identity[:8] not in ada("break-glass", "list").stdout
    assert f"{identity[:8]}  reviewed" in ada("break-glass", "list", "--all").stdout


def test_there_is_no_token_before_authorization_or_after_withdrawal(bob):
    identity = bob("break-glass", "request", "--env", "prod", "--reason", "r").stdout.strip()
    early = bob("break-glass", "token", identity)
    bob("break-glass", "close", identity)
    late = bob("break-glass", "token", identity, "--wait")
    assert [(done.returncode, done.stdout) for done in (early, late)] == [(1, ""), (1, "")]
    assert ("Nobody has authorized" in early.stderr, "withdrawn" in late.stderr) == (True, True)


def test_a_wait_outlasts_a_ledger_that_is_away(command):
    with Gateway(503) as gateway:
        done = command("break-glass", "token", "0" * 8, "--wait", "1s", "--url", gateway.url)
    assert (done.returncode, len(gateway.requests), done.stderr.count("Still waiting")) == (4, 2, 1)


# findings, stack, show and log


def test_a_resolved_finding_leaves_the_list_and_the_verdict_stays(ledger, bob):
    drift = {"drift": [{**UPDATE, "attributes": ["owned\x1b"]}]}
    ledger.post("runs", {"stack": "found", "environment": "prod", "phase": "drift", "status": "success", "plan": drift})
    ledger.apply(ledger.plan("found")[0])
    assert is_escaped(bob("findings", "stack:found", "-finding:unapproved").stdout)
    found = {
        finding["control"]: finding["id"]
        for finding in json.loads(bob("findings", "stack:found", "--json").stdout)["results"]
    }

    assert bob("findings", "resolve", found["drift"][:8], "--reason", "r", "--how", "reverted").returncode == 0
    assert bob("findings", "resolve", found["unapproved"], "--reason", "r").returncode == 0
    assert "No open finding matches" in bob("findings", "stack:found").stderr
    assert "violation (unapproved)" in bob("log", "stack:found").stdout


def test_a_stack_is_retired_or_renamed_and_a_typo_is_refused(ledger, bob):
    for stack in ("old-cache", "old-queue"):
        ledger.plan(stack)
    assert "Did you mean “old-cache”?" in bob("stack", "retire", "old-cahce", "--reason", "Gone").stderr
    assert bob("stack", "retire", "old-cache", "--reason", "Gone").returncode == 0
    assert bob("stack", "rename", "old-queue", "queue", "--env", "prod", "--reason", "Shorter").returncode == 0
    assert bob("log").returncode == 0  # a reader waits for the projections
    retired = f"SELECT stack, renamed_to FROM {TargetRow._meta.db_table} WHERE retired_at IS NOT NULL"
    with ledger.server.connection() as database:
        ended = database.execute(retired).fetchall()
    assert sorted(ended) == [("old-cache", ""), ("old-queue", "queue")]


def test_a_run_is_shown_with_its_lateness_its_notes_and_the_findings_on_its_target(ledger, bob):
    run, _ = ledger.plan("gap", state={"lineage": "l", "serial_before": 1}, finished_at="2020-01-01T10:00Z")
    state, tool = {"lineage": "l", "serial_before": 5, "serial_after": 6}, {"arguments": ["apply", "-lock=false"]}
    apply = ledger.apply(run, state=state, tool=tool, finished_at="2020-01-02T10:00Z")
    shown = bob("show", apply["id"]).stdout
    assert "Findings on its target\n  state-gap: " in shown
    assert "-lock=false" in shown.partition("\nRemarks\n")[2]
    assert "\n  Late " in shown
    assert "succeeded (late)" in bob("log", "stack:gap").stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("approve --reject", "Say which plan"),
        ("approve ../users", "give an id"),
        ("approve 6f1c0c1e --env prod", "go with --plan or --pr"),
        ("approve --plan tfplan --env prod", "--stack"),
        ("approve --plan absent --env prod --stack s", "absent: cannot be opened"),
        ("waive p --env prod", "needs --reason and --expires"),
        ("waive p --env prod --reason r --expires 30", "“30” is not a time. Write it like 30d"),
        ("waive p --env prod --reason r --expires 2099-01-01", "has no time zone"),
        ("waive p --env prod --reason r --expires 1d --stack=", "blank"),
        ("waive --revoke 6f1c0c1e --reason r --stack s", "does not take --stack"),
        ("break-glass request --env prod --reason r --duration 4", "“4” is not a duration. Write it like"),
        ("findings resolve 6f1c0c1e", "--reason"),
        ("stack retire s --reason r --env=", "blank"),
    ],
)
def test_a_mistake_on_the_command_line_is_named_before_the_ledger_is_asked(command, words, cause):
    done = command(*words.split())
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(("spooled_by", "objections"), [("bob", ["unapproved"]), ("ci", [])])
def test_sending_ones_own_spool_makes_one_an_author_and_somebody_elses_does_not(
    ledger, command, bob, spooled_by, objections
):
    target = ("--plan", PLAN_FILE, "--stack", f"spooled-{spooled_by}", "--env", "prod")
    away = ("--url", "", "--token", ledger.tokens[spooled_by], "--spool", "spool")
    command("record", *target, "--actor", "root@bastion", *away)
    assert "Sent 1" in bob("flush", "--spool", "spool").stderr
    bob("approve", *target)
    plan = {"hash": f"sha256:{sha256(PLAN_FILE.read_bytes()).hexdigest()}"}
    assert ledger.objections({"stack": f"spooled-{spooled_by}", "environment": "prod", "plan": plan}) == objections


REGO = """package main

deny contains message if {
    some change in input.resource_changes
    change.change.after.public
    message := sprintf("%s is public", [change.address])
}

deny contains message if {
    some change in input.resource_changes
    not change.change.after.encrypted
    message := sprintf("%s is not encrypted", [change.address])
}
"""


@pytest.mark.skipif(not shutil.which("conftest"), reason="conftest is not on PATH")
@pytest.mark.parametrize("output", ["json", "stdout"])
def test_waiver_of_one_real_conftest_denial_excuses_no_other(ledger, acting_as, bob, output):
    stack = f"conftest-{output}"
    Path("main.rego").write_text(REGO)

    def plan(**after):
        change = {"actions": ["create"], "before": None, "after": after}
        resource = {"address": "aws_s3_bucket.logs", "mode": "managed", "type": "aws_s3_bucket", "change": change}
        document = {"format_version": "1.2", "terraform_version": "1.9.0", "planned_values": {}}
        Path("plan.json").write_text(json.dumps(document | {"resource_changes": [resource]}))
        command = ["conftest", "test", "--no-color", "--policy", "main.rego", "--output", output, "plan.json"]
        Path("report").write_bytes(subprocess.run(command, capture_output=True, check=False).stdout)
        target = ("--stack", stack, "--env", "prod", "--plan", "plan.json")
        assert acting_as("ci")("record", *target, "--policy", "report", "--actor", "eve").returncode == 0
        file = {"hash": f"sha256:{sha256(Path('plan.json').read_bytes()).hexdigest()}"}
        return {"stack": stack, "environment": "prod", "plan": file}

    public = plan(public=True, encrypted=True)
    assert "policy-failed" in ledger.objections(public)
    policy = "main.deny" if output == "json" else "main"
    said = bob("waive", policy, "--env", "prod", "--stack", stack, "--expires", "1d", "--reason", "A website").stderr
    assert "fail with “aws_s3_bucket.logs is public” for aws_s3_bucket.logs" in said
    assert "policy-failed" not in ledger.objections(public)
    assert "policy-failed" in ledger.objections(plan(public=False, encrypted=False))
    assert "policy-failed" not in ledger.objections(plan(public=True, encrypted=True, acl="read"))
