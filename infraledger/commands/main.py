"""The entry point: imports only the chosen subcommand, and turns its errors into exit codes."""

from __future__ import annotations

import os
import sys
from importlib import import_module

from infraledger import __version__
from infraledger.cli.errors import EXIT_OK, BadInputError, CommandError
from infraledger.cli.output import print_info

# Each is a module of this package with `main(arguments) -> int`.
COMMANDS = {
    "run": "Run tofu, terraform or any command, and record it",
    "record": "Record a run from the files that it left",
    "gate": "Ask whether a plan may be applied, and wait for its approval",
    "attach": "Add policy results or a cost to a plan that is already recorded",
    "comment": "Update the pull request's comment and commit status",
    "import": "Import earlier changes from CSV or JSON Lines",
    "flush": "Send the records that wait in the spool",
    "doctor": "Check the set-up: what is detected, the ledger, and what a verdict needs",
    "log": "Search the history",
    "show": "Show one run",
    "investigate": "Rank the changes that came before something broke",
    "findings": "List the open findings, or resolve one",
    "approve": "List the plans that await you, or approve or reject them",
    "waive": "Grant, revoke or list waivers",
    "break-glass": "Go round the controls in an emergency, with leave",
    "incident": "Open an incident, mark its cause, or export its timeline",
    "note": "Add a note or a correction to a run",
    "export": "Export a period for an audit: a workbook, a PDF, CSV or an evidence bundle",
    "rules": "Start, check, push or show the rules",
    "stack": "Discover a monorepo's stacks, or retire or rename one",
    "redact": "Take a leaked secret or personal data out of the ledger",
    "verify": "Check an evidence bundle or a receipt, with no server",
    "watch": "Follow a ledger from outside, and notice a rewrite or rollback",
}

_HELP = """\
usage: infraledger COMMAND [OPTIONS]

Records infrastructure changes in an infraledger server, and reads them back.

commands:
{commands}

to begin:
  export INFRALEDGER_URL=https://ledger.example.com INFRALEDGER_TOKEN=...
  infraledger run --stack network --env prod -- tofu plan -out=tfplan
  infraledger run --stack network --env prod -- tofu apply tfplan

exit codes:
  0 done, 1 a check failed, 2 usage or an unreadable file, 3 the server refused, 4 unreachable.
  `run` exits as its command did.

`infraledger COMMAND --help` lists a command's options."""

_INTERRUPTED, _PIPE_CLOSED = 130, 141


def main(arguments: list[str] | None = None) -> int:
    try:
        code = _dispatch(sys.argv[1:] if arguments is None else arguments)
        if sys.stdout:
            sys.stdout.flush()
        return code
    except CommandError as error:
        print_info(str(error))
        return error.exit_code
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python flushes into the closed pipe again as it exits
        return _PIPE_CLOSED


def _dispatch(arguments: list[str]) -> int:
    name, *rest = arguments or [""]
    if name in COMMANDS:
        return int(import_module(f"infraledger.commands.{name.replace('-', '_')}").main(rest))
    if name in ("--version", "version"):
        print(f"infraledger {__version__}")
        return EXIT_OK
    if name == "help" and rest:
        return _dispatch([rest[0], "--help"])
    if name in ("", "-h", "--help", "help"):
        commands = "\n".join(f"  {command:13}{about}" for command, about in COMMANDS.items())
        print(_HELP.format(commands=commands), file=sys.stdout if name else sys.stderr)
        return EXIT_OK if name else BadInputError.exit_code
    from infraledger.records.errors import did_you_mean, quoted

    raise BadInputError(f"{quoted(name)} is not one of {', '.join(COMMANDS)}.{did_you_mean(name, COMMANDS)}")
