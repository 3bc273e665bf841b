"""Group commit: threads that append at the same time share one transaction, and so one commit and one signature."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

from ledger.log.errors import is_outage

RequestT = TypeVar("RequestT")
ResponseT = TypeVar("ResponseT")

# A group waits this long at most for the one before it, which may be slow for a reason of its own.
_MAX_WAIT_SECONDS = 0.15


class _RetryAloneError(Exception):
    pass


class GroupCommit(Generic[RequestT, ResponseT]):
    """The first thread to join a group commits for all. Others join only while the last group is being committed."""

    def __init__(self, commit_group: Callable[[Sequence[RequestT]], Sequence[ResponseT]]) -> None:
        self._commit_group = commit_group
        self._lock, self._turn = threading.Lock(), threading.Lock()
        self._open_group: list[tuple[RequestT, Future[ResponseT]]] = []

    def submit(self, request: RequestT) -> ResponseT:
        future: Future[ResponseT] = Future()
        with self._lock:
            self._open_group.append((request, future))
            leads = len(self._open_group) == 1
        if leads:
            self._lead()
        try:
            return future.result()
        except _RetryAloneError:
            pass
        return self._commit_group([request])[0]

    def _lead(self) -> None:
        has_turn = self._turn.acquire(timeout=_MAX_WAIT_SECONDS)
        with self._lock:
            group, self._open_group = self._open_group, []
        try:
            responses = self._commit_group([request for request, _ in group])
        except BaseException as error:
            # An outage affects every request. Any other error may be caused by one of them, so each is retried alone.
            is_shared = len(group) == 1 or is_outage(error)
            for _, future in group:
                future.set_exception(error if is_shared else _RetryAloneError())
        else:
            for (_, future), result in zip(group, responses, strict=True):
                future.set_result(result)
        finally:
            if has_turn:
                self._turn.release()
