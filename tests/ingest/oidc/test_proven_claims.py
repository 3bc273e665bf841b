"""What a token proves is shown as proven, and a record that says otherwise is flagged."""

import json

import pytest

from tests.support import records
from tests.support.issuer import COMMIT
from tests.support.ledger import Caller

HONEST = {"repository": "git@github.com:acme/infra.git", "commit": COMMIT[:12], "pipeline": {"run_id": 8812}}


@pytest.fixture
def job(trust, issuer):
    trust()
    return Caller(issuer.token(email="canary@acme.example"))


def flagged(reader):
    return [finding["message"] for finding in reader.findings() if finding["control"] == "proof-contradicted"]


def test_repository_commit_and_run_are_shown_as_proven(job, ledger, auditor):
    answer = job.record(**HONEST)
    proven = auditor.run(answer)["proven"]
    assert (proven["repository"], proven["commit"], proven["run_id"]) == ("github.com/acme/infra", COMMIT, "8812")
    html = ledger.browser("vic", "viewer").get(f"/runs/{answer['id']}").content.decode()
    assert (html.count(">proven<"), html.count(">contradicted<")) == (3, 0)
    assert (answer["warnings"], flagged(auditor)) == ([], [])


def test_only_named_claims_are_stored_and_never_the_token(job, auditor):
    job.record(**HONEST)
    log = json.dumps(auditor.get("/log/entries", start=0).json())
    assert "canary" not in log
    assert job.secret.rpartition(".")[2] not in log


@pytest.mark.parametrize(
    ("lie", "named"),
    [
        ({"repository": "gitlab.com/acme/infra"}, "repository gitlab.com/acme/infra, where its token proves github"),
        ({"commit": "a" * 40}, f"commit {'a' * 40}, where its token proves {COMMIT}"),
        ({"pipeline": {"run_id": 1}}, "pipeline run 1, where its token proves 8812"),
    ],
)
def test_a_record_that_contradicts_its_token_is_kept_and_flagged(lie, named, job, ledger, auditor):
    answer = job.record(**HONEST | lie)
    [message] = flagged(auditor)
    assert named in message
    assert answer["warnings"] == [message]
    assert [run["id"] for run in auditor.search("finding:proof-contradicted")] == [answer["id"]]
    assert ">contradicted<" in ledger.browser("vic", "viewer").get(f"/runs/{answer['id']}").content.decode()


def test_what_a_record_leaves_out_contradicts_nothing(job, auditor):
    job.record(repository=None, commit=None, pipeline=None)
    assert flagged(auditor) == []


def test_a_record_cannot_call_itself_proven(ci, auditor):
    assert auditor.run(ci.record(proven={"commit": COMMIT}))["proven"] is None


def test_a_later_job_that_sends_on_a_spool_proves_and_contradicts_only_the_repository(job, ledger, auditor):
    def relay(**fields):
        body = records.run(**HONEST | {"commit": "a" * 40, "pipeline": {"run_id": 1}} | fields)
        return job.client.post("/api/v1/runs", body, "application/json", headers={"Infraledger-Relayed": "true"}).json()

    html = ledger.browser("vic", "viewer").get(f"/runs/{relay()['id']}").content.decode()
    assert (html.count(">proven<"), "resent a saved record" in html, flagged(auditor)) == (1, True, [])
    relay(repository="github.com/acme/other")
    assert len(flagged(auditor)) == 1


@pytest.mark.parametrize(("pipeline_commit", "contradictions"), [(COMMIT, 0), ("b" * 40, 1)])
def test_a_job_may_check_out_other_code_if_it_names_its_pipelines_commit(
    pipeline_commit, contradictions, job, ledger, auditor
):
    """As under GitHub's issue_comment, whose token is for the default branch."""
    answer = job.record(**HONEST | {"commit": "a" * 40, "pipeline": {"run_id": 8812, "commit": pipeline_commit}})
    assert len(flagged(auditor)) == contradictions
    html = ledger.browser("vic", "viewer").get(f"/runs/{answer['id']}").content.decode()
    assert html.count(">contradicted<") == contradictions
    assert ("pipeline&#x27;s commit" in html.lower()) == (not contradictions)
