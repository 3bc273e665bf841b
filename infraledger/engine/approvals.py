"""Finds a run's approvals and rejections, who made each and for which plan. approval_tallies.py counts them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from infraledger.engine.entry_store import EntryStore
from infraledger.engine.evidence import Evidence
from infraledger.engine.index_keys import (
    IndexKey,
    attachment_keys,
    manual_steps_key,
    merge_commit_key,
    plan_file_key,
    reviews_key,
)
from infraledger.engine.merged_runs import MergedRun, end_of_second
from infraledger.engine.message_formatting import short_commit
from infraledger.engine.plan_matching import (
    is_at_commit,
    same_changes,
    same_commit,
    share_code,
    share_pipeline_run,
    shared_pull_requests,
)
from infraledger.engine.pull_request_plans import find_reviewed_plan, is_usable_plan, last_plan_ended_by
from infraledger.engine.review_decisions import (
    DecisionBasis,
    ReviewDecision,
    ReviewedPlan,
    add_reviewer_access,
    reconcile_with_forge,
)
from infraledger.engine.rulebook import Rulebook
from infraledger.records.decisions import PostedApproval
from infraledger.records.entries import Entry, EntrySource, of_kind
from infraledger.records.forges import ForgeAccount
from infraledger.records.history import PullRequest
from infraledger.records.plans import Plan
from infraledger.records.run_review import Decision
from infraledger.records.runs import Phase, Run


def find_decisions(store: EntryStore, evidence: Evidence, applies: Sequence[MergedRun] = ()) -> list[ReviewDecision]:
    """`applies` are earlier applies. A retry may rely on the approvals in their records."""
    runs = _related_runs(evidence, applies)
    first: dict[tuple[object, ...], ReviewDecision] = {}
    for review in (review for run in runs for review in _decisions_in_record(run, evidence)):
        first.setdefault((review.identity, review.pull_requests), review)
    posted = list(_plan_decisions(store, evidence, runs))
    if evidence.merged_record.phase is Phase.APPLY:
        posted += [*_code_reviews(store, evidence), *_manual_steps(store, evidence)]
    return sorted([*first.values(), *posted], key=lambda review: (review.at, review.approver))


def own_decisions(store: EntryStore, evidence: Evidence) -> list[ReviewDecision]:
    """Those in the run's own record, and those on its own plan file."""
    return [*_decisions_in_record(evidence.run, evidence), *_plan_decisions(store, evidence, [evidence.run])]


def approval_keys(run: Run) -> Iterator[IndexKey]:
    if run.repository:
        named = [*run.pull_requests, *(run.history.pull_requests if run.history else ())]
        yield from (reviews_key(run.repository, pull_request.number) for pull_request in named)
        if run.commit:
            yield merge_commit_key(run.repository, run.commit)
        if run.pipeline and run.pipeline.run_id:
            yield manual_steps_key(run.repository, run.pipeline.run_id, run.environment)


def _related_runs(evidence: Evidence, applies: Sequence[MergedRun]) -> list[MergedRun]:
    """The runs that have its plan or share its code, oldest first, and then the run itself."""
    candidates = {other.id: other for other in (*evidence.earlier_plans, *applies, *evidence.plan_runs)}.values()
    related = [
        other
        for other in candidates
        if _has_same_code(evidence, other) or share_code(evidence.merged_record, other.record)
    ]
    return [*sorted(related, key=lambda other: other.sort_key), evidence.run]


def _has_same_plan(evidence: Evidence, run: MergedRun) -> bool:
    plan_hash = run.record.plan_hash
    return run is evidence.run or (plan_hash is not None and plan_hash == evidence.merged_record.plan_hash)


def _has_same_code(evidence: Evidence, run: MergedRun) -> bool:
    """Whether the run has the same plan file, or was made at a commit that has everything that the apply carries."""
    commits = evidence.carried.same_code or (evidence.merged_record.commit,) if evidence.carried else ()
    return _has_same_plan(evidence, run) or any(same_commit(run.record.commit, commit) for commit in commits)


def _reviewed_plan(run: MergedRun | None, evidence: Evidence) -> ReviewedPlan | None:
    if run is None:
        return None
    is_own = _has_same_plan(evidence, run)
    record = evidence.merged_record if run is evidence.run else run.record
    if record.plan is None:
        return None
    plan = record.plan
    if plan.changes is None:  # an apply's record may name its plan by hash alone
        plan_record = (
            plan_run.record.plan
            for plan_run in evidence.earlier_plans
            if plan.hash and plan_run.record.plan_hash == plan.hash
        )
        plan = next(plan_record, None) or plan
    return ReviewedPlan(
        run.id,
        plan,
        record.state,
        record.lock_hash,
        is_own,
        run.began_at,
        is_own or _is_accounted_for(record, evidence),
    )


