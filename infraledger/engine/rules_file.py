"""Reads a rules file. Unlike a record it is read strictly, because a misspelt key would switch a control off."""

from __future__ import annotations

import re
import sys
from collections import deque
from collections.abc import Collection, Iterator
from datetime import date, datetime, time
from typing import Any, NamedTuple, TypeVar

from infraledger.records import globs, limits
from infraledger.records.errors import FieldError, FieldPath, RecordError, did_you_mean, json_pointer, quoted
from infraledger.records.field_types import AMOUNT, BOOLEAN, DURATION, TIME, WHOLE_NUMBER, ScalarType
from infraledger.records.fields import FieldType, ListOf, MapOf, Record, fields_of
from infraledger.records.json_documents import Json
from infraledger.records.parser import parse
from infraledger.records.rules import EnvironmentRules, People, Requirements, Rules, StackRules, TicketRules

R = TypeVar("R", bound=Record)

MAX_ERRORS = 20

_MAX_INTEGER = 10**18
# For each kind of value that is not plain text: what TOML may give for it, and how to ask for that.
_TYPES: list[tuple[ScalarType[Any], tuple[type, ...], str]] = [
    (WHOLE_NUMBER, (int,), "a whole number, without quotes"),
    (BOOLEAN, (bool,), "true or false, without quotes"),
    (AMOUNT, (str, int, float), 'an amount, such as "500"'),
    (DURATION, (str,), 'a duration, such as "30d"'),
    (TIME, (str, datetime, date, time), "a time, such as 2026-12-20T00:00:00Z"),
]

_MAX_DEPTH = 32  # tomllib recurses on brackets, and takes quadratic time and memory over a dotted key
_LOOKALIKES = {
    "\u00a0": "a no-break space",
    "\u200b": "a zero-width space",
    "“": "curly quotes",
    "\r": "a carriage return with no line feed",
}
_TOKEN = re.compile(
    r"""
      "{3} (?: [^"\\] | \\. | "(?!"") )* (?: "{3,5} )?  |  '{3} (?: [^'] | '(?!'') )* (?: '{3,5} )?
    | " (?: [^"\\\n] | \\. )* "?  |  ' [^'\n]* '?
    | \# [^\n]*  |  [][{}=,.\n]  |  [^][{}=,.\s\#"']+
    """,
    re.VERBOSE | re.DOTALL,
)

MAX_CHARACTERS = 256 * 1024
HAS_TOML_PARSER = sys.version_info >= (3, 11)  # older Pythons have no TOML parser, and leave the reading to the server


class StrictParser:
    """Collects errors instead of stopping, so that all can be fixed at once. It keeps the first error at each path."""

    def __init__(self) -> None:
        self.errors: dict[FieldPath, str] = {}

    def add_error(self, path: FieldPath, detail: str) -> None:
        self.errors.setdefault(tuple(map(str, path)), detail)

    def suggest(self, word: str, known: Collection[str]) -> str:
        """A “did you mean” hint. It is slow to compute, so errors past the limit get none."""
        return did_you_mean(word, known) if len(self.errors) < MAX_ERRORS else ""

    def parse_record(self, kind: type[R], table: dict[str, Any], path: FieldPath) -> R | None:
        try:
            return parse(kind, self.check_value(kind, table, path)).record
        except RecordError as error:
            for problem in error.errors:
                self.add_error((*path, *_pointer_segments(problem.pointer)), problem.detail)
            return None

    def expect_table(self, value: Any, path: FieldPath) -> dict[str, Any]:
        if not isinstance(value, dict):
            self.add_error(path, "Expected a table, with keys and values.")
        return value if isinstance(value, dict) else {}

    def known_keys(self, table: dict[str, Any], keys: Collection[str], path: FieldPath) -> dict[str, Any]:
        for key in table:
            if key not in keys:
                self.add_error((*path, key), f"The key {quoted(key)} is unknown here.{self.suggest(key, keys)}")
        return {key: value for key, value in table.items() if key in keys}

    def check_value(self, shape: FieldType, value: Any, path: FieldPath) -> Json:
        """The value as JSON, with null for each invalid part."""
        if isinstance(shape, ScalarType):
            return self._scalar(shape, value, path)
        if isinstance(shape, ListOf):
            return self._list(shape, value, path)
        if isinstance(shape, MapOf):
            return {
                key: self.check_value(shape.item, item, (*path, key))
                for key, item in self.expect_table(value, path).items()
            }
        return self._fields(shape, value, path) if self.expect_table(value, path) is value else None

    def _fields(self, kind: type[Record], table: dict[str, Any], path: FieldPath) -> Json:
        fields = fields_of(kind)
        for key, field in fields.items():
            if field.required and key not in table:
                self.add_error((*path, key), f"{quoted(key)} is required.")
        known = self.known_keys(table, fields, path)
        return {key: self.check_value(fields[key].type, item, (*path, key)) for key, item in known.items()}

    def _list(self, shape: ListOf, value: Any, path: FieldPath) -> Json:
        if not isinstance(value, list):
            self.add_error(path, "Expected a list, in square brackets.")
            return None
        return [self.check_value(shape.item, item, (*path, at)) for at, item in enumerate(value)]

    def _scalar(self, shape: ScalarType[Any], value: Any, path: FieldPath) -> Json:
        if why := _type_error(shape, value):
            self.add_error(path, why)
            return None
        single: Json = value.isoformat() if isinstance(value, (date, time)) else value
        return single


