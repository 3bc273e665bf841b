"""The grammar of `infraledger-server`. Each command names the function in `commands` that carries it out."""

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from datetime import date
from typing import Protocol

from infraledger import __version__

_ROLES = ("viewer", "auditor", "operator", "admin")


class _Group(Protocol):
    def add_parser(self, name: str, *, help: str, description: str) -> ArgumentParser: ...


def parse(arguments: Sequence[str] | None) -> Namespace:
    parser = ArgumentParser(prog="infraledger-server", description="Run and look after an infraledger server.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    _add_folder_options(parser)
    commands = _group(parser)
    _add_serve(commands)
    _add_user(_group(_command(commands, "user", "Manage the people who can sign in.")))
    _add_sign_in(_group(_command(commands, "sign-in", "Get back in when single sign-on fails.")))
    _add_token(_group(_command(commands, "token", "Manage the tokens of pipelines and people.")))
    _add_trust(_group(_command(commands, "trust", "Manage which CI jobs may sign in with an OIDC token.")))
    _add_sender(_group(_command(commands, "sender", "Manage the systems that send webhooks.")))
    _add_channel(_group(_command(commands, "channel", "Manage the places that alerts go to.")))
    _add_alert(_group(_command(commands, "alert", "Manage the rules that raise alerts, and see what was sent.")))
    _add_key(_group(_command(commands, "key", "Show or change the key that signs the log.")))
    _add_clock(_group(_command(commands, "clock", "Show the database's clock, or vouch for it.")))
    _add_migrate(commands)
    _add_backups(commands)
    _command(commands, "check", "Rehash the log and compare the projections with it.", "log:check")
    _command(commands, "rebuild", "Rebuild the projections from the log.", "log:rebuild")
    return parser.parse_args(arguments, Namespace(data_dir=None, demo=False))


def _add_serve(commands: _Group) -> None:
    serve = _command(commands, "serve", "Run the database, the web workers and background work.", "serve:serve")
    serve.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    serve.add_argument("--port", type=_port, default=8000, help="0 picks a free one (default: %(default)s)")
    serve.add_argument("--only", type=str.lower, choices=("web", "background"), help="run one part (default: both)")


def _add_user(commands: _Group) -> None:
    create = _command(commands, "create", "Create a user.", "users:create")
    create.add_argument("--role", required=True, type=str.lower, choices=_ROLES)
    alias = _command(commands, "alias", "Add or remove a user's email addresses and forge logins.", "users:alias")
    alias.add_argument("name", metavar="NAME")
    alias.add_argument("--remove", metavar="ALIAS", action="append", default=[], help="an address or login to remove")
    alias.add_argument("--email", metavar="ADDRESS", action="append", default=[], help="as in their git commits")
    alias.add_argument("--login", metavar="LOGIN", action="append", default=[], help="or an id such as github:1234")
    password = _command(commands, "password", "Give a user a new password.", "users:change_password")
    for command in (create, password):
        command.add_argument("name", metavar="NAME")
        command.add_argument("--password-stdin", action="store_true", help="read the password from standard input")
    _add_json(_command(commands, "list", "List the users.", "users:show_all"))
    _add_user_changes(commands)


def _add_user_changes(commands: _Group) -> None:
    role = _command(commands, "role", "Give a user another role.", "users:change_role")
    deactivate = _command(commands, "deactivate", "End a user's sign-ins and tokens, for good.", "users:deactivate")
    reactivate = _command(commands, "reactivate", "Let a deactivated user sign in again.", "users:reactivate")
    link = _command(commands, "link", "Let a user sign in through the provider.", "users:link")
    unlink = _command(commands, "unlink", "Undo a user's link to the provider.", "users:unlink")
    for command in (role, deactivate, reactivate, link, unlink):
        command.add_argument("name", metavar="NAME")
    role.add_argument("role", type=str.lower, choices=_ROLES)
    link.add_argument("subject", metavar="SUBJECT", help="the provider's “sub” for them")


def _add_sign_in(commands: _Group) -> None:
    _command(commands, "allow-passwords", "Turn signing in with a password on again.", "users:allow_passwords")
    _command(commands, "remove-provider", "Remove single sign-on.", "users:remove_provider")


def _add_token(commands: _Group) -> None:
    create = _command(commands, "create", "Create a token, and print it. It is never shown again.", "tokens:create")
    create.add_argument("name", metavar="NAME")
    create.add_argument("--user", help="the user that it acts as (default: none; it is a pipeline's)")
    create.add_argument("--expires", default="never", metavar="WHEN", help="90d, a date or a time (default: never)")
    _add_scope(create)
    _add_json(_command(commands, "list", "List the tokens.", "tokens:show_all"))
    revoke = _command(commands, "revoke", "Revoke a token, at once and for good.", "tokens:revoke")
    revoke.add_argument("name", metavar="NAME", help="its name, or its id in `token list`")


def _add_trust(commands: _Group) -> None:
    create = _command(commands, "create", "Create a trust rule.", "trust:create")
    create.add_argument("name", metavar="NAME")
    create.add_argument("--provider", required=True, type=str.lower, choices=("github", "gitlab", "other"))
    create.add_argument("--issuer", metavar="URL", help="(default: github.com's or gitlab.com's)")
    create.add_argument("--audience", help="(default: INFRALEDGER_PUBLIC_URL)")
    create.add_argument("--repository-id", metavar="N", help="the forge's number for the repository")
    create.add_argument("--owner-id", metavar="N", help="likewise, of its organisation or group")
    create.add_argument("--ref", metavar="GLOB", help="a branch, refs such as refs/tags/v*, or * for any")
    create.add_argument("--pull-requests", action="store_true", help="let the jobs of pull requests record plans")
    create.add_argument("--pull-request-applies", action="store_true", help="and applies and approvals too")
    create.add_argument(
        "--event",
        action="append",
        default=[],
        metavar="NAME",
        help="also trust an event such as issue_comment",
    )
    create.add_argument("--job-environment", metavar="GLOB", help="the environment that the job must name")
    create.add_argument("--claim", action="append", default=[], metavar="NAME=GLOB", help="a claim that it must have")
    _add_scope(create)
    _add_json(_command(commands, "list", "List the trust rules.", "trust:show_all"))
    revoke = _command(commands, "revoke", "Revoke a trust rule, at once and for good.", "trust:revoke")
    revoke.add_argument("name", metavar="NAME")


def _add_sender(commands: _Group) -> None:
    create = _command(commands, "create", "Create a sender at /hooks/NAME, and print its secret.", "senders:create")
    create.add_argument("name", metavar="NAME")
    create.add_argument("--kind", required=True, type=str.lower, help="github, gitlab, cloudtrail, kubernetes…")
    create.add_argument("--env", default="", metavar="E", help="the environment that all of its events are about")
    create.add_argument("--option", action="append", default=[], metavar="NAME=VALUE", help="a setting of its kind")
    create.add_argument("--credential-stdin", action="store_true", help="read its API token from standard input")
    _add_json(_command(commands, "list", "List the senders.", "senders:show_all"))
    revoke = _command(commands, "revoke", "Revoke a sender, at once and for good.", "senders:revoke")
    revoke.add_argument("name", metavar="NAME")


def _add_channel(commands: _Group) -> None:
    create = _command(commands, "create", "Create a channel, at an address on standard input.", "alerts:create_channel")
    create.add_argument("--kind", required=True, type=str.lower, help="slack, teams, mail, pagerduty or webhook")
    _add_json(_command(commands, "list", "List the channels.", "alerts:show_channels"))
    test = _command(commands, "test", "Send a test, and exit 1 if it does not arrive.", "alerts:test_channel")
    mute = _command(commands, "mute", "List its alerts in the delivery log, and send none.", "alerts:mute_channel")
    mute.set_defaults(muted=True)
    unmute = _command(commands, "unmute", "Send its alerts again, from now on.", "alerts:mute_channel")
    unmute.set_defaults(muted=False)
    revoke = _command(commands, "revoke", "Revoke a channel and its rules, for good.", "alerts:revoke_channel")
    for command in (create, test, mute, unmute, revoke):
        command.add_argument("name", metavar="NAME")


def _add_alert(commands: _Group) -> None:
    create = _command(commands, "create", "Create a rule, for what happens from now on.", "alerts:create_rule")
    create.add_argument("--on", required=True, type=str.lower, help="failed-apply, violation, drift, finding, run…")
    create.add_argument("--channel", required=True, metavar="NAME", help="whom to tell")
    create.add_argument("--query", default="", help="a search that narrows it, such as env:prod")
    create.add_argument("--gather", default="", metavar="TIME", help="how long to wait for more of the same change")
    _add_json(_command(commands, "list", "List the rules.", "alerts:show_rules"))
    _add_json(_command(commands, "log", "List the latest alerts, and how their delivery went.", "alerts:show_log"))
    revoke = _command(commands, "revoke", "Revoke a rule.", "alerts:revoke_rule")
    for command in (create, revoke):
        command.add_argument("name", metavar="NAME")


def _add_key(commands: _Group) -> None:
    show = _command(commands, "show", "Print the public key that verifies checkpoints and receipts.", "keys:show_key")
    show.add_argument("--all", action="store_true", help="list every key that the log has had")
    _add_json(show)
    rotate = _command(commands, "rotate", "Hand over to a new key, and destroy the old private key.", "keys:rotate")
    rotate.add_argument("--reason", type=str.strip, metavar="TEXT", help="why, for the log")
    _command(commands, "generate", "Print the secrets of a new ledger, as variables.", "keys:generate")
    _command(commands, "export", "Print the data folder's secrets, as variables.", "keys:export")
    _command(commands, "next", "Print INFRALEDGER_SIGNING_KEY with a next key, for `rotate`.", "keys:next_key")
    keep = _command(commands, "keep-checkpoint", "Raise the last checkpoint to one that you kept.", "keys:keep")
    keep.add_argument("file", metavar="FILE")


def _add_clock(commands: _Group) -> None:
    _command(commands, "show", "Compare the database's clock with the last entry.", "log:show_clock")
    confirm = _command(commands, "confirm", "Record that a clock which the ledger doubts is right.", "log:confirm")
    confirm.add_argument("today", type=_date, metavar="YYYY-MM-DD", help="today's date, from another clock")


def _add_migrate(commands: _Group) -> None:
    migrate = _command(commands, "migrate", "Bring the tables up to this version, as their owner.", "log:migrate")
    either = migrate.add_mutually_exclusive_group()
    either.add_argument("--grant", action="append", default=[], metavar="ROLE", help="let this role run the service")
    either.add_argument("--check", action="store_true", help="change nothing, and exit 1 if a migration is pending")


def _add_backups(commands: _Group) -> None:
    backup = _command(commands, "backup", "Check the log, and save the ledger in one file.", "backups:backup")
    backup.add_argument("file", type=_folder, metavar="FILE", help="a new file, or a folder to make one in")
    backup.add_argument("--without-keys", action="store_true", help="leave out the keys, which you keep elsewhere")
    restore = _command(commands, "restore", "Load a backup into an empty database.", "backups:restore")
    restore.add_argument("file", metavar="FILE")
    summary = "After a restore that lost entries, take them back from files, or go on under a new origin."
    recover = _command(commands, "recover", summary, "backups:recover")
    recover.add_argument("files", nargs="*", metavar="FILE", help="a bundle, or pages of /api/v1/log/entries")
    recover.add_argument("--new-origin", type=_reason, metavar="REASON", help="give up what the files do not hold")
    recover.add_argument("--credentials", choices=("keep", "revoke"), help="tokens and passwords, at a new origin")
    recover.add_argument("--key", metavar="FILE", help="the new origin's key, where keys are given in variables")
    either = restore.add_mutually_exclusive_group()
    either.add_argument("--no-checkpoint", type=_reason, metavar="REASON", help="go on without one, and record that")
    for command, group in ((restore, either), (recover, recover)):
        kept = "a checkpoint or a receipt kept elsewhere; repeatable"
        group.add_argument("--checkpoint", action="append", default=[], metavar="FILE", help=kept)
        command.add_argument("--keys", metavar="FILE", help="a watcher's keys.json, if the key has changed since")
        command.add_argument("--today", type=_date, metavar="YYYY-MM-DD", help="confirms a clock that is in doubt")


def _group(parser: ArgumentParser) -> _Group:
    return parser.add_subparsers(title="commands", metavar="COMMAND", required=True)


def _command(commands: _Group, name: str, summary: str, function: str | None = None) -> ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary)
    _add_folder_options(parser)
    if function:
        parser.set_defaults(function=f"infraledger_server.commands.{function}")
    return parser


