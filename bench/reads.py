"""What reading costs on a large history, against the same on a small one."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import count, islice
from urllib.parse import quote, urlencode

from bench.client import BenchClient
from bench.servers import BenchServer
from bench.table import ResultRow
from bench.workload import WORDS
from infraledger.records.times import EPOCH, format_time

_API = "/api/v1/runs"
_MAX_RATIO, _MAX_MILLISECONDS = 2, 100
_SLOW, _SLOW_REPEATS = 500, 3  # a request that takes this many milliseconds is made no more often than this

# Each row is the slowest of its queries. {commit} and the like are taken from the run in the middle of the history.
QUERIES = {
    "Common terms": (
        *("env:prod", "stack:core-00", "phase:apply", "status:succeeded", "repo:infra-0", "actor:user0"),
        *("approver:user0", "type:aws_s3_instance", "action:delete", "attribute:tags", "label:team", "is:destructive"),
        *("verdict:compliant", "-env:dev", "env:prod,staging phase:apply stack:core-01"),
    ),
    "Uncommon terms": (
        *("stack:team0-42", "status:failed", "actor:user399", "approver:user399", "type:aws_waf_alarm"),
        *("policy:rule-30", "finding:policy-failed", "verdict:violation", "is:break-glass"),
        *("is:rollback", "is:rolled-back", "is:cause", "is:failure", "is:empty"),
        "env:prod status:failed stack:core-50",
    ),
    "People": ("author:user0", "person:user0", "person:user399", "author:user399"),
    "Words that name a person, a stack or an environment": ("user399", "prod", "core-07 staging"),
    "Values": (f"value:{WORDS[0]}", f"value:{WORDS[900]}", "value:10.1.*", f"value:{WORDS[0]} stack:core-07"),
    "A commit or pull request": ("commit:{commit}", "pr:{pull_request}"),
    "Terms that match nothing": (
        *("env:none", "stack:none", "status:blocked", "repo:none", "commit:0000000", "pr:1", "actor:none"),
        *("approver:none", "type:none", "action:forget", "attribute:none", "policy:none", "label:none", "is:waived"),
        *("value:none", "value:*none*"),
    ),
    "Common terms that never meet": ("phase:plan verdict:compliant", "env:prod env:dev", "stack:core-00 repo:infra-1"),
    "Negations that leave little": ("-status:succeeded", "-env:dev,staging,prod", "-phase:plan,apply,drift"),
    "A negated repository or label that leaves nothing": ("-repo:infra-*", "-label:team"),
    "Globs": ("stack:core-*", "stack:team*", "stack:*-42", "stack:*none*", "type:aws_iam_*", "actor:user*", "pr:*"),
    "Periods": ("since:7d", "until:{day}", "since:{day} until:{day} env:prod", "until:2001-01-01"),
    "A resource": ("resource:{address}", "resource:aws_none.none"),
    "Resource globs": (
        *("resource:aws_s3_instance.*", "resource:aws_waf_alarm.*", "resource:*{name}*", "resource:*nothing*"),
        "resource:*{generation}*",
    ),
    "Common words": (WORDS[0], f"{WORDS[0]} {WORDS[1]}", "aws_s3_instance"),
    "Rare words": (WORDS[900], WORDS[15_000], "{ticket}", "{address}"),
    "Words that match nothing": ("nothing", "aws_s3_nothing"),
    "Two letters that match nothing": ("zq",),
}

# Other pages, likewise. {hot} is the address that runs change most, and {at} a time in the newest era.
PAGES = {
    "Resource history": ("/resources?address={address}", "/resources?address=aws_none.none"),
    "History of the busiest resource": (
        *("/resources?address={hot}", "/resources?address={hot}&stack=core-00&environment=prod"),
    ),
    "Addresses like a glob": ("/resources?address=aws_s3_instance", "/resources?address={name}"),
    "Investigation of a stack": (
        *("/investigate?at={at}&q=env:prod+stack:core-07", "/investigate?at={day}&q=env:prod+stack:core-07"),
    ),
    "Investigation of a resource": ("/investigate?at={day}&q=resource:{address}",),
    "Investigation of the busiest resource": ("/investigate?at={at}&q=resource:{hot}",),
    "Investigation of everything": ("/investigate?at={at}", "/investigate?at={day}&q=env:prod"),
    "Findings": ("/findings", "/findings?state=resolved"),
    "Findings, searched": (
        *("/findings?q=env:prod+stack:core-0*", "/findings?q=finding:unapproved", "/findings?q=actor:user1"),
        *("/findings?q=nothing", "/findings?state=resolved&q=env:prod"),
    ),
    "Rollouts": ("/rollouts", "/rollouts?cursor={cursor}"),
    "A rollout": ("/rollouts/{rollout}",),
    "Rollouts, searched": (
        "/rollouts?q=env:prod+stack:core-07",
        "/rollouts?q=pr:{pull_request}",
        "/rollouts?q=nothing",
    ),
    "Stacks, with what is merged and not applied": ("/stacks", "/stacks/core-00"),
    "Promotion and drift": ("/promotion", "/drift"),
    "Awaiting you": ("/approvals",),
    "Awaiting you, its count in the navigation": ("/approvals/count",),
    "Overview": ("/overview", "/overview?q=env:prod"),
}

_MIDDLE = r"""
    SELECT began_at, first_index, left(commit, 7), pull_requests[1], ticket, address,
        substring(address, '\.(\w+)\['), substring(address, 'gen[0-9]+')
    FROM (SELECT * FROM ledger_runrow WHERE phase = 'apply' AND began_at >= (
        SELECT min(began_at) + (%s - min(began_at)) / 2 FROM ledger_runrow
    ) ORDER BY began_at LIMIT 100) AS later
    JOIN ledger_runresource ON run = first_index
    JOIN LATERAL (SELECT address FROM ledger_resource r WHERE r.id = resource) AS named ON address LIKE '%%]'
    ORDER BY began_at, address LIMIT 1