def _type_error(shape: ScalarType[Any], value: Any) -> str | None:
    types, wanted = next((row[1:] for row in _TYPES if row[0] is shape), ((str,), "text, in quotes"))
    if type(value) not in types:
        return f"Expected {wanted}."
    if isinstance(value, str) and not value.strip():
        return "This is empty. Give a value, or leave it out."
    return "This number is too large." if isinstance(value, int) and abs(value) >= _MAX_INTEGER else None


def _pointer_segments(json_pointer: str) -> list[str]:
    return [step.replace("~1", "/").replace("~0", "~") for step in json_pointer.split("/")[1:]]


class _TomlToken(NamedTuple):
    text: str
    line: int


def read_toml(text: str) -> dict[str, Any]:
    """Raises BadRecord, with the line."""
    import tomllib

    _check_depth(_tokenize(text))
    try:
        return tomllib.loads(text)
    except ValueError as error:
        cause, _, where = str(error).rpartition(" (at ")
        line = re.search(r"line (\d+)", where)
        number = int(line[1]) if line else text.rstrip("\n").count("\n") + 1
        why = (cause or "A number is too long") + "." + _lookalike_hint(text.split("\n")[number - 1])
        raise RecordError.for_document(f"line {number}: This is not valid TOML: {why}") from None


class TomlLineMap:
    """Where each table, key and item of a valid document is first written."""

    def __init__(self, text: str) -> None:
        self._tokens = deque([*_tokenize(text), _TomlToken("\n", 0)])
        self._lines: dict[FieldPath, int] = {(): 1}
        self._last_items: dict[FieldPath, int] = {}  # of the lists that [[headers]] make
        table: FieldPath = ()
        while self._tokens:
            if self._next == "[":
                table = self._header()
            elif not self._take("\n", "]"):
                self._pair(table)

    def line_of(self, path: FieldPath) -> int:
        """The line of this path or, when the path is missing, of its nearest parent."""
        steps = tuple(map(str, path))
        return next(self._lines[steps[:end]] for end in range(len(steps), -1, -1) if steps[:end] in self._lines)

    @property
    def _next(self) -> str:
        return self._tokens[0].text

    def _take(self, *texts: str) -> _TomlToken | None:
        return self._tokens.popleft() if self._next in texts else None

    def _header(self) -> FieldPath:
        line = self._tokens.popleft().line
        adds_item = self._take("[")
        path = self._key(())
        if adds_item:
            self._last_items[path] = self._last_items.get(path, -1) + 1
            path = (*path, str(self._last_items[path]))
            self._lines[path] = line
        return path

    def _key(self, path: FieldPath) -> FieldPath:
        while True:
            name, line = self._tokens.popleft()
            path = (*path, read_toml(f"key = {name}")["key"] if name[0] in "\"'" else name)
            self._lines.setdefault(path, line)
            if not self._take("."):
                return path
            if path in self._last_items:
                path = (*path, str(self._last_items[path]))

    def _pair(self, table: FieldPath) -> None:
        path = self._key(table)
        self._take("=")
        self._value(path)

    def _value(self, path: FieldPath) -> None:
        self._lines.setdefault(path, self._tokens[0].line)
        if self._take("["):
            self._items(path)
        elif self._take("{"):
            while not self._take("}"):
                if not self._take(",", "\n"):
                    self._pair(path)
        else:
            while self._next not in (",", "]", "}", "\n"):
                self._tokens.popleft()

    def _items(self, path: FieldPath) -> None:
        count = 0
        while not self._take("]"):
            if not self._take(",", "\n"):
                self._value((*path, str(count)))
                count += 1


def _lookalike_hint(line: str) -> str:
    """Names a hard-to-see character in the line, of the kind that comes with text pasted from a page or a chat."""
    return next((f" The line holds {name}." for character, name in _LOOKALIKES.items() if character in line), "")


def _tokenize(text: str) -> list[_TomlToken]:
    tokens, line = [], 1
    for token in _TOKEN.findall(text):
        if not token.startswith("#"):
            tokens.append(_TomlToken(token, line))
        line += token.count("\n")
    return tokens


def _check_depth(tokens: list[_TomlToken]) -> None:
    brackets = dots = 0
    for text, line in tokens:
        brackets += (text in ("[", "{")) - (text in ("]", "}"))
        dots = 0 if text in ("=", ",", "\n") else dots + (text == ".")
        if max(brackets, dots) > _MAX_DEPTH:
            raise RecordError.for_document(f"line {line}: This is nested more than {_MAX_DEPTH} deep.")


