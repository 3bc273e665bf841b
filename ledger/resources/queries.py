"""The runs that touched a resource, what each did, and who last changed each attribute."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from django.db import connection
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.expressions import RawSQL

from infraledger.engine.entry_store import MIN_TIME
from infraledger.engine.index_keys import Target
from infraledger.records.plans import Action, ChangeOutcome
from infraledger.records.runs import Phase, Status
from infraledger.reports.resource_changes import AddressPeriod, ResourceActivity, enclosing_addresses
from ledger.db.columns import hash64
from ledger.db.expressions import exists_per_row
from ledger.resources.addresses import AddressHistory, runs_sql
from ledger.runs.models import RunResource, RunRow

_OTHER_TARGETS = Target("", "")  # stands for every target in which it was never moved

# A run is included if it touched one of the resource's addresses during that address's period, or moved the resource
# away from it. A move's details are on its destination's row. A state command may name an enclosing address instead.
_ACTIVITY = """
    WITH stay AS (
        SELECT * FROM unnest(
            %s::text[], %s::text[], %s::bigint[], %s::boolean[],
            %s::timestamptz[], %s::bigint[], %s::timestamptz[], %s::bigint[]
        ) AS stay (stack, environment, resource, encloses, since, since_index, until, until_index)
    ), touch AS MATERIALIZED (
        SELECT resource, action, moved_to, run, stack, environment, began_at, phase,
            CASE WHEN (stack, environment) IN (SELECT stack, environment FROM stay)
                THEN ARRAY[stack, environment] ELSE ARRAY['', ''] END AS target
        FROM ledger_runresource AS touch JOIN ({runs}) AS run ON first_index = touch.run
        WHERE resource = ANY(%s)
    ), found AS MATERIALIZED (
        SELECT run, touch.stack, touch.environment, encloses, leaves,
            CASE WHEN leaves THEN moved_to ELSE touch.resource END AS resource
        FROM touch JOIN stay ON stay.resource = touch.resource AND ARRAY[stay.stack, stay.environment] = target,
            LATERAL (SELECT moved_to IS NOT NULL AND (began_at, run) > (since, since_index) AS leaves) AS move
        WHERE (began_at, run) BETWEEN (since, since_index) AND (until, until_index)
            AND (leaves OR (began_at, run) < (until, until_index) AND (moved_to IS NULL OR action <> ''))
            AND (phase = 'state' OR NOT encloses)
    )
"""
_RUNS = """
    SELECT run FROM found
    WHERE NOT encloses OR (stack, environment) IN (SELECT stack, environment FROM found WHERE NOT encloses)
"""
_DETAILS = """
    SELECT DISTINCT ON (found.run)
        found.run, named.address, action, attributes, outcome, drifted, source.address, imported
    FROM found JOIN ledger_runresource USING (run, resource)
    JOIN ledger_resource AS named ON named.id = found.resource
    LEFT JOIN ledger_resource AS source ON source.id = moved_from
    ORDER BY found.run, encloses, leaves DESC
