"""The templates' own shell, under each system's variables, with the real tofu and the real server."""

import json
import os
import re
import shutil
import sys
import uuid
from urllib.parse import parse_qs
from urllib.request import Request, urlopen

import pytest
import yaml

from tests.support.artifacts import GitHubWithArtifacts
from tests.support.ci_systems import COMMIT, JOBS
from tests.support.client import CANARY, TIMEOUT, Gateway, api
from tests.support.forge import FORGE_TOKEN
from tests.support.git_repository import git
from tests.support.issuer import GITHUB, GITLAB, Issuer
from tests.support.runners import ATLANTIS, Runner, after, diffs
from tests.support.samples import MADE, ROOT
from tests.support.server import Server

RULES = b"[environments.dev]\n[environments.prod]\npolicy_engines = ['conftest']\n"
PROJECT = f'variable "v" {{ default = "" }}\nresource "terraform_data" "a" {{ input = "{CANARY}${{var.v}}" }}\n'
TEXT = """It's "down" \\ $(touch ran) `touch ran`; touch ran"""
PASSING = json.dumps([{"filename": "plan.json", "namespace": "main", "successes": 2}])
REFUSES_OUT = """#!/bin/sh
case "$*" in *-out*) echo "Error: Saving a generated plan is currently not supported" >&2 && exit 1 ;; esac
TF_DATA_DIR=.local-backend exec {tofu} "$@"
"""

pytestmark = pytest.mark.skipif(not shutil.which("tofu"), reason="tofu is not on PATH")


class Job(Runner):
    def __init__(self, home, server, token):
        self.home, self.server, self.token, self.stack = home, server, token, f"stack-{uuid.uuid4().hex[:8]}"
        settings = {"URL": server.url, "TOKEN": token, "STACK": self.stack, "ENV": "dev", "TIMEOUT": "60"}
        own = {"HOME": str(home), "PATH": f"{home}/bin:{os.environ['PATH']}", "CHECKPOINT_DISABLE": "1"}
        super().__init__(home, own | {f"INFRALEDGER_{name}": value for name, value in settings.items()})
        (self.folder / "main.tf").write_text(PROJECT)
        (home / "bin").mkdir()
        (home / "bin/python3").symlink_to(os.path.realpath(sys.executable))  # with no package installed
        # The package and not its one file, whose every start compiles it again.
        self.install("infraledger", f'#!/bin/sh\nPYTHONPATH="{ROOT}" exec python3 -m infraledger "$@"')

    def install(self, name, script):
        path = self.home / "bin" / name
        path.unlink(missing_ok=True)
        path.write_text(script)
        path.chmod(0o755)

    def runs(self):
        return api(self.server, self.token, "runs", q=f"stack:{self.stack}")["results"][::-1]

    def history(self):
        return [(run["phase"], run["status"], run["verdict"]) for run in self.runs()]

    @property
    def applied(self):
        return (self.folder / "terraform.tfstate").exists()


@pytest.fixture(scope="module")
def ruled(tmp_path_factory):
    """A server of this module's own, since rules hold for a whole ledger."""
    with Server(tmp_path_factory.mktemp("templates") / "data") as server:
        token = server.start().token("dana", user=server.user("dana", "admin"))
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/toml"}
        urlopen(Request(f"{server.url}/api/v1/rules", RULES, headers, method="PUT"), timeout=TIMEOUT).close()
        yield server, token


@pytest.fixture
def job(tmp_path, ruled):
    job = Job(tmp_path, *ruled)
    yield job
    assert not list(tmp_path.rglob("ran")), "text was run as shell code"
    assert all(re.fullmatch(r".+\.(tlog-proof|runs\.json|attachments\.json)", name) for name in job.kept())
    assert CANARY.encode() not in b"".join(job.kept().values())


@pytest.fixture
def down():
    with Gateway(503) as gateway:
        yield {"INFRALEDGER_URL": gateway.url}


@pytest.fixture(scope="module")
def issuer():
    with Issuer() as running:
        yield running


