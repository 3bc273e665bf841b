"""The GitLab template and its example, as written, run by gitlab-ci-local with the real OpenTofu, Conftest and server.

GitLab's API is a stand-in, and jobs run in a shell instead of their image.
"""

import itertools
import json

import pytest

from tests.real_programs.deployments import Repository, running_ledger
from tests.real_programs.programs import require
from tests.support.client import CANARY, Gateway
from tests.support.forge import FORGE_TOKEN
from tests.support.forge_comments import WritableGitLab
from tests.support.git_repository import GitRepository
from tests.support.runners import TEMPLATES, after, diffs

pytestmark = pytest.mark.programs("gitlab-ci-local", "rsync", "conftest", "opentofu")

FLAGS = ("--force-shell-executor", "--shell-isolation", "--no-color")


class Pipelines:
    def __init__(self, repository, gitlab, ledger):
        self.repository, self.gitlab, self.ledger, self._ids = repository, gitlab, ledger, itertools.count(1)
        repository.write(".gitlab-ci.yml", (TEMPLATES / "gitlab/example.gitlab-ci.yml").read_text())
        (repository.home / "bin/node").symlink_to(require("nodejs") / "bin/node")  # it needs 22 or later
        self._publish_template()

    def _publish_template(self):
        """Makes the project that `include` names, and has git find it on this machine."""
        project = self.repository.home / "projects/OWNER/infraledger.git"
        hosted = GitRepository(project)
        files = {"integrations/gitlab/infraledger.yml": (TEMPLATES / "gitlab/infraledger.yml").read_text()}
        hosted.move("REF", hosted.commit(hosted.tree_with(None, files), [], "alice"))
        for address in ("https://gitlab.example/OWNER", "https://gitlab.example:443/OWNER"):
            self.repository.configure_git(f"url.{project.parent.as_uri()}.insteadOf", address)

    def run(self, source, *arguments, commit=None, expected=0, **variables):
        """Starts a new pipeline, by default for the top of main."""
        self._id, self._source = next(self._ids), source
        folder = self.repository.home / f"pipeline-{self._id}"
        self.checkout = self.repository.check_out(folder, commit, "gcl-origin", "https://gitlab.example/acme/infra.git")
        return self.retry(*arguments, expected=expected, **variables)

    def retry(self, *arguments, expected=0, **variables):
        variables = {
            "INFRALEDGER_URL": self.ledger.url,
            "INFRALEDGER_TOKEN": self.ledger.token,
            "GITLAB_TOKEN": FORGE_TOKEN,
            "GITLAB_CI": "true",
            "GITLAB_USER_LOGIN": "bob",
            "CI_API_V4_URL": f"{self.gitlab.url}/api/v4",
            "CI_PROJECT_ID": "7",
            "CI_PIPELINE_ID": self._id,
            "CI_PIPELINE_SOURCE": self._source,
            "CI_DEFAULT_BRANCH": "main",
            # For a job with an image it would otherwise be /builds/…, even in a shell.
            "CI_PROJECT_DIR": f"{self.checkout}/.gitlab-ci-local/builds/$CI_JOB_NAME",
            **variables,
        }
        # A child pipeline does not get --variable. Its jobs have no image here, and so need no CI_PROJECT_DIR.
        inherited = {name: str(value) for name, value in variables.items() if name != "CI_PROJECT_DIR"}
        (self.checkout / ".gitlab-ci-local-variables.yml").write_text(json.dumps(inherited))
        given = [word for name, value in variables.items() for word in ("--variable", f"{name}={value}")]
        return self.repository.run(["gitlab-ci-local", *arguments, *FLAGS, *given], self.checkout, expected)

    def artifacts(self):
        return [path for path in (self.checkout / ".gitlab-ci-local/artifacts").rglob("*") if path.is_file()]


@pytest.fixture
def pipelines(tmp_path):
    with running_ledger(tmp_path / "data") as ledger, WritableGitLab(tmp_path) as gitlab:
        yield Pipelines(Repository(tmp_path, gitlab), gitlab, ledger)


def test_an_approved_merge_request_is_planned_checked_gated_applied_and_checked_for_drift(pipelines):
    pull = pipelines.repository.propose("subnet")
    merge_request = {"CI_MERGE_REQUEST_IID": pull.number, "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main"}
    pipelines.run("merge_request_event", commit=pull.head, CI_COMMIT_BRANCH="", **merge_request)
    assert not pipelines.repository.state().exists()
    assert pipelines.gitlab.state_on(pull.head) == "pending"
    pull.review("carol")
    pipelines.retry("comment", CI_COMMIT_BRANCH="", **merge_request)
    assert pipelines.gitlab.state_on(pull.head) == "success"
    pull.merge()
    pipelines.run("push")
    assert "1 target: 1 applied" in pipelines.gitlab.comment
    assert any(path.suffix == ".tlog-proof" for path in pipelines.artifacts())
    assert not any(CANARY.encode() in path.read_bytes() for path in pipelines.artifacts())
    pipelines.run("schedule")
    assert pipelines.ledger.history() == [
        ("plan", "succeeded", None),
        ("plan", "succeeded", None),
        ("apply", "succeeded", "compliant"),
        ("drift", "succeeded", None),
    ]


def test_a_break_glass_applies_with_the_ledger_down_and_a_retried_flush_delivers_it(pipelines):
    pipelines.repository.write_module()
    pipelines.repository.push()
    with Gateway(503) as down:
        pipelines.run("web", INFRALEDGER_URL=down.url, expected=1)
        assert not pipelines.repository.state().exists()
        pipelines.run("web", INFRALEDGER_URL=down.url, INFRALEDGER_BREAK_GLASS="The site is down")
    assert (pipelines.repository.state().exists(), pipelines.ledger.runs()) == (True, [])

    pipelines.retry("flush")
    [apply] = pipelines.ledger.runs("phase:apply")
    assert (apply["status"], apply["break_glass"]["reason"]) == ("succeeded", "The site is down")


def test_only_a_break_glass_has_a_queue_of_its_own(pipelines):
    pipelines.repository.staged[".gitlab-ci.yml"] += (
        "\n.infraledger-apply:\n  script: echo queue=[$INFRALEDGER_QUEUE]\n"
    )
    pipelines.repository.push()
    assert "queue=[]" in pipelines.run("push", "apply")
    assert "queue=[-break-glass]" in pipelines.run("web", "apply", INFRALEDGER_BREAK_GLASS="Down: all of it!")


def test_the_snippet_records_its_plan_and_its_apply(pipelines):
    pipelines.repository.write(".gitlab-ci.yml", after(diffs()["GitLab CI"]))
    pipelines.repository.write_module()
    pipelines.repository.push()
    pipelines.run("push")
    assert [run[:2] for run in pipelines.ledger.history()] == [("plan", "succeeded"), ("apply", "succeeded")]
