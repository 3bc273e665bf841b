"""Decides which approvals count. Decisions and authorship are evaluated separately for each pull request."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from infraledger.engine.approvals import find_decisions, own_decisions
from infraledger.engine.base_commits import as_fully_applied, ended_before
from infraledger.engine.carried_commits import CarriedCommits, has_other_variables
from infraledger.engine.earlier_runs import EarlierRuns
from infraledger.engine.entry_store import MAX_TIME, EntryStore
from infraledger.engine.evidence import Evidence, load_evidence, load_own_evidence
from infraledger.engine.full_review import required_approvals
from infraledger.engine.merged_runs import MergedRun
from infraledger.engine.message_formatting import format_utc, short_commit
from infraledger.engine.plan_matching import same_commit
from infraledger.engine.review_decisions import DecisionBasis, ReviewDecision, ReviewedPlan
from infraledger.engine.rulebook import Rulebook
from infraledger.records.entries import EntrySource
from infraledger.records.forges import ForgeDeployment
from infraledger.records.history import PullRequest
from infraledger.records.rules import TrustLevel
from infraledger.records.run_review import Access, Decision
from infraledger.records.runs import Phase, Trigger
from infraledger.records.times import format_duration

# Of two decisions by one person at the same moment, the higher one wins.
_STRICTNESS = {Decision.APPROVED: 0, Decision.DISMISSED: 1, Decision.REJECTED: 2}


@dataclass(frozen=True)
class EvaluatedDecision:
    review: ReviewDecision
    why_not: str | None  # why it is not an approval that counts, as the end of a sentence
    is_current: bool  # it is that person's latest decision on this code before the apply began
    is_late: bool


@dataclass(frozen=True)
class ApprovalTally:
    """The decisions on one pull request, or on whatever the apply ships outside its pull requests."""

    pull_request: PullRequest | None
    authors: tuple[str, ...]
    decisions: tuple[EvaluatedDecision, ...]
    # Why it needs no approvals, as the end of a sentence. A rejection still applies.
    exempt: str | None = None
    barred: tuple[str, ...] = ()  # its authors, and the others whose approval of the plan cannot count

    @property
    def counted(self) -> list[ReviewDecision]:
        """The approvals that count, one for each person."""
        return [evaluated.review for evaluated in self.decisions if evaluated.why_not is None]

    def lacks(self, needed: int) -> bool:
        return not self.exempt and len(self.counted) < needed


def tally_approvals(
    store: EntryStore, evidence: Evidence, rules: Rulebook, decisions: Sequence[ReviewDecision], applies: EarlierRuns
) -> list[ApprovalTally]:
    counter = _ApprovalCounter(
        store, evidence, rules, applies.runs, applies.read_back_to, _plan_authors(evidence, rules)
    )
    if evidence.carried is None:
        return [counter.tally(subject, decisions) for subject in evidence.approval_subjects]
    # An approval of the plan makes up for missing reviews only if the approver wrote nothing that is missing one.
    of_code = [review for review in decisions if review.pull_requests]
    by_code_alone = {subject: counter.tally(subject, of_code) for subject in evidence.approval_subjects}
    exempt = _exemptions(evidence, evidence.carried, by_code_alone)
    required = [found for subject, found in by_code_alone.items() if subject not in exempt]
    needed = required_approvals(evidence, rules.requirements)
    counter.unapproved_authors = [name for found in required if found.lacks(needed) for name in found.authors]
    counter.authors_by_subject = [found.authors for found in required]
    return [counter.tally(subject, decisions, exempt.get(subject)) for subject in evidence.approval_subjects]


def covering_approvals(tallies: Sequence[ApprovalTally], evidence: Evidence, rules: Rulebook) -> list[ReviewDecision]:
    """The approvals whose plans may cover the applied changes."""
    counted = [review for found in tallies for review in found.counted]
    outside = tallies[-1] if tallies[-1].pull_request is None and not tallies[-1].exempt else None
    if all(found.exempt for found in tallies):
        return []
    if evidence.carried is None and not evidence.why_plan_needs_approval:
        return counted
    if outside and outside.counted:  # no pull request's plan can cover what is outside all of them
        return outside.counted
    if outside and evidence.why_plan_needs_approval:
        return []
    unapproved = [found for found in tallies if found.lacks(max(rules.requirements.approvals, 1))]
    if unapproved and not rules.requirements.approvals:  # one pull request's review says nothing of the others' changes
        return [review for review in counted if not review.pull_requests]
    authors = [name for found in unapproved for name in found.authors]
    return [review for review in counted if not rules.may_be_one_of(review.approver, authors)]


def _exemptions(
    evidence: Evidence, carried: CarriedCommits, tallies: Mapping[PullRequest | None, ApprovalTally]
) -> dict[PullRequest | None, str]:
    """The subjects that need no approvals, and why.

    Any pull request that contained a commit can approve it, so only the one with the most approvals is required.
    """
    if not carried.commits and not evidence.why_plan_needs_approval:
        return {None: "it only reverses drift"}
    counts = {subject.number: len(found.counted) for subject, found in tallies.items() if subject}
    chosen = {max(numbers, key=counts.__getitem__) for _, numbers in carried.commits if numbers}
    others = (subject for subject in carried.pull_requests if subject.number not in chosen)
    return dict.fromkeys(others, "other pull requests cover its commits")


def _plan_authors(evidence: Evidence, rules: Rulebook) -> list[str]:
    """Those who may have put something in the plan that no commit shows, and so cannot approve it."""
    pipeline, carried = evidence.merged_record.pipeline, evidence.carried
    is_automatic = pipeline is not None and pipeline.trigger in (Trigger.PUSH, Trigger.PULL_REQUEST)
    is_edited = bool(evidence.merged_record.sources.uncommitted_code) and pipeline is None
    if (
        carried
        and not is_automatic
        and (is_edited or has_other_variables(evidence.plan, carried, rules.requirements.commit_variables))
    ):
        return evidence.actors
    return [name for run in (evidence.run, *evidence.plan_runs) for name in run.sent_by]


def changed_something(evidence: Evidence) -> bool:
    """True unless its plan or its result shows that it changed nothing."""
    result = evidence.merged_record.result
    if evidence.plan and evidence.plan.complete_changes is not None:
        return not evidence.changes_nothing
    counts = (result and result.counts) or (evidence.plan and evidence.plan.counts)
    return not counts or counts.any


@dataclass
class _ApprovalCounter:
    store: EntryStore
    evidence: Evidence
    rules: Rulebook
    applies: Sequence[MergedRun]
    read_back_to: datetime | None
    planners: Sequence[str]
    unapproved_authors: Sequence[str] = ()
    authors_by_subject: Sequence[Sequence[str]] = ()  # the authors of each thing that needs approval
    # The identities of the decisions that earlier applies had, by run id. None for an apply that changed nothing.
    _own_used: dict[str, set[tuple[object, ...]] | None] = field(default_factory=dict)
    _used: dict[str, set[tuple[object, ...]]] = field(default_factory=dict)
    _barred: dict[tuple[str, bool], str | None] = field(default_factory=dict)  # cached for one tally

    def tally(
        self, pull_request: PullRequest | None, decisions: Sequence[ReviewDecision], exempt: str | None = None
    ) -> ApprovalTally:
        self._barred.clear()
        # A release's pull request holds everybody's commits, and those are approved elsewhere.
        opened_by = [pull_request.author] if pull_request and pull_request.author and exempt else None
        authors = opened_by or self.evidence.authors_of(pull_request)
        own = self.deduplicate([review for review in decisions if _applies_to(review, pull_request)])
        own = list(self.keep_reviewed_plans(own))
        latest = self.latest_by_person(own)
        evaluated = [
            self.evaluate(review, latest.get(self.rules.canonical_name(review.approver)), pull_request, authors)
            for review in own
        ]
        barred = [*self.unapproved_authors, *self.planners] if authors else []
        return ApprovalTally(
            pull_request, tuple(authors), tuple(evaluated), exempt, tuple(dict.fromkeys([*authors, *barred]))
        )

    def deduplicate(self, decisions: Sequence[ReviewDecision]) -> list[ReviewDecision]:
        """Several jobs and records may report one decision. It is for the first plan that any of them links it to."""
        best: dict[tuple[object, ...], ReviewDecision] = {}
        for review in sorted(decisions, key=lambda review: (bool(self.why_ignored(review)), _report_order(review))):
            best.setdefault(review.identity, review)
        return sorted(best.values(), key=_time_order)

    def keep_reviewed_plans(self, decisions: Sequence[ReviewDecision]) -> Iterator[ReviewDecision]:
        """A second approval, at a step that shows no plan, keeps the plan that the same person approved before."""
        seen: dict[str, ReviewedPlan | None] = {}
        for review in decisions:
            if not self.why_ignored(review):
                person, approves = self.rules.canonical_name(review.approver), review.decision is Decision.APPROVED
                seen[person] = (review.reviewed or seen.get(person)) if approves else None
                if approves and review.reviewed is not seen[person]:
                    review = replace(review, reviewed=seen[person])
            yield review

    def latest_by_person(self, decisions: Sequence[ReviewDecision]) -> dict[str, ReviewDecision]:
        latest: dict[str, ReviewDecision] = {}
        for review in decisions:
            person = self.rules.canonical_name(review.approver)
            earlier = latest.get(person)
            is_heard = not self.why_ignored(review) or (earlier and self.withdraws(review, earlier))
            if is_heard and (earlier is None or _supersedes(review, earlier)):
                latest[person] = review
        return latest

    def withdraws(self, review: ReviewDecision, earlier: ReviewDecision) -> bool:
        """Whoever may request changes may withdraw the request, even if their approval does not count."""
        is_request = earlier.basis is DecisionBasis.REVIEW and earlier.decision is Decision.REJECTED
        as_dismissal = replace(review, decision=Decision.DISMISSED)
        return is_request and review.basis is DecisionBasis.REVIEW and not self.why_ignored(as_dismissal)

    def evaluate(
        self,
        review: ReviewDecision,
        latest: ReviewDecision | None,
        pull_request: PullRequest | None,
        authors: Sequence[str],
    ) -> EvaluatedDecision:
        why_not = self.why_ignored(review)
        if not why_not and latest and latest is not review:
            why_not = _why_replaced(latest)
        is_current = not why_not and not review.stale
        why_not = why_not or review.stale or next(self.reasons_not_to_count(review, pull_request, authors), None)
        return EvaluatedDecision(review, why_not, is_current, review.at > self.evidence.run.began_by)

    def why_ignored(self, review: ReviewDecision) -> str | None:
        """Why it is not a decision on this apply at all, and so supersedes no earlier one."""
        record = self.evidence.merged_record
        if not review.entry.context.in_scope(record.stack, record.environment):
            return (
                f"it was sent by “{review.entry.context.name}”, whose scope does not include this stack and environment"
            )
        if review.at > self.evidence.run.began_by:
            return f"it came at {format_utc(review.at)}, after the apply began"
        if review.refuted:
            return review.refuted
        if not self.rules.trusts(review.source):
            return "only a pipeline reported it, and the rules count only verified approvals"
        if review.basis is DecisionBasis.REVIEW and (why := self.why_no_reviewer(review)):
            return why
        if review.decision is not Decision.APPROVED:
            return None
        if review.stale or review.basis is DecisionBasis.REVIEW:
            return review.stale
        who = review.approver, bool(review.pull_requests)
        if who not in self._barred:
            self._barred[who] = self.why_barred(review)
        return self._barred[who]

    def why_no_reviewer(self, review: ReviewDecision) -> str | None:
        """Anybody can review a public repository. A reviewer whose access is unknown can reject, but not approve."""
        name = review.approver
        if self.rules.requirements.approvers is not None:
            is_listed = self.rules.may_approve(name) or self.rules.is_bot(name)  # a bot has its own reason
            return None if is_listed else f"{name} is not among the approvers"
        known = (
            access for source, access in review.access if access is not Access.UNKNOWN and self.rules.trusts(source)
        )
        access = next(known, None)
        if access is Access.READ:
            return f"{name} has no write access to the repository"
        is_unknown = review.access and access is None and review.decision is Decision.APPROVED
        return f"the forge has not shown that {name} has write access to the repository" if is_unknown else None

    def why_barred(self, approval: ReviewDecision) -> str | None:
        """Why this person cannot approve the plan. Their code review, if they gave one, still counts."""
        name = approval.approver
        if all(
            self.rules.may_be_one_of(name, self.evidence.authors_of(subject))
            for subject in self.evidence.approval_subjects
        ):
            return None  # reported as “an author of the change” instead
        if self.rules.may_be_one_of(name, self.planners):
            return f"{name} made this plan"
        if not approval.pull_requests and self.rules.may_be_one_of(name, self.unapproved_authors):
            return f"{name} is an author of a change that lacks approval"
        return None

    def reasons_not_to_count(
        self, review: ReviewDecision, pull_request: PullRequest | None, authors: Sequence[str]
    ) -> Iterator[str]:
        name = review.approver
        if review.decision is not Decision.APPROVED:
            yield "it is a rejection" if review.decision is Decision.REJECTED else "it was dismissed"
        if not authors:
            yield "no author is recorded, so it cannot be shown to be somebody else's"
        wrote_all = self.authors_by_subject and all(
            self.rules.may_be_one_of(name, names) for names in self.authors_by_subject
        )
        if wrote_all or self.rules.may_be_one_of(name, authors):
            yield f"{name} is an author of the change"
        if self.rules.is_bot(name) or review.by_forge_bot:
            yield f"{name} is a bot"
        if not self.rules.may_approve(name):
            yield f"{name} is not among the approvers"
        if self.rules.requirements.trust is TrustLevel.VERIFIED:
            yield from self.unverified_reasons(review, pull_request)
        yield from self.expiry_reasons(review, pull_request if review.basis is DecisionBasis.REVIEW else None)

    def expiry_reasons(self, review: ReviewDecision, reviewed: PullRequest | None) -> Iterator[str]:
        """`reviewed` is the pull request of a code review, whose age is measured at the merge."""
        began_at, life = self.evidence.began_at, self.rules.requirements.approval_life
        if reviewed and reviewed.committers_unknown:
            yield f"the committers of pull request #{reviewed.number} are not all known"
        if min(began_at, (reviewed and reviewed.merged_at) or began_at) - review.at >= life:
            yield f"it dates from {format_utc(review.at)}, and an approval lasts {format_duration(life)}"
        if user := self.apply_that_used(review):
            yield f"the apply of {format_utc(user.began_at)} has already used it"
        if self.read_back_to and review.at < self.read_back_to:
            yield "more applies of this code have followed it than are read, and one of them may have used it"

    def unverified_reasons(self, review: ReviewDecision, pull_request: PullRequest | None) -> Iterator[str]:
        """Why the approval depends on the pipeline's claims, although the forge could have confirmed them."""
        forge, record, source = self.evidence.forge, self.evidence.merged_record, review.entry.record
        reported = forge.for_pull_request(pull_request)
        if reported and not forge.explains_commit:
            yield forge.unexplained_commit_reason
        if reported and reported.awaits_committers:
            yield f"the forge has yet to be asked who committed to pull request #{reported.number}"
        if not reported and self.rules.may_be_one_of(review.approver, self.evidence.account_names(forge.started_by)):
            yield f"{review.approver} started the pipeline, and the forge has not shown another author"
        if isinstance(source, ForgeDeployment) and source.commit:
            proven = self.evidence.run.effective_entry.context.proven
            heads = (evidence.carried_head for evidence in forge.pull_requests)
            is_of_code = any(same_commit(commit, source.commit) for commit in (record.commit, *heads))
            if not is_of_code and not (proven and proven.run_id == source.pipeline_run_id):
                yield f"its pipeline ran for another commit, {short_commit(source.commit)}"

    def apply_that_used(self, review: ReviewDecision) -> MergedRun | None:
        """The first earlier apply that had this decision, succeeded and changed something.

        A code review is for the commits, so only an apply that moved the base has used it.
        """
        run = self.evidence.run
        for at in range(self.first_that_may_have(review), len(self.applies)):
            earlier = self.applies[at]
            won_the_lock = run.failed_on_state_lock and earlier.ended_by > run.began_at
            could_have = earlier.succeeded_as(Phase.APPLY) and review.at <= earlier.began_by and not won_the_lock
            if could_have and review.basis is DecisionBasis.REVIEW and self.evidence.carried:
                could_have = ended_before(earlier, run) and as_fully_applied(self.store, earlier) is not None
            if could_have and self.was_used_by(review, at):
                return earlier
        return None

    def first_that_may_have(self, review: ReviewDecision) -> int:
        """A place in `applies`. An untimed approval in an apply's record is known to no apply before that one."""
        runs = [*self.applies, self.evidence.run] if review.untimed is not None else []
        for at, run in enumerate(runs):
            if run.id == review.entry.subject and all(entry.record.phase is Phase.APPLY for entry in run.entries):
                return at
        return 0

    def was_used_by(self, review: ReviewDecision, at: int) -> bool:
        """Gathering all of an apply's decisions reads every run before it, so that is tried last."""
        run = self.applies[at]
        if run.id not in self._own_used:
            evidence = load_own_evidence(self.store, run)
            own = {decision.identity for decision in own_decisions(self.store, evidence)}
            self._own_used[run.id] = own if changed_something(evidence) else None
        if (identities := self._own_used[run.id]) is None or review.identity in identities:
            return identities is not None
        if run.id not in self._used:
            decisions = find_decisions(self.store, load_evidence(self.store, run), self.applies[:at])
            self._used[run.id] = {decision.identity for decision in decisions if not decision.stale}
        return review.identity in self._used[run.id]


