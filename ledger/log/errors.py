"""Errors of the log's storage: corruption, and outages that a retry can outlast."""

import errno
import logging
import math
import mmap
import time

from django.db import InterfaceError, InternalError, OperationalError
from psycopg.errors import DiskFull, ProgramLimitExceeded

logger = logging.getLogger(__name__)
OUTAGE_ERRORS = (OperationalError, InterfaceError, InternalError, OSError)


class LastFailure:
    """The time of the last failure, in memory that all of a server's web workers share.

    Create it on import, which is before gunicorn forks.
    """

    def __init__(self) -> None:
        self._at = memoryview(mmap.mmap(-1, 8)).cast("d")
        self.clear()

    def record(self) -> None:
        self._at[0] = time.monotonic()

    def clear(self) -> None:
        self._at[0] = -math.inf

    def is_within(self, seconds: float) -> bool:
        return time.monotonic() - self._at[0] < seconds


class LogCorruptError(Exception):
    """Something in the database is not as the ledger wrote it."""

    def __init__(self, index: int, cause: object) -> None:
        super().__init__(f"Entry {index}: {cause}")
        self.index = index


full_disk = LastFailure()  # only a failed write reveals a full disk


def is_outage(error: BaseException) -> bool:
    """psycopg counts a value past one of PostgreSQL's limits among the operational errors, but no retry helps there."""
    return isinstance(error, OUTAGE_ERRORS) and not isinstance(error.__cause__, ProgramLimitExceeded)


def record_outage(error: Exception) -> None:
    logger.error("Storage is unavailable: %s", str(error).partition("\n")[0])
    if isinstance(error.__cause__, DiskFull) or getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
        full_disk.record()
