from infraledger.records.values import ValueChange
from ledger.log.checkpoint_signer import CheckpointSigner
from tests.support.bundles import verified
from tests.support.tampering import sql
from tests.support.values import OPENED, VALUES_ON, read_values, record_with_values

LEAK = "hunter2-leaked"
LEAKED = ValueChange("aws_instance.web", "tags.Note", None, f"Use {LEAK} or zoë")


def test_a_text_that_only_values_hold_is_masked_there_and_in_later_ones(ledger, ci, auditor, admins):
    ledger.rules(VALUES_ON)
    run = record_with_values(ci, [OPENED, LEAKED])
    redaction = admins.redact(LEAK)
    masked = f"Use {redaction['pseudonym']} or zoë"
    [previewed] = redaction["entries"]
    assert (previewed["run"], previewed["places"][0]["reads"]) == (run["id"], masked)
    later = record_with_values(ci, [LEAKED])
    assert [read_values(auditor, sent)["results"][-1]["after"] for sent in (run, later)] == [masked, masked]
    assert read_values(auditor, run)["results"][0] == OPENED.document()
    admins.redact("ZOË")
    assert admins.tables_holding(LEAK) | admins.tables_holding("zoë") | admins.tables_holding("u00eb") == set()
    export = auditor.make("/exports", {"format": "bundle"})
    assert verified(auditor.get(f"/exports/{export['id']}/file").getvalue(), CheckpointSigner().key).failures == []


def test_values_that_arrive_after_the_proposal_are_masked_with_the_log(ledger, ci, admins):
    ledger.rules(VALUES_ON)
    ci.record(intent=LEAK)
    proposed = admins.propose(LEAK)
    record_with_values(ci, [LEAKED._replace(address=f'aws_instance.web["{LEAK}"]')])
    admins.second.make(f"/redactions/{proposed['id']}/confirm")
    assert admins.tables_holding(LEAK) == set()


def test_a_redaction_does_not_give_edited_values_a_new_hash(ledger, ci, admins):
    ledger.rules(VALUES_ON)
    record_with_values(ci, [OPENED, LEAKED])
    sql("DELETE FROM ledger_resourcevalues WHERE position = 0")
    assert "Purge them first" in admins.second.refusal(f"/redactions/{admins.propose(LEAK)['id']}/confirm")[1]
