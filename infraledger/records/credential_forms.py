"""Recognises credentials among a plan's values by their form, also inside scripts and configuration files."""

from __future__ import annotations

import re
from collections.abc import Iterator

from infraledger.records.credential_names import KUBERNETES_SECRET_MEMBERS, is_credential_name, is_hash_name
from infraledger.records.credentials import Span, url_credential_spans

MIN_CREDENTIAL_LENGTH = 4  # of a text that holds one, such as `pw=x`
MIN_HEX_KEY_LENGTH = 32

# Every alternative begins with a literal, which lets the regex engine skip most of a text.
_TOKEN_PREFIXES = (
    *("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "glrt-", "gldt-", "glptt-", "glcbt-", "glsa_"),
    *("xox[a-z]-", "xapp-", "sk_live_", "sk_test_", "rk_live_", "whsec_", r"hv[sbr]\.", "npm_", "pypi-", "do[opr]_v1_"),
    *("shpat_", "shpss_", "dckr_pat_", "tskey-", "AIza", r"ya29\.", r"SG\.", "AGE-SECRET-KEY-"),
)
_TOKEN = re.compile(
    "|".join(
        (
            r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----.*?(?:-----END [A-Z ]{0,50}-----|\Z)",
            *(rf"{prefix}(?<![A-Za-z0-9-]{prefix})[\w.-]{{16,}}" for prefix in _TOKEN_PREFIXES),
            *(rf"{prefix}(?<![\w-]{prefix})[A-Za-z0-9]{{20}}[\w-]*" for prefix in ("sk-", "pul-", "dapi", "hf_")),
            *(r"sk-proj-[\w-]{20,}", r"sk-ant-[\w-]{20,}", "A[KS]IA[A-Z0-9]{16}", r"\.atlasv1\.[\w-]+"),
            r"eyJ(?<![\w-]eyJ)[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
            r"\$(?:2[aby]|[156y]|apr1|argon2id?)\$[\w./$=,+]{16,}",
        )
    ),
    re.DOTALL,
)
_WEBHOOK_URL = re.compile(r"(?:hooks\.slack\.com|discord(?:app)?\.com/api/webhooks|webhook\.office\.com)/([\w/@-]+)")
_MYSQL_LOGIN = re.compile(r"(?<![\w.-])[\w.-]{1,64}:[^\s@]{1,128}(?=@tcp\()")
_RANDOM_CANDIDATE = re.compile(r"[A-Za-z0-9+/_-]{20,}={0,2}")
_LONG_PART = re.compile(r"[A-Za-z0-9]{20,}")
_CDK_SUFFIX = re.compile(r"[0-9A-F]{8}$")
_LOWER_CASE_RUN = re.compile(r"[a-z]+")
_UPPER_CASE_RUN = re.compile(r"[A-Z]+")
_HEX_KEY = re.compile(rf"(?![0-9a-f]{{40}}$)[0-9a-fA-F]{{{MIN_HEX_KEY_LENGTH},}}")  # 40 digits are a commit

_KEYWORD = re.compile(
    r"pass|secret|token|cred|key|pw|psk|pin|dsn|salt|auth|bearer|basic|cookie|data|conn|curl|mysql|login|jwt|hook"
)
_PLACEHOLDER = r"\(hidden(?:, changed)?\)"
_QUOTED = r""""(?:[^"\\]|\\.)*"|'[^']*'"""
_ASSIGNED_NAME = re.compile(
    r"""(?<![\w.-])(?:(?P<flag>--?[A-Za-z][\w-]{1,80})[ \t]+(?![-=:])|<(?P<element>[\w:-]{2,80})>"""
    r"""|(?P<name>[\w.-]{2,100})(?:\\?["'])?\]?[ \t]*(?:=>?|:(?!//))[ \t]*)"""
)
_ARGUMENT = re.compile(rf"{_PLACEHOLDER}|{_QUOTED}|\S+")
_ELEMENT_TEXT = re.compile(r"[^<]+")
_ASSIGNED_VALUE = re.compile(
    rf"{_PLACEHOLDER}(?=[,;}}\s]|\Z)|"
    rf"<<-?(\w+)\n.*?(?:\n[ \t]*\1\b|\Z)|\"\"\".*?(?:\"\"\"|\Z)|{_QUOTED}|\{{\s*\n[^}}]*\}}?|\[\s*\n[^\]]*\]?|[^\n]*",
    re.DOTALL,
)
_BLOCK_START = re.compile(r"(?:[|>][+-]?)?\s*")
_LINE_START = re.compile(r"[ \t-]*")
_NOT_SECRET = re.compile(
    r"""["']?(?:true|false|null|none|enabled|disabled|aws_iam|cognito_user_pools|arn:aws[\w:/.*+=@-]+)["']?,?\s*""",
    re.IGNORECASE,
)
_NAME_THEN_VALUE = re.compile(
    r"""\bname["']?[:=] *["']?([\w.-]{2,100})["']?,?\s+["']?value["']?[:=] *""", re.IGNORECASE
)
_COMMAND_SECRET = re.compile(
    rf"(?:\bBearer +|\bBasic +(?=[\w+/]{{8,}}=|[\w+/]{{16}})|\bcurl\b[^\n]{{0,200}}? (?:-u|--user) +"
    rf"|\bmysql\w*\b[^\n]{{0,200}}? -p|\b(?:login|sshpass)\b[^\n]{{0,200}}? -p +)"
    rf"({_PLACEHOLDER}|{_QUOTED}|[^\s\"']{{4,}})"
)


def is_reference(text: str) -> bool:
    """A setting, or the ARN of a secret. It is shown whatever its name."""
    return bool(_NOT_SECRET.fullmatch(text))


def is_hex_key(name: str, text: str) -> bool:
    """Many API keys are plain hex digits. Only its name tells one from a hash."""
    return bool(_HEX_KEY.fullmatch(text)) and not is_hash_name(name)


def credential_spans(text: str) -> list[Span]:
    """The parts of a text that have a credential's form, or are assigned to a credential's name. They may overlap."""
    spans = list(url_credential_spans(text))
    if "@tcp(" in text:
        spans += [match.span() for match in _MYSQL_LOGIN.finditer(text)]
    if "hook" in text:
        spans += [match.span(1) for match in _WEBHOOK_URL.finditer(text)]
    lower = text.lower()
    if len(text) >= 20:
        spans += map(re.Match.span, _TOKEN.finditer(text))
        if text != lower:
            spans += [match.span() for match in _RANDOM_CANDIDATE.finditer(text) if _holds_random_text(match[0])]
    if _KEYWORD.search(lower):
        spans += _assigned_spans(text)
        spans += [match.span(1) for match in _COMMAND_SECRET.finditer(text)]
    return spans


def _holds_random_text(token: str) -> bool:
    """Generated names join short random parts with dashes, so such a token must be long to count as a whole."""
    separators = token.count("-") + token.count("_")
    if (not separators or len(token) >= 24 + 4 * separators) and _is_random(token):
        return True
    return any(map(_is_random, _LONG_PART.findall(token)))


def _is_random(token: str) -> bool:
    """Base64 and base62 change case often, and seldom have four small letters in a row, as words do."""
    token = _CDK_SUFFIX.sub("", token)
    runs, least = _LOWER_CASE_RUN.findall(token), max(3, len(token) // 10)
    if len(token) < 20 or len(runs) < least or len(_UPPER_CASE_RUN.findall(token)) < least:
        return False
    in_words = sum(len(run) for run in runs if len(run) >= 3)
    return in_words < 0.4 * len(token)


def _assigned_spans(text: str) -> Iterator[Span]:
    """`NAME=value`, `name: value`, `--name value` and `<name>value`, as in scripts, YAML and connection strings."""
    is_kubernetes_secret, end = "kind: Secret" in text, 0
    for match in _ASSIGNED_NAME.finditer(text):
        name, start = match["name"] or match["flag"] or match["element"], match.end()
        is_secret = is_credential_name(name) or (is_kubernetes_secret and name in KUBERNETES_SECRET_MEMBERS)
        if start < end or not is_secret or _is_part_of_identifier(text, match):
            continue
        if match["name"]:
            start, end = _assigned_span(text, match.start(), start)
        elif value := (_ARGUMENT if match["flag"] else _ELEMENT_TEXT).match(text, start):
            end = value.end()
        if start < end and not is_reference(text[start:end]):
            yield start, end
    for match in _NAME_THEN_VALUE.finditer(text):
        if is_credential_name(match[1]):
            yield _assigned_span(text, match.end(), match.end())


def _is_part_of_identifier(text: str, match: re.Match[str]) -> bool:
    """As in `arn:…:secret:db` and `token.actions.githubusercontent.com:sub`."""
    is_joined = match[0] == f"{match['name']}:" and not text[match.end() : match.end() + 1].isspace()
    return is_joined and ("." in match[0] or text[match.start() - 1 : match.start()] in (":", "/"))


def _assigned_span(text: str, name_start: int, start: int) -> Span:
    """A quoted text, the rest of the line, or the lines that are indented under the name."""
    value = _ASSIGNED_VALUE.match(text, start)
    assert value  # its last alternative may be empty
    if not _BLOCK_START.fullmatch(value[0]):
        return value.span()
    margin = _LINE_START.match(text, text.rfind("\n", 0, name_start) + 1)
    assert margin
    depth = len(margin[0])
    block = re.compile(rf"(?:\s*\n(?:[ \t]{{{depth + 1}}}|[ \t]{{{depth}}}- )[^\n]*)*").match(text, value.end())
    assert block
    return block.end() - len(block[0].lstrip()), block.end()
