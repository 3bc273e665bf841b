"""Writes the demo's history as its people and pipelines would have sent it."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from infraledger.records.decisions import (
    BreakGlassEvent,
    BreakGlassRequest,
    PostedApproval,
    Revocation,
    StackChange,
    WaiverGrant,
)
from infraledger.records.expected_targets import ExpectedTargets
from infraledger.records.exports import ExportRequest
from infraledger.records.incidents import IncidentChange, IncidentEvent
from infraledger.records.notes import Note
from infraledger.records.redactions import RedactionProposal
from infraledger.records.rules import Rules
from infraledger.records.runs import Attachment, Run
from infraledger.records.verdicts import Control
from infraledger_server.demo import (
    compliant_scenarios,
    incidents,
    monorepo,
    outside_changes,
    pending,
    platforms,
    violations,
    waivers_and_break_glass,
)
from infraledger_server.demo.alerting import DemoAlerts
from infraledger_server.demo.company import CODE_REVIEW, DATABASE, ENVIRONMENTS, PEOPLE, VISITOR, pipeline_of
from infraledger_server.demo.compliant_scenarios import ship_routine_changes
from infraledger_server.demo.rules import push_both_versions
from infraledger_server.demo.timeline import (
    AddToIncident,
    AdvanceBreakGlass,
    BlameStateGap,
    CallGate,
    DemoAction,
    DemoEvent,
    DemoTimeline,
    ResolveFinding,
    RevokeWaiver,
    SendWebhook,
)
from infraledger_server.demo.values import purge_leaked_values, send_values
from infraledger_server.demo.webhooks import deliver
from ledger.accounts.principals import SERVER, Principal, principal_for_token, principal_for_user
from ledger.break_glass.actions import authorize_break_glass, close_break_glass, request_break_glass, review_break_glass
from ledger.exports.actions import request_export
from ledger.findings.actions import resolve_finding
from ledger.findings.models import FindingRow
from ledger.gate.actions import evaluate_gate, record_decisions
from ledger.incidents.actions import change_incident, open_incident
from ledger.integrity.actions import open_ledger
from ledger.log.clock import override_time
from ledger.redaction.actions import confirm, propose
from ledger.rules.actions import push_rules
from ledger.runs.actions import add_note, record_attachment, record_runs
from ledger.runs.models import RunRow
from ledger.senders.actions import create_trust_rule
from ledger.senders.models import TrustRule
from ledger.stacks.actions import change_stack, expect_targets
from ledger.users.actions import create_user
from ledger.users.tokens import create_token
from ledger.waivers.actions import grant_waiver, revoke_waiver

_PASSWORD = "tangerine-ferry-4417"
_REASON = "The replica's password was pasted into a note. It was rotated under SEC-31"
_OPENED = timedelta(days=36)
_SCENARIOS = (
    *compliant_scenarios.SCENARIOS,
    *waivers_and_break_glass.SCENARIOS,
    *violations.SCENARIOS,
    *pending.SCENARIOS,
    *incidents.SCENARIOS,
    *outside_changes.SCENARIOS,
    *platforms.SCENARIOS,
    *monorepo.SCENARIOS,
)
_STEPS = {
    BreakGlassEvent.AUTHORIZED: authorize_break_glass,
    BreakGlassEvent.CLOSED: close_break_glass,
    BreakGlassEvent.REVIEWED: review_break_glass,
}


@dataclass(frozen=True)
class DemoLogin:
    name: str
    password: str


def write_history(now: datetime) -> DemoLogin:
    """Needs an empty log, because an entry cannot be dated before the one that precedes it."""
    login = DemoLogin(VISITOR, secrets.token_urlsafe(12))
    with override_time(now - _OPENED):
        open_ledger()
        senders = _create_senders(login)
        rule = create_trust_rule(senders["amara"], platforms.TRUST)
    ids: dict[str, str] = {}
    alerting = DemoAlerts(senders["amara"], now)
    for event in generate_events(now):
        with override_time(event.at):
            alerting.advance_to(event.at)
            _perform(platforms.oidc_principal(event.action, rule) or senders[event.sender], event.action, ids)
    TrustRule.objects.update(last_used_at=now)
    export_the_month(senders["grace"], now)
    leak_and_redact(senders, now)
    purge_leaked_values(senders["amara"])
    return login


def generate_events(now: datetime) -> list[DemoEvent]:
    """The month before `now`. The same `now` gives the same month."""
    timeline = DemoTimeline(now)
    for scenario in (push_both_versions, ship_routine_changes, *_SCENARIOS):
        scenario(timeline)
    return timeline.events()


def _create_senders(login: DemoLogin) -> dict[str, Principal]:
    senders = {
        name: principal_for_user(create_user(SERVER, name, role, login.password if name == login.name else None))
        for name, role in PEOPLE.items()
    }
    pipelines = {pipeline_of(environment): environment for environment in ENVIRONMENTS}
    for name, environment in {CODE_REVIEW: "*", **pipelines}.items():
        senders[name] = principal_for_token(create_token(senders["amara"], name, environment=environment).token)
    return senders


def _perform(by: Principal, action: DemoAction, ids: dict[str, str]) -> None:
    """`ids` holds the id of each waiver and break-glass, by its reason, and of each incident, by its title."""
    match action:
        case CallGate(run):
            evaluate_gate(by, run)
        case SendWebhook():
            deliver(by, action)
        case WaiverGrant():
            ids[action.reason] = grant_waiver(by, action).entry.subject
        case RevokeWaiver(waiver, reason):
            revoke_waiver(by, ids[waiver.reason], Revocation(reason))
        case BreakGlassRequest():
            ids[action.reason] = request_break_glass(by, action).entry.subject
        case AdvanceBreakGlass(request, step, comment):
            _STEPS[step](by, ids[request.reason], comment)
        case ResolveFinding(control, stack, resolution):
            finding = FindingRow.objects.filter(control=control, stack=stack).latest("opens_at")
            resolve_finding(by, str(finding.id), resolution)
        case IncidentChange() | AddToIncident() | BlameStateGap():
            _perform_on_incident(by, action, ids)
        case _:
            _send(by, action)


def _perform_on_incident(
    by: Principal, action: IncidentChange | AddToIncident | BlameStateGap, ids: dict[str, str]
) -> None:
    match action:
        case IncidentChange():
            ids[str(action.title)] = open_incident(by, action).entry.subject
        case AddToIncident(opening, change):
            change_incident(by, ids[str(opening.title)], change)
        case BlameStateGap(opening, stack, why):
            gap = FindingRow.objects.filter(control=Control.STATE_GAP, stack=stack).latest("opens_at")
            cause = IncidentChange(IncidentEvent.CAUSE_MARKED, run=str(gap.run), text=why)
            change_incident(by, ids[str(opening.title)], cause)


def _send(by: Principal, record: Run | Attachment | Rules | PostedApproval | StackChange | ExpectedTargets) -> None:
    match record:
        case Run():
            record_runs(by, [record])
            send_values(by, record)
        case Attachment():
            record_attachment(by, record)
        case Rules():
            push_rules(by, record)
        case PostedApproval():
            record_decisions(by, [record])
        case StackChange():
            change_stack(by, record)
        case ExpectedTargets():
            expect_targets(by, record)


def export_the_month(auditor: Principal, now: datetime) -> None:
    """The worker makes the files once the server is up, so the first start waits for none of them."""
    since = f"{now - timedelta(days=30):%Y-%m-%d}"
    request_export(auditor, ExportRequest(query="env:prod", since=since, sample=5, seed="first audit"))


def leak_and_redact(senders: Mapping[str, Principal], now: datetime) -> None:
    applies = RunRow.objects.filter(stack=DATABASE.name, environment="staging", phase="apply", status="succeeded")
    with override_time(now - timedelta(minutes=2)):
        note = Note(f"Checked the replica afterwards with PGPASSWORD={_PASSWORD} psql, and it keeps up")
        add_note(senders["chen"], str(applies.latest("began_at").id), note)
        proposed = propose(senders["amara"], RedactionProposal(_PASSWORD, _REASON))
    with override_time(now - timedelta(minutes=1)):
        confirm(senders[VISITOR], str(proposed.id))
