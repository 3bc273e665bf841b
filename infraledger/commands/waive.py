"""`infraledger waive`: grants, revokes and lists waivers."""

from __future__ import annotations

from argparse import Namespace
from datetime import datetime, timezone

from infraledger.cli import common_flags
from infraledger.cli.argument_parsing import DEFAULT_TIMEOUT, id_argument, not_blank
from infraledger.cli.errors import EXIT_OK, BadInputError
from infraledger.cli.formatting import format_table, shorten
from infraledger.client.api_calls import PagedResults, post_record, report_response
from infraledger.client.connection import Connection
from infraledger.client.responses import Document, get_minute, get_text
from infraledger.records.decisions import Revocation, WaiverGrant
from infraledger.records.errors import InvalidValueError
from infraledger.records.typed_times import parse_unambiguous_time

_ABOUT = """\
Lets a policy fail, for a reason and until a time. An apply that a waiver covers is `excepted`.
It counts when you are an approver of the environment, and not an author of the change."""
_EXAMPLES = """\
  infraledger waive CKV_AWS_18 --env prod --stack storage --expires 30d --reason "Logs move next sprint"
  infraledger waive main.deny --env prod --message "* has a public IP" --expires 7d --reason "Until the NAT"
  infraledger waive --list
  infraledger waive --revoke 9c2e77b0 --reason "The logs have moved\""""
_USAGE = """\
%(prog)s POLICY --env NAME --reason TEXT --expires WHEN [--stack NAME] [--resource ADDRESS] [--message TEXT]
       %(prog)s --revoke ID --reason TEXT
       %(prog)s --list [--all]"""
_HEADINGS = ("ID", "STATE", "POLICY", "ENV", "STACK", "RESOURCE", "EXPIRES (UTC)", "BY", "USES", "REASON", "ONLY")
_OPTIONS = ("env", "stack", "resource", "message", "reason", "expires", "all")


def main(arguments: list[str]) -> int:
    flags = _parse(arguments)
    if flags.list:
        _list(flags)
    elif flags.revoke:
        _revoke(flags)
    else:
        _grant(flags)
    return EXIT_OK


def _parse(arguments: list[str]) -> Namespace:
    parser = common_flags.new_parser("waive", _ABOUT, _EXAMPLES, _USAGE)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("policy", metavar="POLICY", nargs="?", type=not_blank, help="the policy's name, or a glob")
    what.add_argument("--revoke", metavar="ID", type=id_argument, help="end this waiver now; earlier verdicts stay")
    what.add_argument("--list", action="store_true", help="list the waivers in force")
    parser.add_argument("--all", action="store_true", help="with --list, also the expired and the revoked")
    parser.add_argument("--env", metavar="NAME", type=not_blank, help="the environment, or a glob")
    parser.add_argument("--stack", metavar="NAME", type=not_blank, help="a stack or a glob; by default every stack")
    parser.add_argument("--resource", metavar="ADDRESS", type=not_blank, help="or a glob; by default what fails now")
    parser.add_argument(
        "--message", metavar="TEXT", type=not_blank, help="the failure's, or a glob, where rules share a name"
    )
    parser.add_argument("--reason", metavar="TEXT", type=not_blank, help="why")
    parser.add_argument("--expires", metavar="WHEN", type=not_blank, help="such as 30d, or 2027-03-01T00:00Z")
    common_flags.add_server(parser, timeout=DEFAULT_TIMEOUT)
    return parser.parse_args(arguments)


def _grant(flags: Namespace) -> None:
    _check_options(flags, "A waiver", needs=("env", "reason", "expires"), takes=("stack", "resource", "message"))
    expires_at = _expiry(flags.expires)
    grant = WaiverGrant(flags.policy, flags.env, flags.reason, expires_at, flags.stack, flags.resource, flags.message)
    response = post_record(flags, "waivers?fill=resource", grant)
    resource, message = get_text(response, "resource") or grant.resource or "*", get_text(response, "message")
    what = f"{grant.policy} fail with “{message}”" if message else f"{grant.policy} fail"
    scope = f"{'every resource' if resource == '*' else resource} of {grant.stack or 'every stack'}"
    until = f"{grant.expires_at:%Y-%m-%d %H:%M} UTC"
    report_response(
        flags,
        response,
        f"Waiver {get_text(response, 'id')[:8]} lets {what} for {scope} in {grant.environment}, until {until}.",
    )


def _revoke(flags: Namespace) -> None:
    _check_options(flags, "--revoke", needs=("reason",))
    response = post_record(flags, f"waivers/{flags.revoke}/revoke", Revocation(flags.reason))
    report_response(flags, response, f"Revoked the waiver {get_text(response, 'id')[:8]}.")


def _list(flags: Namespace) -> None:
    _check_options(flags, "--list", takes=("all",))
    found = PagedResults.fetch(Connection.from_flags(flags), "waivers", state="all" if flags.all else "live")
    if_none = "There are no waivers." if flags.all else "No waiver is in force. --all lists those that have ended."
    found.print(flags, format_table([_HEADINGS], map(_row, found.results)), if_none=if_none)


def _check_options(flags: Namespace, what: str, *, needs: tuple[str, ...] = (), takes: tuple[str, ...] = ()) -> None:
    if missing := [f"--{name}" for name in needs if not getattr(flags, name)]:
        raise BadInputError(f"{what} needs {' and '.join(missing)}.")
    if extra := [f"--{name}" for name in _OPTIONS if getattr(flags, name) and name not in (*needs, *takes)]:
        raise BadInputError(f"{what} does not take {' or '.join(extra)}.")


def _expiry(given: str) -> datetime:
    try:
        return parse_unambiguous_time(given, datetime.now(timezone.utc), zone=None, ahead=True)
    except InvalidValueError as error:
        raise BadInputError(f"--expires: {error}") from None


def _row(waiver: Document) -> tuple[str, ...]:
    scope = (get_text(waiver, name) or "-" for name in ("state", "policy", "environment", "stack", "resource"))
    by = "the code" if get_text(waiver, "kind") == "suppression" else get_text(waiver, "granted_by") or "-"
    ends, reason = get_minute(waiver, "expires_at") or "-", shorten(get_text(waiver, "reason"))
    return (
        get_text(waiver, "id")[:8],
        *scope,
        ends,
        by,
        get_text(waiver, "uses"),
        reason,
        shorten(get_text(waiver, "message")),
    )
