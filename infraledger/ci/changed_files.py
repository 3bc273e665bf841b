"""The files that differ between a checkout and an earlier commit, in a clone of any depth."""

from __future__ import annotations

from collections.abc import Mapping

from infraledger.ci.checkout import Checkout, GitError
from infraledger.ci.history.repository import ScratchRepository
from infraledger.ci.source_files import MODULE_SUFFIXES, VARIABLE_SUFFIXES
from infraledger.records.history import Commit

_CODE_SUFFIXES = (*MODULE_SUFFIXES, *VARIABLE_SUFFIXES, "terragrunt.hcl")


def changed_files(checkout: Checkout, ref: str, headers: Mapping[str, str], *, is_push: bool) -> set[str]:
    """Since the checkout's branch left `ref`, with uncommitted edits. A renamed file is listed under both names.

    For a push, `ref` is the branch's previous tip, and whatever a forced push dropped from it has changed too.
    """
    if not (head := checkout.head):
        raise GitError("the checkout has no commit")
    repository = ScratchRepository(checkout, headers)
    since = _resolve(checkout, repository, ref)
    base = since if is_push and since.startswith(ref.lower()) else _merge_base(repository, since, head)
    committed = repository.changes([Commit(head, (base,))]).get(head, [])
    status = checkout.git.fields("status", "--porcelain", "-z", "--no-renames", "-uall")
    # An untracked file that is not code is somebody's saved plan or report.
    uncommitted = (line[3:] for line in status if not line.startswith("??") or line.endswith(_CODE_SUFFIXES))
    return {*(change.path for change in committed), *uncommitted}


def _resolve(checkout: Checkout, repository: ScratchRepository, ref: str) -> str:
    """A shallow checkout has neither the other branches nor the earlier commits, so they are fetched."""
    found = checkout.git.optional("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    branch = ref.removeprefix("refs/heads/").removeprefix("refs/remotes/").removeprefix(f"{checkout.remote}/")
    if found := found or repository.find(ref.lower()) or repository.branch(branch):
        return found
    raise GitError("it is no commit or branch of the checkout, and none of that name could be fetched")


def _merge_base(repository: ScratchRepository, since: str, head: str) -> str:
    while not (base := repository.common_ancestor([since, head])):
        if not repository.deepen([since, head]):
            raise GitError("it shares no commit with the checkout, as far as its history could be fetched")
    return base
