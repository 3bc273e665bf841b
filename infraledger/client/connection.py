"""HTTP to the ledger. Every failure is raised as LedgerRefusedError or LedgerUnreachableError."""

from __future__ import annotations

import gzip
import http.client
import json
import random
import ssl
import time
import urllib.error
import urllib.request
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import TimeoutError as NotInTime
from dataclasses import dataclass, field
from urllib.parse import SplitResult, urlencode, urlsplit

from infraledger import __version__
from infraledger.cli.background import run_in_thread
from infraledger.cli.errors import LedgerRefusedError, LedgerUnreachableError, TokenRejectedError
from infraledger.client.job_tokens import has_job_token, job_token, save_job_pass
from infraledger.client.responses import get_objects, get_text
from infraledger.client.spool import ReceiptFolder
from infraledger.protocol.http import JOB_PASS_HEADER, RELAYED_HEADER, SENT_AT_HEADER
from infraledger.protocol.urlopen import open_without_redirects
from infraledger.records.credentials import without_credentials
from infraledger.records.json_documents import DecodingError, JsonObject, decode_text

_GZIP_FROM_BYTES = 64 * 1024
_BYTES_PER_EXTRA_SECOND = 512 * 1024  # a large record takes the ledger longer to store
_CHUNK_BYTES = 1024 * 1024
_RETRYABLE_STATUSES = (408, 425, 429)
_JSON, _TOML = "application/json", "application/toml"


class ProblemResponseError(LedgerRefusedError):
    """A refusal, with the status and the error details of its RFC 9457 problem document."""

    def __init__(self, sentence: str, status: int, document: JsonObject) -> None:
        super().__init__(sentence)
        self.status = status
        self.details = [get_text(error, "detail") for error in get_objects(document, "errors")]


@dataclass(frozen=True)
class _HttpResponse:
    status: int
    location: str
    content_type: str
    body: bytes
    job_pass: str | None
    retry_after: str


def base_url(typed: str) -> str:
    return without_credentials(typed).rstrip("/").removesuffix("/api/v1")


