"""The table of query keys. The grammar, stored search terms, SQL, matcher, suggestions and help all read it.

docs/contributing.md has the steps to add, change or remove a key.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

from infraledger.controls.assessment import Assessment
from infraledger.records import credentials, globs
from infraledger.records.addresses import short_pulumi_name
from infraledger.records.field_types import WHOLE_NUMBER, StrEnum
from infraledger.records.plans import Action, Change
from infraledger.records.runs import PHASE, STATUS, Phase, Status
from infraledger.records.verdicts import Control, Verdict
from infraledger.reports.history import HistoryRow, RunFlag
from infraledger.reports.resource_changes import drift_of_run

T = TypeVar("T")

FREE_TEXT = ""  # the key of a term that was typed without one
PERIOD_KEYS = ("since", "until")  # the grammar turns these into periods
VALUE_KEY = "value"  # searches the values that are stored beside the log, so only the server can answer it
TARGET_KEYS = {"env": "environment", "stack": "stack"}  # each with the attribute of a target that it names


class HelpGroup(StrEnum):
    """The headings of the search box's help, in order."""

    WHERE = "Where"
    RUN = "Run"
    CHANGE = "Change"
    CODE = "Code"
    PEOPLE = "People"
    CONTROLS = "Controls"
    WHEN = "When"


@dataclass(frozen=True)
class SearchableRun:
    """What a key reads a run's values from."""

    assessment: Assessment
    row: HistoryRow

    @property
    def planned(self) -> tuple[Change, ...]:
        plan = self.assessment.evidence.plan
        return (plan and plan.changes) or ()

    @cached_property
    def planned_and_drifted(self) -> tuple[Change, ...]:
        return self.planned + (drift_of_run(self.assessment.case).found or ())


@dataclass(frozen=True)
class QueryKey:
    name: str
    # A run's values, which are stored as its search terms. None for the few keys that are searched in another way.
    values: Callable[[SearchableRun], Iterable[str | None]] | None
    help_group: HelpGroup
    examples: Sequence[str]
    choices: Sequence[str] = ()  # every valid value, if they are a fixed set
    alias: str | None = None
    parse: Callable[[str], object] | None = None  # validates and normalizes a typed value that is not a glob
    normalize: Callable[[str], str] | None = None  # normalizes any typed value, glob or not
    globs: Callable[[str], Sequence[str]] | None = None  # what a typed value matches, if more than itself
    any_of: Sequence[str] = ()  # it has no terms of its own, and searches those of these keys
    is_single_valued: bool = False  # every run has exactly one value, so a negated term can use the index
    facet_column: str | None = None  # the column of runs whose most common values the history page counts
    finding_column: str | None = None  # the list of findings searches this column, instead of the finding's run


def _commits(run: SearchableRun) -> Iterator[str | None]:
    yield run.row.commit
    yield from (pull_request.head_commit for pull_request in run.assessment.evidence.pull_requests)


def _labels(run: SearchableRun) -> Iterator[str]:
    return (f"{name}={value}" for name, value in (run.assessment.run.record.labels or {}).items())


def _actions(run: SearchableRun) -> Iterator[str]:
    for change in run.planned:
        if change.is_output:  # outputs are in no count, so removing one is not a deletion
            continue
        yield change.action
        if change.action == Action.REPLACE:
            yield Action.DELETE
        if change.imported:
            yield Action.IMPORT
        if change.previous_address:
            yield Action.MOVE


def _findings(run: SearchableRun) -> Iterator[str]:
    yield from run.row.findings
    yield from (finding.control for at, finding in run.assessment.target_findings if at <= run.row.began_at)


def _policies(run: SearchableRun) -> Iterator[str | None]:
    yield from (result.value.policy for result in run.assessment.evidence.policy_results)
    yield from (granted.waiver.policy for granted in run.assessment.case.waivers)


def _address_globs(address: str) -> list[str]:
    """An address also finds that resource's instances, and the same address inside any module."""
    return [f"{module}{address}{instance}" for module in ("", "module.*.") for instance in ("", "[*]")]


def address_in_stack(address: str, stack: str) -> str:
    """A value of `resource` that holds in one stack only. It stands for an address on the other side of a move."""
    return f"{address} in {stack}"


def split_address_in_stack(value: str) -> tuple[str, str] | None:
    """The reverse. None for any other value, such as an address whose key has that word."""
    address, _, stack = value.rpartition(" in ")
    return (address, stack) if address and '"]' not in stack else None


def addresses_in_stacks(values: Iterable[str]) -> dict[str, list[str]]:
    """By stack, the globs that such values stand for: each address, and its instances."""
    found: dict[str, list[str]] = {}
    for address, stack in filter(None, map(split_address_in_stack, values)):
        found.setdefault(stack, []).extend((address, f"{address}[*]"))
    return found


def _names(members: Iterable[object]) -> tuple[str, ...]:
    return tuple(map(str, members))


