"""The shop's rules: a first version, and a tighter one a fortnight later."""

from infraledger.engine.rules_file import read_rules
from infraledger_server.demo.company import ACCOUNT, CHECKED_NIGHTLY, CLUSTER_NAME, NOT_GATED, TEAMS, VISITOR
from infraledger_server.demo.timeline import DemoTimeline

_TEAMS = "\n".join(f"{team} = {list(members)}".replace("'", '"') for team, members in TEAMS.items())

_FIRST = f"""\
# What a change to the shop's infrastructure must meet.

[people.teams]
{_TEAMS}

[tickets]
link = "https://tickets.example.com/browse/{{ticket}}"

[environments.dev]
policy_engines = ["conftest"]

# Argo CD syncs it, and has no plan for a policy engine to read.
[environments.dev.stacks.search]
policy_engines = []

[environments.staging]
approvals = 1
approvers = ["@platform", "@product", "{VISITOR}"]
plan_review = "none"  # a code review is enough
policy_engines = ["conftest"]

[environments.prod]
approvals = 1
approvers = ["@platform", "@product", "{VISITOR}"]
policy_engines = ["conftest"]
promote_from = "staging"
"""

_BREAK_GLASS = f"""
[environments.prod.break_glass]
approvers = ["amara", "dana", "{VISITOR}"]
max_duration = "4h"
review_within = "72h"
"""

_OUTSIDE = f"""
[environments.prod.outside]
accounts = ["{ACCOUNT}"]
clusters = ["{CLUSTER_NAME}"]
pipeline_identities = ["arn:aws:sts::*:assumed-role/deploy/*"]
"""

_TIGHTER = f"""\
require_gate = true
max_waiver = "30d"
record_values = true

# Losing data takes two people to agree.
[environments.prod.full_review]
approvals = 2
destroys = ["aws_db_instance", "aws_s3_bucket"]
more_destroys_than = 10

# Its pipeline does not ask the gate yet.
[environments.prod.stacks.{NOT_GATED.name}]
require_gate = false
""" + "".join(f'\n[environments.prod.stacks.{stack.name}]\ndrift_check_every = "2d"\n' for stack in CHECKED_NIGHTLY)


def push_both_versions(timeline: DemoTimeline) -> None:
    timeline.send(read_rules(_FIRST + _BREAK_GLASS + _OUTSIDE), timeline.day(34, "10:00"), by="amara")
    timeline.send(read_rules(_FIRST + _TIGHTER + _BREAK_GLASS + _OUTSIDE), timeline.workday(12, "08:10"), by="amara")
