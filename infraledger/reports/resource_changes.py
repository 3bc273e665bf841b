"""What a run did to each resource, the drift that it found, and a resource's addresses across moves."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby, islice, takewhile
from typing import NamedTuple

from infraledger.engine.cases import RunCase
from infraledger.engine.drift.differences import without_ignored
from infraledger.engine.entry_store import MAX_TIME, MIN_TIME
from infraledger.engine.evidence import Evidence
from infraledger.records.addresses import type_from_address
from infraledger.records.fields import replaced
from infraledger.records.plans import Action, Change, Plan, Result
from infraledger.records.runs import Phase, Run

# The action of each state command on the address that follows it.
_STATE_COMMANDS = {
    ("import",): Action.IMPORT.value,
    ("state", "rm"): Action.FORGET.value,
    ("state", "mv"): Action.MOVE.value,
    ("taint",): "taint",
    ("untaint",): "untaint",
}
_FLAGS_WITH_VALUE = ("backup", "backup-out", "config", "lock-timeout", "state", "state-out", "var", "var-file")


# A run's position in its target's history: when it began, then the index of its first entry.
RunPosition = tuple[datetime, int]
START: RunPosition = (MIN_TIME, 0)
END: RunPosition = (MAX_TIME, 0)

_KEY_OR_SEPARATOR = re.compile(r'"(?:[^"\\]|\\.)*"|[.\[]', re.DOTALL)
_MAX_DEPTH = 64


class RunDrift(NamedTuple):
    found: tuple[Change, ...] | None  # None if the run did not record drift
    ignored: tuple[Change, ...]  # each with its reason


def drift_of_run(case: RunCase) -> RunDrift:
    if (plan := case.evidence.plan) is None:
        return RunDrift(None, ())
    if plan.changes and case.evidence.run.record.phase is not Phase.DRIFT:
        plan = replaced(plan, changes=None)  # planned changes indicate drift only in a drift check
    plan = without_ignored(plan, case.rules.requirements.ignore_drift)
    return RunDrift(plan.drift, plan.ignored_drift)


@dataclass
class ResourceActivity:
    action: str = ""  # empty when it only drifted, or was only moved from
    attributes: tuple[str, ...] = ()
    outcome: str = ""
    drifted: tuple[str, ...] | None = None  # the attributes found changed, when drift was found
    moved_from: str | None = None
    moved_to: str | None = None
    imported: bool = False


def resource_activity(evidence: Evidence, drift: Iterable[Change] | None = None) -> dict[str, ResourceActivity]:
    """By address. A move appears under both of its addresses."""
    record, plan = evidence.run.record, evidence.plan or Plan()
    activities: dict[str, ResourceActivity] = {}
    for change in sorted(
        plan.changes or _changes_from_state_command(record), key=lambda change: change.deposed is None
    ):
        activity = activities.setdefault(change.address, ResourceActivity())
        activity.action = str(change.action) if change.deposed is None else f"{change.action} deposed"
        activity.attributes = change.attributes or ()
        activity.imported = bool(change.imported) or change.action == Action.IMPORT
        if change.previous_address:
            activity.moved_from = change.previous_address
            activities.setdefault(change.previous_address, ResourceActivity()).moved_to = change.address
    for change in drift or ():
        activities.setdefault(change.address, ResourceActivity()).drifted = change.attributes or ()
    for applied in (record.result or Result()).changes or ():
        activities.setdefault(applied.address, ResourceActivity()).outcome = str(applied.outcome or "")
    return activities


def _changes_from_state_command(run: Run) -> Iterator[Change]:
    """A state operation has no plan, and names its resources on its command line."""
    arguments = run.tool.arguments if run.tool else ()
    if run.phase is not Phase.STATE or "dry-run" in (argument.lstrip("-") for argument in arguments):
        return
    words = [argument for before, argument in zip(("", *arguments), arguments) if not _is_option(argument, before)]
    command = tuple(takewhile(str.isalpha, words))[:2]
    action = _STATE_COMMANDS.get(command) or _STATE_COMMANDS.get(command[:1])
    addresses = [word for word in words if word.startswith("module.") or type_from_address(word)]
    if action == Action.MOVE and len(addresses) == 2:
        yield Change(addresses[1], action, previous_address=addresses[0])
    elif action and action != Action.MOVE:
        named = addresses[:1] if action == Action.IMPORT else addresses  # an import's ID can look like an address
        yield from (Change(address, action) for address in named)


def _is_option(argument: str, before: str) -> bool:
    """True for an option's value too: `prod.tfvars` looks like an address."""
    return argument.startswith("-") or (before.startswith("-") and before.lstrip("-") in _FLAGS_WITH_VALUE)


