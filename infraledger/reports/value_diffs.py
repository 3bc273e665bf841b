"""Turns a resource's changed values into the lines of a diff, which pages and the post-mortem both show."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

from infraledger.records.json_documents import Json, canonical_json
from infraledger.records.quantities import pluralize
from infraledger.records.values import PLACEHOLDERS, ValueChange, child_path

ADDED, REMOVED, CHANGED, UNCHANGED = "+", "-", "~", " "

_CONTEXT_LINES = 2
# difflib can take cubic time. Where more lines than this differ in a text, all of them are shown as replaced.
_MAX_MATCHED_LINES = 2_000
_MAX_ONE_LINE_LIST = 80  # characters

# A text that would otherwise read as another type, as nothing, as two values, or without its outer spaces.
_NEEDS_QUOTES = re.compile(r'\A(?:true|false|null|-?\d+(?:\.\d+)?|)\Z|\A[\s"\[{]|\s\Z|→')


class DiffLine(NamedTuple):
    sign: str
    path: str = ""
    before: str | None = None  # of a removed or changed line
    after: str | None = None  # of any line that is not removed
    note: str = ""
    is_nested: bool = False  # it belongs to the last line that is not

    def __str__(self) -> str:
        values = " → ".join(text for text in (self.before, self.after) if text is not None)
        parts = (f"{self.path}:" if self.path else "", values, f"# {self.note}" if self.note else "")
        return f"{self.sign} {'    ' * self.is_nested}{' '.join(filter(None, parts))}".rstrip()


def diff_lines(changes: Iterable[ValueChange]) -> list[DiffLine]:
    """Changes to the same item of a list are followed once by the members that identify it."""
    lines: list[DiffLine] = []
    for (_, context), of_item in groupby(changes, lambda change: (_list_item(change.path), change.context)):
        for change in of_item:
            lines += _value_lines(change.path, change.before, change.after)
        if context:
            lines.append(DiffLine(UNCHANGED, note=f"with {format_members(context)}", is_nested=True))
    return lines


def format_value(value: Json) -> str:
    """On one line. A text has quotes only where it could be misread."""
    if isinstance(value, str):
        is_plain = value.isprintable() and not _NEEDS_QUOTES.search(value)
        return value if is_plain else json.dumps(value, ensure_ascii=False)
    return json.dumps(value, ensure_ascii=False)


def format_lines(value: Json) -> str:
    """As `format_value`, but a text of several lines, or a list of one such text, keeps them."""
    text = value[0] if isinstance(value, list) and len(value) == 1 else value
    return text if isinstance(text, str) and "\n" in text else format_value(value)


def format_members(members: Mapping[str, Json]) -> str:
    return ", ".join(f"{name} = {format_value(value)}" for name, value in members.items())


def changes_not_in(others: Iterable[ValueChange], changes: Iterable[ValueChange]) -> list[ValueChange]:
    """Those of one plan's changes to a resource whose result the other plan does not have."""
    results = set(map(_result, others))
    return [change for change in changes if _result(change) not in results]


def _result(change: ValueChange) -> str:
    removed = change.before if change.after is None else None
    return canonical_json([change.path, change.after, removed, change.context])


def _list_item(path: str) -> str:
    return path.rpartition("]")[0]


def _value_lines(path: str, before: Json, after: Json) -> list[DiffLine]:
    if before in (None, []) and after not in (None, []):
        return _whole_value(ADDED, path, after)
    if after in (None, []) and before not in (None, []):
        return _whole_value(REMOVED, path, before)
    if not any(isinstance(side, str) and side in PLACEHOLDERS for side in (before, after)):
        if isinstance(before, list) or isinstance(after, list):
            return _list_lines(path, before, after)
        if isinstance(before, str) and isinstance(after, str) and "\n" in before + after:
            return [DiffLine(CHANGED, path), *_text_lines(before, after)]
    return [DiffLine(CHANGED, path, format_value(before), format_value(after))]


def _whole_value(sign: str, path: str, value: Json) -> list[DiffLine]:
    """A value that only one side has."""
    if isinstance(value, list) and len(value) == 1:
        [value] = value
    if isinstance(value, dict) and (members := list(_leaves("", value))):
        nested = [_one_sided(sign, format_value(member), name) for name, member in members]
    elif isinstance(value, list) and len(format_value(value)) > _MAX_ONE_LINE_LIST:
        nested = [_one_sided(sign, format_value(item)) for item in value]
    elif isinstance(value, str) and "\n" in value:
        nested = [_one_sided(sign, line) for line in _split_lines(value.removesuffix("\n"))]
    else:
        return [_one_sided(sign, format_value(value), path, is_nested=False)]
    return [DiffLine(sign, path), *nested]


