"""A temporary repository that reads the checkout's objects, and fetches the history that the checkout lacks.

Checkouts are usually one commit deep. Deepening one would change what the job's later steps see, so commits and trees
are fetched here instead, without the files' contents.
"""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path
from typing import NamedTuple

from infraledger.ci.checkout import Checkout, Git, GitError, GitTimeoutError
from infraledger.ci.forges.forge import person_at
from infraledger.records.descriptions import clean_description
from infraledger.records.history import Commit
from infraledger.records.json_documents import decode_text
from infraledger.records.revert_messages import reverted_commits

_HASH = re.compile(r"[0-9a-f]{7,64}")
_CONNECTION_SETTINGS = re.compile(r"(http|credential|url|protocol|ssh)\..*|core\.(sshcommand|askpass|gitproxy)")
_LOG_FORMAT = "--format=%H%x00%P%x00%ct%x00%ae%x00%ce%x00%s%x00%b"
_FIRST_DEPTH, _DEPTH_LIMIT = 64, 64 * 8**4
_SUBJECT_CHARACTERS = 200
_REVERTS_LIMIT = 20
_LAST_SECOND = 253402214400  # of the year 9999


class FileChange(NamedTuple):
    path: str
    before: str  # its blob's id, or zeros
    after: str


class ScratchRepository:
    def __init__(self, checkout: Checkout, headers: Mapping[str, str]) -> None:
        """`headers` has an Authorization header for each server's address, for a checkout that kept no credentials."""
        self._checkout = checkout
        located = checkout.git("rev-parse", "--git-path", "objects", "--git-path", "shallow").splitlines()
        objects, shallow = (checkout.top / name for name in located)
        self._folder = Path(tempfile.mkdtemp(prefix="infraledger-"))
        self.close = weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        own = {"GIT_DIR": str(self._folder), "GIT_OBJECT_DIRECTORY": str(self._folder / "objects")}
        sha256 = ["--object-format=sha256"] if len(checkout.head or "") == 64 else []
        Git(self._folder, variables=own)("init", "--quiet", "--bare", "--template=", *sha256)
        (self._folder / "objects/info/alternates").write_bytes(bytes(objects) + b"\n")
        if shallow.exists():
            shutil.copy(shallow, self._folder)
        self._git = Git(checkout.top, variables={**own, **_as_variables(self._settings(headers))})
        self._depth = _FIRST_DEPTH
        self._branches: dict[str, str | None] = {}
        self.fetch_error: GitError | None = None

    def _settings(self, headers: Mapping[str, str]) -> list[tuple[str, str]]:
        """The checkout's settings for its remote. They are passed in variables, since they can hold credentials."""
        entries = self._checkout.git.fields("config", "--local", "--includes", "--list", "-z")
        pairs = [(key, value) for key, _, value in (entry.partition("\n") for entry in entries)]
        settings = [(key, value) for key, value in pairs if _CONNECTION_SETTINGS.fullmatch(key)]
        url = self._checkout.remote_url or ""
        if "@" not in url and not any(key.endswith(".extraheader") for key, _ in settings):
            settings += [(f"http.{server}.extraheader", header) for server, header in headers.items()]
        remote = {"url": url, "promisor": "true", "partialclonefilter": "blob:none"} if url else {}
        settings += [(f"remote.origin.{key}", value) for key, value in remote.items()]
        return [*settings, ("gc.auto", "0"), ("maintenance.auto", "false"), ("log.showsignature", "false")]

    @property
    def shallow(self) -> set[str]:
        """The commits whose parents have not been fetched."""
        path = self._folder / "shallow"
        return set(decode_text(path.read_bytes()).split()) if path.exists() else set()

    def has(self, commit: str) -> bool:
        return bool(_HASH.fullmatch(commit) and self._resolve(commit))

    def find(self, commit: str) -> str | None:
        """Its full id, after fetching it if necessary."""
        if not _HASH.fullmatch(commit):  # untrusted input must not be taken for an option
            return None
        found = self._resolve(commit)
        return found or (self._resolve(commit) if len(commit) >= 40 and self._fetch([commit]) else None)

    def branch(self, name: str | None) -> str | None:
        """Its tip on the remote now. With no name, the default branch's."""
        ref = f"refs/heads/{name}" if name else "HEAD"
        if ref not in self._branches:
            local = f"refs/targets/{len(self._branches)}"
            tracking = f"refs/remotes/{self._checkout.remote}/{name or 'HEAD'}"
            if not re.search(r"[:*\s]", ref) and self._fetch([f"+{ref}:{local}"]):
                self._branches[ref] = self._resolve(local)
            else:
                self._branches[ref] = self._checkout.git.optional("rev-parse", "--verify", "--quiet", tracking)
        return self._branches[ref]

    def deepen(self, tips: Sequence[str]) -> bool:
        """Fetches more of their ancestors. False when there are no more."""
        ends = self.shallow.intersection(self.ids(*tips))
        if not ends or not self._fetch(sorted(ends)):
            return False
        self._depth = min(self._depth * 8, _DEPTH_LIMIT)
        return not ends <= self.shallow

    def ids(self, *arguments: str) -> list[str]:
        return self._git("rev-list", *arguments, "--").split()

    def log(self, *arguments: str) -> dict[str, Commit]:
        """Children come before their parents."""
        fields = self._git.fields("log", "-z", "--topo-order", "--encoding=UTF-8", _LOG_FORMAT, *arguments, "--")
        commits, shallow = {}, self.shallow
        for start in range(0, len(fields), 7):
            commit_id, parents, seconds, author, committer, subject, body = fields[start : start + 7]
            commit = Commit(
                commit_id,
                tuple(parents.split()),
                at=datetime.fromtimestamp(min(int(seconds or 0), _LAST_SECOND), timezone.utc),
                author=person_at(author) or author.strip() or None,  # a forge can be the committer only
                committer=person_at(committer),
                subject=subject.strip()[:_SUBJECT_CHARACTERS] or None,
                description=clean_description(body),
                reverts=reverted_commits(body)[:_REVERTS_LIMIT],
            )
            commits[commit_id] = replace(commit, parents=self._parents(commit_id)) if commit_id in shallow else commit
        return commits

    def changes(self, commits: Iterable[Commit], paths: Sequence[str] = ()) -> dict[str, list[FileChange]]:
        """What each changed under these paths, against its first parent. A commit that changed nothing is absent."""
        pairs = "".join(" ".join([commit.id, *commit.parents[:1]]) + "\n" for commit in commits)
        options = ("--stdin", "-r", "-z", "--raw", "--root", "--no-renames", "--no-abbrev")
        fields = iter(self._git.fields("diff-tree", *options, "--", *paths, stdin=pairs, online=True))
        found: dict[str, list[FileChange]] = {}
        current: list[FileChange] = []
        for field in fields:
            if field.startswith(":"):
                current.append(FileChange(next(fields), *field.split()[2:4]))
            else:
                current = found.setdefault(field, [])
        return found

    def files(self, tree: str, paths: Sequence[str]) -> Iterator[tuple[str, str]]:
        """The name and blob id of each file under these paths."""
        for line in self._git.fields("ls-tree", "-r", "-z", "--full-tree", tree, "--", *paths, online=True):
            details, _, name = line.partition("\t")
            yield name, details.split()[2]

    def merge_of(self, commit: str, tip: str) -> str | None:
        """The merge that brought a commit into the first parents of `tip`. None if it is one of them, or unknown."""
        if not self.has(commit) or not (descendants := set(self.ids("--ancestry-path", tip, f"^{commit}"))):
            return None
        line = [found for found in self.ids("--first-parent", tip, f"^{commit}") if found in descendants]
        return line[-1] if line and not self._parents(line[-1])[0].startswith(commit) else None

    def common_ancestor(self, commits: Sequence[str]) -> str | None:
        return self._git.optional("merge-base", "--octopus", *commits)

    def merged_tree(self, parents: Sequence[str]) -> str | None:
        """What git itself makes of a merge, with any conflicts marked. None before git 2.38, and for three parents."""
        with suppress(GitError):
            return self._git("merge-tree", "--write-tree", *parents, online=True, allowed=1).partition("\n")[0] or None
        return None

    def _resolve(self, name: str) -> str | None:
        return self._git.optional("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")

    def _parents(self, commit: str) -> tuple[str, ...]:
        """`git log` shows none at the end of a shallow history."""
        headers = self._git("cat-file", "commit", commit).partition("\n\n")[0].splitlines()
        return tuple(line.split()[1] for line in headers if line.startswith("parent "))

    def _fetch(self, wanted: Sequence[str]) -> bool:
        if not self._checkout.remote_url or isinstance(self.fetch_error, GitTimeoutError):
            return False
        depth = [f"--depth={self._depth}"] if self.shallow else []
        options = ("--quiet", "--no-tags", "--recurse-submodules=no", "--filter=blob:none", *depth)
        try:
            self._git("fetch", *options, "origin", *wanted, online=True)
        except GitError as error:
            self.fetch_error = error
            return False
        return True


def _as_variables(settings: Sequence[tuple[str, str]]) -> dict[str, str]:
    """After any that the job has set in the same way."""
    given = os.environ.get("GIT_CONFIG_COUNT", "")
    first = int(given) if given.isdecimal() else 0
    variables = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for index, (key, value) in enumerate(settings, first):
        variables.update({f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value})
    return variables