KEYS: Mapping[str, QueryKey] = {
    key.name: key
    for key in (
        QueryKey(
            "env",
            lambda run: [run.row.environment],
            HelpGroup.WHERE,
            examples=["prod"],
            alias="environment",
            is_single_valued=True,
            facet_column="environment",
            finding_column="environment",
        ),
        QueryKey(
            "stack",
            lambda run: [run.row.stack],
            HelpGroup.WHERE,
            examples=["network"],
            is_single_valued=True,
            facet_column="stack",
            finding_column="stack",
        ),
        QueryKey(
            "label",
            _labels,
            HelpGroup.WHERE,
            examples=["team=platform"],
            globs=lambda label: [label if "=" in label else f"{label}=*"],
        ),
        QueryKey(
            "phase",
            lambda run: [run.row.phase],
            HelpGroup.RUN,
            examples=["apply"],
            choices=_names(Phase),
            parse=PHASE.read,
            is_single_valued=True,
            facet_column="phase",
        ),
        QueryKey(
            "status",
            lambda run: [run.row.status],
            HelpGroup.RUN,
            examples=["failed"],
            choices=_names(Status),
            parse=STATUS.read,
            is_single_valued=True,
            facet_column="status",
        ),
        QueryKey(  # also matches COMPUTED_FLAGS
            "is",
            lambda run: run.row.flags,
            HelpGroup.RUN,
            examples=["rollback", "waived", "late", "imported"],
            choices=_names(RunFlag),
        ),
        QueryKey(  # addresses have a table of their own
            "resource",
            None,
            HelpGroup.CHANGE,
            examples=["aws_db_instance.*"],
            normalize=short_pulumi_name,
            globs=_address_globs,
        ),
        QueryKey(
            "type",
            lambda run: (change.resource_type for change in run.planned_and_drifted),
            HelpGroup.CHANGE,
            examples=["aws_subnet"],
            normalize=short_pulumi_name,
        ),
        QueryKey("action", _actions, HelpGroup.CHANGE, examples=["delete"], choices=_names(Action)),
        QueryKey(
            "attribute",
            lambda run: (name for change in run.planned_and_drifted for name in change.attributes or ()),
            HelpGroup.CHANGE,
            examples=["cidr_block"],
        ),
        QueryKey(VALUE_KEY, None, HelpGroup.CHANGE, examples=["0.0.0.0/0"]),
        QueryKey(
            "repo",
            lambda run: [run.row.repository],
            HelpGroup.CODE,
            examples=["acme/infra"],
            alias="repository",
            normalize=lambda url: credentials.repository_name(url) or url,
            globs=lambda path: [path, f"*/{path}"],
        ),
        QueryKey("commit", _commits, HelpGroup.CODE, examples=["9fceb02"], globs=lambda prefix: [f"{prefix}*"]),
        QueryKey(
            "pr", lambda run: map(str, run.row.pull_requests), HelpGroup.CODE, examples=["412"], parse=WHOLE_NUMBER.read
        ),
        QueryKey(
            "verdict",
            lambda run: [run.row.verdict],
            HelpGroup.CONTROLS,
            examples=["violation"],
            choices=_names(Verdict),
            facet_column="verdict",
        ),
        QueryKey(
            "finding",
            _findings,
            HelpGroup.CONTROLS,
            examples=["policy-failed"],
            choices=_names(Control),
            finding_column="control",
        ),
        QueryKey("policy", _policies, HelpGroup.CONTROLS, examples=["no-public-ip"]),
        QueryKey("actor", lambda run: [run.row.actor], HelpGroup.PEOPLE, examples=["bob"], facet_column="actor"),
        QueryKey("approver", lambda run: run.row.approvers, HelpGroup.PEOPLE, examples=["carol"]),
        QueryKey("author", lambda run: run.row.authors, HelpGroup.PEOPLE, examples=["alice"]),
        QueryKey("person", None, HelpGroup.PEOPLE, examples=["dave"], any_of=("actor", "author", "approver")),
        QueryKey("since", None, HelpGroup.WHEN, examples=["24h"]),
        QueryKey("until", None, HelpGroup.WHEN, examples=["2026-03-31"]),
    )
}


def value_globs(key: str, values: Iterable[str]) -> list[str]:
    """The globs that the typed values of a key stand for."""
    expand = KEYS[key].globs
    return [glob for value in values for glob in expand(value)] if expand else list(values)


def help_examples() -> dict[str, list[str]]:
    """Example terms, by heading."""
    return {
        str(group): [
            f"{key.name}:{value}" for key in KEYS.values() if key.help_group is group for value in key.examples
        ]
        for group in HelpGroup
    }


@dataclass(frozen=True)
class RunConditions(Generic[T]):
    """The inputs of COMPUTED_FLAGS: booleans in the matcher, and Django's Q objects in the server's search."""

    is_apply: T
    has_failed: T
    is_empty: T
    is_rolled_back: T
    is_cause: T
    is_planned: T


# The values of `is:` that are not stored as search terms. Use only `&` and `|`, which work on both kinds of input.
COMPUTED_FLAGS: Mapping[str, Callable[[RunConditions[Any]], Any]] = {
    RunFlag.EMPTY: lambda run: run.is_empty,
    RunFlag.ROLLED_BACK: lambda run: run.is_rolled_back,
    RunFlag.PLANNED: lambda run: run.is_planned,
    RunFlag.CAUSE: lambda run: run.is_cause,
    RunFlag.FAILURE: lambda run: run.is_apply & (run.has_failed | run.is_rolled_back | run.is_cause),
}


def computed_flags_in(values: Sequence[str]) -> list[str]:
    """The computed flags that the values of an `is:` term match."""
    return [flag for flag in COMPUTED_FLAGS if any(globs.matches(glob, flag) for glob in values)]
