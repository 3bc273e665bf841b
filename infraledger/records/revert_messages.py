"""Reads what a revert says of itself, in the words that git, GitHub and GitLab write."""

from __future__ import annotations

import re

_LINE = r"^[ \t*-]*(?:this )?reverts "
_COMMIT = re.compile(_LINE + r"commit ([0-9a-f]{7,64})\b", re.IGNORECASE | re.MULTILINE)
_PULL_REQUEST = re.compile(
    _LINE + r"(?:merge request |pull request |PR )?([\w./-]*)[#!](\d{1,18})\b", re.IGNORECASE | re.MULTILINE
)
# Since 2.43, git calls the revert of `Revert "x"` `Reapply "x"`. A squash merge adds the pull request's number.
_SUBJECT = re.compile(r'(Revert|Reapply) "(.+)"')
_SQUASH_SUFFIX = re.compile(r" \([#!]\d+\)$")


def reverted_commits(message: str | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(commit.lower() for commit in _COMMIT.findall(message or "")))


def reverted_pull_requests(message: str | None, repository: str | None) -> set[int]:
    """Leaves out those of another repository."""
    named = _PULL_REQUEST.findall(message or "")
    return {int(number) for path, number in named if not path or f"/{repository}".endswith(f"/{path.lower()}")}


def reverted_subject(subject: str | None) -> str | None:
    """The subject or title of what it reverts, as `plain_subject` gives it."""
    match = _SUBJECT.fullmatch(plain_subject(subject))
    if not match:
        return None
    return plain_subject(match[2]) if match[1] == "Revert" else f'Revert "{match[2]}"'


def plain_subject(subject: str | None) -> str:
    return _SQUASH_SUFFIX.sub("", subject or "")
