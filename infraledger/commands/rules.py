"""`infraledger rules`: starts, checks, pushes and shows the rules file."""

from __future__ import annotations

import os
import re
import stat
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from infraledger.cli.argument_parsing import ActionParser, not_blank
from infraledger.cli.errors import EXIT_OK, BadInputError, CommandError, LedgerRefusedError, LedgerUnreachableError
from infraledger.cli.formatting import format_table
from infraledger.cli.output import as_json, print_info, print_line, print_line_with_tabs, warn
from infraledger.client.api_calls import report_response
from infraledger.client.connection import Connection, ProblemResponseError
from infraledger.client.responses import Document, RecordResponse, get_minute, get_objects, get_text
from infraledger.engine import rules_file
from infraledger.records.errors import RecordError
from infraledger.records.json_documents import DecodingError, JsonObject, decode_text
from infraledger.records.quantities import pluralize

STARTER = """\
# The rules that infraledger judges applies by. Keep this file in git.
#
#   infraledger rules check FILE    finds mistakes, and shows what the rules would have stopped
#   infraledger rules push FILE     puts them in force, for applies that begin from then on
#
# Every key is optional, and an unknown one is refused. To use an example, remove its "# ".
# Rules stop nothing until a pipeline asks the gate; until then they only give verdicts.

[people]
# Their approvals never count. * matches anything.
bots = ["*[bot]"]
# One person under several names counts once, and cannot approve their own change under another.
# aliases = { alice = ["alice-gh", "alice@example.com"] }
# teams = { platform = ["alice", "bob"] }

# An apply in an environment that is not named here is "unjudged", and the gate refuses it.
# In one that asks for nothing, only a failed policy or a rejection is a violation.
[environments.dev]
also = ["development"]

[environments.staging]

[environments.prod]
# Other environments under the same rules.
also = ["production"]
# How many people must approve, apart from the change's authors. A code review counts.
approvals = 1
# Who may approve, and grant waivers: names, or a team from above as "@platform". By default anybody.
# approvers = ["alice", "bob"]
# approval_life = "30d"
# "changes": what is applied must be in a reviewed plan. "file": the very file. "none": a code review is enough.
plan_review = "changes"
# "verified" takes no pipeline's word for an approval or a waiver.
# trust = "verified"
# Switch this on once every pipeline uses `infraledger run --gate`.
# require_gate = true
# Each of these must have evaluated the plan.
# policy_engines = ["conftest"]
# A longer waiver lapses at this age.
max_waiver = "90d"
# A commit must have been applied there first.
# promote_from = "staging"
# drift_check_every = "24h"
# Attributes that may change outside the pipeline, as globs of ADDRESS.ATTRIBUTE.
# ignore_drift = ["*aws_autoscaling_group.*.desired_capacity"]
# Show approvers each value before and after, such as 10.0.0.0/8 to 0.0.0.0/0. Secrets are hidden.
# record_values = true
# More values to hide, as globs of ADDRESS.PATH, and how long the ledger keeps the rest.
# hide_values = ["aws_lambda_function.*.environment"]
# keep_values = "400d"
# freezes = [{ from = 2030-12-20T00:00:00Z, until = 2031-01-04T00:00:00Z, reason = "Holidays" }]

# A riskier change takes more approvals. Any one of the conditions is enough.
# [environments.prod.full_review]
# approvals = 2
# destroys = ["aws_db_instance", "aws_s3_bucket"]
# touches = ["aws_iam_*"]
# more_destroys_than = 10
# monthly_cost_rise_above = "500"

[environments.prod.break_glass]
# Who may authorize one. By default the environment's approvers.
# approvers = ["alice"]
max_duration = "4h"
review_within = "72h"

# Any of prod's keys, for some of its stacks.
# [environments.prod.stacks."payments-*"]
# approvals = 2
"""


_ABOUT = "The rules that applies are judged by are one TOML file, kept in git and pushed to the ledger."
_EXAMPLES = """\
  infraledger rules init
  infraledger rules check rules.toml
  infraledger rules push rules.toml
  infraledger rules show | diff - rules.toml"""
_MAX_BYTES = 4 * rules_file.MAX_CHARACTERS + 4  # in any encoding, with a byte order mark
_INVALID_FILE_STATUSES = (400, 413)


class _InvalidRulesError(Exception):
    def __init__(self, details: Iterable[str]) -> None:
        found = (re.fullmatch(r"(?:line (\d+): )?(.*)", detail, re.DOTALL) for detail in details)
        self.errors = [(int(match[1] or 1), match[2]) for match in found if match]


def main(arguments: list[str]) -> int:
    actions = ActionParser("rules", _ABOUT, _EXAMPLES)
    for parser in (
        actions.add("init", "Write a starter file", _init, server=False),
        actions.add("check", "Find a file's mistakes, and see what it would have stopped", _with_rules_file(_check)),
        actions.add("push", "Put a file in force; needs an admin's token", _with_rules_file(_push)),
    ):
        about = "by default rules.toml"
        parser.add_argument("file", metavar="FILE", nargs="?", type=not_blank, default="rules.toml", help=about)
    showing = actions.add("show", "Print the file that is in force", _show)
    showing.add_argument("--index", metavar="N", type=int, help="the entry of an earlier version")
    return actions.run(arguments)


