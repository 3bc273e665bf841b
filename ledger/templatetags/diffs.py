"""Shows a resource's changed values as a diff."""

import re
from collections.abc import Iterable, Sequence
from html import escape
from urllib.parse import urlencode

from django import template
from django.template.context import RequestContext
from django.urls import reverse
from django.utils.safestring import SafeString, mark_safe

from infraledger.records.plans import Change
from infraledger.records.values import PLACEHOLDERS, ValueChange
from infraledger.reports.value_diffs import (
    ADDED,
    CHANGED,
    REMOVED,
    UNCHANGED,
    DiffLine,
    common_ends,
    diff_lines,
    format_lines,
    format_members,
)
from ledger.db.columns import storable
from ledger.values.diffs import RunDiffs
from ledger.web.time_zones import in_zone

register = template.Library()
register.filter("value_text", format_lines)
register.filter("members_text", format_members)

_MAX_LINES = 50
_MAX_SUMMARY_LINES = 8
_MAX_FIND_LENGTH = 200  # servers and proxies refuse a long URL
_MAX_SHORT_VALUE = 48  # characters. In a longer value, the part that differs is marked

_CLASSES = {ADDED: "added", REMOVED: "removed", CHANGED: "changed", UNCHANGED: "unchanged"}
_PLACEHOLDER = re.compile("|".join(map(re.escape, sorted(PLACEHOLDERS))))


@register.inclusion_tag("values/diff.html", takes_context=True)
def value_diff(
    context: RequestContext, changes: Sequence[ValueChange], run: object = None, section: str = "changes"
) -> dict[str, object]:
    """One resource's diff. With the id of a `run`, a few lines of it and a link to the rest on that run's page.

    Otherwise it is in `section` of this page, and shows every line if the `find` parameter is the resource's address.
    """
    if not changes:
        return {}
    lines, find = diff_lines(changes), storable(changes[0].address)[:_MAX_FIND_LENGTH]
    limit = _MAX_SUMMARY_LINES if run else _MAX_LINES
    if len(lines) <= limit + 1 or (not run and context.request.GET.get("find") == find):
        return {"lines": _lines_html(lines)}
    if run:
        url = in_zone(f"{reverse('run', args=[run])}?{urlencode({'find': find})}")
    else:
        url = "?" + urlencode({**context.request.GET.dict(), "find": find, "changes": 1})
    anchor = "#drift" if run and changes[0].drift else f"#{section}"
    return {"lines": _lines_html(lines[:limit]), "line_count": len(lines), "whole_url": url + anchor}


@register.simple_tag
def changed_values(diffs: RunDiffs, change: Change | None, section: str) -> list[ValueChange]:
    """For a row of a run's table of changes, of drift or of ignored drift."""
    return diffs.of_change(change, drift=section != "changes")


def _lines_html(lines: Iterable[DiffLine]) -> SafeString:
    """Not a template, because a page can have thousands of lines."""
    return mark_safe("".join(map(_line_html, lines)))


def _line_html(line: DiffLine) -> str:
    parts = (
        f'<span class="path">{escape(line.path)}:</span>' if line.path else "",
        _values_html(line),
        f'<span class="line-note">{escape(line.note)}</span>' if line.note else "",
    )
    classes, body = _CLASSES[line.sign] + " nested" * line.is_nested, " ".join(filter(None, parts))
    return f'<li class="{classes}"><span class="sign">{line.sign}</span><div>{body}</div></li>\n'


def _values_html(line: DiffLine) -> str:
    before, after = line.before, line.after
    if before is None or after is None:
        return _text_html(before or after or "")
    if max(len(before), len(after)) <= _MAX_SHORT_VALUE:
        return f"<del>{_text_html(before)}</del> → <ins>{_text_html(after)}</ins>"
    ends = common_ends(before, after)
    return f'<del class="long">{_marked_html(before, *ends)}</del> → <ins>{_marked_html(after, *ends)}</ins>'


def _marked_html(text: str, start: int, end: int) -> str:
    if not start + end or _PLACEHOLDER.search(text):
        return _text_html(text)
    stop = len(text) - end
    return f"{escape(text[:start])}<mark>{escape(text[start:stop])}</mark>{escape(text[stop:])}"


def _text_html(text: str) -> str:
    return _PLACEHOLDER.sub(r"<i>\g<0></i>", escape(text)) if "(" in text else escape(text)
