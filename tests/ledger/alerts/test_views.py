import re

import pytest

from ledger.alerts.models import Alert, AlertRule, Channel
from ledger.log.entries import entries_from
from tests.support.pages import MARKUP, buttons, fault_beside, queries_for

ALERTS = "/settings/alerts"


def test_an_admin_sets_up_a_channel_tests_it_and_never_sees_its_address_again(admin, receiver):
    made = admin.submit(f"{ALERTS}/channels/new/webhook", name=MARKUP, address=f"{receiver.url}/canary")
    secret, path = re.search(r"whsec_[^<]+", made.html)[0], f"{ALERTS}/channels/{Channel.objects.get().id}"
    assert "The test was delivered." in admin.submit(f"{path}/test").text
    assert receiver.taken[0].json["data"]["url"] == "http://testserver/"
    receiver.status = 403
    shown = admin.submit(f"{path}/test")
    assert re.search(r"Last delivery .*A test from infraledger Last error .*answered 403", shown.part("channel"))
    refused = admin.submit(path, address="canary")
    assert "not a webhook" in fault_beside(refused, "address")
    everything = shown.html + refused.html + admin.open(ALERTS).html + str([entry.body for entry in entries_from(0)])
    assert [text for text in ("canary", secret, receiver.url) if text in everything] == []
    assert MARKUP not in shown.html + admin.open(ALERTS).html


def test_each_change_is_an_entry(admin, ops, receiver):
    path = f"{ALERTS}/channels/{ops.channel.id}"
    admin.submit(ALERTS, name="Prod", on="drift", query="env:prod", channel=ops.channel.id, gather="2m")
    assert admin.open(ALERTS).rows("rules") == ["Prod New drift is foundenv:prod opsgrouped for 120 seconds Revoke"]
    admin.submit(path, address=receiver.url)
    assert "whsec_" in admin.submit(f"{path}/secret").html
    assert "Unmute" in buttons(admin.submit(f"{path}/mute", muted="true"))
    assert "Mute" in buttons(admin.submit(f"{path}/mute", muted="false"))
    admin.submit(f"{path}/revoke")
    assert admin.submit(f"{path}/revoke").status == 400
    entries = [entry.read() for entry in entries_from(0)]
    assert [f"{e.envelope.kind} {e.record.event}" for e in entries if e.context.name == "root"] == [
        "alert-rule created",
        *(f"channel {event}" for event in ("address_changed", "secret_changed", "muted", "unmuted")),
        "alert-rule revoked",
        "channel revoked",
    ]
    assert Channel.objects.values_list("sealed_address", "sealed_secret").get() == ("", "")


@pytest.mark.parametrize(
    ("typed", "field", "why"),
    [
        ({"query": "enviroment:prod"}, "query", "env"),
        ({"query": "since:1d"}, "query", "no since or until"),
        ({"query": "value:0.0.0.0/0"}, "query", "would tell a value"),
        ({"on": "run"}, "query", "Say which runs"),
        ({"on": "break-glass", "query": "actor:bob"}, "query", "only env and stack"),
        ({"gather": "5"}, "gather", "not a duration"),
        ({"gather": "2h"}, "gather", "an hour at most"),
    ],
)
def test_a_rule_that_cannot_work_is_refused_beside_its_field(admin, ops, typed, field, why):
    shown = admin.submit(ALERTS, **{"name": "r", "on": "drift", "channel": ops.channel.id} | typed)
    assert (shown.status, why in fault_beside(shown, field), AlertRule.objects.count()) == (400, True, 0)


def test_the_delivery_log_shows_each_alert_and_sends_a_muted_one(admin, ops, ci, worker):
    path = f"{ALERTS}/channels/{ops.channel.id}"
    rule = ops.wants("failed-apply")
    admin.submit(f"{path}/mute", muted="true")
    ci.record(status="failed")
    worker.settles()
    admin.submit(f"{path}/mute", muted="false")
    [row] = admin.open(ALERTS).rows("deliveries")
    assert re.fullmatch(r"Failed apply: network in prod to ops, .* muted Send now", row)
    few = queries_for(admin, ALERTS)
    admin.submit(f"{ALERTS}/{Alert.objects.get().id}/send")
    ci.record(status="failed", stack="dns")
    assert (len(ops.hears()), queries_for(admin, ALERTS)) == (2, few)
    admin.submit(f"{ALERTS}/rules/{rule.id}/revoke")
    ci.record(status="failed")
    assert ops.hears() == []
