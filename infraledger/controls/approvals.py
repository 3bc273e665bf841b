"""The controls on who approved a change, and on how many did."""

from __future__ import annotations

from collections.abc import Iterator

from infraledger.engine.approval_tallies import ApprovalTally
from infraledger.engine.cases import RunCase
from infraledger.engine.evidence import Evidence
from infraledger.engine.full_review import reasons_for_full_review
from infraledger.engine.message_formatting import format_utc, join_names, short_commit
from infraledger.engine.review_decisions import ReviewDecision
from infraledger.records.quantities import pluralize
from infraledger.records.run_review import Decision
from infraledger.records.runs import Phase
from infraledger.records.verdicts import Control, Finding

_MAX_REASONS = 3


def unapproved(apply: RunCase) -> Iterator[Finding]:
    for tally in apply.tallies:
        if tally.lacks(apply.requirements.approvals):
            yield Finding.advised(
                Control.UNAPPROVED,
                _shortfall_message(apply, tally, apply.requirements.approvals),
                _whom_to_ask(apply, tally),
                about=_pull_request_number(tally),
            )


def rejected(apply: RunCase) -> Iterator[Finding]:
    for person, rejection in standing_rejections(apply).items():
        yield Finding(Control.REJECTED, _rejection_message(rejection), about=person)


def standing_rejections(apply: RunCase) -> dict[str, ReviewDecision]:
    """By person, sorted."""
    current = (evaluated.review for tally in apply.tallies for evaluated in tally.decisions if evaluated.is_current)
    rejections = {
        apply.rules.canonical_name(review.approver): review
        for review in current
        if review.decision is Decision.REJECTED
    }
    return {
        person: rejection
        for person, rejection in sorted(rejections.items())
        if not apply.rules.is_bot(rejection.approver) and not rejection.by_forge_bot
    }


def full_review_missing(apply: RunCase) -> Iterator[Finding]:
    full_review = apply.requirements.full_review
    if full_review and (reasons := join_names(reasons_for_full_review(apply.evidence, full_review))):
        for tally in apply.tallies:
            if tally.lacks(full_review.approvals):
                shortfall = _shortfall_message(apply, tally, full_review.approvals)
                message = f"A full review is needed, because {reasons}. {shortfall}"
                advice = _whom_to_ask(apply, tally)
                yield Finding.advised(Control.FULL_REVIEW_MISSING, message, advice, about=_pull_request_number(tally))


def _rejection_message(review: ReviewDecision) -> str:
    what = join_names(f"pull request #{number}" for number in sorted(review.pull_requests)) or "the change"
    at = f" at {format_utc(review.at)}" if review.untimed is None else ""
    comment = f": “{review.comment}”" if review.comment else ""
    return f"{review.approver} rejected {what}{at}{comment}. That stands until they approve, or it is dismissed."


def _shortfall_message(apply: RunCase, tally: ApprovalTally, needed: int) -> str:
    have = [review.approver for review in tally.counted]
    subject = (
        f"Pull request #{tally.pull_request.number}"
        if tally.pull_request
        else _subject_without_pull_request(apply.evidence)
    )
    has = f"{len(have)}, from {join_names(have)}" if have else "none that counts" if tally.decisions else "none"
    count = f"{subject} needs {pluralize(needed, 'approval')} and has {has}."
    if not tally.pull_request and (why := apply.evidence.why_plan_needs_approval):
        count += f" No pull request can approve it, because {why}."
    return " ".join([count, *_why_others_do_not_count(apply, tally, have)])


def _subject_without_pull_request(evidence: Evidence) -> str:
    if evidence.why_plan_needs_approval:
        return "The plan"
    if evidence.merged_record.phase is Phase.STATE:
        return "The state operation"
    pushes = [
        f"{short_commit(commit.id)} by {commit.author or 'an unknown author'}" for commit in evidence.direct_pushes
    ]
    return f"The direct push of {join_names(pushes, limit=3)}" if pushes else "The change"


def _why_others_do_not_count(apply: RunCase, tally: ApprovalTally, have: list[str]) -> list[str]:
    """For each person, about their current approval or else their last."""
    approvals = (evaluated for evaluated in tally.decisions if evaluated.review.decision is Decision.APPROVED)
    by_person = {
        apply.rules.canonical_name(evaluated.review.approver): evaluated
        for evaluated in sorted(approvals, key=lambda evaluated: evaluated.is_current)
        if not apply.rules.may_be_one_of(evaluated.review.approver, have)
    }
    shown = list(by_person.values())[:_MAX_REASONS]
    return [
        f"The approval by {evaluated.review.approver} does not count, because {evaluated.why_not}."
        for evaluated in shown
    ]


def _whom_to_ask(apply: RunCase, tally: ApprovalTally) -> str:
    if not tally.authors:
        return "Record the pull request's author." if tally.pull_request else "Record its pull request, or the actor."
    taken = [*tally.barred, *(review.approver for review in tally.counted)]
    if apply.requirements.approvers is None:
        return f"Ask somebody other than {join_names(taken)} to approve it."
    if others := apply.rules.expand_approvers(apply.requirements.approvers, excluding=taken):
        return f"Ask {join_names(others, conjunction='or')} to approve it."
    return "The rules name nobody else who may approve it: add somebody to “approvers”."


def _pull_request_number(tally: ApprovalTally) -> str:
    return str(tally.pull_request.number) if tally.pull_request else ""
