from ledger.integrity.check import check_integrity
from tests.support.records import change, commit, failure, plan, run

RULES = '[environments.dev]\n[environments.prod]\napprovals = 1\napprovers = ["bob"]\npromote_from = "dev"\n'


def test_a_pull_request_goes_from_planned_to_applied(team, ledger):
    ledger.rules(RULES)
    team.plan(environment="dev"), team.plan()
    assert team.states() == {"network dev": "planned", "network prod": "awaiting-approval"}
    team.tell("approved")
    assert team.states() == {"network dev": "planned", "network prod": "planned"}
    team.tell("merged")
    assert team.states() == {"network dev": "waiting", "network prod": "waiting"}
    assert all(target["unapplied_since"] for target in team.rollout()["targets"])
    team.merge()
    team.apply(environment="dev")
    assert team.states() == {"network dev": "applied", "network prod": "waiting"}
    team.apply()
    found = team.rollout()
    assert (found["state"], found["status"], found["title"]) == ("applied", "merged", "Change 7")
    assert team.reader.get(f"/rollouts/{found['id']}").json() == found
    assert check_integrity().runs == 4


def test_a_failed_policy_blocks_until_it_is_waived_on_that_stack(team, ledger, clock):
    ledger.rules("[environments.prod]\n")
    team.plan(stack="app", policy_results=[failure()]), team.plan(stack="dns", policy_results=[failure()])
    team.plan(stack="web")
    assert team.states() == {"app prod": "blocked", "dns prod": "blocked", "web prod": "planned"}
    waiver = {"policy": "no-public-ip", "environment": "prod", "stack": "dns", "reason": "For now"}
    team.reader.make("/waivers", waiver | {"expires_at": clock.at(days=1)})
    assert team.states() == {"app prod": "blocked", "dns prod": "planned", "web prod": "planned"}


def test_stacks_that_differ_only_in_their_rules_or_approvals_are_judged_apart(team, ledger):
    ledger.rules('[environments.prod]\napprovals = 1\n[environments.prod.stacks."sandbox*"]\napprovals = 0\n')
    for stack in ("app", "dns", "web", "sandbox"):
        team.plan(stack=stack, plan=plan(stack))
    for stack, decision in (("dns", "approved"), ("web", "rejected")):
        decided = {"stack": stack, "environment": "prod", "plan_hash": plan(stack)["hash"], "decision": decision}
        team.reader.make("/approvals", decided)
    assert list(team.states().values()) == ["awaiting-approval", "planned", "planned", "blocked"]


def test_promotion_blocks_only_while_the_gate_is_refusing(team, ledger):
    ledger.rules(RULES.replace("approvals = 1", ""))
    team.merge()
    for stack in ("app", "dns"):
        team.apply(6, stack=stack, environment="dev")
        team.plan(stack=stack, plan=plan())
    assert team.states() == {"app prod": "waiting", "dns prod": "waiting"}
    assert not any(team.gate(stack=stack, plan=plan())["allowed"] for stack in ("app", "dns"))
    assert [(one["state"], one["note"]) for one in team.rollout()["targets"]] == [("blocked", "promotion-skipped")] * 2
    team.apply(stack="dns", environment="dev")
    assert team.states() == {"app prod": "blocked", "dns dev": "applied", "dns prod": "waiting"}


def test_a_merge_awaits_approval_only_once_the_gate_or_the_forge_shows_that_it_has_none(team, ledger):
    ledger.rules(RULES)
    for number in (7, 8):
        team.merge(number), team.plan(number, plan=plan(str(number)))
        assert team.state(number) == "waiting: no review reported yet"
    team.gate(7, plan=plan("7")), team.tell("merged", 8)
    assert (team.state(7), team.state(8)) == ("awaiting-approval", "awaiting-approval")


def test_a_plan_with_no_hash_is_judged_too(team, ledger):
    ledger.rules("[environments.prod]\napprovals = 1\n")
    team.plan(plan={"changes": [change()]})
    assert team.state() == "awaiting-approval"


def test_a_new_plan_replaces_a_failed_one_but_a_cancelled_one_replaces_nothing(team):
    team.plan(status="failed")
    assert team.state() == "failed: its plan failed"
    team.plan(head="fixed", changes=[])
    team.plan(head="fixed", status="cancelled", plan=None)
    assert team.state() == "planned: no changes"


