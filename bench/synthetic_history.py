"""Makes a long history from one real era, by copying its projections. bench/README.md says what that leaves out.

Each step commits alone, and is skipped once it is done.
"""

import sys
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha1

from bench import workload
from bench.servers import BenchServer, Database
from bench.workload import ERA, era_names
from infraledger.records.ids import target_id
from infraledger.reports.rollout_runs import NO_ROLLOUT
from ledger.db.columns import hash64

FIRST_COPY = 10**8  # an index in the log that no real entry reaches
_ROOM = 2 * ERA  # for an era's indexes

# An era's number, how far its indexes are moved on, and how much older it is. Older eras have lower indexes.
_ERAS = f"""(
    SELECT era, {FIRST_COPY} + (%(eras)s - era) * {_ROOM}::bigint AS shift, era * %(span)s AS age,
        'team' || mod(era, {workload.GROUPS}) || '-' AS team
    FROM generate_series(%(oldest)s::int, %(newest)s::int, -1) AS era
) AS eras"""
_STACK = "replace(stack, 'team0-', team)"


def _ids(*columns: str) -> dict[str, str]:
    return {name: f"md5({name}::text || era)::uuid" for name in columns}


def _older(*columns: str) -> dict[str, str]:
    return {name: f"{name} - age" for name in columns}


# For each table, the columns in which a copy differs.
_RUNS = {
    "first_index": "first_index + shift",
    **_ids("id", "rollback_of"),
    **_older("began_at", "finished_at", "received_at", "first_planned_at"),
    "stack": _STACK,
    "state_key": "replace(state_key, 'team0-', team)",
    "ticket": "replace(ticket, upper(%(old_tickets)s), upper(%(tickets)s))",
    "words": "replace(replace(words, %(old_tickets)s, %(tickets)s), %(old_generation)s, %(generation)s)",
    "commit": "commit_hash",
    "pull_requests": "array_remove(ARRAY[pull_request], NULL)",
    "terms": "term_ids",
}
_TOUCHES = {"run": "run + shift", "resource": "coalesce(renamed.id, resource)"}
_OVERSIGHT = {
    "ledger_findingrow": {**_ids("id", "owner", "run"), **_older("opens_at"), "stack": _STACK},
    "ledger_closure": {**_ids("subject"), **_older("at")},
    "ledger_episode": {
        **_ids("owner", "last_check", "ended_by", "finding"),
        **_older("began_at", "last_seen_at"),
        "ended_at": "coalesce(ended_at, last_seen_at) - age",
        "stack": _STACK,
    },
    "ledger_incidentrow": {**_ids("owner"), **_older("began_at", "closed_at"), "stack": _STACK},
    "ledger_incidentrun": {**_ids("owner", "run"), "stack": _STACK},
    "ledger_proposal": {"index": "index + shift", **_ids("plan"), **_older("at"), "stack": _STACK},
}
# A target has its findings once, however long its history.
_SOME_OF = {"ledger_findingrow": "ledger_findingrow WHERE owner NOT IN (SELECT owner FROM ledger_targetrow)"}
# The tables that change most with the code, and are quick to rebuild. Copied index and dependency rows get keys that
# nothing looks up, since their entries are not in the log. They only give the indexes a realistic size.
INDEX_TABLES = {
    "ledger_runsummary": {"run": "run + shift"},
    "ledger_rolloutrun": {
        "first_index": "first_index + shift",
        **_ids("owner"),
        "rollout": f"CASE rollout WHEN '{NO_ROLLOUT}' THEN rollout ELSE md5(rollout::text || era)::uuid END",
        **_older("began_at", "merged_at", "applied_code_at"),
        "stack": _STACK,
    },
    "ledger_entryindex": {"key": "key # era"},
    "ledger_watch": {"key": "key # era"},
}
_LARGE = ("ledger_runrow", "ledger_runresource")
_NAMES = ("ledger_resource", "ledger_term")  # whose primary keys stay, since eras share rows

