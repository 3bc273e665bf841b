import base64
import hmac
import json

import pytest
from django.test import Client
from django.urls import reverse

from infraledger.records.errors import RecordError
from ledger.integrity.check import check_integrity
from tests.support.forge_events import (
    ALICE,
    BOB,
    CAROL,
    REPOSITORY,
    deployment_review,
    merge_request,
    pull_request,
    review,
    user,
)
from tests.support.records import commit, sha
from tests.support.samples import PUBLIC, needs_public
from tests.support.senders import Hook
from tests.support.tampering import tables_holding

HEAD, MERGED = commit("head"), commit("merged")
VERIFIED = '[environments.prod]\napprovals = 1\ntrust = "verified"\nplan_review = "none"\n'
# A webhook does not say who has write access, so a sender with no token needs its approvers named.
NAMED = VERIFIED + 'approvers = ["alice", "alicia", "bob", "robert", "carol", "ci"]\n'
SAMPLES = sorted(PUBLIC.glob("git[hl]*/webhook-*.json"))


def at(minute):
    return f"2020-03-02T10:{minute:02}:00Z"


@pytest.fixture
def rules(clock, ledger):
    clock.set()
    return lambda text=NAMED: ledger.rules(text.replace("approvals =", 'approval_life = "9000d"\napprovals ='))


@pytest.fixture
def github(rules):
    rules()
    hook = Hook("github", repositories="github.example/acme/*")
    hook.deliver(pull_request(HEAD, merged_as=MERGED, at=at(30)))
    return hook


@pytest.fixture
def refusals(ci):
    def ask(author="alice", number=7, commit=MERGED, head=HEAD, **fields):
        named = [{"number": number, "author": author, "head_commit": head}] if number else []
        answer = ci.gate(repository=REPOSITORY, commit=commit, pull_requests=named, **fields)
        return " ".join(finding["message"] for finding in answer["findings"])

    return ask


def test_a_review_is_verified_and_stored_once(github, refusals):
    assert "has none" in refusals()
    assert github.post(review(HEAD, at(1)), secret="another").status_code == 401
    assert [github.deliver(review(HEAD, at(1)))["added"] for _ in range(2)] == [1, 0]
    assert refusals() == ""
    check_integrity()


def test_a_webhook_alone_does_not_show_that_its_reviewer_has_write_access(github, refusals, rules):
    rules(VERIFIED)
    github.deliver(review(HEAD, at(1)))
    assert "has not shown that bob has write access" in refusals()


def test_a_reviewer_of_unknown_access_can_withdraw_a_request_for_changes(github, refusals, rules):
    rules(VERIFIED.replace("= 1", "= 0"))
    request = review(HEAD, at(1))
    request["review"]["state"] = "changes_requested"
    github.deliver(request)
    assert "bob rejected" in refusals()
    github.deliver(review(HEAD, at(2), identity=2))
    assert refusals() == ""


def test_a_pipeline_cannot_name_another_author_nor_none(github, refusals):
    github.deliver(review(HEAD, at(1), ALICE))
    assert "alice is an author" in refusals(author="carol")
    assert "alice is an author" in refusals(number=None, actor="carol")


def test_a_pipeline_cannot_name_another_head(github, refusals):
    github.deliver(review(commit("first push"), at(1)))
    assert "not the head commit" in refusals(head=commit("first push"))


def test_an_approved_pull_request_does_not_cover_a_commit_that_it_did_not_bring_in(github, refusals):
    github.deliver(review(HEAD, at(1)))
    assert "does not show that pull request #7 brought in" in refusals(commit=commit("pushed to main"))
    assert "names no commit" in refusals(commit=None)
    github.deliver(pull_request(commit("other"), number=8, merged_as=commit("eight")))
    assert "#8 needs 1 approval" in refusals(commit=commit("eight"))


