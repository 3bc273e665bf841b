import json
import subprocess
import sys

import pytest

from infraledger.controls import assessment
from infraledger.controls.registry import CHANGE_CONTROLS, ChangeControl
from infraledger.records.verdicts import Control, Finding
from ledger.integrity import actions as integrity_actions
from ledger.integrity.actions import open_ledger
from ledger.integrity.check import check_integrity
from ledger.integrity.rebuild import rebuild
from ledger.log.entries import entries_from
from ledger.projections import registry as projected
from tests.support import records
from tests.support.server import TIMEOUT

RELEASED = assessment.CONTROLS_VERSION


@pytest.fixture
def upgrade(monkeypatch):
    """Installs a version whose controls also object to every apply of the stack `dns`."""

    def stricter(apply):
        if apply.evidence.merged_record.stack == "dns":
            yield Finding(Control.FREEZE, "A new control objects.")

    def install():
        monkeypatch.setattr(assessment, "CONTROLS_VERSION", RELEASED + 1)
        added = ChangeControl(Control.FREEZE, stricter, at_gate=False)
        monkeypatch.setattr(assessment, "CHANGE_CONTROLS", (*CHANGE_CONTROLS, added))

    return install


@pytest.fixture
def applies(ledger, ci):
    ledger.rules("[environments.prod]\napprovals = 0")
    assert ci.gate(key="gated", stack="dns")["allowed"]
    return [ci.record(key="gated", stack="dns"), ci.record(stack="dns"), ci.record()]


def logged(kind):
    return [json.loads(entry.body)["record"] for entry in entries_from(0) if json.loads(entry.envelope)["kind"] == kind]


ONE_ENTRY = [{"from_version": RELEASED, "to_version": RELEASED + 1, "verdicts_changed": 2}]


def test_upgrade_judges_again_says_so_once_and_alerts_nobody(ops, applies, upgrade, auditor, ci, monkeypatch):
    for kind in ("violation", "finding"):
        ops.wants(kind)
    applies += [ci.record(stack="dns")]
    assert ops.hears() == []
    answered = logged("gate")
    upgrade()
    monkeypatch.setattr(projected, "VERSION", projected.VERSION + 1)
    open_ledger(), open_ledger()
    assert [auditor.run(run)["verdict"] for run in applies] == ["violation", "violation", "compliant", "violation"]
    assert logged("upgrade") == [ONE_ENTRY[0] | {"verdicts_changed": 3}]
    assert logged("gate") == answered
    assert ops.hears() == []
    rebuild()
    ci.record()
    assert (ops.hears(), check_integrity().runs) == ([], 5)
    ci.record(stack="dns")
    assert [alert["count"] for alert in ops.hears()] == [1, 1]
    export = auditor.make("/exports", {"format": "csv", "report": "administration"})
    assert b"verdicts_changed: 3" in auditor.get(f"/exports/{export['id']}/file").getvalue()


def test_start_that_dies_after_the_rebuild_leaves_the_count_to_the_next(applies, upgrade):
    upgrade()
    integrity_actions.upgrade_projections(lambda *_: None)
    rebuild()
    open_ledger()
    assert logged("upgrade") == ONE_ENTRY


def test_new_ledger_and_new_projections_alone_write_no_entry(upgrade, request, monkeypatch):
    upgrade()
    request.getfixturevalue("ledger")
    monkeypatch.setattr(projected, "VERSION", projected.VERSION + 1)
    open_ledger()
    assert logged("upgrade") == []


UPGRADED_SERVER = """
import sys
from infraledger.controls import assessment
from infraledger_server.main import main
assessment.CONTROLS_VERSION += 1
sys.exit(main(sys.argv[1:]))
"""


def test_servers_that_start_at_once_write_one_entry(private_server):
    server = private_server
    server.request("/api/v1/runs", server.token("ci"), records.run())
    command = [sys.executable, "-c", UPGRADED_SERVER, "--data-dir", server.data_dir, "token", "create"]
    starts = [subprocess.Popen([*command, f"ci{number}"], stdout=subprocess.DEVNULL) for number in range(3)]
    assert [start.wait(TIMEOUT) for start in starts] == [0, 0, 0]
    with server.connection() as database:
        kinds = [json.loads(bytes(row[0]))["kind"] for row in database.execute("SELECT envelope FROM log_entry")]
    assert kinds.count("upgrade") == 1
