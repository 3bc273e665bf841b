"""`infraledger investigate`: what changed before a moment, likeliest cause first."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator

from infraledger.ci.json_fields import time_at
from infraledger.cli import common_flags
from infraledger.cli.argument_parsing import parse_with_query
from infraledger.cli.errors import EXIT_OK
from infraledger.cli.formatting import NOT_RECORDED, format_table
from infraledger.cli.output import as_json, print_info, print_line
from infraledger.client.api_calls import report_query_reading
from infraledger.client.connection import Connection
from infraledger.client.responses import Document, get_objects, get_text

_ABOUT = """\
Ranks the changes before a moment, says why each is suspect, and lists what was true at the time.
A query for a stack or a resource takes in the stacks that it depends on. It needs a person's token."""
_EXAMPLES = """\
  infraledger investigate env:prod
  infraledger investigate stack:checkout env:prod --at 03:10 --window 6h
  infraledger investigate resource:aws_db_instance.orders --at 2026-03-02T03:10+01:00 --json"""
# Each part of the context: its heading, and the fields that are shown of a row.
_MAX_OTHER_APPLIES = 5
_CONTEXT = {
    "waivers": ("Waivers in force", ("policy", "granted_by", "reason")),
    "break_glass": ("Open break-glass", ("state", "requester", "reason")),
    "drift": ("Open drift", ("since", "resources")),
    "degraded": ("Degraded dependencies", ("name", "status", "detail")),
    "commits": ("Commits", ("commit",)),
}


def main(arguments: list[str]) -> int:
    flags = _parse(arguments)
    asked = {"at": flags.at, "window": flags.window, "q": flags.query, "limit": flags.limit}
    response = Connection.from_flags(flags).get("investigation", **asked)
    report_query_reading(response, flags.query)
    if flags.json:
        print(as_json(response))
        return EXIT_OK
    for line in _lines(response):
        print_line(line)
    if response.get("cut"):
        print_info("The window holds more changes than are ranked. Shorten it, or narrow the query.")
    return EXIT_OK


def _parse(arguments: list[str]) -> Namespace:
    parser = common_flags.new_parser("investigate", _ABOUT, _EXAMPLES, "%(prog)s [QUERY ...] [OPTIONS]")
    parser.add_argument("--at", metavar="TIME", default="now", help="when it broke, in UTC unless it says; or '2h ago'")
    parser.add_argument("--window", metavar="DURATION", default="24h", help="how far back to look; by default 24h")
    parser.add_argument("--limit", metavar="N", type=int, default=10, help="how many suspects at most; by default 10")
    common_flags.add_server(parser, timeout=30)
    return parse_with_query(parser, arguments)


def _lines(response: Document) -> Iterator[str]:
    suspects, period = (
        get_objects(response, "suspects"),
        f"in the {get_text(response, 'window')} before {_format_field(response, 'at')}",
    )
    if suspects:
        yield f"Suspects {period} ({len(suspects)} of {get_text(response, 'total')})"
    else:
        yield f"No change was recorded {period}. Try a longer --window, or a wider query."
    for place, suspect in enumerate(suspects, 1):
        yield from ("", f"{place}. {_target(suspect)}: {get_text(suspect, 'title') or f'intent {NOT_RECORDED}'}")
        yield from (f"   {line}" for line in _suspect_lines(suspect))
    context = response.get("context")
    for name, (heading, fields) in _CONTEXT.items():
        rows = get_objects(context, name) if isinstance(context, dict) else []
        yield from ("", heading if rows else f"{heading}: none recorded")
        yield from format_table(_cells(row, fields) for row in rows)


def _cells(row: Document, fields: tuple[str, ...]) -> list[str]:
    shown = [_format_field(row, field) for field in fields]
    if not get_text(row, "sender"):
        return [f"   {_target(row)}", *shown]
    end = f"until {_format_field(row, 'ended_at')}" if row.get("ended_at") else "with no end reported"
    where = f"{get_text(row, 'sender')} in {get_text(row, 'environment') or 'every environment'}"
    return [f"   {where}", *shown[:-1], f"{shown[-1]}, from {_format_field(row, 'began_at')} {end}"]


def _suspect_lines(suspect: Document) -> Iterator[str]:
    if not suspect.get("only_noticed"):
        yield f"Author: {_format_field(suspect, 'authors')}. Approvers: {_format_field(suspect, 'approvers')}."
    reasons = suspect.get("reasons")
    yield from (f"- {reason}" for reason in (reasons if isinstance(reasons, list) else ()))
    yield from (
        f"! {get_text(exception, 'kind')}: {get_text(exception, 'message')}"
        for exception in get_objects(suspect, "exceptions")
    )
    if others := get_objects(suspect, "other_applies"):
        more = f" and {len(others) - _MAX_OTHER_APPLIES:,} more" if len(others) > _MAX_OTHER_APPLIES else ""
        yield f"The same rollout was also applied to {', '.join(map(_target, others[:_MAX_OTHER_APPLIES]))}{more}."
    yield get_text(suspect, "url")


def _target(row: Document) -> str:
    return f"{get_text(row, 'stack') or 'No known stack'} in {get_text(row, 'environment')}"


def _format_field(row: Document, name: str) -> str:
    value = row.get(name)
    if name in ("at", "since", "began_at", "ended_at") and (time := time_at(value)):
        return f"{time:%Y-%m-%d %H:%M:%S} UTC"
    return (", ".join(map(str, value)) if isinstance(value, list) else get_text(row, name)) or NOT_RECORDED
