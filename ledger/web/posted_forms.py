"""A posted form as a value, and the page that asks whether to post it once more."""

import re
from base64 import urlsafe_b64encode
from collections.abc import Mapping
from dataclasses import dataclass, replace
from http import HTTPStatus

from cryptography.fernet import Fernet
from django.http import HttpRequest, HttpResponse
from django.urls import Resolver404, resolve, reverse
from django.utils.cache import add_never_cache_headers
from django.utils.crypto import salted_hmac

from ledger.web.rendering import render_page

_CSRF_FIELD = "csrfmiddlewaretoken"
_ID_FIELD = "_form_id"
_CONFIRMED_FIELD = "_confirmed"
_SECRET_FIELD = re.compile("password|again|current|secret|credential|token|address")  # a channel's address is one


@dataclass(frozen=True)
class PostedForm:
    id: str  # of the rendering of the page that held it
    url: str
    fields: list[tuple[str, str]]

    @classmethod
    def of(cls, request: HttpRequest) -> "PostedForm":
        """Django masks the CSRF token anew for each page that it renders, so every form has an id without asking."""
        posted = request.POST
        fields = [
            (name, value) for name, values in posted.lists() for value in values if name not in (_CSRF_FIELD, _ID_FIELD)
        ]
        return cls(posted.get(_ID_FIELD) or posted.get(_CSRF_FIELD, ""), request.get_full_path(), fields)

    @property
    def visible_fields(self) -> list[tuple[str, str]]:
        return [
            (name.replace("_", " "), "(not shown)" if _SECRET_FIELD.search(name) else value)
            for name, value in self.fields
            if value and name != _CONFIRMED_FIELD
        ]


def resend_page(
    request: HttpRequest, form: PostedForm, title: str, detail: str, status: int = HTTPStatus.OK
) -> HttpResponse:
    """Shows what was typed, with a button that sends it. A form with no id counts as a new one."""
    return _page(request, form, {"title": title, "detail": detail, "typed": form.visible_fields}, status)


def is_confirmed(request: HttpRequest) -> bool:
    return _CONFIRMED_FIELD in request.POST


def confirmation_page(request: HttpRequest, question: str, detail: str, button: str, cancel_url: str) -> HttpResponse:
    """Its button posts the same form to the same view, where `is_confirmed` is then true."""
    form = PostedForm.of(request)
    confirmed = replace(form, id="", fields=[*form.fields, (_CONFIRMED_FIELD, "yes")])
    context = {"title": question, "detail": detail, "danger": button, "cancel_url": cancel_url}
    return repeatable(_page(request, confirmed, context, HTTPStatus.OK))


def repeatable(response: HttpResponse) -> HttpResponse:
    """Marks the response to a form that changed nothing, such as a preview. Sending that form again runs its view."""
    response.is_repeatable = True  # type: ignore[attr-defined]
    return response


def page_above(path: str) -> str:
    """The nearest shorter path that has a route. A button's route lies under the page that shows it."""
    while path := path.rpartition("/")[0]:
        try:
            resolve(path)
        except Resolver404:
            continue
        return path
    return reverse("history")


def row_id(secret: str) -> str:
    return salted_hmac("infraledger.forms.id", secret, algorithm="sha256").hexdigest()


def row_cipher(secret: str) -> Fernet:
    """`secret` comes from the browser and is not stored, so even the database with the server's key reads nothing."""
    return Fernet(urlsafe_b64encode(salted_hmac("infraledger.forms.key", secret, algorithm="sha256").digest()))


def _page(request: HttpRequest, form: PostedForm, context: Mapping[str, object], status: int) -> HttpResponse:
    response = render_page(request, "resend.html", {"posted": form, "cancel_url": form.url, **context}, status)
    add_never_cache_headers(response)
    return response
