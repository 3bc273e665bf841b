"""Ids, derived from content so that they do not depend on the server or the order of arrival."""

from __future__ import annotations

import re
import uuid
from functools import lru_cache
from hashlib import sha256

from infraledger.records.json_documents import Json, canonical_json
from infraledger.records.parser import dump
from infraledger.records.runs import Attachment, Run, without_sensitive_digests
from infraledger.records.verdicts import Finding


def content_id(*content: Json) -> str:
    """A UUID of version 8 (RFC 9562), made from a SHA-256."""
    digest = bytearray(sha256(canonical_json(content).encode()).digest()[:16])
    digest[6] = digest[6] & 0x0F | 0x80
    digest[8] = digest[8] & 0x3F | 0x80
    return str(uuid.UUID(bytes=bytes(digest)))


def pasted_id(text: str) -> str:
    """The id in the address of a page. Any other text is returned without the spaces around it."""
    return re.split(r"[?#]", text.strip())[0].rstrip("/").rpartition("/")[2] if "/" in text else text.strip()


def run_id(run: Run) -> str:
    """From the sender's key; else from the content, if it has a time or a pipeline run id; else random."""
    if run.key:
        return content_id("run", run.stack, run.environment, run.key)
    if run.started_at or run.finished_at or (run.pipeline and run.pipeline.run_id):
        return content_id("run", dump(without_sensitive_digests(run)))
    return str(uuid.uuid4())


def imported_run_id(run: Run) -> str:
    """Never equal to a recorded run's id, so that imported and recorded runs are never merged."""
    return content_id("imported run", run.stack, run.environment, run.key or dump(run))


def attachment_id(attachment: Attachment) -> str:
    return content_id("attachment", dump(attachment))


@lru_cache(maxsize=4096)
def target_id(stack: str, environment: str) -> str:
    return content_id("target", stack, environment)


@lru_cache(maxsize=4096)
def plan_id(stack: str, environment: str, plan_hash: str) -> str:
    return content_id("plan", stack, environment, plan_hash)


def finding_id(owner: str, finding: Finding) -> str:
    """`owner` is the id of the run, target or break-glass that it was raised on."""
    return content_id("finding", owner, str(finding.control), finding.about)
