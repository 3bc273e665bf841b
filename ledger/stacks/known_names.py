"""The environments and stacks that have a run: for pickers, and to check a name or a glob that somebody typed."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property

from infraledger.engine.index_keys import Target
from infraledger.engine.message_formatting import join_names
from infraledger.engine.rulebook import latest_rules
from infraledger.records import globs
from infraledger.records.entries import SenderScope
from infraledger.records.errors import FieldError, RecordError, did_you_mean, quoted
from infraledger.records.quantities import pluralize
from ledger.accounts.principals import Principal
from ledger.accounts.scope import within_scope
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.stacks.models import TargetRow


@dataclass(frozen=True)
class KnownNames:
    """Those in the reader's scope, retired ones too. It makes one query, when first used."""

    reader: Principal

    @cached_property
    def targets(self) -> list[Target]:
        rows = within_scope(TargetRow.objects.all(), self.reader)
        return sorted(map(Target._make, rows.values_list("stack", "environment")))

    def names(self, column: str) -> list[str]:
        """`column` is `environment` or `stack`."""
        return sorted({getattr(target, column) for target in self.targets}, key=lambda name: (name.lower(), name))

    def matching(self, column: str, patterns: Iterable[str]) -> list[str]:
        lowered = [glob.lower() for glob in patterns]
        return [name for name in self.names(column) if any(globs.matches(glob, name.lower()) for glob in lowered)]

    def warning(self, column: str, glob: str) -> str | None:
        """None if it matches a name, or nothing has been recorded yet."""
        if not self.targets or self.matching(column, [glob]):
            return None
        hint = did_you_mean(glob, self.names(column), cutoff=0.7)
        return f"No run has been recorded for the {column} {quoted(glob)}.{hint}"

    def scope_warnings(self, environments: str, stacks: str) -> Iterator[str]:
        """For each glob in these lists that matches nothing."""
        for column, patterns in {"environment": environments, "stack": stacks}.items():
            yield from filter(None, (self.warning(column, glob) for glob in globs.split_list(patterns)))

    def describe_scope(self, environments: str, stacks: str) -> str:
        """What these lists of globs match today. Empty if that is everything, or nothing has been recorded yet."""
        if (environments, stacks) == ("*", "*") or not self.targets:
            return ""
        scope = SenderScope(environments.lower(), stacks)
        if not (found := [target for target in self.targets if scope.includes(*target)]):
            return "It matches no stack that has a run."
        names = sorted({target.stack for target in found})
        places = join_names(sorted({target.environment for target in found}))
        return f"It matches {pluralize(len(names), 'stack')} in {places}: {join_names(names, limit=3)}."

    def why_mistyped(self, column: str, name: str) -> str | None:
        """For a name that has no run and is a slip of one that has. Any other may be of a target that is to come."""
        if "*" in name or self.matching(column, [name]):
            return None
        meant = next((known for known in self.names(column) if _is_typo(name.lower(), known.lower())), None)
        if meant is None or (column == "environment" and _is_in_rules(name.lower())):
            return None
        return (
            f"No run has been recorded for the {column} {quoted(name)}. Did you mean {quoted(meant)}? "
            "If it is new, record a plan for it first."
        )

    def why_not_a_list(self, column: str, patterns: str) -> str | None:
        """For names with only spaces between them, which would be taken for one name."""
        for glob in globs.split_list(patterns):
            words = [word for word in glob.split() if word.lower() != "and"]
            if len(words) > 1 and not self.matching(column, [glob]) and self.matching(column, words):
                return f"Put commas between names, as in {','.join(words)}."
        return None

    def require_target(self, environment: str, stack: str | None) -> None:
        """For a waiver or a break-glass, which takes one name or glob of each. Raises if it could cover nothing."""
        for column, name in {"environment": environment, "stack": stack or "*"}.items():
            is_list = "," in name and not self.matching(column, [name])
            why = f"Give one {column}, not a list." if is_list else self.why_mistyped(column, name)
            if why:
                raise RecordError([FieldError(f"/{column}", why)])


def _is_typo(typed: str, known: str) -> bool:
    """One word differs, by a letter or by the order of its letters. `prod-b` and `prod2` are no typos of `prod-a`."""
    words, known_words = re.split("([a-z]+)", typed), re.split("([a-z]+)", known)
    differing = [pair for pair in zip(words, known_words, strict=False) if pair[0] != pair[1]]
    if len(words) != len(known_words) or len(differing) != 1:
        return False
    word, meant = differing[0]
    is_near = sorted(word) == sorted(meant) or SequenceMatcher(None, word, meant).ratio() > 0.75
    return word.isalpha() and len(meant) >= 4 and abs(len(word) - len(meant)) <= 1 and is_near


def _is_in_rules(environment: str) -> bool:
    rules = latest_rules(DatabaseEntryStore())
    return rules is not None and any(environment in (table.name, *table.also) for table in rules.record.environments)
