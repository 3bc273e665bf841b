"""Finds stored values for the query key `value`."""

import operator
import re
from collections.abc import Sequence
from functools import reduce

from django.db.models import Q, QuerySet

from ledger.db.columns import hash64
from ledger.values.models import STORED, RunValues
from ledger.values.storage import MAX_WORD_LENGTH


def matching_values(globs: Sequence[str]) -> QuerySet[RunValues]:
    """Those with a search word that matches any of the lower-case globs."""
    possible = [glob for glob in globs if len(glob.replace("*", "")) <= MAX_WORD_LENGTH and "\n" not in glob]
    conditions = [Q(words__regex=_line_pattern(glob)) for glob in possible if "*" in glob]
    if exact := [hash64(glob) for glob in possible if "*" not in glob]:
        conditions.append(Q(terms__overlap=exact))
    if not conditions:
        return RunValues.objects.none()
    return RunValues.objects.filter(STORED, reduce(operator.or_, conditions))


def _line_pattern(glob: str) -> str:
    """In PostgreSQL's syntax. Words are stored one a line, and `(?n)` keeps a match within one."""
    return "(?n)^" + ".*".join(map(re.escape, re.split(r"\*+", glob))) + "$" if glob.strip("*") else "."
