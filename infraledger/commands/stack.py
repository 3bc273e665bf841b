"""`infraledger stack`: discovers, retires or renames stacks, or assigns one a state."""

from __future__ import annotations

from argparse import Namespace
from urllib.parse import quote

from infraledger.cli.argument_parsing import ActionParser, not_blank
from infraledger.cli.errors import EXIT_OK
from infraledger.client.api_calls import post_record, report_response
from infraledger.commands import stack_discover
from infraledger.records.decisions import StackChange, StackEvent, StateAssignment

_ABOUT = """\
Finds the stacks of a checkout. With an operator's token, says that a stack is no longer expected to
be applied or checked under its name, or that a state is now its own. History stays under the name
that it was recorded with."""
_EXAMPLES = """\
  infraledger stack discover --layout 'live/{env}/{stack}' --changed-since origin/main --json --expect
  infraledger stack retire build-server --reason "Destroyed in every environment"
  infraledger stack rename db orders-db --env prod --reason "There are two databases now"
  infraledger stack undo db --reason "The new name was mistyped"
  infraledger stack assign-state STATE_ID network --env prod --reason "First applied as dev by mistake\""""


def main(arguments: list[str]) -> int:
    actions = ActionParser("stack", _ABOUT, _EXAMPLES)
    about = "List the root modules and Terragrunt units of a checkout"
    stack_discover.add_arguments(actions.add("discover", about, stack_discover.discover))
    retire = actions.add("retire", "Say that a stack is gone", _retire)
    rename = actions.add("rename", "Say that a stack goes on under another name", _rename)
    undo = actions.add("undo", "Undo a stack's latest retirement or rename. Give the name that it had before", _undo)
    for parser in (retire, rename, undo):
        parser.add_argument("stack", metavar="STACK", type=not_blank)
        parser.add_argument("--reason", metavar="TEXT", type=not_blank, required=True, help="why")
        parser.add_argument("--env", metavar="NAME", type=not_blank, help="by default every environment")
    rename.add_argument("to", metavar="NEW_NAME", type=not_blank)
    assign = actions.add("assign-state", "Say that a state belongs to a stack in an environment", _assign_state)
    assign.add_argument("state", metavar="STATE_ID", type=not_blank, help="as a wrong-target finding gives it")
    assign.add_argument("stack", metavar="STACK", type=not_blank)
    assign.add_argument("--env", metavar="NAME", type=not_blank, required=True)
    assign.add_argument("--reason", metavar="TEXT", type=not_blank, required=True, help="why")
    return actions.run(arguments)


def _assign_state(flags: Namespace) -> int:
    route = f"states/{quote(flags.state, safe='', errors='replace')}/assign"
    response = post_record(flags, route, StateAssignment(flags.stack, flags.env, flags.reason))
    report_response(flags, response, f"The state now belongs to {flags.stack} in {flags.env}.")
    return EXIT_OK


def _retire(flags: Namespace) -> int:
    response = post_record(
        flags, "stacks/retire", StackChange(StackEvent.RETIRED, flags.stack, flags.reason, flags.env)
    )
    report_response(flags, response, f"Retired {flags.stack} in {flags.env or 'every environment'}.")
    return EXIT_OK


def _undo(flags: Namespace) -> int:
    response = post_record(flags, "stacks/undo", StackChange(StackEvent.UNDONE, flags.stack, flags.reason, flags.env))
    report_response(flags, response, f"Undid the latest retirement or rename of {flags.stack}.")
    return EXIT_OK


def _rename(flags: Namespace) -> int:
    change = StackChange(StackEvent.RENAMED, flags.stack, flags.reason, flags.env, flags.to)
    response = post_record(flags, "stacks/rename", change)
    report_response(flags, response, f"Renamed {flags.stack} to {flags.to} in {flags.env or 'every environment'}.")
    return EXIT_OK
