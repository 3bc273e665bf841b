"""Names the targets of a monorepo's root modules, and picks those whose sources changed."""

from __future__ import annotations

import glob
import os
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from infraledger.ci.root_modules import (
    RootModule,
    UnlistedUnitsError,
    WorkingTree,
    dependency_depths,
    find_root_modules,
    generated_units,
    is_in_a_library,
)
from infraledger.ci.source_files import MODULE_SUFFIXES, TERRAGRUNT_FILES, SourceRoot, sources_among
from infraledger.cli.errors import BadInputError
from infraledger.records import globs
from infraledger.records.credentials import repository_name
from infraledger.records.errors import quoted
from infraledger.runner.invocation import unit_stack_name

ENV, STACK = "{env}", "{stack}"
_PATTERN_PARTS = {ENV: "(?P<env>[^/]+)", STACK: "(?P<stack>.+)", "*": "[^/]*"}


@dataclass(frozen=True)
class DiscoveryOptions:
    folder: Path  # absolute. Layouts and exclusions are relative to it
    stack: str | None = None  # as `run` takes it for a command that runs many units
    environments: Sequence[str] = ()
    layouts: Sequence[str] = ()
    variable_files: Sequence[str] = ()  # relative to each root module
    sources: Sequence[Path] = ()
    excluded: Sequence[str] = ()


@dataclass(frozen=True)
class DiscoveredTarget:
    stack: str
    environment: str | None
    root: RootModule
    variable_files: tuple[str, ...] = ()
    other_variable_files: tuple[str, ...] = ()  # those of the root's other environments
    wave: int = 0  # it can be applied once the targets of all lower waves are


@dataclass(frozen=True)
class Discovery:
    targets: list[DiscoveredTarget]
    unmatched: list[str]  # the directories of root modules that fit no layout


def discover_targets(tree: WorkingTree, options: DiscoveryOptions) -> Discovery:
    """In the order of their waves: by the order of `environments`, and within each, units after their dependencies."""
    roots = list(_roots_in_folder(tree, options))
    targets: list[DiscoveredTarget] = []
    unmatched = []
    for root in roots:
        if named := _name(tree, root, options):
            targets += _targets_of_root(tree, root, *named, options)
        else:
            unmatched.append(root.directory)
    _refuse_duplicates(targets)
    depths, order = dependency_depths(roots), list(options.environments)
    places = [
        (order.index(target.environment or "") if order else 0, depths[target.root.directory]) for target in targets
    ]
    waves = {place: wave for wave, place in enumerate(sorted(set(places)))}
    targets = [replace(target, wave=waves[place]) for target, place in zip(targets, places)]
    return Discovery(sorted(targets, key=lambda target: (target.wave, target.stack, target.environment)), unmatched)


def changed_targets(
    tree: WorkingTree, targets: Sequence[DiscoveredTarget], changed: Collection[str], sources: Sequence[Path]
) -> list[DiscoveredTarget]:
    """Each root's sources are searched once, however many environments it has."""
    by_root: dict[str, set[str]] = {}

    def has_changed(target: DiscoveredTarget) -> bool:
        source, directory = target.root.source, target.root.directory
        if source not in by_root:
            root = SourceRoot(tree.top / source, is_certain=True, added=tuple(sources))
            by_root[source] = sources_among(tree, root, changed)
        own, others = (
            {name for file in files for name in _names_of(tree, tree.top / directory / file)}
            for files in (target.variable_files, target.other_variable_files)
        )
        return bool(by_root[source] - others) or any(name in changed for name in own)

    return list(filter(has_changed, targets)) if changed else []


def removed_targets(
    tree: WorkingTree, targets: Sequence[DiscoveredTarget], changed: Collection[str], options: DiscoveryOptions
) -> list[DiscoveredTarget]:
    """Those whose folder or variable file was deleted. A deleted folder may have been a module that others called."""
    deleted = sorted(set(changed) - tree.tracked)
    emptied = _folders_with_code(deleted) - _folders_with_code(tree.tracked)
    roots = {folder: RootModule(folder, folder) for folder in sorted(emptied) if not is_in_a_library(folder)}
    roots |= {target.root.directory: target.root for target in targets if deleted and options.variable_files}
    removed = []
    for root in roots.values():
        if not _is_searched(tree, root, options) or not (named := _name(tree, root, options)):
            continue
        stack, environment = named
        files = (posixpath.join(root.directory, file.replace(STACK, stack)) for file in options.variable_files)
        patterns = [_compile(posixpath.normpath(file)) for file in files if ENV in file]
        matches = (pattern.fullmatch(name) for pattern in patterns for name in deleted if not _is_auto_loaded(name))
        with_files = sorted({match["env"] for match in matches if match})
        for name in map(str.lower, [environment] if environment else with_files or options.environments):
            is_gone = root.directory in emptied or name in map(str.lower, with_files)
            if is_gone and (not options.environments or name in options.environments):
                removed.append(DiscoveredTarget(stack, name, root))
    remaining = {(target.stack, target.environment) for target in targets}  # its folder may only have moved
    return [target for target in removed if (target.stack, target.environment) not in remaining]


