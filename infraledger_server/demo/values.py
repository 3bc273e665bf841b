"""The values of the demo's plans in prod, from the day when its rules begin to record them."""

from collections.abc import Iterator, Mapping
from typing import Any

from infraledger.engine.index_keys import Target
from infraledger.records import globs
from infraledger.records.ids import run_id
from infraledger.records.plans import Action, Change
from infraledger.records.runs import Run
from infraledger.records.values import HIDDEN, HIDDEN_CHANGED, UNKNOWN, ValueChange, path_steps
from infraledger_server.demo.company import ACCOUNT, MONITORING
from ledger.accounts.principals import Principal
from ledger.rules.queries import rules_of_target
from ledger.runs.models import RunRow
from ledger.values.actions import purge_values, store_values

# By path: the value before, the value after, and perhaps its context. Any other value is that of a new attribute or,
# for a deletion, the last value.
_Values = Mapping[str, Any]

_KEY = f"arn:aws:kms:eu-west-1:{ACCOUNT}:key/7c1e52d0-93b4-4f6a-a1d8-0be5f3c6d247"
_ROLE = f"arn:aws:iam::{ACCOUNT}:role"
_ALLOW = {"Effect": "Allow"}
_READ = ["s3:GetObject", "s3:ListBucket"]
_OLD_TLS = "ELBSecurityPolicy-2016-08"
_ZONE = "Z08417352KQ9WXTB1M6EV"
_ROOT_MAY_USE = {
    "policy.Statement[0].Principal.AWS": f"arn:aws:iam::{ACCOUNT}:root",
    "policy.Statement[0].Action": "kms:*",
}
_CHART = """\
image:
  repository: registry.example.com/shop/{}
  tag: "{}"
replicaCount: {}
resources:
  requests:
    cpu: 500m
    memory: 1Gi
env:
  LOG_LEVEL: info
  DATABASE_PASSWORD: (hidden)
"""


def _release(name: str, before: str, after: str) -> _Values:
    charts = tuple([_CHART.format(name, version, 6)] for version in (before, after))
    return {"values": charts, "version": (before, after)}


def _tcp(port: int) -> _Values:
    return {"from_port": port, "protocol": "tcp", "to_port": port}


def _tag(name: str, value: str) -> _Values:
    return {f"tags.{name}": value, f"tags_all.{name}": value}


