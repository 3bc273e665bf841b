"""`token create`, `token list` and `token revoke`."""

from argparse import Namespace

from django.utils import timezone

from infraledger.cli.output import print_line
from infraledger.records.errors import quoted
from infraledger_server import database
from infraledger_server.commands import output, users
from infraledger_server.commands.ledger_access import open_for_writing
from infraledger_server.errors import FatalError
from infraledger_server.folder import DataFolder
from ledger.accounts.models import Token
from ledger.accounts.names import validate_name
from ledger.accounts.principals import SERVER
from ledger.accounts.tokens import parse_expiry
from ledger.users.tokens import create_token, revoke_token

_COLUMNS = {
    "id": "id",
    "name": "name",
    "user": "user__username",
    "env": "environments",
    "stack": "stacks",
    "created_at": "created_at",
    "revoked_at": "revoked_at",
    "expires_at": "expires_at",
    "last_used_at": "last_used_at",
}


def create(options: Namespace, folder: DataFolder) -> None:
    expires = parse_expiry(options.expires, timezone.now())
    with open_for_writing(folder, demo=options.demo):
        user = None if options.user is None else users.get_user(options.user)
        print_line(create_token(SERVER, options.name, user, options.env, options.stack, expires).secret)
        output.print_scope_matches(options.env, options.stack)


def show_all(options: Namespace, folder: DataFolder) -> None:
    with database.ready(folder):
        rows = list(Token.objects.order_by("created_at").values_list(*_COLUMNS.values()))
    output.print_rows(list(_COLUMNS), rows, as_json=options.json)


def revoke(options: Namespace, folder: DataFolder) -> None:
    with open_for_writing(folder, demo=options.demo):
        token = _live_token(options.name)
        revoke_token(SERVER, token)
    print_line(f"Revoked the token {token.name}.")


def _live_token(given: str) -> Token:
    wanted = validate_name(given, "token's name")
    found = [token for token in Token.objects.filter(revoked_at=None) if wanted in (token.name, str(token.id))]
    if not found:
        # What was given is not quoted, in case it is the secret itself.
        raise FatalError("No live token has that name or id. `token list` shows what there is.")
    if len(found) > 1:
        raise FatalError(f"{len(found)} live tokens are named {quoted(wanted)}. Give the id, from `token list`.")
    return found[0]
