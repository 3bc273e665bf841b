"""`aws cloudformation describe-change-set`: its pages, and the change sets of its nested stacks.

docs/formats.md defines digest scheme cloudformation-v1.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial

from infraledger.readers.change_lists import check_completeness
from infraledger.readers.cloudformation.stack_events import NESTED_STACK, TOOL
from infraledger.readers.cloudformation.values import CHANGE_SET_UNKNOWN, NO_ECHO, TRUNCATED, context_values
from infraledger.readers.diagnostics import Diagnostic, mask_possible_secrets
from infraledger.readers.digests import (
    Digester,
    changes_hash,
    encode_object,
    hash_of_json,
    is_volatile,
    with_variable_digests,
)
from infraledger.readers.input_file import InputFile
from infraledger.readers.json_fields import (
    FormatError,
    Object,
    object_at,
    objects_at,
    required_text_at,
    text_at,
    texts_at,
)
from infraledger.readers.parsed_output import ParsedOutput, ReadOptions, with_result
from infraledger.records.plans import Action, Change, Plan, ValueSource
from infraledger.records.runs import Phase, Status
from infraledger.records.values import ValueChange

_ACTIONS = {
    "Add": Action.CREATE,
    "Remove": Action.DELETE,
    "Import": Action.IMPORT,
    **dict.fromkeys(("Modify", "Dynamic", "SyncWithActual"), Action.UPDATE),
}
_NOTHING_TO_DO = ("didn't contain changes", "No updates are to be performed")
_INCOMPLETE = re.compile(r"\[WARN\]|incomplete", re.IGNORECASE)
_HIDDEN = (CHANGE_SET_UNKNOWN, NO_ECHO, TRUNCATED)
_UNSTABLE_FIELDS = ("ExecutionStatus", "ResponseMetadata", "NextToken")

Pages = Sequence[Object]


def recognises(source: InputFile) -> bool:
    return any(map(_is_page, source.objects))


def read(source: InputFile, options: ReadOptions) -> ParsedOutput:
    source.require_whole_json()
    sets = _change_sets(source)
    root = _root_change_set(source, sets)
    parsed = ParsedOutput(tool=TOOL, status=Status.SUCCEEDED, phase=Phase.PLAN, is_preview=True)
    if failure := next(filter(None, (_failure(source, pages[0]) for pages in sets.values())), None):
        return with_result(replace(parsed, status=Status.FAILED, diagnostics=(failure,)))
    listed = list(_resources(root, dict(sets)))
    changes = tuple(_with_digest(_change(address, resource), resource, options) for address, resource in listed)
    plan = Plan(
        hash=hash_of_json([_stable_fields(page) for pages in sets.values() for page in pages]),
        changes_hash=changes_hash(changes) if all(change.digest for change in changes) else None,
        digest_scheme=f"cloudformation-{Digester(options.digest_key).scheme}",
        changes=changes,
        volatile=options.volatile,
    )
    if any("BeforeContext" in resource or "AfterContext" in resource for _, resource in listed):
        plan = replace(plan, value_source=ValueSource(partial(_value_changes, changes, listed), _parameters(root[0])))
    plan = with_variable_digests(plan, _parameters(root[0]), options.digest_key)
    # A change set that was created and lists no resource changes something else: outputs, parameters or tags.
    plan, warnings = check_completeness(plan, tool_says_empty=_reports_no_changes(root[0]), gaps=_gaps(listed, sets))
    return replace(parsed, plan=plan, warnings=tuple(map(source.message, warnings)))


def _value_changes(changes: Sequence[Change], listed: Sequence[tuple[str, Object]]) -> Iterator[ValueChange]:
    for change, (_, resource) in zip(changes, listed):
        yield from context_values(change, _context(resource, "BeforeContext"), _context(resource, "AfterContext"))


def _parameters(page: Object) -> Object:
    return {
        required_text_at(parameter, "ParameterKey"): parameter.get("ResolvedValue", parameter.get("ParameterValue"))
        for parameter in objects_at(page, "Parameters")
    }


def _gaps(listed: Sequence[tuple[str, Object]], sets: Mapping[str, Pages]) -> Iterator[str]:
    for address, resource in listed:
        if _lacks_nested_change_set(resource, sets):
            yield f"the change set of the nested stack {address} is not in it"
    reasons = (text_at(page, "StatusReason") or "" for pages in sets.values() for page in pages)
    if any(map(_INCOMPLETE.search, reasons)):
        yield "CloudFormation warns that it left changes out, as it can with --include-property-values"


def _reports_no_changes(page: Object) -> bool:
    return any(words in (text_at(page, "StatusReason") or "") for words in _NOTHING_TO_DO)


def _is_page(document: Object) -> bool:
    return "Status" in document and ("ChangeSetId" in document or "ChangeSetName" in document)


def _stable_fields(page: Object) -> Object:
    return {name: value for name, value in page.items() if name not in _UNSTABLE_FIELDS}


def _change_sets(source: InputFile) -> dict[str, list[Object]]:
    sets: dict[str, list[Object]] = {}
    for page in filter(_is_page, source.objects):
        pages = sets.setdefault(text_at(page, "ChangeSetId") or required_text_at(page, "ChangeSetName"), [])
        if pages and not pages[-1].get("NextToken"):
            pages.clear()  # a script that polls describes it more than once
        pages.append(page)
    if any(pages[-1].get("NextToken") for pages in sets.values()):
        raise source.unreadable("the change set has another page. Append each page, asked for with its NextToken.")
    return sets


def _root_change_set(source: InputFile, sets: Mapping[str, Pages]) -> Pages:
    nested = {text_at(resource, "ChangeSetId") for pages in sets.values() for resource in _resource_changes(pages)}
    roots = [pages for name, pages in sets.items() if name not in nested]
    if len(roots) != 1:
        raise source.unreadable(f"this holds {len(sets)} change sets, and a run has one. Record each stack apart.")
    return roots[0]


def _failure(source: InputFile, page: Object) -> Diagnostic | None:
    """CloudFormation gives an empty change set the status FAILED. That is not a failure here."""
    status, reason = required_text_at(page, "Status"), text_at(page, "StatusReason") or "The change set failed."
    if status in ("CREATE_PENDING", "CREATE_IN_PROGRESS"):
        raise source.unreadable(
            "the change set is not ready. Run `aws cloudformation wait change-set-create-complete`."
        )
    if status == "CREATE_COMPLETE" or _reports_no_changes(page):
        return None
    return Diagnostic(mask_possible_secrets(reason))


def _resource_changes(pages: Pages) -> Iterator[Object]:
    return (object_at(change, "ResourceChange") for page in pages for change in objects_at(page, "Changes"))


def _resources(pages: Pages, unread: dict[str, list[Object]], parent: str = "") -> Iterator[tuple[str, Object]]:
    for resource in _resource_changes(pages):
        address = parent + required_text_at(resource, "LogicalResourceId")
        yield address, resource
        yield from _resources(unread.pop(text_at(resource, "ChangeSetId") or "", []), unread, f"{address}/")


def _lacks_nested_change_set(resource: Object, sets: Mapping[str, Pages]) -> bool:
    is_nested = resource.get("ResourceType") == NESTED_STACK and resource.get("Action") != "Remove"
    return is_nested and text_at(resource, "ChangeSetId") not in sets


def _change(address: str, resource: Object) -> Change:
    word, replacement = required_text_at(resource, "Action"), text_at(resource, "Replacement")
    change = Change(address, str(_ACTIONS.get(word, word)), text_at(resource, "ResourceType"))
    if change.action == Action.DELETE and resource.get("PolicyAction") == "Retain":
        return replace(change, action=Action.FORGET.value)
    if change.action != Action.UPDATE:
        return change
    targets = [object_at(detail, "Target") for detail in objects_at(resource, "Details")]
    forcing = [target for target in targets if target.get("RequiresRecreation") in ("Always", "Conditionally")]
    return replace(
        change,
        action=Action.REPLACE.value if replacement in ("True", "Conditional") else change.action,
        attributes=_attribute_names(targets) or tuple(texts_at(resource, "Scope")),
        forces_replacement=_attribute_names(forcing),
        reason="may be replaced" if replacement == "Conditional" else None,
    )


def _attribute_names(targets: Sequence[Object]) -> tuple[str, ...]:
    return tuple(sorted({text_at(target, "Name") or required_text_at(target, "Attribute") for target in targets}))


def _with_digest(change: Change, resource: Object, options: ReadOptions) -> Change:
    """Values are present only with --include-property-values. Without them the change gets no digest."""
    members = _context(resource, "AfterContext")
    if members is None and resource.get("Action") != "Remove":
        return replace(change, not_compared=change.attributes or ())
    members, digester = members or {}, Digester(options.digest_key)
    values = {
        name: digester.encode(value)
        for name, value in members.items()
        if not is_volatile(options.volatile, change.type, name)
    }
    left_out = (name for name in members if name not in values or any(mark in values[name] for mark in _HIDDEN))
    digest = digester.digest({"action": digester.encode(change.action), "values": encode_object(values)})
    unknown = tuple(sorted(name for name, encoded in values.items() if CHANGE_SET_UNKNOWN in encoded))
    return replace(change, digest=digest, not_compared=tuple(sorted(left_out)), configured_unknown=unknown)


def _context(resource: Object, name: str) -> Object | None:
    """The resource's properties, together with its other attributes, such as `DeletionPolicy`."""
    if (context := text_at(resource, name)) is None:
        return None
    try:
        document = json.loads(context, parse_float=Decimal, parse_constant=str)
    except (ValueError, ArithmeticError):
        document = None
    if not isinstance(document, dict):
        raise FormatError(f"“{name}” does not hold a JSON object")
    return {key: value for key, value in document.items() if key != "Properties"} | object_at(document, "Properties")
