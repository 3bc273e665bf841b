"""The scalar types of record fields: how each is parsed, serialized and described in OpenAPI."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum
from typing import Generic, TypeVar

from infraledger.records import limits
from infraledger.records.credentials import repository_name, without_credentials
from infraledger.records.errors import InvalidValueError, LimitExceededError, did_you_mean, quoted
from infraledger.records.json_documents import Json, JsonObject
from infraledger.records.times import format_duration, format_time, parse_duration, parse_time

T = TypeVar("T")
W = TypeVar("W", bound="StrEnum")

_SHA256 = re.compile(r"(?:sha-?256: *)?([0-9a-f]{64})(?: [ *].*)?", re.IGNORECASE)  # the tail is sha256sum's file name
_CANONICAL_SHA256 = re.compile(r"sha256:[0-9a-f]{64}")
_HEX = re.compile(r"[0-9a-fA-F]+")
_WHOLE_NUMBER = re.compile(r"[#!+]?(\d{1,18})(?:\.0*)?", re.ASCII)
_AMOUNT = re.compile(r"[+-]?(?:\d{1,30}(?:\.\d{0,40})?|\.\d{1,40})(?:e[+-]?\d{1,2})?", re.ASCII | re.IGNORECASE)
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class StrEnum(str, Enum):
    """Like `enum.StrEnum`, which Python 3.9 lacks."""

    def __str__(self) -> str:
        return str(self.value)


@dataclass(frozen=True)
class ScalarType(Generic[T]):
    """A scalar is parsed from its text, so that `8812` and `"8812"` mean the same."""

    read: Callable[[str], T]
    schema: JsonObject
    write: Callable[[T], Json] | None = None
    cleans: bool = False  # `read` only removes credentials and the like, so a stored value is used as it is


def scalar_text(value: Json) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, (bool, int, float)):
        return str(value).lower()
    raise InvalidValueError(f"Expected a single value, not {'an object' if isinstance(value, dict) else 'a list'}.")


def one_of(words: type[W], **aliases: W) -> ScalarType[W]:
    known: Mapping[str, W] = {**{word.replace("-", "_"): word for word in words}, **aliases}

    def read(text: str) -> W:
        word = known.get(text) or known.get(text.lower().replace("-", "_").replace(" ", "_"))
        if word is None:
            raise InvalidValueError(
                f"{quoted(text)} is not one of {', '.join(words)}.{did_you_mean(text, map(str, words))}"
            )
        return word

    return ScalarType(read, {"type": "string", "enum": [word.value for word in words]}, str)


def _parse_name(text: str) -> str:
    if len(text) > limits.NAME_CHARACTERS:
        raise LimitExceededError(f"This is {len(text):,} characters long, and the limit is {limits.NAME_CHARACTERS}.")
    return text


def _parse_hash(text: str) -> str:
    if _CANONICAL_SHA256.fullmatch(text):
        return text
    match = _SHA256.fullmatch(text)
    if not match:
        raise InvalidValueError(f"{quoted(text)} is not a SHA-256 hash: 64 hex digits, with or without “sha256:”.")
    return "sha256:" + match[1].lower()


def _parse_digest(text: str) -> str:
    """A SHA-256 hash, or another scheme's form."""
    return text if _CANONICAL_SHA256.fullmatch(text) or not _SHA256.fullmatch(text) else _parse_hash(text)


def _parse_whole_number(text: str) -> int:
    match = _WHOLE_NUMBER.fullmatch(text)
    if not match:
        raise InvalidValueError(f"{quoted(text)} is not a whole number from 0 up, of at most 18 digits.")
    return int(match[1])


def _parse_amount(text: str) -> str:
    if not _AMOUNT.fullmatch(text):
        raise InvalidValueError(
            f"{quoted(text)} is not an amount. Write it like 1234.50, with no separators or currency sign."
        )
    return text


def _parse_boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise InvalidValueError(f"{quoted(text)} is neither true nor false.")
    return _BOOLEANS[text.lower()]


def _parse_repository(text: str) -> str:
    name = repository_name(text)
    if not name:
        raise InvalidValueError("This names no repository. Give a clone URL, or host/path.")
    return name


_STRING: JsonObject = {"type": "string"}
_SHORT_STRING: JsonObject = {"type": "string", "maxLength": limits.NAME_CHARACTERS}

TEXT = ScalarType(str, _STRING)
VERBATIM = ScalarType(str, _STRING, cleans=True)  # set by the ledger itself, so only ever read from the log
LOWER_CASE = ScalarType(str.lower, _STRING)
UPPER_CASE = ScalarType(str.upper, _STRING)
NAME = ScalarType(_parse_name, _SHORT_STRING)
ENVIRONMENT = ScalarType(lambda text: _parse_name(text.lower()), _SHORT_STRING)
URL = ScalarType(without_credentials, _STRING, cleans=True)
REPOSITORY = ScalarType(_parse_repository, _STRING, cleans=True)
COMMIT = ScalarType(lambda text: text.lower() if _HEX.fullmatch(text) else text, _STRING)
HASH = ScalarType(_parse_hash, {"type": "string", "pattern": "^(sha256:)?[0-9a-fA-F]{64}$"})
DIGEST = ScalarType(_parse_digest, _STRING)
WHOLE_NUMBER = ScalarType(_parse_whole_number, {"type": "integer", "minimum": 0})
AMOUNT = ScalarType(_parse_amount, {"type": "string", "format": "decimal"})
BOOLEAN = ScalarType(_parse_boolean, {"type": "boolean"})
TIME: ScalarType[datetime] = ScalarType(parse_time, {"type": "string", "format": "date-time"}, format_time)
DURATION: ScalarType[timedelta] = ScalarType(parse_duration, {"type": "string", "examples": ["1h"]}, format_duration)
