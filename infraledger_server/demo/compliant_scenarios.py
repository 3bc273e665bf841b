"""Compliant scenarios: changes that went well, unusual ones that raise no finding, and the nightly drift checks."""

from dataclasses import replace
from datetime import datetime, timedelta

from infraledger.readers.digests import sha256
from infraledger.records.decisions import PostedApproval, StackChange, StackEvent
from infraledger.records.plans import Change, Plan
from infraledger.records.run_review import Decision
from infraledger.records.runs import Phase, Status
from infraledger_server.demo import company as stacks
from infraledger_server.demo.company import create, delete, move, plan_of, propose, recreate, update
from infraledger_server.demo.rollout import DemoRollout
from infraledger_server.demo.timeline import DemoTimeline

_WORKDAYS = 22

# Oldest first: some build on earlier ones.
# fmt: off
_CHANGES = (
    propose(stacks.NETWORK, "Add VPC endpoints for ECR", "Image pulls are a third of the NAT bill",
        create('aws_vpc_endpoint.ecr["api"]', "service_name subnet_ids vpc_endpoint_type vpc_id"),
        create('aws_vpc_endpoint.ecr["dkr"]', "service_name subnet_ids vpc_endpoint_type vpc_id"),
        create("aws_security_group.endpoints", "ingress name vpc_id"), cost=(412, 456)),
    propose(stacks.CHECKOUT, "Release checkout 4.18", "Let returning customers pay with a saved card",
        update("helm_release.checkout", "values version")),
    propose(stacks.IAM, "Give the data team read access to exports", "Analysts are asking engineers for every file",
        create("aws_iam_role.analyst", "assume_role_policy max_session_duration name"),
        create("aws_iam_policy.read_exports", "name policy"),
        create("aws_iam_role_policy_attachment.analyst_exports", "policy_arn role")),
    propose(stacks.QUEUES, "Add a dead-letter queue for order events", "One bad message held up every order behind it",
        create("aws_sqs_queue.orders_dead_letter", "kms_master_key_id message_retention_seconds name"),
        update("aws_sqs_queue.orders", "redrive_policy")),
    propose(stacks.MONITORING, "Alert on dead-lettered orders", "Nobody is told when an order event is set aside",
        create("aws_cloudwatch_metric_alarm.orders_dead_letter", "alarm_actions alarm_name metric_name threshold")),
    propose(stacks.STOREFRONT, "Release storefront 12.3", "Show delivery dates on product pages",
        update("helm_release.storefront", "values version")),
    propose(stacks.STORAGE, "Expire old upload versions", "Replaced product photos are kept for ever",
        create("aws_s3_bucket_lifecycle_configuration.uploads", "bucket rule"), cost=(640, 395)),
    propose(stacks.CLUSTER, "Update the cluster's add-ons", "Needed before the move to Kubernetes 1.33",
        *(update(f'module.eks.aws_eks_addon.this["{name}"]', "addon_version")
          for name in ("aws-ebs-csi-driver", "coredns", "kube-proxy", "vpc-cni"))),
    propose(stacks.DNS, "Publish DKIM keys for the new mail sender", "Order confirmations are landing in spam",
        *(create(f"aws_route53_record.dkim[{n}]", "name records ttl type zone_id") for n in range(3)),
        update("aws_route53_record.spf", "records")),
    propose(stacks.DATABASE, "Log queries slower than 500 ms", "Find what slows the basket page at lunchtime",
        update("aws_db_parameter_group.orders", "parameter"),
        update("aws_db_instance.orders", "enabled_cloudwatch_logs_exports performance_insights_enabled")),
    propose(stacks.CHECKOUT, "Scale checkout on request rate", "CPU rises too late to catch a rush",
        update("kubernetes_horizontal_pod_autoscaler_v2.checkout", "spec"),
        create("kubernetes_pod_disruption_budget_v1.checkout", "metadata spec")),
    propose(stacks.IAM, "Remove the old build server's user", "Its keys have not been used for 90 days",
        delete("aws_iam_access_key.jenkins"), delete("aws_iam_user_policy.jenkins"), delete("aws_iam_user.jenkins")),
    propose(stacks.STOREFRONT, "Cache product images for a week", "Most image requests reach the origin",
        create("aws_cloudfront_cache_policy.images", "default_ttl max_ttl name"),
        update("aws_cloudfront_distribution.shop", "ordered_cache_behavior")),
    propose(stacks.MONITORING, "Keep metrics for 90 days", "Compare the sale with the same weeks last quarter",
        update("helm_release.prometheus", "values"),
        update("kubernetes_persistent_volume_claim_v1.prometheus", "spec"), cost=(88, 136)),
    propose(stacks.NETWORK, "Move the NAT gateways into a module", "The second region will need the same set",
        *(move(f'aws_nat_gateway.this["{zone}"]', f'module.egress.aws_nat_gateway.this["{zone}"]') for zone in "abc"),
        update("aws_route_table.private", "tags")),
    propose(stacks.QUEUES, "Add a queue for refunds", "Refunds time out while the payment provider is slow",
        create("aws_sqs_queue.refunds", "kms_master_key_id name visibility_timeout_seconds"),
        create("aws_sns_topic_subscription.refunds", "endpoint filter_policy protocol topic_arn")),
    propose(stacks.CHECKOUT, "Release checkout 4.19", "Take refunds off the request path",
        update("helm_release.checkout", "values version"),
        create("kubernetes_deployment_v1.refund_worker", "metadata spec")),
    propose(stacks.CLUSTER, "Run batch jobs on spot nodes", "Nightly feeds do not need on-demand capacity",
        create('module.eks.aws_eks_node_group.this["batch"]', "capacity_type instance_types scaling_config taint"),
        update('module.eks.aws_eks_node_group.this["general"]', "scaling_config"), cost=(2310, 1985)),
    propose(stacks.STORAGE, "Tag every bucket with its cost centre", "Finance cannot split the storage bill",
        *(update(f"aws_s3_bucket.{name}", "tags tags_all")
          for name in ("assets", "backups", "exports", "feeds", "invoices", "logs", "uploads"))),
    propose(stacks.DNS, "Add status.example.com", "Customers have nowhere to look during an outage",
        create("aws_route53_record.status", "name records ttl type zone_id")),
    propose(stacks.STOREFRONT, "Rate-limit the search endpoint", "A scraper is a fifth of all search traffic",
        update("aws_wafv2_web_acl.shop", "rule")),
    propose(stacks.DATABASE, "Keep backups for 35 days", "The retention policy asks for a full month",
        update("aws_db_instance.orders", "backup_retention_period"), cost=(1420, 1468)),
    propose(stacks.IAM, "Limit the deploy role to the main branch", "Any branch could assume it",
        update("aws_iam_role.deploy", "assume_role_policy")),
    propose(stacks.MONITORING, "Page on checkout's error budget", "The fixed threshold wakes people for nothing",
        create("kubernetes_manifest.checkout_burn_rate", "manifest"),
        delete("aws_cloudwatch_metric_alarm.checkout_5xx")),
    propose(stacks.STOREFRONT, "Release storefront 12.4", "Put gift cards on sale",
        update("helm_release.storefront", "values version"), update("kubernetes_config_map_v1.features", "data")),
    propose(stacks.QUEUES, "Give the invoice worker more time", "Large invoices are being sent twice",
        update("aws_sqs_queue.invoices", "visibility_timeout_seconds")),
)
# fmt: on


