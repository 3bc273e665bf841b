"""What the CI systems' tests share: a real repository, and a ledger whose prod needs a review and Conftest."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from urllib.request import Request, urlopen

from tests.real_programs.programs import OFFLINE
from tests.support.client import CANARY, TIMEOUT, api
from tests.support.git_repository import git
from tests.support.server import Server

RULES = b"[environments.prod]\napprovals = 1\npolicy_engines = ['conftest']\n"
POLICY = """package main
import rego.v1
deny contains "A resource is forbidden" if input.resource_changes[_].name == "forbidden"
"""


class Ledger:
    def __init__(self, server):
        self.url = server.start().url
        self._admin = server.token("dana", user=server.user("dana", "admin"))
        self._server, self.token = server, server.token("pipeline")
        self.push_rules(RULES)

    def push_rules(self, rules):
        headers = {"Authorization": f"Bearer {self._admin}", "Content-Type": "application/toml"}
        urlopen(Request(f"{self.url}/api/v1/rules", rules, headers, method="PUT"), timeout=TIMEOUT).close()

    def runs(self, query=""):
        """Oldest first."""
        return api(self._server, self._admin, "runs", q=query)["results"][::-1]

    def expected_targets(self):
        entries = api(self._server, self._admin, "log/entries")["entries"]
        found = (entry for entry in entries if json.loads(entry["envelope"])["kind"] == "expected-targets")
        return [{"targets": []} | json.loads(entry["body"])["record"] for entry in found]

    def history(self, query=""):
        return [(run["phase"], run["status"], run["verdict"]) for run in self.runs(query)]


@contextmanager
def running_ledger(folder):
    with Server(folder, celery=False) as server:
        yield Ledger(server)


class Repository:
    """A repository on the forge, and a runner for it. Root modules keep their state outside it, as a backend would."""

    def __init__(self, home, forge):
        self.home, self.forge, self.staged = home, forge, {"policy/main.rego": POLICY}
        (home / "bin").mkdir()
        (home / "bin/python3").symlink_to(os.path.realpath(sys.executable))  # with no package installed
        self.variables = {"HOME": str(home), "PATH": f"{home}/bin:{os.environ['PATH']}", **OFFLINE}
        self.configure_git("protocol.allow", "never")
        self.configure_git("protocol.file.allow", "always")

    def write(self, name, text):
        self.staged[os.path.normpath(name)] = text

    def write_module(self, folder=".", resource="subnet"):
        backend = f'terraform {{\n  backend "local" {{ path = "{self.state(folder)}" }}\n}}\n'
        self.write(f"{folder}/main.tf", f'{backend}resource "terraform_data" "{resource}" {{ input = "{CANARY}" }}\n')

    def state(self, folder="."):
        return self.home / "states" / folder / "terraform.tfstate"

    def install(self, name, script):
        (self.home / "bin" / name).write_text(script)
        (self.home / "bin" / name).chmod(0o755)

    def push(self, at=None):
        """Alice pushes what is staged straight to main."""
        files, self.staged = self.staged, {}
        return self.forge.push("alice", files, at=at)[0]

    def propose(self, resource):
        """Alice proposes a root module. What was staged is pushed first, too long ago to need a review."""
        if self.staged:
            self.push(at=datetime.now(UTC) - timedelta(days=365))
        self.write_module(resource=resource)
        files, self.staged = self.staged, {}
        return self.forge.propose("alice", files)

    def check_out(self, folder, commit, remote, url):
        """One commit deep. The CI program reads the repository's name from `remote`."""
        self.forge.git.check_out(commit or self.forge.git.tip(), folder)
        git(folder, "switch", "--create", "main")
        git(folder, "remote", "add", remote, url)
        return folder

    def configure_git(self, name, value):
        git(self.home, "config", "--file", ".gitconfig", "--add", name, value)

    def run(self, command, folder, expected=0):
        """Returns all that it printed."""
        done = subprocess.run(
            ["timeout", str(TIMEOUT), *map(str, command)],  # which also ends a job that waits at the gate
            cwd=folder,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == expected, done.stdout
        return done.stdout
