"""Plain input, typed into the pages in Chromium."""

from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support import records
from tests.support.browser import sign_in


@pytest.fixture(scope="module")
def admin(server):
    token = server.token("plain-input")
    for environment, intent in {"plain-live": "Resize the pool", "plain-test": "Copy plain-live"}.items():
        times = {"started_at": "2026-03-02T01:00:00Z", "finished_at": "2026-03-02T01:05:00Z"}
        run = records.run(stack="plain-pool", environment=environment, intent=intent, **times)
        assert server.request("/api/v1/runs", token, run).status == 201
    return server.user("plain-admin", "admin")


def press(browser, name, role="button"):
    with browser.expect_navigation():
        browser.get_by_role(role, name=name, exact=True).click()


def test_names_times_and_zones_mean_what_was_typed(server, admin, browser, console_errors):
    sign_in(browser, server, admin)
    browser.get_by_label("Search the history").fill("plain-live since:2026-03-02 00:30")
    press(browser, "Search")
    assert 'Read as env:plain-live since:"2026-03-02 00:30"' in browser.inner_text("#query-reading")
    assert ["Resize the pool" in row for row in browser.locator(".runs tbody tr").all_inner_texts()] == [True]
    assert parse_qs(urlsplit(browser.url).query)["tz"] == ["UTC"]

    browser.goto(f"{server.url}/investigate")
    browser.get_by_label("When it broke").fill("2 Mar 2026, 3am")
    browser.get_by_label("Time zone").select_option("Europe/Berlin")
    browser.get_by_label("Stack", exact=True).select_option("plain-pool")
    browser.get_by_label("Anything else").fill("plain-live")
    press(browser, "6 hours")
    assert browser.locator(".suspects h3").all_inner_texts() == ["Resize the pool"]
    assert browser.get_by_label("Environment", exact=True).input_value() == "plain-live"

    press(browser, "Open an incident from this", "link")
    browser.get_by_label("Title").fill("The pool is empty")
    browser.get_by_label("Title").press("Enter")
    browser.get_by_role("heading", name="The pool is empty").wait_for()
    assert ("2026-03-02 03:00:00 CET" in browser.inner_text("main"), console_errors) == (True, [])


def test_a_setting_that_cannot_work_says_so(server, admin, browser):
    sign_in(browser, server, admin)
    browser.goto(f"{server.url}/waivers/new")
    typed = {"Policy": "no-ip", "Environment": "plain-lvie", "Reason": "For now", "Expires": "tomorrow 18:00"}
    for label, text in typed.items():
        browser.get_by_label(label, exact=True).fill(text)
    press(browser, "Grant waiver")
    assert ["Did you mean “plain-live”?" in text for text in browser.locator(".fault").all_inner_texts()] == [True]

    browser.goto(f"{server.url}/settings/tokens")
    browser.get_by_label("Name", exact=True).fill("both")
    browser.get_by_label("Environments").fill("plain-live, plain-test")
    press(browser, "Create token")
    assert "It matches 1 stack in plain-live and plain-test: plain-pool." in browser.inner_text("#tokens")
