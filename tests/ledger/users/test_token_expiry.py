from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from infraledger.doctor.ledger_checks import WhoamiResponse, checks_of_response
from ledger.accounts.errors import InvalidRequestError
from ledger.accounts.models import Token, User
from ledger.accounts.principals import SERVER
from ledger.accounts.tokens import parse_expiry
from ledger.users.actions import set_active
from ledger.users.tokens import create_token
from tests.support.ledger import Caller
from tests.support.pages import fault_beside

NOW = datetime(2030, 1, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("given", "expiry"),
    [
        (" 90D ", NOW + timedelta(days=90)),
        ("2030-01-31", datetime(2030, 1, 31, tzinfo=UTC)),
        ("2030-01-31T10:00:00+02:00", datetime(2030, 1, 31, 8, tzinfo=UTC)),
        ("1896048000", datetime(2030, 1, 31, tzinfo=UTC)),
        ("Never", None),
    ],
)
def test_expiry_is_a_duration_a_date_or_a_time(given, expiry):
    assert parse_expiry(given, NOW) == expiry


@pytest.mark.parametrize(
    ("given", "cause"),
    [("90", "Write it like 30d"), ("", "Write it like 30d"), ("2029-12-31", "passed"), ("2030-02-30", "calendar")],
)
def test_bad_expiry_names_its_cause(given, cause):
    with pytest.raises(InvalidRequestError, match=cause):
        parse_expiry(given, NOW)


def test_page_makes_a_token_that_expires(viewer):
    fields = {"name": "laptop", "environment": "*", "stack": "*"}
    assert "Write it like 30d" in fault_beside(viewer.submit("/settings/tokens", expires="soon", **fields), "expires")
    (row,) = viewer.submit("/settings/tokens", expires="30d", **fields).rows("tokens")
    assert ("expires" in row, "no use recorded" in row) == (True, True)
    assert round((Token.objects.get().expires_at - timezone.now()) / timedelta(days=1)) == 30


def test_expired_tokens_refusal_says_so(ci):
    Token.objects.update(expires_at=datetime(2020, 3, 2, 10, 4, tzinfo=UTC))
    assert ci.refusal("/runs") == (401, "The token “ci” expired at 2020-03-02 10:04 UTC. Make a new one.")
    assert Token.objects.get().last_used_at is None


@pytest.mark.parametrize(("days", "standing"), [(13, "warn"), (15, "ok")])
def test_doctor_warns_two_weeks_before_a_token_expires(ledger, days, standing):
    me = WhoamiResponse.read(ledger.pipeline(expires=timezone.now() + timedelta(days=days)).get("/whoami").json())
    assert {check.name: check.status for check in checks_of_response("https://a.test", me, me.time)}[
        "expiry"
    ] == standing


def test_last_use_adds_a_query_once_in_five_minutes(ci):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            ci.get("/whoami")
        return sum(Token._meta.db_table in query["sql"] for query in captured)

    assert [queries(), queries()] == [2, 1]
    Token.objects.update(last_used_at=timezone.now() - timedelta(minutes=5))
    assert [queries(), queries()] == [2, 1]


def test_reactivating_brings_back_neither_a_sign_in_nor_a_token(viewer):
    vera = User.objects.get()
    laptop = Caller(create_token(SERVER, "laptop", vera).secret)
    set_active(SERVER, vera, False)
    with pytest.raises(InvalidRequestError, match="deactivated"):
        create_token(SERVER, "another", vera)
    set_active(SERVER, vera, True)
    assert (viewer.open("/").status, laptop.get("/whoami").status_code) == (302, 401)
