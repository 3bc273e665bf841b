import io
import json
import zipfile

import pytest

from infraledger.client.remote_log import RemoteLog
from infraledger.controls.assessment import CONTROLS_VERSION
from infraledger.protocol.notes import to_base64
from infraledger.protocol.tree import consistency_spans
from tests.support.bundles import Key, SignedHistory, relisted, root_of, zipped
from tests.support.memory_ledger import at
from tests.support.samples import ROOT

STORED = sorted((ROOT / "tests/fixtures/bundles").iterdir())
KEY = str(Key().verifier)


@pytest.fixture
def log():
    log = SignedHistory()
    log.rules()
    log.apply()
    return log


@pytest.fixture
def verify(command, tmp_path):
    """Saves the file, and one for each flag, and checks it."""

    def call(content, *flags, key=KEY, **files):
        for name, data in (files | {"file": zipped(content) if isinstance(content, dict) else content}).items():
            (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return command(
            "verify", "file", "--key", key, *flags, *(part for name in files for part in (f"--{name}", name))
        )

    return call


def proof_from(size, log):
    spans = consistency_spans(size, len(log.stored))
    return json.dumps({"proof": [to_base64(root_of(log.stored[slice(*span)])) for span in spans]})


def test_it_prints_the_period_and_scope_that_it_proved(log, verify):
    bundle = log.bundle("env:prod -stack:old*", since=at("10:00"), until=at("11:00"))
    done = verify(bundle)
    assert (done.returncode, done.stderr) == (0, "")
    assert "from 2026-03-02T10:00:00Z up to but not including 2026-03-02T11:00:00Z (UTC)" in done.stdout
    assert "every stack but old* in the environment prod" in done.stdout
    assert "could have rewritten history" in done.stdout
    assert "is from before the period's end" in done.stdout
    answer = json.loads(verify(bundle, "--json", checkpoint=log.receipt(2)).stdout)
    assert (answer["verified"], answer["rows"]["population"], answer["agrees_with"][0]["size"]) == (True, 1, 3)


def test_a_failure_exits_1_and_names_the_place(log, verify):
    bundle = log.bundle()
    bundle["log/bodies.jsonl"] = bundle["log/bodies.jsonl"].replace(b"succeeded", b"failed")
    done = verify(bundle)
    assert (done.returncode, done.stdout.splitlines()[1][:28]) == (1, "  log/bodies.jsonl, entry 2:")
    answer = json.loads(verify(bundle, "--json").stdout)
    assert (answer["verified"], answer["failures"][0]["entry"], "scope" in answer) == (False, 2, False)


def test_reports_that_were_not_compared_pass_only_when_that_is_asked_for(log, verify):
    bundle = relisted(log.bundle(), log.key, controls=CONTROLS_VERSION + 1)
    results = [verify(bundle), verify(bundle, "--log-only")]
    assert [(result.returncode, "NOT COMPARED" in result.stdout) for result in results] == [(2, True), (0, True)]


@pytest.mark.parametrize(
    "saved",
    [
        str,
        str.strip,
        lambda text: text.replace("\n", " \r\n").encode("utf-16"),
        lambda text: json.dumps({"receipt": text}),
    ],
    ids=["clean", "trimmed", "Windows", "in an answer"],
)
def test_a_receipt_verifies_however_it_was_saved(log, verify, tmp_path, saved):
    (tmp_path / "key").write_text(f"\ufeff{KEY}\r\n")
    done = verify(saved(log.receipt(2)), key="key")
    assert (done.returncode, "2, a run entry of network in prod" in done.stdout) == (0, True)


def test_a_receipt_under_another_key_or_for_another_entry_does_not_pass(log, verify):
    assert verify(log.receipt(2), key=str(Key("another").verifier)).returncode == 2
    done = verify(log.receipt(1).replace("index 1", "index 0"))
    assert (done.returncode, "entry 0: The proof does not lead" in done.stdout) == (1, True)


def test_a_receipt_is_compared_with_what_was_kept(log, verify):
    early, fork = log.checkpoint, SignedHistory()
    fork.rules()
    fork.apply(intent="Otherwise")
    for _ in range(4):
        log.apply()
    assert [verify(log.receipt(3), checkpoint=kept).returncode for kept in (early, fork.checkpoint)] == [0, 1]
    done = verify(log.receipt(6), checkpoint=early)
    assert (done.returncode, "consistency?from=3&to=7" in done.stdout) == (2, True)
    results = [verify(log.receipt(6), checkpoint=kept, proof=proof_from(3, log)) for kept in (early, fork.checkpoint)]
    assert [result.returncode for result in results] == [0, 1]


def test_a_checkpoint_that_is_newer_than_the_bundle_needs_a_proof_and_the_keys_since(log, verify):
    bundle, fork = log.bundle(), SignedHistory()
    fork.rules()
    fork.apply(intent="Otherwise")
    log.apply()
    done = verify(bundle, checkpoint=log.checkpoint)
    assert (done.returncode, "consistency?from=3&to=4, and give it with --proof" in done.stdout) == (2, True)
    later = {"checkpoint": log.checkpoint, "proof": proof_from(3, log)}
    done = verify(bundle, **later)
    assert (done.returncode, "The log went on after this bundle, to 4 entries" in done.stdout) == (0, True)
    done = verify(fork.bundle(), **later)
    assert (done.returncode, "two histories" in done.stdout) == (1, True)

    log.rotate()
    later = {"checkpoint": log.checkpoint, "proof": proof_from(3, log)}
    assert "give --keys" in verify(bundle, **later).stdout
    assert verify(bundle, **later, keys=json.dumps({"changes": [{"handover": log.handovers[0]}]})).returncode == 0


def test_a_new_key_leads_back_to_what_the_old_one_signed(log, verify):
    older = [log.bundle(), log.receipt(2)]
    log.rotate()
    key, changes = str(log.key.verifier), json.dumps({"changes": [{"handover": log.handovers[0]}]})
    assert [verify(result, key=key).returncode for result in older] == [2, 2]
    assert [verify(result, key=key, keys=changes).returncode for result in older] == [0, 0]


@pytest.mark.parametrize(
    ("content", "given", "cause"),
    [
        ("id,began_at", {}, "neither an evidence bundle"),
        ("", {}, "neither an evidence bundle"),
        (b"PK\x03\x04", {}, "cut short"),
        ("", {"key": "ledger.key"}, "ledger.key: cannot be opened"),
        ("", {"key": "a+b+c"}, "--key: The verifier key is not base64"),
        ("", {"checkpoint": "<html>"}, "checkpoint: This is not a checkpoint"),
    ],
)
def test_what_cannot_be_checked_exits_2(verify, content, given, cause):
    done = verify(content, **given)
    assert (done.returncode, cause in done.stderr) == (2, True)


def test_what_the_verifier_lacks_is_told_apart_from_what_was_altered(log, verify):
    def result(*arguments, **files):
        done = verify(*arguments, **files)
        return (
            done.returncode,
            done.stdout.split()[0],
            json.loads(verify(*arguments, "--json", **files).stdout)["result"],
        )

    bundle, kept = log.bundle(), log.checkpoint
    altered = bundle | {"cover.txt": b"All is well"}
    log.rotate()
    cannot_check, failed = (2, "CANNOT", "cannot-check"), (1, "FAILED:", "altered")
    assert result(bundle, key=str(log.key.verifier)) == cannot_check
    assert result(bundle, checkpoint=log.checkpoint) == cannot_check
    assert result(bundle, checkpoint=kept.replace("\n3\n", "\n2\n")) == cannot_check
    assert result(altered, checkpoint=log.checkpoint) == failed
    assert result(bundle | {"log/checkpoint": kept.replace("\n3\n", "\n2\n").encode()}) == failed


def test_a_ledger_that_is_shorter_than_a_kept_checkpoint_was_rolled_back(log, verify, monkeypatch):
    bundle, shorter = log.bundle(), log.checkpoint
    log.apply()
    monkeypatch.setattr(RemoteLog, "key_changes", lambda _: '{"changes": []}')
    monkeypatch.setattr(RemoteLog, "checkpoint", lambda _: shorter)
    done = verify(bundle, "--url", "https://ledger.invalid", checkpoint=log.checkpoint)
    assert (done.returncode, "rolled back: it has 3 of 4 signed entries" in done.stdout) == (1, True)


def test_a_bundle_that_the_browser_unpacked_verifies_under_the_zips_name(log, command, tmp_path):
    zipfile.ZipFile(io.BytesIO(zipped(log.bundle()))).extractall(tmp_path / "q1")
    assert [command("verify", name, "--key", KEY).returncode for name in ("q1", "q1.zip", "q1/log")] == [0, 0, 2]
    (tmp_path / "q1/cover.txt").write_text("All is well")
    assert command("verify", "q1.zip", "--key", KEY).returncode == 1


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)
def test_a_stored_bundle_verifies_for_ever(command, stored):
    flags = ["--key", stored / "key", "--checkpoint", stored / "kept", "--log-only", "--json"]
    answer = json.loads(command("verify", stored / "bundle.zip", *flags).stdout)
    assert answer["failures"] == [], (
        "If the reports were meant to change, raise infraledger.controls.assessment.CONTROLS_VERSION."
    )
    assert (answer["verified"], answer["reports_compared"]) == (True, answer["controls"] == CONTROLS_VERSION)
