"""`infraledger export`: asks for an export, waits for it, and saves its files."""

from __future__ import annotations

import json
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Generator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlencode

from infraledger.cli import common_flags
from infraledger.cli.downloads import STANDARD_OUTPUT, DownloadFile, progress_bar
from infraledger.cli.errors import EXIT_OK, BadInputError, LedgerRefusedError, LedgerUnreachableError
from infraledger.cli.output import as_json, print_info, warn
from infraledger.client.connection import Connection
from infraledger.client.responses import RecordResponse, get_text
from infraledger.records.exports import ExportFormat, report_name
from infraledger.records.json_documents import JsonObject

_ABOUT = """\
Makes an export from the log as it stands at a checkpoint, and saves it once it matches its hash.
The same request at the same checkpoint gives the same rows. It needs an auditor's or an admin's token."""
_EXAMPLES = """\
  infraledger export --query env:prod --since 2026-01-01 --until 2026-03-31 --zone Europe/Paris -o q1.xlsx
  infraledger export --query env:prod --since 90d --sample 25 --seed "Q1 audit" -o q1.pdf -o q1.xlsx -o q1.zip
  infraledger export --format bundle --query env:prod -o evidence.zip
  infraledger export --report violations -o violations.csv"""
_REQUEST_FIELDS = (
    "format",
    "report",
    "query",
    "since",
    "until",
    "zone",
    "sample",
    "seed",
    "checkpoint",
    "whole_history",
)
_ENDINGS = {file_format.file_extension: str(file_format) for file_format in ExportFormat}
_MAX_OUTAGE_SECONDS = 120  # an export survives a server restart, so the wait for it does too


class _RemoteFile(NamedTuple):
    route: str
    format: str
    size: int
    sha256: str


@dataclass(frozen=True)
class _ExportResponse:
    document: JsonObject

    def __getitem__(self, name: str) -> str:
        return get_text(self.document, name)

    @property
    def route(self) -> str:
        return _route(self["id"])

    @property
    def is_owed(self) -> bool:
        return self["state"] in ("waiting", "working")


def main(arguments: list[str]) -> int:
    flags = _parser().parse_args(_protect_negated_query(arguments))
    request = _request(flags)
    connection = Connection.from_flags(flags)
    with ExitStack() as stack:
        # First, so that a folder that is missing costs no export.
        destinations = {name: stack.enter_context(DownloadFile(name)) for name in flags.output}
        export = _ExportResponse(connection.get(_route(flags.id)) if flags.id else connection.post("exports", request))
        for warning in RecordResponse.read(export.document).warnings:
            warn(warning)
        try:
            export = _wait_until_ready(connection, export)
            files = {name: _choose_file(export, name, flags) for name in destinations}
            for name, file in files.items():
                with closing(_download(connection, file)) as chunks:
                    destinations[name].save(chunks, file.sha256)
        except (LedgerUnreachableError, KeyboardInterrupt):
            print_info(f"The ledger keeps the export. To fetch it: infraledger export --id {export['id']} -o FILE")
            raise
    _report(export, files, flags)
    return EXIT_OK


def _parser() -> ArgumentParser:
    parser = common_flags.new_parser("export", _ABOUT, _EXAMPLES, "%(prog)s [OPTIONS] -o FILE")
    output = "where to save it; - for standard output. Repeat it for the same rows and sample in several formats"
    parser.add_argument("-o", "--output", metavar="FILE", action="append", required=True, help=output)
    parser.add_argument("--id", help="fetch an export that was requested earlier")
    what = parser.add_argument_group("what to export")
    formats = [str(file_format) for file_format in ExportFormat]
    what.add_argument("--format", type=str.lower, choices=formats, help="by default from the file's ending")
    what.add_argument("--report", metavar="NAME", help="which one a csv or jsonl holds; by default runs")
    what.add_argument("--query", metavar="Q", help="as in the history, such as 'env:prod stack:net*'")
    what.add_argument("--since", metavar="TIME", help="a date, a time, or an age such as 90d")
    what.add_argument("--until", metavar="TIME", help="the same; a date takes in that whole day")
    what.add_argument("--zone", metavar="NAME", help="the period's time zone, such as Europe/Paris; by default UTC")
    what.add_argument("--sample", metavar="N", help="how many changes get an evidence sheet")
    what.add_argument("--seed", metavar="TEXT", help="chooses the sample; the same seed chooses the same")
    what.add_argument("--checkpoint", metavar="SIZE", help="read only the log's first SIZE entries; by default all")
    whole = "put the scope's evidence of any age in the bundle, and not only that near the period"
    what.add_argument("--whole-history", action="store_true", help=whole)
    common_flags.add_server(parser, timeout=60)
    return parser


