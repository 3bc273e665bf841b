"""The workbook's heading for each column of the reports, and what the column holds. CSV files keep the names."""

from typing import NamedTuple


class ColumnText(NamedTuple):
    heading: str
    meaning: str = ""


# By a column's name, or by "report.name" where one report uses the name in another sense.
_TEXTS = {
    "id": ("ID", "The ledger's identifier. Rows with the same ID on different sheets are about the same thing."),
    "index": ("Log entry", "The number of the entry that holds this."),
    "source": ("How the ledger knows", "See “Source” in the glossary."),
    "sender": ("Recorded by", "The token or the person that sent the record."),
    "phase": ("Kind of run", "plan, apply, drift or state."),
    "status": ("Outcome", "succeeded, failed or cancelled; started if it reported no end; blocked if it never began."),
    "verdict": ("Verdict", "See “Verdict” in the glossary. Empty unless it is a change that has ended."),
    "findings": ("Findings", "The ways in which it fell short of the rules. The glossary explains each."),
    "intent": ("Purpose", "As the pipeline or the pull request stated it."),
    "actor": ("Run by", "The person or account that started it."),
    "authors": ("Authors", "Who wrote the change."),
    "approvers": ("Approvers who count", "Those whose approval met the rules."),
    "runs.approvers": ("Approved by", "Everybody who approved, whether or not the approval counts."),
    "separation": ("Separation of duties", "Whether somebody other than an author approved. See the glossary."),
    "gate": ("Gate's answer", "allowed, refused or not asked."),
    "waivers": ("Waivers used", "Their IDs on the sheet Waivers."),
    "break_glass": ("Emergency", "Its ID on the sheet Emergencies."),
    "add": ("Resources added", ""),
    "change": ("Resources changed", ""),
    "destroy": ("Resources destroyed", ""),
    "imported": ("Resources adopted", "Existing resources that the stack took over."),
    "moved": ("Resources renamed", ""),
    "forgotten": ("Resources released", "Resources that the stack stopped managing, and did not destroy."),
    "drifted": ("Resources drifted", "Resources that differed from their code."),
    "flags": ("Marks", "Such as destructive, rollback or late."),
    "plan_hash": ("Plan's fingerprint", "The hash of its plan."),
    "received_at": ("Recorded", "When the ledger received it."),
    "late": ("Recorded late", "Whether its record came over an hour after it ended."),
    "redacted": ("Text redacted", "Whether a text was removed from its entries."),
    "rank": ("Order drawn", ""),
    "hash": ("Sampling hash", "The changes with the lowest hashes are the sample."),
    "approvals_counted": ("Approvals that count", ""),
    "author_people": ("Authors' ledger names", "One person can have several accounts and addresses."),
    "actor_person": ("Run by (ledger name)", ""),
    "approver": ("Decided by", ""),
    "approver_person": ("Decided by (ledger name)", ""),
    "approver_is": ("Decider is also", "author, actor or bot."),
    "timing": ("Before the change", "prior, late or untimed."),
    "counted": ("Counts", "Whether it counts towards the approvals needed."),
    "why_not": ("Why it does not count", ""),
    "made_in": ("Decided in", "A code review, the plan's page, a manual step, or the run's own record."),
    "reviewed_commit": ("Commit reviewed", ""),
    "reviewed_plan_hash": ("Plan reviewed", "The hash of that plan."),
    "declared_not_to_be": ("Declared not to be", "Authors with no account, whom the approver declared to be others."),
    "plan_made_afterwards": ("Plan made after the review", "If yes, the approver saw the code and not the plan."),
    "control": ("Finding", "The glossary explains each."),
    "violations.message": ("What happened", ""),
    "violations.id": ("Change ID", "Its ID on the sheet Population."),
    "approvals.id": ("Change ID", "Its ID on the sheet Population."),
    "finding": ("Finding ID", ""),
    "state": ("Status", ""),
    "violations.state": ("Follow-up", "open, excepted or resolved."),
    "resolution": ("Explanation given", ""),
    "waivers.kind": ("Kind", "granted by a person, recorded by a pipeline, or a suppression in the code."),
    "waivers.message": ("Only for this failure", ""),
    "lapses_at": ("Ended early by the rules", ""),
    "uses": ("Times used", "By the period's changes."),
    "emergencies.kind": ("Kind", "requested in the ledger, or declared in a run's record."),
    "requester": ("Requested by", ""),
    "authorizer": ("Authorized by", ""),
    "authorization": ("When authorized", "beforehand, afterwards, none, or only claimed by a pipeline."),
    "reviewer": ("Reviewed by", ""),
    "runs": ("Run IDs", "The period's runs under it."),
    "outside-and-drift.kind": ("Kind", "state-gap, outside-change (made by hand), drift or no-drift-check."),
    "outside-and-drift.actor": ("Made by", ""),
    "seen_at": ("First seen", ""),
    "run": ("Run ID", "The run that showed it."),
    "at": ("Time", ""),
    "when": ("In or before the period", ""),
    "by": ("Done by", ""),
    "role": ("Their role", ""),
}


def column_text(report: str, name: str) -> ColumnText:
    text = _TEXTS.get(f"{report}.{name}") or _TEXTS.get(name)
    return ColumnText(*text) if text else ColumnText(name.removesuffix("_at").replace("_", " ").capitalize())