def _add_folder_options(parser: ArgumentParser) -> None:
    # With no defaults of their own, a subcommand's options leave alone what was given before the subcommand.
    parser.add_argument(
        "--data-dir", type=_folder, default=SUPPRESS, metavar="DIR", help="the data folder (or INFRALEDGER_DATA_DIR)"
    )
    parser.add_argument(
        "--demo", action="store_true", default=SUPPRESS, help="use the example ledger, which is kept in DIR/demo"
    )


def _add_scope(parser: ArgumentParser) -> None:
    parser.add_argument("--env", default="*", metavar="GLOBS", help="its environments, such as prod,dev-*")
    parser.add_argument("--stack", default="*", metavar="GLOBS", help="its stacks, such as dns,team-a/*")


def _add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def _folder(text: str) -> str:
    if not text:  # an unset shell variable must not select the default ledger
        raise ArgumentTypeError("it is empty")
    return text


def _reason(text: str) -> str:
    if not text.strip():
        raise ArgumentTypeError("it is empty, and the log needs a reason")
    return text.strip()


def _date(text: str) -> date:
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a date such as 2027-01-31") from None


def _port(text: str) -> int:
    if not text.strip().isdecimal() or int(text) > 65535:
        raise ArgumentTypeError(f"{text!r} is not a number from 0 to 65535")
    return int(text)
