"""A resource's values as they stood at a moment, worked out from the changes that runs recorded."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile

from django.db.models import Exists, OuterRef, Q

from infraledger.records.errors import FieldPath
from infraledger.records.plans import Action
from infraledger.records.runs import Phase
from infraledger.records.values import ValueChange, child_path, path_steps
from ledger.accounts.principals import Principal
from ledger.db.columns import hash64
from ledger.resources.addresses import AddressHistory
from ledger.resources.queries import ResourceEvent, resource_events, runs_of_resource, took_effect
from ledger.runs.models import RunResource
from ledger.values.diffs import diffs_of_runs
from ledger.values.queries import Values

# Applies and checks that found drift each have this limit, so that hourly checks do not crowd out the applies.
MAX_RUNS = 100


@dataclass(frozen=True)
class AttributeChange:
    """What one run did to one top-level attribute, or found done to it."""

    event: ResourceEvent
    attribute: str | None  # None for a change that does not list its attributes
    changes: Sequence[ValueChange]  # empty where the values are not known
    is_drift: bool
    is_complete: bool = True  # False if some of its values may have been left out for size


@dataclass(frozen=True)
class KnownValue:
    path: str
    change: ValueChange | None  # None if it was last changed to a value that is not known
    source: AttributeChange


@dataclass(frozen=True)
class ValueHistory:
    changes: list[AttributeChange]  # newest first, back to the resource's creation at most
    ending: ResourceEvent | None  # the run that had deleted or forgotten it by then
    has_values: bool
    is_cut: bool  # older runs were not read

    def of_attribute(self, attribute: str) -> list[AttributeChange]:
        return [change for change in self.changes if change.attribute in (attribute, None)]

    def latest_values(self) -> list[KnownValue]:
        """A list's items have no lasting positions, so a change to a list outdates all that was known of that list."""
        known: list[KnownValue] = []
        settled: set[FieldPath] = set()
        enclosing: set[FieldPath] = set()
        for source in self.changes:
            if source.attribute is None:
                break
            whole, keys = (source.attribute,), set()
            changes: Sequence[ValueChange | None] = source.changes or (None,)
            for change in changes:
                key = _key(change.path) if change else whole
                is_outdated = not settled.isdisjoint(_prefixes(key)) or (change is not None and key in enclosing)
                if not is_outdated:
                    known.append(
                        KnownValue(change.path if change else child_path("", source.attribute), change, source)
                    )
                keys.add(key)
            settled |= keys if source.is_complete else {whole}
            enclosing.update(prefix for key in keys for prefix in _prefixes(key))
        return sorted(known, key=lambda value: _key(value.path))


@dataclass(frozen=True)
class EventValues:
    values: Values
    changed: list[ValueChange]
    drifted: list[ValueChange]  # empty for drift that the rules ignore


def values_of_events(reader: Principal, events: Sequence[ResourceEvent]) -> list[tuple[ResourceEvent, EventValues]]:
    by_run = diffs_of_runs(reader, {event.run.id: [event.address] for event in events})
    found = []
    for event in events:
        diffs = by_run[event.run.id]
        drifted = [] if event.activity.drifted is None else diffs.of(event.address, drift=True)
        found.append((event, EventValues(diffs.values, diffs.of(event.address), drifted)))
    return found


def value_history(reader: Principal, history: AddressHistory, at: datetime) -> ValueHistory:
    """From the runs that had begun by `at`. The history must be limited to one target."""
    runs = runs_of_resource(history).filter(began_at__lte=at)
    addresses = {history.address, *(period.address for periods in history.periods.values() for period in periods)}
    drifted = RunResource.objects.filter(
        run=OuterRef("first_index"), resource__in=list(map(hash64, addresses)), drifted__isnull=False
    )
    is_write = Q(phase__in=[Phase.APPLY, Phase.STATE])
    writes, checks = list(runs.filter(is_write)[:MAX_RUNS]), list(runs.filter(~is_write, Exists(drifted))[:MAX_RUNS])
    recent = sorted([*writes, *checks], key=lambda run: (run.began_at, run.pk), reverse=True)
    is_cut = len(writes) == MAX_RUNS
    if is_cut:  # an apply that was not read may have undone older drift
        del recent[recent.index(writes[-1]) + 1 :]
    events = values_of_events(reader, resource_events(history, recent))
    has_values = any(values.changed or values.drifted for _, values in events)
    changes: list[AttributeChange] = []
    for event, values in events:
        action = event.activity.action if took_effect(event) else None
        if action in (Action.DELETE, Action.FORGET):
            return ValueHistory(changes, None if changes else event, has_values, is_cut=False)
        if action in (Action.CREATE, Action.UPDATE, Action.REPLACE, Action.IMPORT):
            changes += _attribute_changes(event, values, is_drift=False)
        if action in (Action.CREATE, Action.IMPORT):
            return ValueHistory(changes, None, has_values, is_cut=False)
        if event.activity.drifted is not None:  # an apply finds drift before it changes anything
            changes += _attribute_changes(event, values, is_drift=True)
    return ValueHistory(changes, None, has_values, is_cut)


def _attribute_changes(event: ResourceEvent, values: EventValues, *, is_drift: bool) -> Iterator[AttributeChange]:
    by_attribute = defaultdict(list)
    for change in values.drifted if is_drift else values.changed:
        by_attribute[str(next(iter(path_steps(change.path)), change.path))].append(change)
    named = (event.activity.drifted if is_drift else event.activity.attributes) or ()
    is_origin = not is_drift and event.activity.action in (Action.CREATE, Action.IMPORT)
    attributes: list[str | None] = [*dict.fromkeys([*by_attribute, *(() if is_origin and by_attribute else named)])]
    for attribute in attributes or [None]:
        yield AttributeChange(event, attribute, by_attribute.get(attribute or "", ()), is_drift, not values.values.cut)


def _key(path: str) -> FieldPath:
    """The path as far as its first list."""
    return tuple(takewhile(lambda step: isinstance(step, str), path_steps(path))) or (path,)


def _prefixes(key: FieldPath) -> Iterator[FieldPath]:
    return (key[:length] for length in range(1, len(key) + 1))
