import pytest
from django.utils import timezone

from infraledger.query.grammar import parse_query
from ledger.alerts.models import AlertRule
from ledger.alerts.rule_checks import preview_rule, why_rule_cannot_match
from tests.support.records import failure

ALERTS = "/settings/alerts"


def reasons(on, text):
    return list(why_rule_cannot_match(on, parse_query(text, timezone.now())))


@pytest.mark.parametrize(
    ("on", "never", "honest"),
    [
        ("failed-apply", "phase:plan", "phase:plan,apply"),
        ("failed-apply", "status:succeeded", "-status:succeeded"),
        ("violation", "verdict:compliant", "-verdict:compliant"),
        ("run", "phase:plan verdict:violation", "phase:plan -verdict:violation"),
        ("run", "env:prod env:dev", "env:prod,dev"),
        ("run", "is:imported", "-is:imported"),
        ("drift", "env:prdo", "env:prod-eu"),
        ("finding", "finding:drift finding:unfinished", "finding:drift,unfinished"),
        ("outside-change", "action:delete", "actor:bob"),
    ],
)
def test_a_rule_that_cannot_match_is_told_from_one_that_can(ci, on, never, honest):
    ci.record()
    assert (bool(reasons(on, never)), reasons(on, honest)) == (True, [])


def test_the_preview_counts_each_kind_of_event_in_its_period(ci):
    ci.record(status="failed", policy_results=[failure("no-ip")], break_glass={"reason": "Down"})
    ci.record(status="failed", environment="dev")
    ci.record(status="failed", started_at="2001-01-01T00:00Z")
    now = timezone.now()
    counts = {on: len(preview_rule(on, parse_query("env:prod", now), now).events) for on in AlertRule.On.values}
    assert [counts[on] for on in ("failed-apply", "run", "break-glass", "drift", "integrity")] == [1, 1, 1, 0, 0]


def test_a_rule_is_previewed_and_then_stored_as_it_was_read(ci, admin, ops):
    ci.record(status="failed")
    typed = {"on": "failed-apply", "stack": "network", "query": "prod", "channel": ops.channel.id, "days": 7}
    shown = admin.submit(ALERTS, preview="", **typed).part("new-rule")
    assert "In the last 7 days it would have matched 1 time." in shown
    assert ("Read as stack:network env:prod" in shown, AlertRule.objects.count()) == (True, 0)
    admin.submit(ALERTS, name="Failures", **typed)
    assert AlertRule.objects.get().query == "stack:network env:prod"