def trust(job, issuer, provider):
    """Takes the job's stored token away, as a secret that does not exist would."""
    where = ("--issuer", issuer.url, "--audience", job.server.url, "--repository-id", "74", "--ref", "main")
    ends(job.server.cli("trust", "create", provider, "--provider", provider, *where, "--stack", job.stack))
    job.variables["INFRALEDGER_TOKEN"] = ""


def ends(done, code=0):
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_the_action_plans_checks_gates_applies_and_looks_for_drift(job):
    (job.folder / "my report.json").write_text(PASSING)
    (job.folder / "argparse.py").write_text("open('ran', 'w')")
    target = {"environment": "prod", "plan": "$(touch ran) plan"}
    ends(job.action(step="plan", args="-var 'v=$(touch ran)'", **target))
    assert "policy-missing" in ends(job.action(step="gate", **target), 1)
    ends(job.action(step="policy", policy="my report.json\r\n\n", **target))
    ends(job.action(step="apply", gate="true", **target))
    ends(job.action(step="drift", **target))
    assert job.history() == [
        ("plan", "succeeded", None),
        ("apply", "succeeded", "compliant"),
        ("drift", "succeeded", None),
    ]
    assert job.runs()[-1]["plan"]["counts"]["change"] == 1  # the plan had its -var
    assert len(job.artifacts) == 5
    assert not job.kept(".json")


def test_the_actions_doctor_reads_the_real_server(job):
    assert re.search(r"ok +token +It is dana's.*ok +rules", ends(job.action(step="doctor")), re.S)


def test_the_action_needs_no_stored_token(job, issuer):
    trust(job, issuer, "github")
    assert "id-token: write" in ends(job.action(step="doctor"), 3)
    own = issuer.of_githubs_runner() | {"GITHUB_SHA": GITHUB["sha"]}
    assert re.search(r"ok +token .*trust rule github.*ok +proof", ends(job.action(own, step="doctor")), re.S)
    ends(job.action(own, step="plan"))
    ends(job.action(own, step="apply", gate="true"))
    assert [(run["sender"], run["proven"]["run_id"], run["findings"]) for run in job.runs()] == [
        ("github", "8812", [])
    ] * 2
    assert (job.applied, job.kept(".json")) == (True, {})


@pytest.mark.slow
def test_gitlabs_jobs_need_no_stored_token(job, issuer):
    trust(job, issuer, "gitlab")
    token = issuer.token(GITLAB, aud=job.server.url, pipeline_id="77", sha=COMMIT)
    own = {"INFRALEDGER_ID_TOKEN": token, "CI_PROJECT_URL": f"{issuer.url}/acme/infra", "CI_MERGE_REQUEST_IID": None}
    assert re.search(
        "ok +proof", ends(job.gitlab({"extends": ".infraledger", "script": ["infraledger doctor"]}, **own))
    )
    ends(job.gitlab(".infraledger-apply", INFRALEDGER_GATE="true", **own))
    assert [(run["sender"], run["proven"]["run_id"], run["findings"]) for run in job.runs()] == [
        ("gitlab", "77", [])
    ] * 2
    assert (job.applied, job.kept(".json")) == (True, {})


def test_with_the_ledger_down_the_action_applies_and_its_kept_spool_is_delivered_later(job, down):
    ends(job.action(down, step="plan"))
    ends(job.action(down, step="apply", gate="true"), 4)
    assert not job.applied
    ends(job.action(down, step="apply", incident="INC-7", **{"break-glass": TEXT}))
    assert (job.applied, job.runs()) == (True, [])

    shutil.rmtree(job.temp / "infraledger")
    with GitHubWithArtifacts(job.home) as github:
        github.add("infraledger-spool-1", 1, job.kept(".json"))
        scheduled = {"GITHUB_API_URL": github.url, "GITHUB_REF_NAME": "main"}
        ends(job.action(scheduled, step="flush", **{"github-token": FORGE_TOKEN}))
    assert [status for _, status, _ in job.history()] == ["succeeded", "blocked", "succeeded"]
    assert job.runs()[-1]["break_glass"] == {"reason": TEXT, "incident": "INC-7"}


