import json

import pytest

from infraledger.controls.assessment import assess
from infraledger.protocol.checkpoints import Receipt
from infraledger.protocol.notes import VerifierKey
from ledger.runs import projection
from tests.support.records import complete_run, failure, run, sha


def statuses(response):
    assert response.status_code == 200, response.content
    return [result["status"] for result in response.json()["results"]]


def test_one_bad_record_does_not_hold_back_the_others(ledger, auditor):
    batch = [run(key="a"), run(phase="?"), run(environment="dev"), run(key="a"), "text", run(stack="s" * 256), run()]
    response = ledger.pipeline(environment="prod").post("/runs/batch", batch)
    assert statuses(response) == [201, 400, 403, 200, 400, 413, 201]
    results = response.json()["results"]
    assert results[1]["errors"][0]["pointer"] == "/phase"
    assert results[0]["index"] == results[3]["index"] == results[6]["index"] - 1
    assert len(auditor.search("")) == 2


def test_json_lines_may_have_blank_and_broken_lines(ci):
    lines = ["{broken", json.dumps(run(intent="a\u2028b"), ensure_ascii=False), "", json.dumps(run()), '{"stack": "cu']
    response = ci.post("/runs/batch", "\r\n".join(lines), "application/jsonl")
    assert statuses(response) == [400, 201, 201, 400]
    assert "line 5" in response.json()["results"][3]["detail"]


@pytest.mark.parametrize("joined", [b"[%s,%s,\n%s]", b"%s\n%s\n%s\n"], ids=["array", "lines"])
@pytest.mark.parametrize(
    ("bad", "status"),
    [
        (b'{"a": NaN}', 400),
        (b'{"a": 1, "a": 2}', 400),
        (b'{"a": "Ren\xe9"}', 400),
        (b'{"a": %s}' % (b"[" * 70 + b"]" * 70), 413),
    ],
)
def test_invalid_json_in_one_record_fails_only_that_record(ci, joined, bad, status):
    good = [json.dumps(run()).encode() for _ in range(2)]
    assert statuses(ci.post("/runs/batch", joined % (good[0], bad, good[1]))) == [201, status, 201]


def test_indented_documents_one_after_another_are_a_batch(ci):
    assert statuses(ci.post("/runs/batch", "".join(json.dumps(run(), indent=2) + "\n" for _ in range(2)))) == [201] * 2


@pytest.mark.parametrize("body", ["", "[{},]", "[{} {}]", "[{}] x", "[" * 5000, "stack=a"])
def test_what_is_no_batch_is_refused_whole(ci, body):
    assert ci.post("/runs/batch", body).status_code in (400, 413)


def test_an_array_that_is_cut_short_is_refused_whole(ci):
    response = ci.post("/runs/batch", "[\n" + ",\n".join(json.dumps(run()) for _ in range(3)))
    assert (response.status_code, "cut short" in response.json()["detail"]) == (400, True)


def test_one_record_or_none_is_a_batch(ci):
    assert statuses(ci.post("/runs/batch", run())) == [201]
    assert statuses(ci.post("/runs/batch", [])) == []


def test_a_thousand_records_each_get_a_receipt_and_one_more_is_too_many(ci):
    assert ci.post("/runs/batch", [run() for _ in range(1001)]).status_code == 413
    key = VerifierKey.read(ci.get("/log/key").text)
    results = ci.post("/runs/batch", [run() for _ in range(1000)]).json()["results"]
    proved = [Receipt.read(result["receipt"]).verify(key)[0].index for result in results]
    assert proved == list(range(proved[0], proved[0] + 1000))


def test_an_apply_is_judged_by_a_plan_later_in_the_same_batch(ci):
    plan = {"hash": sha("plan")}
    response = ci.post("/runs/batch", [run(plan=plan), run(phase="plan", plan=plan, policy_results=[failure()])])
    assert [result["verdict"] for result in response.json()["results"]] == ["violation", None]


def test_a_batch_takes_no_more_queries_than_one_record(ci, no_projector, django_assert_max_num_queries):
    def post(count):
        return ci.post("/runs/batch", [complete_run(key="k", stack=f"{count}-{number}") for number in range(count)])

    with django_assert_max_num_queries(16) as one:
        post(1)
    with django_assert_max_num_queries(len(one)):
        assert statuses(post(50)) == [201] * 50


@pytest.mark.parametrize("step", [0, 60], ids=["all stating one time", "one after another"])
def test_one_more_run_of_the_same_commit_assesses_no_earlier_one_again(ci, step, monkeypatch):
    def apply(number):
        return complete_run(key=str(number), started_at=1772445851 + number * step, finished_at=None)

    ci.post("/runs/batch", [apply(number) for number in range(30)])
    assessed = []
    monkeypatch.setattr(projection, "assess", lambda store, run: assessed.append(run.id) or assess(store, run))
    assert [ci.make("/runs", apply(30))["id"]] == assessed
