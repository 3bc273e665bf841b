"""What a run is found by: its `key:value` terms, its identifiers, and the text that bare words search."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from infraledger.controls.assessment import Assessment
from infraledger.engine.cases import RunCase
from infraledger.engine.evidence import Evidence
from infraledger.query.grammar import QueryTerm
from infraledger.query.query_keys import KEYS, SearchableRun, value_globs
from infraledger.records.errors import storable
from infraledger.reports.history import HistoryRow
from infraledger.reports.notes import Notes

_HEX = re.compile(r"(?:sha256:)?([0-9a-f]{7,64})|([0-9a-f]{8})-[0-9a-f-]{1,27}")
# Digits of a hash or id that are indexed. Two runs in a million may share them, which only shows one run too many.
_INDEXED_DIGITS = 8
# Characters of one text. Converting to lower case can use twelve bytes of memory for each.
_MAX_SEARCHED_LENGTH = 1_000_000

# No index finds what a run lacks, so these terms stand in for it. They cannot be typed.
LABEL_NAMES_KEY = "label names"  # its value is all of the run's, joined by "="
LACKS_KEY = "lacks"  # its value is one of OPTIONAL_KEYS
OPTIONAL_KEYS = ("repo", "actor")  # a run has at most one value of each


def term_text(key: str, value: str) -> str:
    return f"{key}:{storable(value).lower()}"


def term_globs(key: str, values: Iterable[str]) -> list[str]:
    """The globs over search terms that the typed values of a key stand for."""
    return [term_text(name, glob) for glob in value_globs(key, values) for name in KEYS[key].any_of or [key]]


def search_terms(assessment: Assessment, row: HistoryRow) -> set[str]:
    run = SearchableRun(assessment, row)
    values = {key.name: set(filter(None, key.values(run))) for key in KEYS.values() if key.values}
    values[LABEL_NAMES_KEY] = {"=".join(sorted({label.partition("=")[0] for label in values["label"]}))}
    values[LACKS_KEY] = {key for key in OPTIONAL_KEYS if not values[key]}
    return {term_text(key, value) for key, own in values.items() for value in own}


def run_identifiers(evidence: Evidence) -> set[str]:
    """The run's id, hashes and links, which find it when they are pasted with no key."""
    record = evidence.merged_record
    hashes = [evidence.run.id, record.plan_hash, record.plan and record.plan.changes_hash, record.lock_hash]
    links = [record.pipeline and record.pipeline.url, *(pull_request.url for pull_request in record.pull_requests)]
    return {_normalize_identifier(storable(text)) for text in (*hashes, *links) if isinstance(text, str)}


def searchable_text(assessment: Assessment, notes: Notes, addresses: Iterable[str]) -> str:
    free_texts = (*filter(None, _free_texts(assessment.case)), *(note.record.text for note in notes))
    texts = {*(text[:_MAX_SEARCHED_LENGTH] for text in free_texts), *addresses}
    return storable("\n".join(sorted(texts))).lower()


def pasted_identifiers(words: Sequence[str]) -> list[str]:
    """The bare words that look like a hash, an id or a link, in the form that `run_identifiers` gives."""
    return [_normalize_identifier(word) for word in words if _hex_digits(word) or "://" in word]


def pasted_terms(words: Sequence[str]) -> Iterator[QueryTerm]:
    """Terms for the bare words that look like a commit, or like `#412`."""
    if commits := tuple(word for word in words if _hex_digits(word) == word):
        yield QueryTerm("commit", commits)
    if numbers := tuple(word[1:] for word in words if re.fullmatch(r"[#!][0-9]+", word)):
        yield QueryTerm("pr", numbers)


def _hex_digits(text: str) -> str | None:
    match = _HEX.fullmatch(text.lower())
    return match[1] or match[2] if match else None


def _normalize_identifier(text: str) -> str:
    digits = _hex_digits(text)
    return digits[:_INDEXED_DIGITS] if digits else text.lower().rstrip("/")


def _free_texts(case: RunCase) -> Iterator[str | None]:
    evidence, record = case.evidence, case.evidence.run.record
    for run in (evidence.run, *evidence.plan_runs):
        yield from (run.record.intent, run.record.ticket)
    yield from (ticket.name for ticket in case.tickets)
    for pull_request in evidence.pull_requests:
        yield from (pull_request.title, pull_request.description)
    yield from (carried.commit.description for carried in (evidence.carried.commits if evidence.carried else ()))
    yield from (decision.comment for decision in case.decisions)
    yield from (result.value.message for result in evidence.policy_results)
    yield from (granted.waiver.reason for granted in case.waivers)
    yield from (dependency.detail for dependency in record.dependencies)
    if record.result:
        yield from record.result.errors or ()
    if record.break_glass:
        yield from (record.break_glass.reason, record.break_glass.incident)
