"""Rotating the signing key."""

import os
import shutil

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from infraledger.audit.verify.trusted_keys import TrustedKeys, read_handovers
from infraledger.protocol import VerificationError
from infraledger.protocol.checkpoints import Receipt
from infraledger.protocol.notes import VerifierKey
from infraledger.protocol.tree import Frontier
from infraledger.records.administration import KeyChange
from ledger import append
from ledger.accounts.errors import InvalidRequestError
from ledger.accounts.principals import SERVER
from ledger.integrity.actions import open_ledger, rotate_key
from ledger.integrity.check import check_integrity
from ledger.integrity.key_history import KEY_SUBJECT
from ledger.log import checkpoint_signer
from ledger.log.checkpoint_signer import CheckpointSigner, current_checkpoint, key_folder, verified_head
from ledger.log.errors import LogCorruptError
from ledger.log.head import current_frontier
from ledger.log.key_folder import KeyFolder
from ledger.log.signing_keys import SigningKey
from tests.support.ledger import Caller
from tests.support.records import run

ANYBODY = Caller()


class Crash(BaseException):
    pass


def fail_with(error):
    def fail(*_):
        raise error

    return fail


def served_key():
    return VerifierKey.read(ANYBODY.get("/log/key").text)


def keys_from(key):
    return TrustedKeys(key).with_handovers(read_handovers(ANYBODY.get("/log/keys").text))


def files():
    return sorted(path.name for path in key_folder().path.iterdir())


def test_any_key_of_the_log_verifies_the_receipts_of_all(ci):
    keys, receipts = [served_key()], [ci.record()["receipt"]]
    for _ in range(2):
        receipts.append(str(rotate_key(SERVER).receipt))
        keys.append(served_key())
        receipts.append(ci.record()["receipt"])
    assert len(set(keys)) == 3
    for key in keys:
        kinds = [keys_from(key).verify(Receipt.read(text))[0].kind for text in receipts]
        assert kinds == ["run", "key", "run", "key", "run"]
    assert check_integrity().runs == 3


def test_the_served_changes_are_proved_to_be_in_the_log(ci):
    old, index = served_key(), rotate_key(SERVER, "Yearly").entry.index
    ci.record()
    (change,) = ANYBODY.get("/log/keys").json()["changes"]
    envelope, checkpoint = keys_from(old).verify(Receipt.read(change["receipt"]))
    assert (envelope.kind, envelope.index, change["index"], checkpoint.size) == ("key", index, index, index + 2)
    assert "Yearly" not in str(change)


def test_a_retired_key_is_not_trusted_for_a_later_tree(ci):
    stolen = key_folder().signer()
    rotate_key(SERVER)
    with pytest.raises(VerificationError, match="which was retired at entry 2"):
        keys_from(stolen.verifier).open(stolen.sign(stolen.checkpoint(current_frontier())))


def test_the_old_private_key_is_overwritten(ledger):
    with key_folder().key_path.open("rb") as old:
        rotate_key(SERVER)
        assert set(old.read()) == {0}
    assert files() == ["checkpoint", "masking.key", "signing.key"]
    assert key_folder().key_path.stat().st_mode & 0o777 == 0o600


def test_a_backup_made_of_hard_links_is_left_alone(ledger, tmp_path):
    os.link(key_folder().key_path, tmp_path / "backup")
    rotate_key(SERVER)
    assert (tmp_path / "backup").read_text().startswith("PRIVATE+KEY+")


@pytest.mark.parametrize("restarts", [True, False])
@pytest.mark.parametrize(
    ("owner", "step", "counts"),
    [(append, "write_entries", False), (CheckpointSigner, "receipts", True), (KeyFolder, "promote", True)],
)
def test_a_crash_at_any_step_leaves_a_working_ledger(ci, monkeypatch, owner, step, counts, restarts):
    old = served_key()
    with monkeypatch.context() as patch:
        patch.setattr(owner, step, fail_with(Crash))
        with pytest.raises(Crash):
            rotate_key(SERVER)
    assert "next.key" in files()
    check_integrity()
    if restarts:
        open_ledger()
    receipt = Receipt.read(ci.record()["receipt"])
    assert keys_from(old).verify(receipt) == receipt.verify(served_key())
    assert (served_key() != old) == counts
    assert ("next.key" in files()) == (not counts and not restarts)
    rotate_key(SERVER)
    assert len(keys_from(old).all) == 2 + counts
    check_integrity()


def test_a_key_file_that_cannot_be_replaced_stops_only_the_next_rotation(ci, monkeypatch):
    old = served_key()
    monkeypatch.setattr(KeyFolder, "promote", fail_with(PermissionError()))
    rotate_key(SERVER)
    with pytest.raises(InvalidRequestError, match="last rotation is not complete"):
        rotate_key(SERVER)
    open_ledger()
    assert keys_from(old).verify(Receipt.read(ci.record()["receipt"]))[0].kind == "run"


def test_a_server_that_read_the_key_just_before_a_rotation_signs_with_the_new_one(ledger, monkeypatch):
    old = served_key()

    def rotate_first():
        monkeypatch.undo()
        rotate_key(SERVER)
        return current_frontier()

    monkeypatch.setattr(checkpoint_signer, "current_frontier", rotate_first)
    note = current_checkpoint()
    assert keys_from(old).open(note).size == 2


def test_a_slow_signer_keeps_the_old_key_for_the_old_tree(ledger):
    slow, frontier = verified_head()
    rotate_key(SERVER)
    assert keys_from(served_key()).open(slow.sign(frontier)).size == 1
    assert keys_from(served_key()).open(key_folder().read().note).size == 2


@pytest.mark.parametrize("restored", [["signing.key"], ["signing.key", "checkpoint"]])
def test_a_retired_key_put_back_from_a_backup_signs_nothing(ci, tmp_path, restored):
    shutil.copytree(key_folder().path, tmp_path / "backup")
    rotate_key(SERVER)
    for name in restored:
        shutil.copy(tmp_path / "backup" / name, key_folder().path)
    for response in (ci.post("/runs", run()), ci.get("/log/checkpoint")):
        assert response.status_code == 503
        assert "Entry 2 changed the log's key" in response.json()["detail"]
    with pytest.raises(LogCorruptError, match=r"Entry 2: .* does not hold that key"):
        check_integrity()


def test_a_checkpoint_of_the_old_key_can_stand_in_for_a_lost_one(ci):
    kept = current_checkpoint()
    rotate_key(SERVER)
    key_folder().checkpoint_path.write_text(kept)
    check_integrity()
    assert Receipt.read(ci.record()["receipt"]).verify(served_key())[1].size == 4


@pytest.mark.parametrize("fault", ["was not the log's key", "signed for another place"])
def test_check_names_a_key_change_that_does_not_hold(ci, fault):
    real = key_folder().signer()
    new = key_folder().new_successor(real.verifier.name)
    stranger = SigningKey.of(real.verifier.name, Ed25519PrivateKey.generate())
    note = real.hand_over(new, Frontier()) if "place" in fault else stranger.hand_over(new, current_frontier())
    append.append([append.Draft(SERVER, KeyChange(key=str(new.verifier), handover=note), KEY_SUBJECT)])
    with pytest.raises(LogCorruptError, match=f"^Entry 2: The .*{fault}"):
        check_integrity()
