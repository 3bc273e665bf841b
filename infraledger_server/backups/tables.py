"""Copies the tables out of a database and into one. Only rows are saved: migrations create the tables and triggers.

That needs no pg_dump of the right version, and lets a restore be one transaction that is checked before it commits.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import IO, Any

from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from psycopg.sql import SQL, Composed, Identifier

from infraledger_server.errors import FatalError
from ledger.log.entries import entries_at
from ledger.log.models import LogEntry, LogHead
from ledger.log.tree import StoredTree

# The head is computed from the entries. A session that was ended must not come back, nor its forms.
_EXCLUDED = ("log_head", "django_session", "ledger_formsubmission", "ledger_unsentform")
_COLUMNS = """
    SELECT attname FROM pg_attribute
    WHERE attrelid = quote_ident(%s)::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum
"""
_SEQUENCES = """
    SELECT attname, sequence FROM pg_attribute, pg_get_serial_sequence(attrelid::regclass::text, attname) AS sequence
    WHERE attrelid = quote_ident(%s)::regclass AND attidentity <> ''
"""
_FUNCTIONS = """
    SELECT oid::regprocedure::text FROM pg_proc
    WHERE pronamespace = quote_ident(current_schema())::regnamespace AND proname = ANY(%s)
"""
_LOG_FUNCTIONS = ["log_only_grows", "log_only_redacts", "log_redact", "log_replacements"]


def configure_transaction() -> None:
    """Whatever the database's own settings, values have one text format, and a long copy does not time out."""
    _run(
        "SET LOCAL datestyle = ISO; SET LOCAL intervalstyle = postgres; SET LOCAL extra_float_digits = 3; "
        "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0"
    )


def applied_migrations() -> list[str]:
    return sorted(".".join(node) for node in MigrationExecutor(connection).loader.applied_migrations)


def log_size() -> int:
    return LogEntry.objects.count() if _run("SELECT to_regclass('log_entry')") != [(None,)] else 0


def columns_to_save() -> dict[str, list[str]]:
    return {name: [column for (column,) in _run(_COLUMNS, name)] for name in _tables() if name not in _EXCLUDED}


def copy_out(table: str, columns: Sequence[str], file: IO[bytes]) -> None:
    with connection.cursor() as cursor, cursor.copy(_copy(table, columns, "TO STDOUT")) as copy:
        buffer = bytearray()  # rows come one at a time
        for row in copy:
            buffer += row
            if len(buffer) > 1 << 18:
                file.write(buffer)
                buffer.clear()
        file.write(buffer)


def create_empty(migrations: Collection[str]) -> None:
    """Empty tables, as those migrations left them. Call only where the log is empty."""
    applied = applied_migrations()
    if set(applied) - set(migrations):
        _drop_everything()
    executor = MigrationExecutor(connection)
    known = {".".join(node): node for node in executor.loader.graph.nodes}
    if unknown := set(migrations) - known.keys():
        raise FatalError(f"A newer infraledger made this backup (migration {max(unknown)}). Upgrade this one.")
    everything = executor.migration_plan(executor.loader.graph.leaf_nodes())
    executor.migrate([], plan=[step for step in everything if str(step[0]) in migrations])
    names = [Identifier(name) for name in _tables() if not name.startswith("log_")]
    _run(SQL("TRUNCATE {}").format(SQL(", ").join(names)))


def copy_in(table: str, columns: Sequence[str], chunks: Iterable[bytes]) -> None:
    with connection.cursor() as cursor, cursor.copy(_copy(table, columns, "FROM STDIN")) as copy:
        for chunk in chunks:
            copy.write(chunk)
    for column, sequence in _run(_SEQUENCES, table):
        _run(SQL("SELECT setval(%s, max({})) FROM {}").format(Identifier(column), Identifier(table)), sequence)


def finish_loading() -> None:
    _run("SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED")  # a table with checks pending cannot be altered
    _run(SQL("ANALYZE {}").format(SQL(", ").join(map(Identifier, _tables()))))
    if last := LogEntry.objects.order_by("index").last():
        frontier, received_at = StoredTree().frontier_at(last.index + 1), entries_at([last.index])[0].read().received_at
        LogHead.objects.update(size=frontier.size, frontier=b"".join(frontier.hashes), received_at=received_at)


def _tables() -> list[str]:
    """By the migrations that were applied, since the database may be of an earlier version, or hold others' tables."""
    loader = MigrationExecutor(connection).loader
    state = loader.project_state([node for node in loader.applied_migrations if node in loader.graph.nodes])
    return sorted(model._meta.db_table for model in state.apps.get_models(include_auto_created=True))


def _drop_everything() -> None:
    _run(SQL("DROP TABLE {}, django_migrations CASCADE").format(SQL(", ").join(map(Identifier, _tables()))))
    for (function,) in _run(_FUNCTIONS, _LOG_FUNCTIONS):
        _run(f"DROP FUNCTION {function}")


def _copy(table: str, columns: Sequence[str], direction: str) -> Composed:
    return SQL("COPY {} ({}) {}").format(Identifier(table), SQL(", ").join(map(Identifier, columns)), SQL(direction))


def _run(statement: str | Composed, *parameters: Any) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        text = statement if isinstance(statement, str) else statement.as_string(connection.connection)
        cursor.execute(text, parameters or None)
        return cursor.fetchall() if cursor.description else []
