"""Keeps what was typed into a form whose session had ended, and offers it to the same person once they sign in."""

import json
import secrets
from dataclasses import astuple
from datetime import datetime, timedelta
from http import HTTPStatus

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import path, reverse
from django.utils import timezone
from django.views import csrf
from django.views.decorators.http import require_safe

from ledger.accounts.errors import NotFoundError
from ledger.accounts.models import User
from ledger.accounts.permissions import Permission, requires
from ledger.db.unreplicated import unreplicated_transaction
from ledger.web.models import UnsentForm
from ledger.web.posted_forms import PostedForm, resend_page, row_cipher, row_id
from ledger.web.rendering import public_url

_FORM_LIFETIME = timedelta(days=1)
_COOKIE_AGE = timedelta(days=365)
_TITLE = "Your form has not been sent yet"


def remember_user(request: HttpRequest, response: HttpResponse) -> None:
    """The cookie outlasts the session and grants no access. It says whose a form is when nobody is signed in."""
    if _last_user_id(request) != (user_id := str(request.user.pk)):
        secure = settings.SESSION_COOKIE_SECURE
        response.set_signed_cookie(
            _cookie_name(), user_id, max_age=_COOKIE_AGE, secure=secure, httponly=True, samesite="Lax"
        )


def redirect_to_sign_in(request: HttpRequest) -> HttpResponse:
    """Nothing is stored for a browser in which nobody has signed in, or only somebody who no longer can."""
    user_id = _last_user_id(request) if request.method == "POST" else None
    if not (user_id and User.objects.filter(id=user_id, is_active=True).exists()):
        return redirect_to_login(request.get_full_path())
    key = secrets.token_urlsafe(24)
    encrypted = row_cipher(user_id + key).encrypt(json.dumps(astuple(PostedForm.of(request))).encode())
    with unreplicated_transaction():
        UnsentForm.objects.create(id=row_id(user_id + key), created_at=timezone.now(), encrypted_form=encrypted)
    return redirect_to_login(reverse("unsent-form", args=[key]))


@requires(Permission.KNOWN)
@require_safe
def unsent_form(request: HttpRequest, key: str) -> HttpResponse:
    secret = f"{request.user.pk}{key}"
    row = UnsentForm.objects.filter(id=row_id(secret), created_at__gt=timezone.now() - _FORM_LIFETIME).first()
    if row is None:
        raise NotFoundError("The form that was waiting here is somebody else's, or more than a day old.")
    form = PostedForm(*json.loads(row_cipher(secret).decrypt(bytes(row.encrypted_form))))
    return resend_page(request, form, _TITLE, "You had been signed out. What you typed was kept.")


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    """Signing in replaces the CSRF token, and so expires the forms in other tabs.

    Only a form from one of the ledger's own pages is offered again: another site's must not get a button.
    """
    own_origins = (public_url(request), request.build_absolute_uri("/").rstrip("/"))
    if request.method != "POST" or request.headers.get("Origin") not in own_origins or not _last_user_id(request):
        return csrf.csrf_failure(request, reason)
    if request.path == reverse("login"):
        return redirect_to_login(request.POST.get("next", ""))
    if isinstance(request.user, User):
        detail = "You have signed in again since its page was loaded. What you typed was kept."
        return resend_page(request, PostedForm.of(request), _TITLE, detail, HTTPStatus.FORBIDDEN)
    return HttpResponseRedirect(reverse("login")) if request.path == reverse("logout") else redirect_to_sign_in(request)


def delete_expired_forms(now: datetime) -> None:
    UnsentForm.objects.filter(created_at__lte=now - _FORM_LIFETIME).delete()


def _last_user_id(request: HttpRequest) -> str | None:
    return request.get_signed_cookie(_cookie_name(), None)


def _cookie_name() -> str:
    return f"{settings.SESSION_COOKIE_NAME}_user"


urlpatterns = [path("unsent/<str:key>", unsent_form, name="unsent-form")]
