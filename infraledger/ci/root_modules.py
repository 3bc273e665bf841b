"""Finds a checkout's root modules and Terragrunt units, from its files alone."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from infraledger.ci.checkout import Checkout
from infraledger.ci.source_files import (
    MODULE_SUFFIXES,
    TERRAGRUNT_FILES,
    FileReferences,
    module_files,
    module_references,
    read_without_comments,
    terragrunt_dependencies,
    terragrunt_references,
)

_STACK_FILE = "terragrunt.stack.hcl"
_BACKEND = re.compile(r'^(?:\s*terraform\s*\{)?\s*(?:backend\s+"?\w+"?|cloud)\s*\{', re.MULTILINE)
_BACKEND_IN_JSON = re.compile(r'"terraform"\s*:.*?"(?:backend|cloud)"\s*:\s*[\[{]', re.DOTALL)
_BLOCK_COMMENT = re.compile(r"^\s*/\*.*?\*/", re.DOTALL | re.MULTILINE)
_GENERATED = re.compile(r'^(unit|stack)\s+"[^"]*"\s*\{(.*?)^\}', re.DOTALL | re.MULTILINE)
_LITERAL_PATH = re.compile(r'^([ \t]*)path\s*=\s*"([^"$]*)"', re.MULTILINE)
# A module in one of these is a root only if it has a backend.
_LIBRARY_FOLDER = re.compile(r"_?(?:(?:terraform|tofu|tf)[-_])?modules?|examples?|tests|fixtures|testdata")


class UnlistedUnitsError(Exception):
    """A file generates units whose paths are not known until Terragrunt evaluates it."""


class WorkingTree(Checkout):
    """A checkout as it would be if everything in it were committed."""

    @cached_property
    def tracked(self) -> frozenset[str]:
        names = self.git.fields("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        return frozenset(names).difference(self.git.fields("ls-files", "-z", "--deleted"))


@dataclass(frozen=True)
class RootModule:
    """Folders are named from the top of the repository, which is `.`."""

    directory: str  # where the tool runs
    source: str  # where its files are. For a generated unit, the folder of its stack file
    is_terragrunt: bool = False
    depends_on: tuple[str, ...] = ()  # the directories of other units


def find_root_modules(tree: WorkingTree) -> list[RootModule]:
    """Sorted by directory. A stack file is returned as one root, for `generated_units` to expand."""
    files = [name for name in tree.tracked if name.endswith((*MODULE_SUFFIXES, *TERRAGRUNT_FILES))]
    files = [name for name in files if not any(part.startswith(".") for part in name.split("/"))]
    units = {posixpath.dirname(name) or "." for name in files if posixpath.basename(name) in TERRAGRUNT_FILES}
    modules = {posixpath.dirname(name) or "." for name in files if name.endswith(MODULE_SUFFIXES)}
    references = {unit: terragrunt_references(tree.top / unit, tree.top) for unit in units}
    used_by_units = {name for unit in units for name in _used_by_unit(tree, unit, references[unit]) if name != unit}
    called = {name for module in modules for name in _called_by_module(tree, module) if name != module}
    roots = [
        RootModule(unit, unit, True, _dependencies(tree, unit, references[unit])) for unit in units - used_by_units
    ]
    roots += [
        RootModule(module, module)
        for module in modules - units - used_by_units
        if _has_backend(tree.top / module) or not (module in called or is_in_a_library(module))
    ]
    return sorted(roots, key=lambda root: root.directory)


def generated_units(tree: WorkingTree, root: RootModule) -> list[RootModule]:
    """The units that its stack file generates or, without one, the root itself."""
    file = tree.top / root.directory / _STACK_FILE
    if not file.is_file():
        return [root]
    units = []
    for kind, body in _GENERATED.findall(read_without_comments(file)):
        paths = sorted(_LITERAL_PATH.findall(body), key=lambda found: len(found[0]))  # `values` may hold a path too
        if kind == "stack" or not paths:
            raise UnlistedUnitsError(f"{tree.name_of(file)} has a nested stack, or a unit whose path is computed")
        is_beside = re.search(r"\bno_dot_terragrunt_stack\s*=\s*true", body)
        directory = posixpath.join(root.directory, "" if is_beside else ".terragrunt-stack", paths[0][1])
        units.append(RootModule(posixpath.normpath(directory), root.directory, is_terragrunt=True))
    return units


def dependency_depths(roots: list[RootModule]) -> Mapping[str, int]:
    """By directory: 0 for a root that depends on no other. Terragrunt itself refuses a cycle."""
    depths = dict.fromkeys((root.directory for root in roots), 0)
    for _ in roots:
        before = dict(depths)
        for root in roots:
            depths[root.directory] = max((depths[name] + 1 for name in root.depends_on if name in depths), default=0)
        if depths == before:
            break
    return depths


def _used_by_unit(tree: WorkingTree, unit: str, found: FileReferences) -> Iterator[str | None]:
    """Its source, and a parent whose terragrunt.hcl it includes. Neither is deployed by itself."""
    folder = tree.top / unit
    parents = (file.parent for file in found.files if file.name in TERRAGRUNT_FILES and file.parent in folder.parents)
    return map(tree.name_of, (*found.modules, *parents))


def _called_by_module(tree: WorkingTree, module: str) -> Iterator[str | None]:
    """Its own tests and examples call a root module too."""
    folder = tree.top / module
    called = module_references(folder, folder).modules
    is_example = is_in_a_library(module)
    return (tree.name_of(path.resolve()) for path in called if not (is_example and path in folder.parents))


def _dependencies(tree: WorkingTree, unit: str, found: FileReferences) -> tuple[str, ...]:
    folders = terragrunt_dependencies(tree.top / unit, tree.top, found)
    return tuple(sorted(set(filter(None, map(tree.name_of, folders)))))


def _has_backend(folder: Path) -> bool:
    return any(
        (_BACKEND_IN_JSON if file.suffix == ".json" else _BACKEND).search(
            _BLOCK_COMMENT.sub("", read_without_comments(file))
        )
        for file in module_files(folder)
    )


def is_in_a_library(directory: str) -> bool:
    return any(_LIBRARY_FOLDER.fullmatch(part) for part in directory.split("/"))
