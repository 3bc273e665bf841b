"""The reviewed plan beside the applied one, differences first."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from infraledger.controls.assessment import Assessment
from infraledger.engine.plan_comparison import PlanComparison
from infraledger.records.field_types import StrEnum
from infraledger.records.plans import Change, Plan
from infraledger.records.verdicts import Control
from ledger.accounts.principals import Principal
from ledger.values.diffs import RunDiffs, ValueMismatch
from ledger.values.queries import values_of_run


class ChangeDifference(StrEnum):
    """In the order in which they are shown."""

    NOT_REVIEWED = "not reviewed"
    OTHER_ACTION = "other action"
    OTHER_ATTRIBUTES = "other attributes"
    OTHER_VALUES = "other values"
    MAY_DIFFER = "may differ"
    NOT_COMPARED = "not compared"
    LEFT_OUT = "left out"
    COVERED = "covered"


_MAX_COVERED = 5
_ORDER = {difference: place for place, difference in enumerate(ChangeDifference)}
_CSS_CLASSES: dict[str, str] = {
    ChangeDifference.NOT_COMPARED: "tone-warn icon-alert",
    ChangeDifference.LEFT_OUT: "tone-plain icon-minus",
    ChangeDifference.COVERED: "tone-good icon-check",
}


@dataclass(frozen=True)
class ChangePair:
    address: str
    reviewed: Change | None
    applied: Change | None
    difference: ChangeDifference
    why: str | None = None  # why it is not covered although it looks the same
    values: ValueMismatch | None = None  # of an uncovered change, if both plans' values are stored

    @property
    def is_uncovered(self) -> bool:
        return self.difference not in _CSS_CLASSES

    @property
    def look(self) -> str:
        return _css_classes(self.difference)

    @property
    def unshared(self) -> set[str]:
        """The attributes that only one side changes."""
        return _attributes(self.reviewed) ^ _attributes(self.applied) if self.reviewed and self.applied else set()


@dataclass(frozen=True)
class SideBySide:
    name: str  # of its section, for paging
    comparison: PlanComparison
    pairs: list[ChangePair]

    @property
    def shown(self) -> list[ChangePair]:
        """Every difference, and a few of the covered changes, which would otherwise push the rest of the page away."""
        return self.pairs[: sum(pair.difference is not ChangeDifference.COVERED for pair in self.pairs) + _MAX_COVERED]

    @property
    def has_other_digests(self) -> bool:
        """True if it has differences in values that it cannot show."""
        differing = (pair for pair in self.pairs if pair.is_uncovered and not pair.values)
        return any(
            pair.reviewed and pair.applied and pair.reviewed.digest and pair.applied.digest for pair in differing
        )

    @property
    def not_shown(self) -> int:
        return len(self.pairs) - len(self.shown)

    @property
    def totals(self) -> list[tuple[str, int, str]]:
        """Each kind of difference, with its count and CSS classes."""
        counts = Counter("not as reviewed" if pair.is_uncovered else str(pair.difference) for pair in self.pairs)
        return [(difference, count, _css_classes(difference)) for difference, count in counts.items()]


def side_by_side(reader: Principal, assessment: Assessment, diffs: RunDiffs) -> list[SideBySide]:
    """One for each reviewed plan that differs. With a plan-mismatch finding, a different plan file is enough."""
    is_mismatch = any(finding.control is Control.PLAN_MISMATCH for finding in assessment.findings)
    differing = [
        comparison
        for comparison in assessment.case.comparisons
        if comparison.uncovered
        or comparison.unapplied
        or (is_mismatch and (comparison.covers_nothing or not comparison.reviewed.is_own))
    ]
    applied = assessment.evidence.plan or Plan()
    sections = []
    for place, comparison in enumerate(differing, 1):
        pairs, reviewed = sorted(_pairs(comparison, applied), key=_differences_first), comparison.reviewed
        if diffs.is_complete and not reviewed.is_own:
            record = replace(assessment.evidence.merged_record, plan=reviewed.plan)
            reviewed_diffs = RunDiffs(values_of_run(reader, reviewed.run_id, record))
            pairs = [_with_values(pair, reviewed_diffs, diffs) for pair in pairs]
        sections.append(SideBySide(f"compared-{place}", comparison, pairs))
    return sections


def _with_values(pair: ChangePair, reviewed: RunDiffs, applied: RunDiffs) -> ChangePair:
    if not pair.is_uncovered or not reviewed.is_complete:
        return pair
    return replace(
        pair, values=ValueMismatch.between(reviewed.of_change(pair.reviewed), applied.of_change(pair.applied))
    )


def _pairs(comparison: PlanComparison, applied: Plan) -> Iterator[ChangePair]:
    unmatched: defaultdict[str, list[Change]] = defaultdict(list)
    for change in _altering(comparison.reviewed.plan):
        unmatched[change.address].append(change)
    uncovered = {_identity(change) for change in comparison.uncovered}
    reasons = {_identity(change): why for change, why in comparison.reasons}
    for change in _altering(applied):
        reviewed = _take_counterpart(change, unmatched[change.address])
        why = reasons.get(_identity(change))
        difference = (
            _how_it_differs(reviewed, change, why) if _identity(change) in uncovered else ChangeDifference.COVERED
        )
        difference = ChangeDifference.NOT_COMPARED if comparison.covers_nothing else difference
        yield ChangePair(change.address, reviewed, change, difference, why)
    is_known = applied.complete_changes is not None and not comparison.covers_nothing
    for change in (leftover for changes in unmatched.values() for leftover in changes):
        yield ChangePair(
            change.address, change, None, ChangeDifference.LEFT_OUT if is_known else ChangeDifference.NOT_COMPARED
        )


def _take_counterpart(applied: Change, candidates: list[Change]) -> Change | None:
    """An address can hold a live object and deposed ones."""
    same = next((place for place, candidate in enumerate(candidates) if candidate.deposed == applied.deposed), None)
    return None if same is None else candidates.pop(same)


def _how_it_differs(reviewed: Change | None, applied: Change, why: str | None) -> ChangeDifference:
    if reviewed is None:
        return ChangeDifference.NOT_REVIEWED
    if reviewed.action != applied.action:
        return ChangeDifference.OTHER_ACTION
    secrets = {reviewed.sensitive_digest, applied.sensitive_digest} - {None}
    if why and not (reviewed.digest == applied.digest and len(secrets) == 2):
        return ChangeDifference.MAY_DIFFER
    return (
        ChangeDifference.OTHER_VALUES
        if _attributes(reviewed) == _attributes(applied)
        else ChangeDifference.OTHER_ATTRIBUTES
    )


def _differences_first(pair: ChangePair) -> tuple[bool, bool, int]:
    is_dangerous = pair.is_uncovered and pair.applied is not None and pair.applied.destroys
    return not pair.is_uncovered, not is_dangerous, _ORDER[pair.difference]


def _altering(plan: Plan) -> list[Change]:
    return [change for change in plan.changes or () if change.is_modifying]


def _identity(change: Change) -> tuple[str, str, str | None]:
    return change.address, change.action, change.deposed


def _attributes(change: Change) -> set[str]:
    return set(change.attributes or ())


def _css_classes(difference: str) -> str:
    return _CSS_CLASSES.get(difference, "tone-bad icon-alert")
