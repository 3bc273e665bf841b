from datetime import UTC, datetime

from infraledger.records.expected_targets import ExpectedTarget, ExpectedTargets
from tests.support.bundles import SignedHistory, verified
from tests.support.memory_ledger import REPOSITORY, edit, planned, pull
from tests.support.records import commit

NEXT_DAY = datetime(2026, 3, 3, tzinfo=UTC)
SILENT, UNAPPLIED = "Expected targets that did not report", "Merged changes that were not applied"


def rows_of(history, title, query="", **parameters):
    with history.audit(query, **parameters) as audit:
        return next((list(section.rows) for section in audit.cover.sections if section.title == title), None)


def expect(history, *stacks, **fields):
    targets = tuple(ExpectedTarget(stack, "prod") for stack in stacks)
    history.add(ExpectedTargets(REPOSITORY, targets, **fields), fields.get("commit", "default branch"))


def run(history, phase, stack, number=7, head="head", merged_at=None, **fields):
    request = pull(number, head_commit=commit(head), title="Resize", merged_at=merged_at)
    plan = planned(edit(), file=f"{stack} {history.now}")
    history.apply(phase=phase, stack=stack, commit=commit(head), pull_requests=[request], plan=plan, **fields)


def test_cover_names_the_silent_targets_in_its_scope():
    history = SignedHistory()
    assert rows_of(history, SILENT) is None
    history.apply(stack="quiet")
    expect(history, "removed")
    history.wait("2d")
    expect(history, "busy", "never", "quiet", "skipped", "retired", "waiting")
    history.retire(stack="retired")
    for stack in ("skipped", "waiting"):
        history.apply(stack=stack)
    expect(history, "busy", "skipped", commit=commit("merge"))
    history.wait("2h")
    expect(history, "waiting", commit=commit("just now"))
    history.apply(stack="busy")
    assert [(stack, why[:20]) for stack, _, why in rows_of(history, SILENT, since=NEXT_DAY)] == [
        ("never", "It has never reporte"),
        ("quiet", "Its last run was at "),
        ("skipped", "No run after commit "),
    ]
    assert [row[0] for row in rows_of(history, SILENT, "stack:never")] == ["never"]
    assert verified(history.bundle()).failures == []


def test_cover_names_what_was_merged_and_not_applied():
    history = SignedHistory()
    run(history, "plan", "dropped", head="first push")
    for stack in ("applied", "failed", "forgotten", "later", "retired"):
        run(history, "plan", stack)
    run(history, "plan", "open", number=9, head="open")
    assert rows_of(history, UNAPPLIED) is None
    merged_at = history.now
    run(history, "apply", "applied", merged_at=merged_at)
    run(history, "apply", "failed", merged_at=merged_at, status="failed")
    history.retire(stack="retired")
    history.wait("2d")
    run(history, "apply", "later", number=8, head="next", merged_at=history.now)
    assert rows_of(history, UNAPPLIED) == [
        (f"{REPOSITORY} #7 Resize", "failed in prod", merged_at, "Failed"),
        (f"{REPOSITORY} #7 Resize", "forgotten in prod", merged_at, "None"),
    ]
    assert len(rows_of(history, UNAPPLIED, until=NEXT_DAY)) == 3
    bundle = history.bundle()
    assert (b"forgotten in prod" in bundle["cover.txt"], verified(bundle).failures) == (True, [])


def test_change_applied_before_the_period_is_not_named_when_its_commit_is_planned_again():
    history = SignedHistory()
    merged_at = history.now
    run(history, "apply", "network", merged_at=merged_at)
    history.wait("2d")
    run(history, "plan", "network", merged_at=merged_at)
    assert rows_of(history, UNAPPLIED, since=NEXT_DAY) is None
