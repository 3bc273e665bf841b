"""Recording runs, importing earlier ones, and adding attachments and notes to them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from django.db.models import QuerySet

from infraledger.controls.assessment import Assessment, judge, may_have_verdict
from infraledger.controls.plan_review import values_not_compared
from infraledger.controls.run_health import proof_contradicted
from infraledger.engine.cases import prefetch_keys
from infraledger.engine.entry_store import Window
from infraledger.engine.index_keys import IndexKey, commit_key, plan_applies_key, plan_match_keys, subject_key
from infraledger.engine.merged_runs import LOOK_BACK_LIMIT, MergedRun, gate_keys, load_run
from infraledger.engine.message_formatting import format_utc
from infraledger.engine.rulebook import Rulebook, rulebook_for_run
from infraledger.records.entries import Entry, EntrySource, of_kind
from infraledger.records.errors import FieldError, RecordError
from infraledger.records.ids import attachment_id, imported_run_id, run_id
from infraledger.records.notes import CorrectableField, Note
from infraledger.records.runs import Attachment, Phase, Run, Status
from infraledger.reports.notes import notes_of, rollback_of
from ledger.accounts.errors import NotFoundError
from ledger.accounts.permissions import Permission
from ledger.accounts.principals import Principal
from ledger.accounts.scope import get_by_id_prefix, readable
from ledger.append import (
    AppendContext,
    AppendedEntry,
    AppendRequest,
    Draft,
    append,
    append_and_read_back,
    append_under_lock,
)
from ledger.log.errors import OUTAGE_ERRORS
from ledger.projections.cursor import await_projections
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.runs.digest_keying import KeyedRuns, keyed_attachment, keyed_runs
from ledger.runs.models import RunRow
from ledger.stacks.actions import state_claim_drafts

_MEMORY_WAIT_SECONDS = 1
_IMPORT_DIFFERS = "This was imported before with other details, and those stand. To correct it, add a note."


@dataclass(frozen=True)
class RecordRunResult:
    placed: AppendedEntry
    run: MergedRun
    rules: Rulebook  # those in force when it began
    judged: Assessment | None  # None for a run that can have no verdict, such as a plan
    affects_memories: bool


def authorize_record(by: Principal, record: Run | Attachment) -> None:
    by.require(Permission.RECORD)
    sender = by if _is_only_of_a_plan(record) else by.with_apply_scopes()
    sender.require_scope(record.stack, record.environment)


def record_runs(by: Principal, runs: Sequence[Run], *, is_small: bool = False) -> list[RecordRunResult]:
    """All in one transaction, and under one checkpoint. A small request shares those with others."""
    for run in runs:
        authorize_record(by, run)
    if not runs:
        return []
    keyed = KeyedRuns(runs)
    keys = [*keyed.index_keys, *(key for run in keyed.expected for key in _keys_to_record(run))]

    def make_drafts(store: DatabaseEntryStore) -> list[Draft]:
        drafts = [
            Draft(by, run, run_id(run), run.stack, run.environment, str(run.phase), run.stated_time, deduplicate=True)
            for run in keyed.for_log(store)
        ]
        return [*drafts, *state_claim_drafts(store, drafts)]

    def read_back(store: DatabaseEntryStore, appended: list[AppendedEntry]) -> list[RecordRunResult]:
        return [_result_of(store, placed) for placed in appended[: len(runs)]]

    results = append_and_read_back(AppendRequest(make_drafts, read_back, keys), share_commit=is_small)
    if any(result.affects_memories for result in results):
        await_memories()
    return results


def await_memories() -> None:
    """A plan does not wait for the projections, so the rare request that adds something for it to recall does."""
    with suppress(*OUTAGE_ERRORS):
        await_projections(_MEMORY_WAIT_SECONDS)


def _result_of(store: DatabaseEntryStore, placed: AppendedEntry) -> RecordRunResult:
    run = load_run(store, placed.entry.subject)
    assert run  # it has just been appended
    judged = judge(store, run) if may_have_verdict(run) else None
    rules = judged.case.rules if judged else rulebook_for_run(store, run)
    warnings = tuple(_warnings(store, placed, run, judged))
    placed = replace(placed, warnings=warnings) if warnings else placed
    return RecordRunResult(placed, run, rules, judged, _affects_memories(store, run, judged))


def _keys_to_record(run: Run) -> list[IndexKey]:
    """The keys that recording it and answering with its verdict will look up."""
    identity = run_id(run)
    is_judged = run.phase in (Phase.APPLY, Phase.STATE) and run.status not in (Status.STARTED, Status.BLOCKED)
    return [subject_key(identity), *gate_keys(run), *(prefetch_keys(run, identity) if is_judged else ())]


def _affects_memories(store: DatabaseEntryStore, run: MergedRun, judged: Assessment | None) -> bool:
    """It found drift, is a rollback by its record, its plan, a correction or a git revert, or moved a resource."""
    record = run.record
    if record.phase is Phase.DRIFT:
        return bool(record.plan and record.plan.differences)
    if record.phase is Phase.STATE or judged is None:
        return record.phase is Phase.STATE and run.ran
    changes = (judged.evidence.plan and judged.evidence.plan.changes) or ()
    return any(change.previous_address for change in changes) or bool(rollback_of(judged.case, notes_of(store, run.id)))


def record_attachment(by: Principal, attachment: Attachment) -> AppendedEntry:
    authorize_record(by, attachment)
    attachment = keyed_attachment(attachment)
    appended = append(
        [Draft(by, attachment, attachment_id(attachment), attachment.stack, attachment.environment, deduplicate=True)]
    )
    keys = list(plan_match_keys(attachment, attachment.plan_hash, attachment.changes_hash, attachment.commit))
    if attachment.plan_hash:
        keys.append(plan_applies_key(attachment, attachment.plan_hash))
    store = DatabaseEntryStore()
    if store.find(*keys, window=Window(limit=1)) or _matches_an_apply(store, attachment):
        return appended.entries[0]
    warning = f"No plan of {attachment.stack} in {attachment.environment} matches yet."
    return replace(appended.entries[0], warnings=(f"{warning} This was kept, and counts when one arrives.",))


def _matches_an_apply(store: DatabaseEntryStore, attachment: Attachment) -> bool:
    if not (attachment.changes_hash and attachment.commit):
        return False
    at_commit = store.find(commit_key(Phase.APPLY, attachment, attachment.commit), window=Window(limit=LOOK_BACK_LIMIT))
    plans = (entry.record.plan for entry in of_kind(Run, at_commit))
    return any(plan and plan.changes_hash == attachment.changes_hash for plan in plans)


def _is_only_of_a_plan(record: Run | Attachment) -> bool:
    return isinstance(record, Attachment) or (
        record.phase is Phase.PLAN and not (record.approvals or record.break_glass)
    )


def _warnings(
    store: DatabaseEntryStore, result: AppendedEntry, run: MergedRun, judged: Assessment | None
) -> Iterator[str]:
    earlier = [entry for entry in run.entries if entry.index < result.entry.index]
    record = result.entry.record
    assert isinstance(record, Run)
    if record.status is not Status.STARTED and any(entry.record.status is not Status.STARTED for entry in earlier):
        stands = (
            "this one"
            if run.effective_entry.index == result.entry.index
            else f"the one in entry {run.effective_entry.index}"
        )
        yield f"This run already had a different ending. Both are kept, and {stands} stands."
    # A script that began as a plan ends as an apply if it turns out to have applied.
    others = [
        entry for entry in earlier if record.phase is not Phase.APPLY or entry.record.status is not Status.STARTED
    ]
    if any(entry.record.phase is not record.phase for entry in others):
        yield "This key was used before for another phase. A plan and its apply are two runs, and need two keys."
    if judged and judged.verdict:
        yield from values_not_compared(judged.case)
    if result.entry.context.proven:
        yield from (finding.message for finding in proof_contradicted(store, run))


def import_runs(by: Principal, runs: Sequence[Run]) -> list[AppendedEntry]:
    """Atomic. A run that the ledger already has, imported or recorded, adds nothing."""
    by.require(Permission.IMPORT)
    for run in runs:
        by.require_scope(run.stack, run.environment)
    sender, runs = replace(by, source=EntrySource.IMPORTED), keyed_runs(runs)
    drafts = [
        Draft(
            sender,
            run,
            imported_run_id(run),
            run.stack,
            run.environment,
            str(run.phase),
            run.stated_time,
            deduplicate=True,
        )
        for run in runs
    ]

    as_stored: list[Run] = []

    def decide(context: AppendContext) -> Sequence[Draft]:
        as_stored[:] = map(context.masks.record, runs)
        _validate_imports(runs, drafts, context)
        # A CSV exported from this ledger has each run's id, which is imported as its key.
        ids = [*(draft.subject for draft in drafts), *(run.key for run in runs if run.key)]
        known = {entry.subject: entry for entry in of_kind(Run, context.store.find(*map(subject_key, ids)))}
        for run, draft in zip(runs, drafts, strict=True):
            same = known.get(run.key or "")
            draft.duplicate_of = same if same and _is_of_target(same, run) else known.get(draft.subject)
        return drafts

    result = append_under_lock(decide).entries if drafts else []
    if any(run.rollback_of for run in runs):
        await_memories()
    return [_with_warning(*parts) for parts in zip(result, drafts, as_stored, strict=True)]


def _validate_imports(runs: Sequence[Run], drafts: Sequence[Draft], context: AppendContext) -> None:
    errors, firsts = [], dict[str, Run]()
    for at, (run, draft) in enumerate(zip(runs, drafts, strict=True)):
        if run.stated_time is None or run.stated_time > context.now:
            errors.append(FieldError(f"/{at}/started_at", "An imported run needs a time in the past."))
        if firsts.setdefault(draft.subject, run) != run:
            errors.append(FieldError(f"/{at}/key", "Another run of this request has the same key."))
    if errors:
        raise RecordError(errors)


def _is_of_target(entry: Entry[Run], run: Run) -> bool:
    return (entry.record.stack, entry.record.environment) == (run.stack, run.environment)


def _with_warning(result: AppendedEntry, draft: Draft, run: Run) -> AppendedEntry:
    differs = result.entry.subject == draft.subject and result.entry.record != run
    return replace(result, warnings=(_IMPORT_DIFFERS,)) if differs else result


def add_note(by: Principal, run_id: str, note: Note) -> AppendedEntry:
    by.require(Permission.DECIDE)
    runs = readable(RunRow.objects.only("id", "stack", "environment", "began_at"), by)
    run = get_by_id_prefix(runs, "id", run_id, "run")
    if note.corrects is CorrectableField.ROLLBACK_OF:
        note = replace(note, text=_resolve_rolled_back_run(run, runs, note.text))
    [appended] = append([Draft(by, note, str(run.id), run.stack, run.environment)]).entries
    if note.corrects:
        await_memories()
    return appended


def _resolve_rolled_back_run(rollback: RunRow, runs: QuerySet[RunRow], text: str) -> str:
    """The full id of the run that `text` names."""
    try:
        undone = get_by_id_prefix(runs, "id", text, "run")
    except NotFoundError as missing:
        raise _text_error(str(missing)) from None
    if undone.id == rollback.id:
        raise _text_error("A run cannot roll itself back.")
    if undone.began_at > rollback.began_at:
        raise _text_error(
            f"That run began at {format_utc(undone.began_at)}, after this one. Put the correction on the rollback."
        )
    return str(undone.id)


def _text_error(sentence: str) -> RecordError:
    return RecordError([FieldError("/text", sentence)])
