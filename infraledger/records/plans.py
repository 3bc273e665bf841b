"""What a run meant to change, and what it did. Addresses, actions, names and digests; its values are sent apart."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from infraledger.records import limits
from infraledger.records.addresses import type_from_address
from infraledger.records.errors import quoted
from infraledger.records.field_types import (
    BOOLEAN,
    DIGEST,
    HASH,
    LOWER_CASE,
    TEXT,
    WHOLE_NUMBER,
    ScalarType,
    StrEnum,
    one_of,
)
from infraledger.records.fields import ListOf, MapOf, Record, optional, required, unknown_fields
from infraledger.records.json_documents import Json
from infraledger.records.values import ValueChange


class Action(StrEnum):
    CREATE = "create"
    UPDATE = "update"
    REPLACE = "replace"
    DELETE = "delete"
    IMPORT = "import"
    MOVE = "move"
    FORGET = "forget"
    READ = "read"
    INVOKE = "invoke"


class ChangeOutcome(StrEnum):
    DONE = "done"
    FAILED = "failed"
    NOT_STARTED = "not_started"


KNOWN_ACTIONS = frozenset(action.value for action in Action)
ANY_VARIABLE = "*"
_NO_OPS = ("no-op", "noop", "no_op")
_ACTION = ScalarType(lambda text: text.lower() if text.lower() in KNOWN_ACTIONS else text, {"type": "string"}, str)


@dataclass(frozen=True)
class Counts(Record):
    """As the tool's summary line counts: a replacement is one add and one destroy."""

    add: int | None = optional(WHOLE_NUMBER)
    change: int | None = optional(WHOLE_NUMBER)
    destroy: int | None = optional(WHOLE_NUMBER)
    import_: int | None = optional(WHOLE_NUMBER)
    move: int | None = optional(WHOLE_NUMBER)
    forget: int | None = optional(WHOLE_NUMBER)
    unknown: Mapping[str, Json] = unknown_fields()

    @property
    def numbers(self) -> list[int]:
        return [number or 0 for number in (self.add, self.change, self.destroy, self.import_, self.move, self.forget)]

    @property
    def any(self) -> bool:
        return any(self.numbers)


@dataclass(frozen=True)
class Change(Record):
    """One resource's planned change. A changed output is the change `output.NAME`."""

    address: str = required(TEXT)
    action: str = required(_ACTION, f"One of {', '.join(Action)}. An unfamiliar one is kept as written.")
    type: str | None = optional(TEXT)
    attributes: tuple[str, ...] | None = optional(ListOf(TEXT), "Top-level names only: a map's keys can be secrets.")
    forces_replacement: tuple[str, ...] = optional(ListOf(TEXT), default=())
    previous_address: str | None = optional(TEXT, "Where a moved resource was.")
    imported: bool | None = optional(BOOLEAN, "The resource is imported as well as updated or replaced.")
    deposed: str | None = optional(TEXT, "Tells a left-over object from the live one at the same address.")
    reason: str | None = optional(TEXT, "The tool's own reason for the action.")
    digest: str | None = optional(DIGEST, "Covers the action, the new values and the provisioners.")
    not_compared: tuple[str, ...] = optional(ListOf(TEXT), "Attributes that the digest leaves out.", default=())
    sensitive: tuple[str, ...] = optional(ListOf(TEXT), "Those left out for a sensitive value.", default=())
    sensitive_digest: str | None = optional(DIGEST, "`digest` with the sensitive values in it.")
    configured_unknown: tuple[str, ...] = optional(
        ListOf(TEXT), "Attributes that the code sets, and that are unknown until apply.", default=()
    )
    reaches: tuple[str, ...] = optional(ListOf(TEXT), "The root variables that those can use; `*` is any.", default=())
    placeholders: tuple[str, ...] = optional(
        ListOf(TEXT), "Root variables that look like a commit's id, and occur in its values.", default=()
    )
    placeholder_digest: str | None = optional(DIGEST, "Covers all its values, with those variables' names for theirs.")
    unknown: Mapping[str, Json] = unknown_fields()

    @property
    def is_output(self) -> bool:
        return self.address.startswith("output.") and self.type in (None, "output")

    @property
    def resource_type(self) -> str | None:
        return self.type or type_from_address(self.address)

    @property
    def is_modifying(self) -> bool:
        """Reading a data source changes nothing."""
        return self.action != Action.READ

    @property
    def destroys(self) -> bool:
        return self.action in (Action.DELETE, Action.REPLACE) and not self.is_output

    def without_sensitive_digests(self) -> Change:
        return replace(self, sensitive_digest=None, placeholder_digest=None) if self.sensitive else self

    def warnings(self) -> Iterator[tuple[str, str]]:
        if self.action not in KNOWN_ACTIONS and self.action.lower() not in _NO_OPS:
            yield "action", f"The action {quoted(self.action)} is unfamiliar, and was kept as written."


def count_changes(changes: Iterable[Change]) -> Counts:
    resources = [change for change in changes if not change.is_output]
    actions = Counter(str(change.action) for change in resources)
    return Counts(
        add=actions["create"] + actions["replace"],
        change=actions["update"],
        destroy=actions["delete"] + actions["replace"],
        import_=sum(change.action == Action.IMPORT or bool(change.imported) for change in resources),
        move=sum(change.action == Action.MOVE or change.previous_address is not None for change in resources),
        forget=actions["forget"],
    )


