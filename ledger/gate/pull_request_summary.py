"""Summarizes one pull request's plans for the approvals page, risky ones first, with links to the diff."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlsplit
from uuid import UUID

from infraledger.controls.registry import ROUTINE_CONTROLS, Remedy, controls_with
from infraledger.engine.plan_matching import is_at_commit
from infraledger.engine.review_decisions import ReviewDecision
from infraledger.records.history import PullRequest
from infraledger.records.plans import Counts
from infraledger.records.runs import Run
from infraledger.records.values import ValueChange
from infraledger.records.verdicts import Control
from ledger.accounts.principals import Principal
from ledger.gate.awaiting import AwaitingGroup, rejection_by, unmatched_authors
from ledger.gate.destruction import Destruction, destruction_in
from ledger.gate.forms import GroupDecisionForm
from ledger.gate.queries import GatePreview
from ledger.values.diffs import RunDiffs
from ledger.values.queries import values_of_first_resources

# The list shows the start of a diff. A plan's own page has all of it.
_PLANS_WITH_VALUES, _PLANS_WITH_VALUES_IN_GROUP, _RESOURCES_WITH_VALUES = 60, 8, 3

_REPOSITORY = re.compile(r"[a-z0-9-]+(\.[a-z0-9-]+)+(:\d+)?(/\w[\w.~-]*|/\.\w[\w.~-]*){2,}", re.ASCII | re.IGNORECASE)
_DIFF_TABS = {r"/pull/\d+": "files", r"/merge_requests/\d+": "diffs"}
_PULL_REQUEST_PATHS = {"github": "pull/{}/files", "gitlab": "-/merge_requests/{}/diffs"}
_COMMIT_PATHS = {"github": "commit/{}", "gitlab": "-/commit/{}"}


# These depend on the time or the pipeline, not on the plan, and often apply to hundreds of plans at once.
_CIRCUMSTANCES = controls_with(Remedy.TIME_OR_PIPELINE)


@dataclass(frozen=True)
class DiffLink:
    label: str
    url: str

    @property
    def host(self) -> str | None:
        """Shown beside the link, because a record can name any URL."""
        return _host(self.url)


def diff_links(run: Run) -> list[DiffLink]:
    """A link for each pull request, or else one for the commit. Empty when the forge is unknown."""
    found = [
        DiffLink(f"Diff of #{pull_request.number}", url)
        for pull_request in run.pull_requests
        if (url := _pull_request_diff_url(pull_request, run))
    ]
    if not found and run.commit and (forge := _forge(run)):
        return [
            DiffLink(f"Diff of {run.commit[:7]}", f"https://{run.repository}/{_COMMIT_PATHS[forge].format(run.commit)}")
        ]
    return found


def _pull_request_diff_url(pull_request: PullRequest, run: Run) -> str | None:
    if pull_request.url and _host(pull_request.url):
        address = urlsplit(pull_request.url)
        for shape, tab in _DIFF_TABS.items():
            if page := re.match(rf".*{shape}(?=/|$)", address.path):
                return address._replace(path=f"{page[0]}/{tab}", query="", fragment="").geturl()
        return pull_request.url
    forge = _forge(run)
    return forge and f"https://{run.repository}/{_PULL_REQUEST_PATHS[forge].format(pull_request.number)}"


def _forge(run: Run) -> str | None:
    """Guessed from the repository's host name, or from a CI system that runs on the same host."""
    if not run.repository or not _REPOSITORY.fullmatch(run.repository):
        return None
    host = _host(f"https://{run.repository}") or ""
    names = host.split(".")
    if run.pipeline and run.pipeline.system and _host(run.pipeline.url or "") == host:
        names.append(run.pipeline.system)
    return next((name for name in names if name in _COMMIT_PATHS), None)


def _host(url: str) -> str | None:
    try:
        return urlsplit(url).hostname if url.lower().startswith(("http://", "https://")) and url.isprintable() else None
    except ValueError:
        return None


@dataclass(frozen=True)
class PlanListItem:
    preview: GatePreview
    counts: Counts
    destroyed: list[str]
    failed_policies: list[str]
    is_waived: bool
    findings: list[Control]  # those that no other field shows
    is_outdated: bool  # its pull request has a plan at a later commit, of another target
    rejection: ReviewDecision | None  # the reader's, of an earlier plan, which approving this one lifts
    diffs: RunDiffs | None

    @cached_property
    def values(self) -> list[list[ValueChange]]:
        """Of each of its first few resources, except those that it destroys, which are named already."""
        planned = self.diffs.planned if self.diffs else []
        return [changes for changes in planned if changes[0].address not in self.destroyed]

    @property
    def more_changes(self) -> int:
        """How many are neither in `values` nor in `destroyed`."""
        plan, shown = self.preview.record.plan, {*self.destroyed, *(changes[0].address for changes in self.values)}
        return len({change.address for change in (plan and plan.changes) or () if change.is_modifying} - shown)

    @property
    def destroys(self) -> bool:
        return bool(self.destroyed or self.counts.destroy)

    @property
    def is_uncounted(self) -> bool:
        return None in (self.counts.add, self.counts.change, self.counts.destroy)

    @property
    def needs_attention(self) -> bool:
        is_risky = self.destroys or bool(self.failed_policies) or not _CIRCUMSTANCES.issuperset(self.findings)
        return is_risky or self.is_outdated or self.is_uncounted or self.rejection is not None


