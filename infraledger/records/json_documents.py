"""Decodes JSON documents and batches within the size limits, and writes the canonical JSON that the ledger stores."""

from __future__ import annotations

import json
import math
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NoReturn, Union

from infraledger.records import limits
from infraledger.records.errors import FieldError, RecordError, quoted

Json = Union[None, bool, int, float, str, Sequence["Json"], Mapping[str, "Json"]]
JsonObject = dict[str, Json]

GZIP_MAGIC = b"\x1f\x8b"

_MANY_OBJECTS = 4 * limits.ITEMS  # more than the largest plan and its results have

_BLOCK = 1 << 18
_CONTROL_BYTES = bytes(byte for byte in range(32) if byte not in b"\t\n\r")

_TextSpan = tuple[int, int]

# Only finds where a document ends, so it keeps no objects and accepts any number and any repeated field.
_SPAN_DECODER = json.JSONDecoder(object_pairs_hook=len, parse_int=len, parse_float=len, strict=False)
_WHITESPACE = re.compile(r"[\s\ufeff]*")  # joined files each bring their own byte-order mark
_INVALID_BYTE = re.compile("[\udc80-\udcff]")


def gunzip(data: bytes, *, limit: int) -> bytes:
    """Expands every member of a gzip stream, and stops as soon as the result would pass `limit` bytes."""
    expanded = bytearray()
    member = zlib.decompressobj(zlib.MAX_WBITS | 16)
    # Fed in blocks because zlib copies whatever follows a member, which is quadratic over many small members.
    for start in range(0, len(data), 16384):
        block = data[start : start + 16384]
        while block:
            if member.eof:
                member = zlib.decompressobj(zlib.MAX_WBITS | 16)
            try:
                expanded += member.decompress(block, limit + 1 - len(expanded))
            except zlib.error:
                raise RecordError.for_document("The gzip data is damaged.") from None
            if len(expanded) > limit:
                raise RecordError.for_document(f"The gzip data expands past {limit >> 20} MiB.", past_limit=True)
            block = member.unused_data
    if not member.eof:
        raise RecordError.for_document("The gzip data is cut short.")
    return bytes(expanded)


class DecodingError(RecordError):
    def __init__(self, cause: UnicodeDecodeError) -> None:
        self.byte = cause.start
        self.line = cause.object[: cause.start].decode(cause.encoding, "replace").count("\n") + 1
        super().__init__(
            [FieldError("", f"The text is not valid {cause.encoding.upper()} at byte {self.byte}. Send it as UTF-8.")]
        )


def decode_text(data: bytes, encoding: str | None = None, *, errors: str = "strict") -> str:
    """UTF-8, or UTF-16 or UTF-32 as the first bytes show, unless the user has named another encoding."""
    try:
        return data.decode(encoding or json.detect_encoding(data), errors)
    except UnicodeDecodeError as error:
        raise DecodingError(error) from None


def read_json(text: str, *, first_line: int = 1) -> Json:
    """One JSON document, which starts on that line of what was sent."""
    value = _decode_json(text, first_line)
    _check_nesting(value)
    return value


def long_lists_in(text: str) -> Json:
    """An outline of a document with very many objects: only the fields that lead to a list past the limit on items.

    Every other object becomes 0 as soon as it is decoded, so this takes little memory. None for a small or invalid
    document.
    """
    if len(text) < 2 * _MANY_OBJECTS or text.count("{") < _MANY_OBJECTS:
        return None
    try:
        outline: Json = _OUTLINE_DECODER.decode(text)
    except (ValueError, RecursionError):
        return None
    return outline


def _keep_long_lists(pairs: list[tuple[str, Json]]) -> Json:
    return {name: value for name, value in pairs if _has_long_list(value)} or 0


def _has_long_list(outline: Json) -> bool:
    if isinstance(outline, list):
        return len(outline) > limits.ITEMS or any(map(_has_long_list, outline))
    return isinstance(outline, dict)


_OUTLINE_DECODER = json.JSONDecoder(object_pairs_hook=_keep_long_lists, parse_int=len, parse_float=len, strict=False)


