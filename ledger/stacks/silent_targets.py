"""The targets that a repository's default branch has, and that did not report."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from django.db.models import Exists, OuterRef, Q, Subquery

from infraledger.engine.expected_targets import GRACE_PERIOD
from infraledger.engine.index_keys import Target, stack_changes_key
from infraledger.engine.stacks import find_retirement
from infraledger.query.grammar import QueryTerm
from infraledger.records.runs import Phase
from ledger.accounts.principals import Principal
from ledger.accounts.scope import readable
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.runs.models import RunRow
from ledger.stacks.models import ExpectedRunRow, ExpectedTargetRow, TargetRow
from ledger.stacks.queries import target_condition

_SAME_TARGET = {"stack": OuterRef("stack"), "environment": OuterRef("environment")}


class SilentTarget(NamedTuple):
    stack: str
    environment: str
    repository: str
    directory: str
    has_runs: bool
    changed_at: datetime | None  # when the ledger heard of the last commit that changed it
    commit: str | None


def silent_targets(reader: Principal, terms: Sequence[QueryTerm], now: datetime) -> list[SilentTarget]:
    """Those with no run at all, or with no plan or apply since a commit changed them. Sorted by name."""
    changes = ExpectedRunRow.objects.filter(at__lte=now - GRACE_PERIOD, **_SAME_TARGET).order_by("-index")
    runs = RunRow.objects.filter(phase__in=[Phase.PLAN, Phase.APPLY], **_SAME_TARGET)
    # The run may have begun before the job that listed the targets.
    since = runs.filter(began_at__gte=OuterRef("changed_at") - GRACE_PERIOD).filter(
        Q(began_at__gte=OuterRef("changed_at")) | Q(commit=OuterRef("commit"))
    )
    rows = readable(ExpectedTargetRow.objects.all(), reader).annotate(
        has_runs=Exists(TargetRow.objects.filter(**_SAME_TARGET)),
        changed_at=Subquery(changes.values("at")[:1]),
        commit=Subquery(changes.values("commit")[:1]),
    )
    rows = rows.filter(target_condition(terms), Q(has_runs=False) | (Q(changed_at__isnull=False) & ~Exists(since)))
    found = rows.order_by("stack", "environment", "repository").values_list(*SilentTarget._fields)
    silent = {Target(*row[:2]): SilentTarget(*row) for row in found}
    store = DatabaseEntryStore()
    store.prefetch({stack_changes_key(target.stack) for target in silent})
    return [row for target, row in silent.items() if not find_retirement(store, target)]
