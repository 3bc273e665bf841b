"""Each unit's status, from Terragrunt's logs in each format."""

import pytest

from tests.support.approving import client_fixture, ledger_fixture, runs  # noqa: F401
from tests.support.client import api

pytestmark = pytest.mark.programs("terragrunt", "opentofu")

RESOURCE = 'resource "terraform_data" "first" {}\n'
FAILS_ONCE = """
resource "terraform_data" "second" {
  depends_on = [terraform_data.first]
  provisioner "local-exec" { command = "test -e tried || { touch tried; echo transient; exit 3; }" }
}
"""
RETRY = """
errors {
  retry "transient" {
    retryable_errors   = [".*transient.*"]
    max_attempts       = 2
    sleep_interval_sec = 0
  }
}
"""
HOOK = """
terraform {
  WHEN_hook "check" {
    commands = ["apply"]
    execute  = ["false"]
  }
}
"""
UNITS = {
    "sound": ("", "succeeded"),
    "retried": (RETRY, "succeeded"),
    "before": (HOOK.replace("WHEN", "before"), "failed"),
    "after": (HOOK.replace("WHEN", "after"), "failed"),
    "invalid": ('inputs = { name = file("absent") }', "failed"),
    "dependent": ('dependencies { paths = ["../before"] }', "blocked"),
}


@pytest.mark.parametrize("log_format", ["pretty", "key-value", "json"])
def test_each_unit_has_its_own_status_in_every_log_format(ledger, client, log_format):
    for name, (configuration, _) in UNITS.items():
        (client.folder / name).mkdir()
        (client.folder / name / "terragrunt.hcl").write_text(configuration)
        (client.folder / name / "main.tf").write_text(RESOURCE + FAILS_ONCE * (name == "retried"))
    command = ("terragrunt", "run", "--all", "--non-interactive", "--tf-path=tofu", f"--log-format={log_format}")
    applied = client("run", f"--stack={log_format}", "--", *command, "--", "apply")
    assert applied.returncode == 1, applied.stderr
    recorded = {run["stack"].partition("/")[2]: run for run in runs(ledger, f"stack:{log_format}/*")}
    assert {name: run["status"] for name, run in recorded.items()} == {name: unit[1] for name, unit in UNITS.items()}
    assert [change["outcome"] for change in recorded["retried"]["result"]["changes"]] == ["done", "done"]


def test_each_units_plan_and_apply_send_its_own_values(ledger, client):
    (client.folder / "rules.toml").write_text("[environments.dev]\nrecord_values = true\n")
    assert client("rules", "push", "rules.toml", INFRALEDGER_TOKEN=ledger.dana).returncode == 0
    for name in ("app", "network"):
        (client.folder / name).mkdir()
        (client.folder / name / "terragrunt.hcl").write_text("")
        (client.folder / name / "main.tf").write_text(f'resource "terraform_data" "a" {{ input = "{name}" }}')
    command = ("terragrunt", "run", "--all", "--non-interactive", "--tf-path=tofu", f"--out-dir={client.folder}/plans")
    for phase in ("plan", "apply"):
        done = client("run", "--stack=values", "--env=dev", "--", *command, "--", phase)
        assert done.returncode == 0, done.stderr
    recorded = runs(ledger, "stack:values/*")
    sent = [api(ledger, ledger.dana, f"runs/{run['id']}/values")["results"] for run in recorded]
    assert [f"values/{value['after']}" for [value] in sent] == [run["stack"] for run in recorded]
    assert len(recorded) == 4
