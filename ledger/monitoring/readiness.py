"""Whether this server could take an entry now, and if not, why."""

import os
from functools import cache

from django.conf import settings
from django.db import connection
from django.db.migrations.loader import MigrationLoader

from ledger.accounts.errors import NotReadyError
from ledger.log.checkpoint_signer import verified_head
from ledger.log.clock import read_clock
from ledger.log.durability import UnreplicatedError, check_replica
from ledger.log.errors import full_disk
from ledger.log.keyring import keyring
from ledger.monitoring import DRAINING_FILE
from ledger.projections import registry
from ledger.projections.models import ProjectionState

_DISK_FULL_SECONDS = 30  # then it reports ready again, since only a write can show that there is room
_STATE = f"""
    SELECT
        current_setting('transaction_read_only')::boolean,
        ARRAY(SELECT app || '.' || name FROM django_migrations),
        (SELECT max(version) FROM {ProjectionState._meta.db_table})
"""


def require_ready() -> None:
    if (settings.INFRALEDGER_RUN_DIR / DRAINING_FILE).exists():
        raise NotReadyError("This server is stopping.")
    _require_usable_database()
    if full_disk.is_within(_DISK_FULL_SECONDS):
        raise NotReadyError(
            f"A write found the database's disk, or this server's, full in the last {_DISK_FULL_SECONDS} seconds."
        )
    try:
        check_replica()
    except UnreplicatedError as error:
        raise NotReadyError(str(error)) from None
    verified_head()
    read_clock().check_clock_jump()
    if not (keyring().is_remote or os.access(settings.INFRALEDGER_KEY_DIR, os.W_OK)):
        raise NotReadyError("The key folder cannot be written, so no checkpoint could be kept.")


def _require_usable_database() -> None:
    with connection.cursor() as cursor:
        cursor.execute(_STATE)
        is_read_only, applied, version = cursor.fetchone()
    if is_read_only:
        raise NotReadyError("The database is read-only: it is a standby, or is set to take no writes.")
    if _migrations() - set(applied):
        raise NotReadyError("The database lacks migrations that this version needs.")
    if set(applied) - _migrations():
        raise NotReadyError("A newer infraledger has migrated the database. Upgrade this server.")
    if version != registry.VERSION:
        raise NotReadyError(
            "The projections are another version's. Upgrade this server, or restart it to rebuild them."
        )


@cache
def _migrations() -> frozenset[str]:
    return frozenset(f"{app}.{name}" for app, name in MigrationLoader(None).graph.nodes)
