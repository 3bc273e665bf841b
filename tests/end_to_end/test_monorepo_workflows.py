"""Honest ways of working in a monorepo, which the gate must let through, with the real programs."""

import json
import shutil
import sys

import pytest

from tests.support.client import Gateway
from tests.support.real_monorepo import COMPLIANT, EACH_MERGE_METHOD, TOOL, Job, resource, role, shut

CLIENT_WITH_A_SLOW_CLOCK = """
import datetime, runpy, time
real_time = time.time
time.time = lambda: real_time() - 90
class Slow(datetime.datetime):
    now = classmethod(lambda cls, tz=None: cls.fromtimestamp(time.time(), tz))
datetime.datetime = Slow
runpy.run_module("infraledger", run_name="__main__")
"""


@pytest.mark.parametrize("how", EACH_MERGE_METHOD)
def test_two_pull_requests_merge_back_to_back_and_only_the_seconds_pipeline_runs(monorepo, how):
    monorepo.start()
    first, second = monorepo.approved(role("write")), monorepo.approved(resource("subnet"), author="bob", by="alice")
    first.merge(how)
    assert monorepo.deploy(monorepo.merge(second, how)) == COMPLIANT
    assert monorepo.newest_run()["intent"] == "Change 2; Change 1"


def test_prod_is_promoted_from_main_after_an_unrelated_merge_and_what_waits_is_no_drift(monorepo):
    monorepo.start(environments=["staging", "prod"])
    pipeline = monorepo.merge(monorepo.approved(role("write")))
    assert monorepo.deploy(pipeline) == shut("promotion-skipped")
    assert monorepo.deploy(pipeline, "staging") == COMPLIANT
    monorepo.forge.propose("carol", {"web/more.tf": "# Unrelated\n"}).merge()

    monorepo.job(monorepo.on_dispatch() | {"GITHUB_EVENT_NAME": "schedule"}).plan(flags=["--phase=drift"])
    assert monorepo.open_findings("drift") == []
    assert monorepo.deploy(monorepo.on_dispatch(by="bob")) == COMPLIANT


@pytest.mark.parametrize("monorepo", ["gated"], indirect=True)
def test_a_separate_gate_step_and_a_short_apply_on_a_runner_whose_clock_is_slow(monorepo):
    monorepo.start()
    pull = monorepo.approved(role("write"))
    monorepo.client.command = [sys.executable, "-c", CLIENT_WITH_A_SLOW_CLOCK]
    job = monorepo.job(monorepo.merge(pull)).plan()
    assert job.client("gate", "--plan=tfplan").returncode == 0
    assert job.apply(gate=False) == COMPLIANT


def atlantis_plan(monorepo, pull):
    """As integrations/atlantis/repos.yaml does it, in a clone of the pull request's branch."""
    variables = {
        "REPO_REL_DIR": "network",
        "BASE_REPO_NAME": monorepo.stack,
        "BASE_BRANCH_NAME": pull.base,
        "HEAD_BRANCH_NAME": pull.branch,
        "HEAD_COMMIT": pull.head,
        "PULL_NUM": str(pull.number),
        "PULL_AUTHOR": pull.author,
        "PULL_URL": f"https://github.example/{monorepo.forge.repository}/pull/{pull.number}",
        "USER_NAME": pull.author,
    }
    job = Job(monorepo, variables, "prod", monorepo.forge.git.check_out(pull.head, monorepo.new_folder()))
    job.tool("plan", "-var-file=prod.tfvars", "-out=tfplan")
    record = ("record", "--phase=plan", "--status=succeeded", "--plan=tfplan")
    assert job.client(*record, "--", TOOL, "plan", "-var-file=prod.tfvars").returncode == 0
    return job


def test_atlantis_applies_before_the_merge_with_no_forge_token(monorepo):
    monorepo.start()
    for name, how in [("first", "squash"), ("second", "merge"), ("third", "rebase")]:
        pull = monorepo.forge.propose("alice", resource(name))
        job = atlantis_plan(monorepo, pull)
        assert monorepo.person("bob", "approve", f"--pr={pull.number}", f"--stack={monorepo.stack}").returncode == 0
        assert job.apply() == COMPLIANT
        pull.merge(how)
        monorepo.forge.propose("carol", {f"web/{name}.tf": "# Unrelated\n"}).merge()


