"""`infraledger stack discover`: lists a monorepo's targets, and tells the ledger which should report."""

from __future__ import annotations

import os
import posixpath
import re
import shlex
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from datetime import datetime, timezone
from pathlib import Path

from infraledger.ci.changed_files import changed_files
from infraledger.ci.checkout import Checkout, GitError, with_full_hashes
from infraledger.ci.discovery import discover_origin
from infraledger.ci.forges.pull_request_lookup import detect_forge
from infraledger.ci.json_fields import text_at
from infraledger.ci.origin import RunOrigin
from infraledger.ci.root_modules import WorkingTree
from infraledger.ci.systems.github import read_event
from infraledger.cli.argument_parsing import not_blank
from infraledger.cli.common_flags import env_variable
from infraledger.cli.errors import EXIT_OK, BadInputError
from infraledger.cli.formatting import format_table
from infraledger.cli.output import print_info, print_result, warn
from infraledger.client.api_calls import post_record
from infraledger.engine.base_commits import DEFAULT_BRANCHES
from infraledger.engine.message_formatting import join_names
from infraledger.records.credentials import repository_name
from infraledger.records.errors import quoted
from infraledger.records.expected_targets import ExpectedTarget, ExpectedTargets
from infraledger.records.json_documents import JsonObject
from infraledger.records.runs import Trigger
from infraledger.runner.target_discovery import (
    ENV,
    STACK,
    DiscoveredTarget,
    DiscoveryOptions,
    changed_targets,
    discover_targets,
    removed_targets,
)

_NO_COMMIT = re.compile(r"0{40}|0{64}")  # what a forge gives as the previous tip of a new branch


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", nargs="?", default=".", help="where to look; by default here")
    about = "only the targets whose sources changed since the checkout left this branch or commit"
    parser.add_argument("--changed-since", metavar="REF", type=not_blank, help=about)
    parser.add_argument("--expect", action="store_true", help="tell the ledger that these targets should report")
    group = parser.add_argument_group("names (by default a stack is named by its path in the repository)")
    about = "as for `run` in FOLDER: a prefix for each path, or a name with {unit}"
    group.add_argument("--stack", metavar="NAME", type=not_blank, help=about)
    for flag, metavar, parse, about in (
        ("env", "NAME", not_blank, "an environment, in the order of deployment [INFRALEDGER_ENV]"),
        ("layout", "PATTERN", _pattern, "the paths of root modules, such as 'live/{env}/{stack}'"),
        ("var-file", "PATTERN", _pattern, "from each root module, such as '{env}.tfvars'"),
        ("source", "PATH", not_blank, "a further file or folder that decides every plan"),
        ("exclude", "GLOB", _pattern, "folders to leave out"),
    ):
        group.add_argument(
            f"--{flag}", metavar=metavar, type=parse, action="append", default=[], help=f"{about}; repeatable"
        )


def discover(flags: Namespace) -> int:
    folder = Path(flags.folder).resolve()
    if not folder.is_dir():
        raise BadInputError(f"{flags.folder} is not a folder.")
    if not (checkout := Checkout.around(folder)):
        raise BadInputError(f"{folder} is not in a git checkout.")
    tree, options = WorkingTree(checkout.top), _options(flags, folder)
    origin = with_full_hashes(discover_origin(RunOrigin(), os.environ, folder), folder)
    try:
        found = discover_targets(tree, options)
    except GitError as error:
        raise BadInputError(f"The checkout's files cannot be listed: {error}.") from None
    if found.unmatched:
        warn(f"These root modules fit no --layout, and are left out: {join_names(found.unmatched)}.")
    if not found.targets:  # an empty matrix would pass for a change that affects nothing
        raise BadInputError(f"No root module or Terragrunt unit in {folder} gives a target. Check the flags.")
    changed = _changed_since(flags.changed_since, tree, origin)
    selected = found.targets if changed is None else changed_targets(tree, found.targets, changed, options.sources)
    if removed := removed_targets(tree, found.targets, changed or (), options):
        names = join_names(f"{target.stack} in {target.environment}" for target in removed)
        warn(f"The code of {names} is deleted. That destroys nothing, and there is nothing left to plan.")
    records = _expected(flags, tree, origin, found.targets, selected, removed) if flags.expect else []
    rows = [(target.stack, target.environment or "-", target.root.directory) for target in selected]
    table = format_table([("STACK", "ENVIRONMENT", "DIRECTORY")], rows) if rows else ()
    print_result({"include": list(map(_matrix_row, selected))}, table, is_json=flags.json)
    if flags.changed_since:
        print_info(f"{len(selected):,} of {len(found.targets):,} targets changed since {flags.changed_since}.")
    for record in records:
        post_record(flags, "expected-targets", record)
        print_info(f"Targets that the ledger expects {_subject_of(record)}: {len(record.targets):,}.")
    return EXIT_OK


