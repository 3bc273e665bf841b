"""Scenarios that are still in progress, or wait for the visitor's approval."""

from datetime import timedelta

from infraledger_server.demo import company as stacks
from infraledger_server.demo.company import create, delete, propose, recreate, update
from infraledger_server.demo.rollout import DemoRollout
from infraledger_server.demo.timeline import DemoTimeline


def apply_in_progress(timeline: DemoTimeline) -> None:
    proposal = propose(
        stacks.CLUSTER,
        "Upgrade to Kubernetes 1.33",
        "Standard support for 1.32 is ending",
        update("module.eks.aws_eks_cluster.this", "version"),
        *(
            update(f'module.eks.aws_eks_node_group.this["{name}"]', "version")
            for name in ("batch", "general", "search")
        ),
    )
    rollout = DemoRollout(timeline, proposal, timeline.workday(1, "15:10"))
    rollout.open_and_merge()
    rollout.deploy("dev")
    rollout.clock = timeline.now - timedelta(minutes=7)
    timeline.add(rollout.build_apply(rollout.plan("staging"), seconds=1800))


def held_at_the_gate(timeline: DemoTimeline) -> None:
    """It runs in staging, and has one of the two approvals that prod asks for. The visitor's would let it through."""
    proposal = propose(
        stacks.STORAGE,
        "Remove the old exports bucket",
        "Nothing has read it since exports moved to the warehouse",
        delete("aws_s3_bucket.exports_legacy"),
        delete("aws_s3_bucket_versioning.exports_legacy"),
        update("aws_s3_bucket_replication_configuration.backups", "rule"),
        cost=(395, 310),
    )
    rollout = DemoRollout(timeline, proposal, timeline.workday(1, "14:45"))
    rollout.reach_prod()
    rollout.clock = timeline.now - timedelta(minutes=9)
    rollout.wait_at_gate(rollout.plan("prod"))


def one_change_to_every_stack(timeline: DemoTimeline) -> None:
    title, intent = "Encrypt every log group with the shop's key", "The auditors asked who can read the logs"
    encrypt = update("module.logs.aws_cloudwatch_log_group.this", "kms_key_id")
    more = {
        stacks.IAM: (create("aws_kms_key.logs", "description enable_key_rotation policy"),),
        stacks.MONITORING: (recreate("aws_ebs_volume.loki", "kms_key_id encrypted"),),
    }
    rollout = DemoRollout(timeline, propose(stacks.IAM, title, intent), timeline.now)
    for position, stack in enumerate(stacks.IN_USE):
        rollout.proposal = propose(stack, title, intent, encrypt, *more.get(stack, ()))
        rollout.clock = timeline.now - timedelta(minutes=5) + timedelta(seconds=position)
        rollout.plan("prod")


def opened_database(timeline: DemoTimeline) -> None:
    """It passes every policy, and its title is harmless. Only its values show what it does."""
    proposal = propose(
        stacks.DATABASE,
        "Let the analytics vendor read orders",
        "Their connector cannot reach the database from outside our network",
        update("aws_security_group.orders_db", "ingress"),
        update("aws_iam_policy.orders_exports", "policy"),
        update("aws_db_instance.orders", "password publicly_accessible"),
    )
    rollout = DemoRollout(timeline, proposal, timeline.now - timedelta(minutes=3))
    rollout.plan("prod")


SCENARIOS = (apply_in_progress, held_at_the_gate, one_change_to_every_stack, opened_database)
