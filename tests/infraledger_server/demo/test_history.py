from datetime import UTC, datetime, timedelta

import pytest
from django.conf import global_settings
from django.contrib.auth import authenticate
from django.utils import timezone

from infraledger.query import grammar
from infraledger.records.ids import run_id
from infraledger.records.parser import dump, parse
from infraledger.records.rules import Rules
from infraledger.records.runs import Phase, Run, Status
from infraledger_server.demo import history
from infraledger_server.demo.timeline import PostedRecord
from ledger.accounts.models import Role, User
from ledger.accounts.principals import SERVER, principal_for_user
from ledger.break_glass.models import BreakGlassRow
from ledger.findings.models import Closure
from ledger.findings.queries import findings_matching
from ledger.gate.awaiting import plans_awaiting
from ledger.incidents.models import IncidentRow, IncidentRun
from ledger.integrity.check import check_integrity
from ledger.outside_changes.models import ManualSessionRow
from ledger.rollouts.unapplied import find_unapplied
from ledger.runs.models import RunRow
from ledger.runs.search import search_runs
from ledger.stacks.models import TargetRow
from ledger.waivers.models import WaiverRow, WaiverUse
from tests.support.demo import demo_login

MONDAY = datetime(2026, 3, 2, tzinfo=UTC)
MOMENTS = [
    MONDAY + timedelta(days=day, hours=hour) for day, hour in [(0, 0), (0, 9), (2, 13), (4, 23), (5, 3), (6, 18)]
]
any_moment = pytest.mark.parametrize("now", MOMENTS, ids=lambda now: f"{now:%a-%H}")


def runs_before(now):
    return [event.action for event in history.generate_events(now) if isinstance(event.action, Run)]


def test_the_same_moment_gives_the_same_month():
    assert history.generate_events(MONDAY) == history.generate_events(MONDAY)


def test_every_record_is_read_as_written_and_without_warnings():
    deeds = (event.action for event in history.generate_events(MONDAY))
    for record in (
        deed for deed in deeds if isinstance(deed, PostedRecord) and not isinstance(deed, Rules)
    ):  # sent as TOML
        parsed = parse(type(record), dump(record))
        assert (parsed.record, parsed.warnings) == (record, ())


@any_moment
def test_the_month_ends_now_with_a_run_still_going_and_a_recent_break_glass(now):
    runs = runs_before(now)
    assert all(now - timedelta(days=33) < (run.finished_at or run.started_at) <= now for run in runs)
    assert any(run.status is Status.STARTED for run in runs)
    assert any(run.break_glass and now - run.started_at < timedelta(days=2) for run in runs)


@any_moment
def test_reviewed_work_is_done_in_working_hours(now):
    for run in runs_before(now):
        if run.pull_requests and now - run.started_at > timedelta(days=2):
            assert run.started_at.weekday() < 5
            assert 8 <= run.started_at.hour < 18


@any_moment
def test_an_apply_is_blocked_exactly_when_the_state_has_moved_since_its_plan(now):
    runs = runs_before(now)
    plans = {run.plan.hash: run for run in runs if run.phase is Phase.PLAN}
    for run in (run for run in runs if run.phase is Phase.APPLY and run.pipeline):
        plan = plans[run.plan.hash]
        assert (plan.commit, plan.environment) == (run.commit, run.environment)
        assert (plan.state.serial_before != run.state.serial_before) == (run.status is Status.BLOCKED)


def test_promotions_and_rollbacks_name_earlier_applies_of_the_same_stack():
    earlier = {}
    for run in (run for run in runs_before(MONDAY) if run.phase is Phase.APPLY):
        for named in filter(None, (run.promotes, run.rollback_of)):
            assert earlier[named] == run.stack
        earlier[run_id(run)] = run.stack


def test_the_visitor_signs_in_to_a_sound_ledger_with_every_story_in_it_and_no_false_alarm(
    demo_server, demo_database, settings
):
    settings.PASSWORD_HASHERS = global_settings.PASSWORD_HASHERS  # those of the real server
    now, login = timezone.now(), demo_login(demo_server)

    visitor = authenticate(username=login["name"], password=login["password"])
    assert visitor.role == Role.ADMIN
    assert set(User.objects.values_list("role", flat=True)) == set(Role.values)
    assert 200 < check_integrity().runs < 800
    assert_the_stories_are_told(now, principal_for_user(visitor))


