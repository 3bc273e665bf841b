"""Remembers the gate's refusals, since a waiting pipeline sends the same request again and again.

A refusal is repeated only while no entry has arrived under a key that its assessment looked up. An answer that allows
is never cached. Each web worker has its own cache.
"""

import threading
from collections import OrderedDict
from dataclasses import dataclass
from datetime import datetime, timedelta
from hashlib import sha256

from django.db import connection

from infraledger.protocol.checkpoints import Checkpoint
from infraledger.records.json_documents import JsonObject
from ledger import metrics
from ledger.accounts.principals import Principal
from ledger.db.columns import array_literal, hash64
from ledger.forges.lookup_queue import QueuedLookup, enqueue_lookups, lookups_for_run
from ledger.gate.actions import GateResult
from ledger.log.clock import time_override

# Time alone lifts only a freeze. It can also add a finding, as when a waiver expires, which shows within this long.
_MAX_AGE = timedelta(minutes=1)
_MAX_REFUSALS = 500

_STILL_HOLDS = """
    SELECT least(%(override)s::timestamptz, statement_timestamp()) BETWEEN %(since)s AND %(until)s
        AND NOT EXISTS (SELECT FROM ledger_redactionrequest WHERE index >= %(size)s)
        AND NOT ARRAY(SELECT key FROM ledger_entryindex WHERE index >= %(size)s) && %(keys)s::bigint[]
"""


@dataclass(frozen=True)
class _Refusal:
    response: JsonObject
    keys: str  # an array of their hashes
    size: int  # of the log, with the decision in it
    since: datetime
    until: datetime
    lookups: tuple[QueuedLookup, ...]


_refusals: OrderedDict[bytes, _Refusal] = OrderedDict()
_lock = threading.Lock()


def request_key(by: Principal, base_url: str, body: bytes) -> bytes:
    return sha256(ascii((by, base_url)).encode() + body).digest()


def cached_refusal(key: bytes) -> JsonObject | None:
    if (refusal := _refusals.get(key)) is None:
        return None
    limits = {name: getattr(refusal, name) for name in ("keys", "size", "since", "until")}
    with connection.cursor() as cursor:
        cursor.execute(_STILL_HOLDS, limits | {"override": time_override.get()})
        if not cursor.fetchone()[0]:
            return None
    enqueue_lookups(refusal.lookups)  # an approval may have come with no webhook
    metrics.GATE_RESPONSES.labels("refused", refusal.response["verdict"]).inc()
    return refusal.response


def cache_if_refused(key: bytes, result: GateResult, response: JsonObject) -> None:
    if result.decision.allowed:
        return
    now, freezes = result.assessment.run.began_at, result.assessment.case.requirements.freezes
    edges = (edge - timedelta.resolution for freeze in freezes for edge in (freeze.from_, freeze.until) if edge > now)
    refusal = _Refusal(
        response,
        keys=array_literal(hash64(*index_key) for index_key in result.keys_read),
        size=Checkpoint.read(result.appended.receipt.checkpoint).size,
        since=now,
        until=min([now + _MAX_AGE, *edges]),
        lookups=tuple(lookups_for_run(result.decision.run, "gate")),
    )
    with _lock:
        _refusals[key] = refusal
        _refusals.move_to_end(key)
        if len(_refusals) > _MAX_REFUSALS:
            _refusals.popitem(last=False)
