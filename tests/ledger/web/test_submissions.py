"""Forms that are sent again, or after the session has ended."""

import re
from datetime import timedelta
from html import unescape

import pytest
from django.contrib.sessions.models import Session
from django.db.models import F
from django.test import Client
from django.utils import timezone

from ledger.accounts.models import Token, User
from ledger.incidents.models import IncidentRow
from ledger.web.models import FormSubmission, UnsentForm
from ledger.web.submissions import delete_expired_submissions
from ledger.web.unsent_forms import delete_expired_forms
from tests.support.ledger import PASSWORD
from tests.support.pages import MARKUP
from tests.support.tampering import tables_holding

TOKENS, NEW = "/settings/tokens", "/incidents/new"
TOKEN = {"name": "laptop", "environment": "*", "stack": "*"}


class Browser(Client):
    def __init__(self):
        super().__init__(enforce_csrf_checks=True, headers={"Origin": "http://testserver"})

    def load(self, url, **typed):
        return hidden_fields(self.get(url)) | typed

    def sign_in(self, name, url="/login"):
        return self.post("/login", self.load(url, username=name, password=PASSWORD), follow=True)


def hidden_fields(page):
    found = re.findall(r'<input type="hidden" name="(.*?)" value="(.*?)"', page.text.partition("<main")[2], re.DOTALL)
    return {name: unescape(value) for name, value in found}


def secret_in(page):
    return re.search('id="secret".*?<code>(.*?)<', page.text)[1]


def age_submissions(**age):
    FormSubmission.objects.update(created_at=F("created_at") - timedelta(**age))


@pytest.fixture
def olga(ledger):
    ledger.user("olga", "operator")
    browser = Browser()
    browser.sign_in("olga")
    return browser


def test_a_secret_is_shown_again_only_to_its_browser_and_only_briefly(olga):
    form = olga.load(TOKENS, **TOKEN)
    secret = secret_in(olga.post(TOKENS, form))
    again = olga.post(TOKENS, form)
    assert (secret_in(again), "no-store" in again["Cache-Control"]) == (secret, True)
    assert tables_holding(secret) == set()
    assert not [row for row in FormSubmission.objects.all() if secret.encode() in bytes(row.encrypted_response)]

    elsewhere = Browser()
    elsewhere.sign_in("olga")
    copied = elsewhere.load(TOKENS, **TOKEN, _form_id=form["csrfmiddlewaretoken"])
    age_submissions(minutes=5)
    answers = [elsewhere.post(TOKENS, copied, follow=True)]
    age_submissions(minutes=6)
    answers.append(olga.post(TOKENS, form, follow=True))
    assert [(secret in page.text, "already sent" in page.text) for page in answers] == [(False, True)] * 2
    assert Token.objects.count() == 1

    delete_expired_submissions(timezone.now())
    assert set(FormSubmission.objects.values_list("encrypted_response", flat=True)) == {None}
    delete_expired_submissions(timezone.now() + timedelta(days=31))
    assert not FormSubmission.objects.exists()


def test_the_same_words_on_a_new_page_or_other_words_on_the_same_page_are_a_new_form(olga):
    form = olga.load(NEW, title="Down")
    for fields in (form, form, form | {"title": "Slow"}, olga.load(NEW, title="Down")):
        assert olga.post(NEW, fields).status_code == 302
    assert sorted(IncidentRow.objects.values_list("title", flat=True)) == ["Down", "Down", "Slow"]


def test_a_form_that_was_refused_or_only_previews_runs_again(ledger, olga):
    form = olga.load("/promotion/retire", stack="dns", reason="Gone")
    assert olga.post("/promotion/retire", form).status_code == 400
    ledger.pipeline().record(stack="dns")
    assert olga.post("/promotion/retire", form).status_code == 302
    preview = olga.load("/rules/preview", text="[environments.prod]\napprovals = 1")
    assert all(olga.post("/rules/preview", preview).context["preview"] for _ in range(2))


def test_after_a_server_error_a_repeat_asks_first(olga, monkeypatch):
    form, olga.raise_request_exception = olga.load(NEW, title="Down"), False
    with monkeypatch.context() as patch:
        patch.setattr("ledger.incidents.views._redirect_to_incident", lambda *_: 1 / 0)
        assert olga.post(NEW, form).status_code == 500
    asked = olga.post(NEW, form)
    assert (asked.status_code, "may have taken effect" in asked.text, IncidentRow.objects.count()) == (409, True, 1)
    assert (olga.post(NEW, hidden_fields(asked)).status_code, IncidentRow.objects.count()) == (302, 2)


def test_signing_in_twice_gives_the_second_request_the_session(ledger):
    ledger.user("olga", "operator")
    first, second = Browser(), Browser()
    form = first.load("/login", username="olga", password=PASSWORD)
    second.cookies.load({name: cookie.value for name, cookie in first.cookies.items()})
    for browser in (first, second):
        assert "Sign out" in browser.post("/login", form, follow=True).text
    assert Session.objects.count() == 1


def test_a_form_outlasts_its_session_for_the_same_person_only(ledger, olga):
    ledger.user("dana", "operator")
    form = olga.load(NEW, title="Down", text=f"{MARKUP}\r\nat length")
    Session.objects.all().delete()
    login = olga.post(NEW, form)["Location"]
    assert tables_holding("at length") == set()
    assert Browser().sign_in("dana", login).status_code == 404
    offered = olga.sign_in("olga", login)
    assert ("at length" in offered.text, MARKUP in offered.text, IncidentRow.objects.count()) == (True, False, 0)
    for _ in range(2):
        shown = olga.post(NEW, olga.load(offered.request["PATH_INFO"]), follow=True)
    assert ("at length" in shown.text, IncidentRow.objects.count()) == (True, 1)
    delete_expired_forms(timezone.now() + timedelta(days=1))
    assert not UnsentForm.objects.exists()


def test_nothing_is_stored_for_a_stranger(ledger):
    stranger = Browser()
    assert stranger.post(NEW, stranger.load("/login", title="Down"))["Location"] == f"/login?next={NEW}"
    assert not UnsentForm.objects.exists()


def test_a_form_from_before_a_sign_in_is_offered_again_unless_another_site_sent_it(olga):
    form = olga.load("/settings", current=PASSWORD, password="a new passphrase", again="a new passphrase")
    olga.sign_in("olga")
    assert "Send it" not in olga.post("/settings", form, headers={"Origin": "http://elsewhere.test"}).text
    offered = olga.post("/settings", form)
    assert "passphrase" not in re.sub("<[^>]*>", "", offered.text)
    assert "password is changed" in olga.post("/settings", hidden_fields(offered), follow=True).text


def test_a_buttons_address_opens_the_page_that_has_it(admin):
    page = f"/settings/users/{User.objects.get().id}"
    assert admin.client.get(f"{page}/role")["Location"] == page
    assert admin.client.get(f"{TOKENS}/{User.objects.get().id}/revoke")["Location"] == TOKENS
    refused = admin.client.post("/overview")
    assert (refused.status_code, refused["Allow"], "does not take a POST" in refused.text) == (405, "GET, HEAD", True)


def test_deactivating_asks_first(ledger, admin):
    ledger.person("vera", "viewer")
    vera = User.objects.filter(username="vera")
    asked = admin.submit(url := f"/settings/users/{vera.get().id}/active", active="False")
    assert ("Deactivate vera?" in asked.text, "1 token is revoked" in asked.text) == (True, True)
    assert vera.get().is_active
    admin.submit(url, **hidden_fields(asked.response))
    assert not vera.get().is_active
