"""Finds the files of a checkout that decide a target's plan.

Terraform and Terragrunt files are searched for paths, not evaluated. A part of a path that needs evaluation matches any
name, so uncertainty adds sources rather than losing one.
"""

from __future__ import annotations

import glob
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from infraledger.ci.checkout import Checkout
from infraledger.records.history import Sources
from infraledger.records.json_documents import decode_text

MODULE_SUFFIXES = (".tf", ".tf.json", ".tofu", ".tofu.json")
VARIABLE_SUFFIXES = (".tfvars", ".tfvars.json")
TERRAGRUNT_FILES = ("terragrunt.hcl", "terragrunt.hcl.json", "terragrunt.stack.hcl")

_COMMENT = re.compile(r"^[ \t]*(?:#|//).*", re.MULTILINE)
_STRING = re.compile(r'(?:(?<![\w-])"?([\w-]+)"?[ \t]*[=:][ \t]*)?"((?:[^"\\\n]|\\.)*)"')
_INTERPOLATION = re.compile(r"\$\{[^{}\n]*\}")
_INTERPOLATED_STRING = re.compile(r'\$\{\s*"([^"\n]*)"\s*\}')
_PATH_VALUE = re.compile(r"\$\{\s*path\.(module|root|cwd)\s*\}")
_LOCAL = re.compile(r"(?<![\w.])local\.([\w-]+)(?![\w.-])")
_CALL = re.compile(r'(?<![\w.])(\w+)\(\s*(?:"([^"\n$]*)"\s*(?:,\s*"[^"\n]*"\s*)?)?\)')
_FILE_ARGUMENT = re.compile(r'\b(?:file\w*|templatefile)\(\s*"([\w.][^"\n]*)"')
_DEPENDENCIES = re.compile(r"\bconfig_path\s*=.*|\bpaths\s*=\s*\[[^\]]*\]")
_ROOT = "/the root module"  # stands for `path.root` until the root is known
_NESTING = 6  # of calls and locals in one Terragrunt expression
_AUTO_LOADED = ("terraform.tfvars", "terraform.tfvars.json")
_AUTO_LOADED_SUFFIXES = (".auto.tfvars", ".auto.tfvars.json")
_TOOL_FOLDERS = frozenset({".terraform", ".terragrunt-cache", ".terragrunt-stack", "terraform.tfstate.d"})
_LISTED_FILES_LIMIT = 200


@dataclass
class FileReferences:
    modules: list[Path] = field(default_factory=list)  # folders
    files: list[Path] = field(default_factory=list)  # and folders that are read as data
    named: list[tuple[Path, str]] = field(default_factory=list)  # what may be a path, with the folder that it is from


def is_module(folder: Path) -> bool:
    return any(module_files(folder))


def module_files(folder: Path) -> Iterator[Path]:
    return (path for path in sorted(folder.glob("*.t*")) if path.name.endswith(MODULE_SUFFIXES))


def module_references(folder: Path, root: Path) -> FileReferences:
    """The modules that it calls, and the files that it reads by a relative path or from `path.module`."""
    found = FileReferences()
    for file in module_files(folder):
        arguments, paths = _paths_in_module(read_without_comments(file))
        read = [(root, name.replace(_ROOT, root.as_posix())) for name in arguments]
        for key, written in paths:
            value = written.replace(_ROOT, root.as_posix())
            called = [path for path in _glob(folder, value) if is_module(path)] if key == "source" else []
            found.modules += called
            read += [] if called else [(folder, value), (root, value)]
        found.files += (path for start, pattern in read for path in _data_at(start, pattern))
        found.named += read
    return found


@lru_cache(maxsize=1024)  # many roots call one module
def _paths_in_module(text: str) -> tuple[list[str], list[tuple[str, str]]]:
    """The arguments of its file functions, and each string that looks like a path, with its key."""
    text = _without_interpolations(_PATH_VALUE.sub(lambda value: "./" if value[1] == "module" else _ROOT, text))
    paths = [(key, value) for key, value in _STRING.findall(text) if value.startswith(("./", "../", f"{_ROOT}/"))]
    return _FILE_ARGUMENT.findall(text), paths


