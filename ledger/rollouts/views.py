"""The list of rollouts, and one rollout's page."""

from collections.abc import Sequence
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.utils import timezone
from django.views.decorators.http import require_safe

from infraledger.engine.cases import build_case
from infraledger.query.grammar import QueryError
from infraledger.records.values import ValueChange
from infraledger.reports.rollout_runs import GATE
from infraledger.reports.rollout_states import TargetState
from ledger.accounts.permissions import Permission, requires
from ledger.accounts.principals import Principal
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.rollouts.changes import ChangeGroup, rollout_changes
from ledger.rollouts.grid import grid_rows, ordered_environments, progress_by_environment
from ledger.rollouts.queries import RolloutHeading, RolloutView, get_rollout, headings_of
from ledger.rollouts.search import search_rollouts
from ledger.rollouts.story import rollout_story
from ledger.runs.filter_links import HistoryFilters
from ledger.runs.history_views import first_run_page
from ledger.runs.models import RunRow
from ledger.runs.typed_queries import read_query
from ledger.values.diffs import diffs_of_runs
from ledger.web.rendering import current_principal, numbered_page, render_page

PAGE_SIZE = 25
_STACKS_PER_PAGE, _ODD_PER_PAGE, _CHANGES_PER_PAGE, _EVENTS_PER_PAGE = 50, 10, 20, 50
_LIST_COLUMNS = 3  # as in rollouts.css
_MAX_COLUMNS = 5  # with more environments than this, each stack lists its own


@requires(Permission.READ)
@require_safe
def rollouts(request: HttpRequest) -> HttpResponse:
    reader, query, cursor = current_principal(request), request.GET.get("q", ""), request.GET.get("cursor")
    try:
        read = read_query(query, reader)
    except QueryError as error:
        return render_page(request, "rollouts/list.html", {"query": query, "error": error}, 400)
    found = search_rollouts(reader, read.query, cursor, PAGE_SIZE, timezone.now())
    if not found.rows and not RunRow.objects.exists():
        return first_run_page(request)
    environments = ordered_environments(view for view, _ in found.rows)
    is_aligned = len(environments) <= _LIST_COLUMNS
    context = {
        "query": query,
        "read": read,
        "filters": HistoryFilters(read.terms),
        "found": found,
        "rows": [
            (view, heading, progress_by_environment(view, environments, aligned=is_aligned))
            for view, heading in found.rows
        ],
        "is_later_page": bool(cursor),
    }
    return render_page(request, "rollouts/list.html", context)


@requires(Permission.READ)
@require_safe
def rollout(request: HttpRequest, id: UUID) -> HttpResponse:
    reader = current_principal(request)
    view = get_rollout(reader, str(id), timezone.now())
    heading, environments = headings_of(reader, [view])[view.id], ordered_environments([view])
    state = next((state for state, _ in view.counts if state == request.GET.get("state")), "")
    position = {name: position for position, name in enumerate(environments)}
    changes = rollout_changes(
        sorted(view.targets, key=lambda one: (one.target.stack, position[one.target.environment]))
    )
    # Paged apart, so that many odd changes do not push the common ones out of sight.
    odd = numbered_page(request, [group for group in changes.groups if group.is_odd], "changes", _ODD_PER_PAGE)
    usual = numbered_page(request, [group for group in changes.groups if not group.is_odd], "usual", _CHANGES_PER_PAGE)
    groups = _with_values(reader, [*odd.rows, *usual.rows])
    context = {
        "view": view,
        "heading": heading,
        "filters": _runs_of(heading),
        **_description(view, heading),
        "environments": progress_by_environment(view, environments),
        "columns": environments if len(environments) <= _MAX_COLUMNS else None,
        "state": state,
        "awaits_approval": TargetState.AWAITING_APPROVAL in dict(view.counts),
        "grid": numbered_page(request, grid_rows(view, environments, state), "stacks", _STACKS_PER_PAGE),
        "changes": changes,
        "change_lists": [(odd, groups[: len(odd.rows)]), (usual, groups[len(odd.rows) :])],
        "story": numbered_page(request, rollout_story(reader, view, heading), "story", _EVENTS_PER_PAGE),
    }
    return render_page(request, "rollouts/page.html", context)


def _description(view: RolloutView, heading: RolloutHeading) -> dict[str, object]:
    """The pull request's description and the tickets' links, from the evidence of the last run."""
    store = DatabaseEntryStore()
    for run in store.runs([run.id for run in view.runs if run.phase != GATE][-1:]):
        case = build_case(store, run)
        own = [pull_request for pull_request in case.evidence.pull_requests if pull_request.number == heading.number]
        urls = {ticket.name: ticket.url for ticket in case.tickets}
        names = filter(None, heading.ticket.split(", "))
        return {"description": own and own[0].description, "tickets": [(name, urls.get(name, name)) for name in names]}
    return {}


def _runs_of(heading: RolloutHeading) -> HistoryFilters:
    filters = HistoryFilters().narrowed("repo", heading.repository) if heading.repository else HistoryFilters()
    return filters.narrowed(*(("commit", heading.commit) if heading.number is None else ("pr", str(heading.number))))


def _with_values(reader: Principal, groups: Sequence[ChangeGroup]) -> list[tuple[ChangeGroup, list[ValueChange]]]:
    addresses: dict[UUID, set[str]] = {}
    for group in groups:
        addresses.setdefault(UUID(group.example.run.id), set()).add(group.address)
    diffs = diffs_of_runs(reader, addresses) if addresses else {}
    return [(group, diffs[UUID(group.example.run.id)].of(group.address)) for group in groups]


urlpatterns = [
    path("rollouts", rollouts, name="rollouts"),
    path("rollouts/<uuid:id>", rollout, name="rollout"),
]