def test_a_stack_that_a_later_push_dropped_does_not_wait_for_ever(team):
    team.plan(stack="app"), team.plan(stack="app", environment="dev"), team.plan(stack="dns")
    team.plan(stack="app", environment="dev", head="second")
    team.tell("merged", head="second")
    assert team.states() == {"app dev": "waiting", "app prod": "waiting", "dns prod": "planned"}


def test_a_push_after_an_apply_from_the_branch_is_not_applied(team):
    team.plan(), team.apply()
    team.plan()
    assert team.state() == "applied"
    team.plan(head="second")
    assert team.state() == "planned"
    team.plan(head="third", changes=[])
    assert team.state() == "applied"


def test_an_old_plan_that_is_run_again_after_the_apply_changes_nothing(team):
    old = team.code(7, "first")
    team.plan(head="first"), team.plan(), team.merge(), team.apply()
    team.plan(**old)
    assert team.state() == "applied"


def test_a_failed_apply_stays_failed_until_a_retry(team):
    team.merge()
    team.apply(status="failed"), team.plan()
    assert team.state() == "failed"
    team.apply(key="retry", status="started")
    assert team.state() == "waiting: applying"
    team.apply(key="retry")
    assert team.state() == "applied"


def test_an_apply_that_could_not_start_is_blocked(team):
    team.apply(status="blocked")
    assert team.state() == "blocked: its apply could not start"


def test_an_empty_plan_has_nothing_to_wait_for(team):
    team.plan(changes=[])
    team.tell("merged")
    [target] = team.rollout()["targets"]
    assert (target["state"], target["has_changes"], target["unapplied_since"]) == ("applied", False, None)


def test_an_apply_of_some_resources_leaves_the_rest_waiting(team):
    team.merge()
    team.plan(), team.apply(tool={"name": "opentofu", "arguments": ["apply", "-target=aws_subnet.app"]})
    assert team.state() == "waiting: applied in part"


def test_an_apply_belongs_to_every_pull_request_and_direct_commit_that_it_carries(team):
    team.apply(1, pull_requests=[], commit=commit("base"), ref="main")
    team.plan(7), team.plan(8), team.plan(9), team.merge(7), team.merge(8)
    commits = [
        {"id": commit("merge 8"), "parents": [commit("pushed")], "pull_requests": [8]},
        {"id": commit("pushed"), "parents": [commit("merge 7")], "subject": "Quick fix"},
        {"id": commit("merge 7"), "parents": [commit("base")], "pull_requests": [7]},
    ]
    history = {"commits": commits, "pull_requests": [team.pull_request(7), team.pull_request(8)]}
    team.plan(8, history=history)
    assert [team.state(number) for number in (7, 8, 9)] == ["waiting", "waiting", "planned"]
    team.apply(8, history=history)
    states = {found["title"]: found["state"] for found in team.rollouts()}
    assert states == dict.fromkeys([None, "Change 7", "Change 8", "Quick fix"], "applied") | {"Change 9": "planned"}


def test_a_carried_commit_does_not_take_the_ticket_of_a_later_one(team):
    commits = [
        {"id": commit("second"), "parents": [commit("first")], "subject": "OPS-2 Second"},
        {"id": commit("first"), "subject": "First"},
    ]
    team.apply(pull_requests=[], commit=commit("second"), ref="main", history={"commits": commits})
    assert {found["title"]: found["ticket"] for found in team.rollouts()} == {"OPS-2 Second": "OPS-2", "First": None}


def test_newer_code_applies_an_earlier_merge_but_older_code_does_not(team):
    team.merge(6), team.merge(7), team.plan(7), team.merge(8)
    team.apply(6)
    assert team.state() == "waiting"
    team.apply(9)  # from its branch, which may not have the merge
    team.apply(8, status="failed")
    assert team.state() == "waiting"
    team.apply(8)
    assert team.state() == "applied: with a later change"


