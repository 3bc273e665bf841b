"""The demo's three incidents, as somebody on call meets them: in Chromium, knowing a time and perhaps a stack."""

from datetime import datetime

import pytest

from tests.support.client import Client
from tests.support.demo import sign_in_to_demo

# Each incident, and what its cause must show without another click.
INCIDENTS = {
    "Payments time out": ["NAT gateways look idle", "Waived", "A week's trial", "by amara"],
    "Checkout cannot queue orders": ["naming standard", "Destructive", "aws_iam_role.workloads"],
    "Some orders are not saved": ["state file was changed outside any recorded run", "afterwards", "from serial"],
}


@pytest.fixture(scope="module")
def token(demo_server):
    return demo_server.token("investigations", user="demo")


def what_is_known(server, token, title):
    """When it began, and the run that turned out to be its cause."""
    listed = server.request("/api/v1/incidents?state=all", token).json["results"]
    [incident] = [incident for incident in listed if incident["title"] == title]
    [cause] = incident["causes"]
    return datetime.fromisoformat(incident["began_at"]), cause


def ask(browser, label, text):
    browser.get_by_label(label).fill(text)
    with browser.expect_navigation():
        browser.get_by_role("button", name="Investigate").click()


def among_the_first_three(browser, run):
    [card] = [
        card for card in browser.locator(".suspects > li").all()[:3] if card.locator(f'h3 a[href*="{run}"]').count()
    ]
    return card


@pytest.mark.parametrize("title", INCIDENTS)
def test_the_cause_is_among_the_first_three_suspects_two_clicks_from_signing_in(
    demo_server, token, browser, console_errors, title
):
    began_at, cause = what_is_known(demo_server, token, title)
    sign_in_to_demo(browser, demo_server)
    browser.get_by_role("navigation", name="Main").get_by_role("link", name="Investigate").click()
    ask(browser, "When it broke", f"{began_at:%Y-%m-%d %H:%M}")
    shown = among_the_first_three(browser, cause).inner_text()
    assert [words for words in INCIDENTS[title] if words not in shown] == []

    ask(browser, "Anything else", "stack:checkout env:prod")
    assert "Upstream: checkout depends on" in among_the_first_three(browser, cause).inner_text()
    narrowed = browser.url
    browser.locator(f'.track a[href*="{cause}"] g').click(force=True)
    browser.wait_for_url(f"**/runs/{cause}*")
    browser.go_back()
    assert (browser.url, console_errors) == (narrowed, [])


@pytest.mark.parametrize("title", INCIDENTS)
def test_the_cause_hides_among_twenty_harmless_changes_some_of_them_later(demo_server, token, title):
    began_at, cause = what_is_known(demo_server, token, title)
    suspects = demo_server.request(f"/api/v1/investigation?at={began_at:%Y-%m-%dT%H:%MZ}", token).json["suspects"]
    [found] = [suspect for suspect in suspects if suspect["run"] == cause]
    happened = f"{began_at:%Y-%m-%d}T12:05" if found["only_noticed"] else found["began_at"]
    applies = [apply for suspect in suspects for apply in (suspect, *suspect["other_applies"])]
    harmless = [apply["began_at"] for apply in applies if apply["signals"] == ["time"]]
    assert len(harmless) >= 20
    assert sum(at > happened for at in harmless) >= 3


def test_the_command_names_the_same_cause_with_its_reasons_and_context(demo_server, token, tmp_path):
    began_at, cause = what_is_known(demo_server, token, "Payments time out")
    client = Client(tmp_path, INFRALEDGER_URL=demo_server.url, INFRALEDGER_TOKEN=token)
    asked = ("investigate", "stack:checkout", "-env:dev,staging", "--at", began_at.isoformat(), "--limit", "1")
    printed = client(*asked).stdout
    for words in ("1. network in prod: Two of", "- Waived", "! waived:", f"/runs/{cause}", "payment-provider"):
        assert words in printed
    assert [suspect["run"] for suspect in client.json(*asked, "--json")["suspects"]] == [cause]
    refused = client("investigate", "--window", "6")
    assert (refused.returncode, "is not a duration" in refused.stderr) == (3, True)
