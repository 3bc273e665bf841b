"""Token secrets and their expiry. Only hashes are stored, and a fast hash is enough because the secrets are random."""

import secrets
from contextlib import suppress
from datetime import datetime, timedelta
from hashlib import sha256

from django.db import DatabaseError, connection
from django.utils import timezone
from django.utils.crypto import salted_hmac

from infraledger.records.errors import InvalidValueError, quoted
from infraledger.records.typed_times import parse_unambiguous_time
from ledger.accounts.errors import InvalidRequestError, RequestRefusedError
from ledger.accounts.models import Token
from ledger.db.bulk import fetch
from ledger.db.expressions import ledger_now
from ledger.db.unreplicated import update_without_sync

_PREFIX = "ilt_"  # lets secret scanners, and people, tell what it is
_LAST_USED_INTERVAL = timedelta(minutes=5)

# Raw SQL because every request runs it, and the ORM takes longer to build it than the ledger takes to judge a run.
_COLUMNS = [field.attname for field in Token._meta.concrete_fields]
_ACTIVE_TOKEN = f"""
    SELECT {", ".join(_COLUMNS)} FROM ledger_token WHERE secret_hash = %s AND revoked_at IS NULL
    AND (expires_at IS NULL OR expires_at > greatest(statement_timestamp(), (SELECT received_at FROM log_head)))
"""


class InvalidTokenError(RequestRefusedError):
    """The token is unknown, revoked or expired."""


def random_secret() -> str:
    return _PREFIX + secrets.token_hex(24)


def derived_secret(token_id: object) -> str:
    """A secret that the server can derive again from its own key, and so can show twice without storing it."""
    return _PREFIX + salted_hmac("infraledger.token", str(token_id), algorithm="sha256").hexdigest()[:48]


def hash_secret(secret: str) -> str:
    return sha256(secret.encode(errors="replace")).hexdigest()


def find_active_token(secret: str) -> Token | None:
    found = fetch(_ACTIVE_TOKEN, hash_secret(secret))
    token = Token.from_db(connection.alias, _COLUMNS, found[0]) if found else None
    return token if token and (token.user is None or token.user.is_active) else None


def authenticate_token(secret: str, now: datetime) -> Token:
    if (token := find_active_token(secret)) is None:
        raise InvalidTokenError(_rejection_reason(secret))
    if token.last_used_at is None or abs(now - token.last_used_at) >= _LAST_USED_INTERVAL:
        with suppress(DatabaseError):  # a database that takes no writes still serves reads
            update_without_sync(Token.objects.filter(id=token.id, last_used_at=token.last_used_at), last_used_at=now)
    return token


def _rejection_reason(secret: str) -> str:
    unrevoked = Token.objects.filter(secret_hash=hash_secret(secret), revoked_at=None)
    if expired := unrevoked.filter(expires_at__lte=ledger_now()).first():
        return f"The token “{expired.name}” expired at {expired.expires_at:%Y-%m-%d %H:%M} UTC. Make a new one."
    return "The token is unknown or revoked." if secret else "The token is empty."


def parse_expiry(given: str, now: datetime) -> datetime | None:
    """A duration, a time, or a date, which means its start in the page's zone, or in UTC. None for “never”."""
    text = given.strip()
    if text.lower() == "never":
        return None
    try:
        expiry = parse_unambiguous_time(text, now, timezone.get_current_timezone(), ahead=True)
    except InvalidValueError as error:
        raise InvalidRequestError(f"The expiry is not valid: {error}") from None
    if expiry <= now:
        raise InvalidRequestError(f"The expiry {quoted(text)} has already passed.")
    return expiry