def terragrunt_references(unit: Path, top: Path) -> FileReferences:
    """Its includes and the files that they read, at any depth, and its local `source`. Not the units that it needs."""
    found = FileReferences()
    waiting = [unit / name for name in TERRAGRUNT_FILES if (unit / name).is_file()]
    seen = set(waiting)
    while waiting:
        file = waiting.pop()
        parents = [file.parent, *(other.parent for other in seen if other.parent in unit.parents)]
        for parent in dict.fromkeys(parents):
            text = _TerragruntFile(file, unit, parent, top).expanded(
                _DEPENDENCIES.sub("", read_without_comments(file)), found
            )
            for key, value in _STRING.findall(text):
                is_source = "source" in key
                paths = [path for start in (unit, file.parent) for path in _glob(start, value.partition("?")[0])]
                found.modules += (path for path in paths if is_source and path.is_dir())
                found.files += (path for path in paths if path.is_file())
                found.named += [(unit, value), (file.parent, value)] if "." in value or "/" in value else []
        included = {path for path in found.files if path.name.endswith((".hcl", ".hcl.json"))} - seen
        if included:  # what a file says can depend on where its includes are
            seen |= included
            waiting += [file, *sorted(included)]
    return found


def terragrunt_dependencies(unit: Path, top: Path, references: FileReferences) -> Iterator[Path]:
    """The folders of the units that it depends on, by its own file or by one that it includes."""
    included = (file for file in references.files if file.suffix == ".hcl")
    for file in {unit / TERRAGRUNT_FILES[0], *included}:
        if _DEPENDENCIES.search(text := read_without_comments(file)):
            text = _TerragruntFile(file, unit, file.parent, top).expanded(text, FileReferences())
            values = (value for _, value in _STRING.findall("\n".join(_DEPENDENCIES.findall(text))))
            yield from (path.parent if path.is_file() else path for value in values for path in _glob(unit, value))


@dataclass(frozen=True)
class _TerragruntFile:
    file: Path
    unit: Path
    parent: Path  # the folder of an included file
    top: Path

    def expanded(self, text: str, found: FileReferences) -> str:
        """With each call of a path function, and each local that is a plain string, replaced by its value."""

        def call(match: re.Match[str]) -> str:
            value = self._result(match[1], match[2])
            if match[1] == "find_in_parent_folders":
                found.files += [Path(value)] if value is not None and Path(value).is_file() else []
                found.named += ((folder, match[2] or TERRAGRUNT_FILES[0]) for folder in self.unit.parents)
            return match[0] if value is None else f'"{Path(value).as_posix()}"'

        for _ in range(_NESTING):
            before, text = text, _INTERPOLATED_STRING.sub(r"\1", _with_locals(_CALL.sub(call, text)))
            if text == before:
                break
        return _without_interpolations(text)

    def _result(self, function: str, argument: str | None) -> str | Path | None:
        if function == "find_in_parent_folders":
            candidates = (folder / (argument or "terragrunt.hcl") for folder in self.unit.parents)
            return next((path for path in candidates if os.path.lexists(path)), None)
        if function in ("dirname", "basename") and argument:
            return Path(argument).parent if function == "dirname" else Path(argument).name
        folders: dict[str, str | Path] = {
            "get_terragrunt_dir": self.unit,
            "get_original_terragrunt_dir": self.unit,
            "get_parent_terragrunt_dir": self.parent,
            "get_repo_root": self.top,
            "get_path_to_repo_root": os.path.relpath(self.top, self.unit),
            "get_path_from_repo_root": os.path.relpath(self.unit, self.top),
            "path_relative_to_include": os.path.relpath(self.unit, self.parent),
            "path_relative_from_include": os.path.relpath(self.parent, self.unit),
        }
        return folders.get(function)


def _with_locals(text: str) -> str:
    if "local." not in text:
        return text
    values = {key: value for key, value in _STRING.findall(text) if "${" not in value and len(value) < 1000}
    return _LOCAL.sub(lambda local: f'"{values[local[1]]}"' if local[1] in values else local[0], text)


def _without_interpolations(text: str) -> str:
    for _ in range(_NESTING):
        text = _INTERPOLATION.sub("*", text)
    return text


def _data_at(start: Path, pattern: str) -> list[Path]:
    """A pattern stands for its whole folder, so that deleting a file there is a change too. But not for one above."""
    fixed, wildcard, _ = pattern.partition("*")
    folder = Path(os.path.normpath(start / fixed.rpartition("/")[0]))
    matches = _glob(start, pattern)
    if not wildcard:
        return matches
    markdown = [path for path in matches if path.suffix == ".md"]
    others = [path for path in matches if path.suffix != ".md"] if folder in (start, *start.parents) else [folder]
    return [*others, *(markdown if pattern.endswith(".md") else ())]


def _glob(start: Path, pattern: str) -> list[Path]:
    """A pattern that begins with a wildcard matches nothing, since it is probably not a path."""
    if not pattern or pattern.startswith("*") or "\0" in pattern or len(pattern) > 1000:
        return []
    if "*" not in pattern:
        path = os.path.normpath(start / pattern)
        return [Path(path)] if os.path.lexists(path) else []
    escaped = "*".join(map(glob.escape, re.split(r"\*+", os.path.normpath(start / pattern))))
    return [Path(path) for path in sorted(glob.glob(escaped))]  # noqa: PTH207


