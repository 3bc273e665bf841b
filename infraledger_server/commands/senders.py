"""`sender create`, `sender list` and `sender revoke`."""

import sys
from argparse import Namespace

from infraledger.cli.output import print_line
from infraledger.records.errors import RecordError, quoted
from infraledger_server import database
from infraledger_server.commands import output
from infraledger_server.commands.ledger_access import open_for_writing
from infraledger_server.errors import FatalError
from infraledger_server.folder import DataFolder
from ingest.webhooks.adapters import WebhookAdapter
from ingest.webhooks.registry import adapter_of
from ledger.accounts.names import validate_name
from ledger.accounts.principals import SERVER
from ledger.senders.actions import SenderSettings, create_sender, revoke_sender
from ledger.senders.models import Sender

_COLUMNS = ["name", "kind", "environment", "last_delivery_at", "last_error_at", "revoked_at"]


def create(options: Namespace, folder: DataFolder) -> None:
    adapter = adapter_of(options.kind)
    setup, secret = _setup(adapter, options), adapter.auth.new_secret()
    with open_for_writing(folder, demo=options.demo):
        create_sender(SERVER, options.name, options.kind, secret, setup)
        output.print_scope_matches(setup.environment or "*", "*")
    print_line(secret)


def show_all(options: Namespace, folder: DataFolder) -> None:
    with database.ready(folder):
        rows = list(Sender.objects.order_by("created_at").values_list(*_COLUMNS))
    output.print_rows(_COLUMNS, rows, as_json=options.json)


def revoke(options: Namespace, folder: DataFolder) -> None:
    with open_for_writing(folder, demo=options.demo):
        name = validate_name(options.name, "sender's name").lower()
        if (sender := Sender.objects.filter(name=name, revoked_at=None).first()) is None:
            raise FatalError(f"There is no sender named {quoted(name)}. `sender list` shows what there is.")
        revoke_sender(SERVER, sender)
    print_line(f"Revoked the sender {sender.name}.")


def _setup(adapter: WebhookAdapter, options: Namespace) -> SenderSettings:
    given = {name: value for name, _, value in (option.partition("=") for option in options.option)}
    if not all("=" in option for option in options.option):
        raise FatalError("--option takes NAME=VALUE.")
    try:
        return adapter.parse_settings(options.env, given, _credential() if options.credential_stdin else None)
    except RecordError as invalid:
        raise FatalError(" ".join(f"{_flag(error.pointer[1:])}: {error.detail}" for error in invalid.errors)) from None


def _credential() -> str:
    if credential := sys.stdin.buffer.readline().decode("utf-8-sig", errors="replace").strip():
        return credential
    raise FatalError("--credential-stdin was given, but the first line of standard input is empty.")


def _flag(field: str) -> str:
    return {"environment": "--env", "credential": "--credential-stdin"}.get(field, f"--option {field}")
