"""The rules as they apply to one target at one time, and who is who under them and the ledger's accounts."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

from infraledger.engine.entry_store import UNTRACKED, EntryStore, MemoryEntryStore, Window
from infraledger.engine.index_keys import RULES_KEY, HasTarget, Target, account_key
from infraledger.engine.merged_runs import MergedRun
from infraledger.records import globs
from infraledger.records.administration import UserChange
from infraledger.records.entries import Entry, EntrySource, of_kind
from infraledger.records.rules import EnvironmentRules, People, Requirements, Rules, StackRules, TicketRules, TrustLevel

# The mailbox, without a `+tag` or the numeric id that GitHub's and GitLab's no-reply addresses begin with.
_MAILBOX = re.compile(r"(?:\d+[+-](?=[^@]+@users\.noreply\.))?([^@+]+)[^@]*@[^@]+")


class AccountLookup:
    """Reads only the accounts that are asked for, so the number of users does not slow a verdict."""

    def __init__(self, store: EntryStore, window: Window = UNTRACKED) -> None:
        self._store, self._window = store, window._replace(limit=1)
        self._last_entries: dict[str, UserChange | None] = {}

    def find(self, name: str) -> UserChange | None:
        """The account that has this name, address or login, as its last change of aliases left it."""
        mention = self._last_entry(name)
        account = mention and self._last_entry(mention.name)
        if not account or name.casefold() not in account.names:
            return None
        self._last_entries.update(dict.fromkeys(account.names, account))
        return account

    def prefetch(self, names: Iterable[str]) -> None:
        """Looks these up together: first the names, and then the accounts that they lead to."""
        wanted = {*names}
        wanted.update(filter(None, [mailbox_of(name) for name in wanted]))
        mentions = of_kind(UserChange, self._store.find(*map(account_key, wanted), window=self._window))
        self._store.find(*(account_key(entry.record.name) for entry in mentions), window=self._window)

    def _last_entry(self, name: str) -> UserChange | None:
        name = name.casefold()
        if name not in self._last_entries:
            entries = of_kind(UserChange, self._store.find(account_key(name), window=self._window))
            self._last_entries[name] = entries[-1].record if entries else None
        return self._last_entries[name]


def empty_account_lookup() -> AccountLookup:
    return AccountLookup(MemoryEntryStore())


def mailbox_of(address: str) -> str | None:
    """`alice` for `alice@acme.example`. None for a name that is not an address."""
    match = _MAILBOX.fullmatch(address.casefold())
    return match[1] if match else None


@dataclass(frozen=True)
class Rulebook:
    requirements: Requirements
    people: People
    names_environment: bool  # False when no rules name the environment, and the requirements are the defaults
    index: int | None = None  # of the entry that holds this version of the rules
    accounts: AccountLookup = field(default_factory=empty_account_lookup, compare=False, repr=False)
    tickets: TicketRules = field(default_factory=TicketRules)
    _resolved: dict[str, frozenset[str]] = field(default_factory=dict, init=False, compare=False, repr=False)

    def canonical_name(self, name: str) -> str:
        """One name for each person: their name in the rules' aliases, else their account's name, else the one given."""
        names = self.names_of(name)
        if len(names) == 1:
            return name.casefold()
        return min(names & self._aliases.keys() or self._accounts_among(names))

    def names_of(self, name: str) -> frozenset[str]:
        """Every name of this person, case-folded, through the rules' aliases and the accounts'."""
        name = name.casefold()
        if name not in self._resolved:
            names, pending = {name}, [name]
            while pending:
                linked = self._linked_to(pending.pop()) - names
                names |= linked
                pending += linked
            self._resolved.update(dict.fromkeys(names, frozenset(names)))
        return self._resolved[name]

    def is_one_of(self, name: str, names: Iterable[str | None]) -> bool:
        """Matches by aliases only. Use it wherever a match grants something."""
        return not self.names_of(name).isdisjoint(other.casefold() for other in names if other)

    def may_be_one_of(self, name: str, names: Iterable[str | None]) -> bool:
        """Like `is_one_of`, but also guesses that an unknown `alice@host` is the account `alice`.

        Use it only where a match refuses something, as among a change's authors.
        """
        own = self.names_of(self.guessed_account(name) or name) | self.names_of(name)
        return any(
            other.casefold() in own or (mailbox_of(other) in own and self.guessed_account(other) is not None)
            for other in filter(None, names)
        )

    def guessed_account(self, name: str) -> str | None:
        """The account that an email address probably belongs to, when no account lists that address."""
        mailbox = mailbox_of(name)
        if not mailbox or self._accounts_among(self.names_of(name)):
            return None
        return min(self._accounts_among(self.names_of(mailbox)), default=None)

    def names_without_account(self, names: Iterable[str]) -> list[str]:
        """The names that belong to no account and no bot. Any approver could be one of these people."""
        people = (name for name in dict.fromkeys(names) if not self.is_bot(name))
        return [name for name in people if not self._accounts_among(self.names_of(self.guessed_account(name) or name))]

    def has_forge_id(self, name: str, identity: str) -> bool:
        """Whether this person is known by a numeric id on that forge, so that no other account there is theirs."""
        forge = identity.partition(":")[0] + ":"
        return any(alias.startswith(forge) for alias in self.names_of(name))

    def is_bot(self, name: str) -> bool:
        return any(
            globs.matches(glob, alias)
            for glob in self.people.bots
            for alias in (name.lower(), self.canonical_name(name))
        )

    def trusts(self, source: str) -> bool:
        return self.requirements.trust is TrustLevel.CLAIMED or source in (EntrySource.FORGE, EntrySource.PERSON)

    def may_approve(self, name: str) -> bool:
        return self._is_listed(name, self.requirements.approvers)

    @property
    def break_glass_approvers(self) -> tuple[str, ...] | None:
        own = self.requirements.break_glass.approvers
        return self.requirements.approvers if own is None else own

    def may_authorize(self, name: str) -> bool:
        return self._is_listed(name, self.break_glass_approvers)

    def expand_approvers(self, listed: Iterable[str], *, excluding: Sequence[str | None] = ()) -> list[str]:
        """The listed names and the members of the listed teams, without bots and without `excluding`."""
        members = list(self._members(listed))
        self.accounts.prefetch(members)
        return [name for name in members if not self.is_bot(name) and not self.may_be_one_of(name, excluding)]

    def _is_listed(self, name: str, listed: Iterable[str] | None) -> bool:
        return not self.is_bot(name) and (listed is None or self.is_one_of(name, self._members(listed)))

    def _members(self, listed: Iterable[str]) -> Iterator[str]:
        teams = {f"@{team.casefold()}": members for team, members in (self.people.teams or {}).items()}
        for name in listed:
            yield from teams.get(name.casefold(), [name])

    def _linked_to(self, name: str) -> set[str]:
        account = self.accounts.find(name)
        in_rules = (names for names in self._aliases.values() if name in names)
        return set(account.names if account else ()).union(*in_rules)

    def _accounts_among(self, names: Iterable[str]) -> set[str]:
        return {account.name.casefold() for account in map(self.accounts.find, names) if account}

    @cached_property
    def _aliases(self) -> dict[str, set[str]]:
        """All the names of each person in the rules' aliases."""
        aliases = self.people.aliases or {}
        return {name.casefold(): {alias.casefold() for alias in (name, *aliases[name])} for name in aliases}


