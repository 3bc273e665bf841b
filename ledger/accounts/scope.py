"""Limits queries to the rows that the caller may see."""

import operator
import re
import uuid
from collections.abc import Iterable
from functools import reduce
from typing import TypeVar

from django.db.models import BooleanField, F, Func, Model, Q, QuerySet, Value
from django.db.models.functions import Lower

from infraledger.records.errors import quoted
from infraledger.records.globs import matches, split_list
from infraledger.records.ids import pasted_id
from ledger.accounts.errors import NotFoundError
from ledger.accounts.permissions import Permission
from ledger.accounts.principals import Principal
from ledger.db.columns import storable

M = TypeVar("M", bound=Model)


def readable(rows: QuerySet[M], reader: Principal) -> QuerySet[M]:
    """For any table with a `stack` and an `environment`."""
    reader.require(Permission.READ)
    return within_scope(rows, reader)


def within_scope(rows: QuerySet[M], reader: Principal) -> QuerySet[M]:
    """Needs no permission to read: a pipeline is told a little of the history, though it may not list it."""
    if not reader.is_scoped:
        return rows
    conditions = (
        Q(*(matches_any_glob(column, globs) for column, globs in scope.items())) for scope in scope_globs(reader)
    )
    return rows.filter(reduce(operator.or_, conditions))


def scope_globs(reader: Principal) -> list[dict[str, list[str]]]:
    """For each of the reader's scopes, each column's globs. A row is visible if it fits any scope."""
    if not reader.is_scoped:
        return [{}]
    scopes = ({"stack": scope.stacks, "environment": scope.environments} for scope in reader.context.scopes)
    return [{column: split_list(text) or [text] for column, text in scope.items() if text != "*"} for scope in scopes]


def environment_patterns(reader: Principal, stack: str) -> list[str]:
    """Lower-case LIKE patterns for the environments in which the reader may see this stack."""
    return [
        glob_to_like(storable(glob.lower()))
        for scope in scope_globs(reader)
        if any(matches(glob.lower(), stack.lower()) for glob in scope.get("stack", ["*"]))
        for glob in scope.get("environment", ["*"])
    ]


def get_by_id_prefix(rows: QuerySet[M], column: str, text: str, what: str) -> M:
    """By a whole id, by its first eight or more digits, or by the address of its page."""
    digits = pasted_id(text).lower().replace("-", "")
    if not re.fullmatch(r"[0-9a-f]{8,32}", digits):
        raise NotFoundError(f"{quoted(text)} is not a {what}'s id, nor its first eight or more digits.")
    found = list(rows.filter(**{f"{column}__range": [uuid.UUID(digits.ljust(32, filler)) for filler in "0f"]})[:2])
    if not found:
        raise NotFoundError(f"No {what} has the id {quoted(pasted_id(text))}.")
    if len(found) > 1:
        raise NotFoundError(f"More than one {what} has an id that starts with {quoted(text)}. Give more of it.")
    return found[0]


def matches_glob(column: str, glob: str) -> Q:
    """In any letter case."""
    sides = (Lower(F(column)), Lower(Value(glob_to_like(storable(glob)))))
    return Q(Func(*sides, template="%(expressions)s", arg_joiner=" LIKE ", output_field=BooleanField()))


def matches_any_glob(column: str, globs: Iterable[str]) -> Q:
    return reduce(operator.or_, (matches_glob(column, glob) for glob in globs))


def glob_to_like(glob: str) -> str:
    return re.sub(r"\*+", "%", re.sub(r"[\\%_]", r"\\\g<0>", glob))
