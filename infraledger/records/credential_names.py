"""Recognises credentials among a plan's values by their names."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# Matched against a name's words, in lower case and joined by spaces.
_CREDENTIAL_NAME = re.compile(
    r"(?:passw(?:or)?d|pass ?phrase|secret|token|credential|(?:api|access|private|auth|license)key)s?\b"
    r"|\b(?:pass|pwd|pw|psk|pin|dsn|salt|creds?|bearer|authorization|plaintext|kube ?config)\b"
    r"|\b(?:auth|cookie|jwt|jwt signing|webhook ur[il])$| webhook$"
    r"|\b(?:user ?data|custom data|startup script|connection strings?|private keys?|dockerconfigjson)\b"
    r"|\bkey (?:data|material|pem|base)\b|(?:^| )\w+ keys?$"
)
# A name that is about a credential, or about a key that is none.
_HARMLESS_NAME = re.compile(
    r"\b(?:(?<!secret )ids?|arns?|names?|ref|path|file|type|mode|version|length|count|size|ttl|days|seconds|age|time"
    r"|duration|validity|units|expiry|expiration|prevention|enabled|required|policy|algorithm|method|source|endpoint"
    r"|issuer|audience|aud|sub|scopes?|description|region|namespace)$"
    r"|\b(?:public|kms|hash|range|sort|partition|shard|object|s|bucket|state|tag|label|topology|route|cache|foreign"
    r"|condition|context) keys?$|^(?:http|max) tokens$"
)
_HASH_NAME = re.compile(
    r"(?:id|hash|sha|md|etag|digest|checksum|fingerprint|thumbprint|commit|revision|tag)(?:s| list)?$"
)
_NAME_MEMBERS = ("name", "Name", "key", "Key", "ParameterKey", "OptionName", "header_name", "headerName", "HeaderName")
_VALUE_MEMBERS = frozenset(("value", "Value", "values", "ParameterValue", "header_value", "headerValue", "HeaderValue"))
KUBERNETES_SECRET_MEMBERS = frozenset(("data", "stringData"))


@lru_cache(maxsize=4096)
def _words(name: str) -> str:
    return " ".join(_WORD.findall(name[-200:])).lower()


@lru_cache(maxsize=4096)
def is_credential_name(name: str) -> bool:
    """`db_password` and `apiKey`, but not `password_length` or `kms_key`."""
    return bool(_CREDENTIAL_NAME.search(_words(name))) and not is_harmless_name(name)


@lru_cache(maxsize=4096)
def is_harmless_name(name: str) -> bool:
    return bool(_HARMLESS_NAME.search(_words(name)))


def is_hash_name(name: str) -> bool:
    return bool(_HASH_NAME.search(_words(name)))


def secret_members(members: Mapping[str, object]) -> frozenset[str]:
    """The members that their siblings show to be secret, as in `{"name": "DB_PASSWORD", "value": …}`."""
    if members.get("kind") == "Secret":
        return KUBERNETES_SECRET_MEMBERS
    for member in _NAME_MEMBERS:
        if member in members and isinstance(name := members[member], str) and is_credential_name(name):
            return _VALUE_MEMBERS
    return frozenset()
