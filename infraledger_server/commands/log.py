"""`check`, `rebuild`, `migrate` and `clock`."""

from argparse import Namespace

from infraledger.cli.gc_tuning import tune_gc
from infraledger.cli.output import print_line
from infraledger.engine.message_formatting import format_utc, join_names
from infraledger.records.quantities import pluralize
from infraledger_server import database, environment, roles
from infraledger_server.commands.ledger_access import open_for_writing, showing_progress
from infraledger_server.errors import FatalError
from infraledger_server.folder import DataFolder
from ledger.accounts.principals import SERVER
from ledger.integrity import check as integrity_check
from ledger.integrity import rebuild as rebuilding
from ledger.integrity.actions import confirm_clock
from ledger.integrity.key_history import data_losses
from ledger.log.clock import read_clock
from ledger.log.keyring import keyring
from ledger.log.models import LogEntry


def check(options: Namespace, folder: DataFolder) -> None:
    tune_gc()
    # The ledger is not opened, because opening may rebuild the projections that are to be checked.
    with database.ready(folder):
        if not (keyring().is_remote or folder.keys.exists() or LogEntry.objects.exists()):
            print_line(f"There is nothing to check: the ledger in {folder.path} has never been used.")
            return
        with showing_progress() as progress:
            checked = integrity_check.check_integrity(progress)
        lost = data_losses()
    entries = pluralize(checked.entries, "entry", "entries")
    if checked.runs is None:
        print_line(
            f"The log is sound: {entries}. The projections were not checked: an upgrade must rebuild them first."
        )
    else:
        print_line(f"The log is sound, and the projections agree with it: {entries}, {pluralize(checked.runs, 'run')}.")
    for gap in reversed(lost):
        unchecked = f"Entry {gap.index:,} records a restore that no checkpoint vouched for. Entries may be lost."
        print_line(gap.handover.data_loss_message if gap.handover else unchecked)


def rebuild(options: Namespace, folder: DataFolder) -> None:
    tune_gc()
    with database.ready(folder), showing_progress() as progress:
        size = rebuilding.rebuild(progress)
    print_line(f"Rebuilt the projections from {pluralize(size, 'entry', 'entries')}.")


def show_clock(options: Namespace, folder: DataFolder) -> None:
    with database.ready(folder):
        sample = read_clock()
    sample.check_clock_jump()
    last = f"The last entry is of {format_utc(sample.last_entry_at)}." if sample.last_entry_at else "The log is empty."
    print_line(f"The database's clock reads {format_utc(sample.database_time)}. {last}")
    if sample.is_behind:
        print_line("Until the clock has caught up, new entries bear the last one's time.")


def confirm(options: Namespace, folder: DataFolder) -> None:
    with open_for_writing(folder, demo=options.demo):
        appended, sample = confirm_clock(SERVER, options.today), read_clock()
    print_line(
        f"Entry {appended.entry.index} confirms the clock."
        if appended
        else "The clock is in no doubt. Nothing was added."
    )
    if sample.is_behind:
        print_line(f"No break-glass or waiver runs out before {format_utc(sample.now)}. Close or revoke them by hand.")


def migrate(options: Namespace, folder: DataFolder) -> None:
    if options.grant and not environment.has_external_database():
        raise FatalError(
            "The embedded database has only one role. Set DATABASE_URL to the owner's address of your own."
        )
    with database.running(folder), database.migration_lock(folder):
        if options.check:
            database.require_current()
            print_line("No migration is pending.")
            return
        database.require_owner("migrate")
        applied = database.upgrade(options.grant)
        service_roles = roles.service_roles()
    print_line(f"Applied {pluralize(applied, 'migration')}." if applied else "No migration was pending.")
    if service_roles:
        print_line(f"{join_names(service_roles)} can run the service, and cannot alter the log.")
