"""Each target's status: its last apply, its drift and its open findings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Count, Exists, OuterRef, Q, QuerySet, Subquery, TextField, Value
from django.db.models.functions import Coalesce

from infraledger.engine.index_keys import Target
from infraledger.query.grammar import Query, QueryTerm
from infraledger.query.query_keys import TARGET_KEYS
from infraledger.query.search_terms import term_text
from infraledger.records.runs import Phase, Status
from ledger.accounts.principals import Principal
from ledger.accounts.scope import matches_any_glob, readable
from ledger.db.columns import hash64, storable
from ledger.findings.models import FindingRow
from ledger.findings.queries import findings_matching
from ledger.runs.models import RunRow
from ledger.stacks.drift import (
    DriftCheckStatus,
    EpisodeDetails,
    drift_check_statuses,
    episode_details,
    visible_episodes,
)
from ledger.stacks.models import DriftEpisodeRow, TargetRow
from ledger.stacks.promotion import last_applies

_SAME_TARGET = {"stack": OuterRef("stack"), "environment": OuterRef("environment")}


@dataclass(frozen=True)
class TargetStatus:
    target: TargetRow
    applied: RunRow | None  # the last apply that succeeded
    open_findings: int
    episode: EpisodeDetails | None  # the open one
    checking: DriftCheckStatus
    last_check: RunRow | None

    @property
    def drift(self) -> str:
        """A short label. It is "no drift" only if the last check is recent and recorded what it found."""
        if self.episode:
            return "drifting"
        if self.last_check is None:
            return "never checked"
        if self.checking.is_overdue:
            return "check overdue"
        if self.target.awaits_apply:
            return "awaits apply"
        found = (self.last_check.drifted, self.last_check.add, self.last_check.change, self.last_check.destroy)
        return "not recorded" if all(count is None for count in found) else "no drift"


def targets_like(reader: Principal, terms: Sequence[QueryTerm]) -> QuerySet[TargetRow]:
    """A word with no key is a glob for, or a part of, the stack, the environment or the last apply's repository."""
    applies = RunRow.objects.filter(phase=Phase.APPLY, status=Status.SUCCEEDED, **_SAME_TARGET).order_by("-began_at")
    repository = Coalesce(Subquery(applies.values("repository")[:1]), Value(""), output_field=TextField())
    targets = readable(TargetRow.objects.alias(repository=repository), reader)
    return targets.filter(target_condition(terms)).order_by("stack", "environment")


def target_condition(terms: Sequence[QueryTerm]) -> Q:
    """For any table with a `stack`, an `environment` and a `repository`."""
    conditions = []
    for term in terms:
        columns = [TARGET_KEYS[term.key]] if term.key else ["stack", "environment", "repository"]
        found = Q(*(matches_any_glob(column, name_globs(term)) for column in columns), _connector=Q.OR)
        conditions.append(~found if term.negated else found)
    return Q(*conditions)


def name_globs(term: QueryTerm) -> list[str]:
    """A word with no key and no `*` may be any part of a name."""
    return [value if term.key or "*" in value else f"*{value}*" for value in term.values]


def is_drifting() -> Q:
    return Q(Exists(DriftEpisodeRow.objects.filter(ended_at=None, **_SAME_TARGET)))


def has_findings(reader: Principal, now: datetime) -> Q:
    return Q(Exists(findings_matching(Query(()), reader, now).filter(**_SAME_TARGET)))


def target_statuses(reader: Principal, targets: Sequence[TargetRow], now: datetime) -> list[TargetStatus]:
    """In the same number of queries for any number of targets."""
    stacks = {target.stack for target in targets}
    applied = {Target.of(run): run for run in last_applies(targets)}
    counted = (
        open_findings_of_stacks(reader, stacks, now)
        .order_by()
        .values_list("stack", "environment")
        .annotate(Count("id"))
    )
    findings = {Target(stack, environment): count for stack, environment, count in counted}
    drifting = episode_details(list(visible_episodes(reader).filter(stack__in=stacks, ended_at=None)))
    by_target = {Target.of(episode.row): episode for episode in drifting}
    checks = RunRow.objects.filter(id__in=[target.last_check for target in targets]).defer("terms", "words")
    checked = {Target.of(run): run for run in checks}
    return [
        TargetStatus(
            status.target, applied.get(key), findings.get(key, 0), by_target.get(key), status, checked.get(key)
        )
        for status in drift_check_statuses(targets, now)
        for key in [Target.of(status.target)]
    ]


def open_findings_of_stacks(reader: Principal, stacks: Iterable[str], now: datetime) -> QuerySet[FindingRow]:
    return findings_matching(Query(()), reader, now).filter(stack__in=stacks)


def runs_of_stack(reader: Principal, stack: str) -> QuerySet[RunRow]:
    """Newest first. The search term uses the index, and the column separates names that differ only in case."""
    runs = RunRow.objects.filter(terms__contains=[hash64(term_text("stack", stack))], stack=storable(stack))
    return readable(runs, reader).defer("terms", "words").order_by("-began_at", "-first_index")
