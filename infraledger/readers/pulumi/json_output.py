"""`pulumi preview --json`, the events of `up` and `destroy`, and digest scheme pulumi-v1."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from infraledger.readers.digests import Digester, encode_object, hash_of_json, is_volatile, with_variable_digests
from infraledger.readers.input_file import InputFile
from infraledger.readers.json_fields import (
    Object,
    Value,
    count_at,
    object_at,
    objects_at,
    required_text_at,
    text_at,
    texts_at,
)
from infraledger.readers.log_lines import without_colour
from infraledger.readers.parsed_output import ParsedOutput, ReadOptions
from infraledger.readers.pulumi.operation_model import BLOCKING_LEVELS, PulumiOperation, action_of, top_level_attributes
from infraledger.readers.pulumi.values import PULUMI_UNKNOWN, StepValues, is_secret
from infraledger.records.addresses import short_pulumi_name
from infraledger.records.plans import Action, Change, ValueSource
from infraledger.records.runs import Status

_DEFAULTS = "__defaults"  # names what the provider filled in, such as a name with a random suffix

_COLOUR = re.compile(r"<\{%[^%]*%\}>")


def _change(step: Object) -> Change:
    """A preview's JSON and the event stream have different names for the same fields."""
    op, address = required_text_at(step, "op"), short_pulumi_name(required_text_at(step, "urn"))
    change = Change(address, action_of(op), type=address.partition("::")[0])
    if change.action not in (Action.UPDATE, Action.REPLACE):
        return change
    differing = [*object_at(step, "detailedDiff")] or texts_at(step, "diffs") or texts_at(step, "diffReasons")
    forcing = texts_at(step, "keys") or texts_at(step, "replaceReasons")
    return replace(change, attributes=top_level_attributes(differing), forces_replacement=top_level_attributes(forcing))


def _change_with_digest(step: Object, options: ReadOptions) -> Change:
    change = _change(step)
    inputs = object_at(step, "new", "inputs") or object_at(step, "newState", "inputs")
    given = _without_defaults(inputs)
    digester, values, left_out = (
        Digester(options.digest_key),
        {},
        set(top_level_attributes(inputs.keys() - given.keys())),
    )
    for name, value in given.items():
        omissions = digester.omissions
        if not is_volatile(options.volatile, change.type, name):
            values[name] = _encode(value, digester)
        if name not in values or digester.omissions > omissions:
            left_out.add(name)
    members = {"action": digester.encode(change.action), "values": encode_object(values)}
    unknown = tuple(sorted(name for name in left_out.intersection(values) if _contains_unknown(given[name])))
    digest = digester.digest(members)
    return replace(change, digest=digest, not_compared=tuple(sorted(left_out)), configured_unknown=unknown)


def _contains_unknown(value: Value) -> bool:
    if isinstance(value, (dict, list)):
        return any(map(_contains_unknown, value.values() if isinstance(value, dict) else value))
    return value == PULUMI_UNKNOWN


def _encode(value: Value, digester: Digester) -> str:
    """Pulumi blanks a secret before it prints, so even a keyed digest cannot cover one."""
    if value == PULUMI_UNKNOWN or is_secret(value):
        return digester.encode(None, unknown=True)
    if isinstance(value, dict):
        return encode_object({name: _encode(member, digester) for name, member in _without_defaults(value).items()})
    if isinstance(value, list):
        return "[" + ",".join(_encode(item, digester) for item in value) + "]"
    return digester.encode(value)


def _without_defaults(value: Object) -> Object:
    defaults = value.get(_DEFAULTS)
    filled_in = defaults if isinstance(defaults, list) else []
    return {name: member for name, member in value.items() if name != _DEFAULTS and name not in filled_in}


def recognises_preview(source: InputFile) -> bool:
    return any(map(_is_preview, source.objects))


def read_preview(source: InputFile, options: ReadOptions) -> ParsedOutput:
    previews = list(filter(_is_preview, source.objects))
    if len(previews) > 1:
        raise source.unreadable(f"this holds {len(previews)} previews, and a run has one. Record each apart.")
    source.require_whole_json()
    operation = _new_preview(previews, options)
    for step in objects_at(previews[0], "steps"):
        operation.add_step(
            required_text_at(step, "urn"),
            required_text_at(step, "op"),
            _change_with_digest(step, options),
            values=StepValues(step),
        )
    for diagnostic in objects_at(previews[0], "diagnostics"):
        _add_diagnostic(operation, diagnostic)
    config = object_at(previews[0], "config")
    if "changeSummary" in previews[0]:
        operation.summary = _summary_counts(object_at(previews[0], "changeSummary"))
    return _with_config(_with_values(operation, source, config), config, options)


def recognises_events(source: InputFile) -> bool:
    return any(map(_is_event, source.objects))


def read_events(source: InputFile, options: ReadOptions) -> ParsedOutput:
    *earlier, events = events_by_operation(source)
    if len(earlier) > 1 or any(not _is_planning(previous, or_else=True) for previous in earlier):
        raise source.unreadable(f"this holds {len(earlier) + 1} operations, and a run has one. Record each apart.")
    planning = _is_planning(events, or_else=not earlier and options.is_plan_phase)
    operation = _new_preview(events, options) if planning else PulumiOperation(is_preview=False)
    for event in events:
        _add_event(operation, event, options)
    _add_refreshes(operation, events, options)
    if source.documents.error and not operation.resources:
        operation.gaps.append("some of the events did not read")
    if not planning and operation.summary is not None and _has_unfinished_steps(operation, events):
        operation.stopped = operation.stopped or Status.CANCELLED
    config = object_at(next((event for event in events if "preludeEvent" in event), {}), "preludeEvent", "config")
    return _with_config(_with_values(operation, source, config), config if planning else {}, options)


