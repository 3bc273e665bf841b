"""Replaces the secrets among a plan's values with placeholders. The client does so, and the server does it again."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from infraledger.records import globs, limits
from infraledger.records.credential_forms import (
    MIN_CREDENTIAL_LENGTH,
    MIN_HEX_KEY_LENGTH,
    credential_spans,
    is_hex_key,
    is_reference,
)
from infraledger.records.credential_names import is_credential_name, secret_members
from infraledger.records.credentials import Span, without_credentials
from infraledger.records.errors import FieldPath
from infraledger.records.json_documents import Json
from infraledger.records.values import (
    HIDDEN,
    HIDDEN_CHANGED,
    PLACEHOLDERS,
    TOO_LONG,
    Sensitive,
    ValueChange,
    format_path,
    json_in_text,
    path_steps,
)

_MAX_DEPTH = 32
_MAX_KEY_LENGTH = 1024
_MAX_EXACT_INTEGER = 2**63
_INSTANCE_KEY = re.compile(r'\[(?:\d+|"(?:[^"\\]|\\.)*")\]')


class _Place(NamedTuple):
    """Where a value is in its resource."""

    steps: FieldPath
    name: str  # the last step that is not a position
    is_in_credential: bool  # it, or something that holds it, is named like one

    def child(self, step: str | int) -> _Place:
        if isinstance(step, int):
            return _Place((*self.steps, step), self.name, self.is_in_credential)
        return _Place((*self.steps, step), step, self.is_in_credential or is_credential_name(step))


_ROOT = _Place((), "", is_in_credential=False)


class ValueHider:
    """Hiding what is already hidden changes nothing."""

    def __init__(self, hide_globs: Sequence[str] = (), find_copies: Callable[[str], Iterable[Span]] | None = None):
        """`find_copies` finds the plan's sensitive values in a text."""
        self._globs = [f"*.{glob.lower()}{end}" for glob in hide_globs for end in ("", ".*", "[*")]
        self._find_copies = find_copies
        self._spans: dict[str, list[Span]] = {}
        self._places: dict[str, tuple[_Place, str]] = {}
        self._address, self._is_plain_address = "", True
        self._hidden_before: list[Any] = []
        self._is_after = False

    def hide(self, change: ValueChange) -> ValueChange:
        address, path, before, after, context, drift, deposed = change
        place, path = self._places.get(path) or self._parse_path(path)
        if address != self._address:
            self._address = address
            self._is_plain_address = without_credentials(address) == address and not _is_secret_output(address)
        is_plain = self._is_plain_address and not (context or place.is_in_credential or self._globs)
        if is_plain and path == change.path and self._is_plain(before) and self._is_plain(after):
            return change  # as most are
        self._is_after = False
        if (context and place.name in secret_members(context)) or _is_secret_output(address):
            place = _Place(place.steps, place.name, is_in_credential=True)
        shown_context = context and self._context(context, place)
        self._hidden_before = []
        shown_before = self._value(before, place)
        self._is_after = True
        shown_after = self._value(after, place)
        if shown_before == shown_after and self._hidden_before and before != after:  # as when two secrets swap places
            shown_after = HIDDEN_CHANGED
        return ValueChange(without_credentials(address), path, shown_before, shown_after, shown_context, drift, deposed)

    def _is_plain(self, value: Any) -> bool:
        """A quick test for a value that needs no change. Others may need none either."""
        if type(value) is str:
            is_short = len(value) < MIN_HEX_KEY_LENGTH or (len(value) < _MAX_KEY_LENGTH and not value.isalnum())
            return is_short and "{" not in value and "[" not in value and not self._spans_in(value)
        return value is None or type(value) is bool or (type(value) is int and 0 <= value < 1000)

    def _parse_path(self, path: str) -> tuple[_Place, str]:
        steps = path_steps(path)
        place = _ROOT._replace(is_in_credential=len(steps) > _MAX_DEPTH)  # the names that are left out may say so
        for step in steps[:_MAX_DEPTH]:
            place = place.child(step)
        shown = format_path(step if isinstance(step, int) else self._key(step) for step in place.steps)
        self._places[path] = place, shown if 0 < len(shown) <= limits.VALUE_PATH_CHARACTERS else TOO_LONG
        return self._places[path]

    def _context(self, context: Any, place: _Place) -> Any:
        """Without its secrets, which would identify nothing."""
        is_plain = not (self._globs or place.is_in_credential or secret_members(context))
        if is_plain and all(
            not is_credential_name(name) and self._is_plain(name) and self._is_plain(value)
            for name, value in context.items()
        ):
            return context
        positions = [at for at, step in enumerate(place.steps) if isinstance(step, int)]
        item = _ROOT
        for step in place.steps[: positions[-1] + 1 if positions else -1]:
            item = item.child(step)
        shown = self._members(context, item)
        return {name: value for name, value in shown.items() if value == context.get(name)} or None

    def _value(self, value: Any, place: _Place) -> Json:
        if value is None:
            return None
        if isinstance(value, str) and value in PLACEHOLDERS:
            return value
        if isinstance(value, Sensitive) or (self._globs and self._matches_glob(place)):
            return self._placeholder(value)
        if isinstance(value, bool):
            return value
        if isinstance(value, dict):
            return self._members(value, place) if len(place.steps) < _MAX_DEPTH else TOO_LONG
        if isinstance(value, list):
            return self._items(value, place) if len(place.steps) < _MAX_DEPTH else TOO_LONG
        text = str(value)
        if place.is_in_credential and text and not is_reference(text):
            return self._placeholder(value)
        if isinstance(value, str):
            return self._string(value, place)
        return self._placeholder(value) if self._spans_in(text) else _json_number(value)

    def _members(self, members: dict[str, Any], place: _Place) -> dict[str, Json]:
        secret = secret_members(members)
        return {
            self._key(name): self._value(_marked(value) if name in secret else value, place.child(name))
            for name, value in members.items()
        }

    def _items(self, items: list[Any], place: _Place) -> list[Json]:
        """In a command's arguments, what follows `--password` is secret."""
        return [
            self._value(_marked(item) if _is_secret_flag(previous) else item, place.child(position))
            for position, (previous, item) in enumerate(zip((None, *items), items))
        ]

    def _string(self, text: str, place: _Place) -> str:
        if len(text) > limits.VALUE_CHARACTERS:
            return TOO_LONG
        if is_hex_key(place.name, text):
            return self._placeholder(text)
        if (document := json_in_text(text)) is not None and not self._is_copy(text):
            shown = self._value(document, place)
            return text if shown == document and text.count('":') == _count_members(document) else json.dumps(shown)
        return self._text(text, self._placeholder)

    def _is_copy(self, text: str) -> bool:
        return (0, len(text)) in self._spans_in(text)

    def _key(self, name: str) -> str:
        return TOO_LONG if len(name) > _MAX_KEY_LENGTH else self._text(name, lambda _: HIDDEN)

    def _text(self, text: str, placeholder: Callable[[str], str]) -> str:
        if not (spans := self._spans_in(text)):
            return text
        parts: list[str] = []
        position = 0
        for start, end in spans:
            parts += (text[position:start], placeholder(text[start:end]))
            position = end
        return "".join(parts) + text[position:]

    def _spans_in(self, text: str) -> list[Span]:
        """In order, with those that overlap joined."""
        if len(text) < MIN_CREDENTIAL_LENGTH:
            return []
        if (spans := self._spans.get(text)) is None:
            spans = credential_spans(text)
            if self._find_copies:
                spans += self._find_copies(text)
            self._spans[text] = spans = spans and _joined(spans, text)
        return spans

    def _placeholder(self, value: Any) -> str:
        value = value.value if isinstance(value, Sensitive) else value
        if not self._is_after:
            self._hidden_before.append(value)
        elif (self._hidden_before and value not in self._hidden_before) or (
            isinstance(value, str) and HIDDEN_CHANGED in value
        ):
            return HIDDEN_CHANGED
        return HIDDEN

    def _matches_glob(self, place: _Place) -> bool:
        """With and without positions and instance keys, so that `ingress.description` covers every rule."""
        steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place.steps)
        dotted = f".{self._address}{steps}".lower()
        forms = {dotted, _INSTANCE_KEY.sub("", dotted), f".{self._address}.{format_path(place.steps)}".lower()}
        return any(globs.matches(glob, form) for glob in self._globs for form in forms)


