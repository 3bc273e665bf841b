"""Opening a ledger, rotating its signing key, and confirming its clock."""

from contextlib import suppress
from datetime import date

from django.db import transaction

from infraledger.controls import assessment
from infraledger.engine.entry_store import EntryStore, Window
from infraledger.engine.index_keys import subject_key
from infraledger.engine.message_formatting import format_utc
from infraledger.records.administration import ClockConfirmation, ControlsUpgrade, KeyChange, Opening
from infraledger.records.entries import of_kind
from infraledger.records.ids import content_id
from ledger.accounts.errors import InvalidRequestError
from ledger.accounts.permissions import Permission
from ledger.accounts.principals import SERVER, Principal
from ledger.append import AppendContext, AppendedEntry, Draft, append, append_under_lock
from ledger.integrity.key_history import KEY_SUBJECT, key_periods
from ledger.integrity.rebuild import upgrade_projections
from ledger.log.checkpoint_signer import CheckpointSigner, current_checkpoint, key_folder, opening_record, verified_head
from ledger.log.clock import CONFIRM_CLOCK_COMMAND, ClockSample, ClockSkewError
from ledger.log.head import current_frontier, lock_head
from ledger.log.keyring import keyring
from ledger.log.signing_keys import KeyRotationError
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.projections.models import ProjectionState
from ledger.projections.replay import ProgressCallback, no_progress

CLOCK_SUBJECT = content_id("clock")
_UPGRADE_SUBJECT = content_id("controls version")


def rotate_key(by: Principal, reason: str | None = None) -> AppendedEntry:
    """write next.key -> commit the entry -> sign with the new key -> replace the old key with it

    If it is interrupted before the commit, nothing has changed. After it, the next signer takes the last two steps.
    """
    by.require(Permission.ADMINISTER)
    current_checkpoint()  # completes an interrupted rotation, whose key must not be overwritten
    return append_under_lock(lambda _: [Draft(by, _key_change(reason), KEY_SUBJECT)]).entries[0]


def remove_unused_successor_key() -> None:
    """Removes the key of a rotation that was interrupted before its entry."""
    if not keyring().is_remote and key_folder().successor_path.exists():
        with transaction.atomic():
            lock_head()
            signer, _ = verified_head()
            if signer.key == key_folder().read().signer.verifier:
                key_folder().drop_successor()


def _key_change(reason: str | None) -> KeyChange:
    signer, frontier = verified_head()
    keys = keyring()
    old = keys.signer()
    if old.verifier != signer.key:
        raise InvalidRequestError(f"The last rotation is not complete: the retired key is still in {keys.place}.")
    try:
        new = keys.new_successor(old.verifier.name)
    except KeyRotationError as error:
        raise InvalidRequestError(str(error)) from None
    if new.verifier in {period.key for period in key_periods()}:
        raise InvalidRequestError(f"The second key in {keys.place} has had its turn, and no key comes back. Remove it.")
    return KeyChange(key=str(new.verifier), handover=old.hand_over(new, frontier), reason=reason)


def confirm_clock(by: Principal, today: date) -> AppendedEntry | None:
    """None if the clock needed no confirming. `today` may be that of any time zone."""
    by.require(Permission.ADMINISTER)

    def make_drafts(context: AppendContext) -> list[Draft]:
        clock = context.clock
        require_today(clock, today)
        if not clock.last_entry_at or not (clock.has_jumped or _is_behind_unconfirmed(context)):
            return []
        return [Draft(by, ClockConfirmation(clock.database_time, clock.last_entry_at), CLOCK_SUBJECT)]

    return next(iter(append_under_lock(make_drafts).entries), None)


def require_today(clock: ClockSample, today: date) -> None:
    if abs((clock.database_time.date() - today).days) > 1:
        raise InvalidRequestError(
            f"The database's clock reads {format_utc(clock.database_time)}, not {today}. Set it right."
        )


def require_running_clock(context: AppendContext) -> None:
    """While the clock is behind the last entry, the ledger's time stands still, so nothing would expire."""
    if _is_behind_unconfirmed(context):
        raise ClockSkewError(
            "The gate cannot tell whether the break-glass or waiver that this apply needs has run out, because the "
            f"database's clock reads {format_utc(context.clock.database_time)}, before the last entry, of "
            f"{format_utc(context.now)}. If the clock is wrong, set it right. "
            f"If it is right, confirm it with today's date: {CONFIRM_CLOCK_COMMAND}"
        )


def _is_behind_unconfirmed(context: AppendContext) -> bool:
    if not context.clock.is_behind:
        return False
    return not any(
        entry.received_at == context.now
        for entry in context.store.find(subject_key(CLOCK_SUBJECT), window=Window(limit=1))
    )


def record_upgrade() -> None:
    """Once the rebuild has stored its count. If the server dies before this entry, the next start appends it."""

    def make_drafts(context: AppendContext) -> list[Draft]:
        if (before := _version_in_log(context.store)) == assessment.CONTROLS_VERSION:
            return []
        changed = ProjectionState.objects.get().verdicts_changed
        return [Draft(SERVER, ControlsUpgrade(before, assessment.CONTROLS_VERSION, changed), _UPGRADE_SUBJECT)]

    is_rebuilt = ProjectionState.objects.filter(controls=assessment.CONTROLS_VERSION).exists()
    if is_rebuilt and _version_in_log(DatabaseEntryStore()) != assessment.CONTROLS_VERSION:
        with suppress(ClockSkewError):  # the server must start, and the command that confirms the clock too
            append_under_lock(make_drafts)


def _version_in_log(store: EntryStore) -> int:
    entries = store.find(subject_key(content_id("opening")), subject_key(_UPGRADE_SUBJECT))
    if upgrades := of_kind(ControlsUpgrade, entries):
        return upgrades[-1].record.to_version
    return next((opening.record.controls for opening in of_kind(Opening, entries)), None) or 1


def open_ledger(progress: ProgressCallback = no_progress) -> None:
    upgrade_projections(progress)
    if current_frontier().size == 0:
        keyring().create_if_missing()
        append([Draft(SERVER, opening_record(CheckpointSigner().key), content_id("opening"), deduplicate=True)])
    current_checkpoint()  # raises LogDivergedError at startup, rather than at the first record
    remove_unused_successor_key()
    keyring().masking_key(create=True)  # digests are keyed with it, so every backup from now on must hold it
    record_upgrade()