def _applies_to(review: ReviewDecision, pull_request: PullRequest | None) -> bool:
    return not review.pull_requests or (pull_request is not None and pull_request.number in review.pull_requests)


def _supersedes(later: ReviewDecision, earlier: ReviewDecision) -> bool:
    """An untimed approval cannot supersede a timed rejection, nor a claim a rejection that was made in person."""
    may_be_older = later.untimed is not None and earlier.untimed is None
    in_person = earlier.source == EntrySource.PERSON and earlier.decision is Decision.REJECTED
    in_doubt = may_be_older or (in_person and later.source == EntrySource.CLAIMED)
    return not in_doubt or _STRICTNESS[later.decision] >= _STRICTNESS[earlier.decision]


def _why_replaced(latest: ReviewDecision) -> str:
    if latest.decision is Decision.DISMISSED:
        return "it was dismissed"
    again = "approved again" if latest.decision is Decision.APPROVED else "rejected the change"
    return f"{latest.approver} {again}" + (f" at {format_utc(latest.at)}" if latest.untimed is None else "")


# Neither sort key depends on the order of arrival.
def _time_order(review: ReviewDecision) -> tuple[object, ...]:
    return review.at, review.untimed or 0, _STRICTNESS[review.decision], _report_order(review)


def _report_order(review: ReviewDecision) -> tuple[object, ...]:
    plan = (review.reviewed.recorded_at, review.reviewed.run_id) if review.reviewed else (MAX_TIME, "")
    claimed = review.source == EntrySource.CLAIMED
    return plan, claimed, review.basis, review.approver, review.comment or "", review.entry.context.name
