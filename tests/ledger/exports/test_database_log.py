import io
import zipfile
from datetime import timedelta

from django.utils import timezone

from ledger.log.checkpoint_signer import read_keyring
from tests.support.bundles import verified


def test_an_export_reads_old_bodies_only_where_the_index_leads_to_them(ledger, ci, exporter, monkeypatch):
    monkeypatch.setattr("infraledger.audit.history_window.WINDOW", timedelta())
    monkeypatch.setattr("infraledger.audit.history_window._LAST_BEFORE", 1)
    ledger.rules("[environments.prod]")
    ci.record(phase="plan", intent="Never applied")
    ci.record(phase="plan", plan={"hash": "sha256:" + "a" * 64, "changes": []}, intent="Planned long before")
    ci.record(phase="plan")
    since = timezone.now().isoformat()
    ci.record(plan={"hash": "sha256:" + "a" * 64})

    bundles = [
        exporter.file(exporter.ask(format="bundle", since=since, whole_history=whole)) for whole in (False, True)
    ]
    outcomes = [verified(bundle, read_keyring().signer.verifier) for bundle in bundles]
    assert [(outcome.failures, outcome.omitted) for outcome in outcomes] == [([], 1), ([], 0)]
    windowed, whole = (zipfile.ZipFile(io.BytesIO(bundle)) for bundle in bundles)
    assert windowed.read("reports/population.csv") == whole.read("reports/population.csv")
    assert b"Planned long before" in windowed.read("reports/population.csv")
    assert [b"Never applied" in bundle.read("log/bodies.jsonl") for bundle in (windowed, whole)] == [False, True]
