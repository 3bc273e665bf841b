"""`infraledger comment`: brings the pull request's comment and commit status up to date."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress

from infraledger.ci.discovery import origin_from_ci
from infraledger.ci.forges.api import ForgeDeniedError, ForgeError
from infraledger.ci.forges.cache import CachedForge
from infraledger.ci.forges.comments import WRITERS, PullRequestWriter, publish
from infraledger.ci.forges.forge import Forge
from infraledger.ci.forges.pull_request_lookup import detect_forge, posted_reviews, pull_requests_that_introduced
from infraledger.ci.origin import RunOrigin
from infraledger.cli import common_flags
from infraledger.cli.errors import EXIT_OK, BadInputError, CommandError, LedgerRefusedError, LedgerUnreachableError
from infraledger.cli.output import as_json, print_info, print_result, warn
from infraledger.client.api_calls import parsing_response
from infraledger.client.connection import Connection
from infraledger.records.credentials import repository_name
from infraledger.records.decisions import PostedApproval
from infraledger.records.field_types import WHOLE_NUMBER
from infraledger.records.json_documents import canonical_json
from infraledger.records.parser import dump, load
from infraledger.records.pull_request_comments import MAX_REVIEWS, CheckState, CommentRequest, CommentResponse
from infraledger.records.runs import Trigger

_ABOUT = """\
Keeps one comment and one commit status, named infraledger, up to date on the pull request, for all of
its stacks. Run it in GitHub Actions or GitLab CI after the plans. It exits 0 whatever the status is."""
_EXAMPLES = """\
  infraledger comment
  infraledger comment --pull-request 412 --dry-run"""
_MAX_CARRIED = 50  # pull requests whose reviews are read. The others' approvals count once an apply has claimed them


def main(arguments: list[str]) -> int:
    flags = _parse(arguments)
    forge, origin = detect_forge(os.environ), origin_from_ci(os.environ)
    if forge is None or not origin.repository:
        raise BadInputError(
            "This runs in GitHub Actions and GitLab CI. Elsewhere, give a forge sender “--option comment=true”."
        )
    try:
        _update_all(forge, origin, flags)
    except CommandError as error:
        if flags.pull_request or (origin.pipeline and origin.pipeline.trigger is Trigger.PULL_REQUEST):
            raise
        warn(str(error))  # a comment must not fail a deployment
    return EXIT_OK


def _update_all(forge: Forge, origin: RunOrigin, flags: Namespace) -> None:
    if not forge.has_token:
        raise BadInputError(f"There is no token for {forge.name}. {_permission_hint(forge)}")
    repository = repository_name(origin.repository or "")
    try:
        writers = list(_writers(forge, origin, flags.pull_request))
        for writer in writers:
            _update(_Reporter(Connection.from_flags(flags), forge, writer, repository), flags)
    except ForgeDeniedError:
        raise LedgerRefusedError(f"{forge.name} denied the token. {_permission_hint(forge)}") from None
    except ForgeError as error:
        raise LedgerUnreachableError(f"The pull request was not updated on {forge.name}: {error}.") from None
    if not writers:
        print_info("This pipeline has no pull request, so there is nothing to comment on.")


def _parse(arguments: list[str]) -> Namespace:
    parser = common_flags.new_parser("comment", _ABOUT, _EXAMPLES)
    parser.add_argument(
        "--pull-request",
        metavar="NUMBER",
        type=common_flags.argument_type(WHOLE_NUMBER.read),
        help="by default the pipeline's, or the one whose merge started it",
    )
    group = common_flags.add_server(parser, timeout=common_flags.GATE_TIMEOUT)
    group.add_argument("--dry-run", action="store_true", help="print the comment, and write nothing")
    return parser.parse_args(arguments)


def _permission_hint(forge: Forge) -> str:
    if forge.name == "GitLab":
        return "Put a token with the `api` scope and the Developer role in GITLAB_TOKEN: the job's own cannot write."
    return "Set GITHUB_TOKEN, and grant `pull-requests: write` and `statuses: write` under the job's `permissions`."


def _writers(forge: Forge, origin: RunOrigin, chosen: int | None) -> Iterator[PullRequestWriter]:
    numbers = [chosen] if chosen else [pull_request.number for pull_request in origin.pull_requests]
    queued = None if numbers else next(forge.queued(), None)
    if queued:
        numbers = [queued.number]
    elif not numbers and origin.commit:
        found = pull_requests_that_introduced(origin.commit, origin.ref, forge.pull_requests_with(origin.commit))
        numbers = [info.pull_request.number for info in found]
    for number in numbers:
        writer = WRITERS[forge.name.lower()](forge.api, number)
        writer.queue_commit = queued.commit if queued else None
        writer.refresh()
        yield writer


class _Reporter:
    """Asks the ledger about the pull request's current head, with the reviews that the forge has now."""

    def __init__(self, connection: Connection, forge: Forge, writer: PullRequestWriter, repository: str) -> None:
        self.connection, self.writer = connection, writer
        self._forge, self._repository = CachedForge(forge), repository
        self._carried: tuple[int, ...] = ()

    def ask(self) -> CommentResponse:
        self._forge.invalidate_short_lived()
        response = self._query()
        if not response.is_kept_by_server and not set(response.carries[-_MAX_CARRIED:]).issubset(self._carried):
            self._carried = response.carries[-_MAX_CARRIED:]
            response = self._query()
        return response

    def _query(self) -> CommentResponse:
        request = CommentRequest(self._repository, self.writer.number, self.writer.head, self._reviews())
        document = self.connection.query("pull-request-comments", canonical_json(dump(request)).encode())
        with parsing_response():
            return load(CommentResponse, document)

    def _reviews(self) -> tuple[PostedApproval, ...]:
        """Raises unless all were read, since one that was not may be a rejection."""
        errors: list[ForgeError] = []
        self.writer.api.renew_budget()
        reviews = list(posted_reviews(self._forge, self._repository, self.writer.info.pull_request, errors.append))
        for number in self._carried:
            self.writer.api.extend_budget()
            carried = self._forge.pull_request(number).pull_request
            reviews += posted_reviews(self._forge, self._repository, carried, errors.append)
        if errors:
            raise errors[0]
        if len(reviews) > MAX_REVIEWS:
            raise ForgeError(f"it has more than {MAX_REVIEWS:,} reviews")
        return tuple(reviews)