def ship_routine_changes(timeline: DemoTimeline) -> None:
    for age, change in enumerate(reversed(_CHANGES)):
        rollout = DemoRollout(timeline, change, timeline.workday(age * _WORKDAYS // len(_CHANGES), "08:30"))
        rollout.wait(*((0, 40) if age % 2 else (170, 260)))
        rollout.ship()


def check_nightly(timeline: DemoTimeline, found: dict[tuple[stacks.DemoStack, int], Change]) -> None:
    """`found` is the drift in a stack so many days ago. Every other check is clean."""
    for days_ago in range(31):
        for position, stack in enumerate(stacks.CHECKED_NIGHTLY):
            at = timeline.day(days_ago, "04:00") + timedelta(minutes=2 * position)
            _check(timeline, stack, at, (found[stack, days_ago],) if (stack, days_ago) in found else ())


def _check(timeline: DemoTimeline, stack: stacks.DemoStack, at: datetime, drift: tuple[Change, ...]) -> None:
    job = timeline.job(stack, "prod", Phase.DRIFT, at, timeline.random.randint(20, 55))
    plan = replace(plan_of(drift, values="as in the code", file=str(job.key)), drift=drift)
    timeline.add(replace(job, plan=plan, actor="scheduler", intent="Nightly drift check"))


def partial_failure_and_retry(timeline: DemoTimeline) -> None:
    proposal = propose(
        stacks.CLUSTER,
        "Add a node group for search",
        "Reindexing starves the storefront of memory",
        create("module.eks.aws_iam_role.search_nodes", "assume_role_policy name"),
        create("module.eks.aws_launch_template.search", "block_device_mappings metadata_options name"),
        create('module.eks.aws_eks_node_group.this["search"]', "instance_types labels scaling_config subnet_ids"),
        update("helm_release.cluster_autoscaler", "values"),
        cost=(1985, 2540),
    )
    rollout = DemoRollout(timeline, proposal, timeline.workday(2, "09:40"))
    rollout.reach_prod()
    error = "creating EKS Node Group (prod:search): VcpuLimitExceeded: the account's limit of 96 vCPUs is in use"
    rollout.stop(rollout.plan("prod"), Status.FAILED, done=2, error=error)
    rollout.wait(70, 100)
    rollout.deploy("prod")


def rollback(timeline: DemoTimeline) -> None:
    release = update("helm_release.checkout", "values version")
    proposal = propose(stacks.CHECKOUT, "Release checkout 4.20", "Check addresses before taking payment", release)
    first = DemoRollout(timeline, proposal, timeline.workday(3, "10:35"))
    first.ship()
    first.wait(20, 30)
    reason = "4.20 rejects postcodes with a space in them, and orders are down by a fifth"
    revert = DemoRollout(timeline, propose(stacks.CHECKOUT, "Revert checkout to 4.19", reason, release), first.clock)
    revert.describe_as_revert_of(first)
    revert.plan("prod")
    revert.review(comment="The error rate matches the release to the minute")
    revert.merge()
    revert.deploy("staging")
    revert.deploy("prod")


def stale_plan(timeline: DemoTimeline) -> None:
    """Somebody imports a record by hand while a plan of the same state waits to be applied."""
    proposal = propose(
        stacks.DNS,
        "Lower the shop's TTL",
        "Be able to fail over within a minute during the sale",
        update("aws_route53_record.shop", "ttl"),
        update("aws_route53_record.api", "ttl"),
    )
    rollout = DemoRollout(timeline, proposal, timeline.workday(8, "11:00"))
    rollout.reach_prod()
    plan = rollout.plan("prod")
    job = timeline.job(stacks.DNS, "prod", Phase.STATE, rollout.clock, 9)
    adoption = replace(job, intent="Adopt the careers record, which was made in the console")
    adoption = replace(adoption, plan=Plan(hash=sha256(b"import aws_route53_record.careers")))
    adoption = timeline.add_by_hand(adoption, rollout.reviewer, "import", "aws_route53_record.careers")
    approval = PostedApproval(adoption.stack, adoption.environment, adoption.plan_hash)
    timeline.send(approval, rollout.clock - timedelta(seconds=20), by=rollout.author)
    timeline.ask_gate(adoption, rollout.clock - timedelta(seconds=1))
    rollout.wait(8, 15)
    rollout.stop(plan, Status.BLOCKED, done=0, error="Saved plan is stale")
    rollout.deploy("prod")


def cancelled_job(timeline: DemoTimeline) -> None:
    proposal = propose(
        stacks.MONITORING,
        "Send logs to Loki",
        "Searching a day of logs takes minutes",
        create("kubernetes_namespace_v1.logging", "metadata"),
        create("helm_release.loki", "chart namespace repository values version"),
        update("helm_release.fluent_bit", "values"),
    )
    rollout = DemoRollout(timeline, proposal, timeline.workday(13, "10:45"))
    rollout.open_and_merge()
    rollout.stop(rollout.plan("dev"), Status.CANCELLED, done=1, error="execution halted")
    rollout.wait(10, 20)
    rollout.deploy("dev")


def costly_replacement(timeline: DemoTimeline) -> None:
    proposal = propose(
        stacks.DATABASE,
        "Encrypt the reporting database",
        "It is the last store of customer data that is not encrypted at rest",
        create("aws_kms_key.reporting", "description enable_key_rotation policy"),
        recreate("aws_db_instance.reporting", "storage_encrypted instance_class kms_key_id snapshot_identifier"),
        update("aws_route53_record.reporting", "records"),
        delete("aws_db_parameter_group.reporting_legacy"),
        cost=(1108, 1420),
    )
    rollout = DemoRollout(timeline, proposal, timeline.workday(10, "09:05"))
    rollout.plan("prod")
    rollout.wait(15, 30)
    rollout.review(Decision.REJECTED, "This destroys the instance. Has the snapshot ever been restored?")
    rollout.wait(50, 70)
    rollout.review(comment="Restored it in dev, and the row counts match")
    rollout.merge()
    for environment in ("dev", "staging"):
        rollout.deploy(environment)
        rollout.wait(40, 70)
    plan = rollout.plan("prod")
    waiting = rollout.wait_at_gate(plan)
    rollout.wait(10, 25)
    rollout.approve_in_person(plan, "This morning's snapshot is there, and reporting knows about the downtime")
    rollout.start(replace(rollout.build_apply(plan), key=waiting.key, pipeline=waiting.pipeline))


def retired_stack(timeline: DemoTimeline) -> None:
    proposal = propose(
        stacks.BUILD_SERVER,
        "Take down the old build server",
        "Every pipeline has moved off it",
        delete("aws_instance.jenkins"),
        delete("aws_ebs_volume.jenkins_home"),
        delete("aws_security_group.jenkins"),
        cost=(186, 0),
    )
    rollout = DemoRollout(timeline, proposal, timeline.workday(11, "13:00"))
    rollout.ship()
    rollout.wait(5, 15)
    mistake = StackChange(StackEvent.RENAMED, proposal.stack.name, "It is gone", to=f"{proposal.stack.name}-old")
    timeline.send(mistake, rollout.clock, by=rollout.author)
    rollout.wait(2, 4)
    undoing = StackChange(StackEvent.UNDONE, proposal.stack.name, "It was to be retired, not renamed")
    timeline.send(undoing, rollout.clock, by=rollout.author)
    rollout.wait(1, 2)
    retirement = StackChange(StackEvent.RETIRED, proposal.stack.name, "Destroyed in every environment")
    timeline.send(retirement, rollout.clock, by=rollout.author)


SCENARIOS = (partial_failure_and_retry, rollback, stale_plan, cancelled_job, costly_replacement, retired_stack)