def read_without_comments(file: Path) -> str:
    try:
        return _COMMENT.sub("", decode_text(file.read_bytes(), errors="replace"))
    except OSError:
        return ""


@dataclass(frozen=True)
class SourceRoot:
    """Where a tool ran, and what its command line says that it read. Paths are absolute."""

    folder: Path
    is_certain: bool = False  # the tool ran in this very folder. A script may run it in any folder below
    variable_files: tuple[Path, ...] = ()
    names_all_variable_files: bool = False
    added: tuple[Path, ...] = ()  # by --source
    outputs: tuple[Path, ...] = ()  # plans, logs, reports and the spool


def is_root(folder: Path) -> bool:
    return is_module(folder) or any((folder / name).is_file() for name in TERRAGRUNT_FILES)


def find_sources(checkout: Checkout, root: SourceRoot) -> Sources:
    search = _SourceSearch(checkout, root)
    sources = _minimal_sources(search.paths, search.excluded())
    status = checkout.git.fields("status", "--porcelain", "-z", "--no-renames", "-uall", "--", *sources.paths)
    edited = [line[3:] for line in status if not line.startswith("??") and sources.includes(line[3:])]
    untracked = [line[3:] for line in status if line.startswith("??") and sources.includes(line[3:])]
    untracked = [name for name in (*untracked, *search.read_but_untracked()) if not search.is_output(name)]
    return replace(sources, edited=_limit_files(edited), untracked=_limit_files(untracked))


def sources_among(checkout: Checkout, root: SourceRoot, names: Collection[str]) -> set[str]:
    """Those of these files that decide the root's plan, or that it names and that no longer exist."""
    search = _SourceSearch(checkout, root)
    sources = _minimal_sources(search.paths, search.excluded())
    prefixes = tuple("" if path == "." else path for path in sources.paths)
    found = {name for name in names if name.startswith(prefixes) and sources.includes(name)}
    if deleted := [name for name in names if name not in checkout.tracked]:
        missing = search.named_but_missing()
        found.update(name for name in deleted if not missing.isdisjoint([name, *_ancestors(name)]))
    return found


def _minimal_sources(paths: set[str], excluded: set[str]) -> Sources:
    """Without the entries that the nearest entry above them implies. Markdown counts only by its own name."""
    entries = paths | excluded

    def is_inside_a_source(name: str) -> bool:
        return next(filter(entries.__contains__, _ancestors(name)), None) in paths

    own = [name for name in paths if not is_inside_a_source(name) or not Sources(paths=(".",)).includes(name)]
    return Sources(paths=tuple(sorted(own)), excluded=tuple(sorted(filter(is_inside_a_source, excluded))))


def _limit_files(names: Iterable[str]) -> tuple[str, ...]:
    """Code comes first, so that it is never what is left out."""
    ordered = sorted(set(names), key=lambda name: (not name.endswith((*MODULE_SUFFIXES, ".hcl")), name))
    return tuple(ordered[:_LISTED_FILES_LIMIT])


