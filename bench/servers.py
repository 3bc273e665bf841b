"""The servers under test, each on a free loopback port, and stopped afterwards whatever happens."""

import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo

from bench.client import TIMEOUT, BenchClient, BenchmarkError
from infraledger_server.folder import DATA_DIR_VARIABLE, DataFolder
from infraledger_server.postgres import sockets

Database = psycopg.Connection[tuple[Any, ...]]

_SERVER = (sys.executable, "-m", "infraledger_server")
THREADS = 8
# These would point a benchmark at a real ledger, from which nothing can be removed.
_NOT_INHERITED = ("INFRALEDGER_", "DATABASE_URL", "CELERY_", "DJANGO_", "PG")


@dataclass(frozen=True)
class BenchServer:
    folder: DataFolder
    port: int
    workers: int
    settings: Mapping[str, str] = field(default_factory=dict)  # further variables, for the baseline too

    def command(self, *arguments: str, stdin: str = "") -> str:
        done = subprocess.run(
            [*_SERVER, *arguments], input=stdin, env=self.variables, capture_output=True, text=True, timeout=TIMEOUT
        )
        if done.returncode:
            raise BenchmarkError(done.stderr.strip())
        return done.stdout.strip()

    def pipeline(self) -> BenchClient:
        return self._with_token("bench")

    def push_rules(self, text: str) -> None:
        with closing(self.admin()) as admin:
            admin.put("/api/v1/rules", text.encode())

    def admin(self) -> BenchClient:
        return self._person("admin", in_browser=False)

    def signed_in(self, name: str, password: str) -> BenchClient:
        return BenchClient(self.port, {}).signed_in(name, password)

    def wait_for_projections(self) -> None:
        """For the background worker. A request to the server would have a web worker project instead."""
        with self.database() as database:
            [(size,)] = database.execute("SELECT size FROM log_head")
            deadline = time.monotonic() + TIMEOUT
            while database.execute("SELECT FROM ledger_projectionversion WHERE size < %s", [size]).rowcount:
                if time.monotonic() > deadline:
                    raise BenchmarkError("The projections did not catch up.")
                time.sleep(0.01)

    def viewer(self, *, in_browser: bool) -> BenchClient:
        return self._person("viewer", in_browser=in_browser)

    def token_of(self, role: str) -> str:
        name, _ = self.user(role)
        return self.command("token", "create", name, f"--user={name}")

    def user(self, role: str) -> tuple[str, str]:
        name, password = f"bench-{secrets.token_hex(4)}", secrets.token_urlsafe()
        self.command("user", "create", name, "--role", role, "--password-stdin", stdin=password)
        return name, password

    def _person(self, role: str, *, in_browser: bool) -> BenchClient:
        name, password = self.user(role)
        if in_browser:
            return self.signed_in(name, password)
        return self._with_token(name, f"--user={name}")

    def _with_token(self, *arguments: str) -> BenchClient:
        return BenchClient(self.port, {"Authorization": f"Bearer {self.command('token', 'create', *arguments)}"})

    def database(self) -> Database:
        return psycopg.connect(make_conninfo("", **sockets.parameters(self.folder.postgres)), autocommit=True)

    @property
    def variables(self) -> dict[str, str]:
        return {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)} | {
            DATA_DIR_VARIABLE: str(self.folder.path),
            "INFRALEDGER_WEB_WORKERS": str(self.workers),
            "INFRALEDGER_WEB_THREADS": str(THREADS),
            **self.settings,
        }


@contextmanager
def running_ledger(
    path: Path, workers: int, settings: Mapping[str, str] | None = None, *, port: int = 0, start_seconds: int = TIMEOUT
) -> Iterator[BenchServer]:
    ledger = BenchServer(DataFolder.locate(str(path)), port or free_port(), workers, settings or {})
    with running(
        [*_SERVER, "serve", f"--port={ledger.port}"], ledger.variables, ledger.port, "/healthz", start_seconds
    ):
        yield ledger


@contextmanager
def running_baseline(ledger: BenchServer) -> Iterator[BenchClient]:
    """With the ledger's database, gunicorn settings and number of workers."""
    with ledger.database() as database:
        database.execute("CREATE TABLE baseline_record (id bigserial PRIMARY KEY, document jsonb NOT NULL)")
    port = free_port()
    command = [sys.executable, "-m", "gunicorn", "--config=python:infraledger_server.serving.gunicorn"]
    command += [f"--bind=127.0.0.1:{port}", f"--workers={ledger.workers}", f"--threads={THREADS}"]
    command += ["--worker-class=gthread"]  # the stock worker, without the cost of the ledger's request buffering
    variables = ledger.variables | {"DJANGO_SETTINGS_MODULE": "bench.baseline.settings"}
    with running([*command, "django.core.wsgi:get_wsgi_application()"], variables, port, "/records"):
        yield BenchClient(port, {})


@contextmanager
def running(
    command: Sequence[str], variables: Mapping[str, str], port: int, path: str, start_seconds: int = TIMEOUT
) -> Iterator[None]:
    root = Path(__file__).parent.parent
    with (
        TemporaryFile() as log,
        subprocess.Popen(command, env=variables, cwd=root, stdout=subprocess.DEVNULL, stderr=log) as process,
    ):
        try:
            _wait_for(process, port, path, start_seconds)
            yield
        except BenchmarkError as failure:
            log.seek(0)
            raise BenchmarkError(f"{failure}\n{log.read()[-2000:].decode(errors='replace')}") from None
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(TIMEOUT)
            process.kill()


def _wait_for(process: subprocess.Popen[bytes], port: int, path: str, seconds: int) -> None:
    deadline = time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(BenchmarkError), closing(BenchClient(port, {})) as client:
            client.get(path)
            return
        time.sleep(0.1)
    raise BenchmarkError("A server did not start.")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
