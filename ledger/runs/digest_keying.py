"""Applies the digest key to a record's digests, before its id is derived or it is stored. See docs/formats.md."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from infraledger.engine.entry_store import Window
from infraledger.engine.index_keys import (
    IndexKey,
    Target,
    attachment_keys,
    gate_decisions_key,
    plan_applies_key,
    plan_changes_key,
    plan_file_key,
)
from infraledger.readers.digests import changes_hash
from infraledger.records.decisions import PostedApproval
from infraledger.records.fields import replaced
from infraledger.records.ids import target_id
from infraledger.records.plans import Change, Plan
from infraledger.records.runs import Attachment, Phase, Run
from ledger.log.keyring import DigestKey
from ledger.projections.entry_store import DatabaseEntryStore

# These save no plan file, so a plan's hash is of the text that they print.
_TOOLS_WITHOUT_FILES = ("pulumi", "cloudformation", "cdk", "ansible")
_DIGESTS = ("digest", "sensitive_digest", "placeholder_digest")
_ANY_ENTRY = Window(limit=1)


class KeyedRuns:
    """Keys runs' digests at once. The form of each plan's hash depends on the log, and is chosen later."""

    def __init__(self, runs: Sequence[Run]) -> None:
        key = DigestKey()
        self._hashes = [
            _PlanHash.of(key, Target.of(run), run.plan.hash, is_of_text=_hash_is_of_text(run, run.plan))
            if run.plan and run.plan.hash and not _is_keyed(key, run.plan)
            else None
            for run in runs
        ]
        # As they will be unless the log has their plans' hashes in the other form.
        self.expected = [
            replaced(run, plan=_keyed_plan(key, Target.of(run), run.plan, plan_hash)) if run.plan else run
            for run, plan_hash in zip(runs, self._hashes, strict=True)
        ]
        self.index_keys = [key for plan_hash in filter(None, self._hashes) for key in plan_hash.index_keys]

    def for_log(self, store: DatabaseEntryStore) -> list[Run]:
        store.prefetch(self.index_keys)
        return [
            replaced(run, plan=replaced(run.plan, hash=form)) if run.plan and form and form != run.plan.hash else run
            for run, form in zip(self.expected, _chosen_forms(store, self._hashes), strict=True)
        ]


def keyed_runs(runs: Sequence[Run]) -> list[Run]:
    return KeyedRuns(runs).for_log(DatabaseEntryStore())


def keyed_attachment(attachment: Attachment) -> Attachment:
    key, store = DigestKey(), DatabaseEntryStore()
    target, plan_hash, content = Target.of(attachment), attachment.plan_hash, attachment.changes_hash
    # A saved plan's hash is enough to find it, so a client sends these only with the hash of a plan's text.
    is_of_text = bool(content or attachment.commit)
    if content and not _is_in_log(store, [plan_changes_key(target, content, attachment.commit)]):
        content = key.keyed(target_id(*target), "changes", content)
    if plan_hash:
        [plan_hash] = _chosen_forms(store, [_PlanHash.of(key, target, plan_hash, is_of_text=is_of_text)])
    return replace(attachment, plan_hash=plan_hash, changes_hash=content)


def keyed_approvals(approvals: Sequence[PostedApproval]) -> list[PostedApproval]:
    """An approval may name its plan by the keyed hash that the ledger shows, or by the plain hash of its text."""
    key, store = DigestKey(), DatabaseEntryStore()
    hashes = [
        _PlanHash.of(key, Target(approval.stack or "", approval.environment or ""), approval.plan_hash)
        if approval.plan_hash
        else None
        for approval in approvals
    ]
    store.prefetch(index_key for plan_hash in filter(None, hashes) for index_key in plan_hash.index_keys)
    forms = _chosen_forms(store, hashes)
    return [replace(approval, plan_hash=form) for approval, form in zip(approvals, forms, strict=True)]


class _PlanHash(NamedTuple):
    target: Target
    given: str
    keyed: str
    expected: str  # one of those two, for a log that has neither

    @classmethod
    def of(cls, key: DigestKey, target: Target, given: str, *, is_of_text: bool = False) -> "_PlanHash":
        keyed = key.keyed(target_id(*target), "plan", given)
        return cls(target, given, keyed, keyed if is_of_text else given)

    @property
    def index_keys(self) -> list[IndexKey]:
        return [*_plan_index_keys(self.target, self.keyed), *_plan_index_keys(self.target, self.given)]


def _chosen_forms(store: DatabaseEntryStore, hashes: Iterable[_PlanHash | None]) -> list[str | None]:
    """Keyed or as given. Not every record says what its hash is of, so the form already in the log is reused."""
    chosen: dict[str, str] = {}
    forms: list[str | None] = []
    for plan in hashes:
        if plan and plan.keyed not in chosen:
            known = (
                form for form in (plan.keyed, plan.given) if _is_in_log(store, _plan_index_keys(plan.target, form))
            )
            chosen[plan.keyed] = next(known, plan.expected)
        forms.append(chosen[plan.keyed] if plan else None)
    return forms


def _is_in_log(store: DatabaseEntryStore, keys: Sequence[IndexKey]) -> bool:
    store.prefetch(keys)
    return any(store.positions(key, _ANY_ENTRY) for key in keys)


def _is_keyed(key: DigestKey, plan: Plan) -> bool:
    """It was read back from this ledger."""
    return (plan.digest_scheme or "").endswith(key.name)


def _keyed_plan(key: DigestKey, target: Target, plan: Plan, plan_hash: _PlanHash | None) -> Plan:
    if _is_keyed(key, plan):
        return plan
    keyed = partial(key.keyed, target_id(*target))

    def keyed_change(change: Change) -> Change:
        digests = {name: keyed(change.address, digest) for name in _DIGESTS if (digest := getattr(change, name))}
        return replaced(change, **digests) if digests else change

    has_scheme = plan.digest_scheme or _has_digests(plan)
    return replaced(
        plan,
        hash=plan_hash.expected if plan_hash else None,
        changes_hash=plan.changes_hash and keyed("changes", plan.changes_hash),
        digest_scheme="+".join(filter(None, [plan.digest_scheme, key.name])) if has_scheme else None,
        changes=plan.changes and tuple(map(keyed_change, plan.changes)),
        drift=plan.drift and tuple(map(keyed_change, plan.drift)),
        ignored_drift=tuple(map(keyed_change, plan.ignored_drift)),
        variables=plan.variables and {name: keyed(f"var.{name}", digest) for name, digest in plan.variables.items()},
    )


def _plan_index_keys(target: Target, plan_hash: str) -> list[IndexKey]:
    """The index keys of the entries that can name this plan."""
    made = plan_file_key(target, plan_hash)
    return [made, plan_applies_key(target, plan_hash), gate_decisions_key(made), *attachment_keys([made])]


def _has_digests(plan: Plan) -> bool:
    changes = (*(plan.changes or ()), *(plan.drift or ()), *plan.ignored_drift)
    return bool(plan.variables) or any(getattr(change, name) for change in changes for name in _DIGESTS)


def _hash_is_of_text(run: Run, plan: Plan) -> bool:
    """If the sender does not say, a lock file's hash or a state's serial shows that the plan was a saved one."""
    if run.phase is Phase.STATE:  # it is of the command's arguments, and an import's ID can be a secret
        return True
    if plan.inputs_listed or plan.hash_of_text or plan.changes is None:
        return bool(plan.hash_of_text)
    if run.tool and run.tool.name in _TOOLS_WITHOUT_FILES:
        return True
    is_saved = run.lock_hash is not None or (run.state is not None and run.state.serial_before is not None)
    return not is_saved and plan.changes_hash == changes_hash(plan.changes)
