from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.utils import timezone
from django.views.decorators.http import require_safe

from infraledger.query.grammar import QueryError
from ledger.accounts.permissions import Permission, requires
from ledger.overview.charts import METRICS, build_chart
from ledger.overview.queries import RECENT_FAILURES, needs_attention, statistics_by_period
from ledger.runs.filter_links import HistoryFilters
from ledger.runs.typed_queries import read_query
from ledger.web.rendering import current_principal, render_page

# Each period's label, days per bar, and number of bars.
PERIODS = {"30d": ("30 days", 1, 30), "13w": ("13 weeks", 7, 13), "52w": ("52 weeks", 7, 52)}


@requires(Permission.READ)
@require_safe
def overview(request: HttpRequest) -> HttpResponse:
    now, zone, text = timezone.now(), timezone.get_current_timezone(), request.GET.get("q", "")
    period = next((name for name in PERIODS if name == request.GET.get("period")), "30d")
    _, days_each, count = PERIODS[period]
    context: dict[str, object] = {
        "attention": needs_attention(current_principal(request), now),
        "failures_url": HistoryFilters.of(RECENT_FAILURES).url,
        "query": text,
        "period": period,
        "periods": {key: name for key, (name, *_) in PERIODS.items()},
        "bar_is": "day" if days_each == 1 else "week",
    }
    try:
        read = read_query(text, current_principal(request), now)
        buckets = statistics_by_period(
            current_principal(request), read.query, now, zone, days_each=days_each, count=count
        )
    except QueryError as error:
        return render_page(request, "overview/page.html", context | {"error": error}, 400)
    context["read"] = read
    charts = [build_chart(metric, buckets, read.text) for metric in METRICS]
    return render_page(
        request, "overview/page.html", context | {"charts": charts, "first": buckets[0].first, "last": buckets[-1].last}
    )


urlpatterns = [
    path("overview", overview, name="overview"),
]
