import pytest

from infraledger.protocol.checkpoints import Receipt
from infraledger.records.ids import target_id
from ledger.log.checkpoint_signer import CheckpointSigner
from ledger.log.keyring import DigestKey
from tests.support import records
from tests.support.records import change, failure, sha, waiver

BEGAN = "2026-03-02T10:00:00Z"


def leaves(value):
    if isinstance(value, dict | list):
        return [leaf for item in (value.values() if isinstance(value, dict) else value) for leaf in leaves(item)]
    return [str(value)]


def test_every_value_of_a_whole_record_is_on_its_page(ci, viewer):
    record = records.complete_run()
    shown = viewer.open_run(ci.record(**record))
    plan = record["plan"]
    plan["changes_hash"] = DigestKey().keyed(target_id("network", "prod"), "changes", plan["changes_hash"])
    [replaced] = plan["changes"]
    replaced["digest"] = DigestKey().keyed(target_id("network", "prod"), replaced["address"], replaced["digest"])
    spelled = [leaf.replace("T", " ").replace("Z", " UTC") if leaf.endswith("Z") else leaf for leaf in leaves(record)]
    assert [leaf for leaf in spelled if leaf not in shown.text and leaf not in shown.html] == []
    assert "152.40 (+32.40)" in shown.text


def test_page_leads_with_verdict_findings_and_intent(ci, viewer):
    lead = viewer.open_run(ci.record(intent="More room", policy_results=[failure()])).part("findings")
    assert lead.startswith(
        "Violation It broke a rule: it has a finding that no exception covers. "
        "policy-failed Policy “no-public-ip” (conftest) failed on aws_subnet.app."
    )
    assert lead.endswith("Intent More room")


def test_least_record_shows_nothing_as_zero_or_as_a_pass(ci, viewer):
    shown = viewer.open_run(ci.record())
    assert (
        shown.part("changes")
        == "Changes Planned not recorded Applied not recorded The list of changes is not recorded."
    )
    assert "Policy results are not recorded." in shown.text
    assert "This is not a pass." in shown.part("findings")
    assert "None" not in shown.text


def test_serial_of_zero_is_a_value(ci, viewer):
    assert "Serial before 0 Serial after not recorded" in viewer.open_run(ci.record(state={"serial_before": 0})).text


def test_destructive_changes_come_first_each_with_its_outcome(ci, viewer):
    changes = [
        change("output.url", "create"),
        change("a.new", "move", previous_address="a.old"),
        change("a.db", "replace", attributes=["size", "zone"], forces_replacement=["zone"], not_compared=["password"]),
    ]
    outcomes = [{"address": "a.db", "outcome": "failed"}, {"address": "a.other", "outcome": "not_started"}]
    shown = viewer.open_run(ci.record(status="failed", plan={"changes": changes}, result={"changes": outcomes}))
    assert shown.rows("changes") == [
        "replace a.db zone forces replacement size not compared: password failed",
        "move a.new moved from a.old not recorded",
        "not recorded a.other not recorded not started",
        "create output.url not recorded",
    ]


@pytest.mark.parametrize(
    ("fields", "sentence"),
    [
        ({"plan": {"changes": []}}, "The plan changes nothing."),
        ({"plan": {"changes": [change()], "cut": True}}, "This list is incomplete."),
        ({"plan": {"volatile": ["aws_ami.id"]}}, "ignored when plans are compared: aws_ami.id"),
        ({"phase": "drift", "plan": {"drift": []}}, "None was found."),
        ({"phase": "drift"}, "Drift is not recorded."),
        ({"result": {"errors": ["Quota exceeded"]}}, "Errors 1 Quota exceeded"),
        ({"reader_warnings": ["Newer format"]}, "Newer format"),
        ({"plan": {"changes": [change(colour=["red"])]}}, '/plan/changes/0/colour ["red"]'),
        ({"labels": {"items": "3"}}, "items=3"),
        ({"rollback_of": "../x"}, "Rolls back ../x No run in the ledger has this id."),
    ],
)
def test_page_says(ci, viewer, fields, sentence):
    assert sentence in viewer.open_run(ci.record(**fields)).text


def test_long_list_of_changes_is_paged_and_can_be_searched(ci, viewer):
    changes = [change(f"a.b[{number}]") for number in range(1999)] + [change("a.last", "delete")]
    run = ci.record(plan={"changes": changes})
    first = viewer.open_run(run)
    assert (len(first.rows("changes")), first.rows("changes")[0].split()[:2]) == (100, ["delete", "a.last"])
    assert first.links("Next") == ["?changes=2#changes"]
    assert "1,901–2,000 of 2,000" in viewer.open_run(run, changes=20).text
    assert [row.split()[1] for row in viewer.open_run(run, find="B[1234]").rows("changes")] == ["a.b[1234]"]


def test_long_address_is_shown_whole_and_its_link_finds_the_run(ci, viewer):
    address = "aws_s3_object." + "x" * 5000
    [link] = viewer.open_run(ci.record(plan={"changes": [change(address)]})).links(address)
    assert len(link) < 1000
    assert len(viewer.open(link).rows("history")) == 1


