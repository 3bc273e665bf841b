"""The API calls that several commands share: fetching a paged list, reading a run, and posting a decision."""

from __future__ import annotations

import argparse
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import parse_qsl, urlsplit

from infraledger.cli.errors import LedgerUnreachableError
from infraledger.cli.output import as_json, print_info, print_line, warn
from infraledger.client.connection import Connection
from infraledger.client.responses import Document, RecordResponse, get_objects, get_text
from infraledger.records.errors import InvalidValueError, RecordError
from infraledger.records.fields import Record
from infraledger.records.json_documents import Json, JsonObject, canonical_json
from infraledger.records.parser import dump, load
from infraledger.records.runs import Run
from infraledger.records.times import parse_time

_PAGE_SIZE = 1000


@dataclass(frozen=True)
class PagedResults:
    results: list[Document]
    next_url: str  # empty on the last page

    @classmethod
    def fetch(cls, connection: Connection, route: str, limit: int | None = None, **parameters: str) -> PagedResults:
        results: list[Document] = []
        while True:
            size = _PAGE_SIZE if limit is None else min(limit - len(results), _PAGE_SIZE)
            page = connection.get(route, **{**parameters, "limit": str(size)})
            if not results:
                report_query_reading(page, parameters.get("q", ""))
            found, more = get_objects(page, "results"), get_text(page, "next")
            results += found
            if not (found and more) or (limit is not None and len(results) >= limit):
                return cls(results, more)
            parameters = dict(parse_qsl(urlsplit(more).query))  # the cursor only: the token goes to no other host

    def print(self, flags: Namespace, lines: Iterable[str], *, if_none: str, if_more: str = "") -> None:
        """`lines` is lazy and unused with --json, which must work even when this client cannot parse the response."""
        if flags.json:
            print(as_json({"results": self.results, "next": self.next_url or None}))
        elif not self.results:
            print_info(if_none)
        else:
            for line in lines:
                print_line(line)
            if self.next_url:
                print_info(if_more)


@dataclass(frozen=True)
class RunResponse:
    run: Run
    response: RecordResponse
    began_at: datetime
    is_late: bool

    @classmethod
    def read(cls, document: Mapping[str, Json]) -> RunResponse:
        with parsing_response():
            began_at = parse_time(get_text(document, "began_at") or get_text(document, "received_at"))
            return cls(load(Run, document), RecordResponse.read(document), began_at, document.get("late") is True)


def report_query_reading(response: Document, typed: str) -> None:
    """Says how the ledger read a query, if that is not as it was typed, and why it may match too little."""
    if (read := get_text(response, "query")) and read != typed.strip():
        print_info(f"Read as: {read}")
    warnings = response.get("warnings")
    for warning in warnings if isinstance(warnings, list) else ():
        warn(str(warning))


@contextmanager
def parsing_response() -> Iterator[None]:
    """Turns a parse error in a response into a message for the user."""
    try:
        yield
    except (RecordError, InvalidValueError) as error:
        raise LedgerUnreachableError(
            f"This client cannot read the ledger's answer ({error}). --json prints it."
        ) from None


def post_record(flags: argparse.Namespace, route: str, record: Record) -> JsonObject:
    return Connection.from_flags(flags).post(route, canonical_json(dump(record)).encode())


def report_response(flags: argparse.Namespace, document: JsonObject, done: str) -> None:
    print_info(done)
    for warning in RecordResponse.read(document).warnings:
        warn(warning)
    if flags.json:
        print(as_json(document))