def _protect_negated_query(arguments: list[str]) -> list[str]:
    """A query that begins with a negated term would be taken for a flag, unless a space comes first."""
    return [
        f" {word}" if before == "--query" and word[:2] != "--" else word
        for before, word in zip(["", *arguments], arguments)
    ]


def _request(flags: Namespace) -> bytes:
    given = {name: getattr(flags, name) for name in _REQUEST_FIELDS if getattr(flags, name)}
    if flags.id and (others := [name for name in given if name not in ("format", "report")]):
        raise BadInputError(
            f"--id fetches an export as it was requested, so it takes no --{others[0].replace('_', '-')}."
        )
    if flags.json and STANDARD_OUTPUT in flags.output:
        raise BadInputError("--json and -o - would both write to standard output. Name a file.")
    if len(flags.output) > 1:
        if flags.format or not all(map(_format_of, flags.output)):
            raise BadInputError(f"With several files, give no --format, and end each in one of {', '.join(_ENDINGS)}.")
        given.pop("report", None)
    elif not flags.id:
        given["format"] = flags.format or _format_of(flags.output[0])
        if not given["format"]:
            raise BadInputError(f"Give --format, or a file name that ends in one of {', '.join(_ENDINGS)}.")
    return json.dumps(given).encode()


def _format_of(name: str) -> str | None:
    return _ENDINGS.get(Path(name).suffix.lower())


def _choose_file(export: _ExportResponse, name: str, flags: Namespace) -> _RemoteFile:
    wanted = flags.format or _format_of(name) or export["format"]
    report = report_name(flags.report or export["report"] or "runs")
    if wanted == export["format"] and export["report"] in ("", report):
        return _RemoteFile(f"{export.route}/file", wanted, int(export["size"] or 0), export["sha256"])
    listed = export.document.get("files")
    for file in listed if isinstance(listed, list) else ():
        if isinstance(file, dict) and file.get("format") == wanted and file.get("report") in (None, report):
            route = f"{export.route}/file?{urlencode({'format': wanted, 'report': report})}"
            return _RemoteFile(route, wanted, int(get_text(file, "size") or 0), get_text(file, "sha256"))
    what = f"{wanted} of the report “{report}”" if ExportFormat(wanted).holds_one_report else wanted
    raise BadInputError(
        f"The export has no {what} for {name}. --format {export['format']} saves the file that it has. "
        f"Its page makes it in every format: {export['url']}"
    )


def _route(object_id: str) -> str:
    return f"exports/{quote(object_id.strip(), safe='', errors='replace')}"


def _wait_until_ready(connection: Connection, export: _ExportResponse) -> _ExportResponse:
    pause = 0.2
    with progress_bar("Exporting") as draw:
        while export.is_owed:
            draw(int(export["percent"] or 0) / 100)
            time.sleep(pause)
            export, pause = _refresh(connection, export), min(pause * 1.5, 2)
    if export["state"] != "ready":
        outcome = "failed" if export["state"] == "failed" else "has no file any more"
        raise LedgerRefusedError(f"The export {outcome}. {export['reason']} See {export['url']}")
    return export


def _download(connection: Connection, file: _RemoteFile) -> Generator[bytes, None, None]:
    arrived, size = 0, file.size
    with progress_bar("Downloading") as draw:
        for chunk in connection.download(file.route):
            arrived += len(chunk)
            draw(arrived / max(size, arrived, 1))
            yield chunk


def _refresh(connection: Connection, export: _ExportResponse) -> _ExportResponse:
    deadline = time.monotonic() + _MAX_OUTAGE_SECONDS
    while True:
        try:
            return _ExportResponse(connection.get(export.route))
        except LedgerUnreachableError:
            if time.monotonic() > deadline:
                raise
            time.sleep(1)


def _report(export: _ExportResponse, files: Mapping[str, _RemoteFile], flags: Namespace) -> None:
    if flags.json:
        print(as_json({**export.document, "path": flags.output[0]}))
        return
    for name, file in files.items():
        if name != STANDARD_OUTPUT:
            print_info(f"Saved {name}, made from the log's first {export['checkpoint']} entries: {export['url']}")
            print_info(f"SHA-256 {file.sha256}")
            if file.format == ExportFormat.BUNDLE:
                print_info("To check it, see that page, or HOW-TO-VERIFY.txt in the zip.")
