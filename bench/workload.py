"""The records that the benchmarks send. They are seeded, so every run of a benchmark sends the same ones."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import accumulate, count, product
from random import Random
from typing import cast
from uuid import NAMESPACE_URL, uuid5

from infraledger.records.ids import run_id
from infraledger.records.json_documents import Json, JsonObject
from infraledger.records.parser import load
from infraledger.records.plans import Plan
from infraledger.records.runs import Run
from infraledger.records.values import ValueChange

BETWEEN_RUNS = timedelta(days=3650) / 1_000_000
ENVIRONMENTS = ("dev", "staging", "prod")

# Every control has something to check, but that of `require_gate`: the gate has rows of its own.
RULES = """
[people]
teams = { sre = ["user0", "user1", "user2"] }

[environments.dev]

[environments.staging]
approvals = 1
policy_engines = ["conftest"]
promote_from = "dev"

[environments.prod]
approvals = 1
policy_engines = ["conftest"]
promote_from = "staging"
max_waiver = "60d"
drift_check_every = "30d"
freezes = [{ from = 2025-11-26T00:00:00Z, until = 2025-11-28T00:00:00Z, reason = "Sales week" }]
full_review = { approvals = 2, destroys = ["aws_db_cluster"], more_destroys_than = 20 }
break_glass = { approvers = ["@sre"] }
"""

# A history has eras of ERA runs. Names that hold an era's number come and go with it, as real ones do: tickets, pull
# requests, a fifth of the resources, and the small stacks, which take turns in nine groups. Era 0 is the newest.
ERA = 10_000
GROUPS = 9

_SERVICES = "s3 iam ec2 db eks sqs sns lambda route53 kms ecs lb cloudwatch vpc glue waf"
_PARTS = "instance policy role group rule bucket key record cluster attachment endpoint alarm"
_TYPES = [f"aws_{service}_{part}" for part, service in product(_PARTS.split(), _SERVICES.split())]
_SYLLABLES = ["".join(letters) for letters in product("bcdfghklmnprstvw", "aeiou", ("", "n", "r", "s", "l"))]
WORDS = list(dict.fromkeys("".join(Random(n).choices(_SYLLABLES, k=3)) for n in range(20_000)))
_ATTRIBUTES = ["tags", "policy", "name", *(f"{word}_id" for word in WORDS[500:800])]
_PEOPLE = [f"user{number}" for number in range(400)]
_BIG_STACKS = [f"core-{number:02}" for number in range(100)]
_ACTIONS = ["update"] * 12 + ["create"] * 6 + ["delete", "replace"]


def era_names(era: int) -> tuple[str, str, str]:
    """What marks an era's tickets, its resources and its small stacks."""
    return f"ops-{100 + era}", f"gen{era:03}", f"team{era % GROUPS}-"


