"""Lays out an investigation's changes on a time axis, with a lane for each target."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from functools import cached_property

from django.urls import reverse
from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from infraledger.engine.index_keys import Target
from infraledger.records.typed_times import instants_at
from ledger.investigation.changes import OutsideSuspect
from ledger.investigation.links import InvestigationLinks
from ledger.investigation.queries import Investigation, change_title
from ledger.investigation.ranking import CandidateChange, Suspect

_TICK_INTERVALS = [
    *(timedelta(minutes=count) for count in (1, 2, 5, 10, 15, 30, 60, 120, 180, 360)),
    *(timedelta(days=count) for count in (1, 2, 7, 14, 28, 56)),
]
_MAX_TICKS = 10
_MARGIN = 3  # percent: a label any nearer to an end would be clipped


_MAX_LANES = 60
_MAX_MARKS = 60  # in a lane
_NUMBERED = 3


@dataclass(frozen=True)
class Tick:
    x: str
    label: str


@dataclass(frozen=True)
class Axis:
    start: datetime
    end: datetime

    def x(self, moment: datetime) -> str:
        return f"{self._percent(moment):.2f}%"

    def ticks(self, zone: tzinfo) -> list[Tick]:
        step = next(
            (interval for interval in _TICK_INTERVALS if (self.end - self.start) / interval <= _MAX_TICKS),
            _TICK_INTERVALS[-1],
        )
        midnight = self.start.astimezone(zone).replace(hour=0, minute=0, second=0, microsecond=0, tzinfo=None)
        clocks = (midnight + count * step for count in range((self.end - self.start + timedelta(2)) // step + 1))
        instants = sorted(instant for clock in clocks for instant in instants_at(clock, zone))
        shown = [instant.astimezone(zone) for instant in instants if _MARGIN < self._percent(instant) < 100 - _MARGIN]
        clocks_change = self.start.astimezone(zone).utcoffset() != self.end.astimezone(zone).utcoffset()
        return [Tick(self.x(local), _label(local, with_zone=clocks_change)) for local in shown]

    def _percent(self, moment: datetime) -> float:
        return min(max((moment - self.start) / (self.end - self.start), 0), 1) * 100


def _label(local: datetime, *, with_zone: bool) -> str:
    if (local.hour, local.minute) == (0, 0):
        return f"{local.day} {local:%b}"
    return f"{local:%H:%M %Z}" if with_zone else f"{local:%H:%M}"


@dataclass(frozen=True)
class Mark:
    target: Target
    began_at: datetime
    url: str
    title: str
    shape: str  # routine, flagged, outside or later
    place: int | None  # its rank among the suspects
    x: str
    span: tuple[str, str]  # when it ran or, for an unrecorded change, when it may have happened

    @property
    def is_numbered(self) -> bool:
        return self.place is not None and self.place <= _NUMBERED


@dataclass(frozen=True)
class Lane:
    target: Target
    url: str
    role: str  # affected, upstream, or nothing
    marks: list[Mark]  # the likeliest last, so that it is drawn on top


@dataclass(frozen=True)
class TimelineChart:
    lanes: list[Lane]  # those with the likeliest suspects first
    ticks: list[Tick]
    moment: str
    marks: list[Mark]  # all of them, in the order in which they began

    @cached_property
    def rules(self) -> SafeString:
        """The grid lines, which every lane repeats."""
        return format_html_join("", '<line class="rule" x1="{0}" x2="{0}" y2="30"/>', ([tick.x] for tick in self.ticks))

    @property
    def left_out(self) -> int:
        return len(self.marks) - sum(len(lane.marks) for lane in self.lanes)


def timeline_chart(found: Investigation, links: InvestigationLinks, zone: tzinfo) -> TimelineChart:
    axis, focus = Axis(found.parameters.since, found.parameters.until), found.focus
    marks = list(_marks(found, axis))
    by_target = defaultdict(list)
    for mark in marks:
        by_target[mark.target].append(mark)
    affected = sorted(focus.affected or ()) if focus.names_a_stack else []
    roles = dict.fromkeys(affected, "affected") | dict.fromkeys(focus.upstream, "upstream")
    # When the query names a stack, empty lanes are shown too, because they say that nothing changed there.
    shown = list(dict.fromkeys([*by_target, *roles]))[:_MAX_LANES]
    lanes = [
        Lane(
            target,
            links.about(target._replace(stack=target.stack or "*")),
            roles.get(target, ""),
            by_target[target][:_MAX_MARKS][::-1],
        )
        for target in shown
    ]
    in_order = sorted(marks, key=lambda mark: mark.began_at)
    return TimelineChart(lanes, axis.ticks(zone), axis.x(found.parameters.at), in_order)


def _marks(found: Investigation, axis: Axis) -> Iterator[Mark]:
    for place, suspect in enumerate(found.suspects, 1):
        if isinstance(suspect, OutsideSuspect):
            yield _outside_mark(suspect, place, axis)
        else:
            yield _mark(suspect.change, _shape(suspect), place, found, axis)
    of_runs = [suspect for suspect in found.suspects if isinstance(suspect, Suspect)]
    others = [other for suspect in of_runs for other in suspect.other_applies]  # last, or they would take every lane
    yield from (_mark(other.change, _shape(other), None, found, axis) for other in others)
    ranked = {suspect.change.run.id for suspect in (*of_runs, *others)}
    yield from (_mark(change, "later", None, found, axis) for change in found.after if change.run.id not in ranked)


def _shape(suspect: Suspect) -> str:
    is_routine = all(reason.is_routine for reason in suspect.reasons)
    return "outside" if suspect.change.unrecorded else "routine" if is_routine else "flagged"


def _outside_mark(suspect: OutsideSuspect, place: int, axis: Axis) -> Mark:
    row = suspect.session
    url, span = reverse("outside-change", args=[row.id]), (axis.x(row.began_at), axis.x(row.ended_at))
    return Mark(Target(row.stack, row.environment), row.began_at, url, suspect.title, "outside", place, span[0], span)


def _mark(change: CandidateChange, shape: str, place: int | None, found: Investigation, axis: Axis) -> Mark:
    began_at = change.run.began_at
    if change.is_made_by_run:
        start, end, at = began_at, min(change.ended_at, found.parameters.now), began_at
    else:
        start, end = max(found.after or axis.start for found in change.unrecorded), began_at
        first, last = max(start, axis.start), min(end, found.parameters.at)
        at = first + (last - first) / 2
    url = reverse("run", args=[change.run.id])
    return Mark(
        change.target, began_at, url, change_title(change), shape, place, axis.x(at), (axis.x(start), axis.x(end))
    )