"""
_NEWEST = """
    SELECT first_index, id, began_at FROM ledger_runrow WHERE sender = 'history' AND phase <> 'drift'
    ORDER BY began_at DESC LIMIT 1000
"""
_ROLLOUT = (
    "SELECT rollout FROM ledger_rolloutrun WHERE owner = ANY(%s) AND number IS NOT NULL ORDER BY began_at LIMIT 1"
)
_HOT = """
    SELECT address FROM ledger_resource WHERE id = (
        SELECT mode() WITHIN GROUP (ORDER BY resource) FROM ledger_runresource WHERE run = ANY(%s)
    )
"""


def measure(small: BenchServer, large: BenchServer, *, repeats: int, pages: bool) -> Iterator[ResultRow]:
    paths = [paths_in(ledger, pages=pages) for ledger in (small, large)]
    with closing(_reader(small, pages)) as one, closing(_reader(large, pages)) as other:
        for what in paths[0]:
            timed = [_p95s((one, other), pair, repeats) for pair in zip(paths[0][what], paths[1][what], strict=True)]
            yield _row(what, *map(max, zip(*timed, strict=True)))


def _reader(ledger: BenchServer, pages: bool) -> BenchClient:
    """Plans await an operator, and not a viewer."""
    return ledger.signed_in(*ledger.user("operator")) if pages else ledger.viewer(in_browser=False)


def _row(what: str, small: float, large: float) -> ResultRow:
    target = f"≤ {_MAX_RATIO}×, or < {_MAX_MILLISECONDS} ms"
    met = large <= _MAX_RATIO * small or large < _MAX_MILLISECONDS
    return ResultRow(f"{what}, p95", f"{large:,.0f} ms", f"{small:,.0f} ms", large / small, target, met)


def paths_in(ledger: BenchServer, *, pages: bool) -> dict[str, list[str]]:
    with ledger.database() as database:
        indexes, ids, times = zip(*database.execute(_NEWEST), strict=True)
        [(began_at, index, *found)] = database.execute(_MIDDLE, [times[0]])
        [(hot,)] = database.execute(_HOT, [list(indexes)])
        [(rollout,)] = database.execute(_ROLLOUT, [list(ids)])
    names = dict(zip(("commit", "pull_request", "ticket", "address", "name", "generation"), found, strict=True))
    names |= {"day": began_at.date(), "hot": hot, "rollout": rollout, "at": format_time(times[0])}
    names["cursor"] = f"{round((began_at - EPOCH).total_seconds() * 10**6)}-{index}"
    history, run_prefix = ("/", "/runs") if pages else (_API, _API)
    searches = {
        what: [f"{history}?{urlencode({'q': query.format(**names)})}" for query in queries]
        for what, queries in QUERIES.items()
    }
    quoted = {name: quote(str(value)) for name, value in names.items()}
    others = {what: [path.format(**quoted) for path in paths] for what, paths in PAGES.items()}
    return {
        **({"History page": [history]} if pages else {}),
        "History API": [_API],
        "A page halfway down": [f"{history}?cursor={names['cursor']}"],
        "A run": [f"{run_prefix}/{run}" for run in ids[:2]],
        **searches,
        **(others if pages else {}),
    }


def _p95s(clients: Sequence[BenchClient], paths: Sequence[str], repeats: int) -> list[float]:
    """The two histories take turns. The first turn warms the caches, and is not counted."""
    turns = (list(map(BenchClient.milliseconds, clients, paths)) for _ in count())
    next(turns)
    timed = list(islice(turns, min(repeats, _SLOW_REPEATS)))
    if min(map(max, timed)) < _SLOW:
        timed += islice(turns, repeats - len(timed))
    return [sorted(times)[math.ceil(0.95 * len(times)) - 1] for times in zip(*timed, strict=True)]