@pytest.mark.parametrize("system", ["github", "gitlab"])
def test_a_run_can_be_described_as_on_the_command_line(job, system):
    earlier = str(uuid.uuid4())
    (job.home / "scripts").mkdir()
    (job.home / "scripts/boot.sh").write_text("true")
    git(job.home, "init")
    git(job.home, "add", "scripts", "checkout")
    git(job.home, "-c", "user.name=alice", "-c", "user.email=alice@acme.example", "commit", "--message=Work")
    settings = {
        "label": f"team=core *\r\n\n  note={TEXT}\n",
        "depends-on": "dns\nvpc",
        "volatile": "terraform_data.input",
        "source": "../scripts",
        "rollback-of": earlier,
        "promotes": earlier,
    }
    if system == "github":
        ends(job.action(step="plan", **settings))
    else:
        variables = {f"INFRALEDGER_{name.upper().replace('-', '_')}": value for name, value in settings.items()}
        ends(job.gitlab(".infraledger-plan", **variables))
    [run] = job.runs()
    assert api(job.server, job.token, f"runs/{run['id']}")["history"]["sources"]["paths"] == ["checkout", "scripts"]
    assert (run["labels"], run["depends_on"]) == ({"team": "core *", "note": TEXT}, ["dns", "vpc"])
    assert (run["plan"]["volatile"], run["rollback_of"], run["promotes"]) == (
        ["terraform_data.input"],
        earlier,
        earlier,
    )


@pytest.mark.parametrize("system", ["github", "gitlab"])
def test_a_backend_that_refuses_to_save_a_plan_is_planned_and_applied_without_one(job, system):
    job.install("tofu", REFUSES_OUT.format(tofu=shutil.which("tofu")))
    (job.folder / ".terraform").mkdir()
    (job.folder / ".terraform/terraform.tfstate").write_text('{"backend": {"type": "remote", "config": {}}}')
    if system == "github":
        for step in ("plan", "apply"):
            ends(job.action(step=step, gate="true", args="-var v=chosen", **{"saved-plan": "false"}))
    else:
        settings = {"INFRALEDGER_SAVED_PLAN": "false", "INFRALEDGER_GATE": "true", "TF_CLI_ARGS_plan": "-var v=chosen"}
        ends(job.gitlab(".infraledger-apply", **settings))
    assert [(run["phase"], run["plan"]["counts"]["add"]) for run in job.runs()] == [("plan", 1), ("apply", 1)]
    assert "chosen" in (job.folder / "terraform.tfstate").read_text()


def test_the_action_goes_round_the_wrapper_of_a_setup_action(job):
    job.install("tofu", "#!/bin/sh\ntouch ran")
    (job.home / "bin/tofu-bin").symlink_to(shutil.which("tofu"))
    ends(job.action({"TOFU_CLI_PATH": str(job.home / "bin")}, step="plan"))
    assert job.runs()[0]["plan"]["counts"]["add"] == 1


def test_the_actions_gate_does_not_open_without_policy_results_that_were_refused(job):
    shutil.copy(MADE / "checkov-skipped/result.json", job.folder)
    ends(job.shell("tofu plan -out=tfplan"))
    with Gateway(403) as refusing:
        ends(job.action(step="policy", policy="result.json", url=refusing.url))
        assert "stays closed" in ends(job.action(step="gate", url=refusing.url), 4)


@pytest.mark.parametrize(
    ("inputs", "code"),
    [
        ({"step": "apply; touch ran"}, 2),
        ({"step": "apply", "gate": "yes"}, 2),
        ({"step": "apply", "gate": ""}, 2),
        ({"step": "apply", "wait": "30m"}, 2),
        ({"step": "apply", "gate": "true"}, 4),
        ({"step": "gate"}, 4),
        ({"step": "apply"}, 0),
    ],
)
def test_without_python_the_action_starts_only_what_is_plainly_not_gated(job, inputs, code):
    job.install("python3", "#!/bin/sh\nexit 127")
    assert ("apply -input=false tfplan" in ends(job.action(tool="echo", **inputs), code)) == (code == 0)


