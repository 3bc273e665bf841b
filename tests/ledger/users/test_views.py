import re

import pytest

from ledger.accounts.models import Token, User
from tests.support import records
from tests.support.ledger import PASSWORD, Caller

NEW = "a quite different phrase"


def secret_in(shown):
    [secret] = re.findall(r"ilt_\w+", shown.html)
    return secret


def page_of(name):
    return f"/settings/users/{User.objects.get(username=name).id}"


def test_changing_ones_password_keeps_one_signed_in(viewer):
    assert "Your password is changed" in viewer.submit("/settings", current=PASSWORD, password=NEW, again=NEW).text
    assert User.objects.get().check_password(NEW)


@pytest.mark.parametrize(
    ("current", "password", "again", "cause"),
    [
        ("wrong", NEW, NEW, "not your current password"),
        (PASSWORD, NEW, "other", "The two passwords differ"),
        (PASSWORD, "short", "short", "too short"),
    ],
)
def test_refused_password_names_the_cause_and_changes_nothing(viewer, current, password, again, cause):
    shown = viewer.submit("/settings", current=current, password=password, again=again)
    assert (shown.status, cause in shown.text) == (400, True)
    assert User.objects.get().check_password(PASSWORD)


def test_personal_token_is_shown_once_and_works_until_revoked(viewer):
    caller = Caller(secret_in(viewer.submit("/settings/tokens", name="laptop", environment="*", stack="*")))
    assert caller.get("/runs").status_code == 200
    assert "ilt_" not in viewer.open("/settings/tokens").html
    assert "“laptop” is revoked" in viewer.submit(f"/settings/tokens/{Token.objects.get().id}/revoke").text
    assert caller.get("/runs").status_code == 401


def test_nobody_but_an_admin_sees_or_revokes_anothers_token(ci, viewer, admin):
    token = Token.objects.get()
    assert (viewer.open("/settings/tokens").rows(), len(admin.open("/settings/all-tokens").rows())) == ([], 1)
    assert [viewer.submit(f"/settings/{page}/{token.id}/revoke").status for page in ("tokens", "all-tokens")] == [
        404,
        403,
    ]
    assert [admin.submit(f"/settings/all-tokens/{token.id}/revoke").status for _ in range(2)] == [200, 400]


def test_pipeline_token_keeps_to_its_scope(admin):
    caller = Caller(secret_in(admin.submit("/settings/all-tokens", name="ci", environment="dev*", stack="*")))
    statuses = [caller.post("/runs", records.run(environment=name)).status_code for name in ("dev", "prod")]
    assert statuses == [201, 403]


def test_admin_creates_a_user_and_a_taken_name_is_refused_in_the_form(admin):
    fields = {"role": "auditor", "password": NEW, "again": NEW}
    assert "ada auditor a password active never" in admin.submit("/settings/users", name="ada", **fields).rows()
    shown = admin.submit("/settings/users", name="ADA", **fields)
    assert (shown.status, "already a user named" in shown.text, 'value="ADA"' in shown.html) == (400, True, True)


def test_new_role_holds_from_the_next_page(admin, viewer):
    assert viewer.open("/settings/users").status == 403
    admin.submit(f"{page_of('vera')}/role", role="admin")
    assert viewer.open("/settings/users").status == 200


def test_deactivated_user_is_signed_out_and_can_be_reactivated(admin, viewer):
    assert 'name="active" value="False"' in admin.open(page_of("vera")).html
    assert (
        'name="active" value="True"' in admin.submit(f"{page_of('vera')}/active", active="False", _confirmed="yes").html
    )
    assert viewer.open("/").status == 302
    assert "vera is active" in admin.submit(f"{page_of('vera')}/active", active="True").text


def test_admin_sets_anothers_password_but_not_their_own_without_the_current_one(admin, viewer):
    for name in ("vera", "root"):
        admin.submit(f"{page_of(name)}/password", password=NEW, again=NEW)
    assert {user.username: user.check_password(NEW) for user in User.objects.all()} == {"vera": True, "root": False}
    assert viewer.open("/").status == 302


@pytest.mark.parametrize(
    ("step", "fields"), [("role", {"role": "viewer"}), ("active", {"active": "False", "_confirmed": "yes"})]
)
def test_only_admin_cannot_step_down(admin, step, fields):
    shown = admin.submit(f"{page_of('root')}/{step}", **fields)
    assert (shown.status, "root is the only admin" in shown.text) == (400, True)
    assert admin.open("/settings/users").status == 200