def rules_at(store: EntryStore, moment: datetime, below: int) -> Entry[Rules] | None:
    """The version in force at a moment that is no later than entry `below`, so that no later push can alter it."""
    window = Window(until=moment, until_index=below, limit=1, untracked=True)
    return next(iter(of_kind(Rules, store.find(RULES_KEY, window=window))), None)


def latest_rules(store: EntryStore) -> Entry[Rules] | None:
    return next(iter(of_kind(Rules, store.find(RULES_KEY, window=Window(limit=1)))), None)


def rulebook_for_run(store: EntryStore, run: MergedRun, version: Rules | None = None) -> Rulebook:
    """The rules in force when the run began, unless another `version` is given."""
    return rulebook_at(store, run.record, run.began_by, run.effective_entry.index, version)


def rulebook_at(
    store: EntryStore, target: HasTarget, moment: datetime, below: int, version: Rules | None = None
) -> Rulebook:
    """Also uses the accounts as they were at that moment, so that a later change of aliases alters no verdict."""
    accounts = AccountLookup(store, Window(until=moment, until_index=below, untracked=True))
    return build_rulebook(version or rules_at(store, moment, below), target, accounts)


def current_rulebook(store: EntryStore, target: HasTarget) -> Rulebook:
    return build_rulebook(latest_rules(store), target, AccountLookup(store))


def build_rulebook(
    version: Entry[Rules] | Rules | None, target: HasTarget, accounts: AccountLookup | None = None
) -> Rulebook:
    """Without `accounts`, it knows people only by the rules' own aliases."""
    rules, index = (version.record, version.index) if isinstance(version, Entry) else (version or Rules(), None)
    environment, accounts = environment_rules(rules, target.environment), accounts or empty_account_lookup()
    tickets = rules.tickets or TicketRules()
    if environment is None:
        return Rulebook(
            Requirements(), rules.people, names_environment=False, index=index, accounts=accounts, tickets=tickets
        )
    requirements = environment.requirements
    for stacks in environment.stacks:
        if globs.matches(stacks.glob, target.stack.lower()):
            requirements = _apply_stack_overrides(requirements, stacks)
    return Rulebook(requirements, rules.people, names_environment=True, index=index, accounts=accounts, tickets=tickets)


def rulebooks_in_scope(
    version: Entry[Rules] | None, scope: HasTarget, accounts: AccountLookup | None = None
) -> dict[Target, Rulebook]:
    """For a scope of globs, such as a waiver's: its own rulebook, then one for each rules table that overlaps it."""
    rules = version.record if version else Rules()
    named = [name for environment in rules.environments for name in (environment.name, *environment.also)]
    rulebooks: dict[Target, Rulebook] = {}
    for environment in _overlapping_globs(scope.environment, named):
        table = environment_rules(rules, environment)
        for stack in _overlapping_globs(scope.stack, [stacks.glob for stacks in table.stacks] if table else []):
            rulebooks[Target(stack, environment)] = build_rulebook(version, Target(stack, environment), accounts)
    return rulebooks


def _overlapping_globs(glob: str, patterns: Iterable[str]) -> list[str]:
    overlapping = (pattern for pattern in patterns if globs.overlap(glob.lower(), pattern))
    return [glob, *(pattern for pattern in overlapping if not globs.matches(pattern, glob.lower()))]


def environment_rules(rules: Rules, environment: str) -> EnvironmentRules | None:
    """The table with this name, else the first in the file whose globs match it."""
    own = (table for table in rules.environments if table.name == environment)
    wider = (
        table for table in rules.environments if any(globs.matches(g, environment) for g in (table.name, *table.also))
    )
    return next(own, None) or next(wider, None)


def _apply_stack_overrides(requirements: Requirements, stacks: StackRules) -> Requirements:
    for table, _, key in (dotted.partition(".") for dotted in stacks.overrides):
        value, inherited = getattr(stacks.requirements, table), getattr(requirements, table)
        if key and inherited is not None:
            value = replace(inherited, **{key: getattr(value, key)})
        requirements = replace(requirements, **{table: value})
    return requirements
