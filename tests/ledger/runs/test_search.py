import pytest

from tests.support.ledger import Caller
from tests.support.records import change, commit, complete_run, failure, run, sha

RUNS = [
    complete_run(key="subnet"),
    run(
        key="database",
        stack="Data",
        environment="staging",
        phase="plan",
        status="failed",
        started_at="2026-03-31T23:59:59Z",
        actor="Ann Lee",
        repository="gitlab.example/acme/data",
        intent="ÜBER 100% full",
        plan={"changes": [change("module.db.aws_db_instance.main", "delete"), change("output.url", "update")]},
        result={"errors": ["Error: quota exceeded"]},
    ),
    run(
        key="undo",
        stack="net-edge",
        started_at="2026-04-01T00:00:00Z",
        rollback_of="0123",
        policy_results=[failure("CKV_AWS_1")],
        plan={"changes": [change("aws_lb.new", previous_address="aws_lb.old"), change("output.old", "delete")]},
    ),
]

EXPECTED = {
    "": "undo database subnet",
    "env:prod": "undo subnet",
    "env:PROD,staging": "undo database subnet",
    "env:prod env:staging": "",
    "-env:prod": "database",
    "-env:prod,STAGING": "",
    "-env:none -status:fail*": "undo subnet",
    "-phase:apply -stack:net*": "database",
    "stack:net*": "undo subnet",
    "stack:net": "",
    "stack:data": "database",
    "-stack:*edge,data": "subnet",
    "phase:apply status:success": "undo subnet",
    "status:failed": "database",
    "repo:github.com/acme/infra": "subnet",
    "repo:https://gitlab.example/acme/data.git": "database",
    "repo:acme/*": "database subnet",
    f"commit:{commit('merged')[:7].upper()}": "subnet",
    f"commit:{commit('head')}": "subnet",
    f"commit:{commit('merged')[3:12]}": "",
    "pr:412": "subnet",
    "pr:41": "",
    'actor:"ann lee"': "database",
    "-actor:*": "undo",
    "approver:bob": "subnet",
    "approver:alice": "",
    "resource:aws_db_instance.*": "database",
    'resource:aws_subnet.app["a"]': "subnet",
    'resource:aws_subnet.app["b"]': "",
    "resource:aws_subnet.app": "subnet",
    "resource:aws_subnet.ap": "",
    "resource:aws_lb.old": "undo",
    "resource:aws_security_group.app": "subnet",
    "-resource:aws_lb.*": "database subnet",
    "type:aws_db_instance": "database",
    "action:delete": "database subnet",
    "action:replace": "subnet",
    "action:move": "undo",
    "attribute:cidr_block": "subnet",
    "policy:ckv_*": "undo",
    "policy:ckv_aws__": "",
    "finding:policy-failed": "undo subnet",
    "finding:plan-mismatch": "",
    "verdict:violation": "undo",
    "-verdict:violation": "database subnet",
    "label:team=platform": "subnet",
    "label:team": "subnet",
    "label:team=data": "",
    "-label:TEAM,none": "undo database",
    "-label:tea": "undo database subnet",
    "-label:team=platform": "undo database",
    "-label:t*": "undo database",
    "-repo:acme/infra": "undo database",
    "-repo:acme/*": "undo",
    "is:break-glass is:waived": "subnet",
    "is:rollback": "undo",
    "is:destructive": "database subnet",
    "is:empty,cause,rolled-back,failure": "",
    commit("merged")[:7]: "subnet",
    commit("head").upper(): "subnet",
    sha("plan"): "subnet",
    sha("changes")[7:19]: "",  # it is stored keyed, so that nobody can test a guess
    sha("nothing"): "",
    "#412": "subnet",
    "https://github.example/acme/infra/pull/412/": "subnet",
    'aws_subnet.app["a"]': "subnet",
    "OPS-91": "subnet",
    "since:2026-04-01": "undo",
    "until:2026-03-31": "database subnet",
    "until:2026-03-31T23:59:59Z": "subnet",
    "since:24h": "",
    "pods addresses": "subnet",
    '"addresses pods"': "",
    "widen": "subnet",
    "quota,ops-91": "database subnet",
    "aws_lb": "undo",
    "über": "database",
    "100%": "database",
    "1%full": "",
    "-quota": "undo subnet",
    "'; drop table --": "",
    "\x00 stack:\x00*": "",
}


def keys(results):
    return " ".join(found["key"] for found in results)


@pytest.mark.parametrize("max_ids", [300, 1, 0], ids=["globs as ids", "as hashed ids", "tested on each run"])
def test_each_term_finds_its_runs_newest_first(ci, auditor, monkeypatch, max_ids):
    monkeypatch.setattr("ledger.runs.search._MAX_IDS", max_ids)
    ci.post("/runs/batch", RUNS)
    assert {query: keys(auditor.search(query)) for query in EXPECTED} == EXPECTED


