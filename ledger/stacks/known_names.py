"""The environments and stacks that have a run: for pickers, and to check a name or a glob that somebody typed."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from infraledger.engine.index_keys import Target
from infraledger.records import globs
from infraledger.records.errors import did_you_mean, quoted
from ledger.accounts.principals import Principal
from ledger.accounts.scope import within_scope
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