@pytest.mark.skipif(not shutil.which("conftest"), reason="conftest is not on PATH")
def test_gitlabs_jobs_plan_check_gate_apply_and_look_for_drift(job):
    (job.folder / "policy").mkdir()
    (job.folder / "policy/main.rego").write_text('package main\nimport rego.v1\ndeny contains "no" if input.errored\n')
    settings = {"INFRALEDGER_ENV": "prod", "INFRALEDGER_CONFTEST": "policy", "INFRALEDGER_GATE": "true"}
    for name in ("plan", "apply", "drift"):
        ends(job.gitlab(f".infraledger-{name}", **settings))
    assert job.history()[2:] == [("apply", "succeeded", "compliant"), ("drift", "succeeded", None)]
    assert list(job.artifacts) == ["infraledger-receipts"]
    assert list(job.temp.iterdir()) == []


@pytest.mark.skipif(not shutil.which("conftest"), reason="conftest is not on PATH")
def test_the_example_in_the_help_of_attach_runs_as_written(job):
    (job.folder / "policy").mkdir()
    (job.folder / "policy/main.rego").write_text('package main\nimport rego.v1\ndeny contains "no" if true\n')
    example = ends(job.shell("infraledger attach --help")).partition("examples:")[2]
    ends(job.action(step="plan", environment="prod"))
    ends(job.shell(example.replace("network", job.stack), program=("sh", "-c")))
    assert "policy-failed" in ends(job.action(step="gate", environment="prod"), 1)


def test_gitlabs_cached_client_outlasts_the_ledger_and_the_next_job_sends_the_spool(job, down):
    ends(job.gitlab(".infraledger-flush"))
    deploy = yaml.safe_load(after(diffs()["GitLab CI"]))["deploy"]
    ends(job.gitlab(deploy, **down))
    assert (job.applied, len(job.kept(".json"))) == (True, 2)
    ends(job.gitlab({"extends": ".infraledger", "script": ["true"]}))
    assert [run["plan"]["counts"]["add"] for run in job.runs()] == [1, 1]


@pytest.mark.parametrize("body", [b"", b"<html>"])
def test_what_is_downloaded_in_the_clients_place_opens_no_gate(job, body):
    with Gateway(200, body) as portal:
        for command in ("gate --plan tfplan", "run --gate --break-glass ' ' -- touch ran", "run --strict -- touch ran"):
            ends(
                job.gitlab(
                    {"extends": ".infraledger", "script": [f"infraledger {command}"]}, INFRALEDGER_URL=portal.url
                ),
                4,
            )


def test_with_no_client_gitlab_applies_under_a_break_glass_and_an_outline_arrives_later(job, down):
    ends(job.gitlab(".infraledger-apply", INFRALEDGER_GATE="yes", **down), 2)
    ends(job.gitlab(".infraledger-apply", INFRALEDGER_GATE="true", INFRALEDGER_BREAK_GLASS=TEXT, **down))
    ends(
        job.gitlab({"extends": ".infraledger", "script": ["infraledger run --phase=state -- sh -c 'exit 7'"]}, **down),
        7,
    )
    ends(job.gitlab(".infraledger-flush"))
    runs = {run["phase"]: run for run in job.runs()}
    assert {phase: run["status"] for phase, run in runs.items()} == {
        "plan": "succeeded",
        "apply": "succeeded",
        "state": "failed",
    }
    assert (job.applied, runs["apply"]["break_glass"], runs["apply"]["commit"]) == (True, {"reason": TEXT}, COMMIT)


def atlantis_project(job):
    return {"PROJECT_NAME": job.stack, "WORKSPACE": "dev", "INFRALEDGER_STACK": None, "INFRALEDGER_ENV": None}


