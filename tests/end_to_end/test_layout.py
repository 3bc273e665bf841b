"""What is on the first screen, on a desk and on a phone."""

import pytest

from tests.support import records
from tests.support.browser import sign_in

DESK, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 667}
INVESTIGATION = "/investigate?at=2026-04-07T03:00Z&env=layout"
FILTERS = "main :is(.segments > *, .chips a, .tabs a, form input, form select, form button)"
OFF_THE_EDGE = """(elements) => elements
    .filter((element) => element.checkVisibility() && element.getBoundingClientRect().right > innerWidth)
    .map((element) => element.outerHTML)"""


@pytest.fixture(scope="module")
def admin(server):
    """Twelve stacks fill the timeline, and the apply of the first failed."""
    token = server.token("layout")
    for number in range(12):
        run = records.run(
            stack=f"layout-{number}",
            environment="layout",
            status="succeeded" if number else "failed",
            intent=f"Send the traffic of every private subnet through gateway {number}",
            started_at="2026-04-07T01:00:00Z",
            finished_at="2026-04-07T01:05:00Z",
        )
        assert server.request("/api/v1/runs", token, run).status == 201
    return server.user("layout-admin", "admin")


def bottom(locator):
    box = locator.bounding_box()
    return box["y"] + box["height"]


def test_the_top_suspect_and_why_it_is_first_are_on_the_first_screen(server, admin, browser):
    sign_in(browser, server, admin)
    browser.goto(server.url + INVESTIGATION)
    assert "strongest reasons" in browser.inner_text("#why-first")
    reasons = browser.locator("#suspects .reasons")
    assert "Failed part-way" in reasons.inner_text()
    for screen in (DESK, PHONE):
        browser.set_viewport_size(screen)
        assert bottom(browser.locator("#why-first")) < bottom(reasons) <= screen["height"]

    stack = browser.get_by_label("Stack", exact=True)
    assert not stack.is_visible()
    browser.get_by_text("Filters: env:layout").click()
    stack.select_option("layout-3")
    with browser.expect_navigation():
        browser.get_by_role("button", name="Investigate").click()
    assert "gateway 3" in browser.inner_text("#suspects h3")


def test_a_phone_has_one_row_of_navigation_and_no_filter_off_the_edge(server, admin, browser):
    sign_in(browser, server, admin)
    browser.set_viewport_size(PHONE)
    for path in ("/?q=env:layout", INVESTIGATION, "/overview", "/stacks"):
        browser.goto(server.url + path)
        assert bottom(browser.locator(".masthead")) < 50, path
        assert not browser.locator(".section-pages").is_visible()
        browser.evaluate("document.querySelectorAll('main details').forEach((details) => (details.open = true))")
        assert browser.locator(FILTERS).evaluate_all(OFF_THE_EDGE) == [], path

    assert browser.get_by_role("link", name="Awaiting you").is_visible()
    browser.get_by_text("Menu", exact=True).click()
    assert browser.get_by_role("link", name="Investigate").is_visible()
    assert browser.get_by_role("button", name="Sign out").is_visible()
    browser.get_by_role("navigation", name="This section").get_by_role("link", name="Drift").click()
    browser.wait_for_url("**/drift*")
