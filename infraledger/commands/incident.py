"""`infraledger incident`: from opening one to its post-mortem."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from datetime import datetime, timezone
from functools import partial

from infraledger.cli.argument_parsing import ActionParser, add_id_argument, id_argument, not_blank
from infraledger.cli.common_flags import argument_type
from infraledger.cli.errors import EXIT_OK
from infraledger.cli.formatting import TableRow, format_section, format_table, shorten
from infraledger.cli.output import print_line, print_result
from infraledger.client.api_calls import PagedResults, post_record, report_response
from infraledger.client.connection import Connection
from infraledger.client.responses import Document, get_minute, get_objects, get_text
from infraledger.records.incidents import LINK_EVENTS, IncidentChange, IncidentEvent
from infraledger.records.times import EPOCH
from infraledger.records.typed_times import parse_unambiguous_time

_ABOUT = """\
Keeps an incident's runs, cause and notes together. The next plan that changes the same resources
as its cause is told about it. Changing an incident needs an operator's token."""
_EXAMPLES = """\
  id=$(infraledger incident open "Checkout is down" --env prod --at 20m)
  infraledger incident note $id "Errors began in eu-west-1" --at 2026-03-02T03:04Z
  infraledger incident cause $id 6f1c0c1e --reason "It replaced the subnet under the pods"
  infraledger incident rollback $id 9b20e4aa
  infraledger incident close $id --comment "Rolled back"
  infraledger incident export $id --tz Europe/Berlin > post-mortem.md"""
# Each action's event, its help, and the message when it is done.
_EVENTS = {
    "link": (IncidentEvent.LINKED, "Link a run or an outside change", "Linked it"),
    "unlink": (IncidentEvent.UNLINKED, "Take a run or an outside change out of it", "Unlinked it"),
    "cause": (IncidentEvent.CAUSE_MARKED, "Mark a run or an outside change as its cause", "Marked the cause"),
    "rule-out": (IncidentEvent.RULED_OUT, "Say that a change was neither its cause nor its fix", "Ruled it out"),
    "rollback": (IncidentEvent.ROLLBACK_MARKED, "Mark a run as the rollback of its cause", "Marked the rollback"),
    "correct": (IncidentEvent.CORRECTED, "Correct its title, start, environment or stack", "Corrected the incident"),
    "note": (IncidentEvent.NOTED, "Add a note to its timeline", "Added the note"),
    "close": (IncidentEvent.CLOSED, "Close it", "Closed the incident"),
    "reopen": (IncidentEvent.REOPENED, "Open it again", "Reopened the incident"),
}
_HEADINGS = ("ID", "STATE", "BEGAN (UTC)", "ENV", "STACK", "TITLE")


def main(arguments: list[str]) -> int:
    actions = ActionParser("incident", _ABOUT, _EXAMPLES)
    _add_opening(actions.add("open", "Open one, and print its id", _open))
    for action, (event, about, done) in _EVENTS.items():
        _add_event(add_id_argument(actions.add(action, about, partial(_change, event, done))), event)
    actions.add("list", "List the open ones", _list).add_argument("--all", action="store_true", help="also the closed")
    add_id_argument(actions.add("show", "Show one, with its timeline", _show))
    export = add_id_argument(actions.add("export", "Print it as Markdown, for a post-mortem", _export))
    export.add_argument("--tz", metavar="ZONE", default="UTC", help="such as Europe/Berlin; by default UTC")
    return actions.run(arguments)


def _add_opening(parser: ArgumentParser) -> None:
    parser.add_argument("title", metavar="TITLE", type=not_blank, help="what is broken, in a line")
    parser.add_argument("--env", metavar="NAME", type=not_blank, help="where it shows")
    parser.add_argument("--stack", metavar="NAME", type=not_blank, help="where it shows")
    parser.add_argument("--run", metavar="RUN", type=id_argument, help="a run to link")
    parser.add_argument("--comment", dest="text", metavar="TEXT", help="what is known")
    _add_time(parser)


