"""Hides a run's values and sends them, after the ledger has asked. They are never spooled or printed."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from infraledger.cli.errors import CommandError
from infraledger.cli.output import warn
from infraledger.client.connection import Connection
from infraledger.client.responses import Document, get_text
from infraledger.readers.secrets import Secrets
from infraledger.records import limits
from infraledger.records.credential_forms import is_reference
from infraledger.records.credential_names import is_credential_name, is_harmless_name
from infraledger.records.json_documents import count_json_values
from infraledger.records.plans import Plan, ValueSource
from infraledger.records.runs import Run
from infraledger.records.value_hiding import ValueHider
from infraledger.records.values import PLACEHOLDERS, Sensitive, ValueChange, by_address, path_steps

# A shorter text under a credential's name is often an ordinary word, which would then be hidden everywhere.
_MIN_COPY_LENGTH = 8
# Narrower than a credential's name: `PWD` is a folder, and a CI system's `…_KEY` often names a job or a project.
_SECRET_VARIABLE = re.compile(
    r"^TF_VAR_|TOKEN|SECRET|PASSW|PASSPHRASE|(?:API|ACCESS|PRIVATE|DIGEST)_?KEY", re.IGNORECASE
)
_CONTAINERS = (Sensitive, dict, list)
_MAX_JSON_VALUES = limits.VALUES - 10

_NO_VALUES = (
    "The rules ask for values, but this run has none to send. They are read from a saved plan (-out) or its JSON, "
    "Pulumi's --json, or a change set described with --include-property-values."
)

# The runs whose values this process has sent. The gate's response and the record's both ask for them.
_sent: set[tuple[str, str | None]] = set()


def send_values(run: Run, response: Document, connection: Connection) -> None:
    """A failure is only a warning: the run is recorded, and no verdict depends on its values."""
    request, run_id = response.get("send_values"), get_text(response, "id")
    if not isinstance(request, dict) or not run.plan or (run_id, run.plan_hash) in _sent:
        return
    try:
        if body := values_request(run.plan, list(map(str, request.get("hide_values") or ()))):
            connection.post(f"runs/{run_id}/values", body)
        elif not run.plan.value_source and not (run.tool and run.tool.name == "ansible"):
            warn(_NO_VALUES)
        _sent.add((run_id, run.plan_hash))
    except CommandError as error:
        warn(f"The values were not recorded. {error}")
    except Exception as error:  # its message could quote a value
        warn(f"The values were not recorded: they could not be read ({type(error).__name__}).")


def values_request(plan: Plan, hide_globs: Sequence[str] = ()) -> bytes | None:
    """The request's body, or None if there are no values."""
    changes = hidden_values(plan.value_source, hide_globs) if plan.value_source else []
    if not changes:
        return None
    body = _serialize(changes, cut=False)
    has_long_address = any(len(change.address) > limits.VALUE_PATH_CHARACTERS for change in changes)
    most_json_values = sum(map(body.count, ",[{"))  # quicker than counting them
    if has_long_address or not _fits(len(changes), len(body), most_json_values):
        kept = set(_addresses_that_fit(changes))
        if len(fitting := [change for change in changes if change.address in kept]) < len(changes):
            warn("The values are over the ledger's limits, so those of the largest resources are left out.")
            body = _serialize(fitting, cut=True)
    return body.encode()


def hidden_values(source: ValueSource, hide_globs: Sequence[str] = ()) -> list[ValueChange]:
    changes = list(source.read())
    in_environment = (
        value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name) and is_credential_name(name)
    )
    found = {*_credentials_in(changes), *_credential_texts(source.settings, is_secret=False), *in_environment}
    named = (text for text in found if len(text) >= _MIN_COPY_LENGTH and not is_reference(text))
    secrets = Secrets((*source.secrets, *named))
    return list(map(ValueHider(hide_globs, secrets.substring_spans if secrets else None).hide, changes))


def _credentials_in(changes: Iterable[ValueChange]) -> Iterator[str]:
    """The texts that are marked, or are named like a credential, so that their copies are hidden too."""
    is_named: dict[str, bool] = {}
    for _, path, before, after, _, _, _ in changes:
        if path not in is_named:
            name = path_steps(path)[-1]
            is_named[path] = isinstance(name, str) and is_credential_name(name)
        if is_named[path] or isinstance(before, _CONTAINERS) or isinstance(after, _CONTAINERS):
            yield from _credential_texts([before, after], is_secret=is_named[path])


def _credential_texts(value: Any, *, is_secret: bool) -> Iterator[str]:
    if isinstance(value, Sensitive):
        yield from _credential_texts(value.value, is_secret=True)
    elif isinstance(value, dict):
        for name, member in value.items():
            inherits = is_secret and not is_harmless_name(name)
            yield from _credential_texts(member, is_secret=inherits or is_credential_name(name))
    elif isinstance(value, list):
        for item in value:
            yield from _credential_texts(item, is_secret=is_secret)
    elif is_secret and isinstance(value, str) and value not in PLACEHOLDERS:
        yield value


def _serialize(changes: Iterable[ValueChange], *, cut: bool) -> str:
    document = {"values": [change.document() for change in changes], "cut": cut}
    return json.dumps(document, separators=(",", ":"), check_circular=False)


def _fits(count: int, size: int, json_values: int) -> bool:
    return count <= limits.VALUE_CHANGES and size <= limits.VALUES_BYTES and json_values <= _MAX_JSON_VALUES


def _addresses_that_fit(changes: Sequence[ValueChange]) -> Iterator[str]:
    """Smallest first, so that a one-line update is never crowded out by a large create."""
    grouped = by_address(change for change in changes if len(change.address) <= limits.VALUE_PATH_CHARACTERS)
    texts = {address: _serialize(rows, cut=True) for address, rows in grouped.items()}
    count = size = json_values = 0
    for address in sorted(texts, key=lambda address: len(texts[address])):
        count, size = count + len(grouped[address]), size + len(texts[address])
        json_values += count_json_values(texts[address])
        if not _fits(count, size, json_values):
            return
        yield address