_SAVE_INDEX_DEFINITIONS = """
    INSERT INTO bench.owed_indexes
    SELECT indexname, CASE WHEN conname IS NULL THEN indexdef
        ELSE format('ALTER TABLE %%I ADD CONSTRAINT %%I %%s', tablename, conname, pg_get_constraintdef(oid)) END
    FROM pg_indexes LEFT JOIN pg_constraint ON conname = indexname
    WHERE tablename = %s AND (conname IS NULL OR %s) RETURNING name, definition LIKE 'ALTER%%'
"""


def has_begun(database: Database) -> bool:
    return database.execute("SELECT to_regnamespace('bench')").fetchall() != [(None,)]


def multiply(ledger: BenchServer, database: Database, eras: int) -> None:
    if not has_begun(database):
        _begin(database, eras)
    if (begun := database.execute("TABLE bench.eras").fetchall()[0][0]) != eras:
        sys.exit(f"{ledger.folder.path} holds {begun * ERA:,} runs, not {eras * ERA:,}. Choose another folder.")
    copier, done = _Copier(database, eras), {step for (step,) in database.execute("TABLE bench.done")}
    for step in (*map(str, reversed(range(1, eras))), *_OVERSIGHT, "targets", *INDEX_TABLES):
        if step not in done:
            with database.transaction():
                copier.take(step)
                database.execute("INSERT INTO bench.done VALUES (%s)", [step])
    _build_indexes(ledger, database)
    if "vacuum" not in done:
        database.execute("VACUUM ANALYZE")
        database.execute("INSERT INTO bench.done VALUES ('vacuum')")


def _begin(database: Database, eras: int) -> None:
    with database.transaction():
        database.execute(f"""
            CREATE SCHEMA bench;
            CREATE TABLE bench.eras AS SELECT {eras};
            CREATE TABLE bench.done (step text);
            CREATE TABLE bench.owed_indexes (name text, definition text);
            CREATE TABLE bench.runs AS TABLE ledger_runrow;
            CREATE TABLE bench.touches AS TABLE ledger_runresource;
            CREATE TABLE bench.terms AS TABLE ledger_term;
            CREATE TABLE bench.resources AS TABLE ledger_resource;
            ANALYZE bench.runs, bench.touches""")
        for table in (*_LARGE, *_NAMES):
            _drop_indexes(database, table)


