"""Finds, in the server's index, the entries that the reports' look-ups would have read but for the history window."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Protocol

from infraledger.audit.log import PinnedLog
from infraledger.engine.entry_store import Position, Window
from infraledger.engine.index_keys import IndexKey

_BATCH = 2000  # look-ups
# A search that pages back through years would otherwise take an attempt for each page.
_MAX_EXACT_ATTEMPTS = 3


class StoredLog(Protocol):
    """The server's own copy of the log, up to the export's checkpoint."""

    def bodies(self, indexes: Sequence[int]) -> Iterable[tuple[int, bytes, bytes]]:
        """Each entry's index, salt and body."""

    def prefetch(self, keys: Iterable[IndexKey]) -> None: ...

    def positions(self, key: IndexKey, window: Window) -> Sequence[Position]: ...


class WindowCheck:
    def __init__(self, log: PinnedLog, stored: StoredLog) -> None:
        self._log, self._stored = log, stored
        self._lookups: set[tuple[IndexKey, Window]] = set()
        self._missed: set[int] = set()

    def add(self, key: IndexKey, window: Window) -> None:
        self._lookups.add((key, window))
        if len(self._lookups) >= _BATCH:
            self._check_lookups()

    def extend_window(self, attempt: int) -> bool:
        """Whether any entry was missed, in which case the window now has it."""
        self._check_lookups()
        if self._missed and self._log.window:
            is_exact = attempt <= _MAX_EXACT_ATTEMPTS
            self._log.extend_window(self._missed if is_exact else self._log.window.series_of(self._missed))
        return bool(self._missed)

    def _check_lookups(self) -> None:
        self._stored.prefetch({key for key, _ in self._lookups})
        is_needed = self._log.is_needed
        for key, window in self._lookups:
            self._missed.update(index for _, index in self._selected_positions(key, window) if not is_needed[index])
        self._lookups.clear()

    def _selected_positions(self, key: IndexKey, window: Window) -> Sequence[Position]:
        """The index also has entries that no export of this period and scope reads. They must not use up a limit."""
        is_selected, wider = self._log.is_selected, window
        while True:
            found = self._stored.positions(key, wider)
            selected = [position for position in found if is_selected[position[1]]]
            if wider.limit is None or len(found) < wider.limit or len(selected) >= (window.limit or 0):
                return window.select(selected)
            wider = wider._replace(limit=8 * wider.limit)
