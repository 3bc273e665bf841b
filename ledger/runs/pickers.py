"""Pickers for an environment, a stack and a period, which stand beside a query's box and add to it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from django import forms

from infraledger.query.grammar import QueryTerm, format_query
from infraledger.query.query_keys import TARGET_KEYS, split_address_in_stack
from ledger.stacks.known_names import KnownNames

PERIODS = {
    "30-days": "The last 30 days",
    "this-month": "This month",
    "last-month": "Last month",
    "this-quarter": "This quarter",
    "last-quarter": "Last quarter",
    "this-year": "This year",
    "last-year": "Last year",
}


def add_target_pickers(form: forms.BaseForm, known: KnownNames) -> None:
    """Adds the optional fields `env` and `stack`. A name that a link gives is offered too, though it has no run."""
    for key, column in TARGET_KEYS.items():
        chosen = form.data.get(key) or form.initial.get(key)
        names = dict.fromkeys([*known.names(column), *filter(None, [chosen])])
        widget = forms.Select(choices=[("", f"Every {column}"), *((name, name) for name in names)])
        form.fields[key] = forms.CharField(label=column.capitalize(), required=False, widget=widget)


def with_picked(text: str, picked: Mapping[str, Any]) -> str:
    """The typed query, after terms for the `env` and `stack` in a form's data."""
    terms = (QueryTerm(key, (name,)) for key in TARGET_KEYS if (name := (picked.get(key) or "").strip()))
    return f"{format_query(terms)} {text}".strip()


def split_picked(terms: Iterable[QueryTerm], known: KnownNames) -> tuple[dict[str, str], str]:
    """The reverse of `with_picked`: what the pickers can show of a query, and the rest of it."""
    picked, rest = {}, list(map(_without_moved_addresses, terms))
    for key, column in TARGET_KEYS.items():
        wanted = [term for term in rest if term.key == key and not term.negated]
        values = [value for term in wanted for value in term.values]
        if len(values) == 1 and "*" not in values[0] and (names := known.matching(column, values)):
            picked[key] = names[0]
            rest.remove(wanted[0])
    return picked, format_query(rest)


def _without_moved_addresses(term: QueryTerm) -> QueryTerm:
    """Reading the query adds them again, and they would outlive an edit of the address that they belong to."""
    typed = tuple(value for value in term.values if term.key != "resource" or not split_address_in_stack(value))
    return replace(term, values=typed or term.values)
