"""The GitHub Action and its examples, as written, run by act with the real OpenTofu, Conftest and server.

GitHub's API, actions/upload-artifact, setup-opentofu and the download of Conftest are stand-ins.
"""

import base64
import io
import itertools
import json
import re
import shutil
import tarfile

import pytest

from tests.real_programs.deployments import Repository, running_ledger
from tests.support.artifacts import GitHubWithArtifacts
from tests.support.client import CANARY, Gateway
from tests.support.forge import FORGE_TOKEN
from tests.support.runners import TEMPLATES, after, diffs
from tests.support.samples import ROOT

pytestmark = pytest.mark.programs("act", "conftest", "opentofu")

CLONE_URL = "https://github.example/acme/infra.git"
FLAGS = (
    "--platform=ubuntu-latest=-self-hosted",
    "--action-offline-mode",
    "--no-cache-server",
    "--use-new-action-cache",
    "--container-daemon-socket=-",
    "--github-instance=github.example",
    "--actor=bob",
    "--remote-name=github",
)
SETUP_OPENTOFU = """
inputs: {tofu_wrapper: {default: "true"}}
runs:
  using: composite
  steps: [{shell: bash, run: "test ${{ inputs.tofu_wrapper }} = false"}]
"""
UPLOAD_ARTIFACT = """
inputs: {name: {}, path: {}, if-no-files-found: {}, overwrite: {default: ""}}
outputs: {artifact-id: {value: "${{ steps.upload.outputs.id }}"}}
runs:
  using: composite
  steps:
    - id: upload
      shell: bash
      run: |
        id=$(curl -fsS "$GITHUB_API_URL/upload" -d "run=$GITHUB_RUN_ID" -d "name=${{ inputs.name }}" \\
          --data-urlencode "path=${{ inputs.path }}" -d "overwrite=${{ inputs.overwrite }}")
        echo "id=$id" >>"$GITHUB_OUTPUT"
"""
CURL = """#!/bin/sh
case "$*" in
  *https://github.com/open-policy-agent/conftest/releases/*) exec tar -cz -C "$HOME/release" conftest ;;
  *) exec {curl} "$@" ;;
esac
"""


class Actions:
    def __init__(self, repository, github, ledger):
        self.repository, self.github, self.ledger, self._run_ids = repository, github, ledger, itertools.count(1)
        home = repository.home
        for name in ("infraledger", "integrations"):
            shutil.copytree(ROOT / name, home / "action" / name)
        shutil.copy(ROOT / "action.yml", home / "action")
        for name, text in (("setup", SETUP_OPENTOFU), ("upload", UPLOAD_ARTIFACT)):
            (home / name).mkdir()
            (home / name / "action.yml").write_text(text)
        (home / "release").mkdir()
        (home / "release/conftest").symlink_to(shutil.which("conftest"))
        repository.install("curl", CURL.format(curl=shutil.which("curl")))
        for example in (TEMPLATES / "github/examples").iterdir():
            repository.write(f".github/workflows/{example.name}", example.read_text())
        repository.write(".github/workflows/snippet.yml", "on: push\n" + after(diffs()["GitHub Actions"]))

    def run(self, workflow, event, payload=(), commit=None, url=None, expected=0):
        home, run_id = self.repository.home, next(self._run_ids)
        (home / "event.json").write_text(json.dumps(dict(payload)))
        local = {
            "OWNER/infraledger@REF": "action",
            "opentofu/setup-opentofu@v1": "setup",
            "actions/upload-artifact@v4": "upload",
        }
        command = [
            *("act", event, *FLAGS, "-W", f".github/workflows/{workflow}", "--eventpath", home / "event.json"),
            *(f"--local-repository={name}={home / folder}" for name, folder in local.items()),
            *(f"--env=GITHUB_API_URL={self.github.url}", f"--env=GITHUB_RUN_ID={run_id}"),
            *(f"--var=INFRALEDGER_URL={url or self.ledger.url}", f"--secret=INFRALEDGER_TOKEN={self.ledger.token}"),
            f"--secret=GITHUB_TOKEN={FORGE_TOKEN}",
        ]
        checkout = self.repository.check_out(home / f"run-{run_id}", commit, "github", CLONE_URL)
        return self.repository.run(command, checkout, expected)

    def on_pull_request(self, pull, **options):
        payload = {"number": pull.number, "pull_request": self.github.described(pull)}
        return self.run("deploy.yml", "pull_request", payload, pull.trial, **options)

    def on_push(self, commit, workflow="deploy.yml", **options):
        payload = {"ref": "refs/heads/main", "after": commit, "commits": [{"id": commit}]}
        return self.run(workflow, "push", payload, **options)