def _is_accounted_for(plan_record: Run, evidence: Evidence) -> bool:
    """Whatever code differs between that plan and the apply is carried, or was applied before."""
    carried, record = evidence.carried, evidence.merged_record
    theirs, own = plan_record.sources, record.sources
    # A pipeline generates the same files each time. On somebody's machine they could be anything.
    is_generated = bool(plan_record.pipeline and record.pipeline) and theirs.uncommitted_code == own.uncommitted_code
    if (
        carried is None
        or theirs.hash is None
        or not (is_generated or not theirs.uncommitted_code + own.uncommitted_code)
    ):
        return False
    if theirs.hash == own.hash or carried.gap:
        return theirs.hash == own.hash
    named = {pull_request.number for pull_request in plan_record.pull_requests}
    planned = [
        known
        for known in carried.pull_requests
        if known.number in named or is_at_commit(plan_record, known.head_commit)
    ]
    return bool(planned) and all(_has_final_code(plan_record, pull_request, evidence) for pull_request in planned)


def _has_final_code(plan_record: Run, pull_request: PullRequest, evidence: Evidence) -> bool:
    """The plan was made at the pull request's head, or at a commit that does the same to the sources."""
    if is_at_commit(plan_record, pull_request.head_commit):
        return True
    at_head = [run.record for run in evidence.earlier_plans if is_at_commit(run.record, pull_request.head_commit)]
    patches = _patches(plan_record, pull_request.number)
    return bool(patches) and any(
        patches == _patches(final, pull_request.number) for final in (evidence.merged_record, *at_head)
    )


def _patches(record: Run, number: int) -> set[str]:
    """What the pull request does to the sources, which a rebase leaves alone. Empty when it is not known."""
    commits = record.history.commits if record.history else ()
    patches = {commit.patch for commit in commits if number in commit.pull_requests and commit.touches is not False}
    return set() if None in patches else set(filter(None, patches))


def _pull_requests_covered(run: MergedRun, evidence: Evidence) -> frozenset[int]:
    """The pull requests that an approval of this run's plan covers. Empty means the whole apply."""
    if _has_same_code(evidence, run):
        return frozenset()
    at_head = (known.number for known in evidence.pull_requests if is_at_commit(run.record, known.head_commit))
    return shared_pull_requests(evidence.merged_record, run.record).union(at_head if evidence.carried else ())


def _decisions_in_record(run: MergedRun, evidence: Evidence) -> Iterator[ReviewDecision]:
    """Approvals in a record are claims, unless a platform's webhooks alone reported the run."""
    if not run.record.approvals:
        return
    reviewed, covered = _reviewed_plan(run, evidence), _pull_requests_covered(run, evidence)
    by_platform = run is evidence.run and all(entry.envelope.source == EntrySource.FORGE for entry in run.entries)
    for place, approval in enumerate(run.record.approvals):
        yield ReviewDecision(
            approver=approval.approver,
            decision=approval.decision,
            at=approval.at or run.began_at,
            comment=approval.comment,
            basis=DecisionBasis.RECORD,
            source=str(EntrySource.FORGE if by_platform else EntrySource.CLAIMED),
            entry=run.effective_entry,
            reviewed=reviewed,
            untimed=None if approval.at else place,
            pull_requests=covered,
        )


def _posted_decision(
    entry: Entry[PostedApproval], basis: DecisionBasis, reviewed: ReviewedPlan | None
) -> ReviewDecision:
    approval, envelope = entry.record, entry.envelope
    approver = approval.approver or entry.context.name
    review = ReviewDecision(
        approver, approval.decision, envelope.occurred_at, approval.comment, basis, envelope.source, entry, reviewed
    )
    return replace(
        review, bot=bool(approval.bot), access=((envelope.source, approval.access),) if approval.access else ()
    )


def _plan_decisions(store: EntryStore, evidence: Evidence, runs: Sequence[MergedRun]) -> Iterator[ReviewDecision]:
    makers = {run.record.plan_hash: run for run in reversed(runs) if run.record.plan_hash}
    keys = attachment_keys(plan_file_key(evidence.merged_record, plan_hash) for plan_hash in makers)
    for entry in of_kind(PostedApproval, store.find(*keys)):
        maker = makers[entry.record.plan_hash or ""]
        yield replace(
            _posted_decision(entry, DecisionBasis.PLAN, _reviewed_plan(maker, evidence)),
            pull_requests=_pull_requests_covered(maker, evidence),
        )


def claimed_review(entry: Entry[PostedApproval]) -> ReviewDecision:
    return replace(_posted_decision(entry, DecisionBasis.REVIEW, None), commit=entry.record.commit)


def _code_reviews(store: EntryStore, evidence: Evidence) -> Iterator[ReviewDecision]:
    record = evidence.merged_record
    if repository := record.repository:
        for pull_request in evidence.pull_requests:
            posted = of_kind(PostedApproval, store.find(reviews_key(repository, pull_request.number)))
            claims = list(map(claimed_review, posted))
            reported = evidence.forge.for_pull_request(pull_request)
            entries = reported.entries if reported else ()
            in_scope = [claim for claim in claims if claim.entry.context.in_scope(record.stack, record.environment)]
            for review in (
                reconcile_with_forge(claims, entries, DecisionBasis.REVIEW, evidence.forge.accounts)
                if reported
                else claims
            ):
                yield _with_reviewed_plan(store, evidence, pull_request, add_reviewer_access(review, in_scope, entries))


