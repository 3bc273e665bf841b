import shutil

import pytest
from django.db import OperationalError, connection

from ledger.runs import history_views
from tests.support.tampering import replacing


def raising(error):
    def fail(*_):
        raise error

    return fail


@pytest.mark.parametrize(
    ("path", "status", "sentence"),
    [
        ("/nowhere", 404, "There is no page at this address."),
        ("/runs/0123456789", 404, "No run has the id “0123456789”."),
        ("/runs/%00", 404, "is not a run's id"),
        ("/settings/users", 403, "The role viewer may not manage users, tokens and rules."),
    ],
)
def test_refusal_is_a_page_that_names_the_cause(viewer, path, status, sentence):
    shown = viewer.open(path)
    assert (shown.status, sentence in shown.text, shown.links("History")) == (status, True, ["/"])


def test_unknown_host_is_told_the_setting_that_admits_it(client):
    response = client.get("/login", headers={"Host": "other.example"})
    assert (response.status_code, b"INFRALEDGER_PUBLIC_URL" in response.content) == (400, True)


@pytest.mark.parametrize(("path", "status"), [("/", 503), ("/login", 503), ("/runs.csv", 503), ("/nowhere", 404)])
def test_database_outage_is_never_a_500(viewer, path, status):
    with connection.execute_wrapper(raising(OperationalError("the server is shutting down"))):
        shown = viewer.open(path)
    assert (shown.status, "storage is busy or unavailable" in shown.text) == (status, status == 503)


def test_bug_gets_a_page_that_gives_nothing_away(viewer, monkeypatch):
    monkeypatch.setattr(history_views, "keyset_page", raising(ValueError("private")))
    viewer.client.raise_request_exception = False
    shown = viewer.open("/")
    assert (shown.status, "Something went wrong" in shown.text, "private" in shown.html) == (500, True, False)


def test_ledger_that_refuses_to_append_says_so_and_can_still_be_read(ci, admin, settings):
    run = ci.record()
    shutil.rmtree(settings.INFRALEDGER_KEY_DIR)
    assert "Read-only. The ledger appends nothing" in admin.open_run(run).text
    assert admin.submit("/settings/tokens", name="laptop", environment="*", stack="*").status == 503
    assert admin.open(f"/runs/{run['id']}/receipts/{run['index']}").status == 503


def test_empty_history_of_a_ledger_that_refuses_to_append_offers_no_token(admin, settings):
    shutil.rmtree(settings.INFRALEDGER_KEY_DIR)
    shown = admin.open("/")
    assert (shown.status, "Read-only." in shown.text, "ilt_" in shown.html) == (200, True, False)


def test_run_whose_entry_was_edited_is_not_shown(ci, viewer):
    run = ci.record(intent="Honest")
    replacing("log_body", "body", run["index"], "Honest", "Edited")
    shown = viewer.open(f"/runs/{run['id']}")
    assert (shown.status, f"Entry {run['index']}:" in shown.text, "Edited" in shown.text) == (503, True, False)
