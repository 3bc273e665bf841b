"""A run's values, arranged for the pages that show them as diffs."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from uuid import UUID

from infraledger.records.plans import Change
from infraledger.records.values import ValueChange, by_address
from infraledger.reports.value_diffs import changes_not_in
from ledger.accounts.principals import Principal
from ledger.values.queries import Values, ValuesState, values_of_resources


@dataclass(frozen=True)
class RunDiffs:
    values: Values

    @property
    def is_complete(self) -> bool:
        return self.values.state is ValuesState.STORED and not self.values.cut

    def of(self, address: str, *, drift: bool = False, deposed: str | None = None) -> list[ValueChange]:
        return [value for value in self.values.of_address(address) if (value.drift, value.deposed) == (drift, deposed)]

    def of_change(self, change: Change | None, *, drift: bool = False) -> list[ValueChange]:
        return self.of(change.address, drift=drift, deposed=change.deposed) if change else []

    def of_drift(self, addresses: Iterable[str]) -> list[list[ValueChange]]:
        """Of each address that has any."""
        return list(filter(None, (self.of(address, drift=True) for address in addresses)))

    @property
    def planned(self) -> list[list[ValueChange]]:
        """Of each resource that was read."""
        return list(
            by_address(value for value in self.values.changes if not value.drift and not value.deposed).values()
        )


def diffs_of_runs(reader: Principal, addresses: Mapping[UUID, Collection[str]]) -> dict[UUID, RunDiffs]:
    """For a list of runs, each with a few of its addresses."""
    found = values_of_resources(reader, addresses.keys(), set().union(*addresses.values()))
    return {run: RunDiffs(values) for run, values in found.items()}


@dataclass(frozen=True)
class ValueMismatch:
    """Where two plans' values for one resource differ."""

    reviewed: list[ValueChange]
    applied: list[ValueChange]

    @classmethod
    def between(cls, reviewed: list[ValueChange], applied: list[ValueChange]) -> "ValueMismatch":
        return cls(changes_not_in(applied, reviewed), changes_not_in(reviewed, applied))
