"""A redaction does most of its work before it takes the log's lock, and entries arrive meanwhile."""

import pytest

from infraledger.records.ids import run_id
from infraledger.records.parser import parse
from infraledger.records.runs import Run
from ledger.accounts.principals import SERVER
from ledger.append import Draft, append_unsigned
from ledger.redaction import confirmation
from tests.support.records import run


@pytest.mark.parametrize(
    "step", [(confirmation.cleanup, "rewrite_projections"), (confirmation._Confirmation, "prepare")]
)
def test_a_record_that_arrives_during_a_redaction_is_redacted_too(admins, ci, auditor, monkeypatch, step):
    def and_then_a_record(*arguments):
        original(*arguments)
        append_unsigned([Draft(SERVER, late, run_id(late), late.stack, late.environment, "apply")])

    ci.record(intent="uses hunter2-secret")
    original, late = getattr(*step), parse(Run, run(key="late", actor="hunter2-secret")).record
    monkeypatch.setattr(*step, and_then_a_record)
    admins.redact("hunter2-secret")
    assert not admins.tables_holding("hunter2-secret")
    assert len(auditor.search("is:redacted")) == 2
