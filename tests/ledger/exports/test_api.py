import hashlib
import json
import zipfile
from datetime import timedelta
from io import BytesIO

import pypdfium2
import pytest
from django.utils import timezone
from openpyxl import load_workbook

from ledger.accounts.principals import SERVER
from ledger.exports.models import ExportJob
from ledger.exports.storage import delete_orphaned_files, remove_expired_exports
from ledger.integrity.actions import rotate_key
from ledger.log.head import current_frontier
from tests.support.records import failure


def test_a_small_export_is_ready_at_once_and_matches_its_hash(ci, exporter):
    plan, apply = ci.record(phase="plan"), ci.record(intent="Café")
    ci.record(environment="dev")
    export = exporter.ask(query="env:prod")
    assert (export["state"], export["percent"], export["report"]) == ("ready", 100, "runs")
    assert hashlib.sha256(exporter.file(export)).hexdigest() == export["sha256"]
    assert {row["id"]: row["intent"] for row in exporter.rows(export)} == {plan["id"]: "", apply["id"]: "Café"}


def test_an_export_is_an_entry_that_says_who_asked_for_what(auditor, exporter):
    size = current_frontier().size
    export = exporter.ask(format="jsonl", report="Population", query="env:prod")
    (entry,) = auditor.get("/log/entries", start=export["index"]).json()["entries"]
    body = json.loads(entry["body"])
    assert (json.loads(entry["envelope"])["kind"], body["context"]["name"]) == ("export", "ada")
    assert (body["record"]["report"], body["record"]["checkpoint"]) == ("population", size)
    assert body["record"]["parameters"]["query"] == "env:prod"


@pytest.mark.parametrize("format", ["csv", "xlsx", "bundle"])
def test_the_same_request_at_the_same_checkpoint_gives_the_same_rows(ci, auditor, exporter, format):
    def contents(export):
        data = exporter.file(export)
        if format == "csv":
            return data
        archive = zipfile.ZipFile(BytesIO(data))
        return {name: archive.read(name) for name in archive.namelist() if name != "docProps/core.xml"}

    ci.record(policy_results=[failure()])
    size = current_frontier().size
    ci.record(stack="between", started_at="2026-01-05T10:00:00Z")
    first = exporter.ask(format=format, checkpoint=size)
    ci.record(stack="afterwards")
    again, repeated = exporter.ask(format=format, checkpoint=size), auditor.make(f"/exports/{first['id']}/repeat")
    assert contents(first) == contents(again) == contents(repeated) != contents(exporter.ask(format=format))


def test_a_period_of_days_is_taken_in_its_zone_with_both_days_whole(ci, exporter):
    began = ("2026-02-28T22:59:59Z", "2026-02-28T23:00:00Z", "2026-03-31T21:59:59Z", "2026-03-31T22:00:00Z")
    ids = [ci.record(started_at=time)["id"] for time in began]
    export = exporter.ask(since="2026-03-01", until="2026-03-31", zone="europe/paris")
    assert [row["id"] for row in exporter.rows(export)] == ids[1:3]
    assert export["parameters"]["zone"] == "Europe/Paris"


def test_asking_again_gives_the_same_seed_until_the_period_has_another_entry(ci, exporter):
    def seeds():
        return [exporter.ask(report="sample", **period)["parameters"]["seed"] for period in ({}, {"until": until})]

    ci.record()
    until = timezone.now().isoformat()
    first = seeds()
    assert seeds() == first
    ci.record()
    assert [seed == earlier for seed, earlier in zip(seeds(), first, strict=True)] == [False, True]


def test_an_export_with_no_format_has_one_sample_in_every_format(ci, auditor, exporter, stored):
    def file(**wanted):
        return auditor.get(f"/exports/{export['id']}/file", **wanted).getvalue()

    ids = [ci.record()["id"] for _ in range(5)]
    ci.record(status="blocked")
    export = exporter.ask(format=None, sample=2)
    assert (export["changes"], export["blocked"], file()) == (5, 1, file(format="bundle"))
    for listed in export["files"]:
        data = file(format=listed["format"], report=listed["report"] or "")
        assert (hashlib.sha256(data).hexdigest(), len(data)) == (listed["sha256"], listed["size"])
    texts = [
        file(format="csv", report="sample").decode(),
        zipfile.ZipFile(BytesIO(file())).read("reports/sample.csv").decode(),
        str(list(load_workbook(BytesIO(file(format="xlsx")))["Sample"].values)),
        "".join(page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(file(format="pdf"))),
    ]
    (sampled,) = {tuple(identity for identity in ids if identity in text) for text in texts}
    assert len(sampled) == 2
    assert "Its formats: csv" in auditor.get(f"/exports/{export['id']}/file", format="docx").json()["detail"]
    delete_orphaned_files()
    assert len(stored()) == len(export["files"])
    ExportJob.objects.update(expires_at=timezone.now() - timedelta(days=1))
    remove_expired_exports()
    assert stored() == []


def test_a_querys_own_times_narrow_the_period_with_a_warning(ci, exporter):
    ci.record()
    (warning,) = exporter.ask(query="since:2026-02-01", since="2026-01-01")["warnings"]
    assert warning.endswith("where the two overlap: From 1 February 2026 (UTC).")


@pytest.mark.parametrize(
    ("asked", "pointer", "words"),
    [
        ({"format": "docx"}, "/format", "not one of csv"),
        ({"report": "violation"}, "/report", "violations”?"),
        ({"query": "stak:x"}, "/query", "not a search key"),
        ({"since": "01/03/2026"}, "/since", "is not a time"),
        ({"since": "2026-04-01", "until": "2026-03-01"}, "/until", "must end after it starts"),
        ({"zone": "Europe/Pariss"}, "/zone", "Europe/Paris”?"),
        ({"format": "xlsx", "sample": 5000}, "/sample", "at most 1,000"),
        ({"format": "pdf", "sample": 500}, "/sample", "at most 200"),
        ({"checkpoint": 0}, "/checkpoint", "from 1 to"),
        ({"checkpoint": 99}, "/checkpoint", "that the log holds"),
    ],
)
def test_a_bad_request_names_its_field_and_adds_no_entry(auditor, asked, pointer, words):
    size = current_frontier().size
    response = auditor.post("/exports", {"format": "csv"} | asked)
    (fault,) = response.json()["errors"]
    assert (response.status_code, fault["pointer"], current_frontier().size) == (400, pointer, size)
    assert words in fault["detail"]


def test_a_query_that_matches_nothing_is_warned_of(ci, exporter):
    ci.record()
    assert exporter.ask(query="env:prd")["warnings"] == [
        "No run has been recorded for the environment “prd”. Did you mean “prod”?",
        "No run matches this query in this period.",
    ]
    assert exporter.ask(query="env:prod")["warnings"] == []


def test_a_retired_keys_checkpoint_can_be_had_only_from_an_earlier_export(auditor, exporter):
    before = exporter.ask()
    rotate_key(SERVER)
    assert exporter.ask(checkpoint=before["checkpoint"])["sha256"] == before["sha256"]
    status, reason = auditor.refusal("/exports", {"format": "csv", "checkpoint": 1})
    assert (status, "was retired" in reason) == (400, True)


def test_a_scoped_token_cannot_export(ledger):
    assert ledger.person("sam", "auditor", environment="dev").refusal("/exports", {"format": "csv"})[0] == 403


def test_exports_are_listed_newest_first(auditor, exporter):
    ids = [exporter.ask()["id"] for _ in range(2)]
    assert [export["id"] for export in auditor.get("/exports").json()["results"]] == ids[::-1]
