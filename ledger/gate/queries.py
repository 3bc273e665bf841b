"""A plan as the gate would judge it now: what somebody sees before approving it."""

import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from infraledger.controls.approvals import standing_rejections
from infraledger.controls.assessment import Assessment, assess_as_gate, prospective_run
from infraledger.controls.remarks import remarks_on
from infraledger.engine.approvals import approval_keys
from infraledger.engine.cases import prefetch_keys
from infraledger.engine.index_keys import (
    IndexKey,
    attachment_keys,
    gate_decisions_key,
    keys_for_run_plan,
    plan_applies_key,
    plan_file_key,
    plan_key,
    related_run_keys,
    stack_changes_key,
    subject_key,
)
from infraledger.engine.merged_runs import MergedRun, load_runs
from infraledger.engine.review_decisions import ReviewDecision
from infraledger.engine.rulebook import build_rulebook, latest_rules
from infraledger.records.decisions import GateDecision
from infraledger.records.entries import Entry, of_kind
from infraledger.records.errors import quoted
from infraledger.records.fields import Record
from infraledger.records.ids import content_id, plan_id
from infraledger.records.runs import Phase, Run, Status
from ledger.accounts.errors import NotFoundError
from ledger.accounts.permissions import Permission
from ledger.accounts.principals import Principal
from ledger.accounts.scope import get_by_id_prefix, readable
from ledger.db.columns import storable
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.runs.models import RunRow

AFTER_EVERY_ENTRY = 2**62
_BATCH = 50  # plans whose entries are read together


@dataclass(frozen=True)
class GatePreview:
    id: str
    assessment: Assessment  # of an apply of this plan that began now
    plan_run: MergedRun | None
    gate: Entry[GateDecision] | None  # the gate's last decision on it

    @property
    def record(self) -> Run:
        return self.assessment.evidence.merged_record

    @property
    def made_at(self) -> datetime:
        """When the plan run began or, if none was recorded, when the gate last decided on it."""
        if self.plan_run:
            return self.plan_run.began_at
        assert self.gate
        return self.gate.received_at

    @property
    def has_failed(self) -> bool:
        """The run that was making it failed or was stopped, so there is nothing to apply."""
        return self.plan_run is not None and self.plan_run.record.status not in (Status.SUCCEEDED, Status.STARTED)

    @property
    def rejections(self) -> list[ReviewDecision]:
        return list(standing_rejections(self.assessment.case).values())


@dataclass(frozen=True)
class PlanDetails:
    preview: GatePreview
    applies: list[MergedRun]
    remarks: tuple[str, ...]


def preview_gate(store: DatabaseEntryStore, plan: str, now: datetime) -> GatePreview | None:
    """Uses the record sent to the gate, which is what the apply will send, or else the plan run's record."""
    gate = next(reversed(of_kind(GateDecision, store.find(gate_decisions_key(plan_key(plan))))), None)
    plan_run = next(reversed(load_runs(store, store.find(plan_key(plan)))), None)
    if gate:
        apply = prospective_run(gate.record.run, content_id("prospect", plan), now, AFTER_EVERY_ENTRY, gate.context)
        return GatePreview(plan, assess_as_gate(store, apply), plan_run, gate)
    return GatePreview(plan, assess_plan_run(store, plan_run, now), plan_run, None) if plan_run else None


def assess_plan_run(store: DatabaseEntryStore, plan_run: MergedRun, now: datetime) -> Assessment:
    """What the gate would say to an apply of this run's plan."""
    record, sender = plan_run.record, plan_run.effective_entry.context
    if record.plan_hash:  # its evidence is looked up by the hash, which keeps the original times
        record = replace(record, approvals=(), policy_results=(), waivers=(), cost=None)
    identity = content_id("prospect", plan_run.id)
    return assess_as_gate(store, prospective_run(record, identity, now, AFTER_EVERY_ENTRY, sender))


def preview_gates(plans: Sequence[str], now: datetime) -> Iterator[GatePreview]:
    for store, batch in prefetched_batches(plans):
        yield from filter(None, [preview_gate(store, plan, now) for plan in batch])


def prefetched_batches(plans: Sequence[str]) -> Iterator[tuple[DatabaseEntryStore, Sequence[str]]]:
    """Each batch comes with a store that has read its entries, in a few queries."""
    for start in range(0, len(plans), _BATCH):
        store, batch = DatabaseEntryStore(), plans[start : start + _BATCH]
        prefetch_for_plans(store, _plan_entries(store, batch))
        yield store, batch


