"""Recovers, in one transaction, a ledger whose database is behind the last signed checkpoint."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile

from django.conf import settings

from infraledger.audit.verify.trusted_keys import TrustedKeys
from infraledger.protocol.handovers import Handover
from ledger.accounts.errors import InvalidRequestError
from ledger.integrity.rebuild import rebuild
from ledger.log.checkpoint_signer import read_keyring, save_verified_checkpoint
from ledger.log.durability import locked_head
from ledger.log.errors import LogCorruptError
from ledger.log.head import current_frontier
from ledger.projections.cursor import lock_projections
from ledger.projections.replay import ProgressCallback, no_progress
from ledger.recovery import new_origin
from ledger.recovery.credentials import replay_access_changes
from ledger.recovery.lost_entries import SavedEntries, entries_since, require_bodies, restore_entries
from ledger.recovery.new_origin import NewOriginRequest
from ledger.recovery.signed_checkpoints import (
    LAST_CHECKPOINT_LABEL,
    ExternalCheckpoints,
    SignedCheckpoint,
    check_log_and_get_keys,
    largest_checkpoint,
    require_consistent,
)
from ledger.values.integrity import replay_values


@dataclass
class RecoveryResult:
    restored: range = range(0)
    manual_steps: list[str] = field(default_factory=list)
    handover: Handover | None = None


def recover(
    files: Sequence[Path],
    external: ExternalCheckpoints,
    new_origin_request: NewOriginRequest | None = None,
    progress: ProgressCallback = no_progress,
) -> RecoveryResult:
    """Without a new origin the ledger may still be behind afterwards, if the files held only some of what was lost."""
    Path(settings.INFRALEDGER_SCRATCH_DIR).mkdir(mode=0o700, parents=True, exist_ok=True)
    given = new_origin_request.signer if new_origin_request else None
    with (
        locked_head(before_lock=lock_projections) as head,
        TemporaryFile(dir=settings.INFRALEDGER_SCRATCH_DIR) as scratch,
    ):
        keys = check_log_and_get_keys(progress)
        result = RecoveryResult(handover=new_origin.interrupted_handover(keys, read_keyring(), given))
        if not result.handover:
            saved = SavedEntries(head.frontier.size, scratch)
            for path in files:
                saved.read(path, keys)
            result = _recover(saved, keys, external, new_origin_request, progress)
    if result.handover:
        new_origin.complete(given)
    return result


def _recover(
    saved: SavedEntries,
    keys: TrustedKeys,
    external: ExternalCheckpoints,
    new_origin_request: NewOriginRequest | None,
    progress: ProgressCallback,
) -> RecoveryResult:
    snapshot = read_keyring()
    if snapshot.checkpoint.origin != keys.current.name:
        raise InvalidRequestError(
            f"The database holds the log {keys.current.name}, and the keys are of {snapshot.checkpoint.origin}."
        )
    signed = [SignedCheckpoint(LAST_CHECKPOINT_LABEL, snapshot.note), *saved.checkpoints, *external.verified(keys)]
    last, reach = largest_checkpoint(signed), saved.end
    end = max([saved.start, *(checkpoint.size for checkpoint in signed if checkpoint.size <= reach)])
    result = RecoveryResult(range(saved.start, end))
    restore_entries(saved, end)
    require_consistent(signed)
    if result.restored:
        keys, result.manual_steps = _check_and_replay(saved.start, progress)
    if new_origin_request and end >= max(last.size, saved.known_size) and keys.current in snapshot.signers:
        raise InvalidRequestError(
            "No signed entry would be lost, so the ledger needs no new origin. Nothing was changed."
        )
    if not new_origin_request and last.size <= end < saved.known_size:
        raise InvalidRequestError(_missing_entries_message(saved))
    if new_origin_request:
        result.handover = new_origin.begin(new_origin_request, keys, last, progress)
    if last.note != snapshot.note:
        save_verified_checkpoint(last.note)  # last, since a rollback would not undo it
    return result


def _check_and_replay(start: int, progress: ProgressCallback) -> tuple[TrustedKeys, list[str]]:
    require_bodies(start)
    try:
        keys = check_log_and_get_keys(progress)
    except LogCorruptError as error:
        raise InvalidRequestError(
            f"The log would not be sound with those entries, so none was taken back. {error}"
        ) from None
    replay_values(entries_since(start))
    manual_steps = replay_access_changes(entries_since(start))
    rebuild(progress)
    return keys, manual_steps


def _missing_entries_message(saved: SavedEntries) -> str:
    return (
        f"The files show that the log went on past entry {current_frontier().size - 1:,}, to {saved.known_size - 1:,} "
        "at least: a bundle never holds the entry of its own export. Give the rest, saved from /api/v1/log/entries, "
        "with a --checkpoint that covers it, or add --new-origin. Nothing was changed."
    )
