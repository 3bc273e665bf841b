"""Arranges rollouts' targets for the pages: by environment, and as a grid of stacks by environments."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from infraledger.engine.rulebook import latest_rules
from infraledger.reports.rollout_states import TargetProgress, TargetState
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.rollouts.queries import RolloutView, count_states
from ledger.stacks.promotion import in_promotion_order

_URGENCY = {state: position for position, state in enumerate(TargetState)}
_MIN_SHARE = 0.04  # of a bar, so that one failure among hundreds can be seen


class BarSegment(NamedTuple):
    state: TargetState
    start: str  # percentages
    width: str


@dataclass(frozen=True)
class EnvironmentProgress:
    name: str
    counts: list[tuple[TargetState, int]]

    @property
    def total(self) -> int:
        return sum(count for _, count in self.counts)

    @property
    def applied(self) -> int:
        return dict(self.counts).get(TargetState.APPLIED, 0)

    @property
    def segments(self) -> list[BarSegment]:
        """Applied first."""
        shares = [(state, max(count / self.total, _MIN_SHARE)) for state, count in reversed(self.counts)]
        whole, start, segments = sum(share for _, share in shares) / 100, 0.0, []
        for state, share in shares:
            segments.append(BarSegment(state, f"{start:.2f}%", f"{share / whole:.2f}%"))
            start += share / whole
        return segments


class GridRow(NamedTuple):
    stack: str
    cells: list[TargetProgress | None]  # one for each environment


def ordered_environments(views: Iterable[RolloutView]) -> list[str]:
    names = {progress.target.environment for view in views for progress in view.targets}
    return in_promotion_order(names, latest_rules(DatabaseEntryStore())) if names else []


def progress_by_environment(
    view: RolloutView, environments: Sequence[str], *, aligned: bool = False
) -> list[EnvironmentProgress]:
    """With `aligned`, an environment in which it has no target is listed too."""
    targets = defaultdict(list)
    for progress in view.targets:
        targets[progress.target.environment].append(progress)
    return [
        EnvironmentProgress(name, count_states(targets[name])) for name in environments if aligned or name in targets
    ]


def grid_rows(view: RolloutView, environments: Sequence[str], state: str = "") -> list[GridRow]:
    """The stacks that most need a person come first, and those with no changes last."""
    by_stack: dict[str, dict[str, TargetProgress]] = defaultdict(dict)
    for progress in view.targets:
        by_stack[progress.target.stack][progress.target.environment] = progress

    def order(stack: str) -> tuple[bool, int, str]:
        targets = by_stack[stack].values()
        has_changes = any(progress.has_changes for progress in targets)
        return not has_changes, min(_URGENCY[progress.state] for progress in targets), stack.casefold()

    stacks = (stack for stack, own in by_stack.items() if not state or any(one.state == state for one in own.values()))
    return [GridRow(stack, list(map(by_stack[stack].get, environments))) for stack in sorted(stacks, key=order)]
