"""The pages of targets, stacks, drift, states and promotion."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import chain

from django.contrib import messages
from django.db.models import Count, Exists, OuterRef, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path, register_converter
from django.utils import timezone
from django.views.decorators.http import require_safe

from infraledger.engine.approval_tallies import changed_something
from infraledger.engine.evidence import Evidence
from infraledger.engine.index_keys import Target
from infraledger.query.grammar import QueryTerm
from infraledger.records import globs
from infraledger.records.decisions import StackChange, StackEvent, StateAssignment
from infraledger.records.entries import of_kind
from infraledger.records.errors import quoted
from infraledger.records.json_documents import JsonObject
from infraledger.records.runs import Phase
from ledger.accounts.errors import NotFoundError
from ledger.accounts.permissions import Permission, requires
from ledger.accounts.principals import Principal
from ledger.db.columns import storable
from ledger.db.expressions import in_targets
from ledger.db.paging import keyset_page
from ledger.outside_changes.queries import sessions_matched_to
from ledger.rollouts.unapplied import UnappliedChanges, find_unapplied
from ledger.runs.filter_links import HistoryFilters
from ledger.runs.typed_queries import read_list_filter
from ledger.stacks.actions import assign_state, change_stack
from ledger.stacks.dependencies import Neighbour, dependency_graph_at, downstream_at, neighbours
from ledger.stacks.drift import drift_check_statuses, episodes_with_values, visible_episodes
from ledger.stacks.models import TargetRow
from ledger.stacks.promotion import PromotedStack, StackDeployment, promotion_board
from ledger.stacks.queries import (
    TargetStatus,
    has_findings,
    is_drifting,
    name_globs,
    open_findings_of_stacks,
    runs_of_stack,
    target_statuses,
    targets_like,
)
from ledger.stacks.silent_targets import silent_targets
from ledger.stacks.targets import known_environments, retired_targets, stacks_in_use, visible_state_owners
from ledger.web.forms import (
    RecordForm,
    errors_shown_in,
    form_methods,
    form_status,
    name_field,
    post_data,
    textarea_field,
)
from ledger.web.posted_forms import confirmation_page, is_confirmed
from ledger.web.rendering import current_principal, numbered_page, render_page

STACKS_PER_PAGE = 50
MAX_COLUMNS = 5  # with more environments than this, each stack lists its own


_RECENT_ROWS = 10
_UNAPPLIED_PER_PAGE = 5
_MAX_EPISODES = 5
_LABELS = {
    "in-use": "In use",
    "findings": "With open findings",
    "unapplied": "Merged, not applied",
    "drifting": "Drifting",
    "unchecked": "Never checked",
    "retired": "Retired",
}


DRIFT_PAGE_SIZE = 25


# What browsers and proxies would normalize away: a segment of only dots, and a leading, trailing or repeated slash.
_NEEDS_ESCAPE = re.compile(r"[~\x00-\x1f]|(?<![^/])\.(?=\.?(?:/|\Z))|(?<![^/])/|/\Z")


@requires(Permission.READ)
@require_safe
def stacks(request: HttpRequest) -> HttpResponse:
    reader, now, query = current_principal(request), timezone.now(), request.GET.get("q", "")
    show = asked if (asked := request.GET.get("show", "")) in _LABELS else "in-use"
    read = read_list_filter(query, reader)
    targets, unapplied = targets_like(reader, read.query.terms), find_unapplied(reader)
    conditions = _conditions(reader, unapplied, now)
    counts = targets.aggregate(**{name: Count("pk", filter=condition) for name, condition in conditions.items()})
    found = numbered_page(request, targets.filter(conditions[show]), "targets")
    context = {
        "query": query,
        "read": read,
        "show": show,
        "choices": [(name, label, counts[name]) for name, label in _LABELS.items()],
        "has_any": any(counts.values()),
        "page": found,
        "silent": numbered_page(request, silent_targets(reader, read.query.terms, now), "silent", _RECENT_ROWS),
        "statuses": target_statuses(reader, list(found.rows), now),
    }
    return render_page(request, "stacks/list.html", context | _unapplied_context(request, unapplied))


@requires(Permission.READ)
@require_safe
def stack(request: HttpRequest, name: str) -> HttpResponse:
    reader, now = current_principal(request), timezone.now()
    environments = target_statuses(reader, list(targets_like(reader, ()).filter(stack=name)), now)
    if not environments and runs_of_stack(reader, name).exists():  # it has only imported runs
        return redirect(HistoryFilters().narrowed("stack", name).url)
    if not environments:
        raise NotFoundError(f"No run of a stack named {quoted(name)} has been recorded.")
    context = {
        "name": name,
        "filters": HistoryFilters().narrowed("stack", name),
        "statuses": environments,
        "repositories": sorted({status.applied.repository for status in environments if status.applied} - {""}),
        "runs": list(runs_of_stack(reader, name).exclude(phase=Phase.DRIFT)[:_RECENT_ROWS]),
        "findings": list(open_findings_of_stacks(reader, [name], now)[:_RECENT_ROWS]),
        "finding_count": sum(status.open_findings for status in environments),
        "outside": list(sessions_matched_to(reader, stack=name)[:_MAX_EPISODES]),
        "episodes": episodes_with_values(
            reader, list(visible_episodes(reader).filter(stack=name).order_by("-ended_at", "-began_at")[:_MAX_EPISODES])
        ),
    }
    context |= _unapplied_context(request, find_unapplied(reader, name))
    return render_page(request, "stacks/page.html", context | _dependencies_context(request, environments, now))


def _unapplied_context(request: HttpRequest, unapplied: UnappliedChanges) -> dict[str, object]:
    page = numbered_page(request, unapplied.changes, "unapplied", _UNAPPLIED_PER_PAGE)
    return {"unapplied": unapplied, "unapplied_page": page}


def _conditions(reader: Principal, unapplied: UnappliedChanges, now: datetime) -> Mapping[str, Q]:
    in_use = Q(retired_at=None)
    return {
        "in-use": in_use,
        "findings": in_use & has_findings(reader, now),
        "unapplied": in_use & in_targets(unapplied.by_target),
        "drifting": in_use & is_drifting(),
        "unchecked": in_use & Q(last_check=None),
        "retired": ~in_use,
    }


def _dependencies_context(request: HttpRequest, environments: list[TargetStatus], now: datetime) -> dict[str, object]:
    graph, targets = (
        dependency_graph_at(current_principal(request), now),
        [Target.of(status.target) for status in environments],
    )
    applies = (status.applied for status in environments if status.applied)
    changed_at = {Target.of(run): run.finished_at or run.began_at for run in applies}
    upstream = neighbours([path for target in targets for path in graph.upstream(target).values()], {})
    downstream = neighbours([path for target in targets for path in graph.downstream(target).values()], changed_at)
    return {
        "upstream": numbered_page(request, upstream, "upstream", _RECENT_ROWS),
        "downstream": numbered_page(request, downstream, "downstream", _RECENT_ROWS),
        "unknown": sorted({name for target in targets for name in graph.unknown_to(target)}),
    }


@requires(Permission.READ)
@require_safe
def drift(request: HttpRequest) -> HttpResponse:
    reader, query, cursor = current_principal(request), request.GET.get("q", ""), request.GET.get("cursor")
    read = read_list_filter(query, reader)
    targets, rows = targets_like(reader, read.query.terms), visible_episodes(reader)
    if query:
        rows = rows.filter(Exists(targets.filter(stack=OuterRef("stack"), environment=OuterRef("environment"))))
    still_open = numbered_page(request, rows.filter(ended_at=None).reverse(), "open", DRIFT_PAGE_SIZE)
    ended = keyset_page(rows.exclude(ended_at=None), cursor, DRIFT_PAGE_SIZE)
    check_statuses = drift_check_statuses(targets.filter(retired_at=None), timezone.now())
    quiet = sorted(
        (status for status in check_statuses if status.is_overdue),
        key=lambda status: status.target.last_check_at or status.now,
    )
    never = sorted(
        (status for status in check_statuses if not status.target.last_check), key=lambda status: not status.required
    )
    context = {
        "query": query,
        "read": read,
        "open_page": still_open,
        "open": episodes_with_values(reader, list(still_open.rows)),
        "found": ended,
        "ended": episodes_with_values(reader, ended.rows),
        "is_later_page": bool(cursor),
        "target_count": len(check_statuses),
        "checked_count": len(check_statuses) - len(never),
        "quiet": numbered_page(request, quiet, "quiet", DRIFT_PAGE_SIZE),
        "never": numbered_page(request, never, "never", 2 * DRIFT_PAGE_SIZE),
    }
    return render_page(request, "stacks/drift/page.html", context)


def downstream_of(reader: Principal, evidence: Evidence) -> list[Neighbour]:
    run, record = evidence.run, evidence.run.record
    if record.phase not in (Phase.PLAN, Phase.APPLY) or evidence.changes_nothing:
        return []
    target = Target(storable(record.stack), storable(record.environment))
    paths = downstream_at(reader, target, timezone.now())
    has_happened = run.is_apply_that_ran and changed_something(evidence)
    return neighbours(list(paths.values()), {target: run.ended_at} if has_happened else {})


class StackNameConverter:
    """Leaves ordinary names as they are, slashes included, and writes other characters as escapes such as `~2E`."""

    regex = ".+"

    def to_url(self, value: object) -> str:
        return _NEEDS_ESCAPE.sub(lambda found: f"~{ord(found[0]):02X}", storable(str(value)))

    def to_python(self, value: str) -> str:
        return storable(re.sub(r"~([0-7][0-9A-F])", lambda found: chr(int(found[1], 16)), value))


class StateAssignmentForm(RecordForm[StateAssignment]):
    kind = StateAssignment
    stack = name_field("Stack", "As its pipelines give it to --stack.")
    environment = name_field("Environment")
    reason = textarea_field("Reason")


@requires(Permission.READ)
@form_methods
def state(request: HttpRequest, id: str) -> HttpResponse:
    person, form = current_principal(request), StateAssignmentForm(post_data(request))
    if form.is_bound:
        person.require(Permission.DECIDE)
    owners = visible_state_owners(person, id)
    if form.is_valid():
        with errors_shown_in(form):
            assign_state(person, id, form.record)
            messages.success(request, f"The state now belongs to {form.record.stack} in {form.record.environment}.")
            return redirect("state", owners[-1].state)
    context = {"owner": owners[-1], "owners": owners[::-1], "form": form, "may_decide": person.may(Permission.DECIDE)}
    return render_page(request, "stacks/state.html", context, form_status(form))


register_converter(StackNameConverter, "stack")


class RetireStackForm(RecordForm[StackChange]):
    kind, event, submit = StackChange, StackEvent.RETIRED, "Retire"
    stack = name_field("Stack")
    environment = name_field("Environment", required=False, placeholder="Every environment", list="environments")
    reason = textarea_field("Reason")

    def document(self) -> JsonObject:
        return super().document() | {"event": str(self.event)}


class RenameStackForm(RetireStackForm):
    event, submit = StackEvent.RENAMED, "Rename"
    to = name_field("New name", "As its pipelines will give it to --stack.")
    field_order = ["stack", "to"]


class UndoStackChangeForm(RetireStackForm):
    event, submit = StackEvent.UNDONE, "Undo it"
    stack = name_field("Stack", "The name that it had before.")


@requires(Permission.READ)
@require_safe
def promotion(request: HttpRequest) -> HttpResponse:
    query = request.GET.get("q", "").strip()
    state = next((name for name in ("waiting", "retired") if name == request.GET.get("state")), "all")
    read = read_list_filter(query, current_principal(request))
    if state == "retired":
        targets = retired_targets(read.reader)
        retired = [target for target in targets if _names_match(read.query.terms, target.renamed_to, [target])]
        listed: dict[str, object] = {"page": numbered_page(request, retired, "stacks", STACKS_PER_PAGE)}
    else:
        listed = _board_context(request, read.query.terms, timezone.now(), only_waiting=state == "waiting")
    return render_page(request, "stacks/promotion/page.html", {"query": query, "read": read, "state": state} | listed)


@requires(Permission.DECIDE)
@form_methods
def retire(request: HttpRequest) -> HttpResponse:
    return _change_page(request, RetireStackForm)


@requires(Permission.DECIDE)
@form_methods
def rename(request: HttpRequest) -> HttpResponse:
    return _change_page(request, RenameStackForm)


@requires(Permission.DECIDE)
@form_methods
def undo(request: HttpRequest) -> HttpResponse:
    return _change_page(request, UndoStackChangeForm)


def _board_context(
    request: HttpRequest, terms: Sequence[QueryTerm], now: datetime, *, only_waiting: bool
) -> dict[str, object]:
    reader = current_principal(request)
    stacks = {
        name: lineage
        for name, lineage in stacks_in_use(reader).items()
        if _names_match(terms, name, [*chain(*lineage.values())])
    }
    if only_waiting:
        found = promotion_board(reader, stacks, now)
        shown = numbered_page(
            request, [promoted for promoted in found.stacks if promoted.has_waiting], "stacks", STACKS_PER_PAGE
        )
        found = found.narrowed_to(list(shown.rows))
    else:
        shown = numbered_page(request, list(stacks), "stacks", STACKS_PER_PAGE)
        found = promotion_board(reader, {name: stacks[name] for name in shown.rows}, now)
    columns = found.environments if len(found.environments) <= MAX_COLUMNS else None
    rows = [(promoted, list(_cells(promoted, found.environments, aligned=bool(columns)))) for promoted in found.stacks]
    return {"page": shown, "columns": columns, "rows": rows, "filters": HistoryFilters()}


def _names_match(terms: Sequence[QueryTerm], name: str, targets: Sequence[TargetRow]) -> bool:
    """A stack is found by its current name, its former ones, and the environments that it is in."""
    environments, stacks = {target.environment for target in targets}, {name, *(target.stack for target in targets)}

    def has(term: QueryTerm) -> bool:
        names = environments if term.key == "env" else stacks
        return any(globs.matches(glob, own.lower()) for glob in name_globs(term) for own in names)

    return all(has(term) != term.negated for term in terms)


def _cells(stack: PromotedStack, environments: list[str], *, aligned: bool) -> Iterator[StackDeployment | None]:
    return (stack.deployments.get(name) for name in environments if aligned or name in stack.deployments)


def _change_page(request: HttpRequest, kind: type[RetireStackForm]) -> HttpResponse:
    form = kind(post_data(request), initial={name: request.GET.get(name) for name in ("stack", "environment")})
    if form.is_valid():
        if not is_confirmed(request) and _is_onto_another(current_principal(request), form.record):
            return _confirm_merge(request, form.record)
        with errors_shown_in(form, NotFoundError):
            [done] = of_kind(StackChange, [change_stack(current_principal(request), form.record).entry])
            messages.success(request, _success_message(done.record))
            return redirect("promotion")
    context = {
        "form": form,
        "event": str(kind.event),
        "submit": kind.submit,
        "environments": known_environments(current_principal(request)),
    }
    return render_page(request, "stacks/promotion/change.html", context, form_status(form))


def _is_onto_another(reader: Principal, change: StackChange) -> bool:
    lineage = stacks_in_use(reader).get(storable(change.to or ""), {})
    return storable(change.environment) in lineage if change.environment else bool(lineage)


def _confirm_merge(request: HttpRequest, change: StackChange) -> HttpResponse:
    detail = (
        f"There is already a stack named {change.to}. The two are then listed as one, and {change.to} owns the states "
        f"of both, so the gate refuses pipelines that go on applying as {change.stack}."
    )
    question = f"Rename {change.stack} onto {change.to}?"
    return confirmation_page(request, question, detail, "Rename and merge", request.get_full_path())


def _success_message(change: StackChange) -> str:
    where = f" in {change.environment}" if change.environment else ""
    if change.event is StackEvent.UNDONE:
        return f"The latest retirement or rename of {change.stack}{where} is undone."
    done = f"now {change.to}" if change.to else "retired"
    return f"The stack {change.stack} is {done}{where}. If that was a mistake, undo it under Retired."


urlpatterns = [
    path("promotion", promotion, name="promotion"),
    path("promotion/retire", retire, name="retire-stack"),
    path("promotion/rename", rename, name="rename-stack"),
    path("promotion/undo", undo, name="undo-stack-change"),
    path("states/<str:id>", state, name="state"),
    path("stacks", stacks, name="stacks"),
    path("stacks/<stack:name>", stack, name="stack"),
    path("drift", drift, name="drift"),
]
