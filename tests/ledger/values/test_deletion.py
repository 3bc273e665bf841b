"""Purges, expiry, and edits that somebody makes in the database."""

import io
import zipfile
from datetime import timedelta

import pytest
from django.utils import timezone

from ledger.integrity.check import check_integrity
from ledger.integrity.rebuild import rebuild
from ledger.log.checkpoint_signer import CheckpointSigner
from ledger.log.errors import LogCorruptError
from ledger.values.expiry import expire_values
from tests.support import records
from tests.support.bundles import verified
from tests.support.tampering import sql, tables_holding
from tests.support.values import OPENED, VALUES_ON, purge, read_values, record_with_values

PLAN = records.plan("plan", records.change(OPENED.address))


@pytest.fixture
def admin(ledger):
    return ledger.person("uma", "admin")


def verified_bundle(auditor):
    """All of its files, as one text."""
    check_integrity()
    export = auditor.make("/exports", {"format": "bundle"})
    bundle = auditor.get(f"/exports/{export['id']}/file").getvalue()
    assert verified(bundle, CheckpointSigner().key).failures == []
    with zipfile.ZipFile(io.BytesIO(bundle)) as files:
        return b"".join(map(files.read, files.namelist())).decode(errors="replace")


def test_a_purge_deletes_every_copy_of_the_plans_values_and_moves_no_verdict(ledger, ci, auditor, admin):
    ledger.rules(VALUES_ON + "approvals = 1")
    plan, apply = (record_with_values(ci, [OPENED], plan=PLAN, phase=phase) for phase in ("plan", "apply"))
    other = record_with_values(ci, [OPENED._replace(before=["10.1.0.0/16"])])
    before = auditor.search("")
    assert "10.0.0.0/8" not in verified_bundle(auditor)

    purged = purge(admin, plan)
    assert (purged.status_code, tables_holding("10.0.0.0/8")) == (200, set())
    assert [read_values(auditor, run)["state"] for run in (plan, apply, other)] == ["purged", "purged", "stored"]
    assert purge(admin, apply).json()["index"] == purged.json()["index"]
    rebuild()
    assert "reason: A secret was not marked" in verified_bundle(auditor)
    assert (auditor.search(""), auditor.run(apply)["verdict"]) == (before, "violation")

    retry = ci.record(plan=PLAN)
    assert "send_values" not in retry
    assert "purged" in ci.refusal(f"/runs/{retry['id']}/values", {"values": [OPENED.document()]})[1]


def test_a_purge_needs_a_reason_values_and_the_target_in_scope(ledger, ci, admin):
    ledger.rules(VALUES_ON)
    run = record_with_values(ci, [OPENED])
    assert "“reason” is required" in purge(admin, run, " ").json()["detail"]
    assert purge(admin, ci.record()).status_code == 404
    assert purge(ledger.person("dev", "admin", environment="dev"), run).status_code == 403
    assert admin.client.delete(f"/api/v1/runs/{run['id']}/values?reason=Leaked").status_code == 200


def test_values_that_only_the_gate_was_sent_can_be_purged(ledger, ci, admin):
    ledger.rules(VALUES_ON + "approvals = 1")
    refused = ci.gate(plan=PLAN)
    ci.make(f"/runs/{refused['id']}/values", {"values": [OPENED.document()]})
    assert (purge(admin, refused).status_code, tables_holding("10.0.0.0/8")) == (200, set())


def test_values_expire_under_the_rules_in_force(clock, ledger, ci, auditor):
    ledger.rules(VALUES_ON)
    old, kept = (record_with_values(ci, [OPENED], stack=stack) for stack in ("network", "dns"))
    clock.set(days=-29)
    recent = record_with_values(ci, [OPENED])
    clock.set()
    expire_values(timezone.now())
    assert read_values(auditor, old)["state"] == "stored"

    ledger.rules(VALUES_ON + '[environments.prod.stacks.network]\nkeep_values = "30d"')
    before = auditor.search("")
    expire_values(timezone.now())
    assert [read_values(auditor, run)["state"] for run in (old, recent, kept)] == ["expired", "stored", "stored"]
    verified_bundle(auditor)
    assert auditor.search("") == before

    clock.set(days=36)
    expire_values(timezone.now() + timedelta(days=36))
    assert read_values(auditor, kept)["state"] == "expired"


EDIT = "SET document = convert_to(replace(convert_from(document, 'UTF8'), '0.0.0.0/0', '10.0.0.0/9'), 'UTF8')"


@pytest.mark.parametrize(
    ("statement", "state"),
    [
        (f"UPDATE ledger_resourcevalues {EDIT}", "altered"),
        ("DELETE FROM ledger_resourcevalues WHERE position = 1", "altered"),
        ("UPDATE ledger_runvalues SET deleted_by = 1", "altered"),
        ("UPDATE ledger_runvalues SET received_at = '2000-01-01'", "stored"),
        ("UPDATE ledger_runvalues SET terms = '{}'", "stored"),
        ("UPDATE ledger_resourcevalues SET resource = 1", "stored"),
        ("DELETE FROM ledger_runvalues", "not-recorded"),
    ],
)
def test_an_edit_is_noticed_and_never_shown_and_a_purge_clears_it(ledger, ci, auditor, admin, statement, state):
    ledger.rules(VALUES_ON)
    run = record_with_values(ci, [OPENED, OPENED._replace(address="aws_security_group.web")])
    sql(statement)
    read = read_values(auditor, run)
    assert (read["state"], bool(read["results"])) == (state, state == "stored")
    with pytest.raises(LogCorruptError, match=f"The values of the run {run['id']}"):
        check_integrity()
    assert purge(admin, run).status_code == 200
    check_integrity()


def test_values_that_are_moved_to_another_run_are_not_shown_there(ledger, ci, auditor):
    ledger.rules(VALUES_ON)
    record_with_values(ci, [OPENED])
    other = ci.record()
    sql("UPDATE ledger_runvalues SET run = %s", other["id"])
    assert read_values(auditor, other) == {"results": [], "state": "altered", "cut": False}
