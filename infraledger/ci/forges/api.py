"""HTTP to a forge. The token is sent only to the address that the CI system or an admin gave."""

from __future__ import annotations

import copy
import http.client
import json
import re
import time
import urllib.request
from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass
from email.message import Message
from urllib.parse import urlencode, urljoin, urlsplit

from infraledger import __version__
from infraledger.ci.json_fields import value_at, whole_number
from infraledger.protocol.urlopen import open_without_redirects
from infraledger.records.json_documents import Json, JsonObject

BUDGET_SECONDS = 15  # for one whole look-up, pauses for rate limits included

_EXTENDED_BUDGET_SECONDS = 45
_REQUEST_SECONDS = 5
_MAX_PAUSE_SECONDS = 10
_DEFAULT_PAUSE_SECONDS = 60  # what GitHub asks for when it names no time
_MAX_PAGES = 30
_PAGE_SIZE = 100
_MAX_BYTES = 32 * 1024 * 1024
_UNKNOWN_COMMIT = re.compile(rb"No commit found|Commit Not Found")
_NEXT_LINK = re.compile(r'<([^>]*)>\s*;\s*rel="?next\b')


class ForgeError(Exception):
    """Its message completes a sentence. It never quotes the forge, whose response could hold the token."""


class ForgeDeniedError(ForgeError):
    def __init__(self, permission: str) -> None:
        super().__init__(f"the token lacks {permission}")
        self.permission = permission


class ForgeNotFoundError(ForgeDeniedError):
    """Both forges also answer 404 for what a token may not see."""


class UnknownCommitError(ForgeNotFoundError):
    """It was never pushed. GitHub answers 422 for such a commit, and GitLab 404."""


class ForgeRefusedError(ForgeError):
    """Any other status that is not a success."""

    def __init__(self, status: int, body: bytes) -> None:
        super().__init__(f"it answered {status}")
        self._body = body

    def mentions(self, phrase: bytes) -> bool:
        return phrase in self._body


class ForgeRateLimitError(ForgeError):
    def __init__(self, seconds: float) -> None:
        super().__init__("its rate limit is used up")
        self.seconds = seconds


@dataclass(frozen=True)
class ForgeResponse:
    status: int
    headers: Message
    body: bytes

    @property
    def retry_after(self) -> float | None:
        """The seconds to wait if this is a rate limit. GitHub's can be a 403."""
        if self.status not in (403, 429):
            return None
        if (seconds := whole_number(self.headers.get("Retry-After"))) is not None:
            return seconds
        for prefix in ("X-RateLimit", "RateLimit"):
            reset = whole_number(self.headers.get(f"{prefix}-Reset"))
            if reset and self.headers.get(f"{prefix}-Remaining") == "0":
                return max(reset - time.time(), 0) + 1
        return _DEFAULT_PAUSE_SECONDS if self.status == 429 or b"rate limit" in self.body.lower() else None


