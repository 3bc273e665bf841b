import errno

import psycopg
import pytest
from django.db import OperationalError, connection
from django.test import Client

from ledger import append
from ledger.log.checkpoint_signer import LogDivergedError
from ledger.log.errors import full_disk
from ledger.projections.models import ProjectionState
from tests.support.records import run


def why_not():
    response = Client().get("/readyz")
    assert (response.status_code, Client().get("/healthz").status_code) == (503, 200)
    return response.json()["detail"]


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("SET LOCAL transaction_read_only = on", "read-only"),
        ("DELETE FROM django_migrations WHERE name = '0007_exports'", "lacks migrations"),
        ("INSERT INTO django_migrations VALUES (9999, 'ledger', '9999_later', now())", "A newer infraledger"),
        (f"UPDATE {ProjectionState._meta.db_table} SET version = 0", "another version's"),
    ],
)
def test_an_unusable_database_is_named(ledger, sql, cause):
    assert Client().get("/readyz").status_code == 200
    with connection.cursor() as cursor:
        cursor.execute(sql)
    assert cause in why_not()


def post_fails(ci, monkeypatch, error, cause=None):
    def fail(*_):
        raise error from cause

    monkeypatch.setattr(append, "write_entries", fail)
    assert ci.post("/runs", run()).status_code == 503


@pytest.mark.parametrize(
    "failure",
    [(OperationalError("could not extend file"), psycopg.errors.DiskFull()), (OSError(errno.ENOSPC, "full"),)],
)
def test_a_disk_that_a_post_found_full_shows(ci, monkeypatch, request, failure):
    request.addfinalizer(full_disk.clear)
    post_fails(ci, monkeypatch, OperationalError("some other outage"))
    assert Client().get("/readyz").status_code == 200
    post_fails(ci, monkeypatch, *failure)
    assert "full in the last 30 seconds" in why_not()


def test_the_cause_of_a_refusal_to_sign_is_logged(ci, monkeypatch, caplog):
    post_fails(ci, monkeypatch, LogDivergedError("It is an older copy."))
    assert "It is an older copy." in caplog.text
