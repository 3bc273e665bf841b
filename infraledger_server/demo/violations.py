"""Scenarios that raise a finding."""

from dataclasses import replace

from infraledger.records.decisions import DriftResolution, Resolution
from infraledger.records.run_review import PolicyOutcome, PolicyResult
from infraledger.records.runs import Attachment
from infraledger.records.verdicts import Control
from infraledger_server.demo import company as stacks
from infraledger_server.demo.company import create, pipeline_of, policy_failure, propose, update
from infraledger_server.demo.compliant_scenarios import check_nightly
from infraledger_server.demo.rollout import DemoRollout
from infraledger_server.demo.timeline import DemoTimeline, ResolveFinding


def ignored_policy(timeline: DemoTimeline) -> None:
    """The gate says no, and the job carries on."""
    policy = "aws_iam_policy.support_tools"
    wildcard = policy_failure("conftest", "no-wildcard-actions", policy, "The policy allows s3:* on every resource")
    proposal = propose(
        stacks.IAM,
        "Let support restore deleted invoices",
        "Customers wait two days for a copy of an invoice",
        update(policy, "policy"),
    )
    DemoRollout(timeline, replace(proposal, prod_failures=(wildcard,)), timeline.workday(1, "13:20")).ship()


def failure_found_afterwards(timeline: DemoTimeline) -> None:
    cache = "aws_elasticache_replication_group.sessions"
    proposal = propose(
        stacks.STOREFRONT,
        "Keep sessions in Redis",
        "Every release signs customers out",
        create("aws_elasticache_subnet_group.sessions", "name subnet_ids"),
        create(cache, "engine_version node_type num_cache_clusters subnet_group_name"),
        cost=(510, 742),
    )
    rollout = DemoRollout(timeline, proposal, timeline.workday(6, "10:50"))
    applied = rollout.ship()
    assert applied.plan
    results = (
        PolicyResult(PolicyOutcome.PASS, "checkov", count=41),
        policy_failure("checkov", "CKV_AWS_30", cache, "Traffic to the replication group is not encrypted"),
    )
    rollout.wait(25, 40)
    scan = Attachment(applied.stack, "prod", applied.plan.hash, policy_results=results)
    timeline.send(scan, rollout.clock, by=pipeline_of("prod"))
    fixed = Resolution("Only the storefront's pods can reach the cache. Encryption is planned in OPS-1512")
    timeline.send(ResolveFinding(Control.POLICY_FAILED, applied.stack, fixed), timeline.workday(5, "09:25"), by="dana")


def changed_after_review(timeline: DemoTimeline) -> None:
    """A variable is edited between the reviewed plan and the applied one, in the one pipeline without a gate."""
    proposal = propose(
        stacks.NOT_GATED,
        "Add storefront replicas for the sale",
        "Last year's peak was three times an ordinary evening",
        update("kubernetes_horizontal_pod_autoscaler_v2.storefront", "spec"),
        update("helm_release.storefront", "values"),
    )
    rollout = DemoRollout(timeline, proposal, timeline.day(1, "18:20"))
    rollout.reach_prod()
    unreviewed = update("aws_wafv2_web_acl.shop", "default_action rule")
    rollout.proposal = replace(proposal, changes=(*proposal.changes, unreviewed))
    rollout.deploy("prod")


def recurring_drift(timeline: DemoTimeline) -> None:
    """The bastion's SSH port is opened in the console and closed again. Now it is open once more."""
    rule = update("aws_security_group.bastion", "ingress")
    morning = timeline.workday(7, "08:50")
    first_seen = (timeline.now.date() - morning.date()).days
    check_nightly(timeline, found={(stacks.NETWORK, days_ago): rule for days_ago in (first_seen, 1, 0)})
    reason = "SSH to the bastion was opened to the world in the console"
    rollout = DemoRollout(
        timeline, propose(stacks.NETWORK, "Close the bastion's SSH port again", reason, rule), morning
    )
    rollout.open_and_merge()
    rollout.plan_no_changes("staging")
    rollout.deploy("prod")
    reverted = Resolution("Applied the code again, which closed the port", DriftResolution.REVERTED)
    timeline.send(ResolveFinding(Control.DRIFT, stacks.NETWORK.name, reverted), rollout.clock, by=rollout.author)


SCENARIOS = (ignored_policy, failure_found_afterwards, changed_after_review, recurring_drift)
