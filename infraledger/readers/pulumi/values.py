"""The values of Pulumi's steps. Read only when the ledger asks for them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from infraledger.readers.json_fields import Object, Value, object_at
from infraledger.readers.value_diff import diff_attributes
from infraledger.records.plans import Action, Change
from infraledger.records.values import UNKNOWN, Sensitive, ValueChange, child_path, json_in_text

PULUMI_UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
_SIGNATURE, _SECRET = "4dabf18193072939515e22adb298388d", "1b47061264138c4ac30d75fd1eb44270"


def is_secret(value: Value) -> bool:
    return value == "[secret]" or (isinstance(value, dict) and value.get(_SIGNATURE) == _SECRET)


@dataclass(frozen=True, repr=False)
class StepValues:
    step: Object
    is_refresh: bool = False

    def changes(self, change: Change, *, drift: bool = False) -> list[ValueChange]:
        old, new = self._properties("old", ()), self._properties("new", object_at(self.step, "detailedDiff"))
        names = change.attributes or sorted(name for name in {*old, *new} if old.get(name) != new.get(name))
        before = None if change.action in (Action.CREATE, Action.READ) else old
        if change.action == Action.DELETE:
            return diff_attributes(change, old, None, sorted(old), drift=drift)
        # The step that deletes a replaced resource has no new state.
        return diff_attributes(change, before, new, names, drift=drift) if self._state("new") else []

    def _state(self, side: str) -> Object:
        return object_at(self.step, side) or object_at(self.step, f"{side}State")

    def _properties(self, side: str, differing: Collection[str]) -> dict[str, Any]:
        """A program sets inputs, and a refresh reads outputs."""
        marked = _marked(object_at(self._state(side), "outputs" if self.is_refresh else "inputs"), "", differing)
        return marked if isinstance(marked, dict) else {}


def _marked(value: Value, path: str, differing: Collection[str]) -> Any:
    """Pulumi blanks a secret, so only the paths that it lists as differing show that one has changed."""
    if is_secret(value):
        plaintext = value.get("plaintext") if isinstance(value, dict) else None  # JSON, with --show-secrets
        if isinstance(plaintext, str):
            return Sensitive((json_in_text(f"[{plaintext}]") or [plaintext])[0])
        return Sensitive(path in differing)
    if isinstance(value, dict):
        kept = (name for name in value if not name.startswith("__") and name != _SIGNATURE)
        return {name: _marked(value[name], child_path(path, name), differing) for name in kept}
    if isinstance(value, list):
        return [_marked(item, child_path(path, position), differing) for position, item in enumerate(value)]
    return UNKNOWN if value == PULUMI_UNKNOWN else value
