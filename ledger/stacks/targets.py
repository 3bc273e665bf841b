"""The targets that have a run: their current names, their last applies, and the states that they own."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from django.db import connection
from django.db.models import Q, QuerySet

from infraledger.engine.entry_store import MAX_TIME, MIN_TIME, EntryStore
from infraledger.engine.index_keys import Target
from infraledger.engine.stacks import StateOwnership, state_owner_history
from infraledger.records.errors import quoted
from ledger.accounts.errors import NotFoundError
from ledger.accounts.permissions import Permission
from ledger.accounts.principals import Principal
from ledger.accounts.scope import readable
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.stacks.models import TargetRow

_MAX_SUGGESTED = 200

# For each environment, the target that has the stack's name and those that were renamed to it, the latest name first.
StackLineage = Mapping[str, list[TargetRow]]


_LAST_APPLIES = """
    SELECT target.*, applied.* FROM ({targets}) AS target (stack, environment) LEFT JOIN LATERAL (
        SELECT id::text, began_at, commit FROM ledger_runrow
        WHERE stack = target.stack AND environment = target.environment AND phase = 'apply' AND status = 'succeeded'
            AND began_at <= %s AND (finished_at IS NULL OR finished_at <= %s)
        ORDER BY began_at DESC, first_index DESC LIMIT 1
    ) AS applied ON true
    ORDER BY stack, environment
"""


def known_environments(reader: Principal) -> list[str]:
    """The environments that a form suggests."""
    targets = readable(TargetRow.objects.filter(retired_at=None), reader).order_by("environment")
    return list(targets.values_list("environment", flat=True).distinct()[:_MAX_SUGGESTED])


def retired_targets(reader: Principal) -> QuerySet[TargetRow]:
    """Renamed ones too. Newest first."""
    return readable(TargetRow.objects.exclude(retired_at=None), reader).order_by("-retired_at", "stack", "environment")


def current_names(reader: Principal) -> dict[Target, str | None]:
    """The name that each renamed target has now, and None for each retired one."""
    retired = TargetRow.objects.exclude(retired_at=None)
    involved = TargetRow.objects.filter(
        Q(stack__in=retired.values("stack")) | Q(stack__in=retired.values("renamed_to"))
    )
    targets, by_name = _targets_by_name(readable(involved, reader))
    return {Target.of(target): _current_name(target, by_name) for target in targets if target.retired_at}


def _targets_by_name(rows: QuerySet[TargetRow]) -> tuple[list[TargetRow], dict[str, dict[str, TargetRow]]]:
    by_name: dict[str, dict[str, TargetRow]] = defaultdict(dict)
    targets = list(rows.defer("retired_because").order_by("-retired_at"))
    for target in targets:
        by_name[target.stack][target.environment] = target
    return targets, by_name


def stacks_in_use(reader: Principal) -> dict[str, StackLineage]:
    """By current name, sorted."""
    targets, by_name = _targets_by_name(readable(TargetRow.objects.all(), reader))
    stacks: dict[str, dict[str, list[TargetRow]]] = defaultdict(lambda: defaultdict(list))
    for target in targets:
        if name := _current_name(target, by_name):
            stacks[name][target.environment].append(target)
    return {name: dict(stacks[name]) for name in sorted(stacks, key=lambda name: (name.casefold(), name))}


def _current_name(target: TargetRow, by_name: Mapping[str, Mapping[str, TargetRow]]) -> str | None:
    """None if it is retired. Only later renames are followed, so a stack can be renamed back."""
    name, since = target.stack, MIN_TIME
    while change := _changed_since(_targets_for_environment(by_name.get(name, {}), target.environment), since):
        if not change.renamed_to or not change.retired_at:
            return None
        name, since = change.renamed_to, change.retired_at
    return name


def _targets_for_environment(targets: Mapping[str, TargetRow], environment: str) -> list[TargetRow]:
    """If the stack has no run in this environment yet, its targets in all other environments decide."""
    return [targets[environment]] if environment in targets else list(targets.values())


def _changed_since(bearers: Iterable[TargetRow], since: datetime) -> TargetRow | None:
    latest = None
    for target in bearers:
        if target.retired_at is None or target.retired_at <= since:
            return None
        latest = latest or target
    return latest


class LastApply(NamedTuple):
    id: str
    began_at: datetime
    commit: str


def last_apply_by_target(targets: QuerySet[TargetRow], ended_by: datetime = MAX_TIME) -> dict[Target, LastApply | None]:
    """Sorted by stack and environment."""
    sql, parameters = targets.values_list("stack", "environment").query.sql_with_params()
    with connection.cursor() as cursor:
        cursor.execute(_LAST_APPLIES.format(targets=sql), [*parameters, ended_by, ended_by])
        return {Target(*row[:2]): row[2] and LastApply(*row[2:]) for row in cursor.fetchall()}


def visible_state_owners(reader: Principal, state: str, store: EntryStore | None = None) -> list[StateOwnership]:
    """The owners in the reader's scope, oldest first. The last is the current owner."""
    reader.require(Permission.READ)
    found = state_owner_history(store or DatabaseEntryStore(), state.strip().lower())
    if not found or not reader.reaches(*found[-1].target):
        raise NotFoundError(
            f"No state that you can see has the id {quoted(state)}. A wrong-target finding gives the id."
        )
    return [owner for owner in found if reader.reaches(*owner.target)]
