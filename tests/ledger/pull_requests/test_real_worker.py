import pytest

from tests.support import records
from tests.support.client import Client
from tests.support.forge import FORGE_TOKEN
from tests.support.forge_comments import WritableGitHub, plan_of
from tests.support.ruled_ledger import RuledLedger
from tests.support.server import Server, wait_until


@pytest.mark.slow
def test_the_real_client_and_then_the_real_worker_keep_the_status(tmp_path):
    with Server(tmp_path / "data") as server, WritableGitHub(tmp_path) as github:
        ledger = RuledLedger(server.start(), b"[environments.prod]\napprovals = 1\n")
        client = Client(tmp_path, INFRALEDGER_URL=server.url, INFRALEDGER_TOKEN=ledger.pipeline)
        pull = github.open(7, "alice")
        planned = plan_of(github, pull)
        server.request("/api/v1/runs", ledger.pipeline, records.run(**planned))
        assert "pending (1 target: 1 awaiting approval)" in client("comment", **github.on_pull_request(pull)).stderr

        options = ("comment=true", "repositories=github.example/acme/*", f"api={github.url}")
        flags = ("--kind=github", "--credential-stdin", *(f"--option={option}" for option in options))
        assert server.cli("sender", "create", "github", *flags, stdin=FORGE_TOKEN).returncode == 0
        assert "server keeps the comment" in client("comment", **github.on_pull_request(pull)).stderr
        ledger.post("approvals", {"stack": "network", "environment": "prod", "plan_hash": planned["plan"]["hash"]})

        wait_until(lambda: github.state_on(pull.head) == "success" and "1 ready" in github.comment, "the update")