def _with_reviewed_plan(
    store: EntryStore, evidence: Evidence, pull_request: PullRequest, review: ReviewDecision
) -> ReviewDecision:
    """A rejection applies whichever commit it was made on. An approval of an unknown commit approves nothing."""
    commit = review.commit or (None if review.decision is Decision.APPROVED else pull_request.head_commit) or ""
    seen = find_reviewed_plan(store, evidence.run, pull_request, commit, review.at)
    return replace(
        review,
        reviewed=_reviewed_plan(seen, evidence),
        pull_requests=frozenset([pull_request.number]),
        commit=commit,
        stale=_why_stale(evidence, pull_request, commit, seen),
        plan_came_later=seen is not None and seen.ended_at > end_of_second(review.at),
    )


def _why_stale(evidence: Evidence, pull_request: PullRequest, commit: str, seen: MergedRun | None) -> str | None:
    head = pull_request.head_commit or evidence.merged_record.commit
    if same_commit(commit, head):
        return None
    at_head = [run.record.plan for run in _usable_plans(evidence.earlier_plans) if is_at_commit(run.record, head)]
    matching_plans = [plan for plan in (evidence.plan, *at_head) if seen and same_changes(seen.record.plan, plan)]
    if seen and matching_plans:
        may_differ = evidence.carried and _hides_values(seen.record.plan, matching_plans[0])
        if may_differ and not _is_accounted_for(seen.record, evidence):
            return (
                f"it reviewed {short_commit(commit)}, and the code has changed "
                "since in a way that the plans may not show"
            )
        return None
    if not head:
        return f"it reviewed {short_commit(commit)}, and the apply does not say which commit was merged"
    then = "whose plan had other changes" if seen else "which has no recorded plan"
    return f"it reviewed {short_commit(commit)}, {then}, and not the head commit {short_commit(head)}"


def _hides_values(*plans: Plan | None) -> bool:
    """A configured value is unknown until apply, or is sensitive and has no digest."""
    changes = (change for plan in plans if plan for change in plan.changes or ())
    return any(change.configured_unknown or (change.sensitive and not change.sensitive_digest) for change in changes)


def _manual_steps(store: EntryStore, evidence: Evidence) -> Iterator[ReviewDecision]:
    record = evidence.merged_record
    if record.repository and record.pipeline and record.pipeline.run_id:
        plans = [run for run in _usable_plans(evidence.earlier_plans) if share_pipeline_run(record, run.record)]
        key = manual_steps_key(record.repository, record.pipeline.run_id, record.environment)
        steps = [
            _posted_decision(entry, DecisionBasis.STEP, None) for entry in of_kind(PostedApproval, store.find(key))
        ]
        for step in reconcile_with_forge(
            steps, evidence.forge.deployments, DecisionBasis.STEP, evidence.forge.accounts
        ):
            yield replace(step, reviewed=_reviewed_plan(last_plan_ended_by(plans, step.at), evidence))


def _usable_plans(runs: Iterable[MergedRun]) -> list[MergedRun]:
    return list(filter(is_usable_plan, runs))


def resolve_forge_accounts(
    evidence: Evidence, decisions: Iterable[ReviewDecision], rules: Rulebook
) -> tuple[Evidence, tuple[ReviewDecision, ...]]:
    """Names people by their forge ids, so that a renamed account stays one person and a reused login is another."""
    accounts = evidence.forge.accounts
    decisions = tuple(decisions)
    if decisions:
        on_forge = (name for account in accounts for name in (account.key, account.label))
        rules.accounts.prefetch([*(review.approver for review in decisions), *evidence.authors, *on_forge])
    if not accounts:
        return evidence, decisions
    names = _names_by_account(accounts, rules)
    renamed = (
        replace(review, approver=names[review.account.key]) if review.account else review for review in decisions
    )
    return replace(evidence, forge_names=names), tuple(renamed)


def _names_by_account(accounts: Sequence[ForgeAccount], rules: Rulebook) -> dict[str, str]:
    names: dict[str, str] = {}
    taken: set[str] = set()
    for key in dict.fromkeys(account.key for account in accounts):
        own = [account for account in accounts if account.key == key]
        if own[0].id is None:
            names[key] = key
        else:
            names[key] = _name_for_account(key, [account.name for account in own if account.name], rules, taken)
            taken.add(names[key].casefold())
    return names


def _name_for_account(identity: str, logins: Sequence[str], rules: Rulebook, taken: set[str]) -> str:
    if (person := rules.canonical_name(identity)) != identity:
        return next((login for login in logins if rules.canonical_name(login) == person), person)
    free = [login for login in logins if login.casefold() not in taken and not rules.has_forge_id(login, identity)]
    if free:
        return min(free, key=lambda login: not rules.may_approve(login))
    return f"{logins[0]} ({identity})" if logins else identity