def test_approval_after_the_apply_began_is_late_and_one_with_no_time_untimed(ci, viewer):
    approvals = [
        {"approver": "ann", "at": "2026-03-02T09:00:00Z"},
        {"approver": "ben", "at": "2026-03-02T10:00:01Z"},
        {"approver": "cat"},
    ]
    rows = viewer.open_run(ci.record(started_at=BEGAN, approvals=approvals)).rows("approvals")
    timing = {row.split()[1]: (" late " in row, " untimed " in row) for row in rows}
    assert timing == {"ann": (False, False), "ben": (True, False), "cat": (False, True)}


def test_policy_failures_come_first_with_where_each_came_from(ci, viewer):
    code = {"commit": records.commit("a"), "repository": "github.com/acme/infra"}
    same = {"changes_hash": sha("changes"), "digest_scheme": "v1"}
    used = {"hash": sha("used"), **same}
    lent = {"engine": "checkov", "policy": "lent", "outcome": "warn"}
    ci.record(phase="plan", plan={"hash": sha("earlier"), **same}, policy_results=[lent], **code)
    ci.record(phase="plan", plan=used, policy_results=[{"engine": "opa", "outcome": "pass", "count": 3}], **code)
    apply = ci.record(plan=used, policy_results=[{"engine": "trivy", "outcome": "pass", "count": 0}], **code)
    ci.attach(plan_hash=sha("used"), policy_results=[failure()])
    assert [
        row.partition(" reported by a pipeline (log entry ")[0] for row in viewer.open_run(apply).rows("policies")
    ] == [
        "fail no-public-ip aws_subnet.app conftest an attachment",
        "evaluated nothing No policy was evaluated. That is not a pass. trivy this run",
        "warn lent checkov an earlier plan",
        "pass 3 unnamed results opa its plan",
    ]


def test_waiver_that_does_not_count_says_why(ci, viewer):
    run = ci.record(actor="carol", waivers=[waiver(granted_by="carol")])
    assert "does not count because carol is an author of the change" in viewer.open_run(run).part("waivers")


def test_waiver_attached_later_is_in_time_for_a_plan_but_not_for_an_apply_that_has_begun(ci, viewer):
    plan, apply = (ci.record(phase=phase, started_at=BEGAN, plan={"hash": sha("p")}) for phase in ("plan", "apply"))
    ci.attach(plan_hash=sha("p"), waivers=[waiver()])
    assert "does not count" not in viewer.open_run(plan).part("waivers")
    assert "after the apply began" in viewer.open_run(apply).part("waivers")


def test_plan_apply_and_rollback_link_to_each_other(ci, viewer):
    plan, apply = (ci.record(phase=phase, plan={"hash": sha("p")}) for phase in ("plan", "apply"))
    rollback = ci.record(rollback_of=apply["id"][:8])
    for run, phase, other in [(plan, "apply", apply), (apply, "plan", plan), (rollback, "apply", apply)]:
        assert viewer.open_run(run).links(f"{phase} {other['id'][:8]} in prod") == [f"/runs/{other['id']}"]


def test_superseded_ending_stays_visible(ci, viewer):
    ci.record(key="k", status="failed", finished_at=BEGAN)
    run = ci.record(key="k", finished_at="2026-03-02T11:00:00Z")
    first, second = viewer.open_run(run).rows("entries")
    assert "This run, failed superseded" in first
    assert "This run, succeeded ci reported by a pipeline" in second


def test_receipt_verifies_and_is_given_only_for_the_entries_behind_the_run(ci, viewer):
    run, other = ci.record(), ci.record()
    [link] = viewer.open_run(run).links("Receipt")
    envelope, _ = Receipt.read(viewer.open(link).html).verify(CheckpointSigner().key)
    assert envelope.subject == run["id"]
    assert [viewer.open(f"/runs/{run['id']}/receipts/{index}").status for index in (0, other["index"])] == [404, 404]


def test_an_incident_can_be_opened_from_a_run_whose_stack_holds_a_lone_surrogate(ci, admin):
    assert "stack=a%EF%BF%BD" in admin.open_run(ci.record(stack="a\ud800")).html


def test_text_from_a_record_stays_text(ci, viewer):
    text = "<script>a\x00b\ud800c\u202ed"
    fields = ("stack", "actor", "intent", "ticket", "ref", "rollback_of", text)
    run = ci.record(
        **dict.fromkeys(fields, text),
        labels={text: text},
        plan={"changes": [change(text, text, attributes=[text])]},
        approvals=[{"approver": text}],
        policy_results=[failure(text, message=text)],
    )
    assert "Intent <script>a\\u0000b\\ud800c\\u202ed" in viewer.open_run(run).text
    for shown in (viewer.open_run(run), viewer.open("/"), viewer.open("/", q="a\x00b <script>")):
        assert shown.status == 200
        assert not any(raw in shown.html for raw in ("<script>", "\x00", "\u202e"))


@pytest.mark.parametrize(
    ("url", "is_link"),
    [("https://ci.example/1", True), ("javascript:alert(1)", False), ("//ci.example", False), ("http://[", False)],
)
def test_only_addresses_on_the_web_are_links(ci, viewer, url, is_link):
    run = ci.record(ticket=url, pipeline={"url": url}, pull_requests=[{"number": 1, "url": url}])
    assert viewer.open_run(run).html.count(f'href="{url}"') == (4 if is_link else 0)