def test_a_merge_queue_lands_several_under_the_last_ones_commit(github, ci):
    github.deliver(review(HEAD, at(1)))
    github.deliver(review(commit("8"), at(2), number=8))
    github.deliver(pull_request(commit("8"), number=8, merged_as=commit("tip")))
    assert ci.gate(repository=REPOSITORY, commit=commit("tip"), pull_requests=[{"number": 7}, {"number": 8}])["allowed"]


def test_a_renamed_author_cannot_approve_and_a_renamed_reviewer_counts_once(github, refusals, rules):
    rules(NAMED.replace("= 1", "= 2"))
    for place, by in enumerate([user("alicia", 1), BOB, user("robert", 2), user("ci", 9, "Bot")], 1):
        github.deliver(review(HEAD, at(place), by, identity=place))
    said = refusals()
    assert all(phrase in said for phrase in ("has 1, from bob", "is an author", "ci is a bot"))


def test_a_freed_login_brings_no_standing(github, refusals, rules):
    rules('[people]\naliases = { bob = ["github:2"] }\n' + VERIFIED + 'approvers = ["bob"]')
    github.deliver(review(HEAD, at(1), user("bob", 666)))
    assert "bob (github:666) is not among the approvers" in refusals()
    github.deliver(review(HEAD, at(2), user("robert", 2), identity=2))
    assert refusals() == ""


def test_a_dismissal_takes_back_its_own_review_and_the_claim_of_it(github, refusals, rules, ci):
    rules(NAMED.replace("verified", "claimed"))
    ci.make("/approvals", {"repository": REPOSITORY, "pull_request": 7, "commit": HEAD, "approver": "bob", "at": at(1)})
    github.deliver(review(HEAD, at(1), dismissed_at=at(9)))
    assert "it was dismissed" in refusals()
    github.deliver(review(HEAD, at(5), identity=2))
    assert refusals() == ""


def test_requested_changes_block(github, refusals):
    github.deliver(review(HEAD, at(1), CAROL, "changes_requested"))
    assert "carol rejected pull request #7" in refusals()


def test_a_deployment_review_counts_for_its_commit_and_not_from_whoever_started_it(github, refusals):
    direct = {"number": None, "actor": "carol", "commit": commit("direct"), "pipeline": {"run_id": "1"}}
    github.deliver(deployment_review(commit("direct"), at(1), by=ALICE))
    assert "alice is an author" in refusals(**direct)
    assert "alice started the pipeline" in refusals(**direct | {"number": 99, "author": "carol"})
    github.deliver(deployment_review(commit("direct"), at(1)))
    assert refusals(**direct) == ""
    assert "ran for another commit" in refusals(**direct | {"commit": commit("other")})


def test_the_run_page_says_where_the_two_differ(github, ci, ledger):
    answer = ci.record(repository=REPOSITORY, commit=MERGED, pull_requests=[{"number": 7, "author": "carol"}])
    page = ledger.browser("vic", "viewer").get(answer["url"]).content.decode()
    assert "The pipeline named carol as the author of pull request #7. The forge says alice." in page


def test_both_pages_show_the_forges_facts_as_text_and_with_their_source(github, ci, ledger):
    github.deliver(review(HEAD, at(1), user("<b>bob", 2)))
    code = {"repository": REPOSITORY, "commit": MERGED, "pull_requests": [{"number": 7}], "plan": {"hash": sha("p")}}
    plan, apply = ci.record(phase="plan", **code), ci.record(**code)
    viewer = ledger.browser("vic", "viewer")
    for url in (reverse("plan", args=[plan["id"]]), apply["url"]):
        page = viewer.get(url).content.decode()
        said = page.partition('id="forge"')[2].partition("</section>")[0]
        assert all(phrase in said for phrase in ("is in this commit", "github:1", "source-forge", "not looked up"))
        assert ("github:2" in page, "&lt;b&gt;bob" in page, "<b>bob" in page) == (True, True, False)
    assert "Pull request #7, by webhook" in page


