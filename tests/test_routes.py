"""Tries every route with every role. A route that is added without a row here fails, as does one with no rule."""

import uuid

import pytest
from django.contrib.auth import SESSION_KEY
from django.http import HttpResponse
from django.test import Client
from django.urls import URLResolver, get_resolver, path, reverse
from django.urls.converters import IntConverter
from rest_framework.views import APIView

from ledger.accounts.models import Role

PEOPLE = set(Role.values)
KNOWN = PEOPLE | {"pipeline"}
ANYBODY = KNOWN | {"stranger"}
OPERATORS = {"operator", "admin"}
RECORDERS = OPERATORS | {"pipeline"}
ADMINS = {"admin"}
AUDITORS = {"auditor", "admin"}

# Who gets past each route's rule, by method.
ALLOWED = {
    "api-runs": {"GET": PEOPLE, "POST": RECORDERS},
    "api-batch": {"POST": RECORDERS},
    "api-imports": {"POST": ADMINS},
    "api-attachments": {"POST": RECORDERS},
    "api-run": {"GET": PEOPLE},
    "api-values": {"GET": PEOPLE, "POST": RECORDERS, "DELETE": ADMINS},
    "api-approvals": {"POST": RECORDERS},
    "api-approvals-batch": {"POST": RECORDERS},
    "api-gate": {"POST": RECORDERS},
    "api-expected-targets": {"POST": RECORDERS},
    "api-pull-request-comments": {"POST": RECORDERS},
    "api-history": {"POST": RECORDERS},
    "api-look-ups": {"POST": RECORDERS},
    "api-whoami": {"GET": KNOWN},
    "api-rules": {"GET": PEOPLE, "PUT": ADMINS},
    "api-rules-preview": {"POST": KNOWN},
    "api-plan": {"GET": PEOPLE},
    "api-awaiting": {"GET": PEOPLE},
    "api-waivers": {"GET": PEOPLE, "POST": OPERATORS},
    "api-state": {"GET": PEOPLE},
    "api-assign-state": {"POST": OPERATORS},
    "api-revoke-waiver": {"POST": OPERATORS},
    "api-break-glass-list": {"GET": PEOPLE, "POST": OPERATORS},
    "api-break-glass": {"GET": PEOPLE},
    "api-authorize": {"POST": OPERATORS},
    "api-close": {"POST": OPERATORS},
    "api-review": {"POST": OPERATORS},
    "api-incidents": {"GET": PEOPLE, "POST": OPERATORS},
    "api-incident": {"GET": PEOPLE},
    "api-incident-events": {"POST": OPERATORS},
    "api-incident-export": {"GET": PEOPLE},
    "api-notes": {"POST": OPERATORS},
    "api-findings": {"GET": PEOPLE},
    "api-resolve": {"POST": OPERATORS},
    "api-resource-history": {"GET": PEOPLE},
    "api-retire": {"POST": OPERATORS},
    "api-undo-stack-change": {"POST": OPERATORS},
    "api-rename": {"POST": OPERATORS},
    "api-investigation": {"GET": PEOPLE},
    "investigate": {"GET": PEOPLE},
    "api-checkpoint": {"GET": ANYBODY},
    "api-key": {"GET": ANYBODY},
    "api-keys": {"GET": ANYBODY},
    "api-consistency": {"GET": ANYBODY},
    "api-entries": {"GET": {"auditor", "admin"}},
    "api-exports": {"GET": AUDITORS, "POST": AUDITORS},
    "api-export": {"GET": AUDITORS},
    "api-export-file": {"GET": AUDITORS},
    "api-repeat-export": {"POST": AUDITORS},
    "api-schema": {"GET": KNOWN},
    "api-docs": {"GET": PEOPLE},
    "api-no-such-route": dict.fromkeys(("GET", "POST", "PUT", "PATCH", "DELETE"), KNOWN),
    "healthz": {"GET": ANYBODY},
    "readyz": {"GET": ANYBODY},
    "metrics": {"GET": ADMINS},
    "client": {"GET": ANYBODY},
    "history": {"GET": PEOPLE},
    "rollouts": {"GET": PEOPLE},
    "rollout": {"GET": PEOPLE},
    "api-rollouts": {"GET": PEOPLE},
    "api-rollout": {"GET": PEOPLE},
    "overview": {"GET": PEOPLE},
    "suggestions": {"GET": PEOPLE},
    "history-csv": {"GET": PEOPLE},
    "run": {"GET": PEOPLE, "POST": OPERATORS},
    "receipt": {"GET": PEOPLE},
    "plan": {"GET": PEOPLE, "POST": OPERATORS},
    "awaiting-count": {"GET": PEOPLE},
    "awaiting": {"GET": PEOPLE, "POST": OPERATORS},
    "outside-changes": {"GET": PEOPLE},
    "outside-change": {"GET": PEOPLE},
    "findings": {"GET": PEOPLE},
    "finding": {"GET": PEOPLE},
    "resolve-finding": {"POST": OPERATORS},
    "waivers": {"GET": PEOPLE},
    "new-waiver": {"GET": OPERATORS, "POST": OPERATORS},
    "waiver": {"GET": PEOPLE},
    "revoke-waiver": {"POST": OPERATORS},
    "break-glass-list": {"GET": PEOPLE},
    "new-break-glass": {"GET": OPERATORS, "POST": OPERATORS},
    "break-glass": {"GET": PEOPLE},
    "authorize-break-glass": {"POST": OPERATORS},
    "close-break-glass": {"POST": OPERATORS},
    "review-break-glass": {"POST": OPERATORS},
    "promotion": {"GET": PEOPLE},
    "retire-stack": {"GET": OPERATORS, "POST": OPERATORS},
    "undo-stack-change": {"GET": OPERATORS, "POST": OPERATORS},
    "rename-stack": {"GET": OPERATORS, "POST": OPERATORS},
    "rules": {"GET": PEOPLE},
    "rules-preview": {"GET": PEOPLE, "POST": PEOPLE},
    "rules-version": {"GET": PEOPLE},
    "incidents": {"GET": PEOPLE},
    "new-incident": {"GET": OPERATORS, "POST": OPERATORS},
    "incident": {"GET": PEOPLE, "POST": OPERATORS},
    "incident-export": {"GET": PEOPLE},
    "mark-suspect": {"GET": OPERATORS, "POST": OPERATORS},
    "integrity": {"GET": PEOPLE},
    "check-now": {"POST": ADMINS},
    "api-redactions": {"GET": {"auditor", "admin"}, "POST": ADMINS},
    "api-redaction": {"GET": {"auditor", "admin"}},
    "api-confirm-redaction": {"POST": ADMINS},
    "api-withdraw-redaction": {"POST": ADMINS},
    "purge-values": {"POST": ADMINS},
    "redactions": {"GET": {"auditor", "admin"}},
    "new-redaction": {"GET": ADMINS, "POST": ADMINS},
    "redaction": {"GET": {"auditor", "admin"}},
    "confirm-redaction": {"POST": ADMINS},
    "withdraw-redaction": {"POST": ADMINS},
    "exports": {"GET": AUDITORS, "POST": AUDITORS},
    "export": {"GET": AUDITORS},
    "export-file": {"GET": AUDITORS},
    "repeat-export": {"POST": AUDITORS},
    "login": {"GET": ANYBODY, "POST": ANYBODY},
    "begin-sign-on": {"GET": ANYBODY},
    "finish-sign-on": {"GET": ANYBODY},
    "logout": {"POST": ANYBODY},
    "first-admin": {},  # by its code, which no role stands in for
    "state": {"GET": PEOPLE, "POST": OPERATORS},
    "stacks": {"GET": PEOPLE},
    "stack": {"GET": PEOPLE},
    "drift": {"GET": PEOPLE},
    "resource": {"GET": PEOPLE},
    "unsent-form": {"GET": PEOPLE},
    "time-zone": {"GET": PEOPLE, "POST": PEOPLE},
    "account": {"GET": PEOPLE, "POST": PEOPLE},
    "own-tokens": {"GET": PEOPLE, "POST": PEOPLE},
    "revoke-own-token": {"POST": PEOPLE},
    "all-tokens": {"GET": ADMINS, "POST": ADMINS},
    "revoke-any-token": {"POST": ADMINS},
    "hook": {"POST": ANYBODY},  # by its sender's secret
    "trust-rules": {"GET": ADMINS, "POST": ADMINS},
    "test-issuer": {"POST": ADMINS},
    "revoke-trust-rule": {"POST": ADMINS},
    "alerts": {"GET": ADMINS, "POST": ADMINS},
    "new-channel": {"GET": ADMINS, "POST": ADMINS},
    "channel": {"GET": ADMINS, "POST": ADMINS},
    "test-channel": {"POST": ADMINS},
    "mute-channel": {"POST": ADMINS},
    "channel-secret": {"POST": ADMINS},
    "revoke-channel": {"POST": ADMINS},
    "revoke-alert-rule": {"POST": ADMINS},
    "send-alert-again": {"POST": ADMINS},
    "senders": {"GET": ADMINS},
    "new-sender": {"GET": ADMINS, "POST": ADMINS},
    "sender": {"GET": ADMINS, "POST": ADMINS},
    "sender-secret": {"POST": ADMINS},
    "test-sender": {"POST": ADMINS},
    "revoke-sender": {"POST": ADMINS},
    "users": {"GET": ADMINS, "POST": ADMINS},
    "user": {"GET": ADMINS},
    "user-role": {"POST": ADMINS},
    "user-active": {"POST": ADMINS},
    "user-password": {"POST": ADMINS},
    "user-aliases": {"POST": ADMINS},
    "user-link": {"POST": ADMINS},
    "user-unlink": {"POST": ADMINS},
    "sign-in-settings": {"GET": ADMINS, "POST": ADMINS},
    "test-provider": {"POST": ADMINS},
    "remove-provider": {"POST": ADMINS},
}

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