@dataclass(frozen=True)
class PlanGroup:
    awaiting: AwaitingGroup
    reader: Principal
    values: Mapping[str, RunDiffs]  # by plan
    form: GroupDecisionForm | None = None  # the submitted form, when it had errors

    @cached_property
    def rows(self) -> list[PlanListItem]:
        rows = (_list_item(preview, self) for preview in self.awaiting.plans)
        return sorted(rows, key=lambda row: (not row.destroys, not row.failed_policies))

    @property
    def highlighted(self) -> list[PlanListItem]:
        return [row for row in self.rows if row.needs_attention]

    @property
    def routine(self) -> list[PlanListItem]:
        return [row for row in self.rows if not row.needs_attention]

    @property
    def totals(self) -> Counts:
        """Sums the known counts. A count that no plan gives stays None."""
        columns = zip(*((row.counts.add, row.counts.change, row.counts.destroy) for row in self.rows), strict=True)
        known = ([count for count in column if count is not None] for column in columns)
        add, change, destroy = (sum(column) if column else None for column in known)
        return Counts(add, change, destroy)

    @property
    def destruction(self) -> Destruction | None:
        return destruction_in([preview.record for preview in self.awaiting.plans])

    @property
    def concerns(self) -> dict[str, int]:
        """The number of plans with each kind of risk."""
        return {
            "destructive": sum(row.destroys for row in self.rows),
            "failing": sum(bool(row.failed_policies) for row in self.rows),
            "outdated": sum(row.is_outdated for row in self.rows),
            "uncounted": sum(row.is_uncounted for row in self.rows),
        }

    @property
    def findings(self) -> list[tuple[Control, int]]:
        return Counter(control for row in self.rows for control in row.findings).most_common()

    @property
    def environments(self) -> list[tuple[str, int]]:
        return sorted(Counter(plan.record.environment for plan in self.awaiting.plans).items())

    @property
    def authors(self) -> list[str]:
        return list(dict.fromkeys(name for plan in self.awaiting.plans for name in plan.assessment.evidence.authors))

    @cached_property
    def unmatched(self) -> list[str]:
        cases = (preview.assessment.case for preview in self.awaiting.plans)
        return list(dict.fromkeys(author for case in cases for author in unmatched_authors(self.reader, case)))

    @property
    def declaration(self) -> str:
        return json.dumps(self.unmatched)

    @property
    def rejections_shown(self) -> str:
        return " ".join(str(row.rejection.entry.index) for row in self.rows if row.rejection)

    @property
    def newest(self) -> GatePreview:
        return max(self.awaiting.plans, key=lambda plan: plan.made_at)

    @property
    def diffs(self) -> list[DiffLink]:
        return diff_links(self.awaiting.newest)

    @property
    def shown(self) -> str:
        return " ".join(plan.id for plan in self.awaiting.plans)


def first_values(reader: Principal, groups: Sequence[AwaitingGroup]) -> dict[str, RunDiffs]:
    """By plan, for the first few plans of each group, in a fixed number of queries."""
    plans = (plan for group in groups for plan in group.plans[:_PLANS_WITH_VALUES_IN_GROUP])
    runs = [(plan.id, UUID(plan.plan_run.id)) for plan in plans if plan.plan_run][:_PLANS_WITH_VALUES]
    found = values_of_first_resources(reader, [run for _, run in runs], _RESOURCES_WITH_VALUES)
    return {plan: RunDiffs(found[run]) for plan, run in runs}


def _list_item(preview: GatePreview, group: PlanGroup) -> PlanListItem:
    record, plan, newest = preview.record, preview.record.plan, group.awaiting.newest
    open_controls = dict.fromkeys(finding.control for finding in preview.assessment.findings if not finding.excepted)
    failures = [result.value for result in preview.assessment.evidence.policy_results if result.value.failed]
    return PlanListItem(
        preview,
        counts=(plan.known_counts if plan else None) or Counts(),
        destroyed=[change.address for change in (plan.changes if plan else None) or () if change.destroys],
        failed_policies=list(dict.fromkeys(failure.policy or failure.engine or "a policy" for failure in failures)),
        rejection=rejection_by(group.reader, preview.assessment.case),
        diffs=group.values.get(preview.id),
        is_waived=bool(failures) and Control.POLICY_FAILED not in open_controls,
        findings=[control for control in open_controls if control not in (*ROUTINE_CONTROLS, Control.POLICY_FAILED)],
        is_outdated=bool(record.commits and newest.commits)
        and not any(is_at_commit(record, commit) for commit in newest.commits),
    )
