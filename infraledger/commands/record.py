"""`infraledger record`: records a run from the files that it left."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path
from typing import TypeVar

from infraledger.ci.systems.atlantis import comment_arguments
from infraledger.cli import common_flags
from infraledger.cli.errors import BadInputError
from infraledger.cli.output import warn
from infraledger.client.record_delivery import submit
from infraledger.readers.parsed_output import ParsedOutput
from infraledger.readers.units import Unit, find_units
from infraledger.records.field_types import TIME, ScalarType
from infraledger.records.plans import Result
from infraledger.records.runs import PHASE, STATUS, Phase, Run, Status, Tool
from infraledger.runner.forge_lookup import ForgeLookup
from infraledger.runner.inputs import (
    plan_options,
    read_cost_flag,
    read_policy_reports,
    run_from_flags,
    run_with_origin,
    scrub_secrets,
    unreadable_as_input_error,
)
from infraledger.runner.invocation import (
    NEVER_STARTED,
    UNIT_PLACEHOLDER,
    Invocation,
    refuse_shared_reports,
    unit_stack_name,
)
from infraledger.runner.job_summary import recorded_message, write_run_summary
from infraledger.runner.workspace import state_location

T = TypeVar("T")

_NEVER_STARTED = ParsedOutput(result=Result(errors=(NEVER_STARTED,)), status=Status.BLOCKED)
_ABOUT = """\
Records a run from the files that it left: a plan, a log, policy results, a cost. The files stay on this
machine. What is sent is addresses, actions, names of attributes and digests; values only where the
rules set record_values, and then without secrets.
After --, name the tofu or terraform command that made them. It is not run again: its flags, such as
-target, and its folder's state are recorded, and that program reads the saved plan."""
_EXAMPLES = """\
  infraledger record --stack network --env prod --phase plan --plan tfplan --policy report.json
  infraledger record --stack network --env prod --phase plan --plan tfplan -- tofu plan -target=module.dns
  infraledger record --stack network --env prod --phase apply --plan tfplan --log apply.log
  infraledger record --stack web --env prod --phase apply --status "$CI_JOB_STATUS\""""


def main(arguments: list[str]) -> int:
    flags = _parse(arguments)
    invocation = Invocation([*flags.command, *comment_arguments(os.environ)]) if flags.command else None
    if invocation and not invocation.is_engine:
        raise BadInputError("After --, `record` takes only tofu or terraform, and runs neither. To run one, use `run`.")
    with unreadable_as_input_error():
        runs = [_with_command(run, invocation) for run in _from_files(flags, invocation)]
    lookup = ForgeLookup(lambda: runs[0], flags)
    return max(_send(run, lookup, flags) for run in runs)


def _send(run: Run, lookup: ForgeLookup, flags: Namespace) -> int:
    for warning in run.reader_warnings:
        warn(warning)
    run = _with_times(lookup.with_results(run), flags)
    lookup.report()
    return submit(run, flags, recorded_message(run, flags), lambda result: write_run_summary(run, result, flags))


def _parse(arguments: list[str]) -> Namespace:
    usage = "%(prog)s --stack NAME --env NAME --phase PHASE [OPTIONS] [-- COMMAND]"
    parser = common_flags.new_parser("record", _ABOUT, _EXAMPLES, usage)
    common_flags.add_target(parser)
    group = parser.add_argument_group("what happened")
    group.add_argument("--phase", type=_optional(PHASE), help=f"{', '.join(Phase)}; by default as the files say")
    group.add_argument("--status", type=_optional(STATUS), help=f"{', '.join(Status)}; by default as the files say")
    group.add_argument("--started-at", metavar="TIME", type=_optional(TIME), help="RFC 3339, or epoch seconds")
    group.add_argument("--finished-at", metavar="TIME", type=_optional(TIME), help="by default now")
    group.add_argument("--key", help="your own name for the run, which joins its `started` record to its ending")
    files = common_flags.add_files(
        parser, plan="a saved plan, its JSON, a preview, a change set, or Terragrunt's folder of plans"
    )
    files.add_argument("--log", metavar="FILE", help="the output of the plan or apply, as text or -json")
    files.add_argument(
        "--unit",
        metavar="NAME",
        action="append",
        default=[],
        help="names the next of several plans in one file; repeatable",
    )
    common_flags.add_summary(files)
    common_flags.add_provenance(parser)
    common_flags.add_break_glass(parser)
    common_flags.add_delivery(
        parser, strict="exit 4 if the ledger is unreachable", dry_run="print the record, send nothing"
    )
    end = arguments.index("--") if "--" in arguments else len(arguments)
    flags = parser.parse_args(arguments[:end], Namespace(command=arguments[end + 1 :]))
    common_flags.require_target(flags)
    common_flags.require_break_glass_reason(flags)
    return flags