def history(runs: int, end: datetime) -> Iterator[JsonObject]:
    """Oldest first. Each pull request is planned and applied in three environments, and has ten changes on average."""
    made: list[JsonObject] = []
    numbers, serials = count(), Counter[str]()
    for left in range(runs, 0, -1):
        made = made or _with_aftermath(next(numbers), era=(left - 1) // ERA)
        yield _with_state(made.pop(0), serials) | _times(end - BETWEEN_RUNS * left)


def following_runs(start: datetime) -> Iterator[JsonObject]:
    """What the busiest stacks do next, without times or end. Each target's first run finds a gap in its state."""
    first = int(start.timestamp()) * 1000
    serials: Counter[str] = Counter()
    for number in count(first):
        for run in _pull_request(number, era=0, changes=7, own=""):
            yield _with_state(run, serials, first)


def typical_runs(pipeline: int) -> Iterator[JsonObject]:
    """Plans and their applies of about 3 KB each, without end, and each as of the moment when it is made.

    A pipeline has stacks of its own, since a state's lock lets only one at a time work on it.
    """
    serials: Counter[tuple[Json, Json]] = Counter()
    for number in count(10**6 * (pipeline + 1)):
        for run in _pull_request(number, era=0, changes=7, own=f"p{pipeline:02}-"):
            target, started = (run["stack"], run["environment"]), datetime.now(UTC)
            state: JsonObject = {"key": "/".join(map(str, target)), "lineage": str(uuid5(NAMESPACE_URL, str(target)))}
            state["serial_before"] = serials[target]
            if run["phase"] == "apply":
                serials[target] += 1
                state["serial_after"] = serials[target]
            yield run | {"state": state} | _times(started, datetime.now(UTC) - started)


def runs_of_one_commit(stack: str, runs: int, *, with_times: bool) -> list[JsonObject]:
    """Plans and their applies in prod, a minute apart."""
    random, start = Random(stack), datetime.now(UTC) - timedelta(minutes=runs)
    pair = [run | {"stack": stack} for run in _pull_request(0, era=0, changes=7, own="")][-2:]
    plans = [{**cast(JsonObject, pair[0]["plan"]), "hash": _hash(random)} for _ in range(runs // 2 + 1)]
    return [
        pair[number % 2]
        | {"key": str(number), "plan": plans[number // 2]}
        | (_times(start + timedelta(minutes=number), timedelta(seconds=30)) if with_times else {})
        for number in range(runs)
    ]


def values_of(plan: Plan) -> Iterator[ValueChange]:
    """Each attribute goes from a word to a network."""
    random = Random(plan.hash)
    for change in plan.changes or ():
        for name in change.attributes or ():
            network = f"10.{random.randrange(256)}.{random.randrange(256)}.0/24"
            yield ValueChange(change.address, name, _skewed(random, WORDS), network)


def _with_aftermath(number: int, era: int) -> list[JsonObject]:
    """A third of the pull requests are followed by a drift check in prod, and one in a hundred by a rollback."""
    random, runs = Random(-number), list(_pull_request(number, era))
    last = runs[-1]
    stack = str(last["stack"])
    if random.random() < 0.01:
        runs.append(last | {"key": _hash(random)[-32:], "rollback_of": run_id(load(Run, last))})
    if random.random() < 0.33:
        drift = [_change(random, stack, era_names(era)[1])] if random.random() < 0.1 else []
        check = {name: last[name] for name in ("stack", "environment", "repository", "commit", "tool", "labels")}
        check |= {"key": _hash(random)[-32:], "phase": "drift", "status": "succeeded"}
        runs.append(check | {"plan": {"changes": [], "drift": drift}})
    return [run | {"depends_on": [_BIG_STACKS[int(stack[-2:]) // 4]]} for run in runs]


def _with_state(run: JsonObject, serials: Counter[str], first: int = 0) -> JsonObject:
    """Before one run in a thousand, somebody has written the state unrecorded."""
    key = f"{run['stack']}/{run['environment']}"
    serials[key] += Random(str(run["key"])).random() < 0.001
    state: JsonObject = {"key": key, "lineage": str(uuid5(NAMESPACE_URL, key)), "serial_before": first + serials[key]}
    if run["phase"] == "apply":
        serials[key] += 1
        state["serial_after"] = first + serials[key]
    return run | {"state": state}


def _pull_request(number: int, era: int, changes: int | None = None, own: str | None = None) -> Iterator[JsonObject]:
    random, (tickets, generation, team) = Random(number), era_names(era)
    stack = _skewed(random, _BIG_STACKS) if random.random() < 0.75 else f"{team}{random.randrange(100):02}"
    stack = stack if own is None else f"{own}{_skewed(random, _BIG_STACKS[:12])}"
    size = changes or min(max(round(random.lognormvariate(1.835, 1.1)), 1), 500)
    planned = {change["address"]: change for change in (_change(random, stack, generation) for _ in range(size))}
    shared = _about(random, stack, f"{tickets}{number % 10_000:04}")
    for environment in ENVIRONMENTS:
        digested = [change | {"digest": _hash(random)} for change in planned.values()]
        plan: JsonObject = {
            "hash": _hash(random),
            "changes_hash": _hash(random),
            "digest_scheme": "v1",
            "changes": digested,
        }
        run: JsonObject = shared | {"environment": environment, "plan": plan, "status": "succeeded"}
        yield run | {"key": _hash(random)[-32:], "phase": "plan", "policy_results": _policy_results(random)}
        yield run | {"key": _hash(random)[-32:], "phase": "apply"} | _ending(random, [*map(str, planned)])


def _about(random: Random, stack: str, ticket: str) -> JsonObject:
    author, number = _skewed(random, _PEOPLE), int(ticket.removeprefix("ops-"))
    pull_request: JsonObject = {
        "number": number,
        "title": _text(random, 6),
        "author": author,
        "head_commit": _hash(random)[-40:],
    }
    return {
        "stack": stack,
        "repository": f"git.example.com/acme/infra-{stack[-1]}",
        "commit": _hash(random)[-40:],
        "ref": "main",
        "pull_requests": [pull_request],
        "actor": author,
        "intent": _text(random, 9),
        "ticket": ticket.upper(),
        "pipeline": {"system": "github", "run_id": str(number), "url": f"https://git.example.com/runs/{number}"},
        "tool": {"name": "opentofu", "version": "1.11.5", "lock_hash": _hash(Random(stack))},
        "labels": {"team": WORDS[int(stack[-2:]) % 30]},
    }


def _change(random: Random, stack: str, generation: str) -> JsonObject:
    resource = Random(f"{stack} {_skewed(random, range(400))}")
    kind, module, name = _skewed(resource, _TYPES), resource.choice(WORDS[:50]), resource.choice(WORDS)
    instance = f'["{generation}-{random.choice(WORDS)}"]' if random.random() < 0.2 else ""
    return {
        "address": f"module.{module}.{kind}.{name}{instance}",
        "type": kind,
        "action": random.choice(_ACTIONS),
        "attributes": sorted({_skewed(random, _ATTRIBUTES) for _ in range(2)}),
    }


def _policy_results(random: Random) -> list[JsonObject]:
    results: list[JsonObject] = [{"engine": "conftest", "outcome": "pass", "count": 12}]
    if random.random() < 0.02:
        policy = f"rule-{_skewed(random, range(40))}"
        results.append({"engine": "conftest", "outcome": "fail", "policy": policy, "message": _text(random, 6)})
    return results


def _ending(random: Random, addresses: Sequence[str]) -> JsonObject:
    ending: JsonObject = {"approvals": [{"approver": _skewed(random, _PEOPLE)}]}
    if random.random() < 0.002:
        ending["break_glass"] = {"reason": _text(random, 5), "authorized_by": _PEOPLE[0]}
    if random.random() < 0.03:
        return ending | {"status": "failed", "result": {"errors": [_text(random, 12)]}}
    return ending | {"result": {"changes": [{"address": address, "outcome": "done"} for address in addresses]}}


def _times(start: datetime, took: timedelta = timedelta(seconds=90)) -> JsonObject:
    return {"started_at": start.isoformat(), "finished_at": (start + took).isoformat()}


def _text(random: Random, words: int) -> str:
    return " ".join(_skewed(random, WORDS) for _ in range(words))


def _hash(random: Random) -> str:
    return f"sha256:{random.randbytes(32).hex()}"


def _skewed(random: Random, values: Sequence[object]) -> str:
    """By Zipf's law: the second value is half as likely as the first, the third a third."""
    return str(random.choices(values, cum_weights=_zipf(len(values)))[0])


@cache
def _zipf(size: int) -> list[float]:
    return list(accumulate(1 / rank for rank in range(1, size + 1)))
