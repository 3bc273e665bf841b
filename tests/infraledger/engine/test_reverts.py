"""Real git and the client's own listing of commits, judged in memory."""

from datetime import timedelta

import pytest

from infraledger.ci.checkout import Checkout
from infraledger.ci.commits_and_reviews import HistoryBuilder, ProvenanceFinder
from infraledger.ci.forges.cache import CachedForge
from infraledger.ci.forges.pull_request_lookup import detect_forge
from infraledger.ci.history.repository import ScratchRepository
from infraledger.engine.base_commits import find_base
from infraledger.engine.index_keys import Target
from infraledger.records.history import HistoryResponse, Sources
from infraledger.records.parser import dump
from infraledger.records.runs import Phase, Run, Status
from infraledger.reports.history import history_row
from tests.support.forge import GitHub
from tests.support.git_repository import git
from tests.support.memory_ledger import MemoryLedger, edit, planned
from tests.support.records import commit

REPOSITORY = "github.example/acme/infra"
SIZE, ZONE = "app/size.tf", "app/zone.tf"


class Deployments:
    def __init__(self, forge, folder):
        self.forge, self.folder, self.ledger = forge, folder, MemoryLedger()
        forge.push("alice", {SIZE: "1", ZONE: "a"})
        self.apply()

    def apply(self, status="succeeded", *, has_token=True):
        tip = self.forge.git.tip()
        checkout = Checkout(self.forge.git.check_out(tip, self.folder / "job"))
        bounds = HistoryResponse(timedelta(days=30), find_base(self.ledger.store, Target("network", "prod")).commit)
        listing = HistoryBuilder(ScratchRepository(checkout, {}), Sources(paths=("app",)), tip, bounds)
        run = Run("network", "prod", Phase.APPLY, Status.STARTED, repository=REPOSITORY, commit=tip, ref="main")
        variables = self.forge.on_push([tip])
        forge = CachedForge(detect_forge(variables)) if has_token else None
        found = ProvenanceFinder(run, variables, forge, listing).find()
        assert not found.error
        code = {"history": dump(found.history), "pull_requests": list(map(dump, found.pull_requests))}
        plan = planned(edit(value=tip), file=f"{tip} {status}")
        return self.ledger.apply(repository=REPOSITORY, commit=tip, ref="main", status=status, plan=plan, **code)

    def git_revert(self, reverted):
        """As git itself words it."""
        work = self.forge.git.check_out(self.forge.git.tip(), self.folder / "laptop", depth=None)
        git(work, "-c", "user.name=Bob", "-c", "user.email=bob@acme.example", "revert", "--no-edit", reverted)
        git(work, "push", "-q", "origin", "HEAD:refs/heads/main")
        return self.forge.git.tip()


@pytest.fixture
def prod(tmp_path):
    with GitHub(tmp_path) as forge:
        yield Deployments(forge, tmp_path)


def undone(run):
    reverted = run.assessment.case.reverted
    return reverted and reverted.run.id


def test_git_revert_and_its_revert_each_roll_back_the_apply_before(prod):
    [bad] = prod.forge.push("alice", {SIZE: "2"})
    first = prod.apply(has_token=False)
    prod.forge.push("alice", {ZONE: "b"})
    between = prod.apply(has_token=False)
    revert = prod.git_revert(bad)
    rollback = prod.apply(has_token=False)
    prod.git_revert(revert)
    again = prod.apply(has_token=False)
    assert list(map(undone, (first, between, rollback, again))) == [None, None, first.id, rollback.id]
    assert "rollback" in history_row(rollback.assessment).flags


@pytest.mark.parametrize("how", ["squash", "merge", "rebase"])
def test_revert_button_names_only_its_own_pull_request(prod, how):
    prod.forge.propose("alice", {ZONE: "b"}).merge(how)
    prod.forge.propose("alice", {SIZE: "2"}, title="Resize").merge(how)
    both = prod.apply()
    prod.forge.propose("bob", {SIZE: "1"}, title='Revert "Resize"', description="Reverts acme/infra#2").merge(how)
    reverted = prod.apply().assessment.case.reverted
    assert (reverted.run.id, reverted.changes) == (both.id, (2,))


def test_commits_inside_merges_are_found_at_both_ends(prod):
    pull = prod.forge.propose("alice", {SIZE: "2"})
    inner = pull.head
    pull.push("alice", {ZONE: "b"})
    pull.merge("merge")
    first = prod.apply()
    fix = prod.forge.propose("bob", {"README.md": "Why"})
    fix.push("bob", {SIZE: "1"}, message=f"Go back\n\nThis reverts commit {inner}.")
    fix.merge("merge")
    assert undone(prod.apply()) == first.id


def test_squashed_revert_is_found_by_its_subject_without_the_forge(prod):
    prod.forge.propose("alice", {SIZE: "2"}, title="Resize").merge()
    first = prod.apply(has_token=False)
    prod.forge.propose("bob", {SIZE: "1 "}, title='Revert "Resize"').merge()
    assert undone(prod.apply(has_token=False)) == first.id


def test_revert_of_a_failed_apply_rolls_it_back_at_the_second_attempt_too(prod):
    [bad] = prod.forge.push("alice", {SIZE: "2"})
    failed = prod.apply("failed", has_token=False)
    prod.git_revert(bad)
    attempts = [prod.apply(status, has_token=False) for status in ("failed", "succeeded")]
    assert list(map(undone, attempts)) == [failed.id, failed.id]


def test_going_back_to_a_value_and_reverting_unapplied_work_are_no_rollbacks(prod):
    prod.forge.push("alice", {SIZE: "2"}, message="Scale")
    prod.apply(has_token=False)
    prod.forge.push("alice", {SIZE: "1"}, message="Scale down after the sale")
    assert undone(prod.apply(has_token=False)) is None
    prod.git_revert(*prod.forge.push("alice", {SIZE: "3"}, message="Scale"))
    prod.forge.push("alice", {ZONE: "b"})
    assert undone(prod.apply(has_token=False)) is None


@pytest.mark.parametrize(
    ("description", "is_rollback"),
    [
        ("This reverts merge request !7", True),
        ("Reverts acme/infra#7", True),
        (f"This reverts commit {commit('first')[:9]}.", True),
        ("Reverts acme/website#7", False),
        ("Reverts #70", False),
        ("If this goes wrong, somebody reverts #7", False),
    ],
)
def test_record_with_no_history_is_matched_by_its_description(description, is_rollback):
    ledger = MemoryLedger()
    first = ledger.apply(commit=commit("first"), pull_request=7)
    for number in range(45):  # more than the recent applies that are searched
        ledger.apply(commit=commit(str(number)))
    second = ledger.apply(commit=commit("second"), pull_requests=[{"number": 8, "description": description}])
    assert undone(second) == (first.id if is_rollback else None)