def _optional(field: ScalarType[T]) -> Callable[[str], T | None]:
    """A blank flag counts as not given."""
    return common_flags.argument_type(lambda text: field.read(text) if text else None)


def _from_files(flags: Namespace, invocation: Invocation | None) -> list[Run]:
    """Reads every unit's files before any run is sent."""
    units = find_units(
        Path(flags.plan) if flags.plan else None,
        Path(flags.log) if flags.log else None,
        flags.unit,
        even_one=UNIT_PLACEHOLDER in flags.stack,
    )
    if len(units) > 1:
        refuse_shared_reports(flags)
    options = plan_options(flags, invocation.tool_command if invocation else ())
    options = replace(options, phase=flags.phase or (Phase.APPLY if flags.plan else None))
    read = Unit.read_leniently if len(units) > 1 else Unit.read
    outputs = [_NEVER_STARTED if unit.is_silent else read(unit, options) for unit in units]
    if len(units) > 1 and not any(parsed.phase or parsed.status for parsed in outputs):
        units[0].read(options)  # nothing was read, and this raises the cause
    phases = {parsed.phase for parsed in outputs}
    phase = flags.phase or next((likely for likely in (Phase.APPLY, Phase.PLAN) if likely in phases), None)
    if not phase:
        raise BadInputError(f"Say what kind of run it was with --phase: {', '.join(Phase)}.")
    if not flags.status and any(_final_status(phase, parsed) for parsed in outputs):
        outputs = [
            parsed if _final_status(phase, parsed) else _unfinished(unit, phase, parsed)
            for unit, parsed in zip(units, outputs)
        ]
    return [_unit_run(flags, unit.name, phase, parsed) for unit, parsed in zip(units, outputs)]


def _unit_run(flags: Namespace, unit: str, phase: Phase, parsed: ParsedOutput) -> Run:
    """--status is the whole job's, so a unit's own status takes precedence."""
    tells = unit != "." and parsed.status and (parsed.phase is phase or parsed.status is not Status.SUCCEEDED)
    stated = None if tells else flags.status
    return replace(
        run_from_flags(flags, phase, stated or _require_status(phase, parsed)),
        stack=unit_stack_name(flags.stack, unit),
        tool=parsed.tool,
        state=parsed.state,
        reads_state=parsed.reads_state,
        plan=parsed.plan,
        result=parsed.result,
        policy_results=read_policy_reports(flags, parsed.secrets),
        cost=read_cost_flag(flags),
        reader_warnings=parsed.warnings,
    )


def _with_command(run: Run, invocation: Invocation | None) -> Run:
    if invocation is None:
        return run_with_origin(scrub_secrets(run), Path())
    tool = replace(run.tool or Tool(), arguments=tuple(invocation.words))
    state = state_location(invocation)
    if run.state:
        state = replace(state, lineage=run.state.lineage, serial_before=run.state.serial_before)
    run = replace(run, tool=replace(tool, name=tool.name or invocation.tool_name), state=state)
    return run_with_origin(scrub_secrets(run), invocation.folder)


def _require_status(phase: Phase, parsed: ParsedOutput) -> Status:
    if status := _final_status(phase, parsed):
        return status
    raise BadInputError(f"Nothing given says how the {phase} ended. Add --status, or its whole output with --log.")


def _final_status(phase: Phase, parsed: ParsedOutput) -> Status | None:
    """A successful plan says nothing about how its apply ended."""
    only_planned = phase in (Phase.APPLY, Phase.STATE) and parsed.phase is not Phase.APPLY
    return None if only_planned and parsed.status is Status.SUCCEEDED else parsed.status


def _unfinished(unit: Unit, phase: Phase, parsed: ParsedOutput) -> ParsedOutput:
    """A unit with no known status must not stop the others from being recorded."""
    warning = f"Nothing given says how the {phase} of {unit.name} ended, so it is recorded as started."
    return replace(parsed, status=Status.STARTED, warnings=(*parsed.warnings, warning))


def _with_times(run: Run, flags: Namespace) -> Run:
    # A run with the user's own key may be sent again, and the clock would make the repeat look like another ending.
    now = None if flags.key else datetime.now(timezone.utc)
    run = replace(run, key=flags.key or run.key)
    if run.status is Status.STARTED:
        return replace(run, started_at=flags.started_at or now)
    return replace(run, started_at=flags.started_at, finished_at=flags.finished_at or now)
