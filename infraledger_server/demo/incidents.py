"""Three outages. Each comes on a busy day, hours after its cause, with harmless changes in between."""

from dataclasses import replace
from datetime import datetime, timedelta

from infraledger.records.ids import run_id
from infraledger.records.incidents import IncidentChange, IncidentEvent
from infraledger.records.runs import Dependency, Run
from infraledger_server.demo import company as stacks
from infraledger_server.demo.company import DemoChange, DemoStack, create, policy_failure, propose, recreate, update
from infraledger_server.demo.rollout import DemoRollout
from infraledger_server.demo.timeline import AddToIncident, BlameStateGap, DemoTimeline
from infraledger_server.demo.waivers_and_break_glass import ship_waived

# fmt: off
_CHORES = (
    ("Keep {}'s logs for 60 days", "Support is asked about orders that are older than the logs",
        update("module.logs.aws_cloudwatch_log_group.this", "retention_in_days")),
    ("Link {}'s alarms to their runbooks", "Whoever is paged has to search the wiki",
        update("module.alarms.aws_cloudwatch_metric_alarm.health", "alarm_description")),
    ("Give {} a budget alert", "Overspending shows only on the month's invoice",
        create("aws_budgets_budget.this", "budget_type limit_amount notification")),
    ("Add a dashboard for {}", "The sale's war room needs one screen for each stack",
        create("aws_cloudwatch_dashboard.this", "dashboard_body dashboard_name")),
    ("Name {}'s owner in its tags", "The inventory lists it as unowned",
        update("aws_resourcegroups_group.this", "tags tags_all")),
)
# fmt: on


def waived_policy(timeline: DemoTimeline) -> None:
    routes = "aws_route.private_egress"
    one_zone = policy_failure(
        "conftest", "egress-in-every-zone", routes, "Every zone would leave through one NAT gateway"
    )
    saving = "Two of the three NAT gateways look idle, and cost $66 a month"
    proposal = propose(
        stacks.NETWORK, "Send all egress through one NAT gateway", saving, update(routes, "nat_gateway_id")
    )
    rollout = DemoRollout(timeline, replace(proposal, prod_failures=(one_zone,)), timeline.workday(15, "08:40"))
    cause = ship_waived(rollout, "A week's trial, to measure the saving before the budget review", days=7)
    slow = Dependency("payment-provider", "degraded", "One call in twenty times out while connecting")
    _busy_day(timeline, 15, but=(stacks.NETWORK, stacks.CLUSTER), checkout_sees=slow)

    outage = _Outage(timeline, "Payments time out", timeline.workday(15, "15:30"), by="dana")
    outage.note(9, "The provider's status page is green. Connections fail before they leave our network")
    why = "One NAT gateway runs out of ports to the payment provider at the afternoon peak"
    outage.blame(17, cause, why)
    undo = replace(proposal, title="Give each zone its NAT gateway back", intent=why)
    revert = _hotfix(timeline, undo, outage.after(19))
    undone = revert.start(replace(revert.build_apply(revert.plan("prod")), rollback_of=run_id(cause)))
    outage.close(revert, undone, "Each zone has its own gateway again, and no call has timed out since")
    outage.add(24 * 60, IncidentChange(IncidentEvent.ROLLBACK_MARKED, run=run_id(undone), text="It worked at once"))


def upstream_replacement(timeline: DemoTimeline) -> None:
    proposal = propose(
        stacks.IAM,
        "Rename the workload role",
        "Bring the last role into line with the naming standard",
        recreate("aws_iam_role.workloads", "name arn"),
        recreate("aws_iam_role_policy_attachment.workloads", "role"),
    )
    cause = DemoRollout(timeline, proposal, timeline.workday(9, "08:40")).ship()
    chore = _busy_day(timeline, 9, but=(stacks.IAM, stacks.NETWORK))

    outage = _Outage(timeline, "Checkout cannot queue orders", timeline.workday(9, "15:30"), by="elif")
    outage.note(8, "Pods get AccessDenied as their sessions expire. Checkout's own change today was only a chore")
    outage.add(10, IncidentChange(IncidentEvent.RULED_OUT, run=run_id(chore), text="It touched no role or policy"))
    outage.blame(14, cause, "Renaming the role replaced it, and checkout's service account still named the old one")
    account = update("kubernetes_service_account_v1.checkout", "metadata")
    proposal = propose(stacks.CHECKOUT, "Use the renamed workload role", "The old role no longer exists", account)
    fix = _hotfix(timeline, proposal, outage.after(16))
    outage.close(fix, fix.deploy("prod"), "Checkout uses the new role, and the waiting orders have gone through")


