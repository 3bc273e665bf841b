"""What a forge sender alone tells the ledger, for a pipeline that records only its commit."""

import pytest
from django.urls import reverse

from tests.support.forge_events import REPOSITORY, merge_request, pull_request
from tests.support.records import change, commit, plan
from tests.support.senders import Hook


def merge_on_github(number, title, description, branch):
    event = pull_request(commit(f"head {number}"), number=number, merged_as=commit(f"merge {number}"))
    event["pull_request"] |= {"title": title, "body": description}
    event["pull_request"]["head"]["ref"] = branch
    return event


def merge_on_gitlab(number, title, description, branch):
    described = {"title": title, "description": description, "source_branch": branch, "state": "merged"}
    merged_as, head = commit(f"merge {number}"), commit(f"head {number}")
    return merge_request(head, "merge", "2020-03-02T10:00:00Z", iid=number, merge_commit_sha=merged_as, **described)


@pytest.mark.parametrize(
    ("kind", "merge", "reverts"),
    [("github", merge_on_github, "Reverts acme/infra#7"), ("gitlab", merge_on_gitlab, "This reverts merge request !7")],
)
def test_late_webhooks_give_the_intent_the_ticket_and_the_rollback(ledger, ci, auditor, kind, merge, reverts):
    ledger.rules('[tickets]\nlink = "https://tickets.example/{ticket}"\n')
    first, second = (ci.record(repository=REPOSITORY, commit=commit(f"merge {number}")) for number in (7, 8))
    assert auditor.search("is:rollback") == []
    hook = Hook(kind, repositories="*/*")
    hook.deliver(merge(8, "Go back", reverts, "revert-7-resize"))
    hook.deliver(merge(7, "Resize", "The <b>quarterly</b> peak needs UTF-8. See OPS-12.", "feature/NET-345-resize"))

    def found(query):
        return [run["id"] for run in auditor.search(query)]

    assert found("quarterly") == found("NET-345") == found("is:rolled-back") == [first["id"]]
    assert found("is:rollback") == [second["id"]]
    assert (auditor.run(first)["ticket"], auditor.run(second)["rollback_of"]) == ("OPS-12, NET-345", first["id"])
    page = ledger.browser("vera", "viewer").get(reverse("run", args=[first["id"]])).text
    assert "The &lt;b&gt;quarterly" in page
    assert 'href="https://tickets.example/OPS-12"' in page


def test_stated_ticket_stands_alone_and_a_plans_ticket_reaches_its_apply(ci, auditor):
    saved = {"hash": "a" * 64}
    ci.record(phase="plan", plan=saved, ticket="CHG-9", intent="OPS-1: resize")
    assert auditor.run(ci.record(plan=saved))["ticket"] == "CHG-9"


def test_revert_is_remembered_for_later_plans_but_not_for_its_own(ci):
    def record(name, **fields):
        return ci.record(commit=commit(name), plan=plan(name, change("aws_subnet.app", "update")), **fields)

    record("bad", environment="staging", intent="Resize")
    record("revert", environment="staging", intent='Revert "Resize"')
    assert [len(record(name, phase="plan")["memories"]) for name in ("revert", "next")] == [0, 1]
