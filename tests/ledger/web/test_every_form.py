"""Sends every form twice. The forms are found by following links, and checked against the routes."""

import re
from collections import Counter, deque
from dataclasses import dataclass, field
from datetime import timedelta
from html.parser import HTMLParser
from urllib.parse import urljoin, urlsplit

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import resolve
from django.utils import timezone

from infraledger_server import urls
from ledger.accounts.models import User
from ledger.alerts.models import Alert
from ledger.exports.models import ExportJob
from tests.ledger.conftest import Person
from tests.ledger.single_sign_on.test_views import form as provider_form
from tests.support import records
from tests.support.issuer import Provider
from tests.support.ledger import PASSWORD
from tests.support.senders import Hook
from tests.support.values import OPENED, record_with_values
from tests.test_routes import ALLOWED, routes

# A sender's webhook is no form. tests/ledger/web/test_submissions.py signs in twice, and signing out twice is harmless.
ROUTES = {route.name for route in routes(urls.PAGES) if "POST" in ALLOWED[route.name]} - {"hook", "login", "logout"}
DOWNLOADS = {"client", "history-csv", "receipt", "incident-export", "export-file", "begin-sign-on"}
# These end what other forms need, in this order.
LAST = ("withdraw-redaction", "account", "user-password", "user-active", "retire-stack", "remove-provider")
NEW_PASSWORD = "another long passphrase"
WRITE = re.compile(r'\b(?:INSERT INTO|(?<!FOR )UPDATE|DELETE FROM) "?(\w+)')


@dataclass
class Form:
    url: str
    fields: dict = field(default_factory=dict)
    required: set = field(default_factory=set)
    is_dangerous: bool = False

    @property
    def route(self):
        return resolve(urlsplit(self.url).path).url_name


class Page(HTMLParser):
    """Its links, and each of its forms once for each button."""

    def __init__(self, url, html):
        super().__init__()
        self.url, self.links, self.forms = url, [], []
        self._form, self._buttons, self._open = None, [], None
        self.feed(html)

    def handle_starttag(self, tag, pairs):
        attributes = dict(pairs)
        name, value = attributes.get("name"), attributes.get("value") or ""
        if tag == "a" and attributes.get("href", "").startswith(("/", "?")):
            self.links.append(urljoin(self.url, attributes["href"]).partition("#")[0])
        elif tag == "form" and attributes.get("method") == "post":
            self._form, self._buttons = Form(urljoin(self.url, attributes.get("action", "")).partition("#")[0]), []
        elif self._form and tag == "button":
            self._buttons.append(({name: value} if name else {}, "danger" in attributes.get("class", "")))
        elif self._form and tag == "option" and ("selected" in attributes or not self._form.fields[self._open]):
            self._form.fields[self._open] = value
        elif self._form and name and tag in ("input", "textarea", "select"):
            self._open = name
            is_choice = attributes.get("type") in ("checkbox", "radio")
            if not is_choice or "checked" in attributes or ("required" in attributes and name not in self._form.fields):
                self._form.fields[name] = value or ("on" if is_choice else "")
            if "required" in attributes:
                self._form.required.add(name)

    def handle_data(self, data):
        if self._form and self._open and self.lasttag == "textarea":
            self._form.fields[self._open] += data.strip()

    def handle_endtag(self, tag):
        if tag == "form" and (form := self._form):
            self.forms += [Form(form.url, form.fields | pressed, form.required, red) for pressed, red in self._buttons]
            self._form = self._open = None


def find_forms(client):
    """Opens a few addresses of each route, since a page's forms depend on the state of what it shows."""
    waiting, seen, visits = deque(["/"]), set(), Counter()
    while waiting:
        url = waiting.popleft()
        page = Page(url, client.get(url, follow=True).content.decode())
        yield from page.forms
        for link in page.links:
            route, view = resolve(urlsplit(link).path), (urlsplit(link).path, "state=retired" in link)
            if view not in seen and route.url_name not in DOWNLOADS and visits[route.url_name] < 5:
                seen.add(view)
                visits[route.url_name] += 1
                waiting.append(link)


