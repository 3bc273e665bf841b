"""Cancels a reader's query that runs too long."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.db import OperationalError, connection
from psycopg import ClientCursor
from psycopg.errors import QueryCanceled

from ledger import metrics
from ledger.accounts.errors import RequestRefusedError


class QueryTimeoutError(RequestRefusedError):
    def __init__(self, seconds: float) -> None:
        super().__init__(
            f"The search was cancelled after {seconds:g} s. Narrow it with since:, env: or stack:, as in “since:30d”. "
            "Single letters, and terms that begin with “-”, can be slow on their own. "
            "An export has no time limit."
        )


@contextmanager
def query_timeout(*, is_search: bool) -> Iterator[None]:
    """Limits each SELECT that is in no transaction of its own, which leaves appends, checks and rebuilds alone.

    If the reader asked for nothing that they could narrow, a cancelled query stays an outage.
    """
    seconds: float = settings.INFRALEDGER_QUERY_SECONDS
    depth = len(connection.atomic_blocks)

    def limited(execute: Callable[..., Any], sql: str, params: Any, many: bool, context: dict[str, Any]) -> Any:
        takes_two = isinstance(context["cursor"].cursor, ClientCursor)  # other cursors run only bounded look-ups
        if len(connection.atomic_blocks) > depth or not takes_two or not _is_query(sql):
            return execute(sql, params, many, context)
        try:
            # Statements that are sent together are one transaction, so PgBouncer's next client inherits nothing.
            result = execute(f"SET LOCAL statement_timeout = {seconds * 1000:.0f}; {sql}", params, many, context)
        except OperationalError as error:
            if isinstance(error.__cause__, QueryCanceled):
                metrics.CANCELLED_QUERIES.inc()
                if is_search:
                    raise QueryTimeoutError(seconds) from None
            raise
        context["cursor"].nextset()
        return result

    with connection.execute_wrapper(limited):
        yield


def _is_query(sql: object) -> bool:
    return isinstance(sql, str) and sql.lstrip("( \n").startswith(("SELECT", "WITH"))
