"""Which of a check's differences are drift, and the finding and the episode that they belong to.

Resolving a finding resolves the differences of the check that was shown, each for as long as every later check still
finds it. Any other difference opens a new finding in the same episode.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from infraledger.engine.drift.checks import (
    CHECK_SEARCH_LIMIT,
    adjacent_check,
    check_order,
    check_without_ignored,
    end_of_streak,
    find_successful_runs,
    first_check_without,
    is_conclusive,
    latest_check,
    unexplained_changes,
)
from infraledger.engine.drift.differences import (
    DriftDifference,
    differences_in,
    split_ignored,
    unlisted_difference,
    without_ignored,
)
from infraledger.engine.entry_store import MAX_TIME, MICROSECOND, EntryStore, Window
from infraledger.engine.index_keys import MAX_INDEXED_DIFFERENCES, Target, drift_key, drift_resolutions_key
from infraledger.engine.merged_runs import LOOK_BACK_LIMIT, MergedRun, load_run
from infraledger.engine.message_formatting import format_utc, join_names
from infraledger.engine.rulebook import rulebook_for_run
from infraledger.engine.stacks import find_retirement
from infraledger.records.decisions import Resolution
from infraledger.records.entries import of_kind
from infraledger.records.ids import finding_id, target_id
from infraledger.records.plans import Change
from infraledger.records.verdicts import Control, Finding


def drifted_changes(store: EntryStore, check: MergedRun) -> Sequence[Change] | None:
    """What is neither ignored nor waiting for an apply. None when nothing is; empty when the check does not list it."""
    plan = check.record.plan
    if plan is None or plan.has_no_differences:
        return None
    ignore_drift = rulebook_for_run(store, check).requirements.ignore_drift
    found = unexplained_changes(store, check_without_ignored(check, ignore_drift))
    return found and [rest for change in found if (rest := split_ignored(change, ignore_drift, plan.volatile)[0])]


def awaits_apply(store: EntryStore, check: MergedRun) -> bool:
    """It found changes, and merged code explains them all."""
    if not is_conclusive(check) or check.record.plan is None or check.record.plan.has_no_differences:
        return False
    plan = without_ignored(check.record.plan, rulebook_for_run(store, check).requirements.ignore_drift)
    return not plan.has_no_differences and drifted_changes(store, check) is None


def drift_differences(store: EntryStore, check: MergedRun) -> list[DriftDifference]:
    found, plan = drifted_changes(store, check), check.record.plan
    if found is None or plan is None:
        return []
    return [*differences_in(found), *([unlisted_difference(plan)] if plan.cut or not found else [])]


def first_check_of_episode(store: EntryStore, check: MergedRun) -> MergedRun:
    """The check that began the episode of one that found drift."""
    return end_of_streak(store, check, lambda other: drift_differences(store, other), forward=False)[0]


def recurring_drift(store: EntryStore, found: Sequence[Change], first: MergedRun) -> list[str]:
    differences = differences_in(found)
    keys = [
        drift_key(first.record, difference, is_planned=flag)
        for difference in differences[:MAX_INDEXED_DIFFERENCES]
        for flag in (False, True)
    ]
    checks = find_successful_runs(store, keys, Window(until=first.began_at, limit=CHECK_SEARCH_LIMIT))
    before = {difference for check in checks for difference in drift_differences(store, check)}
    return [difference.label for difference in differences if difference in before]


@dataclass(frozen=True)
class DriftFinding:
    opened_by: MergedRun
    check: MergedRun  # as of which it is described
    changes: Sequence[Change]  # of that check, without what was resolved before

    @property
    def id(self) -> str:
        target = target_id(self.check.record.stack, self.check.record.environment)
        return finding_id(target, Finding(Control.DRIFT, "", about=self.opened_by.id))


class EpisodeFindings:
    def __init__(self, store: EntryStore, first: MergedRun, clean: MergedRun | None = None) -> None:
        self.store, self.first = store, first
        self._until = (
            clean.effective_entry.received_at + MICROSECOND if clean else MAX_TIME
        )  # after which none can be resolved
        self._gone_at: dict[tuple[str, DriftDifference], MergedRun | None] = {}

    def as_of(self, check: MergedRun) -> list[DriftFinding]:
        """The last finding to be resolved, if any was, and then the one that this check leaves open, if any."""
        shown = [resolved for resolved in self._resolved if check_order(resolved) <= check_order(check)][-1:]
        checks = {other.id: other for other in (*shown, check)}
        return list(filter(None, map(self.raised_by, checks.values())))

    def raised_by(self, check: MergedRun) -> DriftFinding | None:
        """The finding that a check of this episode opens or adds to. None when all that it found was resolved."""
        shown = next((other for other in reversed(self._resolved) if check_order(other) < check_order(check)), None)
        changes = drifted_changes(self.store, check) or ()
        if shown is None:
            return DriftFinding(self.first, check, changes)
        covered = set(drift_differences(self.store, shown))

        def unresolved(other: MergedRun) -> list[DriftDifference]:
            found = drift_differences(self.store, other) if check_order(other) > check_order(shown) else []
            return [
                difference
                for difference in found
                if difference not in covered or self._was_gone(difference, shown, other)
            ]

        if not (new := set(unresolved(check))):
            return None
        opened_by, _ = end_of_streak(self.store, check, unresolved, forward=False)
        return DriftFinding(opened_by, check, list(filter(None, (_restrict_to(change, new) for change in changes))))

    def finding(self, raised: DriftFinding) -> Finding:
        check, opened_by = raised.check, raised.opened_by
        kind = "drift" if opened_by.id == self.first.id else "more drift, besides what was resolved,"
        sentences = [f"The check at {format_utc(check.began_at)} found {kind} in {_describe_changes(raised.changes)}."]
        if self.first.id != check.id:
            sentences.append(f"The stack has been drifting since {format_utc(self.first.began_at)}.")
        if again := recurring_drift(self.store, raised.changes, opened_by):
            sentences.append(f"This is recurring: {join_names(again)} drifted before.")
        sentences.append("Revert it, or bring the code into line.")
        return Finding(Control.DRIFT, " ".join(sentences), about=opened_by.id)

    @property
    def first_resolved(self) -> MergedRun | None:
        """The check that was shown when the episode's first finding was resolved."""
        return next(iter(self._resolved), None)

    @cached_property
    def _resolved(self) -> list[MergedRun]:
        """The checks that were shown to those who resolved a finding, in order."""
        target, shown = self.first.record, []
        window = Window(self.first.began_at, self._until, limit=LOOK_BACK_LIMIT)
        for entry in of_kind(Resolution, self.store.find(drift_resolutions_key(target), window=window)):
            named = entry.record.check
            shown.append(load_run(self.store, named) if named else latest_check(self.store, target, entry.received_at))
        checks = (check for check in shown if check and is_conclusive(check))
        return sorted((check for check in checks if check_order(check) >= check_order(self.first)), key=check_order)

    def _was_gone(self, difference: DriftDifference, shown: MergedRun, check: MergedRun) -> bool:
        if (shown.id, difference) not in self._gone_at:
            self._gone_at[shown.id, difference] = first_check_without(self.store, shown, difference)
        gone = self._gone_at[shown.id, difference]
        return gone is not None and check_order(gone) < check_order(check)