def _marked(value: Any) -> Any:
    is_plain = (
        value is not None
        and not isinstance(value, Sensitive)
        and not (isinstance(value, str) and value in PLACEHOLDERS)
    )
    return Sensitive(value) if is_plain else value


def _is_secret_output(address: str) -> bool:
    return address.startswith("output.") and is_credential_name(address)


def _is_secret_flag(item: object) -> bool:
    return isinstance(item, str) and item.startswith("-") and "=" not in item and is_credential_name(item)


def _joined(spans: Iterable[Span], text: str) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        elif start < end and not _is_in_placeholder(text, start, end):
            joined.append((start, end))
    return joined


def _is_in_placeholder(text: str, start: int, end: int) -> bool:
    return any(text.startswith(mark, start) and end <= start + len(mark) for mark in (HIDDEN, HIDDEN_CHANGED))


def _count_members(value: Any) -> int:
    """Fewer than its text has if a name is repeated there, and so a value was not looked at."""
    if isinstance(value, dict):
        return len(value) + sum(map(_count_members, value.values()))
    return sum(map(_count_members, value)) if isinstance(value, list) else 0


def _json_number(number: int | float | Decimal) -> Json:
    """A number that a JSON reader would round becomes a text."""
    if isinstance(number, Decimal):
        return float(number) if Decimal(repr(float(number))) == number else str(number)
    return number if abs(number) < _MAX_EXACT_INTEGER else str(number)
