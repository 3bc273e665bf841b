"""A resource's history, or the addresses that a search for one could mean."""

from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.utils import timezone
from django.views.decorators.http import require_safe

from infraledger.engine.index_keys import Target
from infraledger.records.errors import InvalidValueError
from infraledger.records.typed_times import parse_typed_time
from ledger.accounts.permissions import Permission, requires
from ledger.accounts.principals import Principal
from ledger.db.paging import keyset_page
from ledger.outside_changes.queries import sessions_matched_to
from ledger.resources.addresses import MAX_MATCHES, AddressHistory, address_by_id, address_history, addresses_like
from ledger.resources.queries import ResourceTargets, authorship, resource_events, runs_of_resource, targets_of_resource
from ledger.resources.value_history import MAX_RUNS, value_history, values_of_events
from ledger.runs.filter_links import HistoryFilters
from ledger.web.rendering import current_principal, render_page

PAGE_SIZE = 50
_MAX_SESSIONS = 10


@requires(Permission.READ)
@require_safe
def resource(request: HttpRequest) -> HttpResponse:
    asked = {name: request.GET.get(name, "").strip() for name in ("address", "stack", "environment")}
    asked["address"] = asked["address"] or address_by_id(request.GET.get("id", ""))
    history = address_history(current_principal(request), **asked)
    counted = targets_of_resource(history)
    if targets := counted.counts:
        reader = current_principal(request)
        context = _history_context(reader, history, targets, request.GET.get("cursor"))
        context["is_capped"] = counted.is_capped
        if len(targets) == 1 and (not counted.is_capped or (asked["stack"] and asked["environment"])):
            context |= {"authorship": authorship(history), **_values_context(request, history)}
        return render_page(
            request,
            "resources/page.html",
            asked | context | _outside_changes_context(reader, history, counted, asked),
            400 if "at_error" in context else 200,
        )
    found = addresses_like(history.address, history.within) if history.address else []
    offered = {"offered": found[:MAX_MATCHES], "has_more": len(found) > MAX_MATCHES}
    narrowed = Target(asked["stack"], asked["environment"])
    return render_page(request, "resources/search.html", {**asked, **offered, "narrowed": narrowed})


def _history_context(
    reader: Principal, history: AddressHistory, targets: dict[Target, int], cursor: str | None
) -> dict[str, object]:
    found = keyset_page(runs_of_resource(history), cursor, PAGE_SIZE)
    periods = (period for target in targets for period in history.periods.get(target, ()))
    return {
        "filters": HistoryFilters(),
        "found": found,
        "events": values_of_events(reader, resource_events(history, found.rows)),
        "is_later_page": bool(cursor),
        "targets": list(targets.items()),
        "run_count": sum(targets.values()),
        "addresses": list(dict.fromkeys(period.address for period in periods)),
        "former_holders": [(target, holder) for target, holder in history.displaced.items() if target in targets],
    }


def _values_context(request: HttpRequest, history: AddressHistory) -> dict[str, object]:
    """`at` is the moment, and `attribute` names one whose changes are listed."""
    typed, attribute = request.GET.get("at", "").strip(), request.GET.get("attribute", "")
    try:
        at = parse_typed_time(typed or "now", timezone.now(), timezone.get_current_timezone()).at
    except InvalidValueError as error:
        return {"shows_values": True, "typed_at": typed, "at_error": str(error)}
    found = value_history(current_principal(request), history, at)
    return {
        "shows_values": found.has_values or bool(typed),
        "typed_at": typed,
        "at": at,
        "value_history": found,
        "known_values": found.latest_values(),
        "max_value_runs": MAX_RUNS,
        "attribute": attribute,
        "attribute_changes": found.of_attribute(attribute),
    }


def _outside_changes_context(
    reader: Principal, history: AddressHistory, counted: ResourceTargets, asked: dict[str, str]
) -> dict[str, object]:
    moved_in = history.periods if counted.is_capped else counted.counts
    former = (period.address for target in moved_in for period in history.periods.get(target, ()))
    stacks, environments = zip(*counted.counts, strict=True)
    places = {"stack": stacks, "environment": environments}
    known = {f"{name}__in": names for name, names in places.items() if asked[name] or not counted.is_capped}
    tied = sessions_matched_to(reader, address__in={history.address, *former}, **known)
    return {"outside": list(tied[:_MAX_SESSIONS])}


urlpatterns = [
    path("resources", resource, name="resource"),
]
