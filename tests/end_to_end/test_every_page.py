"""What holds for every page. The pages are found by following the demo's links, and checked against the routes."""

from collections import deque
from urllib.parse import parse_qs, urlsplit

from axe_playwright_python.sync_playwright import Axe
from django.urls import resolve

from infraledger_server import urls
from tests.support.demo import sign_in_to_demo
from tests.support.thoroughness import size
from tests.test_routes import ALLOWED, routes

DESK, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 700}
NOT_PAGES = {"awaiting-count", "client", "suggestions", "history-csv", "receipt", "incident-export", "export-file"}
NOT_PAGES |= {"begin-sign-on", "finish-sign-on", "unsent-form"}
PAGES = {route.name for route in routes(urls.PAGES) if "GET" in ALLOWED[route.name]} - NOT_PAGES

# Searches whose first run has parts that the newest run lacks.
KINDS_OF_RUN = ("finding:plan-mismatch", "is:waived phase:apply", "status:failed", "is:break-glass")

LINKS = "[...document.links].filter((link) => link.origin === location.origin).map((link) => link.href)"
UNFOLD = "document.querySelectorAll('details').forEach((each) => (each.open = true))"
# The rows of a long list are alike, and axe takes its time over each.
SHORTEN = """(kept) => document.querySelectorAll(`:is(tbody tr, option):nth-child(n+${kept + 1})`)
    .forEach((row) => row.remove())"""
AUDIT = """async (options) => (await axe.run(options)).violations
    .filter((each) => ["serious", "critical"].includes(each.impact))
    .map((each) => `${each.id} at ${each.nodes[0].html}`)"""
# Rules whose findings are never serious are not worth their time.
MILD_RULES_OFF = """() => axe.configure({rules: axe._audit.rules
    .filter((rule) => ["minor", "moderate"].includes(rule.impact))
    .map((rule) => ({id: rule.id, enabled: false}))})"""
# The other rules give the same answer in any colours and at any width.
OF_LOOKS = ["color-contrast", "link-in-text-block", "scrollable-region-focusable", "link-name", "button-name"]


def view_of(url):
    """Addresses that differ only in an id or a search are one view."""
    parts = urlsplit(url)
    parameters = parse_qs(parts.query)
    route = resolve(parts.path).url_name
    tab = () if route == "rules-version" else (*parameters.get("state", ()), *parameters.get("view", ()))
    return route, *tab, route == "resource" and bool(parameters)


def first_run(browser, server, query):
    browser.goto(f"{server.url}/?q={query}")
    return server.url + browser.locator("a.open").first.get_attribute("href")


def walk(browser, starts):
    """Opens each of `starts`, and one address of every view that links lead to."""
    waiting, seen = deque(starts), set(map(view_of, starts))
    while waiting:
        url = waiting.popleft()
        assert browser.goto(url).status == 200, url
        for link in browser.evaluate(LINKS):
            if (view := view_of(link)) not in seen and view[0] in PAGES:
                seen.add(view)
                waiting.append(link)
        yield url


def serious_faults(browser, **options):
    return browser.evaluate(AUDIT, {"resultTypes": ["violations"], **options})


def sideways_scroll(browser):
    beyond = browser.evaluate("document.documentElement.scrollWidth") - browser.viewport_size["width"]
    return [f"{beyond}px wider than a screen of {browser.viewport_size['width']}"] if beyond > 0 else []


def faults_of(browser):
    """Light on a desk, and dark on a phone."""
    browser.evaluate(UNFOLD)
    faults = sideways_scroll(browser)
    browser.set_viewport_size(PHONE)
    faults += sideways_scroll(browser)
    browser.evaluate(SHORTEN, size(3, 8))
    browser.evaluate(MILD_RULES_OFF)
    browser.emulate_media(color_scheme="dark")
    faults += [f"dark: {violation}" for violation in serious_faults(browser, runOnly=OF_LOOKS)]
    browser.set_viewport_size(DESK)
    browser.emulate_media(color_scheme="light")
    return faults + serious_faults(browser)


def test_every_page_is_accessible_fits_a_phone_and_keeps_to_the_security_policy(demo_server, browser, console_errors):
    home = demo_server.url
    browser.add_init_script(Axe().axe_script)
    browser.set_viewport_size(DESK)
    browser.goto(f"{home}/login")
    faults = {browser.url: faults_of(browser)}
    sign_in_to_demo(browser, demo_server)
    runs = [first_run(browser, demo_server, query) for query in KINDS_OF_RUN]
    for url in walk(browser, [f"{home}/?q=env:prod", f"{home}/investigate?window=3d", *runs]):
        faults[url] = faults_of(browser) + console_errors
        console_errors.clear()
    assert {url: found for url, found in faults.items() if found} == {}
    assert {view_of(url)[0] for url in faults} == PAGES


def test_a_zone_is_chosen_without_losing_the_view_and_back_restores_each_view(demo_server, browser):
    def view():
        return browser.get_by_label("Search the history").input_value(), browser.locator("td.when").all_inner_texts()

    def follow(role, name):
        with browser.expect_navigation():
            browser.get_by_role(role, name=name).first.click()

    browser.context.new_cdp_session(browser).send("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Tokyo"})
    sign_in_to_demo(browser, demo_server)
    browser.get_by_label("Search the history").fill("env:prod")
    follow("button", "Search")
    follow("link", "Time zone: UTC")
    follow("button", "Use this browser's: Asia/Tokyo")
    in_prod = query, times = view()
    assert (query, {time.split()[-1] for time in times}) == ("env:prod", {"JST"})

    follow("link", "Violations")
    violations = view()
    assert violations[0] == "env:prod verdict:violation"
    follow("link", "Overview")
    for earlier in (violations, in_prod):
        browser.go_back()
        assert view() == earlier