# fmt: off
_BY_ADDRESS: Mapping[str, _Values] = {
    "aws_security_group.orders_db": {"ingress[0].cidr_blocks": (["10.0.0.0/8"], ["0.0.0.0/0"], _tcp(5432))},
    "aws_iam_policy.orders_exports": {
        "policy.Statement[0].Action": (_READ, [*_READ, "s3:PutObject", "s3:DeleteObject"], _ALLOW)},
    "aws_db_instance.orders": {
        "allocated_storage": (500, 750), "backup_retention_period": (14, 35), "max_allocated_storage": (500, 1500),
        "password": (HIDDEN, HIDDEN_CHANGED), "publicly_accessible": (False, True)},
    "aws_iam_policy.support_tools": {
        "policy.Statement[0].Action": (["s3:GetObject"], ["s3:*"], _ALLOW),
        "policy.Statement[0].Resource": ("arn:aws:s3:::shop-invoices/*", "*", _ALLOW)},
    "aws_iam_role.deploy": {
        'assume_role_policy.Statement[0].Condition.StringLike["token.actions.githubusercontent.com:sub"]':
            ("repo:shop/infra:*", "repo:shop/infra:ref:refs/heads/main", _ALLOW)},
    "aws_iam_role.workloads": {"arn": (f"{_ROLE}/Workloads", UNKNOWN), "name": ("Workloads", "shop-prod-workloads")},
    "aws_iam_role_policy_attachment.workloads": {"role": ("Workloads", "shop-prod-workloads")},
    "kubernetes_service_account_v1.checkout": {
        'metadata[0].annotations["eks.amazonaws.com/role-arn"]':
            (f"{_ROLE}/Workloads", f"{_ROLE}/shop-prod-workloads")},
    "aws_security_group.bastion": {"ingress[0].cidr_blocks": (["0.0.0.0/0"], ["10.8.0.0/16"], _tcp(22))},
    "aws_wafv2_web_acl.shop": {
        "default_action[0].allow": ([{}], []), "default_action[0].block": ([], [{}]),
        "rule[3]": {"name": "search-rate", "priority": 30, "action": [{"block": [{}]}],
            "statement": [{"rate_based_statement": [{"aggregate_key_type": "IP", "limit": 600}]}]}},
    "aws_db_instance.reporting": {
        "instance_class": ("db.t3.large", "db.m6g.large"), "kms_key_id": UNKNOWN,
        "snapshot_identifier": "reporting-encrypted", "storage_encrypted": (False, True)},
    "aws_kms_key.*": {"description": "Managed by the platform team", "enable_key_rotation": True, **_ROOT_MAY_USE},
    "aws_route53_record.reporting": {"records": (["reporting.c3k1x9.eu-west-1.rds.example.com"], UNKNOWN)},
    "aws_route53_record.status": {
        "name": "status.example.com", "records": ["shop.status.example.net"], "ttl": 300, "type": "CNAME",
        "zone_id": _ZONE},
    "aws_route53_record.*": {"alias[0].name": ("d2k7.cdn.example.net", "shop-prod.elb.example.net"), "ttl": (3600, 60)},
    "*aws_cloudwatch_log_group.this": {"kms_key_id": _KEY, "retention_in_days": (30, 60)},
    "*aws_cloudwatch_metric_alarm.health": {"alarm_description": ("Unhealthy", "See https://wiki.example.com/runbooks")},
    "aws_cloudwatch_metric_alarm.checkout_5xx": {"alarm_name": "checkout-5xx", "threshold": 50},
    "aws_cloudwatch_dashboard.this": {"dashboard_body.widgets[0].type": "metric", "dashboard_name": "sale"},
    "aws_budgets_budget.this": {"budget_type": "COST", "limit_amount": "2500", "notification[0].threshold": 80},
    "aws_resourcegroups_group.this": _tag("owner", "platform"),
    "aws_route_table.private": {"tags.module": "egress"},
    "aws_s3_bucket*.exports_legacy": {"bucket": "shop-exports-legacy"},
    "aws_s3_bucket.*": _tag("cost_centre", "4100"),
    "aws_s3_bucket_replication_configuration.backups": {
        "rule[1]": ({"id": "exports-legacy", "filter": [{"prefix": "exports/"}], "status": "Enabled"}, None)},
    "aws_s3_bucket_public_access_block.feeds": {
        "block_public_policy": (True, False), "restrict_public_buckets": (True, False)},
    "aws_s3_bucket_policy.feeds": {
        "bucket": "shop-feeds", "policy.Statement[0].Action": "s3:GetObject", "policy.Statement[0].Principal": "*"},
    "aws_cloudfront_cache_policy.images": {"default_ttl": 604800, "max_ttl": 604800, "name": "images"},
    "aws_cloudfront_distribution.shop": {
        "ordered_cache_behavior[0]": {"cache_policy_id": UNKNOWN, "path_pattern": "/images/*"}},
    "aws_ebs_volume.loki": {"encrypted": (False, True), "kms_key_id": _KEY},
    "aws_elasticache_subnet_group.sessions": {"name": "sessions", "subnet_ids": ["subnet-0a41", "subnet-0b97"]},
    "aws_elasticache_replication_group.sessions": {
        "engine_version": "7.1", "node_type": "cache.m7g.large", "num_cache_clusters": 2,
        "subnet_group_name": "sessions"},
    "aws_sqs_queue.refunds": {"kms_master_key_id": _KEY, "name": "refunds", "visibility_timeout_seconds": 120},
    "aws_sqs_queue.invoices": {"visibility_timeout_seconds": (60, 600)},
    "aws_sns_topic_subscription.refunds": {
        "endpoint": UNKNOWN, "filter_policy.event": ["refund"], "protocol": "sqs",
        "topic_arn": f"arn:aws:sns:eu-west-1:{ACCOUNT}:orders"},
    "*aws_eks_node_group.this[*]": {
        "capacity_type": "SPOT", "instance_types": ["m7g.xlarge"], "labels.pool": "search",
        "subnet_ids": ["subnet-0a41"],
        "scaling_config[0].max_size": (12, 8), "taint[0].effect": "NO_SCHEDULE", "version": ("1.32", "1.33")},
    "*aws_eks_cluster.this": {"version": ("1.32", "1.33")},
    "*aws_iam_role.search_nodes": {"assume_role_policy.Statement[0].Action": "sts:AssumeRole", "name": "search-nodes"},
    "*aws_launch_template.search": {
        "block_device_mappings[0].ebs[0].volume_size": 200, "metadata_options[0].http_tokens": "required",
        "name": "search"},
    "helm_release.cluster_autoscaler": {"values": (["groups:\n- general\n"], ["groups:\n- general\n- search\n"])},
    "helm_release.prometheus": {"values": (["server:\n  retention: 30d\n"], ["server:\n  retention: 90d\n"])},
    "helm_release.storefront": {"values": tuple([_CHART.format("storefront", "12.4", count)] for count in (6, 18))},
    "kubernetes_persistent_volume_claim_v1.prometheus": {"spec[0].resources[0].requests.storage": ("200Gi", "600Gi")},
    "kubernetes_horizontal_pod_autoscaler_v2.*": {"spec[0].max_replicas": (12, 36)},
    "kubernetes_pod_disruption_budget_v1.checkout": {"metadata[0].name": "checkout", "spec[0].min_available": "75%"},
    "kubernetes_deployment_v1.refund_worker": {"metadata[0].name": "refund-worker", "spec[0].replicas": "2"},
    "kubernetes_manifest.checkout_burn_rate": {"manifest.kind": "PrometheusRule", "manifest.metadata.name": "burn"},
    "kubernetes_config_map_v1.features": {"data.gift_cards": ("off", "on")},
    "module.shop.aws_lb_listener.https": {"ssl_policy": (_OLD_TLS, "ELBSecurityPolicy-TLS13-1-2-2021-06")},
    "module.shop.aws_cloudfront_distribution.this": {
        "viewer_certificate[0].minimum_protocol_version": ("TLSv1.1_2016", "TLSv1.2_2021")},
    "module.shop.aws_acm_certificate.this": {"key_algorithm": ("RSA_2048", "EC_prime256v1")},
    "*.jenkins*": {"tags.Name": "jenkins"},
    "aws_db_parameter_group.reporting_legacy": {"family": "postgres13", "name": "reporting-legacy"},
}
# fmt: on