def test_atlantis_applies_before_the_merge_on_a_review_that_the_server_looks_up(monorepo):
    monorepo.start().connect_forge()
    for name in ("first", "second"):
        pull = monorepo.forge.propose("alice", resource(name))
        job = atlantis_plan(monorepo, pull)
        pull.review("bob")
        assert job.apply("--wait=40s") == COMPLIANT
        pull.merge()


def test_a_merge_queue_applies_two_pull_requests_in_one_push(monorepo):
    monorepo.start()
    pulls = monorepo.approved(role("write")), monorepo.approved(resource("subnet"), author="carol")
    for pull in pulls:
        monorepo.forge.enqueue(pull)
    monorepo.job(monorepo.forge.on_queue(pulls[-1])).plan()
    assert monorepo.deploy(monorepo.on_push(monorepo.forge.merge_queue(), by="github-merge-queue[bot]")) == COMPLIANT


def test_a_release_branch_needs_no_second_review(monorepo):
    monorepo.start()
    monorepo.forge.git.move("release", monorepo.forge.git.tip())
    for files in (role("write"), resource("subnet")):
        monorepo.approved(files, base="release").merge()
    assert monorepo.deploy(monorepo.merge(monorepo.forge.propose("dana", branch="release"), "merge")) == COMPLIANT


def test_plan_and_apply_are_separate_jobs_with_a_merge_between_them(monorepo):
    monorepo.start()
    pipeline = monorepo.merge(monorepo.approved(role("write")), "rebase")
    planning = monorepo.job(pipeline | {"GITHUB_JOB": "plan"}).plan()
    monorepo.forge.propose("carol", resource("unreviewed")).merge()
    applying = monorepo.job(pipeline | {"GITHUB_JOB": "apply"})
    shutil.copy(planning.folder / "tfplan", applying.folder)
    assert applying.apply() == COMPLIANT


def test_a_variable_file_that_each_job_generates(monorepo):
    def planned(pipeline, zone):
        job = monorepo.job(pipeline)
        (job.folder / "generated.auto.tfvars.json").write_text(json.dumps({"zone": zone}))
        return job.plan()

    monorepo.start({".gitignore": "generated.*\n"})
    files = resource("dns", "var.zone") | {"network/variables.tf": 'variable "zone" {}\n'}
    files |= resource("record", '"${var.zone}/${terraform_data.dns.id}"')
    pull = monorepo.forge.propose("alice", files)
    planned(monorepo.on_pull_request(pull), "acme.example")
    pull.review("bob")
    pipeline = monorepo.merge(pull)
    assert planned(pipeline, "other.example").apply() == shut("plan-mismatch")
    assert planned(pipeline, "acme.example").apply() == COMPLIANT


def test_each_environment_has_its_own_account_token_and_variables(monorepo):
    monorepo.start(environments=["staging", "prod"])
    names = ("staging", "prod")
    tokens = {
        name: {"INFRALEDGER_TOKEN": monorepo.server.token(f"{monorepo.stack}-{name}", env=name)} for name in names
    }
    monorepo.forge.push("carol", {"network/dev.tfvars": "size = 7\n"})
    pull = monorepo.approved(role("write") | {"network/staging.tfvars": "size = 2\n"}, variables=tokens["prod"])
    pipeline = monorepo.merge(pull)
    assert [monorepo.deploy(pipeline | tokens[name], name) for name in names] == [COMPLIANT] * 2

    pull = monorepo.approved({"network/prod.tfvars": "size = 3\n"}, variables=tokens["prod"])
    assert monorepo.deploy(monorepo.merge(pull) | tokens["prod"]) == COMPLIANT