class ForgeApi:
    """One repository's routes. `needs` is the permission to name when a request is denied."""

    def __init__(
        self,
        address: str,
        credentials: Mapping[str, str],
        *,
        waits: bool = True,
        replies: MutableMapping[str, ForgeResponse] | None = None,
    ) -> None:
        """`replies` are earlier ones by URL, for the same token: GitHub's ETags differ from one token to the next."""
        self._replies = {} if replies is None else replies
        self._longest_pause = _MAX_PAUSE_SECONDS if waits else 0
        self.address = address
        self._headers = {"Accept": "application/json", "User-Agent": f"infraledger/{__version__}", **credentials}
        self._limited_until = 0.0
        self.renew_budget()

    def renew_budget(self) -> None:
        self._deadline = time.monotonic() + BUDGET_SECONDS
        self._last_deadline = time.monotonic() + _EXTENDED_BUDGET_SECONDS
        self._outage: ForgeError | None = None

    def extend_budget(self) -> None:
        """For each further commit or pull request that a look-up has to ask about."""
        self._deadline = min(self._deadline + 1, self._last_deadline)

    def at(self, address: str) -> ForgeApi:
        """With the same token, for routes of the same API that are not the repository's."""
        other = copy.copy(self)
        other.address = address
        return other

    def send(self, method: str, route: str, needs: str, document: JsonObject | None = None) -> Json:
        """Repeated only after a rate limit or a conflict: after a server error, the forge may have stored it."""
        body = json.dumps(document).encode() if document else None
        request = method, self._url(route, {}), {"Content-Type": "application/json"}, body
        response = self._send(*request)
        if (response.retry_after is not None and self._longest_pause) or response.status == 409:
            response = self._send(*request)
        return _document(response) if _checked(response, needs).body else None

    def get(self, route: str, needs: str, **parameters: str | int) -> Json:
        return _document(self._fetch(self._url(route, parameters), needs))

    def pages(self, route: str, needs: str, *inside: str, **parameters: str | int) -> list[Json]:
        """Returns every item or raises, since a later page may revoke a review on an earlier one."""
        first = self._url(route, {**parameters, "per_page": _PAGE_SIZE})
        found: list[Json] = []
        url: str | None = first
        for _ in range(_MAX_PAGES):
            response = self._fetch(url or first, needs)
            page = value_at(_document(response), *inside)
            if not isinstance(page, list):
                raise ForgeError("its answer was not the list that was asked for")
            found += page
            asked, url = url or first, _next_page(first, response)
            if not url:
                if len(page) >= _PAGE_SIZE:  # a further page would leave this one's ETag as it is
                    self._replies.pop(asked, None)
                return found
        raise ForgeError(f"a list ran past {_MAX_PAGES} pages")

    def _url(self, route: str, parameters: Mapping[str, str | int]) -> str:
        return f"{self.address}/{route}" + (f"?{urlencode(parameters, errors='replace')}" if parameters else "")

    def _fetch(self, url: str, needs: str) -> ForgeResponse:
        response = self._attempt(url)
        if (response.retry_after is not None and self._longest_pause) or response.status >= 500:
            response = self._attempt(url)
        return _checked(response, needs)

    def _attempt(self, url: str) -> ForgeResponse:
        # GitHub does not count a 304 against the rate limit.
        earlier = self._replies.get(url)
        condition = {"If-None-Match": earlier.headers["ETag"]} if earlier else {}
        response = self._send("GET", url, condition)
        if response.status == 200 and response.headers.get("ETag"):
            self._replies[url] = response
        return earlier if earlier and response.status == 304 else response

    def _send(self, method: str, url: str, headers: Mapping[str, str], body: bytes | None = None) -> ForgeResponse:
        self._wait_for_rate_limit()
        try:
            response = _exchange(urllib.request.Request(url, body, {**self._headers, **headers}, method=method))
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            self._outage = ForgeError(f"it is unreachable ({getattr(cause, 'strerror', None) or type(cause).__name__})")
            raise self._outage from None
        self._limited_until = time.monotonic() + (response.retry_after or 0)
        return response

    def _wait_for_rate_limit(self) -> None:
        if self._outage:
            raise self._outage
        left, pause = self._deadline - time.monotonic(), self._limited_until - time.monotonic()
        if left <= 0:
            raise ForgeError("it took too long")
        if pause > min(left, self._longest_pause):
            raise ForgeRateLimitError(pause)
        time.sleep(max(pause, 0))


def _exchange(request: urllib.request.Request) -> ForgeResponse:
    with open_without_redirects(request, _REQUEST_SECONDS) as response:
        return ForgeResponse(response.status, response.headers, response.read(_MAX_BYTES))


def _checked(response: ForgeResponse, needs: str) -> ForgeResponse:
    if response.retry_after is not None:
        raise ForgeRateLimitError(response.retry_after)
    if response.status in (404, 422) and _UNKNOWN_COMMIT.search(response.body):
        raise UnknownCommitError(needs)
    if response.status in (401, 403, 404):
        raise (ForgeNotFoundError if response.status == 404 else ForgeDeniedError)(needs)
    if response.status not in (200, 201, 204):
        raise ForgeRefusedError(response.status, response.body)
    return response


def _document(response: ForgeResponse) -> Json:
    try:
        document: Json = json.loads(response.body)
    except (ValueError, RecursionError):
        raise ForgeError("its answer was not JSON") from None
    return document


def _next_page(first: str, response: ForgeResponse) -> str | None:
    # GitLab's own header comes first: behind a proxy its links can name another address than the job was given.
    if page := whole_number(response.headers.get("X-Next-Page")):
        return f"{first}&page={page}"
    link = _NEXT_LINK.search(response.headers.get("Link", ""))
    if not link:
        return None
    url = urljoin(first, link[1])
    if urlsplit(url)[:2] != urlsplit(first)[:2]:
        raise ForgeError("it named another host for the next page")
    return url
