"""The values of a change set that was described with --include-property-values. Read only when the ledger asks."""

from __future__ import annotations

from typing import Any

from infraledger.readers.json_fields import Object, Value
from infraledger.readers.value_diff import diff_attributes
from infraledger.records.plans import Action, Change
from infraledger.records.values import UNKNOWN, Sensitive, ValueChange

CHANGE_SET_UNKNOWN = "{{changeSet:KNOWN_AFTER_APPLY}}"
NO_ECHO = "****"
TRUNCATED = "(Truncated-Signature)"  # followed by a hash of the value, which could confirm a guess at it


def context_values(change: Change, before: Object | None, after: Object | None) -> list[ValueChange]:
    """Each side is the resource's properties, with its other attributes, or None if the change set lacks it."""
    lacks_a_side = change.action in (Action.UPDATE, Action.REPLACE) and None in (before, after)
    if lacks_a_side or change.action == Action.FORGET:
        return []
    old, new = _marked(before or {}), _marked(after or {})
    names = {name for name in {*old, *new} if old.get(name) != new.get(name)}.union(change.attributes or ())
    return diff_attributes(change, old if before else None, new if after else None, sorted(names))


def _marked(value: Value) -> Any:
    if isinstance(value, dict):
        return {name: _marked(member) for name, member in value.items()}
    if isinstance(value, list):
        return list(map(_marked, value))
    if isinstance(value, str) and (value == NO_ECHO or value.startswith(TRUNCATED)):
        return Sensitive(value)
    return value.replace(CHANGE_SET_UNKNOWN, UNKNOWN) if isinstance(value, str) else value