@pytest.mark.parametrize("min_common", [0, 30], ids=["common", "rare"])
def test_two_letters_are_found_whatever_follows_them(ci, auditor, monkeypatch, min_common):
    monkeypatch.setattr("ledger.runs.search._MIN_COMMON_MATCHES", min_common)
    intents = {"inside": "a ZQa", "stop": "zq.", "end": "azq", "accent": "zqé", "apart": "z q", "han": "数据库"}
    ci.post("/runs/batch", [run(key=key, intent=intent) for key, intent in intents.items()])
    found = {query: keys(auditor.search(query)) for query in ("zq", "*zq", "-zq", "数据", "é,qa")}
    assert found == {
        "zq": "accent end stop inside",
        "*zq": "accent end stop inside",
        "-zq": "han apart",
        "数据": "han",
        "é,qa": "accent inside",
    }


@pytest.mark.parametrize("max_ids", [300, 1], ids=["its end is rare", "its end is common"])
def test_a_long_word_finds_the_runs_that_have_all_of_it(ci, auditor, monkeypatch, max_ids):
    monkeypatch.setattr("ledger.runs.search._MAX_IDS", max_ids)
    address = "module.edge.aws_security_group_rule.allow_https"
    ci.record(key="changed", plan={"changes": [{"address": address, "action": "update"}]})
    ci.record(key="named", intent=f"Tidy {address.upper()}.")
    ci.record(key="alike", plan={"changes": [{"address": address.replace("edge", "core"), "action": "update"}]})
    found = [keys(auditor.search(query)) for query in (address, f"-{address}", f"{address}x,tidy", f"{address}x")]
    assert found == ["named changed", "alike", "named", ""]


def test_a_pasted_id_finds_its_run(ci, auditor):
    answer = ci.record(key="k")
    ci.record()
    assert keys(auditor.search(answer["id"])) == keys(auditor.search(answer["id"][:8])) == "k"


def test_only_a_rollback_that_succeeded_makes_a_run_rolled_back(ci, auditor):
    for status in ("succeeded", "failed"):
        ci.record(key=f"undo-{status}", status=status, rollback_of=ci.record(key=status)["id"])
    assert [keys(auditor.search(query)) for query in ("is:rolled-back", "is:failure")] == [
        "succeeded",
        "undo-failed succeeded",
    ]
    assert keys(auditor.search("-is:rolled-back -is:rollback")) == "failed"


def test_an_apply_is_found_by_what_only_its_plan_recorded(ci, auditor):
    ci.record(key="apply", plan={"hash": sha("plan")})
    ci.record(**complete_run(phase="plan"))
    assert (
        keys(auditor.search("phase:apply resource:aws_subnet.app pr:412 approver:bob is:destructive pods")) == "apply"
    )


def test_a_run_is_no_longer_found_by_what_a_later_ending_replaced(ci, auditor):
    for hour, address in (("10", "a.first"), ("11", "a.second")):
        ci.record(key="k", finished_at=f"2026-03-02T{hour}:00:00Z", plan={"changes": [change(address)]})
    assert [keys(auditor.search(query)) for query in ("resource:a.first", "first", "resource:a.second")] == [
        "",
        "",
        "k",
    ]


def test_a_mistaken_query_answers_400_with_the_nearest_key(auditor):
    response = auditor.get("/runs", q="stak:net")
    assert (response.status_code, "Did you mean “stack”?" in response.json()["detail"]) == (400, True)


def test_pages_neither_skip_nor_repeat_runs_that_began_together(ci, auditor):
    ci.post("/runs/batch", [run(key=str(number), started_at="2026-03-02T10:00:00Z") for number in range(6)])
    page, seen = auditor.get("/runs", q="env:prod", limit=2).json(), []
    while page["next"]:
        seen.append(keys(page["results"]))
        ci.record()
        page = auditor.client.get(page["next"]).json()
    assert [*seen, keys(page["results"])] == ["5 4", "3 2", "1 0"]


@pytest.mark.parametrize(
    "parameters", [{"limit": "0"}, {"limit": "many"}, {"cursor": "x"}, {"cursor": "9" * 30 + "-1"}]
)
def test_a_bad_limit_or_cursor_is_400(auditor, parameters):
    assert auditor.get("/runs", **parameters).status_code == 400


def test_a_scoped_token_reads_only_inside_its_scope(ledger, ci):
    inside, outside = ci.record(key="in", environment="dev"), ci.record(key="out")
    reader = ledger.person("ada", "auditor", environment="dev*")
    assert keys(reader.search("")) == "in"
    assert [reader.get(f"/runs/{answer['id']}").status_code for answer in (inside, outside)] == [200, 404]
    assert reader.get("/log/entries").status_code == 403


def test_a_run_is_read_by_the_start_of_its_id_and_links_to_its_plan_or_applies(ci, auditor):
    plan, apply = (ci.record(phase=phase, plan={"hash": sha("plan")}) for phase in ("plan", "apply"))
    assert [link["id"] for link in auditor.get(f"/runs/{plan['id'][:8]}").json()["linked"]] == [apply["id"]]
    assert [link["url"] for link in auditor.run(apply)["linked"]] == [plan["url"]]
    assert [auditor.get(f"/runs/{text}").status_code for text in ("nonsense", "0" * 32)] == [404, 404]
    assert Caller().get(f"/runs/{plan['id']}").status_code == 401


def test_a_changes_hash_is_found_as_its_page_shows_it(ci, auditor):
    answer = ci.record(plan={"changes_hash": sha("changes")})
    shown = auditor.run(answer)["plan"]["changes_hash"]
    assert [run["id"] for run in auditor.search(shown[7:19])] == [answer["id"]]
