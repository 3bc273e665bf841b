"""/healthz and /readyz for load balancers, and /metrics for Prometheus. No query here grows with the log."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.conf import settings
from django.contrib.auth.models import AnonymousUser
from django.db.models import Count, Min
from django.db.models.functions import Now
from django.http import HttpResponse
from django.urls import path
from django.utils.crypto import constant_time_compare
from drf_spectacular.utils import extend_schema
from prometheus_client import REGISTRY, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from rest_framework.authentication import BaseAuthentication
from rest_framework.request import Request
from rest_framework.response import Response

from infraledger.records.entries import EntrySource, SenderContext
from ledger.accounts.permissions import Permission
from ledger.accounts.principals import Principal
from ledger.api.authentication import BearerTokenAuthentication, bearer_token
from ledger.api.views import ApiView
from ledger.integrity.models import IntegrityCheck
from ledger.log.errors import OUTAGE_ERRORS
from ledger.monitoring.readiness import require_ready
from ledger.outbox.models import OutboxJob
from ledger.projections.cursor import position
from ledger.senders.models import Sender

_SCRAPER = Principal("scraper", EntrySource.SERVER, SenderContext("scraper"), frozenset({Permission.MONITOR}))


@extend_schema(exclude=True)
class LivenessView(ApiView):
    """The process answers. Needs no database."""

    permissions = {"GET": Permission.PUBLIC}

    def get(self, request: Request) -> Response:
        return Response({"status": "alive"})


@extend_schema(exclude=True)
class ReadinessView(ApiView):
    """This server can take entries. Otherwise a 503 says why not."""

    permissions = {"GET": Permission.PUBLIC}

    def get(self, request: Request) -> Response:
        require_ready()
        return Response({"status": "ready"})


@dataclass(frozen=True)
class GaugeValues:
    entries: int
    unprojected: int
    pending_jobs: int
    oldest_job_age: timedelta
    checked_at: datetime | None
    is_sound: bool
    deliveries: Mapping[str, datetime | None]  # each sender's last
    errors: Mapping[str, datetime | None]


def read_gauge_values() -> GaugeValues:
    pending = OutboxJob.objects.filter(done_at=None).aggregate(rows=Count("*"), age=Now() - Min("created_at"))
    check = IntegrityCheck.objects.exclude(finished_at=None).order_by("pk").last()
    senders = Sender.objects.filter(revoked_at=None).values_list("name", "last_delivery_at", "last_error_at")
    log = position()
    return GaugeValues(
        entries=log.size,
        unprojected=log.size - log.projected,
        pending_jobs=pending["rows"],
        oldest_job_age=pending["age"] or timedelta(),
        checked_at=check.finished_at if check else None,
        is_sound=check is not None and not check.problem,
        deliveries={name: at for name, at, _ in senders},
        errors={name: at for name, _, at in senders},
    )


class MetricsTokenAuthentication(BearerTokenAuthentication):
    """Known from the settings, so that the metrics can still be read while the database is away."""

    def authenticate(self, request: Request) -> tuple[AnonymousUser, Principal] | None:
        secret: str = settings.INFRALEDGER_METRICS_TOKEN
        matches = secret and constant_time_compare(bearer_token(request) or "", secret)
        return (AnonymousUser(), _SCRAPER) if matches else None


@extend_schema(exclude=True)
class MetricsView(ApiView):
    permissions = {"GET": Permission.MONITOR}

    def get_authenticators(self) -> list[BaseAuthentication]:
        return [MetricsTokenAuthentication(), *super().get_authenticators()]

    def get(self, request: Request) -> HttpResponse:
        text = generate_latest(_counters()) + generate_latest(_GaugeCollector())
        return HttpResponse(text, content_type="text/plain; version=0.0.4; charset=utf-8")


def _counters() -> Collector:
    """Under `serve` each process counts in a file of its own, which outlives it."""
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return REGISTRY
    registry = CollectorRegistry()
    MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return registry


class _GaugeCollector(Collector):
    def collect(self) -> Iterator[GaugeMetricFamily]:
        try:
            state = read_gauge_values()
        except OUTAGE_ERRORS:
            state = None
        yield _gauge("database_up", "1 if the database answered this scrape.", state is not None)
        if state:
            yield from _gauges(state)


def _gauges(state: GaugeValues) -> Iterator[GaugeMetricFamily]:
    yield _gauge("log_entries", "The size of the log.", state.entries)
    yield _gauge("unprojected_entries", "Entries that lists and search do not show yet.", state.unprojected)
    yield _gauge("outbox_rows", "Background work that is pending.", state.pending_jobs)
    yield _gauge("outbox_oldest_seconds", "The age of the oldest of it.", state.oldest_job_age.total_seconds())
    yield _gauge("integrity_check_timestamp_seconds", "When the last check ended, or 0.", _epoch(state.checked_at))
    if state.checked_at:
        yield _gauge("integrity_check_sound", "1 if it found nothing wrong.", state.is_sound)
    for event, times in (("delivery", state.deliveries), ("error", state.errors)):
        name = f"infraledger_sender_last_{event}_timestamp_seconds"
        family = GaugeMetricFamily(name, f"Each sender's last {event}, or 0.", labels=["sender"])
        for sender, at in times.items():
            family.add_metric([sender], _epoch(at))
        yield family


def _gauge(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"infraledger_{name}", meaning, value)


def _epoch(at: datetime | None) -> float:
    return at.timestamp() if at else 0


urlpatterns = [
    path("healthz", LivenessView.as_view(), name="healthz"),
    path("readyz", ReadinessView.as_view(), name="readyz"),
    path("metrics", MetricsView.as_view(), name="metrics"),
]
