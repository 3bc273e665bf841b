"""The monorepo workflows, as written, run by act and gitlab-ci-local. Also discovery against the real Terragrunt."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from tests.real_programs.test_act import actions  # noqa: F401
from tests.real_programs.test_gitlab_ci_local import pipelines  # noqa: F401
from tests.support.approving import client_fixture, ledger_fixture, runs  # noqa: F401
from tests.support.git_repository import git
from tests.support.runners import TEMPLATES

RULES = "[environments.staging]\n[environments.prod]\napprovals = 1\npromote_from = 'staging'\n"
MODULE = 'resource "terraform_data" "{name}" {{}}\n'
NETWORK = [("network", "prod"), ("network", "staging")]


def propose_module_change(repository, ledger):
    """The network uses the module in two environments. DNS does not use it."""
    ledger.push_rules(RULES.encode())
    for folder in ("live/staging/network", "live/prod/network", "live/prod/dns"):
        repository.write_module(folder)
        if "network" in folder:
            repository.write(f"{folder}/vpc.tf", 'module "vpc" { source = "../../../modules/vpc" }\n')
    repository.write("modules/vpc/main.tf", MODULE.format(name="first"))
    before = repository.push(at=datetime.now(UTC) - timedelta(days=365))
    files = {"modules/vpc/main.tf": MODULE.format(name="second")}
    return before, repository.forge.propose("alice", files, branch="OPS-123-vpc")


def targets_of(ledger, query):
    return [(run["stack"], run["environment"]) for run in ledger.runs(query)]


def assert_planned(ledger, forge, pull):
    assert sorted(targets_of(ledger, "phase:plan")) == NETWORK
    assert (forge.state_on(pull.head), "network" in forge.comment, "dns" in forge.comment) == ("pending", True, False)


def assert_applied(ledger, pull, merge):
    assert targets_of(ledger, "phase:apply verdict:compliant") == NETWORK[::-1]
    assert [run["ticket"] for run in ledger.runs("phase:apply")] == ["OPS-123"] * 2
    lists = [(body.get("commit"), body.get("pull_request"), len(body["targets"])) for body in ledger.expected_targets()]
    assert lists == [(pull.head, pull.number, 2), (None, None, 3), (merge, None, 2)]


@pytest.mark.programs("act", "conftest", "opentofu")
def test_github_plans_comments_on_and_applies_only_what_changed(actions):  # noqa: F811
    github, ledger = actions.github, actions.ledger
    before, pull = propose_module_change(actions.repository, ledger)
    payload = {"number": pull.number, "pull_request": github.described(pull)}
    actions.run("monorepo.yml", "pull_request", payload, pull.trial)
    assert_planned(ledger, github, pull)
    pull.review("carol")
    actions.run("monorepo.yml", "pull_request_review", payload, pull.trial)
    assert (github.state_on(pull.head), len(ledger.runs())) == ("success", 2)
    [merge] = pull.merge()
    actions.run("monorepo.yml", "push", {"ref": "refs/heads/main", "before": before, "after": merge})
    assert_applied(ledger, pull, merge)

    readme = github.propose("alice", {"README.md": "Ours\n"})
    payload = {"number": readme.number, "pull_request": github.described(readme)}
    actions.run("monorepo.yml", "pull_request", payload, readme.trial)
    assert (github.state_on(readme.head), len(ledger.runs())) == ("success", 6)


@pytest.mark.programs("gitlab-ci-local", "rsync", "opentofu")
def test_gitlab_plans_comments_on_and_applies_only_what_changed(pipelines):  # noqa: F811
    gitlab, ledger, repository = pipelines.gitlab, pipelines.ledger, pipelines.repository
    child = "monorepo-targets.gitlab-ci.yml"
    repository.write(".gitlab-ci.yml", (TEMPLATES / "gitlab/monorepo.gitlab-ci.yml").read_text())
    repository.write(child, re.sub(r"default:\n  image: .*", "", (TEMPLATES / "gitlab" / child).read_text()))
    before, pull = propose_module_change(repository, ledger)

    def on_merge_request(request):
        variables = {"CI_MERGE_REQUEST_IID": request.number, "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main"}
        print(pipelines.run("merge_request_event", commit=request.head, CI_COMMIT_BRANCH="", **variables))

    on_merge_request(pull)
    assert_planned(ledger, gitlab, pull)
    pull.review("carol")
    [merge] = pull.merge()
    print(pipelines.run("push", CI_COMMIT_BEFORE_SHA=before))  # a child's failure does not fail gitlab-ci-local
    assert_applied(ledger, pull, merge)

    readme = gitlab.propose("alice", {"README.md": "Ours\n"})
    on_merge_request(readme)
    assert (gitlab.state_on(readme.head), len(ledger.runs())) == ("success", 6)


@pytest.mark.programs("terragrunt", "opentofu")
def test_units_have_the_names_that_run_gives_them(ledger, client):
    files = {
        "root.hcl": "",
        "network/terragrunt.hcl": "",
        "network/main.tf": MODULE.format(name="a"),
        "services/app/terragrunt.hcl": 'dependencies {\n  paths = ["../../network"]\n}\n',
        "services/app/main.tf": MODULE.format(name="a"),
        "shop/terragrunt.stack.hcl": 'unit "db" {\n  source = "../../units/db"\n  path = "data/db"\n}\n',
        "../units/db/terragrunt.hcl": "",
        "../units/db/main.tf": MODULE.format(name="a"),
    }
    git(client.folder, "init", "-q")
    client.folder /= "live"
    for name, text in files.items():
        (client.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (client.folder / name).write_text(text)
    found = json.loads(client("stack", "discover", "--json").stdout)["include"]
    assert (
        client("run", "--stack", "live", "--", "terragrunt", "run", "--all", "--tf-path=tofu", "--", "plan").returncode
        == 0
    )
    assert {target["stack"] for target in found} == {run["stack"] for run in runs(ledger, "")}
    assert len(found) == 3