def routes(patterns):
    for pattern in patterns:
        yield from routes(pattern.url_patterns) if isinstance(pattern, URLResolver) else [pattern]


def address(route):
    converters = route.pattern.converters.items()
    return reverse(
        route.name,
        kwargs={name: 1 if isinstance(kind, IntConverter) else uuid.UUID(int=1) for name, kind in converters},
    )


def gets_past_the_rule(client, method, url):
    response = client.generic(method, url)
    assert response.status_code < 500, (method, url)
    sent_to_sign_in = response.status_code == 302 and response.url.startswith("/login?next=")
    return not sent_to_sign_in and response.status_code not in (303, 401, 403, 405)  # 303: GET on a button's route


ROUTES = list(routes(get_resolver().url_patterns))


def test_no_row_is_left_over():
    assert sorted(route.name for route in ROUTES) == sorted(ALLOWED)


@pytest.mark.parametrize("role", sorted(ANYBODY))
def test_each_route_lets_in_exactly_its_roles(ledger, role):
    user = ledger.user("somebody", role) if role in PEOPLE else None
    caller = ledger.pipeline().client if role == "pipeline" else Client()

    def client():
        if user and SESSION_KEY not in caller.session:  # at first, and after signing out
            caller.force_login(user)
        return caller

    seen = {
        (route.name, method)
        for route in ROUTES
        for method in METHODS
        if gets_past_the_rule(client(), method, address(route))
    }
    assert seen == {(name, method) for name, rule in ALLOWED.items() for method, roles in rule.items() if role in roles}


@pytest.mark.parametrize("role", sorted(PEOPLE))
def test_a_persons_token_has_their_role_in_the_api_and_opens_no_page(ledger, role):
    client = ledger.person("somebody", role).client
    for route in ROUTES:
        stands_as = role if hasattr(route.callback, "cls") else "stranger"
        for method in METHODS:
            expected = stands_as in ALLOWED[route.name].get(method, ())
            assert gets_past_the_rule(client, method, address(route)) == expected, (route.name, method)


class Forgotten(APIView):
    def get(self, request):
        return HttpResponse("secret")


urlpatterns = [
    path("page", lambda request: HttpResponse("secret")),
    path("api", Forgotten.as_view()),
    *get_resolver().url_patterns,
]


@pytest.mark.urls(__name__)
def test_a_route_with_no_rule_is_refused_even_to_an_admin(ledger):
    admin = ledger.browser("root", "admin")
    assert [admin.get(url).status_code for url in ("/page", "/api")] == [403, 405]
