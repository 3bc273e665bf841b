"""Whatever reads the whole history shows a bar at a terminal, and none in a pipeline's log."""

import re

import pytest

from tests.support import records
from tests.support.client import Client
from tests.support.server import COMMAND, Server


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("progress"), celery=False) as server:
        server.start()
        yield server


@pytest.fixture(scope="module")
def auditor(ledger, tmp_path_factory):
    token = ledger.token("laptop", user=ledger.user("ann", "admin"))
    ledger.request("/api/v1/runs", token, records.run())
    return Client(tmp_path_factory.mktemp("auditor"), INFRALEDGER_URL=ledger.url, INFRALEDGER_TOKEN=token)


def screen_of(client, *arguments):
    with client.in_terminal(*arguments) as terminal:
        assert terminal.exit_code() == 0, terminal.screen
        return terminal.screen.decode()


def bars_on(screen):
    return list(dict.fromkeys(re.findall(r"(\w[\w ]+) \[[# ]{30}\] +\d+%", screen.replace("\x1b[K", ""))))


def is_plain(done):
    return done.returncode == 0 and not re.search(r"[\r\x1b]|\] +\d+%", done.stdout + done.stderr)


@pytest.mark.parametrize("name", ["runs.csv", "bundle.zip"])
def test_an_export_shows_its_making_and_its_download(ledger, auditor, name):
    identity = auditor.json("export", "-o", name, "--json")["id"]
    with ledger.connection() as database:
        # As a large one would be. This server has no worker to finish it.
        database.execute("UPDATE ledger_exportjob SET state = 'working', percent = 40")
        with auditor.in_terminal("export", "--id", identity, "-o", name) as terminal:
            terminal.wait_for("40%")
            database.execute("UPDATE ledger_exportjob SET state = 'ready', percent = 100")
            assert terminal.exit_code() == 0
    assert bars_on(terminal.screen.decode()) == ["Exporting", "Downloading"]
    assert b" \rinfraledger: Saved" in terminal.screen
    assert is_plain(auditor("export", "-o", name))


def test_verify_shows_a_bar(ledger, auditor):
    assert auditor("export", "-o", "checked.zip").returncode == 0
    arguments = ("verify", "checked.zip", "--key", ledger.cli("key", "show").stdout.strip())
    assert bars_on(screen_of(auditor, *arguments)) == ["Checking"]
    assert is_plain(auditor(*arguments))


@pytest.mark.parametrize(("command", "first"), [("check", "Hashing entries"), ("rebuild", "Indexing entries")])
def test_check_and_rebuild_show_a_bar_for_each_pass(ledger, tmp_path, command, first):
    operator = Client(tmp_path, command=(*COMMAND, "--data-dir", str(ledger.data_dir)))
    assert bars_on(screen_of(operator, command)) == [first, "Assessing runs"]
    assert is_plain(ledger.cli(command))
