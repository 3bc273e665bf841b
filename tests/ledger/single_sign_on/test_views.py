import html
import json

import jwt
import pytest
from django.core.cache import cache
from django.test import Client

from infraledger.audit.reports.administration import AdministrationReport
from infraledger.records.exports import ExportParameters
from ledger.accounts.models import SignInProvider as StoredProvider
from ledger.accounts.models import User
from ledger.accounts.principals import SERVER
from ledger.log.entries import entries_from
from ledger.single_sign_on.actions import allow_passwords, link_identity
from ledger.users.actions import first_admin_path, set_active, set_password
from ledger.users.queries import aliases_of
from ledger.users.tokens import create_token
from tests.support.issuer import Provider, private_key
from tests.support.ledger import PASSWORD, Caller
from tests.support.pages import MARKUP, fault_beside
from tests.support.records import plan, pull_request
from tests.support.tampering import tables_holding

PAGE = "/settings/sign-in"


def form(provider, **changes):
    return {
        "name": "Acme",
        "issuer": provider.url,
        "client_id": provider.CLIENT,
        "client_secret": provider.SECRET,
        "scopes": "openid profile",
        "name_claim": "preferred_username",
        "groups_claim": "groups",
        "admin_groups": "owners",
        "operator_groups": " platform \r\n\r\nCN=Ops, OU=Acme\r\n",
        "viewer_groups": "staff",
        "passwords": "True",
    } | changes


@pytest.fixture
def provider(admin):
    cache.clear()
    with Provider() as running:
        assert admin.submit(PAGE, **form(running)).status == 200
        yield running


def way_back(provider, browser, destination="/stacks"):
    return provider.authorize(browser.get("/login/provider", {"next": destination})["Location"])


def sign_on(provider, **claims):
    """Gives a browser that is signed in."""
    provider.person |= claims
    browser = Client()
    response = browser.get(way_back(provider, browser))
    assert response.get("Location") == "/stacks", response.content.decode()
    return browser


def refusal(provider, **claims):
    provider.person |= claims
    browser = Client()
    response = browser.get(way_back(provider, browser))
    assert (response.status_code, browser.get("/").status_code) == (403, 302)
    return html.unescape(response.content.decode())


def events(name):
    records = [json.loads(entry.body)["record"] for entry in entries_from(1)]
    return [(record["event"], record["role"]) for record in records if record.get("name") == name]


def user(name):
    return User.objects.get(username=name)


def test_first_sign_in_makes_an_account_and_later_ones_follow_the_groups(provider):
    assert sign_on(provider).get("/api/v1/whoami").json()["role"] == "operator"
    sign_on(provider, groups=["CN=Ops, OU=Acme"])
    browser = sign_on(provider, groups=["staff", "owners"], preferred_username="renamed")
    assert browser.get("/api/v1/whoami").json()["name"] == "alice"
    assert events("alice") == [("created", "operator"), ("linked", "operator"), ("role_changed", "admin")]


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        ({"nonce": "another"}, "nonce"),
        ({"nonce": None}, "nonce"),
        ({"aud": "another"}, "aud"),
        ({"aud": ["ledger", "another"]}, "azp"),
        ({"iss": "https://other.example"}, "iss"),
        ({"exp": 1}, "expired"),
        ({"sub": None}, "sub"),
        ({"groups": None, "_claim_names": {"groups": "src1"}}, "too many"),
    ],
)
def test_token_with_a_wrong_claim_is_refused_and_the_admin_sees_why(provider, admin, claims, cause):
    refusal(provider, **claims)
    assert cause in admin.open(PAGE).part("provider").partition("Last error")[2]
    assert User.objects.count() == 1


@pytest.mark.parametrize(
    "sign",
    [
        lambda claims: jwt.encode(claims, None, "none", {"kid": "first"}),
        lambda claims: jwt.encode(claims, Provider.SECRET * 2, "HS256", {"kid": "first"}),
        lambda claims: jwt.encode(claims, private_key("second"), "RS256", {"kid": "first"}),
        lambda claims: "no token",
        lambda claims: None,
    ],
    ids=["none", "hmac", "another key", "garbage", "null"],
)
def test_token_that_the_provider_did_not_sign_is_refused(provider, sign):
    provider.sign = sign
    assert "provider" in refusal(provider)
    assert User.objects.count() == 1


def test_way_back_works_once_and_only_in_the_browser_that_set_out(provider, client):
    url = way_back(provider, client)
    assert [Client().get(url).status_code, client.get(url + "x").status_code] == [400, 400]
    assert [client.get(url).status_code, client.get(url).status_code] == [302, 400]
    assert StoredProvider.objects.get().last_error == ""


def test_code_from_another_sign_in_fails_the_proof_key(provider, client):
    theirs, mine = way_back(provider, Client()), way_back(provider, client)
    assert b"invalid_grant" in client.get(f"{theirs.partition('&')[0]}&{mine.partition('&')[2]}").content


