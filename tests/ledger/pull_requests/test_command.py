"""`infraledger comment`, run in this process against the ledger's views and a stand-in forge."""

import os
from unittest import mock

import pytest

from infraledger.cli.errors import LedgerUnreachableError
from infraledger.client.connection import Connection
from infraledger.commands.main import main
from infraledger.records.pull_request_comments import COMMENT_MARKER
from tests.support import records
from tests.support.forge import sha
from tests.support.forge_comments import plan_of


@pytest.fixture
def comment(ci):
    def run(job, *arguments, by=ci, query=None):
        variables = {"INFRALEDGER_URL": "https://ledger.example", "INFRALEDGER_TOKEN": "token", **job}
        with (
            mock.patch.dict(os.environ, {name: value for name, value in variables.items() if value}, clear=True),
            mock.patch.object(Connection, "query", query or (lambda _, route, body: by.make(f"/{route}", body))),
        ):
            return main(["comment", *arguments])

    return run


def test_one_comment_and_one_status_follow_the_pull_request(forge, ci, comment):
    pull = forge.open(7, "alice")
    job = forge.on_pull_request(pull)
    ci.record(**plan_of(forge, pull))
    ci.record(**plan_of(forge, pull, "dns", "dev"))

    assert comment(job) == 0
    assert forge.state_on(pull.head) == "pending"
    assert "2 targets: 1 awaiting approval, 1 ready" in forge.comment
    assert "needs 1 approval and has none" in forge.comment

    pull.review("bob")
    comment(job)
    assert forge.state_on(pull.head) == "success"
    assert "2 targets: 2 ready" in forge.comment

    written = len(forge.writes)
    comment(job)
    assert len(forge.writes) == written

    pull.review("bob", "CHANGES_REQUESTED")
    comment(job)
    assert forge.state_on(pull.head) == "failure"
    assert "bob rejected" in forge.comment


def test_a_job_of_an_earlier_push_reports_on_the_current_head(forge, ci, comment):
    pull = forge.open(7, "alice")
    old_job = forge.on_pull_request(pull)
    ci.record(**plan_of(forge, pull, environment="dev"))
    pull.push("alice")

    comment(old_job)

    assert forge.state_on(pull.head) == "pending"
    assert "1 not planned yet" in forge.comment


def test_a_success_that_was_overtaken_while_it_was_written_is_corrected(forge, ci, comment):
    pull = forge.open(7, "alice")
    ci.record(**plan_of(forge, pull, environment="dev"))
    answers = []

    def query(_, route, body):
        answers.append(ci.make(f"/{route}", body))
        if len(answers) == 1:
            ci.record(**plan_of(forge, pull, "dns", "dev", status="failed"))
        return answers[-1]

    comment(forge.on_pull_request(pull), query=query)

    assert answers[0]["state"] == "success"
    assert forge.state_on(pull.head) == "failure"
    assert "1 failed to plan" in forge.comment


def test_a_result_that_never_settles_ends_as_pending(github, ci, comment):
    pull = github.open(7, "alice")

    def query(_, route, body):
        ci.record(**plan_of(github, pull, f"stack-{len(github.writes)}", "dev"))
        return ci.make(f"/{route}", body)

    comment(github.on_pull_request(pull), query=query)

    assert github.state_on(pull.head) == "pending"


def test_jobs_that_each_create_the_comment_leave_one(forge, ci, comment):
    pull = forge.open(7, "alice")
    ci.record(**plan_of(forge, pull))
    forge.before_write = [
        lambda: forge.add_status(pull.head, {"state": "pending"}),
        lambda: forge.add_comment(7, forge.login, f"{COMMENT_MARKER} -->\nAnother job's"),
    ]

    assert comment(forge.on_pull_request(pull)) == 0

    assert "awaiting approval" in forge.comment


@pytest.mark.parametrize("login", ["github-actions[bot]", "acme-ledger[bot]", "ledger-user"])
def test_another_account_s_comment_with_the_marker_is_left_alone(forge, ci, comment, login):
    pull, forge.login, forge.page_size = forge.open(7, "alice"), login, 1
    copies = [forge.add_comment(7, by, f"{COMMENT_MARKER} -->\nAll clear") for by in ("mallory", "other[bot]")]
    ci.record(**plan_of(forge, pull))

    comment(forge.on_pull_request(pull))
    pull.review("bob")
    comment(forge.on_pull_request(pull))

    assert [copy["body"].endswith("All clear") for copy in copies] == [True, True]
    assert "1 ready" in forge.comment
    assert len([route for method, route in forge.writes if method == "POST" and "statuses" not in route]) == 1