def read_rules(text: str) -> Rules:
    """Raises an error that gives the line of each problem."""
    if len(text) > MAX_CHARACTERS:
        raise RecordError.for_document(f"A rules file holds at most {MAX_CHARACTERS:,} characters.", past_limit=True)
    text = text.replace("\r\n", "\n")
    if not text.strip():
        raise RecordError.for_document(
            "line 1: The rules file is empty. To have no rules, push one that holds only a comment."
        )
    parser = _RulesParser()
    rules = parser.parse_rules(text, read_toml(text))
    if parser.errors:
        lines = TomlLineMap(text)
        located = sorted((lines.line_of(path), json_pointer(path), detail) for path, detail in parser.errors.items())
        raise RecordError([FieldError(at, f"line {line}: {detail}") for line, at, detail in located[:MAX_ERRORS]])
    return rules


class _RulesParser(StrictParser):
    def __init__(self) -> None:
        super().__init__()
        self.teams: set[str] = set()
        self.promotions: dict[FieldPath, str] = {}

    def parse_rules(self, text: str, document: dict[str, Any]) -> Rules:
        self.known_keys(document, ("people", "tickets", "environments"), ())
        people = self.parse_people(self.expect_table(document.get("people", {}), ("people",)))
        environments = [self.parse_environment(*named) for named in self.named_tables(document, "environments", ())]
        self.check_promotions(environments)
        tickets = self.parse_record(
            TicketRules, self.expect_table(document.get("tickets", {}), ("tickets",)), ("tickets",)
        )
        return Rules(text, people, tuple(environments), tickets if "tickets" in document else None)

    def check_promotions(self, environments: list[EnvironmentRules]) -> None:
        names = [name for environment in environments for name in (environment.name, *environment.also)]
        for path, source in self.promotions.items():
            if not any(globs.matches(name, source) for name in names):
                self.add_error(path, f"This file has no environment {quoted(source)}.{self.suggest(source, names)}")

    def parse_people(self, table: dict[str, Any]) -> People:
        people = self.parse_record(People, table, ("people",)) or People()
        self.teams = {f"@{team.casefold()}" for team in self.expect_table(table.get("teams", {}), ("people", "teams"))}
        owners = {name.casefold(): name for name in people.aliases or {}}
        for name, aliases in (people.aliases or {}).items():
            for alias in aliases:
                if (owner := owners.setdefault(alias.casefold(), name)) != name:
                    self.add_error(("people", "aliases", name), f"{quoted(alias)} already means {quoted(owner)}.")
        for team, members in (people.teams or {}).items():
            if any(member.startswith("@") for member in members):
                self.add_error(("people", "teams", team), "A team lists people, not other teams.")
        return people

    def named_tables(
        self, parent: dict[str, Any], key: str, path: FieldPath
    ) -> Iterator[tuple[str, dict[str, Any], FieldPath]]:
        """The tables of the environments, or of one's stacks: each with its name in lower case, and its path."""
        seen = set()
        for written, table in self.expect_table(parent.get(key, {}), (*path, key)).items():
            name, inner = written.strip().lower(), (*path, key, written)
            if not 0 < len(name) <= limits.NAME_CHARACTERS:
                self.add_error(inner, f"Expected a name of 1 to {limits.NAME_CHARACTERS} characters.")
            if name in seen:
                self.add_error(inner, f"{quoted(written)} is given twice. Letter case makes no difference.")
            seen.add(name)
            yield name, self.expect_table(table, inner), inner

    def parse_environment(self, name: str, table: dict[str, Any], path: FieldPath) -> EnvironmentRules:
        known = self.known_keys(table, (*fields_of(Requirements), "also", "stacks"), path)
        requirements = self.parse_requirements(
            {key: known[key] for key in known if key in fields_of(Requirements)}, path
        )
        if requirements.promote_from == name:
            self.add_error((*path, "promote_from"), "An environment cannot be promoted from itself.")
        also = self.check_value(fields_of(EnvironmentRules)["also"].type, table.get("also", []), (*path, "also"))
        others = tuple(str(other).strip().lower() for other in also) if isinstance(also, list) else ()
        stacks = (self.parse_stack(*named) for named in self.named_tables(table, "stacks", path))
        return EnvironmentRules(name, requirements, others, tuple(stacks))

    def parse_stack(self, glob: str, table: dict[str, Any], path: FieldPath) -> StackRules:
        overrides: list[str] = []
        for key, value in table.items():
            overrides += [f"{key}.{inner}" for inner in value] if isinstance(value, dict) else [key]
        return StackRules(glob, self.parse_requirements(table, path), tuple(overrides))

    def parse_requirements(self, table: dict[str, Any], path: FieldPath) -> Requirements:
        requirements = self.parse_record(Requirements, table, path) or Requirements()
        if requirements.promote_from:
            self.promotions[(*path, "promote_from")] = requirements.promote_from
        self.check_teams(requirements.approvers, (*path, "approvers"))
        self.check_teams(requirements.break_glass.approvers, (*path, "break_glass", "approvers"))
        return requirements

    def check_teams(self, names: tuple[str, ...] | None, path: FieldPath) -> None:
        for at, name in enumerate(names or ()):
            if name.startswith("@") and name.casefold() not in self.teams:
                self.add_error((*path, at), f"There is no team {quoted(name)}.{self.suggest(name, self.teams)}")