def canonical_json(value: Json) -> str:
    """The form that is hashed and stored: ASCII, sorted keys, no spaces."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)


def _check_nesting(value: Json) -> None:
    level = [value]
    for _ in range(limits.NESTING):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if isinstance(outer, dict) else outer if isinstance(outer, list) else ())
            if isinstance(inner, (dict, list))
        ]
        if not level:
            return
    _raise_too_deep()


def _decode_json(text: str, first_line: int) -> Json:
    if not text or text.isspace():
        raise RecordError.for_document("The body is empty. Send the record as JSON.")
    try:
        value: Json = _DECODER.decode(text)
    except json.JSONDecodeError as error:
        cut = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
        cause = "it is cut short" if cut else error.msg.lower()
        where = f"line {error.lineno + first_line - 1}, column {error.colno}"
        raise RecordError.for_document(f"This is not valid JSON at {where}: {cause}.") from None
    except RecursionError:
        _raise_too_deep()
    return value


def _raise_too_deep() -> NoReturn:
    raise RecordError.for_document(f"The JSON is nested more than {limits.NESTING} deep.", past_limit=True)


def _object_without_duplicates(pairs: list[tuple[str, Json]]) -> JsonObject:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        for name, value in pairs:
            if fields[name] != value:
                raise RecordError.for_document(f"The field {quoted(name)} is given twice, with different values.")
    return fields


def _parse_int(text: str) -> int:
    return int(text) if len(text) <= 300 else _raise_unusable_number(text)


def _parse_float(text: str) -> float:
    return number if math.isfinite(number := float(text)) else _raise_unusable_number(text)


def _raise_unusable_number(text: str) -> NoReturn:
    raise RecordError.for_document(f"{quoted(text)} is not a number that the ledger can store. Put it in quotes.")


# strict=False lets in the raw tabs and line breaks that a shell script leaves inside strings.
_DECODER = json.JSONDecoder(
    object_pairs_hook=_object_without_duplicates,
    parse_int=_parse_int,
    parse_float=_parse_float,
    parse_constant=_raise_unusable_number,
    strict=False,
)


def count_json_values(text: str) -> int:
    """Counts values without decoding: one, plus each comma and opening bracket outside a string."""
    count, in_string, carried = 1, 0, ""
    for start in range(0, len(text), _BLOCK):
        block = (carried + text[start : start + _BLOCK]).replace("\\\\", "").replace('\\"', "")
        carried = "\\" if block.endswith("\\") else ""
        parts = block.split('"')
        count += sum(map("".join(parts[in_string::2]).count, ",[{"))
        in_string = (in_string + len(parts) - 1) % 2
    return count


def stored_size(text: str) -> int:
    """The approximate size as ASCII JSON, where every other character becomes a six-byte escape."""
    plain = len(text.encode("ascii", "ignore").translate(None, _CONTROL_BYTES))
    return plain + 6 * (len(text) - plain)


def check_json_size(text: str) -> str:
    """Enforces the limits on incoming JSON, and returns it. Stored entries are read without limits."""
    check_json_lines_size([text])
    return text


def check_json_lines_size(lines: Sequence[str]) -> None:
    """Counts each line separately: in the whole text, one unmatched quote would hide all the values after it."""
    if sum(map(len, lines)) > limits.VALUES and sum(map(count_json_values, lines)) > limits.VALUES:
        detail = f"The JSON holds more than {limits.VALUES:,} values. Send less at a time."
        raise RecordError.for_document(detail, past_limit=True)
    if sum(map(stored_size, lines)) > limits.REQUEST_BYTES:
        detail = f"This passes {limits.REQUEST_BYTES >> 20} MiB, counting six bytes for a character outside ASCII."
        raise RecordError.for_document(detail, past_limit=True)


def read_batch(data: bytes, check: Callable[[str], None] = lambda _: None) -> list[Json | RecordError]:
    """Reads a JSON array, JSON Lines or concatenated documents. An invalid document is returned as its error.

    `check` gets each document's text before it is decoded, and may raise RecordError.
    """
    text = decode_text(data, errors="surrogateescape")  # an invalid byte fails only its own record
    spans = _document_spans(check_json_size(text))
    if len(spans) > limits.BATCH_RECORDS:
        raise RecordError.for_document(
            f"A batch holds at most {limits.BATCH_RECORDS:,} records. Split it.", past_limit=True
        )
    items, line, counted = [], 1, 0
    for start, end in spans:
        line, counted = line + text.count("\n", counted, start), start
        items.append(_read_batch_item(text[start:end], line, check))
    return items


def _document_spans(text: str) -> list[_TextSpan]:
    start = _skip_whitespace(text, 0)
    try:
        return _up_to_limit(
            _array_item_spans(text, start + 1) if text.startswith("[", start) else _concatenated_spans(text, start)
        )
    except (ValueError, RecursionError):
        lines = [line.span() for line in _lines_up_to_limit(text)]
        texts = [text[start:end].strip() for start, end in lines]
        if _is_json_lines(texts):
            check_json_lines_size(texts)
            return lines
    read_json(text)  # raises an error that gives the position
    raise RecordError.for_document("This is neither a JSON array nor JSON Lines.")


def _array_item_spans(text: str, at: int) -> Iterator[_TextSpan]:
    at, separator = _skip_whitespace(text, at), ""
    while not text.startswith("]", at):
        if not text.startswith(separator, at):
            raise ValueError(at)
        start = _skip_whitespace(text, at + len(separator))
        end = _SPAN_DECODER.raw_decode(text, start)[1]
        yield start, end
        at, separator = _skip_whitespace(text, end), ","
    if _skip_whitespace(text, at + 1) < len(text):
        raise ValueError(at)


def _concatenated_spans(text: str, start: int) -> Iterator[_TextSpan]:
    while True:
        end = _SPAN_DECODER.raw_decode(text, start)[1]
        yield start, end
        if (start := _skip_whitespace(text, end)) == len(text):
            return


def _up_to_limit(spans: Iterator[_TextSpan]) -> list[_TextSpan]:
    """One more than the limit, which is enough to detect too many."""
    return list(islice(spans, limits.BATCH_RECORDS + 1))


def _lines_up_to_limit(text: str) -> Iterator[re.Match[str]]:
    """Only a line feed ends a line: other separators, such as U+2028, may occur inside a JSON string."""
    return islice(re.finditer(r"[^\s\ufeff][^\n]*", text), limits.BATCH_RECORDS + 1)


def _is_json_lines(lines: list[str]) -> bool:
    """Tells JSON Lines with a bad line from one indented document with a mistake in it."""
    opens_a_document = bool(lines) and (lines[0] == "{" or lines[0].startswith("["))
    return not opens_a_document and any(line.startswith("{") and line.endswith("}") for line in lines)


def _read_batch_item(document: str, line: int, check: Callable[[str], None]) -> Json | RecordError:
    if _INVALID_BYTE.search(document):
        return RecordError.for_document(f"The record on line {line} is not valid UTF-8. Send it as UTF-8.")
    try:
        check(document)
        return read_json(document, first_line=line)
    except RecordError as error:
        return error


def _skip_whitespace(text: str, at: int) -> int:
    gap = _WHITESPACE.match(text, at)
    return gap.end() if gap else at
