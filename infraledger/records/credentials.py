"""Takes URLs' credentials and the ledger's own tokens out of text. The client and the server both apply it."""

from __future__ import annotations

import re
from collections.abc import Iterator

DROPPED = "…"

Span = tuple[int, int]  # the start and the end of a part of a text

_SECRET_WORD = r"(?:token|secret|passw(?:or)?d|passphrase|credential|signature|(?:api|access|private)[-_]?key)"
# A script pastes a password into a URL unescaped, so after `name:`, anything but a port may hold `/`, `?` and `#`.
# Each attempt stops at the next `://`, so the time is linear. The bounds limit the regex engine's memory.
_NAME_AND_PASSWORD = r"[^/?#\s:\[]*:(?!\d+[/?#]|//)(?:[^\s@:]|:(?!//)){0,8192}@"
_USER_INFO = re.compile(rf"(?<=://)(?:[^/?#\s]*@|{_NAME_AND_PASSWORD}){{1,64}}")
_PARAMETER = re.compile(r"[?&#;]([\w.-]{1,100})=")
_SECRET_PARAMETER_NAME = re.compile(rf"{_SECRET_WORD}|^(?:sig|key|sshkey|pwd|auth)$", re.IGNORECASE)
_PARAMETER_VALUE = re.compile(r"[^&#\s]*")
_LEDGER_TOKEN = re.compile(r"ilt_[0-9a-f]{48}")
_CLONE_URL = re.compile(r"(?:(?P<scheme>[a-z][a-z0-9+.-]*)://)?(?:[^/]*@)?(?P<host>[^/:]*)(?P<rest>.*)", re.I | re.S)


def without_credentials(text: str) -> str:
    """Drops `user:password@`, the values of query parameters that are named like secrets, and our own tokens."""
    if "://" in text:
        text = _USER_INFO.sub("", text)
    if "=" in text:
        text = _without_secret_parameters(text)
    return _LEDGER_TOKEN.sub(DROPPED, text) if "ilt_" in text else text


def url_credential_spans(text: str) -> Iterator[Span]:
    """The parts that `without_credentials` drops."""
    if "://" in text:
        yield from ((match.start(), match.end() - 1) for match in _USER_INFO.finditer(text))
    if "=" in text:
        yield from _secret_parameter_spans(text)
    if "ilt_" in text:
        yield from (match.span() for match in _LEDGER_TOKEN.finditer(text))


def _without_secret_parameters(text: str) -> str:
    kept: list[str] = []
    position = 0
    for start, end in _secret_parameter_spans(text):
        kept += (text[position:start], DROPPED)
        position = end
    return "".join(kept) + text[position:]


def _secret_parameter_spans(text: str) -> Iterator[Span]:
    position = 0
    for parameter in _PARAMETER.finditer(text):
        if parameter.start() >= position and _SECRET_PARAMETER_NAME.search(parameter[1]):
            value = _PARAMETER_VALUE.match(text, parameter.end())
            position = value.end() if value else parameter.end()
            yield parameter.end(), position


def repository_name(url: str) -> str:
    """Any clone URL as `host/path`, in lower case, as forges compare them."""
    match = _CLONE_URL.fullmatch(_USER_INFO.sub("", url))
    assert match  # every part of the pattern may be empty
    path = match["rest"].partition("?")[0]
    if match["scheme"]:
        path = re.sub(r"^:\d*", "", path)  # SSH and HTTPS reach one repository on different ports
    parts = [part.strip() for part in (match["host"], *path.lstrip(":").split("/"))]
    name = "/".join(filter(None, parts)).lower()
    while name.endswith(".git"):
        name = name[: -len(".git")].rstrip().rstrip("/")
    return name
