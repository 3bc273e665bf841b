import io
import json
import random
import zipfile

import pytest

from infraledger.audit.bundle import CHECKSUMS, checksum_line
from infraledger.audit.verify.results import UnverifiableInputError
from infraledger.protocol.envelopes import body_hash
from tests.support.bundles import Key, SignedHistory, failures, relisted, verified, zipped
from tests.support.memory_ledger import at

ENVELOPES, BODIES, POPULATION = "log/envelopes.jsonl", "log/bodies.jsonl", "reports/population.csv"
ASKED = {"query": "env:prod", "since": at("10:00"), "until": at("12:00"), "sample_size": 2, "seed": "q1"}
UNSIGNED = "manifest: The log's key did not sign it as it stands: the bundle was changed afterwards."
RUN = "run entry of network in prod"


def history(second="Open the firewall"):
    """Entries 3, 4 and 7 are the population. The last of them came two days late."""
    log = SignedHistory()
    log.rules("approvals = 1")
    log.review()
    log.apply(author="alice", intent="Widen the subnet")
    log.apply(author="alice", pull_request=8, intent=second)
    log.apply(environment="dev", intent="Out of scope")
    log.wait("2d")
    log.apply(intent="After the period")
    log.apply(started_at=at("11:00"), finished_at=at("11:01"), intent="From a spool")
    return log


@pytest.fixture(scope="module")
def files():
    return history().bundle(**ASKED)


def edited(files, name, edit):
    lines = files[name].splitlines(keepends=True)
    return files | {name: b"".join(edit(lines))}


def without(files, name, text):
    assert text in files[name]
    return edited(files, name, lambda lines: [line for line in lines if text not in line])


def replaced(files, name, old, new):
    assert old in files[name]
    return files | {name: files[name].replace(old, new)}


def first_failure(files):
    """The forger holds the key, so the manifest is no help."""
    return failures(relisted(files, Key()))[0]


def test_a_bundle_verifies_and_withholds_other_targets_and_later_applies(files):
    outcome = verified(files)
    assert (outcome.failures, outcome.rows["population"], outcome.bodies) == ([], 3, 6)
    assert outcome.scope == "every stack in the environment prod"
    assert not [name for name, data in files.items() if b"Out of scope" in data or b"After the period" in data]


def test_the_same_request_gives_the_same_files(files):
    assert history().bundle(**ASKED) == files


def test_a_changed_body(files):
    assert failures(relisted(replaced(files, BODIES, b"Open the", b"Shut the"), Key())) == [
        f"{BODIES}, entry 4: The body of this {RUN} was altered: it is not the one that its envelope names."
    ]


def test_a_changed_body_with_its_envelope_put_right(files):
    forged = replaced(files, BODIES, b"Open the", b"Shut the")
    hashes = [json.loads(bundle[BODIES].splitlines()[4]) for bundle in (files, forged)]
    old, new = (body_hash(bytes.fromhex(digest["salt"]), digest["body"].encode()).encode() for digest in hashes)
    assert first_failure(replaced(forged, ENVELOPES, old, new)).startswith(f"{ENVELOPES}, entry 4: The envelope of")


def test_an_edited_envelope_is_named_by_its_entry_and_fails_whatever_the_checksums_say(files):
    forged = replaced(files, ENVELOPES, b'"dev"', b'"qa"')
    assert failures(forged) == [
        f"{ENVELOPES}, entry 5: The envelope of this run entry of network in qa was altered: it is not the one that "
        "was signed."
    ]
    forged[CHECKSUMS] = b"".join(map(checksum_line, forged[ENVELOPES].splitlines()))
    assert first_failure(forged).startswith(f"{ENVELOPES}: An envelope was altered")