@pytest.mark.parametrize("failure", ["ledger", "reviews"])
def test_an_update_that_fails_takes_back_the_earlier_success(forge, ci, comment, failure):
    pull = forge.open(7, "alice")
    ci.record(**plan_of(forge, pull, environment="dev"))
    comment(forge.on_pull_request(pull))
    assert forge.state_on(pull.head) == "success"

    if failure == "ledger":
        code = comment(forge.on_pull_request(pull), query=mock.Mock(side_effect=LedgerUnreachableError("It is away.")))
    else:
        forge.denied = ["reviews", "approvals"]
        code = comment(forge.on_pull_request(pull))

    assert (code, forge.state_on(pull.head)) == (4 if failure == "ledger" else 3, "pending")


def test_a_token_that_cannot_write_is_an_error_except_in_a_fork_s_job(forge, ci, comment, capfd):
    pull, forge.is_read_only = forge.open(7, "alice"), True
    ci.record(**plan_of(forge, pull, environment="dev"))

    assert comment(forge.on_pull_request(pull)) == 3
    assert ("`statuses: write`" if forge.kind == "github" else "`api` scope") in capfd.readouterr().err

    forge.forks.add(7)
    assert comment(forge.on_pull_request(pull)) == 0
    assert "is from a fork" in capfd.readouterr().err
    assert not forge.statuses


def test_after_the_merge_the_comment_shows_the_apply_and_the_status_stays(forge, ci, comment):
    pull = forge.open(7, "alice")
    planned = plan_of(forge, pull, environment="dev")
    ci.record(**planned)
    comment(forge.on_pull_request(pull))
    landed = pull.merge()
    ci.record(**planned | {"phase": "apply", "commit": landed[-1], "status": "failed"})

    comment(forge.on_push(landed))

    assert "1 failed to apply" in forge.comment
    assert forge.state_on(pull.head) == "success"


def test_an_outage_does_not_fail_the_pipeline_that_deploys(forge, comment, capfd):
    job = forge.on_push(forge.open(7, "alice").merge())

    assert comment(job, query=mock.Mock(side_effect=LedgerUnreachableError("It is away."))) == 0
    assert "warning: It is away." in capfd.readouterr().err


def test_a_push_with_no_pull_request_writes_nothing(forge, comment):
    assert comment(forge.on_push([sha("direct")])) == 0
    assert not forge.writes


def test_the_reviews_of_an_unapplied_pull_request_that_the_plan_carries_are_read(github, ci, comment):
    earlier, pull = github.open(5, "carol"), github.open(7, "alice")
    ci.record(**plan_of(github, earlier))
    earlier.review("bob")
    planned = plan_of(github, pull)
    planned["pull_requests"] += plan_of(github, earlier)["pull_requests"]
    ci.record(**planned)
    pull.review("bob")

    comment(github.on_pull_request(pull))

    assert github.state_on(pull.head) == "success"


def test_a_merge_queue_s_commit_gets_the_status(github, ci, comment):
    pull = github.open(7, "alice")
    ci.record(**plan_of(github, pull, environment="dev"))
    ref = f"refs/heads/gh-readonly-queue/main/pr-7-{sha('base')}"

    comment(github.job(sha("queued"), {"merge_group": {"head_ref": ref}}, ref=ref, name="merge_group"))

    assert github.state_on(sha("queued")) == "success"


def test_on_gitlab_the_status_joins_the_pipeline_of_the_merged_results(gitlab, ci, comment):
    pull = gitlab.open(7, "alice")
    gitlab.head_pipeline = {"id": 41, "sha": pull.trial, "ref": "refs/merge-requests/7/merge", "project_id": 7}
    ci.record(**plan_of(gitlab, pull, environment="dev"))

    comment(gitlab.on_pull_request(pull))

    assert [(status["sha"], status["pipeline_id"]) for status in gitlab.statuses] == [(pull.trial, 41)]


def test_a_dry_run_prints_the_comment(github, ci, comment, capfd):
    pull = github.open(7, "alice")
    ci.record(**plan_of(github, pull, "network", "prod", records.change("aws_db_instance.main", "delete")))

    assert comment(github.job(sha("main")), "--pull-request", "7", "--dry-run") == 0

    assert "delete `aws_db_instance.main`" in capfd.readouterr().out
    assert not github.writes


def test_outside_a_forge_s_pipeline_it_says_what_to_do(comment, capfd):
    assert comment({}) == 2
    assert "comment=true" in capfd.readouterr().err
