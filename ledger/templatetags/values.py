"""Filters that format single values: badges, times, durations and links."""

import re
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

from django import template
from django.utils import dateformat, timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

from infraledger.audit.glossary import CONTROL_MEANINGS, OTHER_CONTROL_MEANINGS, VERDICT_MEANINGS
from infraledger.controls.registry import NO_VERDICT_CONTROLS, VERDICT_CONTROLS
from infraledger.records.errors import InvalidValueError
from infraledger.records.quantities import format_rough_duration, format_short_duration, pluralize
from infraledger.records.times import parse_time

register = template.Library()

_UTC_MINUTE = re.compile(r"\b\d{4}-\d\d-\d\d \d\d:\d\d UTC\b", re.ASCII)

NOT_RECORDED = mark_safe('<span class="unknown">not recorded</span>')


# Each word's tone and icon (see badges.css). Any other word is plain, so that nothing is green by accident.
_STYLES = {
    "good check": (
        "succeeded",
        "compliant",
        "approved",
        "pass",
        "done",
        "delivered",
        "active",
        "clean",
        "in force",
        "proven",
        "applied",
    ),
    "bad cross": ("failed", "fail", "error", "rejected", "down", "contradicted"),
    "bad alert": (
        "violation",
        "break-glass",
        "in use",
        "not authorized",
        "review overdue",
        "drifted",
        *VERDICT_CONTROLS,
    ),
    "warn alert": ("warn", "late", "untimed", "evaluated nothing", "does not count", "degraded", *NO_VERDICT_CONTROLS),
    "warn clock": ("awaits authorization", "awaits review", "retrying", "pending", "awaiting approval"),
    "warn shield": ("excepted", "waived", "live", "authorized afterwards"),
    "warn stop": (
        "blocked",
        "muted",
    ),
    "info clock": (
        "started",
        "sending",
        "waiting",
    ),
    "info undo": ("rollback",),
    "bad undo": ("rolled back",),
    "plain stop": ("cancelled", "dismissed", "skip", "not started", "revoked", "deactivated", "superseded"),
    "plain clock": ("expired", "gathering"),
    "info shield": ("redacted",),
    "plain check": (
        "confirmed",
        "reviewed",
    ),
    "plain cross": ("withdrawn", "retired", "closed"),
    "plain arrow": ("renamed",),
    "plain ring": ("unjudged",),
    "good plus": ("create",),
    "warn tilde": ("update",),
    "bad swap": ("replace",),
    "bad minus": ("delete",),
    "plain minus": ("destructive", "forget", "written in code"),
    "info arrow": ("move", "import", "merged"),
}
_LABELS = {"not_started": "not started", "awaiting-approval": "awaiting approval", "rolled-back": "rolled back"}
_CLASSES = {word: "tone-{} icon-{}".format(*look.split()) for look, words in _STYLES.items() for word in words}
_MEANINGS = {
    str(word): text
    for table in (VERDICT_MEANINGS, CONTROL_MEANINGS, OTHER_CONTROL_MEANINGS)
    for word, text in table.items()
}


_UNITS = {
    "day": timedelta(days=1),
    "hour": timedelta(hours=1),
    "minute": timedelta(minutes=1),
    "second": timedelta(seconds=1),
}


@register.filter
def badge(word: object) -> SafeString:
    """The word on a coloured background, for what should stand out."""
    return _labelled("badge", word)


@register.filter
def state(word: object) -> SafeString:
    """The word beside its icon with no background, for a column that every row fills."""
    return _labelled("state", word)


@register.filter
def badge_classes(word: object) -> str:
    return _CLASSES.get(_label(word), "tone-plain icon-ring")


@register.filter
def meaning(word: object) -> str:
    """The glossary's line on a verdict or a control. Empty for any other word."""
    return _MEANINGS.get(str(word), "")


@register.filter
def recorded(value: object) -> object:
    """Shows None and the empty string, but not zero, as "not recorded"."""
    return NOT_RECORDED if value is None or value == "" else value


@register.filter
def timestamp(value: datetime | None) -> SafeString:
    if not value:
        return NOT_RECORDED
    return format_html('<time datetime="{}">{}</time>', value.astimezone(UTC).isoformat(), local_time(value))


@register.filter
def local_time(value: datetime, pattern: str = "Y-m-d H:i:s") -> str:
    """In the reader's zone, with the label that it had at that moment: `2026-10-25 02:30:00 CEST`.

    The `T` of Django's `date` will not do, because it is empty in the hour that comes twice.
    """
    try:
        local = timezone.localtime(value)
    except OverflowError:  # the last day of the calendar, in a zone ahead of UTC
        local = value.astimezone(UTC)
    label = local.tzname() or ""
    return f"{dateformat.format(local, pattern)} {label if label.isalpha() else f'UTC{label}'}"


@register.filter
def local_times(sentence: object) -> str:
    """A finding or a remark, with its times in the reader's zone. The engine writes them in UTC."""

    def in_readers_zone(found: re.Match[str]) -> str:
        try:
            return local_time(parse_time(found[0]), "Y-m-d H:i")
        except InvalidValueError:
            return found[0]

    return _UTC_MINUTE.sub(in_readers_zone, str(sentence))


@register.filter
def elapsed(start: datetime | None, end: datetime | None) -> str:
    return format_short_duration(end - start) if start and end and start <= end else ""


@register.filter
def linked(text: object, url: str | None) -> SafeString:
    """Links to a URL from a record only if it is http or https. Otherwise shows the text alone."""
    if url and _is_http_url(url):
        return format_html('<a class="outside" href="{}" rel="noopener noreferrer">{}</a>', url, text)
    return format_html("{}", text)


def _labelled(kind: str, word: object) -> SafeString:
    if word != "rejected" and (title := meaning(word)):  # "rejected" is also a decision, which may be withdrawn
        return format_html('<span class="{} {}" title="{}">{}</span>', kind, badge_classes(word), title, word)
    return format_html('<span class="{} {}">{}</span>', kind, badge_classes(word), _label(word))


@register.filter(name="state_label")
def _label(word: object) -> str:
    return _LABELS.get(str(word), str(word))


def _is_http_url(url: str) -> bool:
    try:
        return url.lower().startswith(("http://", "https://")) and url.isprintable() and bool(urlsplit(url).hostname)
    except ValueError:
        return False


@register.filter
def relative(value: datetime | None) -> SafeString:
    """`3 days ago` or `in 40 minutes`, with the time itself as its title."""
    if not value:
        return NOT_RECORDED
    distance = value - timezone.now()
    if abs(distance) < _UNITS["minute"]:
        words = "in under a minute" if distance > timedelta() else "just now"
    else:
        words = f"in {roughly(distance)}" if distance > timedelta() else f"{roughly(-distance)} ago"
    return format_html(
        '<time datetime="{}" title="{}">{}</time>', value.isoformat(), local_time(value, "Y-m-d H:i"), words
    )


@register.filter
def in_words(duration: timedelta) -> str:
    """Exactly, in the largest unit that divides it: `4 hours`, `90 minutes`."""
    name = next((name for name, unit in _UNITS.items() if not duration % unit), "second")
    return pluralize(duration // _UNITS[name], name)


@register.filter
def roughly(distance: timedelta) -> str:
    return format_rough_duration(timedelta(minutes=round(distance / _UNITS["minute"])), max_hours=48)
