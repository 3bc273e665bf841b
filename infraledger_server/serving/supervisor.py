"""The processes that `serve` keeps running, and the temporary folder that it shares with them."""

import logging
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from django.conf import settings

from infraledger_server import environment
from infraledger_server.folder import DataFolder
from infraledger_server.serving.listener import Listener
from ledger.monitoring import DRAINING_FILE

log = logging.getLogger(__name__)

# Each child shares a process group with this shell, whose input is a pipe that only `serve` holds. However `serve`
# ends, SIGKILL included, the pipe closes, and the shell kills the child and the child's own workers.
_GUARD = ("/bin/sh", "-c", "trap '' INT TERM HUP; read -r line; kill -s KILL 0")
_SHUTDOWN_TIMEOUT = 22  # a little more than gunicorn gives its requests
_MAX_BACKOFF = 30
# By default glibc keeps freed blocks of up to 32 MiB, so the copies of one large record would add to those of the next.
_MALLOC_SETTINGS = {"MALLOC_MMAP_THRESHOLD_": str(4 << 20), "MALLOC_TRIM_THRESHOLD_": str(8 << 20)}
_CELERY = ("celery", "--quiet", "--skip-checks", "--app=infraledger_server.celery")


class ChildProcess:
    def __init__(self, name: str, module: Sequence[str], pass_fds: Sequence[int] = ()) -> None:
        self.name = name
        self._command = [sys.executable, "-P", "-m", *module]  # -P: never import from the working directory
        self._pass_fds = pass_fds
        self._guard: subprocess.Popen[bytes] | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._started_at = self._due_at = self._pause = 0.0

    @property
    def has_ended(self) -> bool:
        return self._process is not None and self._process.poll() is not None

    def keep_running(self) -> None:
        """Start it if it is not running. One that keeps crashing is restarted with exponential backoff."""
        now = time.monotonic()
        if self._process and self.has_ended:
            log.warning("The %s ended with status %s, and will be restarted.", self.name, self._process.returncode)
            self.wait_or_kill()
            short_lived = now - self._started_at < _MAX_BACKOFF
            self._pause = min(self._pause * 2 + 0.5, _MAX_BACKOFF) if short_lived else 0
            self._due_at = now + self._pause
        if self._process is None and now >= self._due_at:
            self._start()

    def terminate(self) -> None:
        if self._process:
            self._process.terminate()

    def wait_or_kill(self, timeout: float = 0) -> None:
        """Wait up to `timeout` seconds for it to end, then kill its process group."""
        if self._process:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(timeout)
        if self._guard:
            self._guard.communicate()
        if self._process:
            self._process.kill()
            self._process.wait()
        self._guard = self._process = None

    def _start(self) -> None:
        self._guard = subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0)
        self._process = subprocess.Popen(
            self._command,
            env={**_MALLOC_SETTINGS, **os.environ},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=self._pass_fds,
            process_group=self._guard.pid,
        )
        self._started_at = time.monotonic()


def web(listener: Listener) -> ChildProcess:
    port = listener.socket.fileno()
    options = ["--config=python:infraledger_server.serving.gunicorn", f"--bind=fd://{port}"]
    # Each thread keeps a connection to the database.
    workers = environment.integer("INFRALEDGER_WEB_WORKERS", default=min(max(os.cpu_count() or 1, 2), 4))
    options += [f"--workers={workers}", f"--threads={environment.integer('INFRALEDGER_WEB_THREADS', default=8)}"]
    return ChildProcess("web server", ["gunicorn", *options], pass_fds=[port])


def background() -> list[ChildProcess]:
    # Messages between workers are not needed, and would keep the queue in PostgreSQL busy.
    no_gossip = ["--without-heartbeat", "--without-gossip", "--without-mingle"]
    return [
        ChildProcess("Celery worker", [*_CELERY, "worker", "--pool=threads", "--concurrency=4", *no_gossip]),
        ChildProcess("Celery beat", [*_CELERY, "beat"]),
    ]


@contextmanager
def stop_on_exit(children: Sequence[ChildProcess]) -> Iterator[Sequence[ChildProcess]]:
    try:
        yield children
    finally:
        deadline = time.monotonic() + _SHUTDOWN_TIMEOUT
        for child in children:
            child.terminate()
        for child in children:
            child.wait_or_kill(deadline - time.monotonic())


@contextmanager
def run_folder(data: DataFolder, listener: Listener) -> Iterator[Path]:
    """Named for the address, which no other server can have bound, so any files in it are from a killed server."""
    host, port = listener.socket.getsockname()[:2]
    path = data.scratch / f"serve-{socket.gethostname()}-{host}-{port}"
    shutil.rmtree(path, ignore_errors=True)
    data.scratch.mkdir(mode=0o700, exist_ok=True)
    path.mkdir(mode=0o700)
    os.environ[environment.RUN_DIR] = os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(path)
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


@contextmanager
def drain_on_exit(path: Path) -> Iterator[None]:
    """On exit, fail /readyz and keep serving for a while, so that a load balancer can notice."""
    try:
        yield
    finally:
        with suppress(OSError):
            (path / DRAINING_FILE).touch()
        time.sleep(settings.INFRALEDGER_DRAIN_SECONDS)
