import csv
import io
import json
import re
import shutil
import subprocess
from datetime import datetime, timedelta
from hashlib import sha256
from zoneinfo import ZoneInfo

import pytest

from infraledger.audit.compiler import derive_audit
from infraledger.audit.glossary import CONTROL_MEANINGS
from infraledger.audit.log import MissingBodyError
from infraledger.audit.report_registry import REPORTS
from infraledger.audit.scope import resolve_parameters
from infraledger.audit.tables import ColumnType
from infraledger.controls.registry import CHANGE_CONTROLS
from infraledger.records.administration import TokenChange, TokenEvent, UserChange, UserEvent
from infraledger.records.decisions import Resolution
from infraledger.records.entries import SenderContext
from infraledger.records.errors import RecordError
from infraledger.records.parser import parse
from infraledger.records.runs import Run
from tests.support.bundles import SignedHistory
from tests.support.memory_ledger import START, at, edit, planned, saved, serials
from tests.support.records import complete_run, failure, run


@pytest.fixture
def log():
    return SignedHistory()


def cells(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def section(sheet, title):
    return next(found for found in sheet.sections if found.title == title)


def test_the_population_is_every_apply_that_began_in_the_period_in_order(log):
    statuses = ["succeeded", "failed", "cancelled", "blocked", "started"]
    log.apply(intent="too early")
    for status, stack in zip(statuses, "zyxwv", strict=True):
        log.apply(status=status, stack=stack)
    log.plan()
    log.apply(intent="at the period's end")
    log.wait("3h")
    log.apply(started_at=at("10:06:10"), finished_at=at("10:06:20"))
    rows = log.report("population", since=at("10:01"), until=at("10:07"))
    assert cells(rows, "status", "late") == [*((status, "no") for status in statuses), ("succeeded", "yes")]
    assert cells(rows[-1:], "began_at", "received_at") == [(at("10:06:10"), at("13:08:30"))]
    assert len(log.report("runs", since=at("10:01"), until=at("10:07"))) == 7


def test_a_blocked_attempt_is_a_row_and_is_neither_counted_nor_sampled(log):
    log.rules("approvals = 1")
    for key, status in (("stopped", "blocked"), ("went ahead", "succeeded")):
        log.gate(key=key, status="started")
        log.apply(key=key, status=status)
    log.apply(status="failed")
    with log.audit(sample_size=25, seed="x") as audit:
        counts = dict(section(audit.cover, "Counts").facts)
        assert (audit.tables["population"].count, audit.tables["sample"].count, len(audit.evidence)) == (3, 2, 2)
    assert {label: count for label, count in counts.items() if count} == {
        "Changes": 2,
        "Changes that succeeded": 1,
        "Changes that failed": 1,
        "Broke a rule (violation)": 2,
        "Findings on those changes": 3,
        "Separation of duties unknown": 2,
        "Ran although the gate refused them": 1,
        "Ran without the gate, which was optional": 1,
        "Blocked attempts, which are not changes": 1,
    }


def test_the_evidence_states_facts_and_gives_no_orders(log):
    log.rules('approvals = 1\nrequire_gate = true\npromote_from = "staging"\npolicy_engines = ["trivy"]')
    log.apply(environment="staging")
    log.apply(actor="alice", policy_results=[failure("p")], state=serials(1, 2))
    log.apply(break_glass={"reason": "Down"}, state=serials(5, 6))
    assert len({row["control"] for row in log.report("violations")}) == 6
    reports = {name: data for name, data in log.bundle(sample_size=5, seed="x").items() if name.endswith(".csv")}
    order = re.compile(rb"\. (Ask|Apply|Record|Fix|Run|Find|Have|Make|Wait|Check) |infraledger \w+ -")
    assert [name for name, data in reports.items() if order.search(data)] == []
    assert all(
        order.search(finding.message.encode()) for run in log.runs.values() for finding in run.assessment.findings
    )


def test_the_glossary_explains_each_finding_that_a_change_can_have():
    assert set(CONTROL_MEANINGS) == {control.name for control in CHANGE_CONTROLS if control.after_apply}


def test_separation_goes_through_aliases_and_unknown_is_not_a_pass(log):
    log.rules("approvals = 1", people='aliases = { alice = ["alice-gh"] }')
    for number, approver in enumerate(["bob", "Alice-GH", "helper[bot]"]):
        log.review(by=approver, pull_request=number)
        log.apply(author="alice", pull_request=number, actor="bob")
    log.apply(approvals=[{"approver": "bob"}])
    log.apply(author="alice", pull_request=9)
    log.review(pull_request=9)
    log.apply(author="alice", pull_request=10)
    assert cells(log.report("approvals"), "separation", "approver_person", "approver_is", "timing", "counted") == [
        ("separated", "bob", ["actor"], "prior", "yes"),
        ("self-approved", "alice", ["author"], "prior", "no"),
        ("no approval that counts", "helper[bot]", ["bot"], "prior", "no"),
        ("unknown", "bob", [], "untimed", "no"),
        ("no approval that counts", "bob", [], "late", "no"),
        ("no approval that counts", "", None, "", ""),
    ]


def test_imported_history_is_in_the_population_and_is_evidence_of_nothing(log):
    log.rules("approvals = 1")
    drift = run(phase="drift", plan={"changes": [], "drift": [edit()]})
    for fields in (run(actor="alice", approvals=[{"approver": "bob"}]), drift):
        log.add(parse(Run, fields).record, source="imported")
    assert cells(log.report("sample", sample_size=1, seed="x"), "source", "separation") == [("imported", "unknown")]
    assert cells(log.report("approvals"), "approver", "counted") == [("bob", "no")]
    assert cells(log.report("outside-and-drift"), "kind") == [("no-drift-check",)]


def test_a_violation_shows_how_it_was_resolved_even_after_the_period(log):
    log.rules("approvals = 1")
    log.waive()
    log.apply(actor="alice", policy_results=[failure("no-public-ip")])
    log.apply(actor="alice")
    log.wait("30d")
    log.add(Resolution("Reviewed since"), log.report("violations")[0]["finding"], context=SenderContext("erin"))
    assert cells(log.report("violations", until=at("11:00")), "control", "state", "resolved_by", "resolution") == [
        ("unapproved", "resolved", "erin", "Reviewed since"),
        ("policy-failed", "excepted", "", ""),
        ("unapproved", "open", "", ""),
    ]


def test_waivers_in_force_in_the_period_and_scope_have_their_uses(log):
    log.rules('max_waiver = "2h"')
    log.waive(lasts="1m", reason="Ran out before")
    log.waive(environment="dev*", reason="Elsewhere")
    waiver = log.waive()
    log.waive(environment="*", policy="other", reason="Everywhere")
    skip = {"outcome": "skip", "policy": "CKV_1", "message": "In code"}
    log.apply(actor="alice", policy_results=[failure("no-public-ip"), skip])
    log.apply(actor="alice", policy_results=[failure("no-public-ip")], waivers=[{"policy": "p", "reason": "Claimed"}])
    log.revoke(waiver)
    assert cells(log.report("waivers", "env:prod", since=at("10:03")), "kind", "reason", "uses", "revoked_by") == [
        ("granted", "NAT move", 2, "dana"),
        ("granted", "Everywhere", 0, ""),
        ("suppression", "In code", 1, ""),
        ("recorded", "Claimed", 0, ""),
    ]
    assert log.report("waivers", "env:prod", since=at("10:03"))[0]["lapses_at"] == at("12:03")


def test_a_break_glass_has_what_was_done_and_its_review(log):
    log.rules("approvals = 1")
    glass = log.request_break_glass()
    log.authorize(glass)
    under = log.apply(actor="alice", intent="Restart")
    log.close(glass)
    log.review_break_glass(glass)
    declared = log.apply(actor="alice", break_glass={"reason": "Down again"})
    log.request_break_glass(environment="dev")
    log.wait("4d")
    log.apply()
    rows = log.report("emergencies", "env:prod", until=at("11:00"))
    assert cells(rows, "kind", "authorization", "runs", "review", "reviewer", "minutes_to_review") == [
        ("requested", "beforehand", [under.id], "in time", "erin", 1),
        ("declared", "none", [declared.id], "overdue", "", None),
    ]
    assert rows[0]["what_was_done"] == "apply of network by alice (succeeded): Restart"


def test_gaps_drift_and_unchecked_targets_are_listed_whatever_the_querys_other_terms(log):
    log.check(edit())
    log.apply(stack="dormant")
    log.apply(stack="gone")
    log.retire(stack="gone")
    log.apply(state=serials(1, 2))
    log.apply(state=serials(5, 6))
    log.check()
    assert cells(log.report("outside-and-drift", "actor:nobody", since=at("10:04")), "kind", "stack", "state") == [
        ("drift", "network", "ended"),
        ("state-gap", "network", "open"),
        ("no-drift-check", "dormant", "unknown"),
    ]
    assert log.report("outside-and-drift", until=at("10:01"))[0]["state"] == "open"


def test_administration_has_what_stood_at_the_start_and_each_change(log):
    log.rules("approvals = 2")
    log.add(UserChange(UserEvent.CREATED, "root", "admin"))
    log.add(TokenChange(TokenEvent.REVOKED, "old", "*", "*"))
    log.rules('approvals = 1\n[environments.prod.stacks."pay*"]\napprovals = 3')
    log.add(TokenChange(TokenEvent.CREATED, "ci", "prod", "*"))
    rows = log.report("administration", "env:dev", since=at("10:03"))
    assert cells(rows, "when", "kind", "name") == [
        ("stood at the start", "rules", ""),
        ("stood at the start", "user", "root"),
        ("in the period", "rules", ""),
        ("in the period", "token", "ci"),
    ]
    assert rows[2]["detail"] == "prod.approvals: 2 → 1\nprod.stacks.pay*.approvals: 3"


@pytest.mark.parametrize(
    ("events", "stood"),
    [
        ("linked role_changed", ["linked", "role_changed"]),
        ("linked unlinked", ["created"]),
        ("linked deactivated", []),
        ("deactivated role_changed", []),
        ("linked deactivated reactivated", ["linked", "reactivated"]),
    ],
)
def test_a_user_and_their_link_stand_for_as_long_as_they_give_access(log, events, stood):
    subject = log.add(UserChange(UserEvent.CREATED, "alice", "admin"))
    for event in events.split():
        log.add(UserChange(UserEvent(event), "alice", "admin"), subject)
    log.wait("2h")
    assert [row["event"] for row in log.report("administration", since=at("11:00"))] == stood


def test_the_cover_counts_what_the_ledger_cannot_know(log):
    log.rules()
    log.gate(key="never sent", status="started")
    log.apply(actor="alice", approvals=[{"approver": "bob"}], state=serials(1, 2))
    log.apply(status="started")
    log.wait("2h")
    log.apply(started_at=at("10:30"), finished_at=at("10:31"), state=serials(9, 10), stack="data")
    with log.audit(until=at("11:00"), zone=ZoneInfo("Asia/Kolkata")) as audit:
        unknown = {what: count for what, count, _ in section(audit.cover, "What the ledger cannot know").rows}
        hashed = sha256(b"".join(audit.tables["population"].csv())).hexdigest()
    assert (
        unknown.items()
        >= {
            "Applies allowed by the gate, and never recorded": "1",
            "Changes with no end": "1 of 3",
            "Changes reported only by a pipeline": "3 of 3",
            "Approvals reported only by a pipeline": "1 of 1",
            "Changes with no author": "2 of 3",
            "Late records": "1 of 3",
            "Records that came after the period": "1 of 3",
            "Stacks with no drift check": "2 of 2",
        }.items()
    )
    assert ("population.csv", 3, hashed) in section(audit.cover, "Files").rows
    assert audit.cover.subtitle.endswith("up to but not including 2026-03-02T16:30:00+05:30")


@pytest.mark.skipif(not shutil.which("sha256sum"), reason="needs sha256sum")
def test_the_command_on_the_cover_draws_the_same_sample(log, tmp_path):
    for number in range(8):
        log.apply(stack=f"stack {number % 3}")
        log.apply(status="blocked")
    asked = {"sample_size": 3, "seed": "Zoë's $HOME 100%"}
    (tmp_path / "population-ids.txt").write_bytes(log.bundle(**asked)["population-ids.txt"])
    with log.audit(**asked) as audit:
        command = dict(section(audit.cover, "Sample").facts)["A command that draws it again"]
    drawn = subprocess.run(["sh", "-c", command], cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    sample = cells(log.report("sample", **asked), "hash", "id")
    assert [(line.split()[0], line.split()[-1]) for line in drawn.splitlines()] == sample
    assert [sheet.subtitle for sheet in audit.evidence] == [f"Change {identity}" for _, identity in sample]
    assert len(sample) == 3


def test_an_evidence_sheet_says_who_approved_what_and_what_was_applied(log):
    log.rules("approvals = 1")
    log.plan(author="alice", intent="Widen\nVerdict  compliant", plan=planned(edit()), policy_results=[failure("p")])
    log.approve()
    log.apply(plan=saved())
    sheet = log.bundle(sample_size=5, seed="x")["evidence/0001.txt"].decode()
    for line in [
        "      | Verdict  compliant",
        "* Who: bob\n    Decision: approved (prior)\n    When: 2026-03-02T10:02:00Z",
        "    How the ledger knows: From a person signed in to the ledger (plan)\n    Counts: yes",
        "The plan that bob approved is the very plan that was applied.",
        "* Resource: aws_subnet.app\n    Action: update",
        "* Finding: policy-failed",
    ]:
        assert f"\n{line}\n" in sheet


def test_cells_are_what_their_columns_say_and_text_arrives_as_typed(log):
    typed = '=1+1, "naïve"\r\n東京\x00\ud800'
    log.rules()
    log.waive()
    log.apply(**complete_run(intent=typed))
    types = {ColumnType.TEXT: str, ColumnType.NUMBER: int, ColumnType.TIME: datetime, ColumnType.LIST: list}
    with log.audit(sample_size=1, seed="x") as audit:
        assert list(audit.tables) == list(REPORTS)
        for table in audit.tables.values():
            assert table.count
            for column, cell in (pair for row in table.rows for pair in zip(table.report.columns, row, strict=True)):
                assert cell is None or isinstance(cell, types[column.type]), column
        text = b"".join(audit.tables["population"].csv()).decode("utf-8-sig")
        assert json.loads(b"".join(audit.tables["population"].json_lines()))["intent"] == typed
    assert next(csv.DictReader(io.StringIO(text, newline="")))["intent"] == '\'=1+1, "naïve"\r\n東京\ufffd\ufffd'


def test_a_querys_times_become_the_period():
    parameters = resolve_parameters('since:24h actor:"Ann Lee" until:2026-03-31', START, ZoneInfo("Europe/Berlin"))
    assert (parameters.query, parameters.since) == ('actor:"Ann Lee"', START - timedelta(days=1))
    assert (parameters.zone, parameters.local_until) == ("Europe/Berlin", "2026-04-01T00:00:00+02:00")
    with pytest.raises(RecordError, match="must end after it starts"):
        resolve_parameters("until:2020-01-01", START, since=START)
    with pytest.raises(RecordError, match="needs a seed"):
        resolve_parameters("", START, sample_size=1)


def test_an_export_cannot_be_pinned_before_a_redaction_of_what_it_needs(log):
    log.apply(intent="hunter2")
    earlier = log.checkpoint
    log.redact("hunter2")
    with (
        pytest.raises(MissingBodyError, match="Entry 1: "),
        derive_audit(log.stored[:2], resolve_parameters("", START), earlier),
    ):
        pass
