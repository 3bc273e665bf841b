from datetime import date

import pytest

from infraledger.query.grammar import QueryError, format_query
from infraledger.query.plain_input import rewrite_plain_input

NAMES = {"prod": "env", "staging": "env", "network": "stack", "alice": "person"}
SATURDAY = date(2027, 1, 2)


def read(text):
    return format_query(
        rewrite_plain_input(text, lambda words: {word: NAMES[word] for word in NAMES.keys() & words}, SATURDAY)
    )


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Prod network -alice subnet", "env:Prod stack:network -person:alice subnet"),
        ('"prod" production prod*', '"prod" production prod*'),
        ("prod staging", "env:prod,staging"),
        ("prod,staging", "env:prod,staging"),
        ("env:prod, staging", "env:prod,staging"),
        ("env:prod env:staging", "env:prod env:staging"),
        ("env:a OR env:b OR c status:failed", "env:a,b,c status:failed"),
        ("(env:a OR env:b) AND NOT network", "env:a,b -stack:network"),
        ("prod or staging and alice", "env:prod,staging person:alice"),
        ("subnet OR vpc", "subnet,vpc"),
        ('create or replace "(a OR b)" "OR"', 'create or replace "(a OR b)" "OR"'),
        ("since:2026-12-20 12:00 prod", 'since:"2026-12-20 12:00" env:prod'),
        ("since:2 hours ago until:yesterday 15:30 CET", 'since:"2 hours ago" until:"yesterday 15:30 CET"'),
        ("since:20 Dec 2026, 12:00 -03:00", 'since:"20 Dec 2026 12:00 -03:00"'),
        ("since:7d 404 timeout", "since:7d 404 timeout"),
        ("since:2026-12-20 nat", "since:2026-12-20 nat"),
        ("alice Last week", "person:alice since:2026-12-21 until:2026-12-27"),
        ("this week prod", "since:2026-12-28 until:2027-01-02 env:prod"),
        ("yesterday subnet", "since:yesterday until:yesterday subnet"),
        ("last 7 days", 'since:"last 7 days"'),
        ('since:"last week" until:this month nat', "since:2026-12-21 until:2027-01-02 nat"),
        ("since last quarter", "since:2026-10-01"),
        ("since:last 7 days since:today 14:00", 'since:"last 7 days" since:"today 14:00"'),
        ('"last week" last subnet this since', '"last week" last subnet this since'),
    ],
)
def test_plain_input_is_rewritten_once(typed, meant):
    assert (read(typed), read(meant)) == (meant, meant)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("env:prod OR stack:network", "cannot join “env:prod” and “stack:network”"),
        ("prod or network", "cannot join"),
        ("-env:a OR env:b", "cannot join"),
        ("env:a OR", "a term on each side"),
        ("prod NOT", "a term after it"),
    ],
)
def test_what_the_grammar_cannot_say_is_refused(typed, cause):
    with pytest.raises(QueryError, match=cause):
        read(typed)
