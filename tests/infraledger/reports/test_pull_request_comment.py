import pytest

from infraledger.engine.index_keys import Target
from infraledger.records.plans import Change, Counts, Plan
from infraledger.records.verdicts import Control, Finding
from infraledger.reports.pull_request_check import PullRequestCheck, Readiness, TargetCheck
from infraledger.reports.pull_request_comment import render_comment


def render(targets):
    check = PullRequestCheck("github.com/acme/infra", 7, "a" * 40, targets, has_expected_targets=True)
    return render_comment(check, lambda *_: True, "https://ledger.example.com")


def target(stack, *changes, state=Readiness.READY, environment="prod", **fields):
    return TargetCheck(Target(stack, environment), state, f"/plans/{'0' * 36}", Plan(changes=changes), **fields)


def noisy(number, padding=""):
    changes = (Change(f"aws_instance.{action}_{number}{padding}", action) for action in ("delete", "update"))
    findings = [
        Finding(control, f"Message {number} {padding}") for control in (Control.POLICY_FAILED, Control.UNAPPROVED)
    ]
    state = list(Readiness)[number % len(Readiness)]
    return target(f"teams/payments/service-{number:03}{padding}", *changes, state=state, findings=tuple(findings))


def test_300_stacks_that_all_differ_are_all_named():
    body = render([noisy(number) for number in range(300)]).body

    assert len(body.encode()) < 65536
    assert all(f"| `teams/payments/service-{number:03}` |" in body for number in range(300))


@pytest.mark.parametrize("padding", ["", "@<é" * 70], ids=["short names", "long names"])
def test_any_number_of_targets_fits_and_the_blocked_ones_come_first(padding):
    response = render([noisy(number, padding) for number in range(2000)])

    assert len(response.body.encode()) < 65536
    assert len(response.description) <= 140
    assert response.body.count("<details>") == response.body.count("</details>") == 2
    assert "| [blocked](https://ledger.example.com/plans/" in response.body
    assert "| unchanged |" not in response.body


def test_a_change_that_many_stacks_share_is_shown_once_and_after_the_odd_one():
    shared = Change("aws_iam_role.app", "update", attributes=("tags",))
    targets = [target(f"stack-{number}", shared) for number in range(148)]

    body = render([*targets, target("zeta", shared, Change("aws_s3_bucket.logs", "create"))]).body

    assert "- `zeta` in `prod` — create `aws_s3_bucket.logs`\n- **149 stacks** in `prod` — update" in body


def test_destruction_shows_when_the_record_only_counts_it():
    counted = TargetCheck(Target("network", "prod"), Readiness.READY, plan=Plan(counts=Counts(0, 0, 3)))

    assert "3 resources that the record does not list" in render([counted]).body
