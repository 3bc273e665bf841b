"""Limits on each token's requests, and on failed attempts to sign in."""

import math
import mmap
import struct
import time
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from hashlib import blake2b

from django.conf import settings
from django.db import transaction
from django.db.models import F
from django.utils import timezone
from django.utils.crypto import salted_hmac

from ledger.accounts.errors import RateLimitError
from ledger.accounts.models import FailedAttempts
from ledger.accounts.principals import Principal
from ledger.db.unreplicated import unreplicated_transaction, update_without_sync

WINDOW = timedelta(minutes=5)
MAX_ATTEMPTS_PER_CLIENT = 5
MAX_ATTEMPTS_PER_NAME = 20  # more than one address is allowed, so that a single attacker cannot lock a user out
MAX_ATTEMPTS_PER_ADDRESS = 30

_MINUTE = 60
_SLOT = struct.Struct("8sd")  # a hash of the caller, and the time when their bucket will be full again


@dataclass(frozen=True)
class AttemptLimit:
    key: tuple[str, ...]
    max_attempts: int

    @property
    def id(self) -> str:
        return salted_hmac("infraledger.throttle", ascii(self.key), algorithm="sha256").hexdigest()


@dataclass
class SignInAttempt:
    succeeded: bool = False


def limits_on_name(name: str, address: str) -> list[AttemptLimit]:
    """Unknown names are limited in the same way, so that the response does not reveal which names exist."""
    name = normalize_username(name)
    return [
        AttemptLimit(("name at", name, address), MAX_ATTEMPTS_PER_CLIENT),
        AttemptLimit(("name", name), MAX_ATTEMPTS_PER_NAME),
        AttemptLimit(("address", address), MAX_ATTEMPTS_PER_ADDRESS),
    ]


def limits_on_browser(name: str, browser: str) -> list[AttemptLimit]:
    """For a browser that has signed in under this name before. Others' failed attempts cannot lock it out."""
    return [
        AttemptLimit(("browser", browser), MAX_ATTEMPTS_PER_CLIENT),
        AttemptLimit(("name, in known browsers", normalize_username(name)), MAX_ATTEMPTS_PER_NAME),
    ]


def normalize_username(name: str) -> str:
    """Converts to upper case first, as the user lookup does, so that a dotless i matches an i."""
    return unicodedata.normalize("NFKC", name).strip().upper().casefold()


@contextmanager
def throttled_attempt(limits: Sequence[AttemptLimit]) -> Iterator[SignInAttempt]:
    """Counts the attempt before it is checked, so that parallel attempts gain nothing. A success is uncounted."""
    _count_attempt(limits, timezone.now())
    attempt = SignInAttempt()
    yield attempt
    if attempt.succeeded:
        for limit in limits:
            update_without_sync(FailedAttempts.objects.filter(id=limit.id, count__gt=0), count=F("count") - 1)


def delete_expired_attempts(now: datetime) -> None:
    with transaction.atomic():
        old = FailedAttempts.objects.filter(until__lte=now).select_for_update(skip_locked=True)
        FailedAttempts.objects.filter(id__in=old.values("id")).delete()


@unreplicated_transaction()
def _count_attempt(limits: Sequence[AttemptLimit], now: datetime) -> None:
    """A refused attempt is not counted, so that retrying does not lengthen the wait."""
    maximums = {limit.id: limit.max_attempts for limit in limits}
    rows = [_lock_counter(limit_id, now) for limit_id in sorted(maximums)]
    if full := [row.until for row in rows if row.count >= maximums[row.id]]:
        seconds = math.ceil((max(full) - now).total_seconds())
        wait = "a minute" if seconds <= 60 else f"{math.ceil(seconds / 60)} minutes"
        raise RateLimitError(f"There have been too many failed attempts. Try again in {wait}.", seconds)
    for row in rows:
        row.count += 1
        row.save()


def _lock_counter(limit_id: str, now: datetime) -> FailedAttempts:
    row, _ = FailedAttempts.objects.select_for_update().get_or_create(id=limit_id, defaults={"until": now})
    if not (row.count and now < row.until < now + 2 * WINDOW):  # the upper bound is for a clock that was set back
        row.count, row.until = 0, now + WINDOW
    return row


class RateLimiter:
    """A token bucket for each caller, holding one minute's requests, in memory that a server's web workers share.

    There is no lock, and two callers may hash to one slot. Either can only let a few more requests through.
    """

    def __init__(self, slots: int = 1 << 16) -> None:
        self._slots = slots
        self._memory = mmap.mmap(-1, slots * _SLOT.size)

    def take(self, caller: str, per_minute: int, now: float) -> float:
        """Counts one request and returns 0, or returns the seconds until one is allowed."""
        caller_hash = blake2b(caller.encode(errors="replace"), digest_size=8).digest()
        offset = int.from_bytes(caller_hash) % self._slots * _SLOT.size
        holder, full_at = _SLOT.unpack_from(self._memory, offset)
        debt: float = (max(full_at - now, 0) if holder == caller_hash else 0) + _MINUTE / per_minute
        if debt > _MINUTE:
            return debt - _MINUTE
        _SLOT.pack_into(self._memory, offset, caller_hash, now + debt)
        return 0


_rate_limiter = RateLimiter()  # created on import, which is before gunicorn forks


def check_rate_limit(by: Principal) -> None:
    """Call only after authentication, so that nobody can use up another caller's limit."""
    per_minute: int = settings.INFRALEDGER_RATE_LIMIT
    # A person's tokens share an id, and so do all the jobs that one trust rule lets in.
    caller = f"{by.id} {by.context.token} {by.context.proven}"
    if wait := math.ceil(_rate_limiter.take(caller, per_minute, time.monotonic())):
        raise RateLimitError(f"This token may make {per_minute:,} requests a minute. Try again in {wait} s.", wait)
