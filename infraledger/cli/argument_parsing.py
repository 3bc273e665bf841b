"""Parses the arguments of commands that people type: actions, queries and ids."""

from __future__ import annotations

import argparse
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from infraledger.cli import common_flags
from infraledger.records.ids import pasted_id

DEFAULT_TIMEOUT = 30


def parse_with_query(parser: ArgumentParser, arguments: list[str]) -> Namespace:
    """Every word that is not a flag becomes part of `query`. The parser must have --limit."""
    # A negated term looks like a flag, and `-hotfix` like -h. A leading space hides both from argparse.
    words = [f" {word}" if re.match(r"-[^-]", word) and word != "-h" else word for word in arguments]
    flags, query = parser.parse_known_args(words)
    if unknown := [word for word in query if word.startswith("--") and word != "--"]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if flags.limit < 1:
        parser.error("--limit must be at least 1")
    flags.query = " ".join(word.strip() for word in query if word != "--")
    return flags


class ActionParser:
    """The argument parser of a command with several actions, each with its own flags."""

    def __init__(self, command: str, about: str, examples: str) -> None:
        self._parser = common_flags.new_parser(command, about, examples)
        self._actions = self._parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    def add(
        self, name: str, about: str, act: Callable[[argparse.Namespace], int], *, server: bool = True
    ) -> argparse.ArgumentParser:
        parser = self._actions.add_parser(name, help=about, description=about, allow_abbrev=False)
        parser.set_defaults(act=act)
        if server:
            common_flags.add_server(parser, timeout=DEFAULT_TIMEOUT)
        return parser

    def run(self, arguments: list[str]) -> int:
        flags = self._parser.parse_args(arguments)
        return int(flags.act(flags))


def not_blank(text: str) -> str:
    """A blank is usually an unset variable. Ignored, it would widen a decision to every stack or environment."""
    if not text.strip():
        raise argparse.ArgumentTypeError("this is blank")
    return text.strip()


def id_argument(text: str) -> str:
    """Accepts an id, a prefix of one, or the URL of its page."""
    name = pasted_id(text)
    if not re.fullmatch(r"[0-9a-fA-F-]{8,36}", name):
        raise argparse.ArgumentTypeError("give an id, its first 8 or more digits, or the address of its page")
    return name


def add_id_argument(parser: argparse.ArgumentParser, metavar: str = "ID") -> argparse.ArgumentParser:
    parser.add_argument("id", metavar=metavar, type=id_argument, help="its id, its first 8 or more digits, or its page")
    return parser