# A release's own values, by the title of its pull request.
_BY_RELEASE: Mapping[str, _Values] = {
    "Release checkout 4.19": _release("checkout", "4.18", "4.19"),
    "Release checkout 4.20": _release("checkout", "4.19", "4.20"),
    "Revert checkout to 4.19": _release("checkout", "4.20", "4.19"),
    "Release storefront 12.4": _release("storefront", "12.3", "12.4"),
}

# One stack has overridden the module's default.
_BY_STACK: Mapping[tuple[str, str], _Values] = {
    ("shops/pl", "module.shop.aws_lb_listener.https"): {
        "ssl_policy": (_OLD_TLS, "ELBSecurityPolicy-TLS13-1-0-2021-06")
    },
}


def send_values(by: Principal, run: Run) -> None:
    """As the client does after it has recorded a run."""
    if not run.plan or not run.plan.changes or not rules_of_target(by, Target.of(run)).requirements.record_values:
        return
    values = [value for change in run.plan.changes for value in _values_of(run, change)]
    undone = (value for change in run.plan.drift or () for value in _values_of(run, change))
    drifted = [value._replace(before=value.after, after=value.before, drift=True) for value in undone]
    if values:
        store_values(by, run_id(run), [*values, *drifted])


def purge_leaked_values(admin: Principal) -> None:
    plans = RunRow.objects.filter(stack=MONITORING.name, environment="prod", intent__startswith="Compare the sale")
    for run in plans.values_list("id", flat=True):
        purge_values(admin, str(run), "The chart's values held a licence key that nothing marked as sensitive")


def _values_of(run: Run, change: Change) -> Iterator[ValueChange]:
    known = next((values for glob, values in _BY_ADDRESS.items() if globs.matches(glob, change.address)), {})
    known = _BY_STACK.get((run.stack, change.address), known)
    if change.type == "helm_release" and run.pull_requests:
        known = _BY_RELEASE.get(run.pull_requests[0].title or "", known)
    for path, value in known.items():
        before, after, *context = value if isinstance(value, tuple) else (None, value)
        if change.action == Action.DELETE:
            yield ValueChange(change.address, path, after, None)
        elif path_steps(path)[0] in (change.attributes or ()):
            yield ValueChange(change.address, path, None if change.action == Action.CREATE else before, after, *context)