def _with_values(operation: PulumiOperation, source: InputFile, config: Object) -> ParsedOutput:
    parsed = operation.parsed_output(source)
    values = ValueSource(operation.value_changes, config)
    return replace(parsed, plan=parsed.plan and replace(parsed.plan, value_source=values))


def _with_config(parsed: ParsedOutput, config: Object, options: ReadOptions) -> ParsedOutput:
    return replace(parsed, plan=parsed.plan and with_variable_digests(parsed.plan, config, options.digest_key))


def _is_preview(document: Object) -> bool:
    if "changeSummary" in document:
        return True
    parts = [
        part for name in ("steps", "diagnostics") if isinstance(found := document.get(name), list) for part in found
    ]
    return any(isinstance(part, dict) and str(part.get("urn")).startswith("urn:pulumi:") for part in parts)


def _is_event(document: Object) -> bool:
    return any(name.endswith("Event") for name in document) and ("sequence" in document or "timestamp" in document)


def _new_preview(documents: Sequence[Object], options: ReadOptions) -> PulumiOperation:
    scheme = f"pulumi-{Digester(options.digest_key).scheme}"
    return PulumiOperation(
        is_preview=True, hash=hash_of_json(documents), digest_scheme=scheme, volatile=options.volatile
    )


def events_by_operation(source: InputFile) -> list[list[Object]]:
    """`up` previews first, and each of the two has a prelude."""
    operations: list[list[Object]] = [[]]
    for event in filter(_is_event, source.objects):
        if "preludeEvent" in event and any("preludeEvent" in earlier for earlier in operations[-1]):
            operations.append([])
        operations[-1].append(event)
    return operations


def _is_planning(events: Sequence[Object], *, or_else: bool) -> bool:
    """Older releases mark only the steps of a preview, so events with no steps give `or_else`."""
    steps = [object_at(event, "resourcePreEvent") for event in events if "resourcePreEvent" in event]
    marks = [object_at(event, "summaryEvent").get("isPreview") for event in events]
    return True in marks or (any(step.get("planning") is True for step in steps) if steps else or_else)


def _add_event(operation: PulumiOperation, event: Object, options: ReadOptions) -> None:
    if step := object_at(event, "resourcePreEvent", "metadata"):
        # An update knows the values that its preview could not, so its digests would never equal the preview's.
        change = _change_with_digest(step, options) if operation.is_preview else _change(step)
        operation.add_step(required_text_at(step, "urn"), required_text_at(step, "op"), change, values=StepValues(step))
    elif step := object_at(event, "resOutputsEvent", "metadata"):
        resource, op = operation.resources.get(required_text_at(step, "urn")), required_text_at(step, "op")
        if resource and op in resource.steps:
            resource.steps[op] = True
    elif step := object_at(event, "resOpFailedEvent", "metadata"):
        operation.stopped = operation.stopped or Status.FAILED
        if resource := operation.resources.get(required_text_at(step, "urn")):
            resource.failed = True
    elif "summaryEvent" in event:
        operation.summary = _summary_counts(object_at(event, "summaryEvent", "resourceChanges"))
        result = text_at(object_at(event, "summaryEvent"), "result")  # from Pulumi 3.237
        if result not in (None, "succeeded"):
            operation.stopped = Status.CANCELLED if result == "canceled" else operation.stopped or Status.FAILED
    elif (violation := object_at(event, "policyEvent")).get("enforcementLevel") in BLOCKING_LEVELS:
        urn = text_at(violation, "resourceUrn")
        operation.add_violation(text_at(violation, "policyName"), urn and short_pulumi_name(urn))
    else:
        _add_diagnostic(operation, object_at(event, "diagnosticEvent"))


def _add_refreshes(operation: PulumiOperation, events: Sequence[Object], options: ReadOptions) -> None:
    """A refresh starts with the op `refresh` and ends with the op that it found. If other steps follow, it is drift."""
    begun = [step for event in events if (step := object_at(event, "resourcePreEvent", "metadata"))]
    refreshing = {text_at(step, "urn") for step in begun if step.get("op") == "refresh"}
    only_refreshes = all(step.get("op") == "refresh" for step in begun)
    for step in (object_at(event, "resOutputsEvent", "metadata") for event in events):
        if (urn := text_at(step, "urn")) and urn in refreshing:
            refreshing.remove(urn)
            op = required_text_at(step, "op")
            if only_refreshes:
                change = _change_with_digest(step, options) if operation.is_preview else _change(step)
                operation.add_step(urn, op, change, done=True, values=StepValues(step, is_refresh=True))
            elif op in ("update", "delete"):
                operation.drift.append(_change(step))
                operation.drift_values.append(StepValues(step, is_refresh=True))


def _has_unfinished_steps(operation: PulumiOperation, events: Sequence[Object]) -> bool:
    """An interrupted update also prints a summary. Component resources are skipped, as they may never report an end."""
    steps = (object_at(event, "resourcePreEvent", "metadata") for event in events)
    real = {
        text_at(step, "urn") for step in steps if any(object_at(step, side).get("custom") for side in ("old", "new"))
    }
    return any(urn in real and not all(resource.steps.values()) for urn, resource in operation.resources.items())


def _add_diagnostic(operation: PulumiOperation, diagnostic: Object) -> None:
    if diagnostic.get("severity") == "error":
        message = without_colour(_COLOUR.sub("", text_at(diagnostic, "message") or ""))
        urn, before = text_at(diagnostic, "urn"), len(operation.errors)
        operation.add_error(message, urn and short_pulumi_name(urn))
        if len(operation.errors) > before:
            operation.stopped = operation.stopped or Status.FAILED


def _summary_counts(summary: Object) -> dict[str, int]:
    return {op: count_at(summary, op) or 0 for op in summary}
