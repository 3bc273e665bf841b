"""The page of OIDC trust rules."""

from uuid import UUID

from django import forms
from django.contrib import messages
from django.db.models import F
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path
from django.views.decorators.http import require_POST

from infraledger.records.administration import TrustConditions, TrustProvider
from infraledger.records.json_documents import JsonObject
from infraledger.records.quantities import pluralize
from ingest.oidc.claims import ISSUERS, parse_claim_globs, parse_event_names, require_explicit_ref
from ingest.oidc.jwks import IssuerUnavailableError, fetch_keys
from ledger.accounts.errors import NotFoundError
from ledger.accounts.permissions import Permission, requires
from ledger.senders.actions import create_trust_rule, revoke_trust_rule
from ledger.senders.models import Issuer, TrustRule
from ledger.web.forms import (
    RecordForm,
    errors_shown_in,
    form_methods,
    form_status,
    name_field,
    post_data,
    textarea_field,
)
from ledger.web.rendering import current_principal, public_url, render_page

_PROVIDERS = {
    TrustProvider.GITHUB: "GitHub Actions",
    TrustProvider.GITLAB: "GitLab CI",
    TrustProvider.OTHER: "Another issuer",
}


class TrustForm(RecordForm[TrustConditions]):
    kind = TrustConditions
    name = name_field("Name", "Entries name the rule that let their sender in.")
    provider = forms.ChoiceField(label="CI system", choices=list(_PROVIDERS.items()))
    issuer = name_field("Issuer", "Leave it empty for github.com and gitlab.com.", required=False)
    audience = name_field("Audience", "The client asks for the address in INFRALEDGER_URL.")
    repository_id = name_field(
        "Repository id", "GitHub: gh api repos/OWNER/NAME --jq .id. GitLab: the project's id.", required=False
    )
    owner_id = name_field("Owner id", "The organisation's or group's, for all of its repositories.", required=False)
    ref = name_field("Ref", "A branch, or a glob such as refs/tags/v*. * means any.", required=False)
    pull_requests = forms.BooleanField(
        label="Let the jobs of pull requests record plans",
        help_text="Also those of merge queues, and GitLab's child pipelines.",
        required=False,
    )
    pull_request_applies = forms.BooleanField(
        label="Let them record applies and approvals too",
        help_text="Whoever can open one decides what its job does, so keep such a rule's scope narrow.",
        required=False,
    )
    events = name_field(
        "Events that outsiders can start",
        "Such as issue_comment, workflow_run. Their jobs are refused unless named here.",
        required=False,
    )
    job_environment = name_field("Job's environment", "A glob. The job must name such an environment.", required=False)
    claims = textarea_field("Other claims", "One to a line, as NAME=GLOB. Another issuer needs one.", required=False)
    environments = name_field(
        "Environments", "Names or globs, with commas between them. Empty means all.", required=False
    )
    stacks = name_field("Stacks", "Names or globs, with commas between them. Empty means all.", required=False)

    def document(self) -> JsonObject:
        typed = self.cleaned_data
        issuer = typed.get("issuer") or ISSUERS.get(typed.get("provider", ""))
        claims = parse_claim_globs(typed.get("claims", "").splitlines())
        document = {**typed, "issuer": issuer, "claims": claims, "events": parse_event_names([typed.get("events", "")])}
        require_explicit_ref(document)
        return document


@requires(Permission.ADMINISTER)
@form_methods
def trust_rules(request: HttpRequest) -> HttpResponse:
    form = TrustForm(post_data(request), initial={"audience": public_url(request)})
    if form.is_valid():
        with errors_shown_in(form):
            made = create_trust_rule(current_principal(request), form.record)
            messages.success(request, f"Jobs that meet “{made.name}” need no token from now on.")
            return redirect("trust-rules")
    context = {
        "form": form,
        "rules": TrustRule.objects.order_by(F("revoked_at").desc(nulls_first=True), "name", "id"),
        "issuers": Issuer.objects.filter(rules__revoked_at=None).distinct().order_by("url"),
        "address": public_url(request),
    }
    return render_page(request, "senders/trust/page.html", context, form_status(form))


@requires(Permission.ADMINISTER)
@require_POST
def revoke(request: HttpRequest, id: UUID) -> HttpResponse:
    if (rule := TrustRule.objects.filter(id=id).first()) is None:
        raise NotFoundError("There is no such trust rule.")
    revoke_trust_rule(current_principal(request), rule)
    messages.success(request, f"The trust rule “{rule.name}” is revoked.")
    return redirect("trust-rules")


@requires(Permission.ADMINISTER)
@require_POST
def try_issuer(request: HttpRequest) -> HttpResponse:
    issuer = next((known for known in Issuer.objects.all() if known.url == request.POST.get("issuer")), None)
    if issuer is None:
        raise NotFoundError("No trust rule names that issuer.")
    try:
        fetch_keys(issuer)
        messages.success(request, f"{issuer.url} answered, with {pluralize(len(issuer.keys), 'key')}.")
    except IssuerUnavailableError as error:
        messages.warning(request, str(error))
    return redirect("trust-rules")


urlpatterns = [
    path("settings/trust", trust_rules, name="trust-rules"),
    path("settings/trust/test", try_issuer, name="test-issuer"),
    path("settings/trust/<uuid:id>/revoke", revoke, name="revoke-trust-rule"),
]
