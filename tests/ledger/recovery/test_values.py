from django.utils import timezone

from ledger.integrity.check import check_integrity
from ledger.recovery.actions import recover
from ledger.recovery.signed_checkpoints import ExternalCheckpoints
from ledger.values.expiry import expire_values
from tests.support.tampering import tables_holding
from tests.support.values import OPENED, VALUES_ON, purge, read_values, record_with_values


def test_lost_purges_and_redactions_take_effect_again_and_lost_values_are_logged(ledger, disaster, ci, auditor):
    ledger.rules(VALUES_ON)
    first, second = ledger.person("uma", "admin"), ledger.person("vik", "admin")
    purged, _ = (record_with_values(ci, [OPENED._replace(after=text)]) for text in ("canary-1", "canary-2"))
    with disaster.losing():
        purge(first, purged)
        second.make(f"/redactions/{first.make('/redactions', {'text': 'canary-2', 'reason': 'Leak'})['id']}/confirm")
        lost = record_with_values(ci, [OPENED])
        pages = disaster.pages()
    recover([pages], ExternalCheckpoints())
    assert (tables_holding("canary-"), read_values(auditor, lost)["state"]) == (set(), "not-recorded")
    check_integrity()
    expire_values(timezone.now())
    assert "Lost in a restore" in auditor.get("/log/entries", start=check_integrity().entries - 1).text
