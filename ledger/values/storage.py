"""How values are serialized, hashed and written. docs/formats.md defines the hash."""

import json
import re
import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256

from django.db import connection

from infraledger.protocol.envelopes import SALT_BYTES
from infraledger.records.entries import Entry
from infraledger.records.json_documents import Json, canonical_json
from infraledger.records.values import PLACEHOLDERS, RecordedValues, ValueChange, by_address
from ledger.db.columns import hash64, storable
from ledger.values.models import ResourceValues, RunValues

HASH_BYTES = 32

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


def document_hash(salt: bytes, document: bytes) -> bytes:
    return sha256(salt + document).digest()


def values_hash(salt: bytes, hashes: bytes) -> str:
    return "sha256:" + sha256(salt + hashes).hexdigest()


def parse_documents(documents: Iterable[bytes]) -> list[ValueChange]:
    return [ValueChange._make(row) for rows in json.loads(b"[%b]" % b",".join(documents)) for row in rows]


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


def write_values(entry: Entry[RecordedValues], values: SerializedValues, received_at: datetime) -> None:
    """Call it in the transaction that appends the entry."""
    RunValues.objects.create(
        entry=entry.index,
        run=entry.record.run,
        stack=storable(entry.envelope.stack or ""),
        environment=storable(entry.envelope.environment or ""),
        plan_hash=entry.record.plan_hash or "",
        received_at=received_at,
        salt=values.salt,
        hashes=values.hashes,
        words=values.words,
        terms=values.terms,
    )
    sql = f'COPY {ResourceValues._meta.db_table} (entry, "position", resource, document) FROM STDIN'
    with connection.cursor() as cursor, connection.wrap_database_errors, cursor.copy(sql) as copy:
        for position, (address, document) in enumerate(values.documents.items()):
            copy.write_row((entry.index, position, hash64(address), document))


def erase_values(entries: Sequence[int], deleted_by: int) -> None:
    """Call it in the transaction that appends the entry `deleted_by`."""
    ResourceValues.objects.filter(entry__in=entries).delete()
    RunValues.objects.filter(entry__in=entries).update(deleted_by=deleted_by, salt=b"", hashes=b"", words="", terms=[])
