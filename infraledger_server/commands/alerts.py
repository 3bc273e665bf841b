"""`channel` and `alert`: where alerts go, which are sent, and how they fared."""

import sys
from argparse import Namespace
from getpass import getpass
from typing import TypeVar

from django.conf import settings
from django.utils import timezone

from infraledger.cli.output import print_info, print_line
from infraledger.client.api_calls import report_query_reading
from infraledger.records.errors import RecordError, quoted
from infraledger_server import database
from infraledger_server.commands import output
from infraledger_server.commands.ledger_access import open_for_writing
from infraledger_server.errors import FatalError
from infraledger_server.folder import DataFolder
from ledger.accounts.names import validate_name
from ledger.accounts.principals import SERVER
from ledger.alerts import actions as alerts_actions
from ledger.alerts.delivery import all_alerts, delivery_log_rows, send_test
from ledger.alerts.models import AlertRule, Channel
from ledger.alerts.rule_checks import preview_rule

Named = TypeVar("Named", Channel, AlertRule)

_LOG_ROWS = 100


def create_channel(options: Namespace, folder: DataFolder) -> None:
    address = _read_address()
    with open_for_writing(folder, demo=options.demo):
        try:
            channel, secret = alerts_actions.create_channel(SERVER, options.name, options.kind, address)
        except RecordError as invalid:
            raise FatalError(invalid.errors[0].detail) from None
    print_line(secret or f"Created the channel {channel.name}.")
    if not settings.INFRALEDGER_PUBLIC_URL:
        print("Alerts can link to the ledger's pages only if `serve` has INFRALEDGER_PUBLIC_URL.", file=sys.stderr)


def show_channels(options: Namespace, folder: DataFolder) -> None:
    columns = ["name", "kind", "destination", "is_muted", "last_delivery_at", "last_error_at", "revoked_at"]
    with database.ready(folder):
        rows = list(Channel.objects.order_by("created_at").values_list(*columns))
    output.print_rows([column.removeprefix("is_") for column in columns], rows, as_json=options.json)


def test_channel(options: Namespace, folder: DataFolder) -> None:
    with database.ready(folder):
        send_test(SERVER, _get_by_name(Channel, options.name), timezone.now())
    print_line("The test was delivered.")


def mute_channel(options: Namespace, folder: DataFolder) -> None:
    with open_for_writing(folder, demo=options.demo):
        alerts_actions.set_muted(SERVER, channel := _get_by_name(Channel, options.name), options.muted)
    print_line(f"{'Muted' if options.muted else 'Unmuted'} the channel {channel.name}.")


def revoke_channel(options: Namespace, folder: DataFolder) -> None:
    with open_for_writing(folder, demo=options.demo):
        alerts_actions.revoke_channel(SERVER, channel := _get_by_name(Channel, options.name))
    print_line(f"Revoked the channel {channel.name}, and its rules.")


def create_rule(options: Namespace, folder: DataFolder) -> None:
    with open_for_writing(folder, demo=options.demo):
        request = alerts_actions.RuleInput(
            options.name, options.on, _get_by_name(Channel, options.channel), options.query, options.gather
        )
        try:
            read = alerts_actions.read_rule_query(SERVER, request)
            rule = alerts_actions.create_rule(SERVER, request)
        except RecordError as invalid:
            raise FatalError(" ".join(f"--{error.pointer[1:]}: {error.detail}" for error in invalid.errors)) from None
        report_query_reading(read.response_fields, read.typed)
        print_info(str(preview_rule(rule.on, read.query, timezone.now())))
    print_line(f"Created the alert rule {rule.name}.")


def show_rules(options: Namespace, folder: DataFolder) -> None:
    with database.ready(folder):
        rules = AlertRule.objects.select_related("channel").order_by("created_at")
        rows = [
            (rule.name, rule.on, rule.query or None, rule.channel.name, rule.gather.seconds, rule.revoked_at)
            for rule in rules
        ]
    output.print_rows(["name", "on", "query", "channel", "gather_seconds", "revoked_at"], rows, as_json=options.json)


def revoke_rule(options: Namespace, folder: DataFolder) -> None:
    with open_for_writing(folder, demo=options.demo):
        alerts_actions.revoke_rule(SERVER, rule := _get_by_name(AlertRule, options.name))
    print_line(f"Revoked the alert rule {rule.name}.")


def show_log(options: Namespace, folder: DataFolder) -> None:
    with database.ready(folder):
        found = [(row, row.alert) for row in delivery_log_rows(list(all_alerts()[:_LOG_ROWS]))]
    rows = [
        (alert.created_at, alert.channel.name, row.title, row.state, alert.attempts, alert.error or None)
        for row, alert in found
    ]
    output.print_rows(["raised_at", "channel", "title", "state", "attempts", "error"], rows, as_json=options.json)


def _get_by_name(table: type[Named], typed: str) -> Named:
    name = validate_name(typed, "name")
    if (found := table.objects.filter(name__iexact=name, revoked_at=None).first()) is None:
        command = "channel" if table is Channel else "alert"
        raise FatalError(f"There is no {table._meta.verbose_name} named {quoted(name)}. See `{command} list`.")
    return found


def _read_address() -> str:
    """Never an argument, which other users of the machine could read."""
    if sys.stdin.isatty():
        return getpass("Address: ")
    if address := sys.stdin.buffer.readline().decode("utf-8-sig", errors="replace").strip():
        return address
    raise FatalError("The channel's address is read from standard input, and its first line is empty.")
