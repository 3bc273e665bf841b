"""Fixtures for tests that drive a browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support.server import PASSWORD, TIMEOUT

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_STAY_ON_THIS_MACHINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@pytest.fixture
def browser():
    """A Playwright page in a new Chromium.

    It lasts for one test. Django refuses the ORM while Playwright's event loop runs, so a longer life would break the
    in-process tests that follow. For the same reason, use it with a real server and never with `db`.
    """
    chromium = next(filter(None, map(shutil.which, _NAMES)), None)
    if chromium is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", *_STAY_ON_THIS_MACHINE])
        page = launched.new_context().new_page()
        page.set_default_timeout(TIMEOUT * 1000)
        yield page
        launched.close()


@pytest.fixture
def console_errors(browser):
    """Grows by each script error, failed request and breach of the Content-Security-Policy."""
    errors = []
    browser.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
    browser.on("pageerror", lambda error: errors.append(str(error)))
    return errors


def sign_in(browser, server, name, password=PASSWORD):
    """Ends on the history."""
    browser.goto(f"{server.url}/login")
    browser.get_by_label("Name").fill(name)
    browser.get_by_label("Password").fill(password)
    browser.get_by_role("button", name="Sign in").click()
    browser.wait_for_url(f"{server.url}/rollouts")
    browser.goto(f"{server.url}/")