def _update(reporter: _Reporter, flags: Namespace) -> None:
    if flags.dry_run:
        response = reporter.ask()
        print_result(dump(response), response.body.splitlines(), is_json=flags.json)
        return
    writer = reporter.writer
    try:
        response = reporter.ask()
        if not response.is_kept_by_server:
            response = publish(writer, reporter.ask, response)
        elif writer.queue_commit:  # which the server does not know of
            writer.set_status(response)
    except (CommandError, ForgeError) as error:
        _withdraw_success(writer)
        is_denied = isinstance(error, ForgeDeniedError) or not reporter.connection.has_credentials
        if not (writer.is_fork and is_denied):
            raise
        warn(f"#{writer.number} is from a fork, whose job has no token to update it with. Its check does not pass.")
        return
    by = " The ledger's server keeps the comment." if response.is_kept_by_server else ""
    print_info(f"Status of #{writer.number}: {response.state} ({response.description}).{by}")
    if flags.json:
        print(as_json(dump(response)))


def _withdraw_success(writer: PullRequestWriter) -> None:
    """This job may have been started by what makes an earlier success untrue, such as a dismissed review."""
    unknown = CommentResponse(CheckState.PENDING, "The last update failed. Run its job again", "")
    writer.api.renew_budget()
    with suppress(ForgeError):
        if writer.info.is_open:
            writer.set_status(unknown)