def _init(flags: Namespace) -> int:
    try:
        with Path(flags.file).open("xb") as file:
            file.write(STARTER.encode())
    except FileExistsError:
        raise BadInputError(f"{flags.file} already exists, and was left as it is. Name another file.") from None
    except OSError as error:
        raise BadInputError(f"{flags.file}: cannot be written: {_cause(error)}.") from None
    print_info(f"Wrote {flags.file}. Edit it, and then try it with `infraledger rules check`.")
    return EXIT_OK


def _check(flags: Namespace, toml: str) -> None:
    response = _check_locally(flags, toml) if rules_file.HAS_TOML_PARSER else _check_on_ledger(flags, toml)
    preview = response.get("preview")
    if flags.json:
        print(as_json({"valid": True, "faults": [], **response}))
        return
    print_line(f"{flags.file} is valid. It names {_names(response, 'environments') or 'no environment'}.")
    if not isinstance(preview, dict):
        print_info(
            "With the ledger's address and a person's token, this also shows which applies it would have stopped."
        )
        return
    for line in _preview_lines(preview):
        print_line(line)


def _check_locally(flags: Namespace, toml: str) -> JsonObject:
    try:
        rules = rules_file.read_rules(toml)
    except RecordError as error:
        raise _InvalidRulesError(error.detail for error in error.errors) from None
    if flags.url and Connection.from_flags(flags).has_credentials:
        try:
            return _send(flags, "POST", "rules/preview", toml)
        except (LedgerRefusedError, LedgerUnreachableError) as failure:
            warn(f"There is no preview. {failure}")
    return {"environments": [environment.name for environment in rules.environments], "preview": None}


def _check_on_ledger(flags: Namespace, toml: str) -> JsonObject:
    try:
        return _send(flags, "POST", "rules/preview", toml)
    except LedgerUnreachableError as failure:
        raise LedgerUnreachableError(f"Before Python 3.11, the ledger has to read the file. {failure}") from None


def _push(flags: Namespace, toml: str) -> None:
    response = _send(flags, "PUT", "rules", toml)
    named = _names(response, "environments") or "no environment"
    report_response(
        flags, response, f"{flags.file} is in force, as entry {get_text(response, 'index')}. It names {named}."
    )


def _show(flags: Namespace) -> int:
    toml = Connection.from_flags(flags).get_toml("rules", **({} if flags.index is None else {"index": flags.index}))
    if flags.json:
        print(as_json({"text": toml}))
    elif _writes_to_a_file():
        sys.stdout.buffer.write(toml.encode())
    else:
        for line in toml.removesuffix("\n").split("\n"):
            print_line_with_tabs(line)
    return EXIT_OK


def _writes_to_a_file() -> bool:
    """A file gets the exact text. A pipe may end in a terminal or a CI log, so its text is escaped."""
    with suppress(OSError, ValueError):
        return stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)
    return False


def _with_rules_file(act: Callable[[Namespace, str], None]) -> Callable[[Namespace], int]:
    def with_the_file(flags: Namespace) -> int:
        try:
            act(flags, _read(flags.file))
        except _InvalidRulesError as wrong:
            if flags.json:
                errors = [{"line": line, "detail": detail} for line, detail in wrong.errors]
                print(as_json({"valid": False, "faults": errors}))
            for line, detail in () if flags.json else wrong.errors:
                print_line(f"{flags.file}:{line}: {detail}")
            sys.stdout.flush()
            raise CommandError(
                f"{flags.file} has {pluralize(len(wrong.errors), 'fault')}. Nothing was changed."
            ) from None
        return EXIT_OK

    return with_the_file


def _read(name: str) -> str:
    try:
        with Path(name).open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise BadInputError(f"{name}: cannot be opened: {_cause(error)}.") from None
    if len(data) > _MAX_BYTES:
        raise _InvalidRulesError([f"A rules file holds at most {rules_file.MAX_CHARACTERS:,} characters."])
    try:
        return decode_text(data)
    except DecodingError as error:
        raise _InvalidRulesError(
            [f"line {error.line}: This is not UTF-8 or UTF-16 text. Save the file as UTF-8."]
        ) from None


def _send(flags: Namespace, method: str, route: str, toml: str) -> JsonObject:
    try:
        return Connection.from_flags(flags).send_toml(method, route, toml)
    except ProblemResponseError as problem:
        if problem.status in _INVALID_FILE_STATUSES and problem.details:
            raise _InvalidRulesError(problem.details) from None
        raise


def _preview_lines(preview: Document) -> Iterator[str]:
    stopped = get_objects(preview, "stopped")
    applies = f"{'the' if preview.get('complete') else 'the latest'} {get_text(preview, 'applies')}"
    since = get_minute(preview, "since")
    yield f"It would have stopped {len(stopped) or 'none'} of {applies} applies since {since} UTC."
    for row, apply in zip(format_table(map(_stopped_row, stopped)), stopped):
        yield from ("", row, *(f"  {finding}" for finding in RecordResponse.read(apply).findings))
    if unjudged := _names(preview, "unjudged"):
        yield from (
            "",
            f"It does not name {unjudged}. Applies there would be unjudged, and the gate would refuse them.",
        )


def _stopped_row(apply: Document) -> tuple[str, ...]:
    target = f"{get_text(apply, 'stack')} in {get_text(apply, 'environment')}"
    return get_text(apply, "id")[:8], get_minute(apply, "began_at"), target, f"was {get_text(apply, 'verdict')}"


def _names(document: Document, name: str) -> str:
    names = document.get(name)
    return ", ".join(map(str, names)) if isinstance(names, list) else ""


def _cause(error: OSError) -> str:
    return (error.strerror or "unknown cause").lower()
