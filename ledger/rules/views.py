"""The rules page: the version in force, earlier ones with their differences, and trying a new one."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher

from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.utils import timezone
from django.views.decorators.http import require_safe

from infraledger.engine.rules_file import read_rules
from infraledger.records.entries import Entry
from infraledger.records.errors import FieldError, RecordError
from infraledger.records.rules import Rules
from ledger.accounts.errors import NotFoundError
from ledger.accounts.permissions import Permission, requires
from ledger.rules.queries import preview_rules, rules_history, rules_version
from ledger.rules.summary import summarize_rules
from ledger.web.forms import form_methods
from ledger.web.posted_forms import repeatable
from ledger.web.rendering import current_principal, render_page

_CONTEXT_LINES = 3


@dataclass(frozen=True)
class DiffLine:
    kind: str  # kept, removed or added
    number: int  # in the older file when it was removed, and otherwise in the newer
    text: str


def lines_of(text: str) -> list[str]:
    """Numbered as in the parser's errors: `splitlines` would also break at a form feed and the like."""
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n")


def diff_hunks(before: str, after: str) -> list[list[DiffLine]]:
    old, new = lines_of(before), lines_of(after)
    groups = SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT_LINES)
    return [[line for span in group for line in _diff_lines(old, new, *span)] for group in groups]


def _diff_lines(old: list[str], new: list[str], tag: str, *bounds: int) -> Iterator[DiffLine]:
    if tag != "equal":
        yield from (DiffLine("removed", at + 1, old[at]) for at in range(*bounds[:2]))
    yield from (DiffLine("kept" if tag == "equal" else "added", at + 1, new[at]) for at in range(*bounds[2:]))


@requires(Permission.READ)
@require_safe
def rules(request: HttpRequest) -> HttpResponse:
    history = rules_history(current_principal(request))
    return _version_page(request, history, 0) if history else render_page(request, "rules/none.html", {})


@requires(Permission.READ)
@require_safe
def rules_at_version(request: HttpRequest, index: int) -> HttpResponse:
    history = rules_history(current_principal(request))
    position = next((at for at, entry in enumerate(history) if entry.index == index), None)
    if position is None:
        raise NotFoundError(f"Entry {index} is not a version of the rules.")
    return _version_page(request, history, position)


@requires(Permission.READ)
@form_methods
def try_rules(request: HttpRequest) -> HttpResponse:
    reader, text = current_principal(request), request.POST.get("text", "")
    if request.method != "POST":
        with suppress(NotFoundError):
            text = rules_version(reader).record.text
        return render_page(request, "rules/preview.html", {"text": text})
    try:
        tried = read_rules(text)
    except RecordError as error:
        field_errors = [(field_error.detail, _line_of(field_error, text)) for field_error in error.errors]
        return render_page(request, "rules/preview.html", {"text": text, "errors": field_errors}, 400)
    preview = preview_rules(reader, tried, timezone.now())
    return repeatable(render_page(request, "rules/preview.html", {"text": text, "preview": preview}))


def _version_page(request: HttpRequest, history: list[Entry[Rules]], position: int) -> HttpResponse:
    shown, before = history[position], next(iter(history[position + 1 :]), None)
    view = next((name for name in ("file", "changes") if name == request.GET.get("view")), "summary")
    people = shown.record.people
    context = {
        "history": history,
        "shown": shown,
        "successor": history[position - 1] if position else None,
        "before": before,
        "view": view,
        "summaries": summarize_rules(shown.record),
        "teams": list((people.teams or {}).items()),  # a template would take a team named “items” for the method
        "aliases": list((people.aliases or {}).items()),
        "lines": lines_of(shown.record.text),
        "hunks": diff_hunks(before.record.text, shown.record.text) if before and view == "changes" else None,
    }
    return render_page(request, "rules/page.html", context)


def _line_of(field_error: FieldError, text: str) -> str | None:
    """The line of the file that an error names."""
    named = re.match(r"line (\d+):", field_error.detail)
    return next(iter(lines_of(text)[int(named[1]) - 1 :]), None) if named else None


urlpatterns = [
    path("rules", rules, name="rules"),
    path("rules/preview", try_rules, name="rules-preview"),
    path("rules/<int:index>", rules_at_version, name="rules-version"),
]