def state_written_by_hand(timeline: DemoTimeline) -> None:
    """Nobody records it. Only the next night's check sees that the serial has moved, and the incident is still open."""
    lag = Dependency("orders-database", "degraded", "Some writes are refused: the endpoint is read-only")
    _busy_day(timeline, 4, but=(stacks.STOREFRONT, stacks.DNS), checkout_sees=lag)
    timeline.write_state_unrecorded(stacks.DATABASE, "prod", timeline.workday(4, "12:05"))

    outage = _Outage(timeline, "Some orders are not saved", timeline.workday(4, "15:30"), by="farid")
    outage.note(12, "Restarted pods connect to the replica. They take the address from the database stack's outputs")
    outage.note(35, "Pinned the primary's address in the pods' environment. No recorded run changed that output")
    why = "Somebody pushed an edited state, whose endpoint output names the replica"
    timeline.send(BlameStateGap(outage.opening, stacks.DATABASE.name, why), timeline.workday(3, "09:10"), by="chen")
    first_loss = "The first lost order is older than the alert"
    outage.add(50, IncidentChange(IncidentEvent.CORRECTED, at=outage.after(-10), text=first_loss))
    outage.note(24 * 60, "This stays open until the bucket's access log says who wrote the state")


def _busy_day(
    timeline: DemoTimeline, workdays_ago: int, *, but: tuple[DemoStack, ...], checkout_sees: Dependency | None = None
) -> Run:
    """A chore for each of eight stacks, through every environment. Returns the last apply, which is checkout's."""
    others = [stack for stack in stacks.IN_USE if stack not in (*but, stacks.DATABASE, stacks.CHECKOUT)]
    for position, stack in enumerate((stacks.DATABASE, *others, stacks.CHECKOUT)):
        title, intent, change = _CHORES[(stacks.IN_USE.index(stack) + 2 * workdays_ago // 3) % len(_CHORES)]
        at = timeline.workday(workdays_ago, "08:30") + timedelta(minutes=30 * position)
        rollout = DemoRollout(timeline, propose(stack, title.format(stack.name), intent, change), at)
        rollout.reach_prod()
        seen = (checkout_sees,) if checkout_sees and stack is stacks.CHECKOUT else ()
        applied = rollout.start(replace(rollout.build_apply(rollout.plan("prod")), dependencies=seen))
    return applied


def _hotfix(timeline: DemoTimeline, proposal: DemoChange, at: datetime) -> DemoRollout:
    """Reviewed at once and tried in staging, ready for prod."""
    rollout = DemoRollout(timeline, proposal, at)
    rollout.plan("prod")
    rollout.review()
    rollout.merge()
    rollout.deploy("staging")
    return rollout


class _Outage:
    """An incident of checkout in prod. Its times are in minutes since it began."""

    def __init__(self, timeline: DemoTimeline, title: str, at: datetime, *, by: str) -> None:
        self._timeline, self._began_at, self._on_call = timeline, at, by
        self.opening = IncidentChange(IncidentEvent.OPENED, title, "prod", stacks.CHECKOUT.name, at)
        timeline.send(self.opening, self.after(4), by=by)

    def after(self, minutes: int) -> datetime:
        return self._began_at + timedelta(minutes=minutes)

    def add(self, minutes: int, change: IncidentChange) -> None:
        self._add(change, self.after(minutes))

    def note(self, minutes: int, text: str) -> None:
        self.add(minutes, IncidentChange(IncidentEvent.NOTED, text=text))

    def blame(self, minutes: int, cause: Run, why: str) -> None:
        self.add(minutes, IncidentChange(IncidentEvent.CAUSE_MARKED, run=run_id(cause), text=why))

    def close(self, rollout: DemoRollout, fix: Run, how: str) -> None:
        self._add(IncidentChange(IncidentEvent.LINKED, run=run_id(fix)), rollout.clock)
        rollout.wait(5, 10)
        self._add(IncidentChange(IncidentEvent.CLOSED, text=how), rollout.clock)

    def _add(self, change: IncidentChange, at: datetime) -> None:
        self._timeline.send(AddToIncident(self.opening, change), at, by=self._on_call)


SCENARIOS = (waived_policy, upstream_replacement, state_written_by_hand)
