"""Reduces a pull request's description, or a commit message's body, to its prose.

People and bots paste plans and logs into descriptions. Those hold attribute values, which must not reach the log.
"""

from __future__ import annotations

import re

from infraledger.records.credentials import DROPPED, without_credentials
from infraledger.records.field_types import ScalarType

MAX_DESCRIPTION_CHARACTERS = 3_000
_MAX_READ_CHARACTERS = 65_536  # GitHub's own limit

# A block that is never closed runs to the end, as it does in Markdown.
_PASTED_BLOCK = re.compile(
    r"(`{3,}|~{3,}).*?(?:\1|\Z)|<!--.*?(?:-->|\Z)|<(details|pre)\b.*?(?:</\2>|\Z)|-----BEGIN .*?(?:-----END [^\n]*|\Z)",
    re.DOTALL | re.IGNORECASE,
)
# An indented block that is not a nested list, a line of a plan or of JSON, or the end of nested <details>.
_PASTED_LINE = re.compile(
    r"""(?: {4}|\t)\s*(?![-*]\s|\d+\.\s)\S|[\s>+~/-]*(?:"?[\w./:-]+"?\s+=\s|"[^"]*"\s*:)|</details>"""
)
_NAMED_SECRET = re.compile(r"((?:token|secret|passw(?:or)?d|passphrase|[-_]key)\s?[=:]\s?)[^\s…]{6,}", re.IGNORECASE)
_LONG_WORD = re.compile(r"[A-Za-z0-9+]{20,}")


def clean_description(text: str | None) -> str | None:
    """None if nothing is left. Cleaning it again changes nothing."""
    text = (text or "")[:_MAX_READ_CHARACTERS].replace("\r\n", "\n")
    lines = (line.rstrip() for line in _PASTED_BLOCK.sub(" ", text).split("\n") if not _PASTED_LINE.match(line))
    text = without_credentials(re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip())
    text = _LONG_WORD.sub(_drop_if_key, _NAMED_SECRET.sub(rf"\1{DROPPED}", text))
    if len(text) > MAX_DESCRIPTION_CHARACTERS:
        # At a space, since half of a ticket's name is another ticket's.
        text = re.sub(r"(?<!\S)\S{1,200}\Z", "", text[: MAX_DESCRIPTION_CHARACTERS - 1]) + DROPPED
    return text or None


def _drop_if_key(word: re.Match[str]) -> str:
    """Commit ids have no capitals, and names in camel case have one digit at most."""
    is_key = sum(map(str.isdigit, word[0])) > 1 and word[0] != word[0].lower()
    return DROPPED if is_key else word[0]


DESCRIPTION = ScalarType(lambda text: clean_description(text) or "", {"type": "string"}, cleans=True)