class _SourceSearch:
    def __init__(self, checkout: Checkout, root: SourceRoot) -> None:
        self._checkout, self._root = checkout, root
        self._folders = _folders_of(checkout.tracked)
        self._outputs = Sources(paths=tuple(filter(None, map(checkout.name_of, root.outputs))))
        self._modules: set[Path] = set()
        self._data: set[str] = set()  # files and folders that count whole, whatever they hold
        self._named: list[tuple[Path, str]] = []
        name = checkout.name_of(root.folder) or "."
        is_generated = not any(map(self._is_tracked, _root_files(root.folder)))
        self._is_exact = root.is_certain and not is_generated
        while name not in self._folders:
            name = posixpath.dirname(name) or "."
        self.paths = {name}
        self._add_root(root.folder)
        for folder in () if self._is_exact else self._root_folders_below({name}):
            self._add_root(checkout.top / folder)
        for path in (*root.variable_files, *root.added):
            self._add_data(path)
        for path in root.added:  # it may be a module that the search did not find, and that calls others
            self._add_module(path, root.folder)

    def excluded(self) -> set[str]:
        if not self._is_exact:
            return set()
        data, inside = Sources(paths=tuple(self._data)), Sources(paths=tuple(self.paths))
        nested = self._root_folders_below(self.paths) - self.paths
        if self._root.names_all_variable_files:
            variables = (name for name in self._checkout.tracked if name.endswith(VARIABLE_SUFFIXES))
            nested |= {name for name in variables if inside.includes(name) and not self._is_auto_loaded(name)}
        return {name for name in nested if not data.includes(name)}

    def read_but_untracked(self) -> list[str]:
        """The tool reads these whatever .gitignore says."""
        beside = self._root.folder.glob("*.tfvars*")
        read = [file for folder in self._modules for file in module_files(folder)]
        names = [name for name in map(self._checkout.name_of, beside) if name and self._is_auto_loaded(name)]
        named = [path for path in self._root.variable_files if path.is_file()]
        names += filter(None, map(self._checkout.name_of, (*read, *named)))
        return [name for name in names if name not in self._checkout.tracked and not self._submodule_of(name)]

    def named_but_missing(self) -> set[str]:
        names = {self._checkout.name_of(start / path) for start, path in set(self._named)}
        return {name for name in names if name and name not in self._folders and name not in self._checkout.tracked}

    def is_output(self, name: str) -> bool:
        *folders, file = name.split("/")
        is_plan_or_state = not file.endswith(MODULE_SUFFIXES) and (".tfstate" in file or "tfplan" in file)
        is_named = self._outputs.includes(name) and not file.endswith(MODULE_SUFFIXES)
        return is_plan_or_state or is_named or not _TOOL_FOLDERS.isdisjoint(folders)

    def _add_root(self, folder: Path) -> None:
        self._add_module(folder, folder)
        self._add_references(terragrunt_references(folder, self._checkout.top), folder)
        for file in folder.glob("*.tfvars*"):
            self._follow_link(file)

    def _add_module(self, folder: Path, root: Path) -> None:
        if folder in self._modules or not folder.is_dir() or self._checkout.name_of(folder) is None:
            return
        self._modules.add(folder)
        self._add(folder)
        self._add_module(folder.resolve(), root)
        for file in module_files(folder):
            self._follow_link(file)
        self._add_references(module_references(folder, root), root)

    def _add_references(self, found: FileReferences, root: Path) -> None:
        self._named += found.named
        for folder in found.modules:
            self._add_module(folder, root)
        for path in found.files:
            # Such as "${path.module}/..", which begins a longer path. It would take in every other stack.
            if not any(path == folder or path in folder.parents for folder in self._modules):
                self._add_data(path)

    def _add_data(self, path: Path) -> None:
        self._data.update(filter(None, (self._add(path), self._add(path.resolve()))))

    def _follow_link(self, file: Path) -> None:
        if file.is_symlink():
            self._add_data(file.resolve())

    def _add(self, path: Path) -> str | None:
        name = self._checkout.name_of(path)
        if name and name not in self._folders and name not in self._checkout.tracked:
            name = self._submodule_of(name)
        self.paths.update(filter(None, [name]))
        return name

    def _submodule_of(self, name: str) -> str | None:
        """Git tracks a submodule, or a link to a folder, as one file."""
        return next((folder for folder in _ancestors(name) if folder in self._checkout.tracked), None)

    def _is_tracked(self, path: Path) -> bool:
        return self._checkout.name_of(path) in self._checkout.tracked

    def _is_auto_loaded(self, name: str) -> bool:
        """Terragrunt runs the tool in a copy of the unit's `source`, with the unit's own files added."""
        folder, file = posixpath.split(name)
        is_unit = any((self._root.folder / config).is_file() for config in TERRAGRUNT_FILES)
        is_beside = (self._checkout.top / folder) in (self._modules if is_unit else [self._root.folder])
        return is_beside and (file in _AUTO_LOADED or file.endswith(_AUTO_LOADED_SUFFIXES))

    def _root_folders_below(self, paths: set[str]) -> set[str]:
        return {folder for folder, above in _code_folders(self._checkout.tracked) if not paths.isdisjoint(above)}


def _root_files(folder: Path) -> list[Path]:
    return [*module_files(folder), *(folder / name for name in TERRAGRUNT_FILES)]


def _ancestors(name: str) -> list[str]:
    """The folders that hold it, nearest first."""
    parts = name.split("/")
    return [] if name == "." else [*("/".join(parts[:end]) for end in range(len(parts) - 1, 0, -1)), "."]


@lru_cache(maxsize=1)  # every root of a checkout is searched with the same files
def _code_folders(files: frozenset[str]) -> list[tuple[str, list[str]]]:
    """Each with its ancestors."""
    code = (name for name in files if name.endswith((*MODULE_SUFFIXES, *TERRAGRUNT_FILES)))
    return [(folder, _ancestors(folder)) for folder in {posixpath.dirname(name) or "." for name in code}]


@lru_cache(maxsize=1)
def _folders_of(files: frozenset[str]) -> set[str]:
    nearest = {name.rpartition("/")[0] for name in files} - {""}
    return {".", *nearest, *(folder for name in nearest for folder in _ancestors(name))}