def test_providers_own_refusal_is_shown_as_text(provider, client):
    response = client.get(f"{way_back(provider, client)}&error=access_denied&error_description={MARKUP}%00")
    assert (response.status_code, html.escape(MARKUP) in response.content.decode()) == (403, True)


@pytest.mark.parametrize(
    "elsewhere", ["https://other.example/", "//other.example", "/\\other.example", "/\t/a.example"]
)
def test_next_leads_nowhere_but_this_site(provider, client, elsewhere):
    assert client.get(way_back(provider, client, elsewhere))["Location"] == "/rollouts"


def test_somebody_in_no_group_is_told_so_and_gets_no_account(provider):
    assert "Their groups are: “sales”" in refusal(provider, groups=["sales"])
    assert "sent no claim" in refusal(provider, groups=None)
    assert User.objects.count() == 1


def test_losing_the_groups_ends_sessions_and_tokens_and_regaining_one_brings_neither_back(provider):
    browser, laptop = sign_on(provider), Caller(create_token(SERVER, "laptop", user("alice")).secret)
    refusal(provider, groups=[])
    assert laptop.get("/whoami").status_code == 401
    sign_on(provider, groups="staff")
    assert (browser.get("/").status_code, laptop.get("/whoami").status_code) == (302, 401)
    assert events("alice")[2:] == [("deactivated", "operator"), ("role_changed", "viewer"), ("reactivated", "viewer")]


def test_no_group_undoes_an_admins_deactivation(provider):
    sign_on(provider)
    refusal(provider, groups=[])
    set_active(SERVER, user("alice"), False)
    refusal(provider, groups=[])
    assert "is deactivated" in refusal(provider, groups=["owners"])


@pytest.mark.parametrize("name", ["root", "ROOT", "ｒoot", "server", "Carol", "dan", "dan-gh", "erin", "fay"])
def test_provider_cannot_claim_an_accounts_name_or_one_in_the_rules(ledger, provider, name):
    ledger.rules("""
        [people]
        aliases = { dan = ["dan-gh"] }
        teams = { sre = ["erin"] }
        [environments.prod]
        approvers = ["carol"]
        break_glass = { approvers = ["fay"] }
    """)
    assert "link an account to your subject, which is u-1" in refusal(provider, preferred_username=name)
    assert User.objects.count() == 1


@pytest.mark.parametrize(("author", "counts"), [("Alice", False), ("alice-gh", False), ("bob", True)])
def test_nobody_approves_their_own_change_by_coming_through_the_provider(ledger, provider, ci, author, counts):
    sign_on(provider)
    ledger.rules('[people]\naliases = { alice = ["alice-gh"] }\n[environments.prod]\napprovals = 1')
    apply = {"key": "apply", "plan": plan(), **pull_request(author=author)}
    browser = sign_on(provider, preferred_username="somebody else")
    response = browser.post(ci.gate(**apply)["approval_url"], {"decision": "approved", "not_me": f'["{author}"]'})
    assert (b"You are an author" not in response.content, ci.gate(**apply)["allowed"]) == (counts, counts)


@pytest.mark.parametrize("had_an_account", [True, False])
def test_redacted_person_signs_in_and_their_name_is_not_stored_again(ledger, provider, ci, had_an_account):
    provider.person |= {"sub": "danielle@acme.test", "preferred_username": "danielle"}
    ci.record(actor="danielle")
    if had_an_account:
        sign_on(provider)
    proposed = ledger.person("uma", "admin").make("/redactions", {"text": "danielle", "reason": "She asked"})
    ledger.person("vik", "admin").make(f"/redactions/{proposed['id']}/confirm")
    if not had_an_account:
        assert "was redacted" in refusal(provider)
        link_identity(SERVER, ledger.user("dee", "viewer"), "danielle@acme.test")
    assert sign_on(provider).get("/api/v1/whoami").json()["name"].startswith("redacted-" if had_an_account else "dee")
    assert not tables_holding("danielle")


def test_same_subject_at_another_issuer_is_another_person(provider, admin):
    sign_on(provider)
    with Provider() as other:
        admin.submit(PAGE, **form(other))
        assert "belongs to an account" in refusal(other)


def test_address_names_an_account_only_when_verified(provider, admin):
    admin.submit(PAGE, **form(provider, name_claim="email"))
    assert "not verified" in refusal(provider, email="al@acme.test", email_verified=False)
    assert sign_on(provider, email_verified=True).get("/api/v1/whoami").json()["name"] == "al@acme.test"


def test_groups_may_be_nested_and_come_from_userinfo(provider, admin):
    admin.submit(PAGE, **form(provider, groups_claim="realm_access.roles"))
    provider.discovery = {"token_endpoint_auth_methods_supported": ["client_secret_post"]}
    provider.userinfo = {"realm_access": {"roles": ["staff", 7]}}
    assert sign_on(provider).get("/api/v1/whoami").json()["role"] == "viewer"
    provider.userinfo["sub"] = "somebody else"
    assert "does not match" in refusal(provider)


