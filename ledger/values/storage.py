"""How values are serialized, hashed and written. docs/formats.md defines the hash."""

import json
import re
import secrets
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256

from django.db import connection

from infraledger.engine.index_keys import Target
from infraledger.protocol.envelopes import SALT_BYTES
from infraledger.records.entries import Entry, of_kind
from infraledger.records.json_documents import Json, canonical_json
from infraledger.records.masking import RecordMasker, unescape_body
from infraledger.records.values import PLACEHOLDERS, RecordedValues, ValueChange, by_address
from ledger.db.columns import hash64, storable
from ledger.log.entries import entries_at
from ledger.log.masks import Masks
from ledger.values.models import ResourceValues, RunValues

HASH_BYTES = 32

_DECODER = json.JSONDecoder()

MAX_WORD_LENGTH = 256
_WORD_SEPARATOR = re.compile(r"""[\s"'`,;=(){}\[\]<>]+""")


@dataclass(frozen=True)
class SerializedValues:
    """Made before the log's lock is taken."""

    salt: bytes
    documents: dict[str, bytes]  # by address
    hashes: bytes
    words: str
    terms: list[int]

    @classmethod
    def of(cls, changes: Sequence[ValueChange]) -> "SerializedValues":
        salt, words = secrets.token_bytes(SALT_BYTES), search_words(changes)
        documents = {address: canonical_json(rows).encode() for address, rows in by_address(changes).items()}
        hashes = b"".join(document_hash(salt, document) for document in documents.values())
        return cls(salt, documents, hashes, "\n".join(words), list(map(hash64, words)))

    @property
    def hash(self) -> str:
        return values_hash(self.salt, self.hashes)

    @property
    def size(self) -> int:
        return sum(map(len, self.documents.values()))

    def masked(self, masks: Masks) -> "SerializedValues":
        """Without the texts that were redacted."""
        documents = self.documents.values()
        applicable = masks and masks.applicable_to(unescape_body(b"".join(documents)))
        return self.of(masked_changes(parse_documents(documents), applicable)) if applicable else self


def masked_changes(changes: Iterable[ValueChange], mask: Callable[[str], str]) -> list[ValueChange]:
    masker = RecordMasker(mask)
    return [ValueChange._make(map(masker.document, change)) for change in changes]


def document_hash(salt: bytes, document: bytes) -> bytes:
    return sha256(salt + document).digest()


def values_hash(salt: bytes, hashes: bytes) -> str:
    return "sha256:" + sha256(salt + hashes).hexdigest()


def parse_documents(documents: Iterable[bytes]) -> list[ValueChange]:
    return [ValueChange._make(row) for rows in json.loads(b"[%b]" % b",".join(documents)) for row in rows]


def document_address(document: bytes) -> str:
    """A document is a list of rows, and each row starts with the address."""
    return str(_DECODER.raw_decode(document.decode(), len("[["))[0])


def search_words(changes: Iterable[ValueChange]) -> list[str]:
    """What `value:` finds: each single value, before or after, and each word of a text. In lower case and sorted."""
    texts = {text for change in changes for text in _leaf_texts([change.before, change.after])} - PLACEHOLDERS
    whole = {storable(text).lower().strip() for text in texts}
    words = whole.union(*map(_WORD_SEPARATOR.split, whole))
    return sorted(word for word in words if 0 < len(word) <= MAX_WORD_LENGTH and "\n" not in word)


def _leaf_texts(values: Iterable[Json]) -> Iterator[str]:
    for value in values:
        if isinstance(value, dict):
            yield from _leaf_texts(value.values())
        elif isinstance(value, list):
            yield from _leaf_texts(value)
        elif value is not None:
            yield str(value)


def values_entries_at(indexes: Collection[int]) -> list[Entry[RecordedValues]]:
    entries = of_kind(RecordedValues, (stored.read() for stored in entries_at(indexes)))
    return sorted(entries, key=lambda entry: entry.index)


def write_values(
    index: int, record: RecordedValues, target: Target, values: SerializedValues, received_at: datetime
) -> None:
    """Call it in the transaction that appends the record at that index."""
    row = _empty_row(index, record, target, received_at)
    row.salt, row.hashes, row.words, row.terms = values.salt, values.hashes, values.words, values.terms
    row.save(force_insert=True)
    sql = f'COPY {ResourceValues._meta.db_table} (entry, "position", resource, document) FROM STDIN'
    with connection.cursor() as cursor, connection.wrap_database_errors, cursor.copy(sql) as copy:
        for position, (address, document) in enumerate(values.documents.items()):
            copy.write_row((index, position, hash64(address), document))


def erase_values(entries: Sequence[Entry[RecordedValues]], *, deleted_by: int) -> None:
    """Call it in the transaction that appends the entry `deleted_by`."""
    delete_rows([entry.index for entry in entries])
    rows = []
    for entry in entries:
        target = Target(entry.envelope.stack or "", entry.envelope.environment or "")
        rows.append(_empty_row(entry.index, entry.record, target, entry.received_at))
        rows[-1].deleted_by = deleted_by
    RunValues.objects.bulk_create(rows)


def delete_rows(entries: Collection[int]) -> None:
    ResourceValues.objects.filter(entry__in=entries).delete()
    RunValues.objects.filter(entry__in=entries).delete()


def _empty_row(index: int, record: RecordedValues, target: Target, received_at: datetime) -> RunValues:
    return RunValues(
        entry=index,
        run=record.run,
        stack=storable(target.stack),
        environment=storable(target.environment),
        plan_hash=record.plan_hash or "",
        received_at=received_at,
        terms=[],
    )