@pytest.fixture
def typed(ledger, ci, ops, settings):
    """Makes something for each form to act on, and returns what to type in an empty field, and on some routes."""
    settings.INFRALEDGER_PUBLIC_URL = ""
    ledger.rules("[environments.prod]\napprovals = 1\nrecord_values = true\n[environments.dev]\n")
    other, olga = Person(ledger.browser("other", "admin")), ledger.person("olga", "operator")
    dana = ledger.person("dana", "operator")
    tomorrow = (timezone.now() + timedelta(days=1)).isoformat()
    ops.wants("violation")
    ci.record(state={"location": records.sha("bucket"), "lineage": "first"}, policy_results=[records.failure()])
    ci.record(stack="web", state={"location": records.sha("bucket"), "lineage": "first"}, intent="Key hunter2hunter2")
    for stack in ("dns", "mail", "old"):
        plan = {"hash": records.sha(stack), "changes": [records.change()]}
        run = ci.record(stack=stack, phase="plan", plan=plan, actor="alice")["id"]
        ci.gate(stack=stack, plan=plan, actor="alice")
    record_with_values(ci, [OPENED], stack="db")
    ops.hears()
    Alert.objects.update(state=Alert.State.FAILED)
    olga.make("/stacks/retire", {"stack": "old", "reason": "Gone"})
    olga.make(
        "/waivers", {"policy": "other", "environment": "dev", "resource": "*", "reason": "Why", "expires_at": tomorrow}
    )
    olga.make("/incidents", {"title": "Down", "run": run})
    for steps in ((), ("authorize",), ("authorize", "close")):
        request = olga.make("/break-glass", {"environment": "dev", "reason": "Down", "duration": "1h"})
        for step in steps:
            dana.make(f"/break-glass/{request['id']}/{step}")
    other.submit("/redactions/new", text="hunter2hunter2", reason="A key")
    other.submit("/redactions/new", text="Key hunter2", reason="A key")
    other.submit("/exports", **next(form for form in Page("/exports", other.open("/exports").html).forms[1:]).fields)
    ExportJob.objects.update(state="failed")
    Hook("cloudtrail")
    with Provider() as provider:
        other.submit("/settings/sign-in", **provider_form(provider))
        other.submit(f"/settings/users/{User.objects.get(username='dana').id}/link", subject="dana")
        trust = {
            "provider": "github",
            "issuer": provider.url,
            "audience": "ledger",
            "repository_id": "7",
            "ref": "main",
        }
        other.submit("/settings/trust", name="jobs", **trust)
        yield {
            "password": NEW_PASSWORD,
            "again": NEW_PASSWORD,
            "current": PASSWORD,
            "environment": "dev",
            "stack": "dns",
            "run": run,
            "duration": "1h",
            "address": ops.receiver.url,
            "on trust-rules": trust | {"repository_id": "8"},
            "on new-waiver": {"resource": "*", "policy": "no-public-ip", "environment": "prod", "stack": "network"},
            "on new-redaction": {"text": "hunter2hunter"},
            "on rename-stack": {"stack": "mail"},
        }


def test_every_form_does_nothing_the_second_time(ledger, typed):
    client = Client(enforce_csrf_checks=True)
    client.force_login(ledger.user("root", "admin"))
    Person(ledger.browser("vera", "viewer"))
    client.post("/settings/tokens", Page("/", client.get("/settings/tokens").text).forms[-1].fields | {"name": "mine"})
    own_page, sent, refused = f"/settings/users/{User.objects.get(username='root').id}", set(), {}
    forms = [form for form in find_forms(client) if form.route in ROUTES and not form.url.startswith(own_page)]
    forms.sort(key=lambda form: (LAST.index(form.route) if form.route in LAST else -1, form.is_dangerous))
    for number, form in enumerate(forms):
        missing = {name: typed.get(name, f"typed-{number}") for name in form.required if not form.fields.get(name)}
        fields = form.fields | missing | typed.get(f"on {form.route}", {})
        first = client.post(form.url, fields)
        if "_confirmed" in first.text:
            fields = Page(form.url, first.text).forms[-1].fields
            first = client.post(form.url, fields)
        if first.status_code >= 400:
            refused[form.route] = re.findall(r'(?:class="fault"|role="alert")[^>]*>(.*?)<', first.text) or first.text
            continue
        with CaptureQueriesContext(connection) as queries:
            second = client.post(form.url, fields)
        written = {table for query in queries for table in WRITE.findall(query["sql"])}
        assert written <= {"django_session", "ledger_formsubmission"}, form.route
        assert second.status_code == first.status_code, form.route
        assert (second.get("Location"), secrets_in(second)) == (first.get("Location"), secrets_in(first)), form.route
        if form.route == "rules-preview" or not getattr(first, "is_repeatable", False):  # not just a Preview button
            sent.add(form.route)
    assert {route: refused.get(route, "no page showed its form") for route in ROUTES - sent} == {}


def secrets_in(response):
    return re.findall(r"data-shown-once.*?</section>", response.text, re.DOTALL)
