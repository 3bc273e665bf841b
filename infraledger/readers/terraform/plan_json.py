"""What `show -json` prints for a saved plan, from format 0.1 on."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from infraledger.readers.change_lists import check_completeness, with_volatile_drift_ignored
from infraledger.readers.digests import Digester, changes_hash, sha256
from infraledger.readers.input_file import InputFile
from infraledger.readers.json_fields import Object, object_at, objects_at, text_at
from infraledger.readers.parsed_output import ParsedOutput, ReadOptions
from infraledger.readers.terraform.addresses import unknown_action_warnings
from infraledger.readers.terraform.backends import remote_state_keys
from infraledger.readers.terraform.changes import ChangeReader
from infraledger.readers.terraform.drift import SchemaLoader, drift_changes, with_side_effects_ignored
from infraledger.readers.terraform.references import state_resources
from infraledger.readers.terraform.sensitive import RootVariables, SensitiveValues
from infraledger.readers.terraform.values import value_source
from infraledger.records.errors import quoted
from infraledger.records.plans import Change, Plan, count_changes
from infraledger.records.runs import Phase, Status, Tool

_NEWEST_FORMAT = (1, 2)
_FIRST_WITH_DRIFT = (0, 2)
_ONLY_IN_PLANS = ("planned_values", "resource_changes", "output_changes", "resource_drift", "errored")


def recognises(source: InputFile) -> bool:
    return any(map(_is_plan, source.objects))


def read(source: InputFile, options: ReadOptions, load_schemas: SchemaLoader = dict) -> ParsedOutput:
    document = _single_plan(source)
    resources = objects_at(document, "resource_changes")
    sensitive = SensitiveValues(document, resources)
    digester = Digester(options.digest_key, sensitive.marked)
    variables = RootVariables(document, digester, sensitive)
    changes = tuple(_changes(document, resources, ChangeReader(document, digester, variables, options.volatile)))
    errored = document.get("errored") is True
    # A failed plan lists only the changes computed before the error, so an empty list means nothing.
    listed = bool(changes) or not errored
    plan = Plan(
        hash=sha256(source.text.encode()),
        changes_hash=None if errored else changes_hash(changes),
        digest_scheme=digester.scheme,
        counts=count_changes(changes) if listed else None,
        changes=changes if listed else None,
        drift=_drift(document, errored),
        volatile=options.volatile,
        variables=variables.digests or None,
        sensitive_variables=variables.sensitive,
        inputs_listed=True,
        hash_of_text=True,
        commit_candidates=tuple(variables.commit_candidates.items()),
        cut=True if errored and listed else None,
    )
    plan = with_side_effects_ignored(with_volatile_drift_ignored(plan, options.volatile), document, load_schemas)
    warnings = (*_warnings(document, options), *unknown_action_warnings((*changes, *(plan.drift or ()))))
    if not errored:
        plan, cut_because = check_completeness(plan, tool_says_empty=not changes, gaps=_gaps(document))
        warnings += cut_because
    secrets = sensitive.secrets()
    if _marks_secrets(document, resources):
        plan = replace(plan, value_source=value_source(plan, document, secrets))
    return ParsedOutput(
        plan,
        tool=_tool(document),
        status=Status.FAILED if errored else Status.SUCCEEDED,
        phase=Phase.PLAN,
        warnings=tuple(map(source.message, warnings)),
        reads_state=remote_state_keys(document, secrets),
        secrets=secrets,
    )


def _marks_secrets(document: Object, resources: list[Object]) -> bool:
    """Before Terraform 0.15, a plan's JSON does not say which attributes are sensitive."""
    is_first_format = _version(document, "format_version") == (0, 1)
    return not is_first_format or any("after_sensitive" in object_at(resource, "change") for resource in resources)


def _gaps(document: Object) -> Iterator[str]:
    """The tool lists a change for every planned resource, even a no-op. If they are missing, a script removed them."""
    planned = state_resources(object_at(document, "planned_values", "root_module"))
    if not document.get("resource_changes") and any(resource.get("mode") != "data" for resource in planned):
        yield "it plans resources, but lacks their `resource_changes`"


def _is_plan(document: Object) -> bool:
    return "format_version" in document and any(name in document for name in _ONLY_IN_PLANS)


def _single_plan(source: InputFile) -> Object:
    plans = [document for document in source.objects if _is_plan(document)]
    if len(plans) > 1:
        raise source.unreadable(
            f"this holds {len(plans)} plans, and a run has one. Record each apart, or name each with --unit."
        )
    source.require_whole_json()
    return plans[0]


def _changes(document: Object, resources: list[Object], reader: ChangeReader) -> Iterator[Change]:
    for resource in resources:
        yield from reader.resource(resource)
    yield from map(reader.invocation, objects_at(document, "action_invocations"))
    for name in sorted(outputs := object_at(document, "output_changes")):
        yield from reader.output(name, object_at(outputs, name))


def _drift(document: Object, errored: bool) -> tuple[Change, ...] | None:
    drift = tuple(change for resource in objects_at(document, "resource_drift") for change in drift_changes(resource))
    looked = not errored and _version(document, "format_version") >= _FIRST_WITH_DRIFT
    return drift if drift or looked else None


def _warnings(document: Object, options: ReadOptions) -> Iterator[str]:
    version = _version(document, "format_version")
    if not version or version > _NEWEST_FORMAT:
        yield f"format {quoted(document['format_version'])} is newer than this client knows. Some of it may be missed."
    if document.get("complete") is False and not document.get("errored"):
        yield "the plan leaves some changes for a later run, as -target does."
    if version == (0, 1) and not options.digest_key:
        yield "format 0.1 marks few secrets, so they enter the digests. Set INFRALEDGER_DIGEST_KEY."


def _version(document: Object, name: str) -> tuple[int, ...]:
    match = re.match(r"(\d{1,9})(?:\.(\d{1,9}))?", str(document.get(name)))
    return tuple(map(int, match.groups("0"))) if match else ()


def _tool(document: Object) -> Tool | None:
    name, version = _tool_name(document), text_at(document, "terraform_version")
    return Tool(name, version) if name or version else None


def _tool_name(document: Object) -> str | None:
    """Both tools write `terraform_version`, and their versions overlap from 1.6 on."""
    providers = object_at(document, "configuration", "provider_config")
    if any("opentofu" in (text_at(object_at(providers, name), "full_name") or "").split("/")[0] for name in providers):
        return "opentofu"
    version = _version(document, "terraform_version")
    if "applyable" in document or "complete" in document or () < version < (1, 6):
        return "terraform"
    return "opentofu" if version >= (1, 8) and "errored" in document else None  # Terraform 1.8 added `applyable`
