"""What the words of the reports and the pages mean, for a reader who is no engineer."""

from __future__ import annotations

from collections.abc import Mapping

from infraledger.audit.tables import Section
from infraledger.records.entries import EntrySource
from infraledger.records.verdicts import Control, Verdict

VERDICT_LABELS = {
    Verdict.COMPLIANT: "Met the rules",
    Verdict.EXCEPTED: "Allowed as an exception",
    Verdict.VIOLATION: "Broke a rule",
    Verdict.UNJUDGED: "Not judged",
}

VERDICT_MEANINGS = {
    Verdict.COMPLIANT: "It met the rules: it has no finding.",
    Verdict.EXCEPTED: "It was allowed as an exception: a waiver or a break-glass covers every finding.",
    Verdict.VIOLATION: "It broke a rule: it has a finding that no exception covers.",
    Verdict.UNJUDGED: "No rules named its environment, or it was imported. This is not a pass.",
}

SOURCE_LABELS = {
    EntrySource.CLAIMED: "reported by a pipeline",
    EntrySource.FORGE: "from GitHub or GitLab",
    EntrySource.PERSON: "from a signed-in user",
    EntrySource.IMPORTED: "imported",
    EntrySource.SERVER: "by the ledger",
}

SOURCE_MEANINGS = {
    EntrySource.CLAIMED: "A pipeline reported it. The ledger has no other proof.",
    EntrySource.FORGE: "GitHub or GitLab reported it to the ledger directly.",
    EntrySource.PERSON: "A person who was signed in to the ledger did it there.",
    EntrySource.IMPORTED: "It was copied from another system's history.",
    EntrySource.SERVER: "The ledger itself, or a command on its server, did it.",
}

# The controls that can have a finding on a change.
CONTROL_MEANINGS = {
    Control.UNAPPROVED: "It had fewer approvals than the rules require.",
    Control.REJECTED: "Somebody had rejected it, and had not withdrawn that.",
    Control.PLAN_UNREVIEWED: "Its code was approved, but the approvers were shown no plan.",
    Control.PLAN_MISMATCH: "What was applied cannot be shown to be the plan that was approved.",
    Control.FULL_REVIEW_MISSING: "It was of a kind that needs extra approvals, and lacked them.",
    Control.POLICY_FAILED: "An automatic check of its plan failed.",
    Control.POLICY_MISSING: "A required automatic check was not run.",
    Control.PROMOTION_SKIPPED: "It had not first been applied in the earlier environment, such as staging.",
    Control.FREEZE: "It began during a change freeze.",
    Control.GATE_BYPASSED: "It ran although the gate refused it, or without asking where that is required.",
    Control.BREAK_GLASS_UNAUTHORIZED: "It was declared an emergency, and nobody had authorized that beforehand.",
    Control.WRONG_TARGET: "It was recorded under another stack or environment than the one that it changed.",
}

# The controls that are in no verdict.
OTHER_CONTROL_MEANINGS = {
    Control.PLAN_UNSAVED: "The apply would make a new plan, and not use a saved one that was approved.",
    Control.STATE_GAP: "The state file changed, and no recorded run changed it.",
    Control.OUTSIDE_CHANGE: "An audit log shows that somebody changed infrastructure without the pipeline.",
    Control.OVERLAPPING_APPLIES: "Two applies ran on the same state at the same time.",
    Control.PARTIAL_APPLY: "An apply stopped after changing something, and none has succeeded since.",
    Control.UNFINISHED: "A run started, and has not reported its end.",
    Control.DRIFT: "The real infrastructure differs from its code.",
    Control.DRIFT_UNCHECKED: "A drift check that the rules require is overdue.",
    Control.BREAK_GLASS_UNREVIEWED: "The review of an emergency change is overdue.",
    Control.PROOF_CONTRADICTED: "A run's record disagrees with what its CI system's signed token says.",
}

