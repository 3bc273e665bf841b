"""Follows addresses through a stack's moves, forwards and backwards."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from infraledger.reports.resource_changes import (
    END,
    START,
    ResourceMove,
    RunPosition,
    enclosing_addresses,
    renamed_address,
)


class StackMoves:
    """The moves of all of a stack's environments, which make the same move at different times."""

    def __init__(self, moves: Iterable[ResourceMove] = ()) -> None:
        self._by_source: dict[str, list[ResourceMove]] = defaultdict(list)
        self._by_destination: dict[str, list[ResourceMove]] = defaultdict(list)
        self._has_commands = False
        for move in moves:
            self.add(move)

    def add(self, move: ResourceMove) -> None:
        self._by_source[move.source].append(move)
        self._by_destination[move.destination].append(move)
        self._has_commands |= move.is_by_command

    @property
    def addresses(self) -> set[str]:
        return {*self._by_source, *self._by_destination}

    def former_addresses(self, address: str, before: RunPosition = END) -> Iterator[tuple[str, RunPosition]]:
        """Each address that the resource had earlier, with the run that moved it from there. The latest first."""
        while steps := [
            (move.place, source)
            for move in self._naming(address, self._by_destination)
            if move.place < before
            and (source := renamed_address(address, move.destination, move.source, move.is_by_command))
        ]:
            before, address = max(steps)
            yield address, before

    def later_addresses(self, address: str, after: RunPosition = START) -> Iterator[str]:
        """Each address that the resource was then moved to, in order."""
        while steps := [
            (move.place, destination)
            for move in self._naming(address, self._by_source)
            if move.place > after
            and (destination := renamed_address(address, move.source, move.destination, move.is_by_command))
        ]:
            after, address = min(steps)
            yield address

    def _naming(self, address: str, moves: dict[str, list[ResourceMove]]) -> Iterator[ResourceMove]:
        for name in (address, *(enclosing_addresses(address) if self._has_commands else ())):
            yield from moves.get(name, ())
