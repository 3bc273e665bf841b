import pytest

from ledger import tasks
from ledger.exports import jobs
from ledger.exports.models import ExportJob
from ledger.exports.storage import discard_stored_exports
from tests.support.pages import MARKUP, buttons, fault_beside, path_of, queries_for

FORM = {"zone": "UTC", "sample": "25"}


@pytest.fixture(autouse=True)
def no_typesetting(monkeypatch):
    """It takes a second, and test_pdf.py covers it."""
    monkeypatch.setattr("ledger.exports.pdf.document.typeset", lambda path, *_, **__: path.write_bytes(b"%PDF"))


def test_the_form_leads_to_every_format_with_the_counts(ci, admin):
    run = ci.record(started_at="2026-03-31T21:30:00Z")
    ci.record(started_at="2026-03-30T10:00:00Z", status="blocked")
    period = {"since": "2026-01-01", "until": "2026-03-31", "zone": "Europe/Paris"}
    shown = admin.submit("/exports", **FORM | period, env="prod", query=f'-"{MARKUP}"')
    assert "1 January 2026 to 31 March 2026 (Europe/Paris)" in shown.text
    assert "1 attempt was blocked" in shown.text
    files = [admin.client.get(shown.links(name)[0]) for name in ("PDF", "Excel workbook", "Evidence bundle", "CSV")]
    assert [file.filename.rpartition(".")[2] for file in files] == ["pdf", "xlsx", "zip", "csv"]
    assert all("-prod-" in file.filename and "-2026-01-01-to-2026-03-31-" in file.filename for file in files)
    assert [run["id"].encode() in file.getvalue() for file in files][-1]
    listed = admin.open("/exports")
    assert "1 change" in listed.text
    assert MARKUP not in shown.html + listed.html


def test_a_bare_environment_exports_all_of_it_and_says_so(ci, admin):
    ci.record()
    ci.record(stack="data")
    ci.record(environment="dev", intent="Copy from prod")
    shown = admin.submit("/exports", **FORM, query="prod")
    assert ("Every stack in the environment prod" in shown.text, "2 of the changes" in shown.text) == (True, True)
    assert "Only the changes that match" in admin.submit("/exports", **FORM, query='"prod"').text


def test_a_searchs_period_never_narrows_the_days_on_screen(ci, admin):
    ci.record()
    html = admin.open("/exports", q="prod since:2026-03-01 until:2026-03-31 status:failed").html
    for filled in ('name="since" value="2026-03-01"', 'name="until" value="2026-03-31"', 'value="status:failed"'):
        assert filled in html
    for period in ({"since": "2026-01-01"}, {"period": "this-year"}):
        assert "of its own" in fault_beside(admin.submit("/exports", **FORM | period, query="since:7d"), "query")
    assert admin.submit("/exports", **FORM, query="since:7d").status == 200


def test_an_export_of_one_format_is_made_in_the_others_with_its_sample(ci, admin, exporter):
    ci.record()
    page = f"/exports/{exporter.ask(format='xlsx', seed='Q1')['id']}"
    ci.record()
    assert "Make it in every format" in buttons(admin.open(page))
    shown = admin.submit(f"{page}/repeat")
    assert ("1 of the changes, from the seed Q1" in shown.text, bool(shown.links("PDF"))) == (True, True)


def test_a_bundle_from_before_an_upgrade_is_offered_no_command_that_would_not_pass(admin):
    page = path_of(admin.submit("/exports", **FORM))
    assert "infraledger.pyz verify" in admin.open(page).text
    ExportJob.objects.update(summary=None)
    shown = admin.open(page)
    assert ("infraledger.pyz verify" in shown.text, buttons(shown)) == (False, ["Make it again"])
    assert shown.links("Evidence bundle")


@pytest.mark.parametrize(("field", "value"), [("query", "stak:x"), ("until", "soon"), ("sample", "many")])
def test_a_mistake_is_shown_beside_its_field(admin, field, value):
    shown = admin.submit("/exports", **FORM | {field: value})
    assert (shown.status, bool(fault_beside(shown, field))) == (400, True)


def test_a_page_follows_its_export_from_waiting_to_removed_and_makes_it_again(admin, monkeypatch):
    monkeypatch.setattr(jobs, "SMALL_LOG", 0)
    waiting = admin.submit("/exports", **FORM)
    assert ("<progress" in waiting.html, waiting.links("PDF")) == (True, [])
    tasks.sweep_exports()
    assert admin.open(path_of(waiting)).links("PDF")
    discard_stored_exports()
    assert buttons(admin.open(path_of(waiting))) == ["Make it again"]
    assert path_of(admin.submit(f"{path_of(waiting)}/repeat")) != path_of(waiting)


def test_the_history_hands_its_query_to_the_form_only_for_those_who_may_export(ci, admin, viewer):
    ci.record()
    (link,) = admin.open("/", q="env:prod").links("Export for audit")
    assert 'value="prod" selected' in admin.client.get(link).content.decode()
    assert "/exports" not in viewer.open("/", q="env:prod").html


def test_more_exports_take_no_more_queries(admin):
    admin.submit("/exports", **FORM)
    few = queries_for(admin, "/exports")
    admin.submit("/exports", **FORM)
    assert queries_for(admin, "/exports") == few
