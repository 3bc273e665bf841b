"""The interface that each kind of webhook sender implements, and the ways to authenticate a webhook."""

import hmac
import secrets
from base64 import b64decode
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from infraledger.records import limits
from infraledger.records.errors import FieldError, InvalidValueError, RecordError, did_you_mean, quoted
from infraledger.records.field_types import ENVIRONMENT, TEXT, ScalarType
from infraledger.records.json_documents import GZIP_MAGIC, Json, check_json_size, decode_text, gunzip, read_json
from ledger.accounts.principals import Principal
from ledger.forges.lookup_backlog import LookupBacklog
from ledger.senders.actions import SenderSettings, principal_for_sender
from ledger.senders.models import Sender


class WebhookAuth:
    def new_secret(self) -> str:
        return "ilh_" + secrets.token_hex(24)  # the prefix lets secret scanners, and people, tell what it is

    def headers(self, secret: str, body: bytes) -> dict[str, str]:
        """The authentication headers that the sender would send with this body."""
        raise NotImplementedError

    def verify(self, secret: str, headers: Mapping[str, str], body: bytes) -> str | None:
        """Returns None if the request is authentic, otherwise an error message that quotes nothing from it."""
        raise NotImplementedError


@dataclass(frozen=True)
class HmacSignature(WebhookAuth):
    """A header holds the hex HMAC of the body as it was sent."""

    header: str
    algorithm: str = "sha256"
    prefix: str = ""

    def headers(self, secret: str, body: bytes) -> dict[str, str]:
        return {self.header: self.prefix + hmac.new(secret.encode(), body, self.algorithm).hexdigest()}

    def verify(self, secret: str, headers: Mapping[str, str], body: bytes) -> str | None:
        if not (given := headers.get(self.header, "").strip()):
            return f"It has no {self.header} header. Give the sender its secret, so that it signs."
        if not constant_time_equal(given.lower(), self.headers(secret, body)[self.header]):
            return f"Its {self.header} does not match. The sender has another secret, or a proxy changed the body."
        return None


class BearerSecret(WebhookAuth):
    """For a sender that cannot sign. One that only knows basic authentication gives the secret as the password."""

    def headers(self, secret: str, body: bytes) -> dict[str, str]:
        return {"Authorization": f"Bearer {secret}"}

    def verify(self, secret: str, headers: Mapping[str, str], body: bytes) -> str | None:
        scheme, _, given = headers.get("Authorization", "").strip().partition(" ")
        if scheme.lower() not in ("bearer", "basic"):
            return "It has no token. Send the secret as “Authorization: Bearer SECRET”."
        token = _basic_auth_password(given) if scheme.lower() == "basic" else given.strip()
        return None if constant_time_equal(token, secret) else "Its token is not this sender's secret."


@dataclass(frozen=True)
class SignatureOrBearer(WebhookAuth):
    """Accepts a signature or a token. If a signature is present, it must be valid."""

    signature: HmacSignature

    def headers(self, secret: str, body: bytes) -> dict[str, str]:
        return self.signature.headers(secret, body)

    def verify(self, secret: str, headers: Mapping[str, str], body: bytes) -> str | None:
        gives_token = headers.get("Authorization") and not headers.get(self.signature.header)
        return (BearerSecret() if gives_token else self.signature).verify(secret, headers, body)


