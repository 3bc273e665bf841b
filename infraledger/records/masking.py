"""Masks text in a record for a redaction. It follows the field declarations, so it works for every kind."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from infraledger.records.administration import KeyChange, Opening
from infraledger.records.entries import SenderContext
from infraledger.records.errors import FieldPath, json_pointer
from infraledger.records.field_types import DIGEST, ENVIRONMENT, UPPER_CASE, ScalarType
from infraledger.records.fields import FieldType, ListOf, MapOf, Record, fields_of
from infraledger.records.json_documents import Json, JsonObject
from infraledger.records.parser import R, dump, load
from infraledger.records.redactions import Redaction

# Fields that name stacks and environments, in any record. They are not masked, because they must match the envelopes.
TARGET_FIELDS = frozenset(("stack", "stacks", "environment", "environments", "to", "glob", "also", "depends_on"))

UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_WORD = re.compile(r"[a-z][a-z_.-]*")
_HEX = re.compile(r"(sha256:)?[0-9a-f]{7,64}")
_ANYTHING = re.compile(".*", re.DOTALL)

# Text fields that the ledger interprets, as ids, hashes or keywords, when they match these patterns.
_STRUCTURED_TEXT: Mapping[str, re.Pattern[str]] = {
    **dict.fromkeys(("rollback_of", "promotes", "run", "incident", "break_glass", "outside_change"), UUID),
    **dict.fromkeys(("action", "kind", "overrides", "role"), _WORD),
    **dict.fromkeys(("commit", "head_commit", "digest", "sensitive_digest", "placeholder_digest", "variables"), _HEX),
    **dict.fromkeys(("checkpoint", "pseudonym", "trace", "zone"), _ANYTHING),
    "digest_scheme": re.compile(r"([a-z]+-)?v[0-9]+[a-z0-9+-]*|keyed-[0-9a-f]+"),
}


@dataclass(frozen=True)
class TextMatch:
    """Where in a body the text was found, and the value with the text masked."""

    pointer: str
    masked_value: str
    names_a_target: bool = False


class RecordMasker:
    """Masks one entry. `mask` returns its argument unchanged unless it contains the text to remove."""

    def __init__(self, mask: Callable[[str], str]) -> None:
        self._mask = mask
        self.masked: list[TextMatch] = []
        self.unmaskable: list[TextMatch] = []  # matches in values that must not change

    def record(self, record: R) -> R:
        return load(type(record), self._mask_declared(type(record), dump(record), "", ()))

    def context(self, context: SenderContext) -> SenderContext:
        return load(SenderContext, self._mask_declared(SenderContext, dump(context), "", ("context",)))

    def document(self, value: Json, path: FieldPath = ()) -> Json:
        """Masks undeclared JSON, in which every key and value is free text."""
        if isinstance(value, dict):
            return {key: self.document(item, (*path, key)) for key, item in self._mask_keys(value, path)}
        if isinstance(value, list):
            return [self.document(item, (*path, at)) for at, item in enumerate(value)]
        if value is None or isinstance(value, bool):
            return value
        masked = self._mask_text(str(value), path)
        return value if masked == str(value) else masked

    def _mask_declared(self, shape: FieldType, value: Json, name: str, path: FieldPath) -> Json:
        if isinstance(shape, ScalarType):
            return self._mask_scalar(shape, value, name, path)
        if isinstance(shape, ListOf) and isinstance(value, list):
            return [self._mask_declared(shape.item, item, name, (*path, at)) for at, item in enumerate(value)]
        if isinstance(shape, MapOf) and isinstance(value, dict):
            pairs, inner = self._mask_keys(value, path), name if shape.item is DIGEST else ""
            return {key: self._mask_declared(shape.item, item, inner, (*path, key)) for key, item in pairs}
        if isinstance(shape, type) and isinstance(value, dict):
            return self._mask_fields(shape, value, path)
        return self.document(value, path)

    def _mask_fields(self, kind: type[Record], values: JsonObject, path: FieldPath) -> JsonObject:
        fields = fields_of(kind)
        unknown = self.document({name: value for name, value in values.items() if name not in fields}, path)
        assert isinstance(unknown, dict)
        known = (name for name in values if name in fields)
        return unknown | {
            name: self._mask_declared(fields[name].type, values[name], name, (*path, name)) for name in known
        }

    def _mask_scalar(self, shape: ScalarType[object], value: Json, name: str, path: FieldPath) -> Json:
        if isinstance(value, (dict, list)) or not _is_valid(shape, value):  # stored before the field was known
            return self.document(value, path)
        names_a_target = shape is ENVIRONMENT or name in TARGET_FIELDS
        if isinstance(value, str) and not names_a_target and _is_free_text(shape, name, value):
            return self._mask_text(value, path)
        if (masked := self._mask(str(value))) != str(value):
            self.unmaskable.append(TextMatch(json_pointer(path), masked, names_a_target))
        return value

    def _mask_keys(self, values: JsonObject, path: FieldPath) -> list[tuple[str, Json]]:
        return [(self._mask_text(key, path), value) for key, value in values.items()]

    def _mask_text(self, text: str, path: FieldPath) -> str:
        masked = self._mask(text)
        if masked != text:
            self.masked.append(TextMatch(json_pointer(path), masked))
        return masked


def _is_valid(shape: ScalarType[object], value: Json) -> bool:
    try:
        shape.read(str(value))
    except ValueError:
        return False
    return True


def _is_free_text(shape: ScalarType[object], name: str, value: str) -> bool:
    """Times, hashes, amounts and enumerations are recognized by their schemas."""
    has_a_form = shape is UPPER_CASE or not shape.schema.keys() <= {"type", "maxLength"}
    return not has_a_form and not (name in _STRUCTURED_TEXT and _STRUCTURED_TEXT[name].fullmatch(value))


def may_be_masked(record: Record) -> bool:
    """Keys are verified against openings and key changes. A redaction's replacements are masked as separate bodies."""
    return not isinstance(record, (Opening, KeyChange, Redaction))


def unescape_body(body: bytes) -> str:
    """Undoes a body's JSON escapes, to search it for a text without parsing it."""
    text = body.decode("unicode_escape", errors="replace")
    if b"\\ud" not in body:
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")  # joins the pairs
