"""A real `infraledger-server serve`, in a process of its own, on a free port."""

import atexit
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from http.client import HTTPConnection, HTTPMessage
from pathlib import Path

import psutil
import psycopg

from infraledger_server.folder import DataFolder
from infraledger_server.postgres import sockets
from infraledger_server.postgres.embedded import EmbeddedPostgres
from tests.support.databases import every_row
from tests.support.forking import Forks
from tests.support.thoroughness import THOROUGH

COMMAND = (sys.executable, "-m", "infraledger_server")
PASSWORD = "correct horse battery staple"
TIMEOUT = 180  # seconds: a limit for a hang, on a busy machine

_WITHOUT_CELERY = (
    "import runpy; from infraledger_server.serving import supervisor; supervisor.background = lambda *_: [];"
    "runpy.run_module('infraledger_server', run_name='__main__')"
)
# Only what can be imported before the settings, which differ from one command to the next.
_FORKS = Forks(
    "infraledger_server",
    """celery.app.base celery.app.task django.contrib.auth.hashers django.contrib.postgres.fields
    django.contrib.postgres.search django.core.management django.db.backends.postgresql.base
    django.db.migrations.executor django.forms django.template.defaulttags django.test django.views.generic
    infraledger.controls.assessment infraledger_server.main pgmq.install yaml""".split(),  # noqa: SIM905
)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


def wait_until(condition, what):
    deadline = time.monotonic() + TIMEOUT
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.05)
    return result


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def postmaster_of(folder):
    """The first process of the PostgreSQL that runs in a data folder, if one does."""
    with suppress(OSError, ValueError, psutil.Error):
        written = folder.postgres / "postmaster.pid"
        process = psutil.Process(int(written.read_text().partition("\n")[0]))
        # A kill leaves the file behind, and its number may since have gone to somebody else's PostgreSQL.
        wrote_it = process.create_time() <= written.stat().st_mtime + 2
        return process if wrote_it and process.name() == "postgres" and is_alive(process) else None
    return None


@cache
def _template():
    """A temporary data folder whose database has its tables, and no ledger yet."""
    made = tempfile.TemporaryDirectory(prefix="infraledger-template-")
    atexit.register(made.cleanup)
    with Server(made.name) as server:
        done = server.cli("check")
        assert done.returncode == 0, done.stderr
        return server.folder


@dataclass(frozen=True)
class ServerResponse:
    status: int
    headers: HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    @property
    def json(self):
        return json.loads(self.body)


