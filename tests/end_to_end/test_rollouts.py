"""Rollouts, with the real git, OpenTofu or Terraform, and client."""

import pytest

from tests.support.real_monorepo import COMPLIANT, resource


@pytest.mark.slow
@pytest.mark.parametrize("how", ["squash", "merge"])
def test_two_pull_requests_wait_and_are_applied_together(monorepo, how):
    def states():
        found = monorepo.get("rollouts", q=f"stack:{monorepo.stack}")["results"]
        return {rollout["pull_request"]: [target["state"] for target in rollout["targets"]] for rollout in found}

    monorepo.start()
    first, second = monorepo.approved(resource("subnet")), monorepo.approved(resource("queue"))
    monorepo.planned(resource("unreviewed"))
    before = states()
    assert before[3] == ["awaiting-approval"]
    monorepo.merge(first, how)
    job = monorepo.job(monorepo.merge(second, how)).plan()
    assert states() == before | {1: ["waiting"], 2: ["waiting"]}
    assert job.apply() == COMPLIANT
    assert states() == before | {1: ["applied"], 2: ["applied"]}
