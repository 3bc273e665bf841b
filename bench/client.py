"""One connection to a server on this machine. An answer that is not a success ends the benchmark."""

import json
import re
import time
from collections.abc import Mapping
from http.client import HTTPConnection, HTTPException
from http.cookies import SimpleCookie
from urllib.parse import urlencode

TIMEOUT = 300  # seconds
_MAX_IDLE_SECONDS = 1  # gunicorn closes a connection that has been idle for two seconds


class BenchmarkError(Exception):
    """The benchmark cannot go on. The text says why."""


class ServerBusyError(BenchmarkError):
    """The server asks to be tried again."""


class BenchClient:
    def __init__(self, port: int, headers: Mapping[str, str]) -> None:
        self._connection = HTTPConnection("127.0.0.1", port, timeout=TIMEOUT)
        self._headers = headers
        self._cookies = SimpleCookie()
        self._used_at = 0.0

    def clone(self) -> "BenchClient":
        return BenchClient(self._connection.port, self._headers)

    def close(self) -> None:
        self._connection.close()

    def signed_in(self, name: str, password: str) -> "BenchClient":
        csrf = re.findall(r'name="csrfmiddlewaretoken" value="(\w+)"', self.get("/login").decode())
        form = urlencode({"username": name, "password": password, "csrfmiddlewaretoken": csrf[0]})
        self.send("POST", "/login", form.encode(), 302, "application/x-www-form-urlencoded")
        return self

    def get(self, path: str) -> bytes:
        return self.send("GET", path, None, 200)

    def milliseconds(self, path: str) -> float:
        """How long a GET takes."""
        began = time.perf_counter()
        self.get(path)
        return 1000 * (time.perf_counter() - began)

    def put(self, path: str, body: bytes) -> None:
        self.send("PUT", path, body, 200)

    def create(self, path: str, body: bytes) -> None:
        self.send("POST", path, body, 201)

    def post(self, path: str, body: bytes) -> None:
        self.send("POST", path, body, 200)

    def create_batch(self, body: bytes) -> None:
        for result in json.loads(self.send("POST", "/api/v1/runs/batch", body, 200))["results"]:
            if result["status"] != 201 or result["warnings"]:
                raise BenchmarkError(f"A record was not taken as a new one without warnings: {result}")

    def send(self, method: str, path: str, body: bytes | None, status: int, kind: str = "application/json") -> bytes:
        if time.monotonic() - self._used_at > _MAX_IDLE_SECONDS:
            self.close()
        cookies = "; ".join(f"{name}={cookie.value}" for name, cookie in self._cookies.items())
        try:
            self._connection.request(method, path, body, {**self._headers, "Content-Type": kind, "Cookie": cookies})
            response = self._connection.getresponse()
            answer = response.read()
        except (OSError, HTTPException) as error:
            raise BenchmarkError(f"{method} {path} got no answer: {error}") from None
        self._used_at = time.monotonic()
        for cookie in response.headers.get_all("Set-Cookie", []):
            self._cookies.load(cookie)
        if response.status != status:
            failure = ServerBusyError if response.status == 503 else BenchmarkError
            raise failure(f"{method} {path} answered {response.status}, not {status}: {answer[:300]!r}")
        return answer
