import shlex
from unittest import mock

import pytest

from infraledger.client.connection import Connection
from infraledger.commands.main import main
from tests.support.records import failure, plan


@pytest.mark.parametrize(
    "failed",
    [
        failure(resource='aws_subnet.app["a b"]', message="It is public"),
        failure("main.deny", resource=None, message="-$(reboot) `x` is public"),
        failure("main.deny", message="The role's policy allows s3:*\non everything"),
    ],
)
def test_the_waive_command_in_a_finding_opens_the_gate_as_pasted(ledger, ci, failed):
    ledger.rules('[environments.prod]\nmax_waiver = "2d"')
    olga, apply = ledger.person("olga", "operator"), {"plan": plan(), "policy_results": [failed], "actor": "alice"}
    ci.record(phase="plan", **apply)
    [finding] = ci.gate(**apply)["findings"]
    arguments = shlex.split(finding["message"].rpartition(": infraledger ")[2])

    with mock.patch.object(Connection, "post", lambda _, route, body: olga.make(f"/{route}", body)):
        assert main(arguments) == 0

    assert arguments[-4:-2] == ["--expires", "2d"]
    assert ci.gate(**apply)["verdict"] == "excepted"
