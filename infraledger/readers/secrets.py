"""Masks a plan's sensitive values in messages."""

from __future__ import annotations

import json
import re
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from urllib.parse import quote, quote_plus

from infraledger.records.credentials import Span, without_credentials

MASK = "(sensitive value)"

# A shorter secret is masked only as a whole word, since "1" or "on" occurs inside many other words.
_MIN_SUBSTRING_LENGTH = 4
_WORD_CHARACTER = re.compile(r"\w")
_GO_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&"}


class Secrets:
    """A set of secret values. Its repr hides them, so objects that hold it are safe to print."""

    def __init__(self, values: Iterable[str] | None = None) -> None:
        self.are_known = values is not None  # a plan that has no secrets is not the same as no plan
        self._values = frozenset(filter(None, map(str.strip, values or ())))

    def __repr__(self) -> str:
        return "Secrets(…)"

    def __bool__(self) -> bool:
        return bool(self._values)

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def substring_spans(self, text: str) -> Iterator[Span]:
        """For values. Not the `0` in every address range, nor the `test` in `latest`, though each may be a secret."""
        if not self._prefixes.isdisjoint(zip(text, text[1:], text[2:], text[3:])):  # much quicker than `_spans`
            yield from (span for span in self._spans(text) if _is_copy(text, *span))

    def scrub(self, text: str) -> str:
        """Masks every secret, overlapping ones as one, and drops credentials from URLs."""
        kept: list[str] = []
        position = 0
        for start, end in self._spans(text) if self else ():
            if start >= position:
                kept += (text[position:start], MASK)
            position = max(position, end)
        return without_credentials("".join(kept) + text[position:])

    def _spans(self, text: str) -> Iterator[Span]:
        for start in range(len(text)):
            for length in self._lengths.get(text[start : start + _MIN_SUBSTRING_LENGTH], ()):
                if text[start : start + length] in self._encodings:
                    yield start, start + length
            for length in self._lengths.get(text[start], ()):
                if text[start : start + length] in self._encodings and _is_whole_word(text, start, start + length):
                    yield start, start + length

    @cached_property
    def _encodings(self) -> frozenset[str]:
        return frozenset(encoding for value in self._values for encoding in _encodings_of(value))

    @cached_property
    def _prefixes(self) -> frozenset[tuple[str, ...]]:
        return frozenset(map(tuple, self._lengths))

    @cached_property
    def _lengths(self) -> dict[str, set[int]]:
        """Encoding lengths by prefix, so that scrubbing time does not grow with the number of secrets."""
        lengths = defaultdict(set)
        for encoding in self._encodings:
            lengths[encoding[: _MIN_SUBSTRING_LENGTH if len(encoding) >= _MIN_SUBSTRING_LENGTH else 1]].add(
                len(encoding)
            )
        return lengths


def _encodings_of(value: str) -> Iterator[str]:
    yield value
    if len(value) < _MIN_SUBSTRING_LENGTH:
        return
    escaped = json.dumps(value, ensure_ascii=False)[1:-1]
    yield from (escaped, escaped.translate(_GO_ESCAPES), json.dumps(value)[1:-1])
    data = value.encode(errors="replace")
    yield from (quote(data, safe=""), quote_plus(data), b64encode(data).decode())
    yield from (line for line in map(str.strip, value.splitlines()) if len(line) >= 2 * _MIN_SUBSTRING_LENGTH)


def _is_copy(text: str, start: int, end: int) -> bool:
    is_inside_word = text[start - 1 : start].isalpha() or text[end : end + 1].isalpha()
    is_ordinary = text[start:end].isalpha() and end - start < 2 * _MIN_SUBSTRING_LENGTH
    return end - start >= _MIN_SUBSTRING_LENGTH and not (is_ordinary and is_inside_word)


def _is_whole_word(text: str, start: int, end: int) -> bool:
    return not (start and _WORD_CHARACTER.match(text, start - 1)) and not _WORD_CHARACTER.match(text, end)


NO_SECRETS = Secrets()
