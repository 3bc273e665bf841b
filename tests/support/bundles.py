"""Signed logs and evidence bundles with no database, and ways to tamper with them."""

import io
import zipfile
from dataclasses import replace
from hashlib import sha256

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from infraledger.audit.bundle import FileDigest, Manifest, write_bundle
from infraledger.audit.compiler import derive_audit
from infraledger.audit.log import RawEntry
from infraledger.audit.scope import resolve_parameters
from infraledger.audit.verify.bundles import verify_bundle
from infraledger.audit.verify.receipts import SavedCheckpoint
from infraledger.audit.verify.trusted_keys import TrustedKeys
from infraledger.audit.verify_instructions import VerifierDetails
from infraledger.engine.entry_store import MemoryEntryStore
from infraledger.protocol.checkpoints import Checkpoint, Receipt
from infraledger.protocol.envelopes import body_hash
from infraledger.protocol.handovers import Handover
from infraledger.protocol.notes import VerifierKey, note_text, signed_note
from infraledger.protocol.tree import Frontier, inclusion_spans, leaf_hash
from infraledger.records.administration import KeyChange, Opening
from infraledger.records.decisions import GateDecision
from infraledger.records.entries import SenderContext, serialize_body
from infraledger.records.redactions import Redaction, Replacement
from tests.support.memory_ledger import MemoryLedger

ORIGIN = "infraledger/test"


class Key:
    def __init__(self, seed="first"):
        self.private = Ed25519PrivateKey.from_private_bytes(sha256(seed.encode()).digest())
        self.verifier = VerifierKey(ORIGIN, self.private.public_key().public_bytes_raw())

    def sign(self, text):
        return signed_note(text, self.verifier, self.private.sign(text.encode()))


def root_of(stored):
    frontier = Frontier()
    for entry in stored:
        frontier, _ = frontier.extended(leaf_hash(entry.envelope))
    return frontier.root


class SignedHistory(MemoryLedger):
    """Also keeps each entry as the server stores it."""

    def __init__(self, **options):
        super().__init__(**options)
        self.stored, self.handovers, self.key = [], [], Key()
        self.first_key = self.key.verifier
        self._append(Opening(ORIGIN, str(self.first_key)), "log", None, self.now, SenderContext("server"), "server")

    @property
    def checkpoint(self):
        return self.key.sign(self._tree.text)

    def receipt(self, index):
        proof = [root_of(self.stored[span.start : span.end]) for span in inclusion_spans(index, len(self.stored))]
        return str(Receipt(self.stored[index].envelope, index, tuple(proof), self.checkpoint))

    def rotate(self, seed="second"):
        new = Key(seed)
        text = Handover(self._tree, self.key.verifier, new.verifier).text
        self.handovers.append(self.key.sign(text) + new.sign(text)[len(text) + 1 :])
        self.add(KeyChange(str(new.verifier), self.handovers[-1]))
        self.key = new

    def redact(self, text):
        found = [index for index, entry in enumerate(self.stored) if text.encode() in entry.body]
        bodies = tuple(Replacement(at, self.stored[at].body.decode().replace(text, "[redacted]")) for at in found)
        self.add(
            Redaction("A leak", "root", self.now, "[redacted]", bodies), context=SenderContext("toor"), source="person"
        )
        for index in found:
            self.stored[index] = RawEntry(self.stored[index].envelope)

    def audit(self, query="", **parameters):
        envelopes = [RawEntry(entry.envelope) for entry in self.stored]
        return derive_audit(
            envelopes, resolve_parameters(query, self.now, **parameters), self.checkpoint, stored=StoredCopy(self)
        )

    def report(self, name, query="", **parameters):
        with self.audit(query, **parameters) as audit:
            return [dict(zip(audit.tables[name].report.header, row, strict=True)) for row in audit.tables[name].rows]

    def bundle(self, query="", **parameters):
        """Its files, by name."""
        with self.audit(query, **parameters) as audit:
            verifier = VerifierDetails("https://ledger.example.com", "0" * 64, str(self.key.verifier))
            write_bundle(file := io.BytesIO(), audit, self.key.sign, verifier, self.handovers)
        with zipfile.ZipFile(file) as archive:
            return {name: archive.read(name) for name in archive.namelist()}

    @property
    def _tree(self):
        return Checkpoint(ORIGIN, len(self.stored), root_of(self.stored))

    def _append(self, record, subject, *arguments):
        super()._append(record, subject, *arguments)
        entry = self.entries[-1]
        salt, body = sha256(str(entry.index).encode()).digest()[:16], serialize_body(record, entry.context)
        about = record.run if isinstance(record, GateDecision) else record
        where = {name: getattr(about, name, None) for name in ("stack", "environment", "phase")}
        envelope = replace(entry.envelope, body_hash=body_hash(salt, body), **where)
        self.stored.append(RawEntry(envelope.encode(), salt, body))


class StoredCopy(MemoryEntryStore):
    """A history's bodies and index, as the server gives them to an export."""

    def __init__(self, history):
        super().__init__(history.entries)
        self._stored = history.stored

    def bodies(self, indexes):
        return [(index, *self._stored[index][1:]) for index in indexes]

    def prefetch(self, keys):
        pass


def zipped(files):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items() if isinstance(files, dict) else files:
            archive.writestr(name, data)
    return file.getvalue()


def relisted(files, key=None, **changes):
    """With the manifest's hashes put right: signed again by the holder of `key`, or else under the old signature."""
    note = files["manifest"].decode()
    digests = {
        name: FileDigest(sha256(data).hexdigest(), len(data)) for name, data in files.items() if name != "manifest"
    }
    text = replace(Manifest.read(note_text(note)), files=digests, **changes).text
    return files | {"manifest": (key.sign(text) if key else note.replace(note_text(note), text)).encode()}


def verified(bundle, key=None, kept=()):
    file = io.BytesIO(bundle if isinstance(bundle, bytes) else zipped(bundle))
    return verify_bundle(
        file, TrustedKeys(key or Key().verifier), [SavedCheckpoint.read("kept", text) for text in kept]
    )


def failures(*arguments, **options):
    return [str(failure) for failure in verified(*arguments, **options).failures]