@pytest.mark.parametrize(
    ("edit", "failure"),
    [
        (lambda lines: lines[1:], "entry 0: The envelope of entry 1 stands in its place."),
        (lambda lines: lines[:5] + lines[6:], "entry 5: The envelope of entry 6 stands in its place."),
        (lambda lines: lines[:-1], "entry 7: It is missing: the checkpoint has 8 entries."),
        (lambda lines: [*lines[:3], lines[4], lines[3], *lines[5:]], "entry 3: The envelope of entry 4 stands in"),
        (lambda lines: lines + lines[-1:], "entry 8: It was added"),
        (lambda lines: [*lines[:2], b"[]\n"], "entry 2: The envelope is malformed."),
        (lambda lines: [lines[0].replace(b"T10:00:00.000000Z", b"Z")], "entry 0: The envelope is malformed."),
        (lambda lines: [lines[0], b" " * 70_000], "line 2: The line is over 65,536 bytes long"),
    ],
    ids=["first", "dropped", "last", "swapped", "added", "malformed", "zoneless", "huge"],
)
def test_envelopes_out_of_place(files, edit, failure):
    assert first_failure(edited(files, ENVELOPES, edit)).startswith(f"{ENVELOPES}, {failure}")


@pytest.mark.parametrize(("text", "index"), [(b"Open the firewall", 4), (b"From a spool", 7)], ids=["timely", "late"])
@pytest.mark.parametrize("row_stays", [True, False])
def test_a_withheld_body(files, text, index, row_stays):
    forged = without(files if row_stays else without(files, POPULATION, text), BODIES, text)
    assert first_failure(forged).startswith(f"{BODIES}, entry {index}: The body of this {RUN} is missing.")


@pytest.mark.parametrize("index", [0, 1, 2], ids=["opening", "rules", "approval"])
def test_a_withheld_body_that_a_verdict_rests_on(files, index):
    assert first_failure(without(files, BODIES, b'"index":%d,' % index)).startswith(f"{BODIES}, entry {index}: ")


def test_swapped_bodies(files):
    swapped = edited(files, BODIES, lambda lines: [*lines[:3], lines[4], lines[3], *lines[5:]])
    assert first_failure(swapped).startswith(f"{BODIES}, line 5: The body of entry 3 is out of order")


def test_an_edited_row_with_the_hashes_put_right(files):
    forged, identity = replaced(files, POPULATION, b"violation", b"compliant"), files["population-ids.txt"].split()[1]
    failure = f"{POPULATION}, row 3: “verdict” differs in the row of id {identity.decode()}. The log gives “violation”."
    assert failures(relisted(forged, Key())) == [failure]
    assert failures(relisted(forged)) == [UNSIGNED, failure]
    assert failures(forged) == [failure]


def test_a_dropped_row_and_an_added_one(files):
    assert first_failure(without(files, POPULATION, b"From a spool")).startswith(f"{POPULATION}, row 4: The log gives")
    added = edited(files, POPULATION, lambda lines: lines + lines[-1:])
    assert first_failure(added) == f"{POPULATION}, row 5: This row was added. The log gives 3, after the header."


def test_no_file_can_be_altered_or_dropped_unnoticed(files):
    for name in files:
        assert failures(files | {name: files[name] + b" "})[0].startswith(name)
        assert failures({other: data for other, data in files.items() if other != name})[0].startswith(name)


def test_not_even_the_keys_holder_can_reword_the_cover_or_add_a_file(files):
    assert first_failure(replaced(files, "cover.txt", b"Infra", b"All infra")).startswith("cover.txt, line 1: ")
    assert first_failure(files | {"summary.txt": b"All is well"}).startswith("summary.txt: It was added")


def test_another_key(files):
    (failure,) = verified(files, Key("another").verifier).failures
    assert (failure.altered, str(failure)[:58]) == (False, "log/checkpoint: It is not signed by the key that you gave.")


def test_a_period_that_was_narrowed_afterwards(files):
    narrower = history().bundle(**ASKED | {"until": at("10:03")})
    assert failures(relisted(narrower | {"manifest": files["manifest"]})) == [UNSIGNED]
    assert verified(narrower).parameters.until == at("10:03")


def test_a_history_rewritten_and_signed_with_the_real_key(files):
    rewritten, honest = history("Nothing to see").bundle(**ASKED), history()
    assert failures(rewritten) == []
    for kept in (honest.checkpoint, honest.receipt(4)):
        assert failures(files, kept=[kept]) == []
        assert failures(rewritten, kept=[kept])[0].startswith(
            "kept: History was rewritten: the bundle's entries 0 to 7"
        )