class Server:
    def __init__(
        self, data_dir, *, arguments=(), environment=None, command=COMMAND, cwd=None, fresh=False, celery=True
    ):
        """`arguments` are added to `serve`, and `environment` to the variables of every command.

        A new folder gets a copy of an empty database, unless it is to be `fresh`, and so make its own. A test that
        needs no background task saves seconds with `celery=False`. A thorough run takes neither short cut.
        """
        self.data_dir = Path(data_dir)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = None
        self._arguments = list(arguments)
        self._command = [*command, "--data-dir", str(data_dir)]
        self._is_quick = tuple(command) == COMMAND and not THOROUGH
        self._serve = self._command
        if self._is_quick and not celery:
            self._serve = [sys.executable, "-c", _WITHOUT_CELERY, "--data-dir", str(data_dir)]
        self._fresh = fresh or "--demo" in arguments or "DATABASE_URL" in (environment or {})
        self._environment = {**os.environ, **(environment or {})}
        self._cwd = cwd
        self._output = tempfile.TemporaryDirectory(prefix="infraledger-output-")
        self._stdout, self._stderr = Path(self._output.name, "stdout"), Path(self._output.name, "stderr")
        folder = DataFolder.locate(str(data_dir))
        self.folder = folder.demo if "--demo" in arguments else folder

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    # Starting and stopping

    def launch(self):
        """Run `serve`, without waiting for it."""
        self._copy_template()
        with self._stdout.open("wb") as stdout, self._stderr.open("ab") as stderr:
            self.process = subprocess.Popen(
                [*self._serve, "serve", "--port", str(self.port), *self._arguments],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env=self._environment,
                cwd=self._cwd,
                start_new_session=True,
            )
        return self

    def start(self):
        """Run `serve` until it says that it is ready. The address stays the same from one start to the next."""
        return self.launch().wait()

    def wait(self):
        wait_until(lambda: "Ctrl-C" in self.printed() or self.process.poll() is not None, "serve is ready")
        assert self.process.poll() is None, f"serve ended with {self.process.returncode}:\n{self.log_text()}"
        return self

    def stop(self, how=signal.SIGTERM):
        """Ask `serve` to stop, and return its exit code."""
        self.process.send_signal(how)
        return self.process.wait(TIMEOUT)

    def kill(self, *, alone=False):
        """SIGKILL `serve` with all its processes, PostgreSQL included, or else `serve` alone."""
        for process in [self.process] if alone else self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait(TIMEOUT)

    def close(self):
        if self.process and self.process.poll() is None:
            self.kill(alone=True)  # its children go with it, where `stop` would wait seconds for idle ones
        if postmaster_of(self.folder):  # left by a kill; it stops when its last user leaves
            with self._database():
                pass
        self._output.cleanup()

    def processes(self):
        """`serve`, PostgreSQL and all their descendants, as psutil's processes."""
        serve = psutil.Process(self.process.pid) if self.process.poll() is None else None
        found = []
        for first in filter(None, (serve, postmaster_of(self.folder))):
            with suppress(psutil.NoSuchProcess):
                found += [first, *first.children(recursive=True)]
        return list(dict.fromkeys(found))

    def request(self, path, token=None, document=None, headers=None):
        """GET, or POST a JSON document. Redirects are not followed."""
        headers = {**({"Authorization": f"Bearer {token}"} if token else {}), **(headers or {})}
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)) as connection:
            if document is None:
                connection.request("GET", path, headers=headers)
            else:
                connection.request("POST", path, json.dumps(document), {"Content-Type": "application/json", **headers})
            response = connection.getresponse()
            return ServerResponse(response.status, response.headers, response.read())

    # Its other commands

    def cli(self, *arguments, stdin=""):
        """Run another `infraledger-server` command on the same data, and return the finished process."""
        demo = ["--demo"] if "--demo" in self._arguments else []
        if self._is_quick:
            given = {"variables": self._environment, "cwd": self._cwd, "stdin": stdin, "timeout": TIMEOUT}
            return _FORKS.run([*self._command[len(COMMAND) :], *demo, *arguments], **given)
        return subprocess.run(
            [*self._command, *demo, *arguments],
            input=stdin,
            capture_output=True,
            text=True,
            env=self._environment,
            cwd=self._cwd,
            timeout=TIMEOUT,
        )

    def command_running(self, *arguments):
        """Like `cli`, without waiting for it."""
        quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        return subprocess.Popen([*self._command, *arguments], env=self._environment, cwd=self._cwd, **quiet)

    def token(self, name, user=None, env=None, stack=None):
        options = [f"--{flag}={value}" for flag, value in {"user": user, "env": env, "stack": stack}.items() if value]
        self._copy_template()
        done = self.cli("token", "create", name, *options)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def user(self, name, role, password=PASSWORD):
        self._copy_template()
        done = self.cli("user", "create", name, "--role", role, "--password-stdin", stdin=f"{password}\n")
        assert done.returncode == 0, done.stderr
        return name

    # What it wrote

    def printed(self):
        """What the latest `serve` told its user, on standard output."""
        return self._stdout.read_text()

    def first_admin_url(self):
        return re.search(r"first admin.*?(http\S+)", self.printed(), re.DOTALL)[1]

    def log_text(self):
        """Every log line so far, from every start, with PostgreSQL's."""
        logs = [self._stderr, self.folder.postgres_log]
        return "".join(log.read_text(errors="replace") for log in logs if log.exists())

    @contextmanager
    def connection(self):
        """A superuser's connection in autocommit mode, whether or not `serve` is running."""
        with self._database(), psycopg.connect(**sockets.parameters(self.folder.postgres), autocommit=True) as opened:
            yield opened

    def dump(self):
        with self.connection() as database:
            return every_row(database)

    def _copy_template(self):
        if self._is_quick and not self._fresh and not self.folder.path.exists():
            self.folder.path.mkdir(mode=0o700, parents=True)
            shutil.copytree(_template().postgres, self.folder.postgres)

    def _database(self):
        return EmbeddedPostgres(self.folder).running()
