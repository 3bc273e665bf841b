"""Forms in Chromium, and sent at the same moment, against the real server."""

import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import pytest

from tests.support import records, sessions
from tests.support.browser import sign_in
from tests.support.server import PASSWORD, TIMEOUT

# Two presses before the first response, which is what a double click is over a slow network.
PRESS_TWICE = "(button) => { button.click(); setTimeout(() => button.click(), 5) }"


@pytest.fixture(scope="module")
def admin(server):
    return server.user("forms-admin", "admin")


def test_a_form_sent_eight_times_at_once_runs_once_and_each_response_has_the_secret(server, admin):
    session, path, name = sessions.sign_in(server, admin), "/settings/all-tokens", uuid.uuid4().hex
    token = re.search('name="csrfmiddlewaretoken" value="(.*?)"', server.request(path, headers=session).text)[1]
    body = urlencode({"csrfmiddlewaretoken": token, "name": name, "environment": "*", "stack": "*"}).encode()

    def send(_):
        with urlopen(Request(server.url + path, body, session), timeout=TIMEOUT) as response:
            return re.search('id="secret".*?<code>(.*?)<', response.read().decode())[1]

    with ThreadPoolExecutor(8) as pool:
        [secret] = set(pool.map(send, range(8)))
    assert server.request("/api/v1/whoami", secret).status == 200
    assert server.request(path, headers=session).text.count(f"Revoke “{name}”") == 1


def test_without_scripts_a_secret_outlasts_a_reload_and_deactivating_asks_first(server, admin, browser):
    leaver = server.user("forms-leaver", "viewer")
    page = browser.context.browser.new_context(java_script_enabled=False).new_page()
    sign_in(page, server, admin)
    page.goto(f"{server.url}/settings/tokens")
    page.get_by_label("Name").fill("laptop")
    page.get_by_role("button", name="Create token").click()
    secret = page.locator("#secret").inner_text()
    page.reload()
    assert (page.locator("#tokens tbody tr").count(), page.locator("#secret").inner_text()) == (1, secret)

    page.goto(f"{server.url}/settings/users")
    page.get_by_role("link", name=leaver).click()
    page.get_by_role("button", name="Deactivate").click()
    page.get_by_role("heading", name=f"Deactivate {leaver}?").wait_for()
    page.goto(page.url)  # Enter in the address bar
    page.get_by_role("button", name="Deactivate").click()
    page.get_by_role("heading", name=f"Deactivate {leaver}?").wait_for()
    page.get_by_role("button", name="Deactivate").click()
    page.get_by_text(f"{leaver} is deactivated.").wait_for()


def test_a_cause_is_marked_from_a_suspect_across_a_sign_in_and_a_double_click(server, admin, browser, console_errors):
    stack = f"forms-{uuid.uuid4().hex[:8]}"
    server.request("/api/v1/runs", server.token("forms"), records.run(stack=stack, intent="Shrink the subnet"))
    sign_in(browser, server, admin)
    browser.goto(f"{server.url}/investigate?q=stack:{stack}")
    browser.get_by_role("link", name="Mark as the cause").click()
    browser.get_by_label("A new incident").check()
    browser.get_by_label("Title").fill(f"{stack} is dwon")
    browser.get_by_label("Why it was the cause").fill("No addresses were left")

    browser.context.clear_cookies(name=re.compile("_session$"))
    browser.get_by_role("button", name="Mark as the cause").click()
    browser.get_by_label("Name").fill(admin)
    browser.get_by_label("Password").fill(PASSWORD)
    browser.get_by_role("button", name="Sign in").click()
    browser.get_by_role("button", name="Send it").evaluate(PRESS_TWICE)
    browser.locator("#causes").get_by_text("No addresses were left").wait_for()

    browser.get_by_text("Correct the title, start or scope").click()
    browser.get_by_label("Title").fill(f"{stack} is down")
    browser.get_by_role("button", name="Correct the incident").click()
    browser.get_by_role("heading", name=f"{stack} is down").wait_for()
    browser.goto(f"{server.url}/overview")
    browser.get_by_role("link", name="Open incidents").click()
    assert browser.locator("a.title", has_text=stack).all_inner_texts() == [f"{stack} is down"]
    assert (browser.locator(".tabs [aria-current=page]").inner_text().split()[0], console_errors) == ("Open", [])