class ResourceMove(NamedTuple):
    place: RunPosition
    source: str
    destination: str
    is_by_command: bool  # `state mv` moves a whole module or resource, whereas a plan lists each instance
    succeeded: bool = True


class AddressPeriod(NamedTuple):
    address: str
    since: RunPosition = START
    until: RunPosition = END


class _AddressChange(NamedTuple):
    """How one run's moves affected an address."""

    place: RunPosition
    came_from: str | None
    went_to: str | None


def enclosing_addresses(address: str) -> list[str]:
    """The modules and resources that contain this address. A state command may name any of them."""
    joints = (found.start() for found in _KEY_OR_SEPARATOR.finditer(address) if len(found[0]) == 1)
    beginnings = (address[:at] for at in islice(joints, _MAX_DEPTH))
    return [
        prefix for prefix in beginnings if type_from_address(prefix) or type_from_address(f"{prefix}.type.name")
    ]  # a resource, or a module


def address_periods(address: str, moves: Iterable[ResourceMove], last_used: RunPosition = START) -> list[AddressPeriod]:
    """The addresses of the last resource to have `address`, oldest first. `last_used` is the last run to change it."""
    made = _without_repeats(sorted(moves))
    last = next(_address_changes(address, reversed(made)), None)
    if last is None or last.came_from or last_used >= last.place:
        return list(_earlier_periods(address, made, END))[::-1]
    assert last.went_to
    return [
        *reversed(list(_earlier_periods(address, made, last.place))),
        *_later_periods(last.went_to, made, last.place),
    ]


def displaced_resource(period: AddressPeriod, moves: Iterable[ResourceMove]) -> str | None:
    """The new address of the resource that had this address before the period began."""
    steps = _address_changes(period.address, (move for move in moves if move.place == period.since))
    return next((step.went_to for step in steps), None)


def _without_repeats(moves: Sequence[ResourceMove]) -> list[ResourceMove]:
    """A failed apply has usually made its moves, so they count unless a later apply makes them again."""
    last = {(move.source, move.destination): move for move in moves}
    return [move for move in moves if move.succeeded or last[move.source, move.destination] is move]


def _earlier_periods(address: str, moves: Sequence[ResourceMove], until: RunPosition) -> Iterator[AddressPeriod]:
    while step := next(_address_changes(address, (move for move in reversed(moves) if move.place < until)), None):
        yield AddressPeriod(address, step.place, until)
        if not step.came_from:
            return
        address, until = step.came_from, step.place
    yield AddressPeriod(address, START, until)


def _later_periods(address: str, moves: Sequence[ResourceMove], since: RunPosition) -> Iterator[AddressPeriod]:
    while step := next(_address_changes(address, (move for move in moves if move.place > since)), None):
        yield AddressPeriod(address, since, step.place)
        if not step.went_to:
            return
        address, since = step.went_to, step.place
    yield AddressPeriod(address, since, END)


def _address_changes(address: str, moves: Iterable[ResourceMove]) -> Iterator[_AddressChange]:
    for place, of_run in groupby(moves, lambda move: move.place):
        came_from = went_to = None
        for move in of_run:
            came_from = came_from or renamed_address(address, move.destination, move.source, move.is_by_command)
            went_to = went_to or renamed_address(address, move.source, move.destination, move.is_by_command)
        if came_from or went_to:
            yield _AddressChange(place, came_from, went_to)


def renamed_address(address: str, old: str, new: str, with_contents: bool) -> str | None:
    if address == old:
        return new
    if not with_contents or not address.startswith(old):
        return None
    rest = address[len(old) :]
    is_inside = rest[0] == "." or (rest[0] == "[" and not old.endswith("]") and not new.endswith("]"))
    return new + rest if is_inside else None