"""


# Applies and other runs each have this limit, so that hourly checks do not crowd out last month's apply.
MAX_RUNS = 500
MAX_COUNTED = 1000


@dataclass(frozen=True)
class ResourceEvent:
    run: RunRow
    address: str  # as that run named it
    activity: ResourceActivity


def runs_of_resource(history: AddressHistory) -> QuerySet[RunRow]:
    """Newest first."""
    activities = RunResource.objects.filter(resource=hash64(history.address))
    if history.is_plain and history.is_busy_in_one_target:  # a join would read and sort all the target's runs
        runs = history.within.filter(exists_per_row(activities.filter(run=OuterRef("first_index"))))
    elif history.is_plain:  # then PostgreSQL can stop once it has a page
        runs = history.within.filter(first_index__in=activities.values("run"))
    else:
        runs = RunRow.objects.filter(first_index__in=RawSQL(*_activity_sql(history, history.within, _RUNS)))
    return runs.defer("terms", "words").order_by("-began_at", "-first_index")


@dataclass(frozen=True)
class ResourceTargets:
    counts: dict[Target, int]  # of runs, the most recently touched target first
    is_capped: bool  # only the newest MAX_COUNTED runs were counted, and older ones may be in other targets


def targets_of_resource(history: AddressHistory) -> ResourceTargets:
    newest = runs_of_resource(history).values_list("stack", "environment")[: MAX_COUNTED + 1]
    return ResourceTargets(dict(Counter(map(Target._make, list(newest)[:MAX_COUNTED]))), len(newest) > MAX_COUNTED)


def resource_events(history: AddressHistory, runs: Sequence[RunRow]) -> list[ResourceEvent]:
    """`runs` must come from `runs_of_resource`."""
    if not runs:
        return []
    activities = {}
    with connection.cursor() as cursor:
        cursor.execute(*_activity_sql(history, RunRow.objects.filter(pk__in=[run.pk for run in runs]), _DETAILS))
        for run, address, action, attributes, outcome, drifted, source, imported in cursor.fetchall():
            found = None if drifted is None else tuple(drifted)
            activities[run] = (
                address,
                ResourceActivity(action, tuple(attributes), outcome, found, source, imported=imported),
            )
    return [ResourceEvent(run, *activities[run.pk]) for run in runs if run.pk in activities]


def _activity_sql(history: AddressHistory, within: QuerySet[RunRow], select: str) -> tuple[str, list[Any]]:
    runs, parameters = runs_sql(within)
    columns = [list(column) for column in zip(*_period_rows(history), strict=True)]
    return _ACTIVITY.format(runs=runs) + select, [*columns, *parameters, list(set(columns[2]))]


def _period_rows(history: AddressHistory) -> Iterator[tuple[object, ...]]:
    for target, periods in {_OTHER_TARGETS: [AddressPeriod(history.address)], **history.periods}.items():
        for period in periods:
            for name in (period.address, *enclosing_addresses(period.address)):
                yield *target, hash64(name), name != period.address, *period.since, *period.until


@dataclass(frozen=True)
class LastChange:
    attribute: str | None  # None for a change that does not list its attributes
    event: ResourceEvent
    is_drift: bool = False


@dataclass(frozen=True)
class ResourceAuthorship:
    changes: list[LastChange]  # newest first
    origin: ResourceEvent | None  # the apply that created or imported it, which accounts for every other attribute
    ending: ResourceEvent | None  # the run that deleted or forgot it, unless it has been created again


def authorship(history: AddressHistory) -> ResourceAuthorship:
    """Who last changed each attribute. The history must be limited to one target."""
    runs = runs_of_resource(history).only("id", "began_at", "phase", "status", "actor", "authors", "intent")
    recent = [*runs.filter(phase=Phase.APPLY)[:MAX_RUNS], *runs.exclude(phase=Phase.APPLY)[:MAX_RUNS]]
    changes: dict[str | None, LastChange] = {}
    origin = ending = None
    for event in resource_events(history, sorted(recent, key=lambda run: (run.began_at, run.pk), reverse=True)):
        if took_effect(event) and event.activity.action in (Action.DELETE, Action.FORGET):
            if changes or ending:  # it was recreated by no recorded run, so older events are of another resource
                break
            ending = event
        elif took_effect(event) and event.activity.action in (Action.CREATE, Action.IMPORT):
            origin = event
            break
        for change in _changes_in(event):
            changes.setdefault(change.attribute, change)
    dated = [_first_sighting(history, change) if change.is_drift else change for change in changes.values()]
    return ResourceAuthorship(sorted(dated, key=lambda change: change.event.run.began_at, reverse=True), origin, ending)


def _first_sighting(history: AddressHistory, drift: LastChange) -> LastChange:
    """The first run that found this drift since an apply changed the resource, or a check did not find it."""
    last, attributes = drift.event.run, [drift.attribute] if drift.attribute else []
    own = RunResource.objects.filter(run=OuterRef("first_index"), resource=hash64(drift.event.address))
    found = Exists(own.filter(drifted__contains=attributes))
    earlier = history.within.filter(began_at__lt=last.began_at).order_by("-began_at")
    checked = Q(phase=Phase.DRIFT, status=Status.SUCCEEDED, drifted__isnull=False) & ~found
    applied = Q(phase=Phase.APPLY) & ~Q(status=Status.BLOCKED) & Exists(own.exclude(action=""))
    since = earlier.filter(checked | applied).values_list("began_at", flat=True).first() or MIN_TIME
    first = earlier.filter(found, began_at__gt=since).defer("terms", "words").last()
    return replace(drift, event=next(iter(resource_events(history, [first] if first else [])), drift.event))


def _changes_in(event: ResourceEvent) -> Iterator[LastChange]:
    """Newest first: an apply finds drift before it changes anything."""
    activity = event.activity
    if took_effect(event) and activity.action in (Action.UPDATE, Action.REPLACE):
        yield from (LastChange(name, event) for name in activity.attributes or [None])
    if activity.drifted is not None:
        yield from (LastChange(name, event, is_drift=True) for name in activity.drifted or [None])


def took_effect(event: ResourceEvent) -> bool:
    """An apply that failed part-way has still made the changes that it reports as done."""
    run, outcome = event.run, event.activity.outcome
    was_done = outcome == ChangeOutcome.DONE if outcome else run.status == Status.SUCCEEDED
    return was_done and run.phase in (Phase.APPLY, Phase.STATE)