def assert_the_stories_are_told(now, visitor):
    assert {text: stacks_matching(text, now) for text in RUNS} == RUNS
    assert findings(now, resolved=False) == OPEN_FINDINGS
    assert ("policy-failed", "storefront") in findings(now, resolved=True)
    [mismatch] = findings_matching(grammar.parse_query("finding:plan-mismatch", now), SERVER, now)
    assert "aws_wafv2_web_acl.shop" in mismatch.message
    assert now - mismatch.opens_at < timedelta(days=2)
    [drift] = findings_matching(grammar.parse_query("finding:drift", now), SERVER, now)
    assert "recurring" in drift.message
    assert [session.person for session in ManualSessionRow.objects.exclude(break_glass=None)] == ["ben"]

    assert waivers(now) == {
        "egress-in-every-zone": "expired",
        "no-public-buckets": "in use",
        "queues-are-encrypted": "expired",
        "required-tags": "revoked",
    }
    assert dict(BreakGlassRow.objects.values_list("stack", "is_open")) == {"dns": False, "database": True}
    assert set(TargetRow.objects.exclude(retired_at=None).values_list("stack", flat=True)) == {"build-server"}
    blamed = IncidentRow.objects.filter(owner__in=IncidentRun.objects.filter(is_cause=True).values("owner"))
    assert [incident.closed_at is None for incident in blamed.order_by("began_at")] == [False, False, True]
    waiting = {group.title: len(group.plans) for group in plans_awaiting(visitor, now)}
    assert waiting["Encrypt every log group with the shop's key"] == 10
    assert waiting["Remove the old exports bucket"] == 1
    unapplied = {change.heading.title: len(change.view.targets) for change in find_unapplied(visitor).changes}
    assert unapplied == {
        "Bump the shop module to 3.2": 5,
        "Remove the old exports bucket": 1,
        "Upgrade to Kubernetes 1.33": 2,
    }
    assert all(run.received_at == (run.finished_at or run.received_at) for run in RunRow.objects.all())


RUNS = {
    "verdict:violation": ["iam", "storefront", "storefront"],
    "verdict:excepted": ["database", "dns", "network", "queues", "storage"],
    "verdict:unjudged": [],
    "is:waived": ["network", "queues", "storage"],
    "is:break-glass": ["database", "dns"],
    "status:failed": ["cluster", "shops/fr"],
    "is:rollback": ["checkout", "checkout", "network"],  # the revert reaches staging too
    "status:blocked": ["dns"],
    "phase:state": ["dns"],
    "stack:search": ["search"],
    "value:0.0.0.0/0 attribute:policy": ["database"],
    "status:cancelled": ["monitoring"],
    "action:replace env:prod phase:apply": ["database", "iam", "shops/ch"],
}
OPEN_FINDINGS = [
    ("drift", "network"),
    ("gate-bypassed", "iam"),
    ("outside-change", ""),
    ("outside-change", "network"),
    ("partial-apply", "shops/fr"),
    ("plan-mismatch", "storefront"),
    ("policy-failed", "iam"),
    ("proof-contradicted", "dns"),
    ("state-gap", "database"),
]


def stacks_matching(text, now):
    return sorted(run.stack for run in search_runs(grammar.parse_query(text, now), SERVER))


def findings(now, *, resolved):
    rows = findings_matching(grammar.parse_query("", now), SERVER, now, resolved=resolved)
    return sorted((row.control, row.stack) for row in rows)


def waivers(now):
    def state(waiver):
        if Closure.objects.filter(subject=waiver.id).exists():
            return "revoked"
        return "expired" if waiver.expires_at < now else WaiverUse.objects.filter(waiver=waiver.id) and "in use"

    return {waiver.policy: state(waiver) for waiver in WaiverRow.objects.all()}
