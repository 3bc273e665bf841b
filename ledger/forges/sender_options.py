"""Parses and applies the options of a GitHub or GitLab sender."""

import re
from urllib.parse import urlsplit

from infraledger.protocol.http import is_tls_or_loopback
from infraledger.records import globs
from infraledger.records.credentials import repository_name
from infraledger.records.errors import InvalidValueError, quoted
from infraledger.records.field_types import BOOLEAN
from ledger.senders.models import Sender

_PART = re.compile(r"(?!\.+$)[\w.+-]+", re.ASCII)


def read_api_url(text: str) -> str:
    try:
        parts = urlsplit(text)
        host, _ = parts.hostname, parts.port
    except ValueError:
        raise InvalidValueError("This is not an address.") from None
    if not host or "@" in parts.netloc or parts.query or parts.fragment or not text.isascii() or " " in text:
        raise InvalidValueError("Give a plain address, such as https://api.github.com, with no password or query.")
    if not is_tls_or_loopback(text):
        raise InvalidValueError("It must begin with https://, since the token goes there.")
    return text.rstrip("/")


def read_repositories(text: str) -> str:
    glob = repository_name(text)
    if "/" not in glob or not re.fullmatch(r"[\w.+*/-]+", glob, re.ASCII):
        raise InvalidValueError(f"{quoted(text)} is not a host and a path, such as github.com/acme/*.")
    return glob


def read_environments(text: str) -> str:
    pairs = [[name.strip() for name in pair.split("=")] for pair in text.lower().split(",") if pair.strip()]
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise InvalidValueError("Write the forge's name and then the ledger's, such as production=prod, stage=staging.")
    return ", ".join(map("=".join, pairs))


def read_switch(text: str) -> str:
    return "true" if BOOLEAN.read(text) else "false"


def covers_repository(sender: Sender, repository: str) -> bool:
    """The repository name is put into an API path, so names that could escape that path are rejected."""
    is_plain = "/" in repository and all(map(_PART.fullmatch, repository.split("/")))
    return is_plain and globs.matches(sender.options.get("repositories", ""), repository)


def can_look_up(sender: Sender) -> bool:
    return bool(sender.sealed_credential and sender.options.get("api"))


def environment_of(sender: Sender, name: str) -> str:
    """The ledger's name for one of the forge's environments."""
    pairs = (pair.partition("=") for pair in sender.options.get("environments", "").split(", "))
    return next((ours for theirs, _, ours in pairs if theirs == name.lower()), name.lower())
