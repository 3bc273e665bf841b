"""The overview's metrics, each with its definition, as bars that link to their runs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from statistics import median

from django.utils.dateformat import format as format_date

from infraledger.records.quantities import pluralize
from ledger.overview import queries
from ledger.overview.queries import ApplyStatistics, Bucket, UnrestoredFailure, sum_buckets
from ledger.runs.filter_links import HistoryFilters

_UNIT_SECONDS = {"d": 86400, "h": 3600, "min": 60}


_MIN_HEIGHT = 2  # percent, so that a small value does not look like zero


@dataclass(frozen=True)
class MetricValue:
    value: float
    text: str
    detail: str = ""
    part: float = 0  # the share of the value that is drawn in another colour
    unrestored: Sequence[UnrestoredFailure] = ()  # the oldest first


@dataclass(frozen=True)
class OverviewMetric:
    title: str
    definition: str
    query: str  # finds the runs that it counts
    read: Callable[[ApplyStatistics], MetricValue | None]  # None when there is nothing to measure, which is not zero
    tone: str = "info"
    legend: tuple[str, str] | None = None  # labels for `part` and for the rest


def _changes(figures: ApplyStatistics) -> MetricValue:
    return MetricValue(figures.changes, pluralize(figures.changes, "change"))


def _failure_rate(figures: ApplyStatistics) -> MetricValue | None:
    if not figures.attempts:
        return None
    rate = figures.failures / figures.attempts
    return MetricValue(
        rate, "under 1%" if 0 < rate < 0.005 else f"{rate:.0%}", f"{figures.failures:,} of {figures.attempts:,}"
    )


def _lead_time(figures: ApplyStatistics) -> MetricValue | None:
    return _median(figures.lead_times, f"median of {len(figures.lead_times):,}")


def _time_to_restore(figures: ApplyStatistics) -> MetricValue | None:
    """A failure that is not restored counts with its time so far. Leaving it out would hide the worst."""
    unrestored = sorted(figures.unrestored, reverse=True)
    detail = f"median of {figures.failures:,}" + (f"; {len(unrestored):,} not yet restored" if unrestored else "")
    if (found := _median([*figures.restore_times, *(failure.so_far for failure in unrestored)], detail)) is None:
        return None
    at_worst = median([*(time.total_seconds() for time in figures.restore_times), *[math.inf] * len(unrestored)])
    text = f"at least {found.text}" if at_worst > found.value else found.text
    return replace(found, text=text, unrestored=unrestored)


def _exceptions(figures: ApplyStatistics) -> MetricValue:
    count = figures.excepted + figures.violations
    detail = f"{pluralize(figures.violations, 'violation')}, {figures.excepted:,} excepted"
    return MetricValue(count, f"{count:,} appl{'y' if count == 1 else 'ies'}", detail, part=figures.violations)


def _median(durations: Sequence[timedelta], detail: str) -> MetricValue | None:
    if not durations:
        return None
    seconds = median(duration.total_seconds() for duration in durations)
    size, unit = next(((size, unit) for unit, size in _UNIT_SECONDS.items() if seconds >= 2 * size), (1, "s"))
    return MetricValue(seconds, f"{round(seconds / size, 1 if size >= 3600 else 0):,g} {unit}", detail)


METRICS = (
    OverviewMetric(
        "Change rate",
        "Applies that succeeded, other than those known to have changed nothing.",
        queries.CHANGES,
        _changes,
    ),
    OverviewMetric(
        "Failure rate",
        "Of the applies that succeeded or failed and were not empty, the share that failed, were rolled back, "
        "or are marked as the cause of an incident.",
        queries.FAILURES,
        _failure_rate,
        tone="bad",
    ),
    OverviewMetric(
        "Lead time",
        "From the first plan of a change's commit or pull request on a stack to the end of its apply there. "
        "A change with no recorded plan is left out.",
        queries.PLANNED_CHANGES,
        _lead_time,
    ),
    OverviewMetric(
        "Time to restore",
        "From the end of a failure to the first of: its rollback, the close of the incident that it caused and, "
        "if the apply itself failed, the stack's next successful apply. One that is not restored counts until now.",
        queries.FAILURES,
        _time_to_restore,
        tone="warn",
    ),
    OverviewMetric(
        "Exceptions",
        "Applies that went ahead against a control: excepted by a waiver or a break-glass, or as a violation.",
        queries.EXCEPTIONS,
        _exceptions,
        tone="warn",
        legend=("violation", "excepted"),
    ),
)


@dataclass(frozen=True)
class Bar:
    label: str
    url: str | None  # None when there are no runs to link to
    height: int = 0
    part_height: int = 0


@dataclass(frozen=True)
class Chart:
    metric: OverviewMetric
    total: MetricValue | None
    url: str
    highest: MetricValue | None
    bars: list[Bar]


def build_chart(metric: OverviewMetric, buckets: Sequence[Bucket], query: str) -> Chart:
    def url(first: date, last: date) -> str:
        return HistoryFilters.of(f"{query} {metric.query} since:{first} until:{last}").url

    values = [metric.read(bucket.figures) for bucket in buckets]
    highest = max(
        (metric_value for metric_value in values if metric_value and metric_value.value),
        key=lambda metric_value: metric_value.value,
        default=None,
    )
    bars = [
        _bar(_bucket_label(bucket), metric_value, highest, url(bucket.first, bucket.last))
        for bucket, metric_value in zip(buckets, values, strict=True)
    ]
    return Chart(metric, metric.read(sum_buckets(buckets)), url(buckets[0].first, buckets[-1].last), highest, bars)


def _bar(days: str, metric_value: MetricValue | None, highest: MetricValue | None, url: str) -> Bar:
    if metric_value is None:
        return Bar(f"{days}: nothing to measure", None)
    label = f"{days}: {metric_value.text}" + (f" ({metric_value.detail})" if metric_value.detail else "")
    if not metric_value.value or highest is None:
        return Bar(label, None)
    return Bar(label, url, _height(metric_value.value, highest.value), _height(metric_value.part, highest.value))


def _height(value: float, highest: float) -> int:
    return max(_MIN_HEIGHT, round(100 * value / highest)) if value else 0


def _bucket_label(bucket: Bucket) -> str:
    return " to ".join(format_date(day, "D j M") for day in dict.fromkeys((bucket.first, bucket.last)))