@pytest.fixture
def actions(tmp_path):
    with running_ledger(tmp_path / "data") as ledger, GitHubWithArtifacts(tmp_path) as github:
        yield Actions(Repository(tmp_path, github), github, ledger)
        uploaded = [data for artifact in github.artifacts.values() for data in artifact.files.values()]
        assert CANARY.encode() not in b"".join(uploaded)


def test_a_reviewed_pull_request_is_planned_checked_gated_and_applied(actions):
    pull = actions.repository.propose("subnet")
    actions.on_pull_request(pull)
    assert not actions.repository.state().exists()
    assert (actions.github.state_on(pull.head), "1 awaiting approval" in actions.github.comment) == ("pending", True)
    pull.review("carol")
    actions.on_push(pull.merge()[-1])
    assert "1 target: 1 applied" in actions.github.comment
    assert actions.ledger.history() == [("plan", "succeeded", None)] * 2 + [("apply", "succeeded", "compliant")]
    assert actions.repository.state().exists()
    assert len(actions.github.names()) == len(actions.github.names("infraledger-receipts-")) == 5


def test_a_later_apply_carries_both_pull_requests_since_the_last(actions):
    for resources in (["subnet"], ["route", "gateway"]):
        for resource in resources:
            pull = actions.repository.propose(resource)
            actions.on_pull_request(pull)
            pull.review("carol")
            commit = pull.merge()[-1]
        actions.on_push(commit)
    assert actions.ledger.history("phase:apply") == [("apply", "succeeded", "compliant")] * 2
    assert {"pulls/2/reviews", "pulls/3/reviews"} <= set(actions.github.requests)


def test_a_break_glass_during_an_outage_is_delivered_by_the_scheduled_workflow(actions):
    repository = actions.repository
    for stack in ("network", "database"):
        repository.write_module(f"stacks/{stack}")
    repository.write_module(resource="forbidden")
    repository.push()
    with Gateway(503) as down:
        actions.run("deploy.yml", "workflow_dispatch", {"ref": "refs/heads/main"}, url=down.url, expected=1)
        assert (repository.state().exists(), len(actions.github.names("infraledger-spool-"))) == (False, 3)
        dispatch = {"ref": "refs/heads/main", "inputs": {"break-glass": "The site's down"}}
        actions.run("deploy.yml", "workflow_dispatch", dispatch, url=down.url)
    assert (repository.state().exists(), actions.ledger.runs()) == (True, [])
    assert len(actions.github.names("infraledger-undelivered")) == 2

    actions.run("scheduled.yml", "schedule")
    assert actions.github.names() == actions.github.names("infraledger-receipts-")
    [apply] = actions.ledger.runs("phase:apply")
    assert (apply["status"], apply["break_glass"]["reason"]) == ("succeeded", "The site's down")
    assert "policy-failed" in {finding["control"] for finding in apply["findings"]}
    assert sorted(run["stack"] for run in actions.ledger.runs("phase:drift")) == ["database", "network"]


def test_a_spool_that_cannot_be_uploaded_fails_the_job_after_the_apply_and_is_in_its_log(actions, tmp_path):
    actions.repository.write_module()
    actions.github.uploads_fail = True
    with Gateway(503) as down:
        log = actions.on_push(actions.repository.push(), "snippet.yml", url=down.url, expected=1)
    assert actions.repository.state().exists()
    assert "could not be uploaded as an artifact" in log

    archive = base64.b64decode(re.findall(r"H4sI\S+", log)[-1])
    with tarfile.open(fileobj=io.BytesIO(archive)) as spool:
        spool.extractall(tmp_path / "spool", filter="data")
    flush = ["python3", "-m", "infraledger", "flush", "--spool", tmp_path / "spool"]
    actions.repository.run([*flush, "--url", actions.ledger.url, "--token", actions.ledger.token], ROOT)
    assert [run[:2] for run in actions.ledger.history()] == [("plan", "succeeded"), ("apply", "succeeded")]
