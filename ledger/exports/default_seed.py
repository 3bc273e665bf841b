"""The seed of a sample for which nobody chose one."""

from bisect import bisect_left
from datetime import datetime

from infraledger.protocol.envelopes import Envelope
from ledger.exports.models import ExportJob
from ledger.log.errors import LogCorruptError
from ledger.log.models import LogEntry
from ledger.log.tree import StoredTree


def default_seed(size: int, until: datetime | None) -> str:
    """From the root of the log's first `size` entries, less those after the period and any exports at its end.

    So asking again gives the same sample, and nobody can ask until a convenient one comes.
    """
    if until:
        size = bisect_left(range(size), until, lo=1, key=_received_at)
    while ExportJob.objects.filter(index=size - 1).exists():
        size -= 1
    return StoredTree().frontier_at(size).root.hex()[:16]


def _received_at(index: int) -> datetime:
    envelope = LogEntry.objects.filter(index=index).values_list("envelope", flat=True).first()
    if envelope is None:
        raise LogCorruptError(index, "It is missing.")
    return Envelope.read(bytes(envelope)).received_at
