"""Values from the real tool, through the client, to the real server and its backup."""

import json
import shutil
import subprocess
import zipfile

import pytest

from tests.support.approving import client_fixture, ledger_fixture, runs  # noqa: F401
from tests.support.client import CANARY, Gateway, api
from tests.support.samples import MADE

TOOL = shutil.which("tofu") or shutil.which("terraform")
RULES = '[environments.prod]\napprovals = 1\nrecord_values = true\nhide_values = ["owner"]\n[environments.dev]\n'
CODE = """
variable "replicas" {
  type    = number
  default = 2
}
variable "login" { sensitive = true }
resource "terraform_data" "app" {
  input = { replicas = var.replicas, login = var.login, owner = "CANARY-${var.replicas}", zone = "unchanged" }
}
"""
SECRETS = MADE / "plan-secrets.tofu" / "plan.json"


@pytest.fixture(autouse=True)
def rules(ledger, client):
    (client.folder / "rules.toml").write_text(RULES)
    assert client("rules", "push", "rules.toml", INFRALEDGER_TOKEN=ledger.dana).returncode == 0


def values(ledger, run):
    results = api(ledger, ledger.dana, f"runs/{run['id']}/values")["results"]
    return {value["path"]: (value["before"], value["after"]) for value in results}


@pytest.mark.skipif(not TOOL, reason="neither terraform nor tofu is on PATH")
def test_a_plan_that_waits_at_the_gate_has_its_values_and_no_secret_arrives(ledger, client, tmp_path):
    (client.folder / "main.tf").write_text(CODE)
    for command in (["apply", "-auto-approve", f"-var=login={CANARY}-old"], ["plan", "-out=tfplan", "-var=replicas=3"]):
        variables = client.variables | {"TF_VAR_login": f"{CANARY}-new"}
        subprocess.run([TOOL, *command], cwd=client.folder, env=variables, check=True, capture_output=True)
    refused = client("run", "--stack=app", "--gate", "--", TOOL, "apply", "tfplan")
    assert (refused.returncode, "warning" in refused.stderr.lower()) == (1, False), refused.stderr
    [blocked] = runs(ledger, "stack:app")
    hidden = ("(hidden)", "(hidden, changed)")
    assert values(ledger, blocked) == {"input.replicas": (2, 3), "input.login": hidden, "input.owner": hidden}

    assert ledger.cli("backup", str(tmp_path / "backup.zip")).returncode == 0
    with zipfile.ZipFile(tmp_path / "backup.zip") as backup:
        saved = b"".join(map(backup.read, backup.namelist()))
    assert b"input.replicas".hex().encode() in saved
    assert not any(form in saved for text in (b"CANARY", b"unchanged") for form in (text, text.hex().encode()))


@pytest.mark.slow
def test_a_restored_backup_has_the_values(ledger, client, new_server, tmp_path):
    assert client("record", "--stack=restored", "--plan", MADE / "plan-update.tofu" / "plan.json").returncode == 0
    assert ledger.cli("backup", str(tmp_path / "backup.zip")).returncode == 0
    restored = new_server()
    shutil.rmtree(restored.folder.path, ignore_errors=True)
    done = restored.cli("restore", str(tmp_path / "backup.zip"), "--checkpoint", str(ledger.folder.keys / "checkpoint"))
    assert (done.returncode, restored.cli("check").returncode) == (0, 0), done.stderr
    restored.start().dana = ledger.dana
    [run] = runs(restored, "stack:restored")
    assert values(restored, run) == values(ledger, run) != {}


def test_a_ledger_that_does_not_ask_gets_one_request_and_no_value(client):
    with Gateway(201, json.dumps({"id": "a", "receipt": "r"}).encode()) as gateway:
        assert (
            client("record", "--plan", SECRETS, INFRALEDGER_URL=f"http://127.0.0.1:{gateway.server_port}").returncode
            == 0
        )
    [request] = [request for request in gateway.requests if b'"plan"' in request or b"values" in request]
    assert b"SECRET-attr" not in request


def test_values_are_never_spooled_or_printed(ledger, client):
    printed = client("record", "--plan", SECRETS, "--dry-run")
    spooled = client("record", "--plan", SECRETS, "--stack=spooled", INFRALEDGER_URL="")
    assert "SECRET-attr" not in printed.stdout + spooled.stderr + json.dumps(client.spooled())
    assert client("flush").returncode == 0
    assert values(ledger, *runs(ledger, "stack:spooled")) == {}


def test_each_of_terragrunts_units_has_its_values(ledger, client):
    recorded = client("record", "--stack=live", "--phase=plan", "--plan", MADE / "terragrunt" / "plans")
    triggers = {unit["stack"]: values(ledger, unit).get("triggers_replace") for unit in runs(ledger, "stack:live/*")}
    expected = {"live/network": (None, 1), "live/services/app": (None, False), "live/services/web": None}
    assert triggers == expected, recorded.stderr


def test_a_plan_that_was_only_printed_says_why_it_has_no_values(client):
    recorded = client("record", "--stack=printed", "--plan", MADE / "plan-update.tofu" / "plan.txt")
    assert (recorded.returncode, "read from a saved plan" in recorded.stderr) == (0, True)
