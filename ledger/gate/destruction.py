"""What some plans would destroy, for the notice beside the Approve button."""

from collections.abc import Sequence
from dataclasses import dataclass

from infraledger.engine.index_keys import Target
from infraledger.records.plans import Action, Counts
from infraledger.records.runs import Run

_MAX_NAMED = 5


@dataclass(frozen=True)
class DestroyedResource:
    address: str
    is_replaced: bool
    target: Target | None  # given when there are several plans


@dataclass(frozen=True)
class Destruction:
    count: int
    named: list[DestroyedResource]

    @property
    def unnamed(self) -> int:
        return self.count - len(self.named)


def destruction_in(records: Sequence[Run]) -> Destruction | None:
    """A plan's counts may include resources that it does not list."""
    count, resources = 0, []
    for record in records:
        if plan := record.plan:
            target = Target.of(record) if len(records) > 1 else None
            own = [change for change in plan.changes or () if change.destroys]
            count += max(len(own), (plan.known_counts or Counts()).destroy or 0)
            resources += [DestroyedResource(change.address, change.action == Action.REPLACE, target) for change in own]
    resources.sort(key=lambda resource: resource.is_replaced)
    return Destruction(count, resources[:_MAX_NAMED]) if count else None
