"""Includes every feature's routes. Each module named here ends with its own `urlpatterns`."""

from django.urls import include, path, re_path

from ledger.api.views import NoSuchRoute

API_V1 = [
    path("", include("ingest.urls")),
    path("", include("ledger.runs.api")),
    path("", include("ledger.values.api")),
    path("", include("ledger.users.api")),
    path("", include("ledger.rules.api")),
    path("", include("ledger.gate.api")),
    path("", include("ledger.pull_requests.api")),
    path("", include("ledger.waivers.api")),
    path("", include("ledger.break_glass.api")),
    path("", include("ledger.incidents.api")),
    path("", include("ledger.findings.api")),
    path("", include("ledger.resources.api")),
    path("", include("ledger.stacks.api")),
    path("", include("ledger.rollouts.api")),
    path("", include("ledger.investigation.api")),
    path("", include("ledger.redaction.api")),
    path("", include("ledger.exports.api")),
    path("", include("ledger.integrity.api")),
]

PAGES = [
    path("", include("ingest.client_download")),
    path("", include("ingest.webhooks.receiver")),
    path("", include("ingest.oidc.views")),
    path("", include("ingest.webhooks.views")),
    path("", include("ledger.runs.history_views")),
    path("", include("ledger.rollouts.views")),
    path("", include("ledger.overview.views")),
    path("", include("ledger.investigation.views")),
    path("", include("ledger.runs.views")),
    path("", include("ledger.values.views")),
    path("", include("ledger.gate.views")),
    path("", include("ledger.outside_changes.views")),
    path("", include("ledger.findings.views")),
    path("", include("ledger.waivers.views")),
    path("", include("ledger.break_glass.views")),
    path("", include("ledger.stacks.views")),
    path("", include("ledger.rules.views")),
    path("", include("ledger.incidents.views")),
    path("", include("ledger.integrity.views")),
    path("", include("ledger.redaction.views")),
    path("", include("ledger.exports.views")),
    path("", include("ledger.users.login")),
    path("", include("ledger.web.unsent_forms")),
    path("", include("ledger.single_sign_on.views")),
    path("", include("ledger.resources.views")),
    path("", include("ledger.users.views")),
    path("", include("ledger.alerts.views")),
]

urlpatterns = [
    path("api/v1/", include(API_V1)),
    path("", include("ledger.monitoring.api")),
    path("", include("ledger.api.schema")),
    re_path(r"^api/", NoSuchRoute.as_view(), name="api-no-such-route"),
    *PAGES,
]

handler400 = "ledger.web.errors.bad_request"
handler403 = "ledger.web.errors.forbidden"
handler404 = "ledger.web.errors.not_found"
handler500 = "ledger.web.errors.server_error"