@dataclass(frozen=True)
class Connection:
    url: str | None
    token: str | None = field(repr=False)
    timeout: float
    receipts: ReceiptFolder | None = None
    is_relaying: bool = False  # it sends spooled records, which may be another job's
    anonymous: bool = False  # public routes need no token, and refuse one that the ledger does not trust

    @classmethod
    def from_flags(cls, flags: Namespace) -> Connection:
        return cls(flags.url and base_url(flags.url), flags.token, flags.timeout, ReceiptFolder.from_flags(flags))

    @property
    def has_credentials(self) -> bool:
        return bool(self.token) or has_job_token()

    def get(self, route: str, **parameters: str | int) -> JsonObject:
        return self._parse_response(self._send("GET", _with_query(route, parameters)))

    def get_toml(self, route: str, **parameters: str | int) -> str:
        return self.get_text(_TOML, route, **parameters)

    def get_text(self, content_type: str, route: str, **parameters: str | int) -> str:
        response = self._send("GET", _with_query(route, parameters))
        if (response.status, response.content_type) != (200, content_type):
            self._parse_response(response)  # raises for an error status
            raise self._not_a_ledger()
        try:
            return decode_text(response.body)
        except DecodingError:
            raise self._not_a_ledger() from None

    def send_toml(self, method: str, route: str, toml: str) -> JsonObject:
        response = self._parse_response(self._send(method, route, toml.encode(), _TOML))
        if "environments" not in response:
            raise self._not_a_ledger()
        return response

    def query(self, route: str, body: bytes) -> JsonObject:
        """Posts a read-only request."""
        return self._parse_response(self._send("POST", route, body))

    def request(self, route: str, body: bytes) -> JsonObject:
        """Posts something that does not become a log entry, and so gets no receipt."""
        response = self._parse_response(self._send("POST", route, body))
        if "id" not in response:
            raise self._not_a_ledger()
        return response

    def post(self, route: str, body: bytes) -> JsonObject:
        response = self._parse_response(self._send("POST", route, body))
        receipts = [result.get("receipt") for result in get_objects(response, "results") or [response]]
        if not all(receipts):  # only a receipt proves that the record is stored
            raise self._not_a_ledger()
        if self.receipts:
            self.receipts.save(map(str, receipts))
        return response

    def download(self, route: str) -> Iterator[bytes]:
        """Streams a file of any size. The timeout applies to each read."""
        try:
            with open_without_redirects(self._build_request("GET", route, None, _JSON), self.timeout) as response:
                if response.status != 200:
                    self._parse_response(_read_response(response))
                    raise self._not_a_ledger()
                yield from iter(lambda: response.read(_CHUNK_BYTES), b"")
                if response.length:
                    raise OSError("the download broke off")
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise self._unreachable(error) from None

    def _send(self, method: str, route: str, body: bytes | None = None, content_type: str = _JSON) -> _HttpResponse:
        """Retries after a 429, for up to the length of the timeout."""
        deadline = time.monotonic() + self.timeout
        while True:
            response = self._send_once(method, route, body, content_type)
            pause = _retry_delay(response)
            if pause is None or time.monotonic() + pause > deadline:
                return response
            time.sleep(pause)

    def _send_once(self, method: str, route: str, body: bytes | None, content_type: str) -> _HttpResponse:
        seconds = self.timeout + len(body or b"") // _BYTES_PER_EXTRA_SECOND
        try:
            # A socket's timeout covers neither DNS nor a response that arrives slowly.
            return run_in_thread(
                lambda: self._exchange(self._build_request(method, route, body, content_type), seconds + 1)
            ).result(seconds)
        except NotInTime:
            raise LedgerUnreachableError(f"The ledger at {self.url} did not answer in {seconds:g} s.") from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise self._unreachable(error) from None

    def _build_request(self, method: str, route: str, body: bytes | None, content_type: str) -> urllib.request.Request:
        headers = {"Accept": _JSON, "User-Agent": f"infraledger/{__version__}"}
        url = f"{self._address().geturl()}/api/v1/{route}"
        if self.is_relaying:
            headers[RELAYED_HEADER] = "true"
        if not self.anonymous and (token := self.token or job_token(self.url or "", self._fetch)):
            if not (token.isascii() and token.isprintable()):
                raise TokenRejectedError("The token holds a line break or another character that no token has.")
            headers["Authorization"] = f"Bearer {token}"
        if body is not None:
            headers["Content-Type"] = content_type
            if len(body) >= _GZIP_FROM_BYTES:
                body, headers["Content-Encoding"] = gzip.compress(body, compresslevel=3), "gzip"
        if not self.is_relaying:  # a spool may come from a machine with another clock
            headers[SENT_AT_HEADER] = f"{time.time():.6f}"
        return urllib.request.Request(url, body, headers, method=method)

    def _address(self) -> SplitResult:
        if not self.url:
            raise LedgerUnreachableError("No ledger is named. Give its address in INFRALEDGER_URL or with --url.")
        address = urlsplit(self.url)
        if address.scheme not in ("http", "https") or not address.hostname:
            raise LedgerUnreachableError("The ledger's address must start with https:// or http://, and name a host.")
        return address

    def _exchange(self, request: urllib.request.Request, seconds: float) -> _HttpResponse:
        with open_without_redirects(request, seconds) as response:
            reply = _read_response(response)
        if reply.job_pass:
            save_job_pass(self.url or "", reply.job_pass)
        return reply

    def _fetch(self, request: urllib.request.Request) -> tuple[int, bytes]:
        response = self._exchange(request, self.timeout)
        return response.status, response.body

    def _parse_response(self, response: _HttpResponse) -> JsonObject:
        document = _json_object(response.body)
        if response.status >= 500 or response.status in _RETRYABLE_STATUSES:
            raise LedgerUnreachableError(
                f"The ledger at {self.url} answered {response.status}. {_problem_message(document)}".strip()
            )
        if response.status >= 400:
            reason = _problem_message(document) or f"Check that {self.url} is the ledger's address."
            if not self.has_credentials and response.status == 401:
                reason = "Give a token in INFRALEDGER_TOKEN, or let the job have an OIDC token."
            sentence = f"The ledger refused ({response.status}): {reason}"
            raise (
                TokenRejectedError(sentence)
                if response.status == 401
                else ProblemResponseError(sentence, response.status, document)
            )
        if response.status >= 300:
            elsewhere = without_credentials(response.location).partition("?")[0]
            raise LedgerUnreachableError(
                f"{self.url} redirects to {elsewhere}. Give the ledger's own address in INFRALEDGER_URL."
            )
        if not document:
            raise self._not_a_ledger()
        return document

    def _unreachable(self, error: Exception) -> LedgerUnreachableError:
        return LedgerUnreachableError(f"The ledger at {self.url} is unreachable: {_error_cause(error)}.")

    def _not_a_ledger(self) -> LedgerUnreachableError:
        return LedgerUnreachableError(f"{self.url} answered, but not as a ledger does. Check INFRALEDGER_URL.")


def _read_response(response: http.client.HTTPResponse) -> _HttpResponse:
    headers = response.headers
    location, retry_after = headers.get("Location", ""), headers.get("Retry-After", "").strip()
    return _HttpResponse(
        response.status,
        location,
        headers.get_content_type(),
        response.read(),
        headers.get(JOB_PASS_HEADER),
        retry_after,
    )


def _retry_delay(response: _HttpResponse) -> float | None:
    """Retry-After plus jitter, so that the jobs of a matrix do not retry together."""
    if response.status != 429 or not response.retry_after.isdecimal():
        return None
    return max(float(response.retry_after), 0.1) * random.uniform(1, 1.3)


def _with_query(route: str, parameters: dict[str, str | int]) -> str:
    return f"{route}?{urlencode(parameters, errors='replace')}" if parameters else route


def _json_object(body: bytes) -> JsonObject:
    try:
        document = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def _problem_message(document: JsonObject) -> str:
    """The messages in an RFC 9457 problem document."""
    detail, errors = str(document.get("detail") or ""), document.get("errors")
    problems = [error for error in errors if isinstance(error, dict)] if isinstance(errors, list) else []
    further = [
        f"{error['pointer']}: {error.get('detail')}" if error.get("pointer") else str(error.get("detail"))
        for error in problems[:10]
        if str(error.get("detail")) not in detail
    ]
    return " ".join([detail, *further]).strip()


def _error_cause(error: Exception) -> str:
    reason = error.reason if isinstance(error, urllib.error.URLError) else error
    if isinstance(reason, ssl.SSLCertVerificationError):
        return f"{reason.verify_message.rstrip('.')}. To trust a private authority, name it in SSL_CERT_FILE"
    return str(getattr(reason, "strerror", None) or reason).strip().rstrip(".")[:200] or type(reason).__name__