def test_an_older_commit_that_reaches_prod_late_does_not_apply_a_newer_one(team):
    old, new = ({"pull_requests": [], "commit": commit(name), "ref": "main", "intent": name} for name in ("old", "new"))
    team.apply(environment="dev", **old), team.apply(environment="dev", **new), team.plan(**new)
    team.apply(**old)
    assert {found["title"]: found["state"] for found in team.rollouts()} == {"old": "applied", "new": "waiting"}


def test_a_run_on_the_default_branch_shows_the_merge_unless_the_pull_request_started_it(team):
    team.plan(commit=commit("trial"), ref="main", pipeline={"trigger": "pull-request"})
    assert team.state() == "planned"
    team.plan(commit=commit("merge"), ref="main")
    assert team.state() == "waiting"


def test_a_clean_drift_check_settles_a_merge_only_if_it_is_of_that_code(team):
    team.merge(6), team.merge(7), team.plan(7)
    team.ci.make("/runs", team.document("drift", 6, changes=[]))
    team.ci.make("/runs", team.document("drift", changes=[], pull_requests=[], ref="main"))
    assert team.state() == "waiting"
    team.ci.make("/runs", team.document("drift", changes=[]))
    assert (team.state(), len(team.rollouts())) == ("applied: nothing was left to change", 1)


def test_a_direct_commit_waits_only_on_the_default_branch(team):
    team.plan(pull_requests=[], commit=commit("on a branch"), ref="feature", intent="Try it")
    team.plan(pull_requests=[], commit=commit("on main"), ref="refs/heads/main", intent="Ship it")
    team.ci.make("/runs", run())
    found = [(found["title"], found["commit"], found["state"]) for found in team.rollouts()]
    assert found == [("Ship it", commit("on main"), "waiting"), ("Try it", commit("on a branch"), "planned")]


def test_a_closed_pull_request_awaits_nothing_until_it_is_reopened(team, ledger):
    ledger.rules(RULES)
    bob = ledger.person("bob", "operator")
    team.plan()
    team.tell("closed")
    assert (team.rollout()["status"], team.state()) == ("closed", "planned: closed")
    assert bob.get("/approvals/awaiting").json()["results"] == []
    team.tell("reopened")
    assert len(bob.get("/approvals/awaiting").json()["results"]) == 1
    assert (team.rollout()["status"], team.state()) == ("open", "awaiting-approval")


def test_a_rollback_counts_once_it_has_succeeded_and_until_the_change_is_applied_again(team):
    team.merge()
    applied = team.apply()
    team.apply(rollback_of=applied["id"], status="failed")
    assert team.state() == "applied"
    team.apply(rollback_of=applied["id"])
    assert team.state() == "rolled-back"
    team.apply()
    assert team.state() == "applied"


def test_a_revert_rolls_back_only_its_own_pull_request_and_where_it_never_arrived_too(team):
    team.merge(7), team.merge(8), team.plan(7), team.merge(9)
    team.apply(8, environment="dev", pull_requests=[team.pull_request(7), team.pull_request(8)])
    revert = [team.pull_request(9) | {"description": "Reverts acme/infra#7"}]
    team.apply(9, environment="dev", pull_requests=revert), team.plan(9, pull_requests=revert, changes=[])
    assert team.states(7) == {"network dev": "rolled-back", "network prod": "rolled-back"}
    assert (team.states(8), team.rollout(9)["state"]) == ({"network dev": "applied"}, "applied")


def test_a_plan_that_named_only_its_commit_is_applied_although_the_forge_names_a_pull_request(team):
    team.tell("merged")
    code = {"pull_requests": [], "commit": commit("merge 7"), "ref": "main"}
    team.plan(**code), team.apply(**code)
    assert {found["pull_request"]: found["state"] for found in team.rollouts()} == {7: "applied", None: "applied"}


def test_a_renamed_stack_is_one_target_and_a_retired_one_does_not_wait(team):
    team.merge(6), team.merge(7)
    team.plan(6, stack="old"), team.plan(stack="old"), team.plan(stack="gone")
    team.reader.make("/stacks/rename", {"stack": "old", "to": "new", "reason": "Clearer"})
    team.reader.make("/stacks/retire", {"stack": "gone", "reason": "Deleted"})
    assert team.states() == {"gone prod": "planned", "new prod": "waiting"}
    team.apply(stack="new")
    assert (team.states()["new prod"], team.states(6)) == ("applied", {"new prod": "applied"})


