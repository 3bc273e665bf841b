from datetime import timedelta

import pytest
from django.utils import timezone

import ingest.tasks  # noqa: F401 (it names the handlers)
from infraledger.records.errors import RecordError
from ledger.outbox.models import OutboxJob
from ledger.pull_requests.models import CommentedPullRequest
from tests.support import forge_events as events
from tests.support import records
from tests.support.forge import FORGE_TOKEN, now
from tests.support.forge_comments import plan_of
from tests.support.job_queue import run_due_jobs
from tests.support.senders import Hook


def connect(forge, name=None, comment="true"):
    api = forge.url + ("/api/v4" if forge.kind == "gitlab" else "")
    return Hook(forge.kind, name, credential=FORGE_TOKEN, repositories=f"{forge.host}/acme/*", api=api, comment=comment)


def waiting():
    return OutboxJob.objects.filter(topic="comment", done_at=None)


def work(within=timedelta(minutes=20)):
    """Runs the jobs that are due within this time."""
    CommentedPullRequest.objects.update(paused_until=None)
    OutboxJob.objects.filter(due_at__lt=timezone.now() + within).update(due_at=timezone.now() - timedelta(days=1))
    run_due_jobs()
    OutboxJob.objects.filter(done_at=None, due_at__lt=timezone.now()).update(due_at=timezone.now() - timedelta(days=1))
    run_due_jobs()


def waive(ledger, **life):
    until = (timezone.now() + timedelta(**life)).isoformat()
    waiver = {"policy": "no-public-ip", "environment": "*", "stack": "*", "reason": "Moving", "expires_at": until}
    operator = ledger.person("olga", "operator")
    return operator, operator.make("/waivers", waiver | {"environment": "dev"})


def test_the_comment_follows_results_waivers_approvals_and_applies(forge, ledger, ci, settings):
    settings.INFRALEDGER_PUBLIC_URL = "https://ledger.example.com"
    connect(forge)
    pull = forge.open(7, "alice")
    dev, prod = plan_of(forge, pull, environment="dev"), plan_of(forge, pull)
    for plan in (dev, prod):
        ci.record(**plan)

    def after_work():
        work()
        return forge.state_on(pull.head), forge.comment.partition("targets: ")[2].partition("\n")[0]

    assert after_work() == ("pending", "1 awaiting approval, 1 ready")
    assert "(https://ledger.example.com/plans/" in forge.comment

    ci.attach(environment="dev", plan_hash=dev["plan"]["hash"], policy_results=[records.failure()])
    assert after_work() == ("failure", "1 blocked, 1 awaiting approval")

    operator, waiver = waive(ledger, days=1)
    assert after_work() == ("pending", "1 awaiting approval, 1 ready")

    operator.make("/approvals", {"stack": "network", "environment": "prod", "plan_hash": prod["plan"]["hash"]})
    assert after_work() == ("success", "2 ready")

    operator.make(f"/waivers/{waiver['id']}/revoke", {"reason": "No longer"})
    assert after_work() == ("failure", "1 blocked, 1 ready")

    pull.merge()
    ci.record(phase="apply", plan={"hash": prod["plan"]["hash"]})
    assert after_work() == ("failure", "1 blocked, 1 applied")
    assert not CommentedPullRequest.objects.exists()


def test_a_review_passes_the_check_and_a_push_makes_it_pending(github, ci):
    hook, pull = connect(github), github.open(7, "alice")
    ci.record(**plan_of(github, pull))
    work()

    pull.review("bob")
    hook.deliver(events.review(pull.head, now()))
    work()
    assert github.state_on(pull.head) == "success"

    hook.deliver(events.pull_request(pull.push("alice"), "synchronize"))
    work()
    assert github.state_on(pull.head) == "pending"
    assert "1 not planned yet" in github.comment


def test_a_plan_of_a_commit_that_the_forge_never_reported_does_not_pass_for_the_head(github, ci):
    connect(github)
    pull = github.open(7, "alice")
    ci.record(**plan_of(github, pull, environment="dev"))
    pull.push("alice")
    del pull.commits[0]  # a forced push, before the look-up

    work()

    assert github.state_on(pull.head) == "pending"


def test_the_success_ends_when_its_waiver_expires(github, ledger, ci, monkeypatch):
    connect(github)
    pull = github.open(7, "alice")
    ci.record(**plan_of(github, pull, environment="dev", policy_results=[records.failure()]))
    waive(ledger, hours=2)
    work()
    assert github.state_on(pull.head) == "success"

    later = timezone.now() + timedelta(hours=3)
    waiting().filter(due_at__lt=later).update(due_at=timezone.now() - timedelta(days=1))
    monkeypatch.setattr(timezone, "now", lambda: later)
    run_due_jobs()
    assert github.state_on(pull.head) == "failure"


def test_a_matrix_of_plans_shares_one_job_and_waits_between_writes(github, ci):
    connect(github)
    pull = github.open(7, "alice")
    for number in range(5):
        ci.record(**plan_of(github, pull, f"stack-{number}", "dev", key="1", status="started", plan=None))
    assert waiting().count() == 1
    work()

    for number in range(5):
        ci.record(**plan_of(github, pull, f"stack-{number}", "dev", key="1"))
        waiting().update(due_at=timezone.now() - timedelta(days=1))
        run_due_jobs()
    assert (waiting().count(), len(github.writes)) == (1, 2)

    work()
    assert (github.state_on(pull.head), len(github.writes)) == ("success", 4)


def test_nothing_is_written_without_the_option_or_without_infrastructure(github, ci):
    connect(github, "silent", comment="false")
    ci.record(**plan_of(github, github.open(6, "alice")))
    assert not waiting().exists()
    work()

    connect(github).deliver(events.pull_request(github.open(7, "alice").head))
    work()
    assert "pulls/7" in github.requests
    assert not github.writes


def test_a_token_that_cannot_write_shows_on_the_sender_and_the_update_is_retried(forge, ci):
    hook, pull, forge.is_read_only = connect(forge), forge.open(7, "alice"), True
    ci.record(**plan_of(forge, pull, environment="dev"))
    work()
    assert "The comment on #7" in hook.sender.last_error

    forge.is_read_only = False
    work()
    assert forge.state_on(pull.head) == "success"


def test_the_client_is_told_to_leave_the_comment_to_the_server(github, ci):
    request = {"repository": "github.example/acme/infra", "pull_request": 7, "commit": github.open(7, "alice").head}
    assert not ci.make("/pull-request-comments", request).get("is_kept_by_server")

    connect(github)
    assert ci.make("/pull-request-comments", request)["is_kept_by_server"]
    assert waiting().count() == 1


def test_of_two_senders_only_one_comments(github, ci):
    connect(github, "first"), connect(github, "second")
    ci.record(**plan_of(github, github.open(7, "alice")))
    work()

    assert CommentedPullRequest.objects.count() == 1


@pytest.mark.parametrize(
    ("options", "cause"), [({"comment": "maybe"}, "neither true nor false"), ({"comment": "true"}, "API")]
)
def test_an_option_that_cannot_work_is_refused(ledger, options, cause):
    with pytest.raises(RecordError, match=cause):
        Hook("github", repositories="github.example/acme/*", **options)
