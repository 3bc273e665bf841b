from datetime import timedelta

import pytest
from django.utils import timezone

from ledger.waivers.models import WaiverRow
from tests.support.pages import MARKUP, buttons, fault_beside, path_of, queries_for
from tests.support.records import failure, waiver

GRANT = {"policy": "no-public-ip", "environment": "prod", "reason": "Until the NAT move", "expires_at": "30d"}


def grant(person, **fields):
    return person.submit("/waivers/new", **GRANT | fields)


def test_the_form_is_prefilled_from_its_address(admin):
    asked = {"policy": "p", "environment": "prod", "stack": "net", "resource": "aws_subnet.app"}
    shown = admin.open("/waivers/new", **asked)
    assert all(f'name="{name}" value="{value}"' in shown.html for name, value in asked.items())


def test_the_register_gives_reason_grantor_time_left_and_each_apply_that_used_it(admin, ci, viewer):
    path = path_of(grant(admin))
    used = ci.record(actor="alice", policy_results=[failure()])
    ci.record(actor="alice")
    [row] = viewer.open("/waivers").rows()
    assert all(text in row for text in ("Until the NAT move", "root in the ledger", "Ends in 30 days", "1 apply"))
    shown = viewer.open(path)
    assert len(shown.rows("applies")) == 1
    assert (f"/runs/{used['id']}" in shown.html, buttons(shown)) == (True, [])


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("2099-03-31", "2099-03-31T00:00:00+00:00"),
        ("2099-03-31 18:00", "2099-03-31T18:00:00+00:00"),
        ("2099-03-31T18:00+02:00", "2099-03-31T16:00:00+00:00"),
    ],
)
def test_an_expiry_is_in_utc_unless_it_names_a_zone(admin, typed, stored):
    grant(admin, expires_at=typed)
    assert WaiverRow.objects.get().expires_at.isoformat() == stored


def test_a_duration_runs_from_now(admin):
    grant(admin, expires_at="1h 30m")
    assert timedelta(minutes=88) < WaiverRow.objects.get().expires_at - timezone.now() <= timedelta(minutes=90)


@pytest.mark.parametrize(
    ("typed", "fault"),
    [
        ("30", "is not a time. Write it like 30d"),
        ("next week", "is not a time. Write it like 30d"),
        ("2099-02-30", "is not a time in the calendar"),
        ("2020-01-01", "has already passed"),
    ],
)
def test_a_wrong_expiry_is_explained_beside_its_field_and_loses_nothing(admin, typed, fault):
    shown = grant(admin, expires_at=typed)
    assert (shown.status, WaiverRow.objects.count()) == (400, 0)
    assert fault in fault_beside(shown, "expires_at")
    assert (f'value="{typed}"' in shown.html, "Until the NAT move" in shown.text) == (True, True)


def test_every_error_is_shown_at_once(admin):
    shown = grant(admin, stack="s" * 999, reason=" ", expires_at="soon")
    assert all(fault_beside(shown, name) for name in ("stack", "reason", "expires_at"))


def test_a_waiver_that_covers_nothing_or_lapses_early_says_so(ledger, admin):
    ledger.rules('[environments.prod]\napprovers = ["dana"]\nmax_waiver = "7d"')
    shown = grant(admin)
    assert "covers nothing while root is not among the approvers" in shown.text
    assert "The rules let a waiver last 7d" in shown.text
    [row] = admin.open("/waivers").rows()
    assert ("Covers nothing: root is not among the approvers" in row, "Ends in 7 days" in row) == (True, True)


def test_revoked_expired_and_lapsed_waivers_leave_the_live_list(clock, ledger, admin):
    ledger.rules('[environments.prod]\nmax_waiver = "7d"')
    carol = ledger.person("carol", "operator")
    carol.make("/waivers", GRANT | {"policy": "short", "expires_at": clock.at(days=-364)})
    carol.make("/waivers", GRANT | {"policy": "lapsed", "expires_at": clock.at(days=9)})
    clock.set()
    revoked = admin.submit(f"{path_of(grant(admin, policy='unwanted'))}/revoke", reason="Fixed")
    assert ("Revoked by root" in revoked.text, "Fixed" in revoked.text, buttons(revoked)) == (True, True, [])
    assert "No waiver is live" in admin.open("/waivers").text
    assert [row.split()[0] for row in admin.open("/waivers", state="ended").rows()] == ["unwanted", "lapsed", "short"]


def test_a_suppression_is_marked_as_code_and_cannot_be_revoked(ci, admin):
    ci.record(policy_results=[failure(outcome="skip", message=MARKUP)])
    listed = admin.open("/waivers", state="code")
    assert "written in code" in listed.rows()[0]
    shown = admin.open(listed.links("no-public-ip")[0])
    assert (MARKUP in shown.text, MARKUP in shown.html + listed.html, buttons(shown)) == (True, False, [])


def test_a_recorded_waiver_is_a_claim_and_covers_nothing_without_an_expiry(ci, viewer):
    ci.record(waivers=[waiver(expires_at=None)])
    [row] = viewer.open("/waivers").rows()
    assert ("carol reported by a pipeline" in row, "Covers nothing: it has no expiry" in row) == (True, True)


def test_the_register_is_searched_by_words_in_a_fixed_number_of_queries(admin):
    grant(admin)
    few = queries_for(admin, "/waivers")
    for stack in ("dns", "100%", "db"):
        grant(admin, stack=stack)
    assert queries_for(admin, "/waivers") == few
    assert [len(admin.open("/waivers", q=words).rows()) for words in ("NAT", "nat dns", "%", "\0")] == [4, 1, 1, 0]