def _folders_with_code(files: Collection[str]) -> set[str]:
    return {posixpath.dirname(name) or "." for name in files if name.endswith((*MODULE_SUFFIXES, *TERRAGRUNT_FILES))}


def _names_of(tree: WorkingTree, path: Path) -> Iterator[str]:
    """A link is read through."""
    return filter(None, (tree.name_of(path), tree.name_of(path.resolve())))


def _roots_in_folder(tree: WorkingTree, options: DiscoveryOptions) -> Iterator[RootModule]:
    for root in find_root_modules(tree):
        if _is_searched(tree, root, options):
            try:
                yield from generated_units(tree, root)
            except UnlistedUnitsError as error:
                raise BadInputError(f"{error}, so its units cannot be listed. Leave it out with --exclude.") from None


def _is_searched(tree: WorkingTree, root: RootModule, options: DiscoveryOptions) -> bool:
    path = _path_in_folder(tree, root, options)
    is_excluded = any(
        globs.matches(pattern, path) or globs.matches(f"{pattern}/*", path) for pattern in options.excluded
    )
    return path.split("/")[0] != ".." and not is_excluded


def _path_in_folder(tree: WorkingTree, root: RootModule, options: DiscoveryOptions) -> str:
    return Path(os.path.relpath(tree.top / root.directory, options.folder)).as_posix()


def _name(tree: WorkingTree, root: RootModule, options: DiscoveryOptions) -> tuple[str, str | None] | None:
    """Its stack, and its environment if the layout has one. None if it fits no layout."""
    path = _path_in_folder(tree, root, options)
    parts: dict[str, str] = {}
    if options.layouts:
        if not (match := next(filter(None, (_compile(layout).fullmatch(path) for layout in options.layouts)), None)):
            return None
        parts = match.groupdict()
    if options.stack:
        return unit_stack_name(options.stack, parts.get("stack", "." if parts else path)), parts.get("env")
    stack = parts.get("stack") or _without_segment(root.directory, parts.get("env"))
    # The root at the top has the repository's name, as in Atlantis.
    top_name = repository_name(tree.remote_url or "").rpartition("/")[2] or tree.top.name
    return top_name if stack == "." else stack, parts.get("env")


def _without_segment(directory: str, segment: str | None) -> str:
    return "/".join(part for part in directory.split("/") if part != segment) or "."


def _targets_of_root(
    tree: WorkingTree, root: RootModule, stack: str, environment: str | None, options: DiscoveryOptions
) -> Iterator[DiscoveredTarget]:
    folder = tree.top / root.directory
    patterns = [pattern.replace(STACK, stack) for pattern in options.variable_files]
    with_files = sorted({name for pattern in patterns if ENV in pattern for name in _environments(folder, pattern)})

    def files_of(name: str | None) -> tuple[str, ...]:
        files = (pattern.replace(ENV, name or ENV) for pattern in patterns)
        return tuple(file for file in files if (folder / file).is_file())

    names: Sequence[str | None] = [environment] if environment else with_files or options.environments or [None]
    for name in names:
        if not options.environments or (name or "").lower() in options.environments:
            own = files_of(name)
            others = tuple(file for other in with_files for file in files_of(other) if file not in own)
            yield DiscoveredTarget(stack, name and name.lower(), root, own, others)


def _environments(folder: Path, pattern: str) -> Iterator[str]:
    """Those that have a file by this pattern. A file that the tool loads by itself is every environment's."""
    whole = posixpath.normpath(posixpath.join(folder.as_posix(), pattern))
    for name in glob.glob(glob.escape(whole).replace(ENV, "*")):  # noqa: PTH207
        if (match := _compile(whole).fullmatch(Path(name).as_posix())) and not _is_auto_loaded(match[0]):
            yield match["env"]


def _is_auto_loaded(path: str) -> bool:
    return bool(re.search(r"(?:(?:^|/)terraform|\.auto)\.tfvars(?:\.json)?$", path))


def _compile(pattern: str) -> re.Pattern[str]:
    """A placeholder that is repeated must match the same text."""
    parts = re.split(r"(\{env\}|\{stack\}|\*)", pattern)
    return re.compile(
        "".join(
            f"(?P={part[1:-1]})"
            if part in (ENV, STACK) and part in parts[:at]
            else _PATTERN_PARTS.get(part, re.escape(part))
            for at, part in enumerate(parts)
        )
    )


def _refuse_duplicates(targets: Sequence[DiscoveredTarget]) -> None:
    first: dict[tuple[str, str | None], str] = {}
    for target in targets:
        directory = first.setdefault((target.stack, target.environment), target.root.directory)
        if directory != target.root.directory:
            raise BadInputError(
                f"{directory} and {target.root.directory} would both be the stack {quoted(target.stack)}"
                f"{f' in {target.environment}' if target.environment else ''}. Put more of the path in {STACK}."
            )
