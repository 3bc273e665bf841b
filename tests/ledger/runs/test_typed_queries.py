"""Plain input means the same on every page and route that takes a query."""

import csv
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from ledger.accounts.principals import SERVER
from ledger.runs.typed_queries import read_query
from tests.support.records import failure


@pytest.fixture(autouse=True)
def history(ci):
    code = [{"number": 7, "author": "Alice"}]
    ci.record(key="a", environment="prod", intent="Add a subnet", pull_requests=code, actor="bot")
    ci.record(key="b", environment="dev", stack="edge", intent="Copy prod", policy_results=[failure("no-ip")])


@pytest.mark.parametrize(
    ("typed", "read", "intents"),
    [
        ("PROD", "env:PROD", ["Add a subnet"]),
        ('"prod"', '"prod"', ["Copy prod"]),
        ("edge", "stack:edge", ["Copy prod"]),
        ("alice", "person:alice", ["Add a subnet"]),
        ("bot", "person:bot", ["Add a subnet"]),
        ("author:alice", "author:alice", ["Add a subnet"]),
        ("author:bot", "author:bot", []),
        ("subnet", "subnet", ["Add a subnet"]),
        ("env:prod OR env:dev", "env:prod,dev", ["Add a subnet", "Copy prod"]),
        ("prod since:2001-01-01 12:00", 'env:prod since:"2001-01-01 12:00"', ["Add a subnet"]),
    ],
)
def test_the_api_says_how_it_read_the_query(auditor, typed, read, intents):
    response = auditor.get("/runs", q=typed).json()
    assert (response["query"], sorted(found["intent"] for found in response["results"])) == (read, intents)


@pytest.mark.parametrize(
    "path", ["/", "/findings", "/overview", "/investigate", "/stacks", "/drift", "/promotion", "/waivers"]
)
def test_each_page_says_how_it_read_the_query_and_warns_of_a_mistyped_name(viewer, path):
    assert "Read as env:prod · Search the text instead" in viewer.open(path, q="prod").text
    assert "Read as" not in viewer.open(path, q="env:prod").text
    assert "for the environment “prdo”. Did you mean “prod”?" in viewer.open(path, q="env:prdo").text


def test_a_word_in_quotes_stays_text_through_the_pages_links(viewer):
    [as_text] = viewer.open("/", q="prod").links("Search the text instead")
    [narrowed] = viewer.open("/" + as_text).links("Applies")
    assert narrowed == "/?q=%22prod%22+phase%3Aapply"


def test_terms_that_never_meet_are_pointed_out():
    [warning] = read_query("env:prod env:dev", SERVER).warnings
    assert warning == "No run can match “env:prod env:dev”. For either, write env:prod,dev."
    assert read_query("env:prod,dev env:dev -env:prod stack:e*", SERVER).warnings == []


def test_a_scoped_token_learns_no_name_outside_its_scope(ledger):
    response = ledger.person("sam", "viewer", environment="dev").get("/runs", q="prod alice env:prdo").json()
    assert (response["query"], "Did you mean" in response["warnings"][0]) == ("prod alice env:prdo", False)


def test_the_csv_names_the_authors(viewer):
    body = b"".join(viewer.client.get("/runs.csv", {"q": "prod"}).streaming_content).decode("utf-8-sig")
    assert [row["authors"] for row in csv.DictReader(body.splitlines())] == ["Alice"]


@pytest.mark.parametrize(("words", "count"), [("policy-failed", 1), ("edg", 1), ("no-ip dev", 1), ("drift", 0)])
def test_findings_match_the_words_that_the_list_shows(auditor, words, count):
    assert len(auditor.get("/findings", q=words).json()["results"]) == count


def test_an_export_stores_the_query_as_it_was_read(auditor):
    made = auditor.post("/exports", {"format": "csv", "query": "prod OR dev"}).json()
    assert auditor.get(f"/exports/{made['id']}").json()["parameters"]["query"] == "env:prod,dev"


def test_a_resolved_finding_is_found_after_it_is_no_longer_raised(ledger, ci, viewer):
    ci.record(phase="drift", plan={"changes": [], "drift": [{"address": "aws_lb.web", "action": "update"}]})
    olga = ledger.person("olga", "operator")
    [finding] = olga.findings("finding:drift")
    olga.make(f"/findings/{finding['id']}/resolve", {"reason": "Put back", "how": "reverted"})
    ci.record(phase="drift", plan={"changes": [], "drift": []})
    found = {words: viewer.open("/findings", state="resolved", q=words).text for words in ("prod aws_lb back", "dev")}
    assert ["Put back" in text for text in found.values()] == [True, False]


@pytest.mark.parametrize("path", ["/stacks", "/promotion", "/waivers"])
def test_a_list_of_something_else_takes_names_and_says_which_keys_it_does_not(ledger, ci, viewer, path):
    ci.record(environment="preprod", stack="cache")
    olga, terms = ledger.person("olga", "operator"), {"policy": "p", "reason": "r", "expires_at": "2099-01-01T00:00Z"}
    for environment, stack in {"prod": "network", "preprod": "cache"}.items():
        olga.make("/waivers", terms | {"environment": environment, "stack": stack})
    counts = [len(viewer.open(path, q=words).rows()) for words in ("prod", "env:prod OR env:preprod", "cach")]
    assert counts == [1, 2, 1]
    assert "This list takes words, and the keys env" in viewer.open(path, q="status:failed").text


def test_a_period_in_words_is_of_the_calendar_in_the_readers_zone():
    sunday_night = datetime(2027, 1, 3, 23, 30, tzinfo=UTC)
    assert [read_query("alice last week", SERVER, sunday_night, ZoneInfo(zone)).text for zone in ("UTC", "CET")] == [
        "person:alice since:2026-12-21 until:2026-12-27",
        "person:alice since:2026-12-28 until:2027-01-03",
    ]


def test_investigate_says_that_a_period_does_not_move_its_window(viewer):
    assert "does not move the window" in viewer.open("/investigate", q="alice last week").text
    assert "does not move the window" not in viewer.open("/investigate", q="alice").text
