"""Checks the short texts that people type when they make users and tokens."""

import unicodedata

from infraledger.records.globs import split_list
from infraledger.records.limits import NAME_CHARACTERS
from ledger.accounts.errors import InvalidRequestError
from ledger.log.masks import Masks


def validate_name(text: str, what: str, *, max_length: int = 150) -> str:
    name = unicodedata.normalize("NFKC", text).strip()  # as Django's sign-in form does to what is typed
    if not name:
        raise InvalidRequestError(f"The {what} is empty.")
    if len(name) > max_length:
        raise InvalidRequestError(f"The {what} is {len(name):,} characters long, and the limit is {max_length}.")
    if not name.isprintable():
        raise InvalidRequestError(f"The {what} holds a character that cannot be shown, such as a line break.")
    if Masks.in_force()(name) != name:  # its entries would carry a pseudonym in place of the name
        raise InvalidRequestError(f"The {what} holds a text that was redacted. Choose another.")
    return name


def validate_scope(text: str, what: str) -> str:
    """One glob, or several with commas between them."""
    return validate_name(",".join(split_list(text)), what, max_length=NAME_CHARACTERS)