def plan_records(reader: Principal, plans: Collection[str]) -> list[Run]:
    """A record of each plan, which gives its target and its hash."""
    reader.require(Permission.READ)
    records = map(_run_in, _plan_entries(DatabaseEntryStore(), plans))
    found = {plan_id(record.stack, record.environment, record.plan_hash or ""): record for record in records}
    for plan in plans:
        if plan not in found or not reader.reaches(found[plan].stack, found[plan].environment):
            raise NotFoundError(f"No plan has the id {quoted(plan)}.")
    return [found[plan] for plan in plans]


def plan_details(reader: Principal, identity: str, now: datetime) -> PlanDetails:
    """By the plan's id, or by that of a run that has the plan."""
    reader.require(Permission.READ)
    store, preview = DatabaseEntryStore(), None
    with suppress(ValueError):
        preview = preview_gate(store, str(uuid.UUID(identity)), now)
    preview = preview or _preview_for_run(store, reader, identity, now)
    if preview is None or not reader.reaches(preview.record.stack, preview.record.environment):
        raise NotFoundError(f"No plan has the id {quoted(identity)}, and no run with that id has a recorded plan.")
    applies = load_runs(store, store.find(plan_applies_key(preview.record, preview.record.plan_hash or "")))
    return PlanDetails(preview, applies, tuple(remarks_on(store, preview.assessment.case)))


def applied_since(preview: GatePreview) -> RunRow | None:
    """The target's latest successful apply of any other plan since this one was made."""
    stack, environment = storable(preview.record.stack), storable(preview.record.environment)
    applies = RunRow.objects.filter(stack=stack, environment=environment, phase=Phase.APPLY, status=Status.SUCCEEDED)
    others = applies.filter(began_at__gt=preview.made_at).exclude(plan_hash=preview.record.plan_hash)
    return others.only("id", "began_at").order_by("-began_at").first()


def _plan_entries(store: DatabaseEntryStore, plans: Collection[str]) -> Sequence[Entry[Record]]:
    return store.find(*(key for plan in plans for key in (plan_key(plan), gate_decisions_key(plan_key(plan)))))


def _run_in(entry: Entry[Record]) -> Run:
    record = entry.record.run if isinstance(entry.record, GateDecision) else entry.record
    assert isinstance(record, Run)  # nothing else is indexed under a plan's keys
    return record


def prefetch_for_plans(store: DatabaseEntryStore, entries: Sequence[Entry[Record]]) -> None:
    """Caches what assessing each plan reads, in its environment and in the one that it is promoted from."""
    rules = latest_rules(store)
    applies = [
        (replace(record, phase=Phase.APPLY, environment=environment), entry.subject)
        for entry, record in zip(entries, map(_run_in, entries), strict=True)
        for environment in filter(None, (record.environment, build_rulebook(rules, record).requirements.promote_from))
    ]
    store.prefetch(
        key for apply, run_id in applies for key in (*prefetch_keys(apply, run_id), stack_changes_key(apply.stack))
    )
    related = of_kind(Run, store.find(*{key for apply, _ in applies for key in _related_keys(apply)}))
    store.find(*{key for entry in related for key in (subject_key(entry.subject), *_related_keys(entry.record))})


def _related_keys(record: Run) -> Iterator[IndexKey]:
    """The keys of the runs and the decisions that judging a plan reads."""
    yield from (*related_run_keys(Phase.PLAN, record), *related_run_keys(Phase.APPLY, record), *approval_keys(record))
    yield from (*keys_for_run_plan(record), *attachment_keys(keys_for_run_plan(record)))
    if record.plan_hash:
        yield from (
            plan_applies_key(record, record.plan_hash),
            gate_decisions_key(plan_file_key(record, record.plan_hash)),
        )


def _preview_for_run(store: DatabaseEntryStore, reader: Principal, identity: str, now: datetime) -> GatePreview | None:
    try:
        [run] = store.runs(
            [str(get_by_id_prefix(readable(RunRow.objects.only("id"), reader), "id", identity, "run").id)]
        )
    except NotFoundError:
        return None
    record = run.record
    return (
        preview_gate(store, plan_id(record.stack, record.environment, record.plan_hash), now)
        if record.plan_hash
        else None
    )