def _pattern(text: str) -> str:
    if unknown := set(re.findall(r"\{[^{}]*\}", text)) - {ENV, STACK}:
        raise ArgumentTypeError(f"{min(unknown)} is neither {ENV} nor {STACK}")
    return posixpath.normpath(not_blank(text))


def _options(flags: Namespace, folder: Path) -> DiscoveryOptions:
    names = flags.env or filter(None, [env_variable("INFRALEDGER_ENV")])
    if missing := [name for name in flags.source if not Path(name).exists()]:
        raise BadInputError(f"--source {missing[0]} does not exist.")
    return DiscoveryOptions(
        folder,
        stack=flags.stack,
        environments=list(dict.fromkeys(name.lower() for name in names)),
        layouts=flags.layout,
        variable_files=flags.var_file,
        sources=[Path(name).resolve() for name in flags.source],
        excluded=flags.exclude,
    )


def _changed_since(ref: str | None, tree: WorkingTree, origin: RunOrigin) -> set[str] | None:
    """The changed files. None if there is nothing to compare with."""
    if not ref or _NO_COMMIT.fullmatch(ref):
        return None
    forge, is_push = detect_forge(os.environ), bool(origin.pipeline and origin.pipeline.trigger is Trigger.PUSH)
    try:
        return changed_files(tree, ref, forge.git_headers if forge else {}, is_push=is_push)
    except GitError as error:
        raise BadInputError(f"--changed-since {quoted(ref)} cannot be compared: {error}.") from None


def _matrix_row(target: DiscoveredTarget) -> JsonObject:
    return {
        "stack": target.stack,
        "environment": target.environment,
        "directory": target.root.directory,
        "tool": "terragrunt" if target.root.is_terragrunt else "",
        "args": shlex.join(f"-var-file={file}" for file in target.variable_files),
        "wave": target.wave,
    }


def _expected(
    flags: Namespace,
    tree: WorkingTree,
    origin: RunOrigin,
    targets: Sequence[DiscoveredTarget],
    selected: Sequence[DiscoveredTarget],
    removed: Sequence[DiscoveredTarget],
) -> list[ExpectedTargets]:
    if unnamed := [target.root.directory for target in targets if not target.environment]:
        raise BadInputError(
            f"--expect needs the environment of {join_names(unnamed)}. Give --env, or {ENV} in --layout or --var-file."
        )
    if not (repository := repository_name(origin.repository or "")):
        raise BadInputError("--expect needs the repository's name, and the checkout has no remote.")
    if request := next((request for request in origin.pull_requests if not request.merged_at), None):
        head = request.head_commit or origin.commit
        return [ExpectedTargets(repository, _listed(selected), head, request.number, removed=_listed(removed))]
    if origin.ref not in _default_branches(tree):
        where = quoted(origin.ref) if origin.ref else "this commit"
        warn(f"Nothing is expected: {where} is neither the default branch nor in a pull request's job.")
        return []
    committed_at = datetime.fromtimestamp(
        int(tree.git.optional("log", "-1", "--no-show-signature", "--format=%ct") or 0), timezone.utc
    )
    records = [ExpectedTargets(repository, _listed(targets), group=_group(flags, tree), committed_at=committed_at)]
    if flags.changed_since and selected:
        records.append(ExpectedTargets(repository, _listed(selected), origin.commit))
    return records


def _listed(targets: Sequence[DiscoveredTarget]) -> tuple[ExpectedTarget, ...]:
    return tuple(ExpectedTarget(target.stack, target.environment or "", target.root.directory) for target in targets)


def _default_branches(checkout: Checkout) -> Sequence[str]:
    tracking = checkout.git.optional("symbolic-ref", "--quiet", "--short", f"refs/remotes/{checkout.remote}/HEAD")
    named = (
        text_at(read_event(env_variable("GITHUB_EVENT_PATH")), "repository", "default_branch")
        or env_variable("CI_DEFAULT_BRANCH")
        or (tracking and tracking.partition("/")[2])
    )
    return [named] if named else DEFAULT_BRANCHES


def _group(flags: Namespace, tree: WorkingTree) -> str:
    """Jobs that search other folders, layouts or environments do not replace each other's lists."""
    options = _options(flags, Path(flags.folder).resolve())
    return " ".join([tree.name_of(options.folder) or ".", *sorted(options.layouts), *sorted(options.environments)])


def _subject_of(record: ExpectedTargets) -> str:
    if record.pull_request is not None:
        return f"for pull request #{record.pull_request}"
    return f"for commit {record.commit[:7]}" if record.commit else "on the default branch"