def _without_no_ops(changes: tuple[Change, ...]) -> tuple[Change, ...]:
    return tuple(change for change in changes if change.action.lower() not in _NO_OPS)


_CHANGES = ListOf(Change, limits.CHANGES, _without_no_ops)


@dataclass(frozen=True, repr=False)
class ValueSource:
    """Reads a plan's values when they are wanted, which for most pipelines is never."""

    read: Callable[[], Iterable[ValueChange]]  # nothing in them is hidden yet
    settings: Mapping[str, object]  # the stack's variables, some of which may be named like a credential
    secrets: Iterable[str] = ()


@dataclass(frozen=True)
class Plan(Record):
    """What a run meant to change. An absent list is not an empty one."""

    hash: str | None = optional(HASH, "SHA-256 of the plan file's bytes: this very plan.")
    changes_hash: str | None = optional(HASH, "The same for two plans of the same change.")
    digest_scheme: str | None = optional(LOWER_CASE, "Digests compare only within a scheme.")
    counts: Counts | None = optional(Counts)
    changes: tuple[Change, ...] | None = optional(_CHANGES)
    drift: tuple[Change, ...] | None = optional(_CHANGES, "What was found changed outside the tool.")
    ignored_drift: tuple[Change, ...] = optional(_CHANGES, "Differences that are no drift, with `reason`.", default=())
    volatile: tuple[str, ...] = optional(ListOf(TEXT), "TYPE.ATTRIBUTE names left out of digests.", default=())
    variables: Mapping[str, str] | None = optional(MapOf(DIGEST), "A digest of each root variable's value.")
    sensitive_variables: tuple[str, ...] = optional(
        ListOf(TEXT), "A record from a spool has no digest of these.", default=()
    )
    inputs_listed: bool | None = optional(
        BOOLEAN, "Absent `variables`, and a change's absent `sensitive` or `configured_unknown`, mean none."
    )
    commit_variables: tuple[str, ...] = optional(ListOf(TEXT), "Those whose value is the commit's id.", default=())
    hash_of_text: bool | None = optional(BOOLEAN, "`hash` is not of a saved plan, so the ledger keys it as a digest.")
    cut: bool | None = optional(BOOLEAN, "The lists were shortened to fit. Counts and hashes are whole.")
    # The name and value of each variable that looks like a commit's id. Never sent: `commit_variables` is made from it.
    commit_candidates: tuple[tuple[str, str], ...] = field(default=(), compare=False, repr=False)
    value_source: ValueSource | None = field(default=None, compare=False, repr=False)  # no part of the record
    unknown: Mapping[str, Json] = unknown_fields()

    def without_sensitive_digests(self) -> Plan:
        """For spooling or printing. Until the server keys these digests, they could confirm a guess at a secret."""
        if not self.sensitive_variables and not any(change.sensitive for change in self.changes or ()):
            return self
        withheld = set(self.sensitive_variables)
        variables = {name: digest for name, digest in (self.variables or {}).items() if name not in withheld}
        changes = self.changes and tuple(change.without_sensitive_digests() for change in self.changes)
        return replace(self, variables=variables or None, changes=changes)

    @property
    def complete_changes(self) -> tuple[Change, ...] | None:
        """The changes, or None if the list is truncated, or is empty although the counts are not zero."""
        contradicted = self.changes == () and self.counts is not None and self.counts.any
        return None if self.cut or contradicted else self.changes

    @property
    def differences(self) -> list[Change]:
        """Drift and planned changes: every difference between the real resources and the code or the state."""
        return [*(self.drift or ()), *(change for change in self.changes or () if change.is_modifying)]

    @property
    def has_results(self) -> bool:
        return bool(self.cut) or any(value is not None for value in (self.changes, self.drift, self.counts))

    @property
    def has_no_differences(self) -> bool:
        return not (self.differences or self.cut or (self.counts and self.counts.any))

    @property
    def is_empty(self) -> bool:
        """Known to change nothing: by its list or, without one, by its counts."""
        only_counted = self.changes is None and not self.cut
        return self.complete_changes == () or (only_counted and self.counts is not None and not self.counts.any)

    @property
    def known_counts(self) -> Counts | None:
        """The counts as sent, else as a whole list of changes gives them."""
        return self.counts or (None if self.complete_changes is None else count_changes(self.complete_changes))


@dataclass(frozen=True)
class AppliedChange(Record):
    """What became of one planned change."""

    address: str = required(TEXT)
    outcome: ChangeOutcome | None = optional(one_of(ChangeOutcome))
    unknown: Mapping[str, Json] = unknown_fields()


@dataclass(frozen=True)
class Result(Record):
    """What an apply did, or why a run failed."""

    counts: Counts | None = optional(Counts)
    changes: tuple[AppliedChange, ...] | None = optional(ListOf(AppliedChange, limits.CHANGES))
    errors: tuple[str, ...] | None = optional(ListOf(TEXT))
    unknown: Mapping[str, Json] = unknown_fields()