def finding_reopened_by(store: EntryStore, check: MergedRun) -> DriftFinding | None:
    """The finding that a check opens in the middle of an episode, after a resolution."""
    if not is_conclusive(check) or not (found := drift_differences(store, check)):
        return None
    previous = adjacent_check(store, check, forward=False)
    if previous is None or not (before := drift_differences(store, previous)) or set(found) <= set(before):
        return None
    if not store.find(drift_resolutions_key(check.record), window=Window(limit=1)):
        return None
    raised = EpisodeFindings(store, first_check_of_episode(store, check)).raised_by(check)
    return raised if raised and raised.opened_by.id == check.id else None


def _restrict_to(change: Change, differences: set[DriftDifference]) -> Change | None:
    kept = [difference for difference in differences_in([change]) if difference in differences]
    if kept and kept[0].attribute:
        return replace(change, attributes=tuple(difference.attribute for difference in kept))
    return change if kept else None


def _describe_changes(found: Sequence[Change]) -> str:
    names = (f"{change.address} ({join_names(change.attributes or (), limit=3) or change.action})" for change in found)
    return join_names(names) or "resources that it does not list"


@dataclass(frozen=True)
class DriftEpisode:
    target: Target
    first: MergedRun  # the check that first saw it
    last: MergedRun  # the latest check that saw it
    ended_by: MergedRun | None  # the clean check
    ended_at: datetime | None  # without a clean check, when the target was retired
    resources: Sequence[Change]  # what its first and its latest check found
    last_resources: Sequence[Change]  # what its latest check found
    recurring: Sequence[str]  # those of their attributes that drifted before it began
    finding: str  # the id of its latest `drift` finding


def episode_begun_by(store: EntryStore, run: MergedRun) -> DriftEpisode | None:
    """None unless the run is the first check of an episode. Only a drift check that found something reads the store."""
    if not is_conclusive(run) or (at_first := drifted_changes(store, run)) is None:
        return None
    if (previous := adjacent_check(store, run, forward=False)) and drifted_changes(store, previous) is not None:
        return None
    target = Target.of(run.record)
    last, clean = end_of_streak(store, run, lambda check: drift_differences(store, check), forward=True)
    at_last = {change.address: change for change in drifted_changes(store, last) or ()}
    found = list(({change.address: change for change in at_first} | at_last).values())
    return DriftEpisode(
        target,
        run,
        last,
        ended_by=clean,
        ended_at=clean.began_at if clean else _retired_at(store, target, last),
        resources=found,
        last_resources=list(at_last.values()),
        recurring=recurring_drift(store, found, run),
        finding=EpisodeFindings(store, run, clean).as_of(last)[-1].id,
    )


def _retired_at(store: EntryStore, target: Target, last: MergedRun) -> datetime | None:
    retired = find_retirement(store, target)
    return max(retired.received_at, last.began_at) if retired else None