@pytest.mark.parametrize(("given", "taken_back"), [("approval", "unapproval"), ("approved", "unapproved")])
def test_gitlabs_approvals_and_their_mirrors(rules, refusals, given, taken_back):
    rules()
    gitlab = Hook("gitlab", repositories=REPOSITORY)
    gitlab.deliver(merge_request(HEAD, given, at(1), ALICE))
    assert "is an author" in refusals(commit=HEAD, author="carol")
    gitlab.deliver(merge_request(HEAD, given, at(2)))
    gitlab.deliver(merge_request(HEAD, taken_back, at(3), system=True))
    assert refusals(commit=HEAD) == ""
    gitlab.deliver(merge_request(HEAD, taken_back, at(4)))
    assert "it was dismissed" in refusals(commit=HEAD)


def test_gitlabs_secret_signs_too(ledger):
    gitlab = Hook("gitlab", repositories=REPOSITORY)
    digest = hmac.digest(base64.b64decode(gitlab.secret[len("whsec_") :]), b"a.1.{}", "sha256")
    signed = {"webhook-id": "a", "webhook-timestamp": "1"}
    signed["webhook-signature"] = f"v1,old v1,{base64.b64encode(digest).decode()}"
    statuses = [
        Client().post(gitlab.path, body, "application/json", headers=signed).status_code for body in ("{}", "[]")
    ]
    assert statuses == [200, 401]
    assert gitlab.post({}, secret="another").status_code == 401


def test_other_repositories_and_unused_events_add_nothing(github):
    for event in (review(HEAD, at(1), repository="github.example/other/x"), review(HEAD, at(1), state="commented"), []):
        assert github.deliver(event)["added"] == 0


@pytest.mark.parametrize("api", ["http://forge.example", "https://a:b@forge.example", "file:///x", "https://[x"])
def test_an_address_that_would_expose_the_token_is_refused(ledger, api):
    with pytest.raises(RecordError):
        Hook("github", repositories=REPOSITORY, api=api)


def each_changed(value, others):
    if isinstance(value, dict):
        yield from (
            value | {name: changed} for name in value for changed in [*others, *each_changed(value[name], others)]
        )
    elif isinstance(value, list) and value:
        yield from ([changed] for changed in each_changed(value[0], others))


@pytest.mark.slow
def test_no_shape_of_event_is_a_server_error(ledger):
    hooks = {kind: Hook(kind, repositories=REPOSITORY) for kind in ("github", "gitlab")}
    made = [review(HEAD, at(1)), deployment_review(HEAD, at(1)), merge_request(HEAD, "approved", at(1))]
    for kind, event in zip(("github", "github", "gitlab"), made, strict=True):
        assert all(hooks[kind].post(changed).status_code < 500 for changed in each_changed(event, [[1], "\0"]))


DESCRIBING = {
    "pull_request": ("title", "body"),
    "head": ("ref",),
    "object_attributes": ("title", "description", "source_branch"),
}


def with_canaries(value, name=""):
    named = {"action", "state", "status", "object_kind", "login", "username", "type", "html_url", "web_url", "id"}
    if isinstance(value, dict):
        return {
            key: member if key in DESCRIBING.get(name, ()) else with_canaries(member, key)
            for key, member in value.items()
        }
    if isinstance(value, list):
        return [with_canaries(item) for item in value]
    if name in ("html_url", "web_url") and value:
        return value.replace("://", "://x:CANARY@")
    return "CANARY" if isinstance(value, str) and name not in named and not name.endswith(("sha", "_id")) else value


@needs_public
def test_real_payloads_are_read_and_only_named_fields_are_kept(ledger, caplog):
    hooks = {kind: Hook(kind, repositories="*/*") for kind in ("github", "gitlab")}
    events = [(path, json.loads(path.read_text())) for path in SAMPLES]
    added = {path.stem for path, event in events if hooks[path.parent.name].deliver(event)["added"]}
    assert added >= {"webhook-pull_request_review-dismissed", "webhook-merge_request-approval"}
    assert added >= {"webhook-pull_request-merged", "webhook-pull_request_review-approved"}
    for path, event in events:
        hooks[path.parent.name].deliver(with_canaries(event))
    assert tables_holding("canary") == set()
    assert "canary" not in caplog.text.lower()
