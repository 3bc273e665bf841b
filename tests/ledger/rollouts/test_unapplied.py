from infraledger.controls.assessment import assess
from infraledger.records.entries import of_kind
from infraledger.records.forges import ForgePullRequest
from infraledger.reports.rollout_runs import pull_request_status, rollout_runs_of
from infraledger.reports.rollout_states import unapplied_changes
from ledger.log.entries import entries_at
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.runs.models import RunRow


def named(viewer, path="/stacks"):
    shown = viewer.open(path)
    return shown.rows("unapplied") if 'id="unapplied"' in shown.html else []


def test_the_stacks_pages_name_a_merged_change_until_it_is_applied(team, viewer):
    team.plan(), team.plan(environment="dev"), team.plan(stack="dns", changes=[]), team.plan(8)
    assert named(viewer) == []
    team.merge(), team.apply(environment="dev")
    assert named(viewer) == ["Change 7 #7 network in prod 3 days ago"]
    assert named(viewer, "/stacks/network") == ["Change 7 #7 prod 3 days ago"]
    assert named(viewer, "/stacks/dns") == []
    [row] = viewer.open("/stacks", show="unapplied").rows("targets")
    assert "#7 not applied merged 3 days ago" in row
    applied = team.apply()
    assert named(viewer) == []
    assert viewer.open_run(applied).links("Rollout of #7") == [f"/rollouts/{team.rollout()['id']}"]


def test_a_merge_is_found_although_another_change_was_applied_since_its_plan(team, viewer):
    team.plan(7), team.plan(8), team.merge(8), team.apply(8)
    team.tell("merged", 7)
    assert named(viewer) == ["Change 7 #7 network in prod 3 days ago"]

    store = DatabaseEntryStore()
    runs = store.runs(map(str, RunRow.objects.values_list("id", flat=True)))
    statuses = map(pull_request_status, of_kind(ForgePullRequest, store.read(entries_at(range(50)))))
    rows = [row for run in runs for row in rollout_runs_of(assess(store, run).case)]
    assert [progress.run.number for _, progress in unapplied_changes(rows, statuses, {})] == [7]


def test_a_renamed_stack_keeps_what_it_waits_for(team, viewer):
    team.merge(), team.plan(stack="old")
    team.reader.make("/stacks/rename", {"stack": "old", "to": "new", "reason": "Clearer"})
    team.plan(8, stack="new")
    assert named(viewer, "/stacks/new") == ["Change 7 #7 prod 3 days ago"]
