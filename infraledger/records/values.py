"""A plan's values, before and after. They are stored beside the log; the two entries here name and delete them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache, reduce
from typing import Any, NamedTuple

from infraledger.records import limits
from infraledger.records.errors import FieldError, FieldPath, RecordError, did_you_mean, quoted
from infraledger.records.field_types import BOOLEAN, HASH, TEXT, WHOLE_NUMBER
from infraledger.records.fields import ListOf, Record, optional, required, unknown_fields
from infraledger.records.json_documents import Json, JsonObject

# Each stands in for a value at any depth. The first two also stand in for a part of a text.
HIDDEN = "(hidden)"
HIDDEN_CHANGED = "(hidden, changed)"  # only in `after`, where `before` has another hidden value
UNKNOWN = "(known after apply)"
TOO_LONG = "(too long)"
PLACEHOLDERS = frozenset((HIDDEN, HIDDEN_CHANGED, UNKNOWN, TOO_LONG))

_PLAIN_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")
_STEP = re.compile(r'\[(\d{1,9})\]|\[("(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*")\]|([^.\[\]]+)')


class ValueChange(NamedTuple):
    """One value that differs. A tuple, not a `Record`, since a large plan has tens of thousands."""

    address: str
    path: str
    before: Json  # None where there is no value
    after: Json
    context: Mapping[str, Json] | None = None  # unchanged members that identify the list item that `path` leads into
    drift: bool = False  # changed outside the tool: `before` is the state's value, and `after` the real one
    deposed: str | None = None

    def document(self) -> JsonObject:
        address, path, before, after, context, drift, deposed = self
        document = {"address": address, "path": path, "before": before, "after": after}
        if context or drift or deposed:
            document.update({name: value for name, value in zip(self._fields[4:], self[4:]) if value})
        return document


@dataclass(frozen=True)
class Sensitive:
    """A value that the tool marks. It is compared, so that its change is noticed, but never shown."""

    value: Any = field(repr=False)


@dataclass(frozen=True)
class RecordedValues(Record):
    """The salted hash of a run's values."""

    run: str = required(TEXT, "The run's id.")
    hash: str = required(HASH)
    plan_hash: str | None = optional(HASH, "Of the plan that they are from. A key can be used again for another.")
    cut: bool | None = optional(BOOLEAN, "Some were left out to fit.")
    replaces: int | None = optional(WHOLE_NUMBER, "The entry of the values that a redaction masked to give these.")
    unknown: Mapping[str, Json] = unknown_fields()


@dataclass(frozen=True)
class ValuesDeletion(Record):
    """Values were purged by an admin, or expired."""

    reason: str = required(TEXT)
    entries: tuple[int, ...] = optional(ListOf(WHOLE_NUMBER), "The entries that hold their hashes.", default=())
    expired: bool | None = optional(BOOLEAN, "The server logged it, for their age or their loss in a restore.")
    unknown: Mapping[str, Json] = unknown_fields()


@lru_cache(maxsize=4096)
def child_path(path: str, step: str | int) -> str:
    """`tags.Name`, `ingress[0]`, or `labels["app.kubernetes.io/name"]`."""
    if isinstance(step, int):
        return f"{path}[{step}]"
    if _PLAIN_KEY.fullmatch(step):
        return f"{path}.{step}" if path else step
    return f"{path}[{json.dumps(step, ensure_ascii=False)}]"


def format_path(steps: Iterable[str | int]) -> str:
    return reduce(child_path, steps, "")


def path_steps(path: str) -> FieldPath:
    """The inverse of `format_path`."""
    return tuple(int(index) if index else json.loads(key) if key else name for index, key, name in _STEP.findall(path))


def json_in_text(value: object) -> Any:
    """The object or list that a text holds, as a policy's does. None if it holds none, or an empty one."""
    if not isinstance(value, str) or value.lstrip()[:1] not in ("{", "[") or len(value) > limits.VALUES_BYTES:
        return None
    try:
        return json.loads(value, parse_float=Decimal, parse_constant=str) or None
    except (ValueError, ArithmeticError, RecursionError):
        return None


def by_address(changes: Iterable[ValueChange]) -> dict[str, list[ValueChange]]:
    grouped: dict[str, list[ValueChange]] = {}
    for change in changes:
        grouped.setdefault(change.address, []).append(change)
    return grouped


_FIELD_TYPES: Mapping[str, tuple[type, str]] = {
    "address": (str, "a text"),
    "path": (str, "a text"),
    "before": (object, ""),
    "after": (object, ""),
    "context": (dict, "an object"),
    "drift": (bool, "true or false"),
    "deposed": (str, "a text"),
}


def parse_value_changes(items: Json) -> list[ValueChange]:
    """Reads a request's `values`. No error quotes a value."""
    if not isinstance(items, list):
        raise RecordError([FieldError("/values", "“values” is required, and is a list.")])
    if len(items) > limits.VALUE_CHANGES:
        detail = f"This lists {len(items):,} items, and the limit is {limits.VALUE_CHANGES:,}."
        raise RecordError([FieldError("/values", detail, past_limit=True)])
    return [_parse_value_change(item, position) for position, item in enumerate(items)]


def _parse_value_change(item: Json, position: int) -> ValueChange:
    def error(detail: str, *, past_limit: bool = False) -> RecordError:
        return RecordError([FieldError(f"/values/{position}", detail, past_limit)])

    if not isinstance(item, dict):
        raise error("Expected an object.")
    for name, value in item.items():
        if name not in _FIELD_TYPES:
            raise error(f"The field {quoted(name)} is unknown.{did_you_mean(name, _FIELD_TYPES)}")
        if value is not None and not isinstance(value, _FIELD_TYPES[name][0]):
            raise error(f"{quoted(name)} must be {_FIELD_TYPES[name][1]}.")
    for name in ("address", "path"):
        if not item.get(name):
            raise error(f"{quoted(name)} is required.")
        if len(item[name]) > limits.VALUE_PATH_CHARACTERS:
            raise error(f"{quoted(name)} is over {limits.VALUE_PATH_CHARACTERS:,} characters long.", past_limit=True)
    return ValueChange(
        item["address"],
        item["path"],
        item.get("before"),
        item.get("after"),
        item.get("context") or None,
        bool(item.get("drift")),
        item.get("deposed") or None,
    )