def test_a_bundle_must_extend_a_saved_checkpoint():
    log = history()
    earlier, bundle = log.checkpoint, log.bundle()
    log.apply()
    assert verified(log.bundle(), kept=[earlier]).agrees_with == [("kept", 8)]
    assert failures(bundle, kept=[log.checkpoint])[0].startswith("kept: Only a proof can show that the log of 9")


def test_a_redacted_run_stays_marked_with_its_verdict():
    log = history()
    log.redact("firewall")
    bundle = log.bundle(**ASKED)
    assert (failures(bundle), verified(bundle).redacted) == ([], 1)
    assert not [name for name, data in bundle.items() if b"firewall" in data]
    rows = [(row["intent"], row["verdict"], row["redacted"]) for row in log.report("population", **ASKED)]
    assert rows[:2] == [("Widen the subnet", "compliant", "no"), ("Open the [redacted]", "violation", "yes")]
    assert first_failure(without(bundle, BODIES, b"A leak")).startswith(f"{BODIES}, entry 8: ")


def test_either_key_verifies_after_a_rotation():
    log = history()
    kept, retired = log.checkpoint, log.key
    log.rotate()
    bundle = log.bundle()
    assert failures(bundle, log.first_key, [kept]) == failures(bundle, log.key.verifier, [kept]) == []
    assert failures(relisted(bundle, retired)) == [UNSIGNED]


def test_under_another_version_the_log_is_checked_and_the_reports_are_not_compared(files):
    other = relisted(replaced(files, POPULATION, b"violation", b"flagged"), Key(), controls=999)
    outcome = verified(other)
    assert (outcome.failures, outcome.controls, outcome.rows) == ([], 999, None)
    assert failures(relisted(files, controls=999)) == [UNSIGNED]
    assert failures(replaced(other, POPULATION, b"flagged", b"cleared"))[0].startswith(f"{POPULATION}: It was altered")
    assert first_failure(without(other, BODIES, b"From a spool")).startswith(f"{BODIES}, entry 7: ")


def test_a_bundle_that_was_unpacked_and_zipped_again(files):
    again = {"q1/": b"", "q1/.DS_Store": b"x", "__MACOSX/q1/._manifest": b"x"}
    outcome = verified(again | {f"q1/{name}": data for name, data in reversed(files.items())})
    assert (outcome.failures, len(outcome.notes)) == ([], 1)
    assert failures({name.replace("/", "\\"): data for name, data in files.items()}) == []


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_a_zip_that_other_tools_would_read_differently(files):
    assert failures(zipped([*files.items(), ("cover.txt", b"All is well")]))[0].startswith(
        "cover.txt: It is in the zip"
    )
    assert failures(zipped({"cover.txt": b"All is well"}) + zipped(files))[0].startswith("the zip: It holds data")
    with zipfile.ZipFile(file := io.BytesIO(zipped(files)), "a") as archive:
        archive.comment = b"All is well"
    assert failures(file.getvalue())[0].startswith("the zip: It has a comment")


def test_a_bomb_is_not_unpacked(files, monkeypatch):
    bomb = zipped(relisted(files | dict.fromkeys(["cover.txt", "extra"], bytes(5_000_000))))
    unpacked, read = [], zipfile.ZipExtFile.read
    monkeypatch.setattr(zipfile.ZipExtFile, "read", lambda *given: unpacked.append(read(*given)) or unpacked[-1])
    assert [failure.file for failure in verified(bomb).failures] == ["manifest", "cover.txt", "extra"]
    assert sum(map(len, unpacked)) < 500_000


def test_a_damaged_zip_never_raises_anything_else(files):
    whole, chance = zipped(files), random.Random(1)
    with pytest.raises(UnverifiableInputError, match="cut short"):
        verified(whole[:-30])
    with pytest.raises(UnverifiableInputError, match="not an evidence bundle"):
        verified({"tfplan": b""})
    noticed = 0
    for place in [*chance.sample(range(len(whole)), 20), *chance.sample(range(len(whole) - 1200, len(whole)), 40)]:
        try:
            noticed += bool(failures(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :]))
        except UnverifiableInputError:
            noticed += 1
    assert noticed > 30  # the others struck dates and the like