def test_a_scoped_token_sees_only_its_targets_in_their_true_state(team, ledger):
    prod = ledger.person("pat", "viewer", environment="prod")
    team.plan(), team.merge(), team.apply(environment="dev", intent="Only for dev")
    team.plan(8, environment="dev")
    [found] = team.rollouts(prod)
    assert (team.states(reader=prod), found["intent"]) == ({"network prod": "waiting"}, "Change 7")
    assert prod.get(f"/rollouts/{team.rollout(8)['id']}").status_code == 404


def test_pages_list_each_matching_rollout_once_by_its_newest_run(team):
    for number in (1, 2, 3, 1, 4, 2, 5):
        team.plan(number, environment="dev" if number == 4 else "prod")
    team.plan(5, repository="github.example/acme/apps", environment="dev")
    team.plan(3, environment="dev")
    listed, url = [], "/api/v1/rollouts?limit=2&q=env:prod"
    while url:
        page = team.reader.client.get(url).json()
        listed.append([(found["pull_request"], len(found["targets"])) for found in page["results"]])
        url = page["next"]
    assert listed == [[(5, 1), (2, 1)], [(1, 1), (3, 2)]]
    assert team.reader.get("/rollouts", q="colour:red").status_code == 400
    assert team.reader.get("/rollouts", cursor="x").status_code == 400


def test_only_the_stack_whose_resource_types_call_for_a_full_review_awaits_one(team, ledger):
    ledger.rules('[environments.prod]\napprovals = 0\n[environments.prod.full_review]\ntouches = ["aws_iam_*"]\n')
    for stack, address in (("app", "aws_instance.a"), ("iam", "aws_iam_role.a"), ("web", "aws_instance.b")):
        team.plan(stack=stack, changes=[change(address)])
    assert list(team.states().values()) == ["planned", "awaiting-approval", "planned"]


def test_refusals_alone_are_listed_and_each_is_approved_apart(team, ledger):
    ledger.rules("[environments.prod]\napprovals = 1\n")
    team.plan(5), team.gate(6), team.merge()
    for stack in ("app", "dns"):
        team.gate(stack=stack, plan=plan(stack))
    team.plan(8), team.gate(5)
    team.reader.make("/approvals", {"stack": "dns", "environment": "prod", "plan_hash": plan("dns")["hash"]})
    assert team.states() == {"app prod": "awaiting-approval", "dns prod": "waiting"}

    listed, url = [], "/api/v1/rollouts?limit=1"
    while url:
        page = team.reader.client.get(url).json()
        listed, url = listed + [found["pull_request"] for found in page["results"]], page["next"]
    assert listed == [8, 7, 6, 5]
    assert [found["pull_request"] for found in team.rollouts(q="stack:app")] == [7]
    assert team.rollouts(q="actor:nobody") == team.rollouts(ledger.person("dev", "viewer", environment="dev")) == []


def test_a_merge_that_is_reverted_before_any_apply_is_rolled_back_unless_the_revert_is_too(team):
    team.merge(7), team.plan(7), team.plan(7, stack="dns"), team.merge(8)
    revert = team.pull_request(8) | {"description": "Reverts acme/infra#7"}
    team.plan(8, pull_requests=[revert], changes=[])
    team.merge(9)
    team.apply(9, stack="dns", pull_requests=[revert, team.pull_request(9) | {"description": "Reverts acme/infra#8"}])
    assert team.states(7) == {"dns prod": "applied", "network prod": "rolled-back"}


def test_a_pull_request_that_reverts_one_of_its_own_commits_is_applied(team):
    team.merge()
    commits = [
        {"id": commit("merge 7"), "parents": [commit("tried")], "reverts": [commit("tried")], "pull_requests": [7]},
        {"id": commit("tried"), "pull_requests": [7]},
    ]
    team.apply(history={"commits": commits, "pull_requests": [team.pull_request(7)]})
    assert team.state() == "applied"


def test_a_run_names_its_rollout(team):
    [named] = team.reader.get(f"/runs/{team.plan()['id']}").json()["rollouts"]
    assert named == {field: team.rollout()[field] for field in ("id", "pull_request", "url")}