_CHANGES = (
    ("Change", "An apply, or a state operation that the rules judge, that began: it succeeded, failed, was "
        "cancelled or reported no end."),
    ("Blocked attempt", "An apply that was stopped before it began, usually by the gate. It changed nothing. It has "
        "a row in the population, and is in neither the count of changes nor the sample."),
    ("Environment", "Where systems run, such as production (often “prod”) or staging."),
    ("Stack", "A group of infrastructure that is changed together, such as a network or a database."),
    ("Target", "One stack in one environment."),
    ("Resource", "One item of infrastructure, such as a server or a disk."),
    ("Pipeline", "The automated process that tests changes and carries them out."),
    ("Run", "One step of a pipeline on one target. Its phase is plan, apply, drift or state."),
    ("Plan", "A preview that lists what an apply would do. It changes nothing. Its hash is a fingerprint of it."),
    ("Apply", "The step that changes the infrastructure."),
    ("State", "The tool's inventory of a stack. A state operation edits it by hand. Each write raises its serial "
        "number, so a gap in the serials shows a write that was not recorded."),
    ("Drift", "A difference between the real infrastructure and its code. A drift check looks for it."),
    ("Commit", "One saved version of the code, in a repository."),
    ("Pull request", "A proposal to change the code, which others review on GitHub or GitLab."),
)  # fmt: skip
_CONTROLS = (
    ("Rules", "What the organisation requires of a change in each environment, such as a number of approvals."),
    ("Gate", "The ledger's yes or no, which a pipeline asks for before an apply."),
    ("Finding", "One way in which a change fell short of the rules. A change can have several. It is open, excepted, "
        "or resolved: followed up afterwards, which does not alter the verdict."),
    *((f"Verdict: {verdict}", meaning) for verdict, meaning in VERDICT_MEANINGS.items()),
    ("Author", "Somebody who wrote the change."),
    ("Actor", "The person or account that started the run."),
    ("Separation of duties", "“separated” if a person other than the authors gave an approval that counts; "
        "“self-approved” if none counts and an author approved; “unknown”, which is not a pass, if no author is "
        "recorded or the change was imported."),
    ("Prior, late, untimed", "An approval came before the change began, after it, or with no time recorded."),
    ("Policy", "An automatic check of a plan, such as “no storage may be public”."),
    ("Waiver", "Permission for one policy to fail, for a reason and until a time. A suppression is one that is "
        "written in the code."),
    ("Break-glass", "An emergency permission to bypass the rules. A second person authorizes it, and a third "
        "reviews it afterwards."),
)  # fmt: skip
_EVIDENCE = (
    ("Ledger", "The system that keeps these records, in a log to which entries are only ever added."),
    ("Entry", "One numbered record in the log."),
    ("Checkpoint", "The log's number of entries and a fingerprint of them all (the root), signed by the ledger."),
    *((f"Source: {source}", meaning) for source, meaning in SOURCE_MEANINGS.items()),
    ("Token", "A password for a pipeline or a script."),
    ("Redaction", "The recorded removal of a text, such as a leaked password, from entries."),
    ("Seed", "The text from which the sample is drawn. The same seed and population give the same sample."),
    ("Evidence bundle", "This export as a zip file, with proof that nothing was altered or left out."),
)

GLOSSARY = (
    Section("Changes and infrastructure", facts=_CHANGES),
    Section("Rules, approvals and exceptions", facts=_CONTROLS),
    Section("Findings", facts=[(str(control), meaning) for control, meaning in CONTROL_MEANINGS.items()]),
    Section("The evidence", facts=_EVIDENCE),
)


def labelled_verdicts(counts: Mapping[str, int]) -> list[tuple[str, str, int]]:
    """(verdict, label, changes), from changes by verdict. One that reported no end has an empty verdict."""
    judged = [(str(verdict), label, counts.get(verdict, 0)) for verdict, label in VERDICT_LABELS.items()]
    return [*judged, *([("", "Reported no end", counts[""])] if counts.get("") else [])]
