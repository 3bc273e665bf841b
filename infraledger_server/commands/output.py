"""Prints a list, as aligned columns or as JSON, and what a new scope matches."""

import json
from collections.abc import Sequence
from datetime import datetime

from django.core.serializers.json import DjangoJSONEncoder

from infraledger.cli.output import print_info, print_line, warn
from ledger.accounts.principals import SERVER
from ledger.stacks.known_names import KnownNames


def print_rows(columns: Sequence[str], rows: Sequence[Sequence[object]], *, as_json: bool) -> None:
    if as_json:
        print(json.dumps([dict(zip(columns, row, strict=True)) for row in rows], cls=DjangoJSONEncoder, indent=2))
        return
    lines = [[name.removesuffix("_at").upper() for name in columns], *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print_line("  ".join(map(str.ljust, line, widths)).rstrip())


def print_scope_matches(environments: str, stacks: str) -> None:
    """To standard error, since standard output may hold a secret for a script."""
    known = KnownNames(SERVER)
    if matches := known.describe_scope(environments, stacks):
        print_info(matches)
    for warning in known.scope_warnings(environments, stacks):
        warn(warning)


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M} UTC"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, tuple):
        return ", ".join(value) or "-"
    return "-" if value is None else str(value)