def test_atlantis_records_a_comments_flags_applies_through_the_gate_and_deletes_the_plan(job):
    words = ("-var", "v=a,b $(touch ran)", "-target=terraform_data.a")
    comment = ",".join("".join(f"\\{letter}" for letter in word) for word in words)
    ends(job.atlantis("plan", COMMENT_ARGS=comment, **atlantis_project(job)))
    assert "-target=terraform_data.a" in job.runs()[0]["tool"]["arguments"]
    ends(job.atlantis("apply", INFRALEDGER_GATE="true", **atlantis_project(job) | {"WORKSPACE": "prod"}), 1)
    assert (job.folder / "default.tfplan").exists()
    ends(job.atlantis("apply", INFRALEDGER_GATE="true", **atlantis_project(job)))
    assert not (job.folder / "default.tfplan").exists()
    assert job.history()[::2] == [("plan", "succeeded", None), ("apply", "succeeded", "compliant")]
    assert (job.runs()[2]["environment"], job.runs()[2]["state"]["workspace"]) == ("dev", "dev")


def test_atlantis_records_and_gates_a_remote_backends_plan_from_its_text(job):
    job.atlantis_steps |= {
        "plan": '{ echo "Atlantis: this plan was created by remote ops"; tofu plan -no-color; } >"$PLANFILE"',
        "apply": 'tofu apply -auto-approve && rm "$PLANFILE"',
    }
    workflow, project = ATLANTIS["infraledger-remote"], atlantis_project(job) | {"INFRALEDGER_GATE": "true"}
    ends(job.atlantis("plan", workflow, **project))
    ends(job.atlantis("apply", workflow, **project | {"WORKSPACE": "prod"}), 1)
    assert not job.applied
    ends(job.atlantis("apply", workflow, **project))
    assert job.history() == [("plan", "succeeded", None), ("apply", "succeeded", "compliant")]
    assert [run["plan"]["counts"]["add"] for run in job.runs()] == [1, 1]


def test_atlantiss_snippet_records_its_plan_and_its_apply(job):
    job.install("terraform", f'#!/bin/sh\nexec {shutil.which("tofu")} "$@"')
    workflow = yaml.safe_load(after(diffs()["Atlantis"]))["workflows"]["default"]
    for stage in ("plan", "apply"):
        ends(job.atlantis(stage, workflow, **atlantis_project(job)))
    assert job.history() == [("plan", "succeeded", None), ("apply", "succeeded", "compliant")]
    assert not (job.folder / "default.tfplan").exists()


def test_a_gitlab_job_can_post_its_own_summary_to_the_merge_request(job):
    snippet = (
        'curl -fsS --header "PRIVATE-TOKEN: $NOTE_TOKEN" --data-urlencode body@note.md '
        '"$CI_API_V4_URL/projects/$CI_MERGE_REQUEST_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID/notes"'
    )
    plan = {"extends": ".infraledger-plan", "script": ["infraledger_plan", snippet]}
    with Gateway(201, b"{}") as gitlab:
        merge_request = {"CI_API_V4_URL": gitlab.url, "CI_MERGE_REQUEST_PROJECT_ID": "7", "NOTE_TOKEN": "token"}
        ends(job.gitlab(plan, INFRALEDGER_SUMMARY="note.md", **merge_request))
    assert job.stack in parse_qs(gitlab.requests[-1].decode())["body"][0]


@pytest.mark.parametrize("heading", ["Jenkins", "Azure Pipelines", "CircleCI", "Buildkite", "Bitbucket Pipelines"])
def test_each_snippet_records_its_plan_and_its_apply(job, heading):
    system = heading.split()[0].lower()
    commands = re.findall(r"python3 infraledger\.pyz ([^'\n]+)", after(diffs()[heading]))
    script = "\n".join(f"infraledger {command.replace('network', job.stack)}" for command in commands)
    ends(job.shell(script, JOBS[system]))
    recorded = [(run["phase"], run["status"], run["pipeline"]["system"], run["commit"]) for run in job.runs()]
    assert recorded == [(phase, "succeeded", system, COMMIT) for phase in ("plan", "apply")]