class _Copier:
    """A copy is older, and has its own commits, pull requests, tickets, short-lived resources and small stacks."""

    def __init__(self, database: Database, eras: int) -> None:
        self._database, self._eras = database, eras
        database.execute("""
            CREATE TEMP TABLE new (first_index bigint, commit_hash text, pull_request bigint, term_ids bigint[]);
            CREATE TEMP TABLE renamed (old bigint, id bigint, text text)""")
        self._runs = database.execute("SELECT first_index, commit, pull_requests[1], terms FROM bench.runs").fetchall()
        self._terms = database.execute("SELECT id, text FROM bench.terms").fetchall()
        self._resources = database.execute("SELECT id, address FROM bench.resources").fetchall()

    def take(self, step: str) -> None:
        if not step.isdecimal() or step.endswith("0"):
            print(f"Copying {f'era {step}' if step.isdecimal() else step}", file=sys.stderr)
        if step.isdecimal():
            self._copy_runs(int(step))
            self._copy_touches(int(step))
        elif step == "targets":
            self._copy_targets()
        elif step in INDEX_TABLES:
            _drop_indexes(self._database, step)
            self._copy(step, INDEX_TABLES[step], step)
        else:
            self._copy(step, _OVERSIGHT[step], _SOME_OF.get(step, step))

    def _copy(self, table: str, altered: Mapping[str, str], source: str, era: int = 0) -> None:
        """Copies `source` for one era or, with era 0, for all of them."""
        columns = [column.name for column in self._database.execute(f"TABLE {table} LIMIT 0").description or ()]
        values = ", ".join(altered.get(name, f'"{name}"') for name in columns)
        names = ("tickets", "generation", "old_tickets", "old_generation")
        parameters = {
            **dict(zip(names, era_names(era)[:2] + era_names(0)[:2], strict=True)),
            **{"eras": self._eras, "oldest": era or self._eras - 1, "newest": era or 1},
            "span": workload.BETWEEN_RUNS * ERA,
        }
        self._database.execute(f"INSERT INTO {table} SELECT {values} FROM {_ERAS}, {source}", parameters)

    def _copy_runs(self, era: int) -> None:
        changed = [(number, new) for number, text in self._terms if (new := _term_in(era, text)) != text]
        ids = {number: str(number) for number, _ in self._terms} | {n: str(hash64(text)) for n, text in changed}
        self._rename("ledger_term", changed)
        rows = (
            (
                index,
                _commit_in(era, commit),
                number and _pull_request_in(era, number),
                "{" + ",".join([ids.get(term) or str(term ^ era) for term in terms]) + "}",  # a hash's has no text
            )
            for index, commit, number, terms in self._runs
        )
        self._load("new", rows)
        self._copy("ledger_runrow", _RUNS, "bench.runs JOIN new USING (first_index) ORDER BY first_index", era)

    def _copy_touches(self, era: int) -> None:
        old, new = era_names(0)[1], era_names(era)[1]
        self._rename("ledger_resource", [(n, text.replace(old, new)) for n, text in self._resources if old in text])
        self._copy("ledger_runresource", _TOUCHES, "bench.touches LEFT JOIN renamed ON old = resource", era)

    def _copy_targets(self) -> None:
        firsts = self._database.execute("SELECT stack, environment, min(began_at) FROM ledger_runrow GROUP BY 1, 2")
        self._database.cursor().executemany(
            "INSERT INTO ledger_targetrow (owner, stack, environment, first_seen_at, retired_by, retired_because,"
            " renamed_to, awaits_apply) VALUES (%s, %s, %s, %s, '', '', '', false)"
            " ON CONFLICT (owner) DO UPDATE SET first_seen_at = excluded.first_seen_at",
            [(target_id(stack, environment), stack, environment, at) for stack, environment, at in firsts],
        )

    def _rename(self, table: str, texts: Iterable[tuple[int, str]]) -> None:
        self._load("renamed", ((old, hash64(text), text) for old, text in texts))
        self._database.execute(f"INSERT INTO {table} SELECT id, text FROM renamed ON CONFLICT DO NOTHING")

    def _load(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        self._database.execute(f"TRUNCATE {table}")
        with self._database.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)


def _term_in(era: int, text: str) -> str:
    key, _, value = text.partition(":")
    if key == "commit":
        return f"commit:{_commit_in(era, value)}"
    if key == "pr":
        return f"pr:{_pull_request_in(era, int(value))}"
    return text.replace(era_names(0)[2], era_names(era)[2]) if key == "stack" else text


def _commit_in(era: int, commit: str) -> str:
    return sha1(f"{era} {commit}".encode()).hexdigest()


def _pull_request_in(era: int, number: int) -> int:
    return number + era * 10_000


def _drop_indexes(database: Database, table: str) -> None:
    """Building an index at the end is many times quicker than updating it row by row."""
    for name, is_constraint in database.execute(_SAVE_INDEX_DEFINITIONS, [table, table not in _NAMES]).fetchall():
        database.execute(f"ALTER TABLE {table} DROP CONSTRAINT {name}" if is_constraint else f"DROP INDEX {name}")


def _build_indexes(ledger: BenchServer, database: Database) -> None:
    def build(name: str, definition: str) -> None:
        print(f"Building {name}", file=sys.stderr)
        with ledger.database() as own, own.transaction():
            own.execute(f"SET maintenance_work_mem = '512MB'; {definition}")
            own.execute("DELETE FROM bench.owed_indexes WHERE name = %s", [name])

    # A constraint locks its table against the other builds, so those go first. Then the slowest.
    order = "definition NOT LIKE 'ALTER%', name DESC"
    pending = database.execute(f"TABLE bench.owed_indexes ORDER BY {order}").fetchall()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda index: build(*index), pending))
