"""The administration report: who changed the rules, users, tokens and keys, and who exported, redacted or purged."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from infraledger.records.administration import UserChange, UserEvent
from infraledger.records.entries import Entry
from infraledger.records.exports import ExportParameters
from infraledger.records.fields import Record
from infraledger.records.json_documents import Json, canonical_json
from infraledger.records.parser import dump
from infraledger.records.redactions import Redaction
from infraledger.records.rules import Rules
from infraledger.records.values import ValuesDeletion

# An entry of these kinds stays in effect until the next one with the same subject.
_STATEFUL_KINDS = ("rules", "user", "token", "sender", "trust", "channel", "alert-rule", "sign-in")
_KINDS = (*_STATEFUL_KINDS, "opening", "key", "clock", "restore", "export", "redaction", "upgrade", "state-assignment")
_ENDING_EVENTS = ("deactivated", "revoked", "removed", "unlinked")
_USER_EVENT_ASPECTS = {UserEvent.LINKED: "link", UserEvent.UNLINKED: "link", UserEvent.ALIASES_CHANGED: "aliases"}
_HIDDEN_FIELDS = ("event", "name", "handover", "abandoned", "replacements", "trace")


@dataclass(frozen=True)
class AdministrationRow:
    index: int
    at: datetime
    when: str
    kind: str
    event: str
    name: str
    detail: str
    by: str
    role: str
    source: str


class AdministrationReport:
    """Takes entries in order. Also lists what was in effect when the period began, such as an earlier admin."""

    def __init__(self, parameters: ExportParameters) -> None:
        self._parameters, self._rules = parameters, Rules()
        self._standing: dict[tuple[str, str], Entry[Record]] = {}
        self._deactivated: set[str] = set()

    def rows_of(self, entry: Entry[Record]) -> Iterator[AdministrationRow]:
        kind, since = entry.envelope.kind, self._parameters.since
        is_purge = isinstance(entry.record, ValuesDeletion) and not entry.record.expired
        if (kind in _KINDS or is_purge) and self._parameters.period_contains(entry.received_at):
            yield _administration_row(entry, self._rules)
        elif kind in _STATEFUL_KINDS and since and entry.received_at < since:
            self._remember_latest(entry)
        if isinstance(entry.record, Rules):
            self._rules = entry.record

    def rows_at_period_start(self) -> Iterator[AdministrationRow]:
        since = self._parameters.since
        for entry in self._standing.values():
            row, expires_at = _administration_row(entry, None), getattr(entry.record, "expires_at", None)
            has_ended = row.event in _ENDING_EVENTS or entry.subject in self._deactivated
            if not has_ended and not (since and expires_at and expires_at <= since):
                yield replace(row, when="stood at the start")

    def _remember_latest(self, entry: Entry[Record]) -> None:
        """A user's role, aliases and provider link are tracked separately, and none of them undoes a deactivation."""
        kind, event = entry.envelope.kind, entry.record.event if isinstance(entry.record, UserChange) else None
        if event is UserEvent.DEACTIVATED:
            self._deactivated.add(entry.subject)
        elif event is UserEvent.REACTIVATED:
            self._deactivated.discard(entry.subject)
        what = _USER_EVENT_ASPECTS.get(event, kind) if event else kind
        self._standing[what, "" if kind == "rules" else entry.subject] = entry


def _administration_row(entry: Entry[Record], earlier: Rules | None) -> AdministrationRow:
    record, written = entry.record, dump(entry.record)
    if isinstance(record, Rules):
        detail = _rule_changes(_flat_settings(earlier) if earlier else {}, _flat_settings(record))
    else:
        shown = {name: value for name, value in written.items() if name not in _HIDDEN_FIELDS}
        if isinstance(record, Redaction):
            shown["entries"] = [replacement.index for replacement in record.replacements]
        detail = "\n".join(f"{name}: {value}" for name, value in _flatten(shown))
    return AdministrationRow(
        *(entry.index, entry.received_at, "in the period", entry.envelope.kind),
        event=str(written.get("event", "")),
        name=str(written.get("name", "")),
        detail=detail,
        by=entry.context.name,
        role=entry.context.role or "",
        source=entry.envelope.source,
    )


def _rule_changes(before: dict[str, str], after: dict[str, str]) -> str:
    lines = [
        f"{name}: {before[name]} → {after.get(name, 'removed')}" if name in before else f"{name}: {after[name]}"
        for name in sorted({*before, *after})
        if before.get(name) != after.get(name)
    ]
    return "\n".join(lines) or "No setting changed."


def _flat_settings(rules: Rules) -> dict[str, str]:
    """The parsed settings rather than the file's text, because those are what the controls use."""
    settings = dict(_flatten({"people": dump(rules.people)}))
    for environment in rules.environments:
        own: dict[str, Json] = {
            **dump(environment.requirements),
            **({"also": list(environment.also)} if environment.also else {}),
        }
        settings.update(_flatten(own, f"{environment.name}."))
        for stacks in environment.stacks:
            given = _flatten(dump(stacks.requirements))
            overriding = ((name, value) for name, value in given if {name, name.split(".")[0]} & {*stacks.overrides})
            settings.update((f"{environment.name}.stacks.{stacks.glob}.{name}", value) for name, value in overriding)
    return settings


def _flatten(values: dict[str, Json], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, _format_value(value)


def _format_value(value: Json) -> str:
    if isinstance(value, list):
        return ", ".join(map(_format_value, value)) or "none"
    if isinstance(value, dict):
        return "(" + ", ".join(f"{name} {text}" for name, text in _flatten(value)) + ")"
    return value if isinstance(value, str) else canonical_json(value)
