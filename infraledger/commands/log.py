"""`infraledger log`: searches the history."""

from __future__ import annotations

from infraledger.cli import common_flags
from infraledger.cli.argument_parsing import parse_with_query
from infraledger.cli.errors import EXIT_OK
from infraledger.cli.formatting import format_counts, format_table, shorten
from infraledger.client.api_calls import PagedResults, RunResponse
from infraledger.client.connection import Connection
from infraledger.client.responses import Document, get_objects, get_text
from infraledger.records.runs import Phase, Run, Status

_ABOUT = """\
Lists runs, newest first. Terms are joined by AND, a comma means OR, - negates, * globs, and bare
words search the text. It needs a person's token: a pipeline's cannot read."""
_EXAMPLES = """\
  infraledger log env:prod since:24h
  infraledger log 'resource:aws_db_instance.*' action:delete -status:blocked
  infraledger log verdict:violation --limit 500 --json"""
_HEADINGS = ("ID", "BEGAN (UTC)", "STACK", "ENV", "PHASE", "STATUS", "CHANGES", "VERDICT", "ACTOR", "INTENT")


def main(arguments: list[str]) -> int:
    parser = common_flags.new_parser("log", _ABOUT, _EXAMPLES, "%(prog)s [QUERY ...] [OPTIONS]")
    parser.add_argument("--limit", metavar="N", type=int, default=20, help="how many runs at most; by default 20")
    common_flags.add_server(parser, timeout=30)
    flags = parse_with_query(parser, arguments)
    found = PagedResults.fetch(Connection.from_flags(flags), "runs", flags.limit, q=flags.query)
    lines = format_table([_HEADINGS], map(_row, found.results))
    found.print(flags, lines, if_none="No run matches.", if_more="More runs match. Raise --limit, or narrow the query.")
    return EXIT_OK


def _row(document: Document) -> tuple[str, ...]:
    recorded = RunResponse.read(document)
    run = recorded.run
    controls = ", ".join(dict.fromkeys(get_text(finding, "control") for finding in get_objects(document, "findings")))
    return (
        recorded.response.id[:8],
        f"{recorded.began_at:%Y-%m-%d %H:%M}",
        run.stack,
        run.environment,
        str(run.phase),
        f"{run.status} (late)" if recorded.is_late else str(run.status),
        _changes(run),
        f"{recorded.response.verdict} ({controls})" if controls else recorded.response.verdict or "-",
        run.actor or "-",
        shorten(run.intent or ""),
    )


def _changes(run: Run) -> str:
    """An apply that has not succeeded did not do what it planned."""
    if run.result and run.result.counts:
        return format_counts(run.result.counts)
    planned = run.plan.known_counts if run.plan else None
    is_undone = planned and run.phase is Phase.APPLY and run.status is not Status.SUCCEEDED
    return format_counts(planned) + (" (planned)" if is_undone else "")
