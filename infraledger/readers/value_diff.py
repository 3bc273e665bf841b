"""Lists the values that differ between a resource's attributes before and after, for any tool."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from infraledger.records.credential_names import is_credential_name, secret_members
from infraledger.records.plans import Change
from infraledger.records.values import UNKNOWN, Sensitive, ValueChange, child_path, json_in_text, path_steps

_Members = Mapping[str, Any]

_IDENTIFIERS = ("name", "Name", "key", "Key", "Sid", "id", "Id", "device_name")
_MAX_CONTEXT_MEMBERS = 8
_MAX_CONTEXT_LENGTH = 80
_MAX_COMPARED_PAIRS = 2_500  # pairing by likeness takes quadratic time
_MAX_DEPTH = 24
_EMPTY: tuple[Any, ...] = (None, "", [], {})


def diff_attributes(
    change: Change, before: _Members | None, after: _Members | None, names: Iterable[str], *, drift: bool = False
) -> list[ValueChange]:
    """`names` are the attributes that the tool says differ. A side is None if the resource does not exist there.

    Marked values must be wrapped in `Sensitive`. The result is not safe to send until `ValueHider` has seen it.
    """
    diff = _ResourceDiff(change, drift)
    old, new = _with_secret_members(before or {}, after or {})
    is_update = before is not None and after is not None
    for name in names:
        count, path = len(diff.rows), child_path("", name)
        diff.compare(path, old.get(name), new.get(name), None, 0)
        if is_update and len(diff.rows) == count:
            diff.add_unexplained(path, old.get(name), new.get(name))
    return diff.rows


class _ResourceDiff:
    def __init__(self, change: Change, drift: bool) -> None:
        self.rows: list[ValueChange] = []
        self._address, self._drift, self._deposed = change.address, drift, change.deposed

    def compare(self, path: str, before: Any, after: Any, context: _Members | None, depth: int) -> None:
        if _is_same(before, after) or (not (before or after) and before in _EMPTY and after in _EMPTY):
            return
        if _is_scalar(before) and _is_scalar(after):  # as most are
            self.rows.append(ValueChange(self._address, path, before, after, context, self._drift, self._deposed))
        elif not (isinstance(before, Sensitive) or isinstance(after, Sensitive)):
            self._compare_structure(path, before, after, context, depth)
        elif _unwrapped(before) != _unwrapped(after) and not (_is_blank(before) and _is_blank(after)):
            self._add(path, _sensitive(before), _sensitive(after), context)

    def _compare_structure(self, path: str, before: Any, after: Any, context: _Members | None, depth: int) -> None:
        old, new = json_in_text(before) or before, json_in_text(after) or after
        if (old is not before or new is not after) and _is_in_credential(path):  # not even its structure is shown
            old, new = before, after
        if depth < _MAX_DEPTH and _both_are(dict, old, new):
            old, new = _with_secret_members(old or {}, new or {})
            for name in {**new, **old}:
                self.compare(child_path(path, name), old.get(name), new.get(name), context, depth + 1)
        elif depth < _MAX_DEPTH and _both_are(list, old, new) and all(map(_is_block, (*(old or ()), *(new or ())))):
            if before is None or after is None:
                for position, item in enumerate(old or new):
                    removed, added = (item, None) if old else (None, item)
                    self.compare(child_path(path, position), removed, added, None, depth + 1)
            else:
                self._compare_blocks(path, old or [], new or [], context, depth + 1)
        else:
            self._add(path, old, new, context)

    def add_unexplained(self, path: str, before: Any, after: Any) -> None:
        """The tool says that it differs: in its formatting, in the kind of its emptiness, or in a blanked secret."""
        if not _is_same(before, after):
            if _identity(before) != _identity(after):
                is_marked = isinstance(before, Sensitive) or isinstance(after, Sensitive)
                self._add(path, *((_sensitive(before), _sensitive(after)) if is_marked else (before, after)), None)
        elif _holds_sensitive(before):
            self._add(path, Sensitive("before"), Sensitive("after"), None)

    def _compare_blocks(self, path: str, old: list[Any], new: list[Any], context: _Members | None, depth: int) -> None:
        """A plan does not say which lists are sets, so blocks are matched by content, wherever they are."""
        if len(old) == len(new) == 1:
            removed, added, pairs = {0: old[0]}, {0: new[0]}, {0: 0}
        else:
            # Most blocks stay as and where they are, and need not be serialized.
            same = {position for position, pair in enumerate(zip(old, new)) if pair[0] == pair[1]}
            old_keys, new_keys = (
                [str(at) if at in same else _identity(item) for at, item in enumerate(side)] for side in (old, new)
            )
            removed, added = _unmatched(old, old_keys, new_keys), _unmatched(new, new_keys, old_keys)
            kept = [key for position, key in enumerate(old_keys) if position not in removed]
            if kept != [key for position, key in enumerate(new_keys) if position not in added]:
                self._add(path, old, new, context)
            pairs = _pair(removed, added)
        for position, item in added.items():
            if position in pairs:
                partner = removed.pop(pairs[position])
                self.compare(child_path(path, position), partner, item, _context(partner, item), depth)
            else:
                self._add(child_path(path, position), None, item, None)
        for position, item in removed.items():
            self._add(child_path(path, position), item, None, None)

    def _add(self, path: str, before: Any, after: Any, context: _Members | None) -> None:
        self.rows.append(ValueChange(self._address, path, before, after, context, self._drift, self._deposed))


@lru_cache(maxsize=4096)
def _is_in_credential(path: str) -> bool:
    return any(isinstance(step, str) and is_credential_name(step) for step in path_steps(path))


def _is_scalar(value: Any) -> bool:
    """And not a text that may hold JSON."""
    return value is None or (value[:1] not in "{[ \t\r\n" if type(value) is str else isinstance(value, int))


def _is_same(before: Any, after: Any) -> bool:
    """To Python, true equals 1."""
    if before != after:
        return False
    return (
        before is after
        or isinstance(before, str)
        or repr(before) == repr(after)
        or _identity(before) == _identity(after)
    )


def _identity(value: Any) -> str:
    return _ENCODER.encode(value)


_ENCODER = json.JSONEncoder(
    sort_keys=True,
    check_circular=False,
    default=lambda value: value.value if isinstance(value, Sensitive) else str(value),
)


def _both_are(kind: type, old: Any, new: Any) -> bool:
    """Or one is, and the other is empty."""
    if isinstance(old, kind):
        return isinstance(new, kind) or new in (None, "")
    return isinstance(new, kind) and old in (None, "")


def _is_block(item: Any) -> bool:
    return isinstance(item, dict)


def _unwrapped(value: Any) -> Any:
    return value.value if isinstance(value, Sensitive) else value


def _is_blank(value: Any) -> bool:
    return _unwrapped(value) in _EMPTY


def _sensitive(value: Any) -> Any:
    """A value that is marked on one side only is hidden on both."""
    value = _unwrapped(value)
    return value if value is None or value == UNKNOWN else Sensitive(value)


def _holds_sensitive(value: Any) -> bool:
    if isinstance(value, (dict, list)):
        return any(map(_holds_sensitive, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Sensitive)


def _with_secret_members(old: _Members, new: _Members) -> tuple[_Members, _Members]:
    """A member's row does not hold its siblings, so those that they show to be secret are marked here."""
    if not (secret := secret_members(old) | secret_members(new)):
        return old, new
    old, new = (
        {name: _sensitive(value) if name in secret else value for name, value in side.items()} for side in (old, new)
    )
    return old, new


