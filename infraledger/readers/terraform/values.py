"""The values of a plan's changes and drift. Read only when the ledger asks for them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from infraledger.readers.json_fields import Object, Value, object_at, objects_at, text_at
from infraledger.readers.secrets import Secrets
from infraledger.readers.terraform.references import any_mark
from infraledger.readers.value_diff import diff_attributes
from infraledger.records.plans import Action, Change, Plan, ValueSource
from infraledger.records.values import UNKNOWN, Sensitive, ValueChange

_INVOCATION_PARTS = ("values", "unknown", "sensitive")
_SHORT_SECRET_LENGTH = 3  # a longer one is found anywhere in the plan, by `Secrets`


def value_source(plan: Plan, document: Object, secrets: Secrets) -> ValueSource:
    """Keeps only the changes in memory, since Terragrunt may have hundreds of plans, each with a whole state."""
    changed = {change.address for change in plan.changes or ()}
    kept = {name: document.get(name) for name in ("resource_drift", "output_changes", "action_invocations")}
    kept["resource_changes"] = [
        item for item in objects_at(document, "resource_changes") if text_at(item, "address") in changed
    ]
    variables = object_at(document, "variables")
    settings = {name: object_at(variables, name).get("value") for name in variables}
    return ValueSource(partial(_value_changes, plan, kept), settings, secrets)


def _value_changes(plan: Plan, document: Object) -> Iterator[ValueChange]:
    planned, drifted = (_by_address(objects_at(document, name)) for name in ("resource_changes", "resource_drift"))
    invocations = {invocation.get("address"): invocation for invocation in objects_at(document, "action_invocations")}
    outputs = object_at(document, "output_changes")
    for change in plan.changes or ():
        if change.is_output:
            yield from _output_values(change, object_at(outputs, change.address.removeprefix("output.")))
        elif change.action == Action.INVOKE:
            values, unknown, marks = (invocations[change.address].get(f"config_{part}") for part in _INVOCATION_PARTS)
            as_change = {"after": values, "after_unknown": unknown, "after_sensitive": marks}
            yield from _resource_values(change, as_change, change.attributes or ())
        elif change.action != Action.FORGET:
            yield from _resource_values(change, planned[change.address, change.deposed], change.attributes or ())
    for change in plan.drift or ():
        yield from _resource_values(
            change, drifted.get((change.address, None), {}), change.attributes or (), drift=True
        )


def _by_address(resources: Sequence[Object]) -> dict[tuple[Value, Value], Object]:
    return {
        (resource.get("address"), resource.get("deposed") or None): object_at(resource, "change")
        for resource in resources
    }


def _output_values(change: Change, output: Object) -> list[ValueChange]:
    as_change: Object = {
        part: {"value": value} for part, value in output.items() if part.startswith(("before", "after"))
    }
    return _resource_values(change, as_change, ["value"])


def _resource_values(change: Change, parts: Object, names: Sequence[str], *, drift: bool = False) -> list[ValueChange]:
    marker = _Marker()
    old = marker.marked(parts.get("before"), parts.get("before_sensitive"))
    new = marker.marked(parts.get("after"), parts.get("after_sensitive"))
    before, after = _members(marker.with_copies_marked(old)), _members(marker.with_copies_marked(new))
    if after is None:
        is_deleted = change.action == Action.DELETE
        names = [name for name, value in (before or {}).items() if is_deleted and value is not None]
    else:
        unknown = parts.get("after_unknown")
        marks = unknown if isinstance(unknown, dict) else dict.fromkeys(names, unknown)
        wanted = _worth_showing_unknown(change, before or {}, names)
        names = [name for name in names if marks.get(name) is not True or name in wanted]
        after = {**after, **{name: _with_unknown(after.get(name), marks[name]) for name in names if marks.get(name)}}
    if change.type == "terraform_data":  # a copy of `input`, which has lost its marks and would escape its globs
        names = [name for name in names if name != "output"]
    return diff_attributes(change, before, after, names, drift=drift)


def _worth_showing_unknown(change: Change, before: dict[str, Any], names: Sequence[str]) -> Sequence[str]:
    """A new resource has dozens of unknown attributes that only its provider computes."""
    if change.is_output or change.action == Action.INVOKE:
        return names
    losing_a_value = [name for name in names if before.get(name)] if change.action == Action.UPDATE else ()
    return (*change.configured_unknown, *change.forces_replacement, *losing_a_value)


def _members(side: Any) -> dict[str, Any] | None:
    """A resource that is marked as a whole has each of its attributes marked."""
    if isinstance(side, Sensitive) and isinstance(side.value, dict):
        return {name: Sensitive(value) for name, value in side.value.items()}
    return side if isinstance(side, dict) else None


class _Marker:
    """Wraps one resource's marked values."""

    def __init__(self) -> None:
        self._short: set[str] = set()

    def marked(self, value: Any, marks: Value) -> Any:
        """`marks` has the value's shape, with `true` at each sensitive part."""
        if value is None or not marks:
            return value
        if isinstance(marks, dict) and isinstance(value, dict):
            return {
                **value,
                **{name: self.marked(value[name], marks[name]) for name in marks if marks[name] and name in value},
            }
        if isinstance(marks, list) and isinstance(value, list):
            return [*map(self.marked, value, marks), *value[len(marks) :]]
        if not any_mark(marks):
            return value
        self._collect_short(value)
        return Sensitive(value)

    def with_copies_marked(self, value: Any) -> Any:
        """A provider can copy an attribute to another, which does not get its mark."""
        if not self._short or value is None or isinstance(value, Sensitive):
            return value
        if isinstance(value, dict):
            return {name: self.with_copies_marked(member) for name, member in value.items()}
        if isinstance(value, list):
            return list(map(self.with_copies_marked, value))
        return Sensitive(value) if repr(value) in self._short else value

    def _collect_short(self, value: Value) -> None:
        if isinstance(value, (dict, list)):
            for item in value.values() if isinstance(value, dict) else value:
                self._collect_short(item)
        elif value is not None and 0 < len(str(value)) <= _SHORT_SECRET_LENGTH:
            self._short.add(repr(value))


def _with_unknown(value: Any, marks: Value) -> Any:
    """The plan leaves an unknown member out of an object, and writes null for an unknown item of a list."""
    if marks is True:
        return UNKNOWN
    if marks and isinstance(marks, dict) and isinstance(value, dict):
        return {**value, **{name: _with_unknown(value.get(name), mark) for name, mark in marks.items() if mark}}
    if marks and isinstance(marks, list) and isinstance(value, list):
        return [*map(_with_unknown, value, marks), *value[len(marks) :]]
    return value
