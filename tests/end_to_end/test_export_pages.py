"""An auditor exports in Chromium, and pastes the pages' commands on a machine that has only Python."""

import re
import shutil
import subprocess
import sys
import zipfile

from playwright.sync_api import expect

from tests.support import records
from tests.support.browser import sign_in


def test_every_command_that_the_pages_offer_verifies_a_true_bundle(private_server, browser, console_errors, tmp_path):
    server, folder, programs = private_server, tmp_path / "Downloads", tmp_path / "bin"
    programs.mkdir()
    (programs / "python3").write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS "$@"\n')  # no installed package
    (programs / "python3").chmod(0o755)

    def download(name):
        with browser.expect_download() as started:
            browser.get_by_role("link", name=name).click()
        started.value.save_as(path := folder / started.value.suggested_filename)
        return path

    def paste(command):
        done = subprocess.run(
            command, shell=True, cwd=folder, env={"PATH": str(programs)}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def shown(name):
        return browser.locator(f"#{name}").text_content()

    token = server.token("ci")
    for fields in ({}, {"status": "blocked"}, {"environment": "dev"}):
        receipt = server.request("/api/v1/runs", token, records.run(**fields)).json["receipt"]
    sign_in(browser, server, server.user("ada", "auditor"))
    browser.goto(f"{server.url}/exports")
    browser.get_by_label("Environment").select_option("prod")
    browser.get_by_label("Period", exact=True).select_option("The last 30 days")
    expect(browser.get_by_label("First day")).to_be_hidden()
    browser.get_by_role("button", name="Export").click()
    expect(browser.locator("#counts")).to_contain_text("1 attempt was blocked", timeout=60_000)
    page, bundle = browser.url, download("Download the evidence bundle")
    assert re.fullmatch(r"infraledger-audit-prod-[\d-]{10}-to-[\d-]{10}-\w+\.zip", bundle.name)
    download("Download the verifier")
    assert paste(shown("hash-command")).strip() == shown("verifier-hash")
    instructions = zipfile.ZipFile(bundle).read("HOW-TO-VERIFY.txt").decode()
    for text in (f"{server.url}/infraledger.pyz", *map(shown, ("verifier-hash", "hash-command", "verify-command"))):
        assert text in instructions
    offline = shown("verify-command")
    assert "1 change, and 1 blocked attempt" in paste(offline)
    download("download today's checkpoint")
    assert "agrees with ledger.checkpoint" in paste(shown("compare-command"))

    server.cli("key", "rotate")
    browser.goto(page)
    assert shown("verify-command") == offline
    download("download today's checkpoint")
    assert "agrees with ledger.checkpoint" in paste(shown("compare-command"))
    browser.goto(f"{server.url}/integrity")
    shutil.copy(bundle, folder / "bundle.zip")
    assert "agrees with ledger.checkpoint" in paste(shown("verify-command"))
    (folder / "bundle.zip").write_text(receipt)
    assert "is a receipt for an entry that is in the log" in paste(shown("verify-command"))
    assert console_errors == []
