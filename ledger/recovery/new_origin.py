"""Continues the log under a new origin, so that no key signs two histories.

    make the new key durable -> commit the entry -> replace the last checkpoint with the new origin's

If it is interrupted before the commit, nothing has changed. After it, running `recover` again takes the last step.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from django.conf import settings
from django.core.files.storage import storages

from infraledger.audit.verify.trusted_keys import TrustedKeys
from infraledger.engine.message_formatting import format_utc
from infraledger.protocol.checkpoints import Checkpoint
from infraledger.protocol.handovers import Handover
from infraledger.records.administration import ClockConfirmation, KeyChange
from ledger.accounts.errors import InvalidRequestError
from ledger.accounts.principals import SERVER
from ledger.append import Draft, append_unsigned
from ledger.integrity.actions import CLOCK_SUBJECT, require_today
from ledger.integrity.key_history import KEY_SUBJECT
from ledger.integrity.rebuild import upgrade_projections
from ledger.log.checkpoint_signer import key_folder, read_keyring
from ledger.log.head import current_frontier, lock_head
from ledger.log.keyring import SettingsKeyring, keyring
from ledger.log.signing_keys import KeyringSnapshot, SigningKey, encode_signing_key, new_origin_name
from ledger.projections.replay import ProgressCallback
from ledger.recovery.credentials import revoke_all_credentials
from ledger.recovery.signed_checkpoints import SignedCheckpoint


def clock_confirmation(today: date | None) -> list[Draft]:
    """A new machine's clock may have jumped, and `clock confirm` cannot run yet, so `today` confirms it."""
    clock = lock_head().clock
    if not (clock.last_entry_at and clock.has_jumped):
        return []
    if today is None:
        raise InvalidRequestError(
            f"The database's clock reads {format_utc(clock.database_time)}, long after the last entry, of "
            f"{format_utc(clock.last_entry_at)}. If it is right, add --today YYYY-MM-DD. Nothing was changed."
        )
    require_today(clock, today)
    return [Draft(SERVER, ClockConfirmation(clock.database_time, clock.last_entry_at), CLOCK_SUBJECT)]


def _append_recovery_entries(drafts: Sequence[Draft], progress: ProgressCallback) -> None:
    upgrade_projections(progress)
    append_unsigned(drafts)


@dataclass(frozen=True)
class NewOriginRequest:
    reason: str
    keep_credentials: bool
    signer: SigningKey | None = None  # given when the keys come from the settings, so that the server cannot create one
    today: date | None = None


def begin(
    request: NewOriginRequest, keys: TrustedKeys, abandoned: SignedCheckpoint, progress: ProgressCallback
) -> Handover:
    """Call under the head's lock, and `complete` after the commit."""
    confirmation = clock_confirmation(request.today)
    old, head = read_keyring().signers.get(keys.current), current_frontier()
    new = (
        _validate_given_key(request.signer, keys)
        if keyring().is_remote
        else key_folder().new_successor(new_origin_name())
    )
    last = Checkpoint(keys.current.name, head.size, head.root)
    handover = Handover(last, keys.current, new.verifier, abandoned.checkpoint, is_endorsed=old is not None)
    change = KeyChange(
        key=str(new.verifier),
        handover=new.sign(handover) + (old.sign(handover).rpartition("\n\n")[2] if old else ""),
        reason=request.reason,
        abandoned=abandoned.note,
        lost_from=head.size,
        lost_until=abandoned.size,
        credentials_kept=request.keep_credentials,
    )
    revocations = [] if request.keep_credentials else revoke_all_credentials()
    _append_recovery_entries([Draft(SERVER, change, KEY_SUBJECT), *confirmation, *revocations], progress)
    return handover


def interrupted_handover(keys: TrustedKeys, snapshot: KeyringSnapshot, given: SigningKey | None) -> Handover | None:
    """A new origin that has its entry, while the last checkpoint is still the one that it abandoned."""
    if not keys.handovers or (last := keys.handovers[-1]).abandoned != snapshot.checkpoint:
        return None
    successor = given or snapshot.successor
    return last if successor and successor.verifier == last.new else None


def complete(given: SigningKey | None) -> None:
    signer = given or read_keyring().successor
    assert signer
    checkpoint = signer.checkpoint(current_frontier())
    if given:
        _keyring_of(given).save_checkpoint(given.sign(checkpoint), checkpoint, check_consistent=lambda _: None)
    else:
        key_folder().begin_origin(signer.sign(checkpoint))
        key_folder().promote(signer)


def _validate_given_key(signer: SigningKey | None, keys: TrustedKeys) -> SigningKey:
    make = "Save a new one from “infraledger-server key generate”, and give the file with --key."
    if signer is None:
        raise InvalidRequestError(
            f"A new origin needs a new key, and the server makes none for {keyring().place}. {make}"
        )
    new_keyring = _keyring_of(signer)
    new_keyring.create_if_missing()
    if new_keyring.read().checkpoint.size or signer.verifier.name in {key.name for key in keys.all}:
        raise InvalidRequestError(f"That key's origin, {signer.verifier.name}, has been used. {make}")
    return signer


def _keyring_of(signer: SigningKey) -> SettingsKeyring:
    return SettingsKeyring([encode_signing_key(signer)], settings.INFRALEDGER_MASKING_KEY, storages["default"])
