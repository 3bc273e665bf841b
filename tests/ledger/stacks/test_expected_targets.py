from django.urls import reverse

from infraledger.engine.expected_targets import expected_for_commit, latest_list
from ledger.integrity.check import check_integrity
from ledger.projections.entry_store import DatabaseEntryStore

REPOSITORY = "github.com/acme/infra"
HEAD = "a" * 40


def expected(*names, **fields):
    targets = [dict(zip(("stack", "environment"), name.split("@"), strict=True)) for name in names]
    return {"repository": f"https://{REPOSITORY}.git", "targets": targets} | fields


def of_commit(commit=HEAD, pull_request=7):
    return expected_for_commit(DatabaseEntryStore(), REPOSITORY, commit, pull_request)


def standing(response):
    return [target.stack for target in latest_list(DatabaseEntryStore(), response["id"]).record.targets]


def test_lists_for_a_pull_requests_commit_add_up(ci):
    assert of_commit() is None
    ci.make("/expected-targets", expected(commit=HEAD, pull_request=7))
    assert of_commit() == set()
    for name in ("network@prod", "dns@Prod"):
        ci.make("/expected-targets", expected(name, commit=HEAD, pull_request=7))
    assert of_commit() == of_commit(HEAD[:8]) == {("network", "prod"), ("dns", "prod")}
    assert of_commit(pull_request=8) is of_commit(pull_request=None) is of_commit("a" * 7 + "b" * 33) is None


def test_default_branchs_list_is_logged_only_when_it_changes(ci):
    lists = (["network@prod"], ["network@prod"], ["dns@prod"], ["network@prod"])
    responses = [ci.post("/expected-targets", expected(*names)) for names in lists]
    assert [response.status_code for response in responses] == [201, 200, 201, 201]
    assert standing(responses[0].json()) == ["network"]


def test_rerun_of_an_old_pipeline_does_not_replace_the_list(ci):
    newer = ci.make("/expected-targets", expected("dns@prod", committed_at="2024-05-02T00:00:00Z"))
    ci.make("/expected-targets", expected("network@prod", committed_at="2024-05-01T00:00:00Z"))
    assert standing(newer) == ["dns"]


def test_scoped_token_neither_expects_nor_drops_targets_outside_its_scope(ledger, ci):
    whole = ci.make("/expected-targets", expected("network@prod"))
    staging = ledger.pipeline("staging", environment="staging")
    assert staging.refusal("/expected-targets", expected("network@prod"))[0] == 403
    staging.make("/expected-targets", expected())
    assert standing(whole) == ["network"]


def test_pull_request_needs_its_commit(ci):
    assert ci.refusal("/expected-targets", expected(pull_request=7))[0] == 400


def silent_on(browser, query=""):
    return [(row.stack, row.has_runs) for row in browser.get(reverse("stacks"), {"q": query}).context["silent"].rows]


def test_stacks_page_names_the_targets_that_never_reported(ledger, ci):
    browser = ledger.browser("vera", "viewer")
    ci.make("/expected-targets", expected("network@prod", "<b>dns@prod", "mail@prod", "old@prod"))
    ci.record()
    assert silent_on(browser) == [("<b>dns", False), ("mail", False), ("old", False)]
    assert b"&lt;b&gt;dns" in browser.get(reverse("stacks")).content
    assert silent_on(browser, "mai") == [("mail", False)]
    ledger.person("olga", "operator").make("/stacks/retire", {"stack": "old", "reason": "Never built"})
    ci.make("/expected-targets", expected("network@prod", "mail@prod", "old@prod"))
    assert silent_on(browser) == [("mail", False)]
    assert check_integrity().runs == 1


def test_target_is_silent_an_hour_after_a_commit_changed_it(clock, ledger, ci):
    clock.set(hours=-3)
    ci.make("/expected-targets", expected("network@prod", "dns@prod", "early@prod", "recent@prod"))
    for stack in ("network", "dns", "recent"):
        ci.record(stack=stack)
    ci.record(stack="early", commit=HEAD)
    clock.set(minutes=-150)
    ci.make("/expected-targets", expected("network@prod", "dns@prod", "early@prod", commit=HEAD))
    clock.set(minutes=-10)
    ci.record(stack="dns", phase="plan")
    ci.record(stack="network", phase="drift")
    ci.make("/expected-targets", expected("recent@prod", commit="b" * 40))
    ci.make("/expected-targets", expected("recent@prod", commit=HEAD, pull_request=7))
    clock.set()
    assert silent_on(ledger.browser("vera", "viewer")) == [("network", True)]
