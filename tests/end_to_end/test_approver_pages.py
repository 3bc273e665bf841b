"""An approver's work in Chromium, against the real server."""

import pytest

from tests.support.approving import ledger_fixture  # noqa: F401
from tests.support.browser import sign_in
from tests.support.records import change, plan, pull_request, run


@pytest.fixture
def post(ledger):
    def send(route, document, token=ledger.pipeline):
        response = ledger.request(f"/api/v1/{route}", token, document)
        assert response.status in (200, 201), response.text
        return response.json

    return send


def test_approver_follows_the_count_and_decides_each_thing_that_waits(ledger, post, browser, console_errors):
    alice = ledger.token("alice", user=ledger.user("alice", "operator"))
    old, new = (
        pull_request(head="old", title="Drop the old queue"),
        pull_request(head="new", title="Drop the old queue"),
    )
    deletion = plan("new", change("aws_sqs_queue.old", "delete"))
    post("runs", run(phase="plan", stack="queue", plan=plan("old"), **old))
    for stack, planned in {"queue": deletion, "dns": plan()}.items():
        post("runs", run(phase="plan", stack=stack, plan=planned, **new))
    post("gate", run(stack="queue", plan=plan("old"), **old))
    post("break-glass", {"environment": "prod", "reason": "Out of disk", "duration": "10m"}, alice)

    sign_in(browser, ledger, "dana")
    browser.get_by_role("link", name="Awaiting you 2").click()
    browser.get_by_text("2 decisions: 1 break-glass request, 1 change with 2 plans").wait_for()
    assert "aws_sqs_queue.old of queue in prod" in browser.locator(".destruction").inner_text()

    browser.get_by_label("Leave out queue in prod").check()
    browser.get_by_label("Comment").fill("Wrong zone")
    browser.get_by_role("button", name="Reject the rest").click()
    browser.get_by_text("This rejects dns in prod.").wait_for()
    browser.get_by_role("button", name="Reject 1 plan").click()
    browser.get_by_text("You rejected 1 plan, and left out 1.").wait_for()

    browser.get_by_role("link", name="queue in prod").click()
    assert "It destroys 1 resource: aws_sqs_queue.old" in browser.locator("#decide").inner_text()
    browser.get_by_role("button", name="Approve").click()
    browser.get_by_role("link", name="Awaiting you 1").wait_for()
    post("runs", run(stack="queue", plan=deletion, **new))
    browser.reload()
    browser.get_by_role("heading", name="It was applied: compliant").wait_for()

    browser.goto(f"{ledger.url}/promotion")
    assert "Wrong zone" in browser.get_by_text("was rejected by dana").inner_text()
    browser.get_by_role("link", name="Awaiting you 1").click()
    browser.get_by_role("link", name="Open to authorize").click()
    browser.get_by_role("button", name="Authorize").wait_for()
    assert console_errors == []
