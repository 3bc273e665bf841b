"""Scenarios with an authorized exception to a control: waivers and break-glass."""

from dataclasses import replace
from datetime import datetime, timedelta

from infraledger.records.decisions import BreakGlassEvent, BreakGlassRequest, WaiverGrant
from infraledger.records.plans import AppliedChange, Change, ChangeOutcome, Result, count_changes
from infraledger.records.run_review import BreakGlass
from infraledger.records.runs import Dependency, Phase, Run
from infraledger_server.demo import company as stacks
from infraledger_server.demo.company import create, plan_of, policy_failure, propose, update
from infraledger_server.demo.rollout import DemoRollout
from infraledger_server.demo.timeline import AdvanceBreakGlass, DemoTimeline, RevokeWaiver


def waiver_in_use(timeline: DemoTimeline) -> None:
    block = "aws_s3_bucket_public_access_block.feeds"
    public = policy_failure("conftest", "no-public-buckets", block, "The bucket feeds would accept a public policy")
    proposal = propose(
        stacks.STORAGE,
        "Serve the product feed from its bucket",
        "The price comparison site cannot sign its requests",
        update(block, "block_public_policy restrict_public_buckets"),
        create("aws_s3_bucket_policy.feeds", "bucket policy"),
    )
    rollout = DemoRollout(timeline, replace(proposal, prod_failures=(public,)), timeline.workday(1, "10:40"))
    ship_waived(rollout, "The feed is public data. It moves behind the CDN next sprint", days=21)


def waiver_that_expired(timeline: DemoTimeline) -> None:
    queue = "aws_sqs_queue.partner_events"
    plain = policy_failure("conftest", "queues-are-encrypted", queue, "The queue partner-events has no KMS key")
    proposal = propose(
        stacks.QUEUES,
        "Receive the carrier's tracking events",
        "Customers ask support where their parcel is",
        create(queue, "message_retention_seconds name policy"),
    )
    rollout = DemoRollout(timeline, replace(proposal, prod_failures=(plain,)), timeline.workday(17, "13:30"))
    ship_waived(rollout, "The carrier cannot use our key until its release next week", days=10)


def waiver_that_was_revoked(timeline: DemoTimeline) -> None:
    reason = "Cost centres are being renamed, so the tags cannot be right yet"
    waiver = WaiverGrant("required-tags", "prod", reason, timeline.now + timedelta(days=9))
    timeline.send(waiver, timeline.workday(14, "11:15"), by="ben")
    timeline.send(RevokeWaiver(waiver, "Finance finished early"), timeline.workday(7, "16:05"), by="amara")


def break_glass_reviewed(timeline: DemoTimeline) -> None:
    reason = "The CDN is failing in Europe, and the shop must point at the load balancer"
    request, asked = BreakGlassRequest("prod", reason, timedelta(hours=1), stacks.DNS.name), timeline.day(9, "22:41")
    timeline.send(request, asked, by="ben")
    repoint = update("aws_route53_record.shop", "alias")
    run = _break_glass_apply(timeline, stacks.DNS, repoint, asked + timedelta(minutes=7), seconds=48)
    timeline.add_by_hand(replace(run, intent=reason, ticket="INC-54"), "ben", "apply", f"-target={repoint.address}")
    for step, at, by, comment in (
        (BreakGlassEvent.AUTHORIZED, asked + timedelta(minutes=4), "amara", "Confirmed on the provider's status page"),
        (BreakGlassEvent.CLOSED, asked + timedelta(minutes=26), "ben", "Orders are back to normal"),
        (
            BreakGlassEvent.REVIEWED,
            timeline.day(7, "10:30"),
            "chen",
            "One record changed, as asked, and the code now matches",
        ),
    ):
        timeline.send(AdvanceBreakGlass(request, step, comment), at, by=by)


def break_glass_at_night(timeline: DemoTimeline) -> None:
    """Declared in the run's own record. Nobody has reviewed it yet."""
    reason = "The orders database is out of disk, and checkout is down"
    grow = update("aws_db_instance.orders", "allocated_storage max_allocated_storage")
    night = timeline.day(0 if timeline.now.hour >= 3 else 1, "02:17")
    run = replace(
        _break_glass_apply(timeline, stacks.DATABASE, grow, night, seconds=410),
        intent=reason,
        ticket="INC-58",
        break_glass=BreakGlass(reason, "amara", "INC-58", "role/emergency-admin"),
        dependencies=(Dependency("checkout", "down", "Every payment has failed since 01:58"),),
    )
    timeline.add_by_hand(run, "chen", "apply", f"-target={grow.address}")


def ship_waived(rollout: DemoRollout, reason: str, *, days: int) -> Run:
    rollout.reach_prod()
    [failed], expires_at = rollout.proposal.prod_failures, rollout.clock + timedelta(days)
    assert failed.policy
    waiver = WaiverGrant(failed.policy, "prod", reason, expires_at, rollout.proposal.stack.name, failed.resource)
    rollout.timeline.send(waiver, rollout.clock, by="amara")
    rollout.wait(2, 6)
    return rollout.deploy("prod")


def _break_glass_apply(
    timeline: DemoTimeline, stack: stacks.DemoStack, change: Change, at: datetime, *, seconds: int
) -> Run:
    job = timeline.job(stack, "prod", Phase.APPLY, at, seconds)
    plan = plan_of((change,), values="as typed that night", file=str(job.key))
    return replace(
        job, plan=plan, result=Result(count_changes([change]), (AppliedChange(change.address, ChangeOutcome.DONE),))
    )


SCENARIOS = (waiver_in_use, waiver_that_expired, waiver_that_was_revoked, break_glass_reviewed, break_glass_at_night)
