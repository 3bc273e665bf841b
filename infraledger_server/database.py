"""Getting the database ready for a command: running, and with this version's tables."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext

import psycopg
from django.core.management import call_command
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from pgmq.install import get_embedded_install_sql

from infraledger.records.quantities import pluralize
from infraledger_server import celery, environment, roles
from infraledger_server.errors import FatalError
from infraledger_server.folder import DataFolder
from infraledger_server.postgres.binaries import OLDEST_MAJOR
from infraledger_server.postgres.embedded import EmbeddedPostgres

_MIGRATION_LOCK = int.from_bytes(b"migrate")


@contextmanager
def ready(folder: DataFolder) -> Iterator[EmbeddedPostgres | None]:
    """Yields the embedded PostgreSQL, where that is the database. An owner's role migrates it if need be."""
    with running(folder) as embedded:
        with migration_lock(folder):
            if not roles.is_owner():
                require_current()
            elif pending_migrations() or _missing_queues():
                upgrade()
        yield embedded


@contextmanager
def running(folder: DataFolder) -> Iterator[EmbeddedPostgres | None]:
    """Like `ready`, but never migrates."""
    embedded = None if environment.has_external_database() else EmbeddedPostgres(folder)
    with embedded.running() if embedded else nullcontext():
        try:
            yield embedded
        finally:
            connection.close()


@contextmanager
def migration_lock(folder: DataFolder) -> Iterator[None]:
    # Migrations commit one by one, so a second connection holds the lock, in a transaction, as PgBouncer requires.
    with psycopg.connect(environment.connection_string(folder)) as guard:
        _check_version_and_encoding(guard.info)
        guard.execute("SELECT pg_advisory_xact_lock(%s)", [_MIGRATION_LOCK])
        yield


def upgrade(new_roles: Iterable[str] = ()) -> int:
    """Call as the owner, under the lock. The service's roles get their rights on whatever is new."""
    service_roles, pending = {*roles.service_roles(), *new_roles}, pending_migrations()
    if pending:
        call_command("migrate", verbosity=0, skip_checks=True)
    _create_queues()
    roles.grant(sorted(service_roles))
    return len(pending)


def require_owner(command: str) -> None:
    if not roles.is_owner():
        raise FatalError(
            f"The role “{roles.current_role()}” does not own the ledger's tables, and cannot create them. "
            f"Run `{command}` with the owner's DATABASE_URL."
        )


def require_current() -> None:
    role = roles.current_role()
    advice = "infraledger-server migrate" + ("" if roles.is_owner() else f" --grant {shlex.quote(role)}")
    advice = f"Run this with the owner's DATABASE_URL: {advice}"
    if not roles.can_read_tables():
        raise FatalError(f"The role “{role}” has no rights on the ledger's tables. {advice}")
    if pending := pending_migrations():
        raise FatalError(f"The database lacks {pluralize(len(pending), 'migration')}, from {pending[0]} on. {advice}")
    if _missing_queues():
        raise FatalError(f"The database lacks its queue for background work. {advice}")


def pending_migrations() -> list[str]:
    executor = MigrationExecutor(connection)
    loader = executor.loader
    if unknown := [name for app, name in loader.applied_migrations if (app, name) not in loader.graph.nodes]:
        raise FatalError(f"A newer infraledger has used this database (migration {max(unknown)}). Upgrade this one.")
    return [str(migration) for migration, _ in executor.migration_plan(loader.graph.leaf_nodes())]


def _check_version_and_encoding(server: psycopg.ConnectionInfo) -> None:
    if (major := server.server_version // 10_000) < OLDEST_MAJOR:
        raise FatalError(f"DATABASE_URL names a PostgreSQL {major} server. infraledger needs {OLDEST_MAJOR} or newer.")
    if (encoding := server.parameter_status("server_encoding")) != "UTF8":
        raise FatalError(
            f"DATABASE_URL names a database whose encoding is {encoding}. Create one with ENCODING 'UTF8'."
        )


def _missing_queues() -> list[str]:
    with connection.cursor() as cursor:
        cursor.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'pgmq'")
        tables = {name for (name,) in cursor.fetchall()}
    return [name for name in celery.app.amqp.queues if f"q_{name}" not in tables]


def _create_queues() -> None:
    """Here rather than in the workers, whose role may create nothing."""
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SELECT to_regclass('pgmq.meta')")
        if cursor.fetchone() == (None,):
            cursor.execute(get_embedded_install_sql())
        for name in _missing_queues():
            cursor.execute("SELECT pgmq.create(%s), pgmq.enable_notify_insert(%s)", [name, name])