@pytest.mark.parametrize("monorepo", ["tagged"], indirect=True)
def test_an_image_tag_that_is_the_commit_deploys_on_its_pull_requests_review(monorepo):
    def tagged(pipeline):
        return pipeline | {"TF_VAR_image_tag": pipeline["GITHUB_SHA"]}

    service = resource("service", '"app:${var.image_tag}"') | {"network/variables.tf": 'variable "image_tag" {}\n'}
    monorepo.start(service, TF_VAR_image_tag="first")
    pull = monorepo.forge.propose("alice", {"app/main.py": "print(2)\n"})
    monorepo.job(tagged(monorepo.on_pull_request(pull))).plan()
    pull.review("bob")
    pipeline = monorepo.merge(pull)
    assert monorepo.deploy(pipeline | {"TF_VAR_image_tag": "deadbeef"}) == shut("plan-mismatch")
    assert monorepo.deploy(tagged(pipeline)) == COMPLIANT

    unreviewed = monorepo.forge.propose("alice", {"app/main.py": "print(3)\n"})
    assert monorepo.deploy(tagged(monorepo.merge(unreviewed))) == shut("unapproved")

    pull = monorepo.forge.propose("carol", {"app/more.py": "print(4)\n"})
    monorepo.job(tagged(monorepo.on_pull_request(pull))).plan(flags=["--source=../app"])
    pull.review("bob")
    job = monorepo.job(tagged(monorepo.merge(pull))).plan(flags=["--source=../app"])
    assert job.apply() == shut("unapproved")
    assert f"#{unreviewed.number} " in monorepo.said


def test_what_is_planned_and_applied_during_an_outage_is_judged_when_the_spool_is_sent(monorepo):
    monorepo.start()
    with Gateway(503) as gateway:
        outage = {"INFRALEDGER_URL": gateway.url}
        monorepo.approved(role("write")).merge()
        job = monorepo.job(monorepo.merge(monorepo.approved(resource("subnet"), variables=outage)) | outage).plan()
        assert job.client("run", "--", TOOL, "apply", "tfplan").returncode == 0
    assert monorepo.client("flush").returncode == 0
    applied = monorepo.newest_run("phase:apply")
    assert (applied["commit"], applied["verdict"]) == (monorepo.forge.git.tip(), "compliant")
    assert monorepo.deploy(monorepo.merge(monorepo.approved(resource("later")))) == COMPLIANT
    assert monorepo.open_findings("state-gap") == []


@pytest.mark.parametrize("monorepo", ["verified"], indirect=True)
def test_under_verified_trust_the_server_looks_up_each_carried_review_itself(monorepo):
    monorepo.start()
    monorepo.approved(role("write")).merge()
    pipeline = monorepo.merge(monorepo.approved(resource("subnet")), "merge")
    assert monorepo.deploy(pipeline) == shut("unapproved")
    assert "only a pipeline reported it" in monorepo.said
    monorepo.connect_forge()
    assert monorepo.job(pipeline).plan().apply("--wait=40s") == COMPLIANT


@pytest.mark.slow
def test_a_hotfix_is_deployed_from_its_release_branch_and_then_merged_back(monorepo):
    monorepo.start()
    monorepo.forge.git.move("release", monorepo.forge.git.tip())
    monorepo.approved(resource("feature")).merge()
    hotfix = monorepo.approved(role("write"), base="release")
    assert monorepo.deploy(monorepo.on_push(hotfix.merge(), ref="refs/heads/release")) == COMPLIANT
    assert monorepo.deploy(monorepo.merge(monorepo.forge.propose("alice", branch="release"), "merge")) == COMPLIANT


@pytest.mark.slow
def test_of_two_pipelines_that_run_out_of_order_the_older_does_not_undo_the_newer(monorepo):
    monorepo.start()
    older = monorepo.merge(monorepo.approved(role("write")))
    newer = monorepo.merge(monorepo.approved(role("admin")), "rebase")
    assert monorepo.deploy(newer) == COMPLIANT
    assert monorepo.deploy(older) == shut("unapproved")
    assert monorepo.deploy(newer) == COMPLIANT
