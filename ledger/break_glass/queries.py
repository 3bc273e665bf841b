"""Break-glass: the list, and what was done under each."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db.models import QuerySet

from infraledger.engine.break_glass import (
    BreakGlassStage,
    BreakGlassState,
    load_break_glass,
    requested_break_glass,
    stage_of,
)
from infraledger.engine.drift.findings import drifted_changes
from infraledger.engine.entry_store import Window
from infraledger.engine.index_keys import AUTHORIZATIONS_KEY, RULES_KEY, steps_key, subject_key
from infraledger.engine.merged_runs import MergedRun, gate_keys
from infraledger.engine.rulebook import rulebook_for_run
from infraledger.records.entries import EntrySource, of_kind
from infraledger.records.masking import UUID
from infraledger.records.runs import Phase, Run, Status
from ledger.accounts.errors import NotFoundError
from ledger.accounts.principals import Principal
from ledger.accounts.scope import get_by_id_prefix, matches_glob, readable
from ledger.break_glass.models import BreakGlassRow
from ledger.db.columns import storable
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.runs.models import RunRow
from ledger.stacks.models import TargetRow


@dataclass(frozen=True)
class LaterDriftCheck:
    """A target that was changed under a break-glass, and its latest drift check since the break-glass ended."""

    stack: str
    check: RunRow | None
    result: str  # clean, drifted, unchecked, or "not recorded" for a check that does not say what it found


def break_glass_rows(reader: Principal, *, open_only: bool = True) -> QuerySet[BreakGlassRow]:
    rows = readable(BreakGlassRow.objects.order_by("-requested_at", "-owner"), reader)
    return rows.filter(is_open=True) if open_only else rows


def break_glass_id(reader: Principal, identity: str) -> str:
    """A request's whole id is also looked up in the log, since an emergency cannot wait for the projections."""
    try:
        return str(get_by_id_prefix(break_glass_rows(reader, open_only=False), "owner", identity, "break-glass").owner)
    except NotFoundError:
        found = load_break_glass(DatabaseEntryStore(), identity) if UUID.fullmatch(identity) else None
        if found and not found.run and reader.reaches(found.stack, found.environment):
            return found.id
        raise


def load_break_glasses(ids: Sequence[object]) -> list[BreakGlassState]:
    store = DatabaseEntryStore()
    held = store.find(*(key for identity in ids for key in (subject_key(str(identity)), steps_key(str(identity)))))
    store.find(*(key for entry in of_kind(Run, held) for key in gate_keys(entry.record)))
    return [break_glass for identity in ids if (break_glass := load_break_glass(store, str(identity)))]


def active_break_glasses(now: datetime) -> list[BreakGlassState]:
    """Called for every page. While none is active it costs one index look-up."""
    authorizations = DatabaseEntryStore().find(AUTHORIZATIONS_KEY, window=Window(since=now))
    found = load_break_glasses([entry.subject for entry in authorizations])
    return [break_glass for break_glass in found if stage_of(break_glass, now) is BreakGlassStage.ACTIVE]


def awaits_authorization(break_glass: BreakGlassState, stage: BreakGlassStage) -> bool:
    """A break-glass that a run declared can be authorized at any time afterwards."""
    return not break_glass.authorizer and stage is not BreakGlassStage.WITHDRAWN


def runs_covered_by(break_glass: BreakGlassState) -> list[RunRow]:
    """The applies and state operations that it covered, oldest first."""
    runs = RunRow.objects.defer("terms", "words").order_by("began_at", "first_index")
    if break_glass.run or not break_glass.period:
        return list(runs.filter(id=break_glass.id))
    runs = runs.filter(
        began_at__gte=break_glass.period[0], began_at__lt=break_glass.period[1], phase__in=[Phase.APPLY, Phase.STATE]
    )
    rows = list(runs.filter(matches_glob("stack", break_glass.stack), environment=storable(break_glass.environment)))
    store = DatabaseEntryStore()
    store.find(RULES_KEY, window=Window(*break_glass.period))  # each version in one read
    in_scope = store.runs(str(row.id) for row in rows)
    used = {run.id: requested_break_glass(store, run, rulebook_for_run(store, run)) for run in in_scope}
    return [row for row in rows if (other := used[str(row.id)]) and other.id == break_glass.id]


def later_drift_checks(break_glass: BreakGlassState, runs: Sequence[RunRow]) -> list[LaterDriftCheck]:
    """For an ended break-glass: each stack that its runs touched or, with no runs, each stack in its scope."""
    assert break_glass.period
    in_scope = TargetRow.objects.filter(
        matches_glob("stack", break_glass.stack), environment=storable(break_glass.environment)
    )
    stacks = sorted({run.stack for run in runs} or in_scope.filter(retired_at=None).values_list("stack", flat=True))
    checks = RunRow.objects.filter(
        phase=Phase.DRIFT, status=Status.SUCCEEDED, environment=storable(break_glass.environment), stack__in=stacks
    )
    checks = (
        checks.filter(began_at__gte=break_glass.period[1]).exclude(source=EntrySource.IMPORTED).defer("terms", "words")
    )
    latest = {row.stack: row for row in checks.order_by("stack", "-began_at").distinct("stack")}
    store = DatabaseEntryStore()
    results = {run.id: _drift_result(store, run) for run in store.runs(str(row.id) for row in latest.values())}
    found = {stack: LaterDriftCheck(stack, row, results[str(row.id)]) for stack, row in latest.items()}
    return [found.get(stack) or LaterDriftCheck(stack, None, "unchecked") for stack in stacks]


def _drift_result(store: DatabaseEntryStore, check: MergedRun) -> str:
    if check.record.plan is None:
        return "not recorded"
    return "clean" if drifted_changes(store, check) is None else "drifted"
