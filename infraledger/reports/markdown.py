"""Escapes text for GitHub's and GitLab's Markdown, so that it makes no markup, link, mention or quick action."""

from __future__ import annotations

import re
from collections.abc import Iterable
from urllib.parse import quote

_MAX_LENGTH = 1_000
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Markup, GitLab's reference prefixes, an underscore outside a word, and what starts a link or an emoji.
_NEEDS_ESCAPE = re.compile(r"[\\`*\[\]|~#!$%{}^]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|^[/+=-]", re.IGNORECASE)
_LIST_NUMBER = re.compile(r"^\d+(?=[.)])")
# Both forges look for mentions after unescaping, so a word joiner separates the @ from the name.
_REPLACEMENTS = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&#8288;"})
_UNSAFE_AS_CODE = re.compile(r"[`|<@]")


def text(value: str) -> str:
    """On one line, since a quick action is a line that starts with a slash."""
    escaped = _NEEDS_ESCAPE.sub(r"\\\g<0>", _one_line(value))
    return _LIST_NUMBER.sub(r"\g<0>\\", escaped).translate(_REPLACEMENTS)


def code(value: str) -> str:
    line = _one_line(value)
    return f"`{line}`" if line and not _UNSAFE_AS_CODE.search(line) else text(line)


def code_block(lines: Iterable[str], language: str) -> list[str]:
    """Its fence is longer than any in the lines, so that none can end it."""
    inside = [_UNPRINTABLE.sub("\ufffd", line.expandtabs()) for line in lines]
    fence = "`" * max([3, *(len(run) + 1 for line in inside for run in re.findall("`+", line))])
    return [fence + language, *inside, fence]


def link(label: str, url: str | None) -> str | None:
    """`label` is Markdown already. None unless the URL is http or https."""
    if not url or len(url) > _MAX_LENGTH or not url.lower().startswith(("https://", "http://")):
        return None
    return f"[{label}]({quote(url, safe=':/?#&=%+,', errors='replace')})"


def _one_line(value: str) -> str:
    line = _UNPRINTABLE.sub("\ufffd", re.sub(r"[ \t\r\n]+", " ", value).strip())
    return line if len(line) <= _MAX_LENGTH else f"{line[:_MAX_LENGTH]}…"