def test_admin_links_an_account_whose_password_then_ends_and_unlinks_it(ledger, provider, admin):
    page = f"/settings/users/{ledger.user('alice', 'viewer').id}"
    assert "u-1" in admin.submit(f"{page}/link", subject=" u-1 ").part("identity")
    assert "linked to alice" in admin.submit(f"/settings/users/{user('root').id}/link", subject="u-1").text
    browser = sign_on(provider)
    assert (user("alice").role, user("alice").has_usable_password()) == ("operator", False)
    admin.submit(f"{page}/unlink")
    assert browser.get("/").status_code == 302
    assert "belongs to an account" in refusal(provider)


def test_admin_makes_an_account_with_no_password_to_link(provider, admin):
    assert "Link to Acme" in admin.submit("/settings/users", name="carol", role="viewer").part("identity")
    assert not user("carol").has_usable_password()


def test_passwords_go_off_only_after_an_admin_came_through_and_the_server_turns_them_on(provider, admin, stranger):
    off = form(provider, passwords="False")
    assert "until an admin" in fault_beside(admin.submit(PAGE, **off), "passwords")
    sign_on(provider, groups=["owners"])
    admin.submit(PAGE, **off)
    assert 'type="password"' not in stranger.open("/login").html
    assert stranger.submit("/login", username="root", password=PASSWORD).status == 403
    allow_passwords(SERVER)
    set_password(SERVER, user("alice"), PASSWORD)
    assert stranger.client.post("/login", {"username": "alice", "password": PASSWORD})["Location"] == "/rollouts"


def test_demoting_the_last_admin_does_not_revive_the_first_admins_link(provider, admin):
    admin.submit(f"/settings/users/{user('root').id}/link", subject="u-1")
    sign_on(provider, groups=["staff"])
    assert (user("root").role, first_admin_path()) == ("viewer", None)


def test_each_change_is_in_the_auditors_report_and_the_secret_is_nowhere(provider, admin):
    for _ in range(2):
        shown = admin.submit(PAGE, **form(provider, client_secret="", viewer_groups="everybody"))
    sign_on(provider)
    assert provider.SECRET not in repr((shown.html, entries_from(0), list(StoredProvider.objects.values())))
    assert "not set up" in admin.submit(f"{PAGE}/remove").text
    report = AdministrationReport(ExportParameters())
    every = [row for entry in entries_from(0) for row in report.rows_of(entry.read())]
    (linked,) = (row for row in every if row.event == "linked")
    assert (linked.name, linked.detail) == ("alice", f"role: operator\nissuer: {provider.url}\nsubject: u-1")
    rows = [row for row in every if row.kind == "sign-in"]
    assert [(row.event, row.by) for row in rows] == [("configured", "root")] * 2 + [("removed", "root")]
    assert "provider.viewer_groups: everybody" in rows[1].detail


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"issuer": "http://idp.example"}, "issuer"),
        ({"issuer": "https://other.example", "client_secret": ""}, "client_secret"),
        ({"scopes": "profile"}, "scopes"),
        ({"admin_groups": "", "operator_groups": "", "viewer_groups": ""}, "admin_groups"),
    ],
)
def test_bad_setting_is_refused_beside_its_field(provider, admin, changes, field):
    assert fault_beside(admin.submit(PAGE, **form(provider, **changes)), field)


def test_button_finds_a_wrong_secret_a_wrong_issuer_and_a_provider_that_is_down(provider, admin, stranger):
    assert "The provider answers" in admin.submit(f"{PAGE}/test").text
    admin.submit(PAGE, **form(provider, client_secret="wrong"))
    assert "invalid_client" in admin.submit(f"{PAGE}/test").part("provider")
    provider.discovery = {"token_endpoint": "ftp://127.0.0.1/token"}
    assert "no https address as its token_endpoint" in admin.submit(f"{PAGE}/test").text
    provider.discovery = {"issuer": "https://other.example"}
    assert "calls itself" in admin.submit(f"{PAGE}/test").text
    provider.is_down = True
    assert "answered 502" in stranger.open("/login/provider").text


def test_verified_address_and_the_login_claim_become_aliases_once(provider, admin):
    sign_on(provider, email="bob@acme.example", email_verified=False, github="asmith")
    assert aliases_of(user("alice")) == ((), ())
    admin.submit(PAGE, **form(provider, login_claim="github"))
    for address in ("a.smith@acme.example", "a.smith@acme.example", "a.jones@acme.example"):
        sign_on(provider, email=address, email_verified=True, github=["asmith", "root"])
    assert aliases_of(user("alice")) == (("a.smith@acme.example", "a.jones@acme.example"), ("asmith",))
    assert events("alice").count(("aliases_changed", "operator")) == 2
    assert "belongs to an account here" in refusal(provider, sub="another", preferred_username="ASmith")
