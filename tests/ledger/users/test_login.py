import pytest
from django.test import Client

from ledger.accounts.models import User
from ledger.users.actions import first_admin_path
from tests.support.ledger import PASSWORD


def test_stranger_signs_in_and_lands_where_they_were_going(ledger, stranger):
    ledger.user("vera", "viewer")
    login = stranger.client.get("/?q=env:prod")["Location"]
    assert 'name="next" value="/?q=env:prod"' in stranger.open(login).html
    assert stranger.client.post(login, {"username": "Vera", "password": PASSWORD})["Location"] == "/?q=env:prod"


@pytest.mark.parametrize("elsewhere", ["https://other.example/", "//other.example", "javascript:alert(1)"])
def test_signing_in_never_leads_to_another_site(ledger, client, elsewhere):
    ledger.user("vera", "viewer")
    assert (
        client.post("/login", {"username": "vera", "password": PASSWORD, "next": elsewhere})["Location"] == "/rollouts"
    )


@pytest.mark.parametrize("name", ["vera", "nobody"])
def test_wrong_password_does_not_tell_whether_the_name_exists(ledger, stranger, name):
    ledger.user("vera", "viewer")
    shown = stranger.submit("/login", username=name, password="wrong")
    assert (shown.status, "That name and password do not match." in shown.text) == (400, True)


def test_only_a_post_signs_out(viewer):
    assert (viewer.open("/logout").status, viewer.open("/").status) == (303, 200)
    viewer.submit("/logout")
    assert viewer.open("/").status == 302


def test_setup_link_makes_one_admin_and_signs_them_in(stranger):
    path = first_admin_path()
    assert "ilt_" in stranger.submit(path, name="root", password=PASSWORD, again=PASSWORD).text
    again = stranger.submit(path, name="second", password=PASSWORD, again=PASSWORD)
    assert (again.status, "has been used" in again.text) == (403, True)
    assert list(User.objects.values_list("username", "role")) == [("root", "admin")]


def test_setup_code_is_in_no_referer_and_on_no_page(stranger):
    path = first_admin_path()
    shown = stranger.submit(path, name="root", password="password", again="password")
    assert "too common" in shown.text
    assert shown.response["Referrer-Policy"] == "strict-origin"
    assert path not in shown.html + stranger.open("/login").html


def test_wrong_setup_code_is_refused(stranger):
    assert stranger.submit("/setup/wrong", name="root", password=PASSWORD, again=PASSWORD).status == 403
    assert not User.objects.exists()


def test_form_without_its_csrf_token_gets_a_page_that_says_what_to_do(ledger):
    response = Client(enforce_csrf_checks=True).post("/login", {"username": "vera", "password": PASSWORD})
    assert (response.status_code, b"reload the page" in response.content) == (403, True)