def _one_sided(sign: str, text: str, path: str = "", *, is_nested: bool = True) -> DiffLine:
    before, after = (text, None) if sign == REMOVED else (None, text)
    return DiffLine(sign, path, before, after, "", is_nested)


def _leaves(path: str, value: Json) -> Iterator[tuple[str, Json]]:
    """Leaves out what is not set. An empty block is kept, since some say something by being there."""
    if isinstance(value, dict) and value:
        for name, member in value.items():
            yield from _leaves(child_path(path, name), member)
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        for position, item in enumerate(value):
            yield from _leaves(child_path(path, position), item)
    elif path and value not in (None, "", []):
        yield path, value[0] if isinstance(value, list) and len(value) == 1 else value


def _list_lines(path: str, before: Json, after: Json) -> list[DiffLine]:
    """One side can be a single value, as an IAM policy's `Action` can."""
    old, new = (side if isinstance(side, list) else [side] for side in (before, after))
    (removed, kept_old), (added, kept_new) = _split_by(old, new), _split_by(new, old)
    is_reordered = canonical_json(kept_old) != canonical_json(kept_new)
    if not removed and not added:
        note = "same items, in another order" if is_reordered else ""
        return [DiffLine(CHANGED, path, format_value(before), format_value(after), note)]
    note = f"{len(kept_new):,} unchanged{', in another order' if is_reordered else ''}" if kept_new else ""
    if len(removed) == len(added) == 1 and not any(isinstance(item, (list, dict)) for item in (*removed, *added)):
        first, *rest = _value_lines(path, removed[0], added[0])
        return [first._replace(note=note), *rest]
    return [
        DiffLine(CHANGED, path, note=note),
        *(_one_sided(REMOVED, format_value(item)) for item in removed),
        *(_one_sided(ADDED, format_value(item)) for item in added),
    ]


def _split_by(items: Sequence[Json], others: Sequence[Json]) -> tuple[list[Json], list[Json]]:
    """The items that the others lack, and those that they have. Compares JSON, since Python has `True == 1`."""
    available = Counter(map(canonical_json, others))
    own: list[Json] = []
    shared: list[Json] = []
    for item in items:
        key = canonical_json(item)
        (shared if available[key] > 0 else own).append(item)
        available[key] -= 1
    return own, shared


def _text_lines(before: str, after: str) -> Iterator[DiffLine]:
    if before.endswith("\n") and after.endswith("\n"):
        before, after = before[:-1], after[:-1]
    old, new = _split_lines(before), _split_lines(after)
    for tag, old_start, old_end, new_start, new_end in _edits(old, new):
        if tag == "equal":
            yield from _unchanged_lines(
                new[new_start:new_end],
                is_first=not (old_start or new_start),
                is_last=(old_end, new_end) == (len(old), len(new)),
            )
        else:
            yield from (_one_sided(REMOVED, line) for line in old[old_start:old_end])
            yield from (_one_sided(ADDED, line) for line in new[new_start:new_end])


def _split_lines(text: str) -> list[str]:
    return text.replace("\r", "␍").split("\n")


def _edits(old: list[str], new: list[str]) -> Iterator[tuple[str, int, int, int, int]]:
    """As `SequenceMatcher.get_opcodes`."""
    start, end = common_ends(old, new)
    old_end, new_end = len(old) - end, len(new) - end
    yield "equal", 0, start, 0, start
    if max(old_end, new_end) - start > _MAX_MATCHED_LINES:
        yield "replace", start, old_end, start, new_end
    else:
        for tag, first, last, new_first, new_last in SequenceMatcher(
            None, old[start:old_end], new[start:new_end]
        ).get_opcodes():
            yield tag, start + first, start + last, start + new_first, start + new_last
    yield "equal", old_end, len(old), new_end, len(new)


def common_ends(old: Sequence[str], new: Sequence[str]) -> tuple[int, int]:
    """How many lines or characters both have at their start, and how many more at their end."""
    shortest = min(len(old), len(new))
    start = next((at for at in range(shortest) if old[at] != new[at]), shortest)
    return start, next((at for at in range(shortest - start) if old[-1 - at] != new[-1 - at]), shortest - start)


def _unchanged_lines(lines: list[str], *, is_first: bool, is_last: bool) -> Iterator[DiffLine]:
    head, tail = 0 if is_first else _CONTEXT_LINES, 0 if is_last else _CONTEXT_LINES
    skipped = len(lines) - head - tail
    if skipped < 2:
        yield from (_one_sided(UNCHANGED, line) for line in lines)
        return
    yield from (_one_sided(UNCHANGED, line) for line in lines[:head])
    yield DiffLine(UNCHANGED, note=pluralize(skipped, "unchanged line"), is_nested=True)
    yield from (_one_sided(UNCHANGED, line) for line in lines[head + skipped :])
