"""Runs recorded per second, against ARA, which records Ansible's runs on Django, DRF and PostgreSQL too.

ARA is installed and served beside a ledger, and its callback's requests are replayed.
"""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench import workload
from bench.client import TIMEOUT, BenchClient, BenchmarkError
from bench.recording_proxy import Exchange, recording_proxy
from bench.servers import THREADS, BenchServer, free_port, running, running_baseline
from bench.table import ResultRow, SkippedError
from bench.writes import LoadGenerator
from infraledger_server.postgres import sockets

_PACKAGES = ("ara[server]==1.8.*", "ansible-core", "gunicorn", "psycopg2-binary")


@dataclass(frozen=True)
class Ara:
    venv: Path
    home: Path

    def install(self) -> None:
        stamp, wanted = self.venv / "installed", " ".join(_PACKAGES)
        if stamp.exists() and stamp.read_text() == wanted:
            return
        print(f"Installing ARA in {self.venv}", file=sys.stderr)
        pip = [self._program("python"), "-m", "pip", "install", "--quiet", *_PACKAGES]
        for command in ([sys.executable, "-m", "venv", str(self.venv)], pip):
            if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
                raise SkippedError(f"ARA could not be installed: {(done.stderr or done.stdout).strip()[-300:]}")
        stamp.write_text(wanted)

    @contextmanager
    def served_beside(self, ledger: BenchServer) -> Iterator[int]:
        """Yields its port. It has the ledger's PostgreSQL, and as many workers and threads."""
        with ledger.database() as database:
            database.execute("CREATE DATABASE ara")
        where, port = sockets.parameters(ledger.folder.postgres), free_port()
        variables = self._variables | {f"ARA_DATABASE_{name.upper()}": where[name] for name in ("host", "port", "user")}
        variables |= {"ARA_DATABASE_ENGINE": "django.db.backends.postgresql", "ARA_DATABASE_NAME": "ara"}
        variables["ARA_DATABASE_CONN_MAX_AGE"] = "3600"  # by default it connects anew for each request
        self._run(variables, "ara-manage", "migrate")
        command = [self._program("gunicorn"), f"--bind=127.0.0.1:{port}", "--preload", "ara.server.wsgi"]
        with running([*command, f"--workers={ledger.workers}", f"--threads={THREADS}"], variables, port, "/api/"):
            yield port

    def record_playbook(self, port: int) -> list[Exchange]:
        """Returns the requests that ARA's own callback sent."""
        plugins = self._run(self._variables, "python", "-m", "ara.setup.callback_plugins")
        with recording_proxy(port) as (url, exchanges):
            callback = {"ANSIBLE_CALLBACK_PLUGINS": plugins, "ARA_API_CLIENT": "http", "ARA_API_SERVER": url}
            self._run(self._variables | callback, "ansible-playbook", str(Path(__file__).with_name("ara_playbook.yml")))
        return exchanges

    @property
    def _variables(self) -> dict[str, str]:
        """None of the user's own settings for Ansible or ARA."""
        return {"PATH": os.environ["PATH"], "HOME": str(self.home), "LC_ALL": "C.UTF-8", "ARA_TIME_ZONE": "UTC"}

    def _program(self, name: str) -> str:
        return str(self.venv.absolute() / "bin" / name)

    def _run(self, variables: Mapping[str, str], program: str, *arguments: str) -> str:
        command = [self._program(program), *arguments]
        done = subprocess.run(
            command, env=variables, cwd=self.home, input="", capture_output=True, text=True, timeout=TIMEOUT
        )
        if done.returncode:
            raise BenchmarkError(f"{program} failed: {(done.stdout + done.stderr)[-2000:]}")
        return done.stdout.strip()


_MIN_RATIO = 60
_TASKS = 10
_REFERENCES = ("playbook", "play", "task", "host", "file")
_ROUTE = re.compile(r"/api/v1/(\w+)s(?:/(\d+))?")


def measure(ledger: BenchServer, ara: Ara, *, posts: int, clients: int, rounds: int) -> Iterator[ResultRow]:
    ledger.push_rules(workload.RULES)
    with ara.served_beside(ledger) as port, running_baseline(ledger) as baseline:
        playbook = _check_complete(ara.record_playbook(port))
        writer = LoadGenerator(ledger, baseline, clients)
        writer.singles(8 * clients)  # these two open every thread's connection to the database
        _rate(port, playbook[:8], clients, runs_per_client=1)
        runs_per_client = max(posts // len(playbook) // clients, 1)
        rates = ((writer.singles(posts)[1], _rate(port, playbook, clients, runs_per_client)) for _ in range(rounds))
        ours, theirs = map(median, zip(*rates, strict=True))
    what, ratio = f"Single posts, {clients} clients, against ARA's {len(playbook)} requests a run", ours / theirs
    figures = f"{ours:,.0f} runs/s", f"{theirs:,.1f} runs/s"
    yield ResultRow(what, *figures, ratio, f"≥ {_MIN_RATIO}× ARA", ratio >= _MIN_RATIO)


def _check_complete(playbook: list[Exchange]) -> list[Exchange]:
    """Ansible carries on when a callback fails."""
    results = sum(exchange.path == "/api/v1/results" for exchange in playbook)
    refused = sum(exchange.status >= 300 for exchange in playbook)
    if refused or results != _TASKS:
        raise BenchmarkError(f"ARA was sent {results} results of {_TASKS}, and refused {refused} requests.")
    return playbook


def _rate(port: int, playbook: Sequence[Exchange], clients: int, runs_per_client: int) -> float:
    def record(_: int) -> None:
        with closing(BenchClient(port, {})) as client:
            for _ in range(runs_per_client):
                _replay(playbook, client)

    began = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(record, range(clients)))
    return clients * runs_per_client / (time.perf_counter() - began)


def _replay(playbook: Sequence[Exchange], client: BenchClient) -> None:
    """As a new run: each id that ARA gave then is replaced by the one that it gives now."""
    ids: dict[tuple[str, int], int] = {}
    for sent in playbook:
        [(kind, old)] = _ROUTE.findall(sent.path)
        path = f"/api/v1/{kind}s/{ids[kind, int(old)]}" if old else sent.path
        body = json.loads(sent.body)
        body |= {name: ids[name, body[name]] for name in _REFERENCES if name in body}
        answer = client.send(sent.method, path, json.dumps(body).encode(), sent.status)
        if not old:
            ids[kind, json.loads(sent.answer)["id"]] = json.loads(answer)["id"]
