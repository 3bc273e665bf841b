"""Selects the bodies that an export needs, from envelopes and the rules alone.

Envelopes do not show which earlier entries a verdict depends on, and a verifier must not trust the server to choose
them. So every body that could matter is selected, and history_window.py then drops those far from the period. Old
bundles are verified by this rule too: bundle_readme.py states it, and it changes only with the bundle's format.
"""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache
from heapq import merge
from itertools import chain

from infraledger.audit.scope import ExportScope, normalize_target
from infraledger.engine.entry_store import MAX_TIME, MIN_TIME
from infraledger.engine.index_keys import Target
from infraledger.engine.rulebook import build_rulebook
from infraledger.protocol.envelopes import Envelope
from infraledger.query.grammar import parse_query
from infraledger.query.matcher import needs_rollbacks_and_causes
from infraledger.records.exports import ExportParameters
from infraledger.records.rules import Rules
from infraledger.records.runs import Phase
from infraledger.records.times import EPOCH

MARGIN = timedelta(hours=6)  # runs shortly after the period can explain a gap in state serials

# A code review may name one target and count for another. A break-glass step sets the end of a request of any scope.
_ALWAYS_SHARED_KINDS = ("approval", "break-glass-step")


def _index_array() -> array[int]:
    return array("I")


def _hash_array() -> array[int]:
    return array("q")


@dataclass
class _TargetEntries:
    """Entry indexes in arrays, because there may be millions. Subjects are stored as hashes."""

    others: array[int] = field(default_factory=_index_array)  # entries that are not runs
    runs: array[int] = field(default_factory=_index_array)
    subjects: array[int] = field(default_factory=_hash_array)
    later_runs: array[int] = field(default_factory=_index_array)
    later_subjects: array[int] = field(default_factory=_hash_array)
    # For each letter case of the target's name, the time of its last run before the period's end.
    last_runs: dict[Target, datetime] = field(default_factory=dict)
    has_received_since: bool = False

    @property
    def is_active(self) -> bool:
        """A run begins between the first time that its entries state and the arrival of the last of them."""
        return bool(self.last_runs) and self.has_received_since

    def needed_runs(self) -> Iterator[int]:
        fewer, more = sorted((self.subjects, self.later_subjects), key=len)
        subjects = set(fewer).intersection(more)
        return merge(self.runs, (index for index, of in zip(self.later_runs, self.later_subjects) if of in subjects))


@dataclass(frozen=True)
class NeededEntries:
    """Entry indexes, in ascending order."""

    shared: Sequence[int]  # entries that may affect any stack
    by_stack: dict[str, Sequence[int]]  # by the stack's normalized name
    last_runs: dict[Target, datetime]  # of each target in scope that had a run before the period's end

    def mask(self, size: int) -> bytearray:
        mask = bytearray(size)
        for index in chain(self.shared, *self.by_stack.values()):
            mask[index] = 1
        return mask

    def within(self, mask: bytearray) -> NeededEntries:
        def kept(indexes: Sequence[int]) -> Sequence[int]:
            return array("I", filter(mask.__getitem__, indexes))

        by_stack = {stack: kept(indexes) for stack, indexes in self.by_stack.items()}
        return NeededEntries(kept(self.shared), by_stack, self.last_runs)


class NeededEntrySelector:
    """Call `add` with every envelope, in order, and then `select`."""

    def __init__(self, parameters: ExportParameters) -> None:
        query = parse_query(parameters.query, EPOCH)
        self.scope = ExportScope(query)
        self.needs_all_entries = needs_rollbacks_and_causes(query)  # a rollback or an incident may name any run
        self._since, self._until = parameters.since or MIN_TIME, parameters.until or MAX_TIME
        self._shared = _index_array()
        self._normalized = cache(normalize_target)
        self._targets: defaultdict[Target, _TargetEntries] = defaultdict(_TargetEntries)

    def add(self, envelope: Envelope) -> None:
        target = _single_target(envelope)
        if target is None:
            self._shared.append(envelope.index)
        elif envelope.kind == "run":
            self._add_run(envelope, target, self._targets[self._normalized(target)])
        else:
            self._targets[self._normalized(target)].others.append(envelope.index)

    def select(self, versions: Sequence[Rules]) -> NeededEntries:
        in_scope = {name: entries for name, entries in self._targets.items() if self.scope.includes(name)}
        active = {name for name, entries in in_scope.items() if entries.is_active}
        with_runs = active | set(_promotion_sources(active, versions))
        parts: defaultdict[str, list[Iterable[int]]] = defaultdict(list)
        for name, entries in self._targets.items():
            if self.needs_all_entries or name in with_runs:
                parts[name.stack] += [entries.others, entries.needed_runs()]
            elif name in in_scope:
                parts[name.stack].append(entries.others)
        last_runs = {target: at for entries in in_scope.values() for target, at in entries.last_runs.items()}
        return NeededEntries(self._shared, {name: array("I", merge(*parts[name])) for name in sorted(parts)}, last_runs)

    def _add_run(self, envelope: Envelope, target: Target, of: _TargetEntries) -> None:
        occurred_at = envelope.occurred_at
        of.has_received_since |= envelope.received_at >= self._since
        if occurred_at < self._until:
            of.last_runs[target] = max(occurred_at, of.last_runs.get(target, MIN_TIME))
        # A later plan may be the late record of one that was applied, or the plan that a later attachment is for.
        matters_later = envelope.phase == Phase.PLAN or occurred_at == envelope.received_at
        is_needed = self.needs_all_entries or matters_later or occurred_at - self._until < MARGIN
        (of.runs if is_needed else of.later_runs).append(envelope.index)
        (of.subjects if is_needed else of.later_subjects).append(hash(envelope.subject))


def _single_target(envelope: Envelope) -> Target | None:
    stack, environment = envelope.stack, envelope.environment
    if not stack or not environment or envelope.kind in _ALWAYS_SHARED_KINDS:
        return None
    return None if envelope.kind != "run" and "*" in stack + environment else Target(stack, environment)


def _promotion_sources(targets: Iterable[Target], versions: Sequence[Rules]) -> Iterator[Target]:
    for target in targets:
        environments = {build_rulebook(version, target).requirements.promote_from for version in versions}
        yield from (normalize_target(Target(target.stack, environment)) for environment in environments if environment)
