"""The pages in Chromium, against the real server."""

import csv
import os
import shutil
import subprocess
import uuid
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.support import records
from tests.support.browser import sign_in
from tests.support.samples import MADE
from tests.support.server import PASSWORD, TIMEOUT

PHONE = {"width": 375, "height": 700}


@pytest.fixture(scope="module")
def reader(server):
    return server.user("pages-viewer", "viewer")


@pytest.fixture(scope="module")
def record(server):
    token = server.token("pages")

    def post(run):
        answer = server.request("/api/v1/runs", token, run | {"key": str(uuid.uuid4())})
        assert answer.status == 201, answer.text
        return answer.json

    return post


def paste(lines, folder):
    """Runs the lines in a shell whose home is the folder."""
    variables = {"PATH": os.environ["PATH"], "HOME": str(folder), "CHECKPOINT_DISABLE": "1"}
    done = subprocess.run(
        ["sh", "-e"],
        input="\n".join(lines),
        cwd=folder,
        env=variables,
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )
    assert done.returncode == 0, done.stderr


def test_first_admin_pastes_the_lines_of_the_empty_history_and_finds_the_runs(
    private_server, browser, console_errors, tmp_path
):
    tool = shutil.which("tofu") or shutil.which("terraform")
    if not tool or not shutil.which("curl"):
        pytest.skip("the lines need curl, and tofu or terraform")
    referers = []
    browser.on("request", lambda request: referers.append(request.headers.get("referer", "")))
    browser.goto(private_server.first_admin_url())
    for label, typed in {"Name": "root", "New password": PASSWORD, "Repeat it": PASSWORD}.items():
        browser.get_by_label(label).fill(typed)
    browser.get_by_role("button", name="Create admin").click()
    browser.get_by_role("heading", name="Record your first run").wait_for()

    shutil.copy(MADE / "_project" / "main.tf", tmp_path)
    paste([f"'{tool}' init", *browser.locator(".snippet pre").all_inner_texts()], tmp_path)

    with browser.expect_navigation():
        browser.get_by_role("link", name="Show the history").click()
    phases = [" ".join(cell.split()) for cell in browser.locator("td.phase").all_inner_texts()]
    assert phases == ["succeeded apply", "succeeded apply", "succeeded plan"]
    browser.locator("a.open").first.click()
    browser.get_by_role("heading", name="What to do next").wait_for()
    assert f"{private_server.url}/" in referers
    assert [referer for referer in referers if "/setup/" in referer] == []
    assert console_errors == []


def test_reader_filters_downloads_the_csv_and_opens_a_run(server, reader, record, browser, console_errors):
    wanted = record(records.complete_run(stack="pages-network"))
    record(records.run(stack="pages-network", environment="dev"))
    sign_in(browser, server, reader)
    browser.keyboard.type("/stack:pages-network\n")
    browser.get_by_text("2 matching runs").wait_for()
    browser.get_by_role("table").get_by_role("link", name="prod", exact=True).click()
    browser.get_by_text("1 matching run").wait_for()

    with browser.expect_download() as download:
        browser.get_by_role("link", name="Download CSV").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as saved:
        assert [row["id"] for row in csv.DictReader(saved)] == [wanted["id"]]

    browser.set_viewport_size(PHONE)
    assert not browser.locator("thead").is_visible()
    browser.get_by_role("link", name="Pods ran out of addresses").click()
    assert "cidr_block" in browser.locator("#changes").inner_text()
    assert console_errors == []


def test_endless_words_never_push_a_page_wider_than_the_screen(server, reader, record, browser):
    word = "w" * 5000
    change = records.change(word, word, attributes=[word], previous_address=word)
    wordy = {"stack": "pages-" + word[:240], "intent": word, "actor": word, "plan": records.plan("wordy", change)}
    wordy |= records.pull_request(title=word, author=word)
    plan, run = (record(records.complete_run(phase=phase, **wordy)) for phase in ("plan", "apply"))
    sign_in(browser, server, reader)
    for size in (browser.viewport_size, PHONE):
        browser.set_viewport_size(size)
        for url in (f"{server.url}/?q=stack:pages-w*", run["url"], f"{server.url}/plans/{plan['id']}"):
            browser.goto(url)
            assert browser.evaluate("document.documentElement.scrollWidth") == size["width"], url


def test_approver_follows_the_gates_link_on_a_phone_and_then_decides_a_pull_request(
    private_server, browser, console_errors
):
    server, code = private_server, records.pull_request(title="Tag everything")
    admin, token = server.token("laptop", user=server.user("bob", "admin")), server.token("ci")
    rules, signed = b"[environments.prod]\napprovals = 1", {"Authorization": f"Bearer {admin}"}
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=TIMEOUT)) as connection:
        connection.request("PUT", "/api/v1/rules", rules, signed | {"Content-Type": "application/toml"})
        assert connection.getresponse().status == 200

    def gate(stack):
        return server.request("/api/v1/gate", token, records.run(stack=stack, plan=records.plan(), **code)).json

    link, *_ = [gate(stack)["approval_url"] for stack in ("network", "app", "dns", "mail")]
    browser.set_viewport_size(PHONE)
    browser.goto(link)
    browser.get_by_label("Name").fill("bob")
    browser.get_by_label("Password").fill(PASSWORD)
    browser.get_by_role("button", name="Sign in").click()
    browser.wait_for_url(link)
    browser.get_by_role("link", name="Go to your decision").click()
    browser.get_by_role("button", name="Reject").click()
    assert browser.locator("textarea:invalid:focus").count() == 1
    browser.get_by_label("I declare that this is not me").check()
    browser.keyboard.press("Enter")
    browser.get_by_role("button", name="Approve").click()
    browser.get_by_role("heading", name="The gate would allow it").wait_for()

    browser.get_by_label("Breadcrumb").get_by_role("link", name="Awaiting you").click()
    stale = browser.context.new_page()
    stale.goto(f"{server.url}/approvals")
    browser.get_by_role("link", name="mail in prod").click()
    browser.get_by_label("Comment").fill("Wrong zone")
    browser.get_by_role("button", name="Reject").click()
    browser.get_by_text("That stands until").first.wait_for()

    browser, posts = stale, []  # the list as it was before the rejection, which is also what Back can show
    browser.set_viewport_size(PHONE)
    browser.on("request", lambda request: posts.append(request.url) if request.method == "POST" else None)
    browser.get_by_label("I declare that this is not me").check()
    browser.get_by_label("Leave out dns in prod").press("Enter")
    browser.get_by_label("Leave out dns in prod").check()
    assert posts == []
    assert browser.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    browser.get_by_role("button", name="Approve the rest").click()
    browser.get_by_text("You approved 1 plan, and left out 2.").wait_for()
    browser.get_by_text("you have rejected mail in prod since").wait_for()
    assert [gate(stack)["allowed"] for stack in ("network", "app", "dns", "mail")] == [True, True, False, False]
    assert console_errors == []


def test_api_reference_renders_under_the_content_security_policy(server, reader, browser, console_errors):
    sign_in(browser, server, reader)
    browser.get_by_role("link", name="Settings").click()
    browser.get_by_role("link", name="API", exact=True).click()
    browser.get_by_text("Runs, newest first").wait_for()
    assert console_errors == []