def _unmatched(items: Sequence[Any], keys: Sequence[str], other_keys: Sequence[str]) -> dict[int, Any]:
    """The items that the other list lacks, by position."""
    others, unmatched = Counter(other_keys), {}
    for position, key in enumerate(keys):
        if others[key]:
            others[key] -= 1
        else:
            unmatched[position] = items[position]
    return unmatched


def _pair(removed: Mapping[int, _Members], added: Mapping[int, _Members]) -> dict[int, int]:
    """The position of each added block's earlier form: the one with its name, or else the one most like it."""
    named = {name: position for position, item in removed.items() if (name := _name_of(item))}
    pairs = {position: named.pop(name) for position, item in added.items() if (name := _name_of(item)) in named}
    old, new = ([at for at, item in side.items() if not _name_of(item)] for side in (removed, added))
    if len(old) * len(new) <= _MAX_COMPARED_PAIRS:
        taken = set()
        for _, position, partner in sorted(_candidates(removed, added, old, new)):
            if position not in pairs and partner not in taken:
                pairs[position] = partner
                taken.add(partner)
    return pairs


def _candidates(
    removed: Mapping[int, _Members], added: Mapping[int, _Members], old: Sequence[int], new: Sequence[int]
) -> Iterator[tuple[int, int, int]]:
    """(members that differ, added position, removed position), for blocks of which at least a third is the same."""
    for position in new:
        for partner in old:
            before, after = removed[partner], added[position]
            names = [name for name in {**before, **after} if before.get(name) or after.get(name)]
            differing = sum(before.get(name) != after.get(name) for name in names)
            if 3 * differing <= 2 * len(names):
                yield differing, position, partner


def _name_of(item: _Members) -> str:
    names = (item.get(member) for member in _IDENTIFIERS)
    return next((name for name in names if isinstance(name, str) and name not in ("", UNKNOWN)), "")


def _context(before: _Members, after: _Members) -> _Members | None:
    same = [name for name, value in after.items() if _is_short_scalar(value) and before.get(name) == value]
    same.sort(key=lambda name: name not in _IDENTIFIERS)
    return {name: after[name] for name in same[:_MAX_CONTEXT_MEMBERS]} or None


def _is_short_scalar(value: Any) -> bool:
    if isinstance(value, str):
        return 0 < len(value) <= _MAX_CONTEXT_LENGTH and value != UNKNOWN
    return isinstance(value, int) and not isinstance(value, bool)
