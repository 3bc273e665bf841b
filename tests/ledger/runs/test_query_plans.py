"""What keeps a large history quick: a fixed number of queries, and conditions that the indexes can serve."""

import json
from itertools import islice

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from bench import workload
from infraledger.query.grammar import parse_query
from ledger.accounts.principals import SERVER
from ledger.db.paging import keyset_page
from ledger.runs.search import search_runs
from tests.support.records import change, run


def post_history(ci, runs, skip=0):
    answer = ci.post("/runs/batch", list(islice(workload.typical_runs(0), skip, skip + runs)))
    assert {result["status"] for result in answer.json()["results"]} == {201}


def statements(action):
    with CaptureQueriesContext(connection) as captured:
        action()
    return [query["sql"] for query in captured]


def search(text, cursor=None):
    return keyset_page(search_runs(parse_query(text, timezone.now()), SERVER), cursor, 5)


def plan_nodes(action, *, without):
    """A small table is quickest to scan, so the planner is denied the ways that a large one could not afford."""
    selects, nodes = statements(action), []
    with connection.cursor() as cursor:
        for way in without:
            cursor.execute(f"SET LOCAL enable_{way} = off")
        for select in selects:
            cursor.execute(f"EXPLAIN (FORMAT JSON) {select}")
            json.loads(json.dumps(cursor.fetchone()), object_hook=nodes.append)
    return nodes


def indexes_searched(nodes):
    return {node["Index Name"] for node in nodes if "Index Cond" in node}


@pytest.mark.parametrize(
    ("query", "indexes"),
    [
        ("stack:core-00", {"run_terms"}),
        ("stack:core-*", {"term_head", "run_terms"}),
        ("commit:9fceb02", {"term_head"}),
        ("subnet", {"run_words"}),
        ("zq", {"run_words"}),
        ("-status:succeeded", {"term_head", "run_terms"}),
        ("-repo:infra-*", {"term_head", "run_terms"}),
        ("-label:owner", {"term_head", "run_terms"}),
        ("is:cause", {"run_terms", "ledger_runrow_id_key"}),
        ("resource:*aws_*_instance*", {"resource_address"}),
    ],
)
def test_a_search_can_use_its_indexes(ci, query, indexes):
    post_history(ci, 12)
    assert indexes_searched(plan_nodes(lambda: search(query), without=["seqscan", "indexscan"])) >= indexes


def test_terms_that_seldom_meet_are_hidden_from_the_planner_and_others_are_not(ci):
    post_history(ci, 90)
    seldom, often = "phase:plan verdict:unjudged", "phase:apply verdict:unjudged"

    assert "terms && (SELECT" in statements(lambda: search(seldom))[-1]
    assert "terms && (SELECT" not in statements(lambda: search(often))[-1]
    assert (len(search(seldom).rows), len(search(often).rows)) == (0, 5)


@pytest.mark.parametrize("others", [0, 35])
def test_a_glob_of_many_resources_finds_the_same_runs_whether_they_are_rare_or_not(ci, others):
    wide = ci.record(stack="wide", plan={"changes": [change(f"aws_eip.nat[{n}]") for n in range(400)]})
    apart = ci.record(plan={"changes": [change("aws_vpc.main")]})
    ci.post("/runs/batch", [run(plan={"changes": [change("aws_eip.nat[0]")]}) for _ in range(others)])

    assert [str(row.id) for row in search("resource:aws_eip.* stack:wide").rows] == [wide["id"]]
    assert [str(row.id) for row in search("-resource:aws_eip.*").rows] == [apart["id"]]


@pytest.mark.parametrize(("query", "is_later_page"), [("", True), ("since:2020-01-01", False)])
def test_a_later_page_or_a_period_starts_inside_the_history_index_and_sorts_nothing(ci, query, is_later_page):
    post_history(ci, 12)
    cursor = search("").next_cursor if is_later_page else None

    nodes = plan_nodes(lambda: search(query, cursor), without=["seqscan", "bitmapscan", "sort"])

    assert indexes_searched(nodes) == {"run_history"}
    assert "Sort" not in {node.get("Node Type") for node in nodes}


def test_an_investigation_never_hashes_the_changes_of_the_whole_history(ci, auditor):
    post_history(ci, 12)
    [changes, *_] = (sql for sql in statements(lambda: auditor.get("/investigation")) if '"outcome" IN' in sql)
    with connection.cursor() as cursor:
        cursor.execute(f"EXPLAIN {changes.partition('; ')[2]}")
        plan = str(cursor.fetchall())
    assert "ledger_runresource" in plan
    assert "hashed" not in plan


def test_the_history_page_searches_once_for_its_rows_and_its_facets(ci, ledger, client):
    post_history(ci, 12)
    client.force_login(ledger.user("vera", "viewer"))
    asked = statements(lambda: client.get("/", {"q": "aws_"}))
    assert sum("words LIKE" in sql for sql in asked) == 1


def test_a_long_list_takes_as_many_queries_as_a_short_one(ci, auditor):
    post_history(ci, 30)
    auditor.get("/runs")  # notes the token's use
    short, long = (statements(lambda limit=limit: auditor.get("/runs", limit=limit)) for limit in (2, 25))
    assert len(short) == len(long) == 6  # the token, its user, the cursor, the rows, their summaries and bodies


def test_a_large_batch_takes_no_more_queries_than_a_small_one(ci):
    small, large = statements(lambda: post_history(ci, 6)), statements(lambda: post_history(ci, 60, skip=6))
    assert len(large) <= len(small) + 1  # a failed policy among them adds a row to the outbox