def constant_time_equal(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def _basic_auth_password(encoded: str) -> str:
    try:
        return b64decode(encoded).decode().partition(":")[2]
    except ValueError:
        return ""


@dataclass(frozen=True)
class WebhookRequest:
    """An authenticated webhook. Payloads can contain secrets: read only named fields, and never quote the body."""

    sender: Sender
    headers: Mapping[str, str]
    body: bytes

    @cached_property
    def data(self) -> bytes:
        return gunzip(self.body, limit=limits.REQUEST_BYTES) if self.body.startswith(GZIP_MAGIC) else self.body

    @cached_property
    def document(self) -> Json:
        return read_json(check_json_size(decode_text(self.data)))

    @property
    def principal(self) -> Principal:
        return principal_for_sender(self.sender)


@dataclass(frozen=True)
class WebhookResult:
    """The result of handling a webhook. An unsupported event is accepted too, and adds no entries."""

    summary: str  # shown in the sender's own delivery log and on the settings page
    added: int = 0  # the number of new entries


@dataclass(frozen=True)
class SenderOption:
    """A setting of one kind of sender. It goes into the log, so it is never a secret."""

    name: str
    label: str
    help_text: str
    value: ScalarType[str] = TEXT
    required: bool = False
    needs: str = ""  # another option, without which this one does nothing when it is true


@dataclass(frozen=True)
class WebhookAdapter:
    """One kind of sender. Its setup instructions are in templates/senders/kinds/KIND.html."""

    title: str
    about: str
    auth: WebhookAuth
    handle: Callable[[WebhookRequest], WebhookResult]  # appends entries; must be idempotent
    needs_environment: bool = False  # its events do not name an environment
    options: tuple[SenderOption, ...] = ()
    credential: str = ""  # help text for its API token; empty if it takes none
    check_credential: Callable[[Sender], str] | None = None  # returns a success message, or raises
    lookup_backlog: Callable[[Sender], LookupBacklog] | None = None  # for the sender's page

    def parse_settings(
        self, environment: str, options: Mapping[str, str], credential: str | None = None
    ) -> SenderSettings:
        """Validates what an admin entered, and raises one error that lists every problem."""
        known = {option.name: option for option in (self._environment, *self.options)}
        typed = {name: text.strip() for name, text in {**options, "environment": environment}.items() if text.strip()}
        values, errors = {}, list(_missing_options(known, typed))
        for name, text in typed.items():
            try:
                values[name] = _parse_option(known, name, text)
            except InvalidValueError as error:
                errors.append(FieldError(f"/{name}", str(error)))
        errors += _unmet_needs(known, values, typed)
        if credential and not (self.credential and credential.isascii() and credential.isprintable()):
            cause = "It holds a character that no token has." if self.credential else "This kind of sender takes none."
            errors.append(FieldError("/credential", cause))
        if errors:
            raise RecordError(errors)
        return SenderSettings(values.pop("environment", ""), values, credential)

    @property
    def _environment(self) -> SenderOption:
        return SenderOption("environment", "Environment", "", _ONE_ENVIRONMENT, self.needs_environment)


def _parse_environment(text: str) -> str:
    if "*" in text or "," in text:
        raise InvalidValueError(
            f"{quoted(text)} is not one environment. All of a sender's events are recorded under this name, "
            "so it takes no glob or list."
        )
    return ENVIRONMENT.read(text)


_ONE_ENVIRONMENT = ScalarType(_parse_environment, ENVIRONMENT.schema)


def _missing_options(known: Mapping[str, SenderOption], typed: Mapping[str, str]) -> list[FieldError]:
    absent = (name for name, option in known.items() if option.required and name not in typed)
    return [FieldError(f"/{name}", "This kind of sender needs it.") for name in absent]


def _unmet_needs(
    known: Mapping[str, SenderOption], values: Mapping[str, str], typed: Mapping[str, str]
) -> list[FieldError]:
    needed = ((name, known[name].needs) for name, value in values.items() if value == "true")
    return [
        FieldError(f"/{name}", f"It needs the {known[other].label} too.")
        for name, other in needed
        if other and other not in typed
    ]


def _parse_option(known: Mapping[str, SenderOption], name: str, text: str) -> str:
    if name not in known:
        raise InvalidValueError(f"This kind of sender has no option {quoted(name)}.{did_you_mean(name, known)}")
    if not text.isprintable():
        raise InvalidValueError("It holds a character that cannot be shown, such as a line break.")
    return known[name].value.read(text)
