"""Limits the bodies that an export needs to those near its period, from envelopes alone.

The window is a fixed rule, so the server cannot narrow it. An envelope does not show that a distant entry bears on the
period, such as a review of a pull request that was open for a year. So the server can extend the window, and only
by whole stretches: it cannot add an old approval and leave out its dismissal. bundle_readme.py states the rule.
"""

from __future__ import annotations

from array import array
from collections import defaultdict, deque
from collections.abc import Iterable
from datetime import timedelta

from infraledger.protocol.envelopes import Envelope
from infraledger.records.exports import ExportParameters

WINDOW = timedelta(days=90)  # on each side of the period
_LAST_BEFORE = 12  # entries of each series, so that a quiet stack's previous runs are there

# The kinds that pipelines and senders produce in bulk. Every entry of another kind is inside the window.
_BULK_KINDS = {"run", "gate", "attachment", "values", "approval", "outside-call", "symptom"}
_BULK_KINDS |= {"forge-pull-request", "forge-deployment"}
_INSIDE, _EARLIER, _LATER = range(3)


class HistoryWindow:
    """Call `add` with every envelope, in order. It stores arrays, because there may be millions."""

    def __init__(self, parameters: ExportParameters) -> None:
        self._since, self._until = parameters.since, parameters.until
        # A series is the entries of one kind, phase and target. They are numbered from 1, and 0 is for other kinds.
        self._numbers: dict[tuple[str | None, ...], int] = {}
        self._last_before: defaultdict[int, deque[int]] = defaultdict(lambda: deque(maxlen=_LAST_BEFORE))
        self._firsts: dict[int, int] = {}  # how far each series was extended
        self._lasts: dict[int, int] = {}
        self._series_of, self._subjects, self._sides = array("I"), array("q"), bytearray()

    def add(self, envelope: Envelope) -> None:
        number, side = 0, _INSIDE
        # Only a commit's list of expected targets has a phase. A default branch's holds until it is replaced.
        if envelope.kind in _BULK_KINDS or (envelope.kind == "expected-targets" and envelope.phase):
            number = self._number_of(envelope)
            # A run begins no later than it arrives, whatever time it states.
            if self._since and self._since - envelope.received_at > WINDOW:
                side = _EARLIER
                self._last_before[number].append(envelope.index)
            elif self._until and min(envelope.occurred_at, envelope.received_at) - self._until >= WINDOW:
                side = _LATER
        self._series_of.append(number)
        self._subjects.append(hash(envelope.subject))
        self._sides.append(side)

    def extend(self, indexes: Iterable[int]) -> None:
        """Extends each entry's series as far as that entry."""
        for index in indexes:
            number, side = self._series_of[index], self._sides[index]
            if side == _EARLIER:
                self._firsts[number] = min(index, self._firsts.get(number, index))
            elif side == _LATER:
                self._lasts[number] = max(index, self._lasts.get(number, index))

    def series_of(self, indexes: Iterable[int]) -> list[int]:
        """Every entry that is of the same series as one of these, and on the same side of the window."""
        wanted = {(self._series_of[index], self._sides[index]) for index in indexes}
        return [index for index, place in enumerate(zip(self._series_of, self._sides)) if place in wanted]

    @property
    def extensions(self) -> list[int]:
        """The entries that, given to `extend`, make this window."""
        return sorted([*self._firsts.values(), *self._lasts.values()])

    def mask(self) -> bytearray:
        """For each entry, whether it is inside, or has the subject of one that is."""
        firsts = {number: min(last[0], self._firsts.get(number, last[0])) for number, last in self._last_before.items()}
        inside = bytearray(
            side == _INSIDE or (index >= firsts[number] if side == _EARLIER else index <= self._lasts.get(number, -1))
            for index, (number, side) in enumerate(zip(self._series_of, self._sides))
        )
        if all(inside):
            return inside
        entries = zip(self._subjects, self._series_of, inside)
        subjects = {subject for subject, number, is_inside in entries if is_inside and number}
        return bytearray(is_inside or subject in subjects for subject, is_inside in zip(self._subjects, inside))

    def _number_of(self, envelope: Envelope) -> int:
        key = (envelope.kind, envelope.phase, envelope.stack, envelope.environment)
        return self._numbers.setdefault(key, len(self._numbers) + 1)