def _add_event(parser: ArgumentParser, event: IncidentEvent) -> None:
    parser.set_defaults(run=None, at=None, title=None, env=None, stack=None, rollback_of=None)
    if event in LINK_EVENTS:
        parser.add_argument("run", metavar="RUN", type=id_argument, help="its id, its first digits, or its page")
    else:
        _add_time(parser)
    if event is IncidentEvent.ROLLBACK_MARKED:
        parser.add_argument("--of", dest="rollback_of", metavar="RUN", type=id_argument, help="by default the cause")
    if event is IncidentEvent.CORRECTED:
        parser.add_argument("--title", metavar="TITLE", type=not_blank, help="what is broken, in a line")
        parser.add_argument("--env", metavar="NAME", type=not_blank, help="where it shows, or * for none")
        parser.add_argument("--stack", metavar="NAME", type=not_blank, help="where it shows, or * for none")
    if event is IncidentEvent.NOTED:
        parser.add_argument("text", metavar="TEXT", type=not_blank, help="the note")
    elif event is IncidentEvent.CAUSE_MARKED:
        parser.add_argument("--reason", dest="text", metavar="TEXT", type=not_blank, required=True, help="why it was")
    else:
        parser.add_argument("--comment", dest="text", metavar="TEXT", help="kept with it")


def _add_time(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--at",
        metavar="TIME",
        type=argument_type(_parse_time),
        help="a time with its zone, or how long ago, such as 20m",
    )


def _parse_time(words: str) -> datetime:
    return max(EPOCH, parse_unambiguous_time(words, datetime.now(timezone.utc), zone=None))


def _open(flags: Namespace) -> int:
    opening = IncidentChange(IncidentEvent.OPENED, flags.title, flags.env, flags.stack, flags.at, flags.run, flags.text)
    response = post_record(flags, "incidents", opening)
    report_response(flags, response, f"Opened the incident: {get_text(response, 'url')}")
    if not flags.json:
        print_line(get_text(response, "id"))
    return EXIT_OK


def _change(event: IncidentEvent, done: str, flags: Namespace) -> int:
    change = IncidentChange(
        event, flags.title, flags.env, flags.stack, flags.at, flags.run, flags.text, rollback_of=flags.rollback_of
    )
    response = post_record(flags, f"incidents/{flags.id}/events", change)
    report_response(flags, response, f"{done}: {get_text(response, 'url')}")
    return EXIT_OK


def _list(flags: Namespace) -> int:
    found = PagedResults.fetch(Connection.from_flags(flags), "incidents", state="all" if flags.all else "open")
    if_none = "There has been no incident." if flags.all else "No incident is open. --all lists the others."
    found.print(flags, format_table([_HEADINGS], map(_row, found.results)), if_none=if_none)
    return EXIT_OK


def _row(incident: Document) -> TableRow:
    where = (get_text(incident, name) or "-" for name in ("environment", "stack"))
    about = (get_text(incident, "id")[:8], get_text(incident, "state"), get_minute(incident, "began_at"))
    return (*about, *where, shorten(get_text(incident, "title")))


def _show(flags: Namespace) -> int:
    incident = Connection.from_flags(flags).get(f"incidents/{flags.id}")
    print_result(incident, _lines(incident), is_json=flags.json)
    return EXIT_OK


def _lines(incident: Document) -> Iterator[str]:
    yield f"{get_text(incident, 'title')}: {get_text(incident, 'state')}"
    named = {"Id": "id", "Page": "url", "Environment": "environment", "Stack": "stack", "Break-glass": "break_glass"}
    yield from format_section(
        "", [(label, get_text(incident, name)) for label, name in named.items() if incident.get(name)]
    )
    changes = [*get_objects(incident, "runs"), *get_objects(incident, "outside_changes")]
    yield from format_section("Cause", _with_role(changes, "cause") or [["Nothing is marked as the cause."]])
    if ruled_out := _with_role(changes, "ruled-out"):
        yield from format_section("Ruled out", ruled_out)
    yield from format_section("Timeline (UTC)", map(_timeline_row, get_objects(incident, "timeline")))


def _with_role(changes: list[Document], role: str) -> list[TableRow]:
    return [
        (get_text(change, "id")[:8], get_text(change, "reason")) for change in changes if change.get("role") == role
    ]


def _timeline_row(event: Document) -> TableRow:
    what = f"{get_text(event, 'what')} {(get_text(event, 'run') or get_text(event, 'outside_change'))[:8]}"
    return get_minute(event, "at"), what, get_text(event, "by"), " ".join(get_text(event, "text").split())


def _export(flags: Namespace) -> int:
    markdown = Connection.from_flags(flags).get_text("text/markdown", f"incidents/{flags.id}/export", tz=flags.tz)
    print_result({"markdown": markdown}, markdown.splitlines(), is_json=flags.json)
    return EXIT_OK
