import json
import re
from concurrent.futures import ThreadPoolExecutor

from tests.support.server import postmaster_of

RUN = {"stack": "tokens", "environment": "dev", "phase": "plan", "status": "succeeded"}


def test_a_token_works_in_its_scope_until_it_is_revoked(server):
    first = server.request("/api/v1/runs", server.token("scope-setup"), {**RUN, "key": "before the token"})
    assert first.status == 201
    assert server.request(
        "/api/v1/runs?q=stack:tokens", server.token("scope-reader", user=server.user("scope-reader", "viewer"))
    ).json["results"]
    done = server.cli("token", "create", "short-lived", "--env", "d*")
    (token,) = done.stdout.splitlines()
    assert re.fullmatch(r"infraledger: It matches \d+ stacks? in .*dev.*\n", done.stderr)
    assert server.request("/api/v1/runs", token, RUN).status == 201
    assert server.request("/api/v1/runs", token, {**RUN, "environment": "prod"}).status == 403

    listed = server.cli("token", "list").stdout
    assert ["short-lived", "-", "d*", "*"] in [line.split()[1:5] for line in listed.splitlines()]
    assert token not in listed + server.dump()

    assert server.cli("token", "revoke", "short-lived").returncode == 0
    assert server.request("/api/v1/runs", token, RUN).status == 401


def test_tokens_made_at_once_in_a_fresh_folder_are_told_apart_by_id(new_server, complaint):
    server = new_server(fresh=True)
    with ThreadPoolExecutor() as pool:
        assert len(set(pool.map(server.token, ["ci"] * 3))) == 3
    assert postmaster_of(server.folder) is None

    assert "3 live tokens are named “ci”" in complaint(server.cli("token", "revoke", "ci"))
    first = json.loads(server.cli("token", "list", "--json").stdout)[0]
    assert server.cli("token", "revoke", first["id"]).stdout == "Revoked the token ci.\n"


def test_a_token_for_an_unknown_user_is_not_made(server, complaint):
    assert "no user named “ghost”" in complaint(server.cli("token", "create", "ghostly", "--user", "ghost"))
