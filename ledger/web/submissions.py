"""Makes every form safe to send twice: its view runs once, and a repeat gets the first response."""

import json
import time
from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from http import HTTPStatus

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils import timezone

from ledger.db.unreplicated import unreplicated_transaction
from ledger.log.errors import OUTAGE_ERRORS
from ledger.web.models import FormSubmission
from ledger.web.posted_forms import PostedForm, resend_page, row_cipher, row_id

RESPONSE_LIFETIME = timedelta(minutes=10)  # a response may show a new secret
_SUBMISSION_LIFETIME = timedelta(days=30)
_DOUBLE_CLICK = timedelta(seconds=10)  # whoever repeats a form later than this is told so
_TIMEOUT = timedelta(seconds=30)  # for the first request to finish
_POLL_SECONDS = 0.05
_ALREADY_SENT = "That form was already sent, so nothing was done again."


@dataclass(frozen=True)
class _Submission:
    id: str
    cipher: Fernet  # differs for each session, so only the browser that sent the form gets the response again

    @property
    def rows(self) -> QuerySet[FormSubmission]:
        return FormSubmission.objects.filter(id=self.id)


def response_if_repeated(request: HttpRequest) -> HttpResponse | None:
    """None if the view should run. Call it after the checks of the CSRF token and of the permission."""
    if request.method != "POST" or not (form := PostedForm.of(request)).id:
        return None
    secret = json.dumps([str(request.user.pk), form.id, form.url, form.fields])
    submission = _Submission(row_id(secret), row_cipher(secret + request.COOKIES.get(settings.SESSION_COOKIE_NAME, "")))
    while True:
        with unreplicated_transaction():
            first, is_new = FormSubmission.objects.get_or_create(
                id=submission.id, defaults={"state": FormSubmission.State.RUNNING, "created_at": timezone.now()}
            )
        if is_new:
            request.submission = submission  # type: ignore[attr-defined]
            return None
        age = timezone.now() - first.created_at
        if first.state == FormSubmission.State.DONE:
            return _repeat(request, _stored_response(first, submission) if age < RESPONSE_LIFETIME else None, age)
        if first.state == FormSubmission.State.FAILED or age > _TIMEOUT:
            return _unknown_outcome_page(request, form)
        time.sleep(_POLL_SECONDS)


def store_form_responses(respond: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Middleware. It goes outside the session's, so that a repeat finds the session saved and gets its cookie."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = respond(request)
        if submission := getattr(request, "submission", None):
            with suppress(*OUTAGE_ERRORS), unreplicated_transaction():  # a repeat then times out, and asks
                _finish(submission, response)
        return response

    return middleware


def delete_expired_submissions(now: datetime) -> None:
    FormSubmission.objects.filter(created_at__lt=now - _SUBMISSION_LIFETIME).delete()
    old = FormSubmission.objects.filter(created_at__lt=now - RESPONSE_LIFETIME)
    old.exclude(encrypted_response=None).update(encrypted_response=None)


def _finish(submission: _Submission, response: HttpResponse) -> None:
    if response.status_code >= HTTPStatus.INTERNAL_SERVER_ERROR:
        submission.rows.update(state=FormSubmission.State.FAILED)
    elif response.status_code >= HTTPStatus.BAD_REQUEST or getattr(response, "is_repeatable", False):
        submission.rows.delete()
    else:
        encrypted = None if response.streaming else submission.cipher.encrypt(_serialize(response))
        submission.rows.update(state=FormSubmission.State.DONE, encrypted_response=encrypted)


def _serialize(response: HttpResponse) -> bytes:
    cookies = [cookie.OutputString() for cookie in response.cookies.values()]
    content = b64encode(response.content).decode()
    return json.dumps([response.status_code, dict(response.headers), cookies, content]).encode()


def _stored_response(first: FormSubmission, submission: _Submission) -> HttpResponse | None:
    try:
        status, headers, cookies, content = json.loads(
            submission.cipher.decrypt(bytes(first.encrypted_response or b""))
        )
    except InvalidToken:
        return None
    kind = partial(HttpResponseRedirect, headers["Location"]) if "Location" in headers else HttpResponse
    response = kind(content=b64decode(content), status=status, headers=headers)
    for cookie in cookies:
        response.cookies.load(cookie)
    return response


def _repeat(request: HttpRequest, stored: HttpResponse | None, age: timedelta) -> HttpResponse:
    response = stored or HttpResponseRedirect(request.get_full_path())
    if stored is None or (age > _DOUBLE_CLICK and "Location" in response):
        messages.warning(request, _ALREADY_SENT)
    return response


def _unknown_outcome_page(request: HttpRequest, form: PostedForm) -> HttpResponse:
    detail = (
        "It was sent before, and the ledger failed or has not finished. It may have taken effect. "
        "Check in another tab before you send it again."
    )
    return resend_page(request, replace(form, id=""), "Send this form again?", detail, HTTPStatus.CONFLICT)
