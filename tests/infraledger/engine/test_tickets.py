import pytest

from infraledger.engine.rules_file import read_rules
from infraledger.engine.tickets import find_tickets, stated_ticket
from infraledger.records.errors import RecordError
from infraledger.records.rules import TicketRules


def names(*texts, branch=None, **rules):
    return [ticket.name for ticket in find_tickets(TicketRules(**rules), *texts, branches=[branch])]


@pytest.mark.parametrize(
    "text",
    ["OPS-123: resize", "[OPS-123] resize", "Fixes OPS-123.", "https://acme.example/browse/OPS-123?x=1", "(OPS-123)"],
)
def test_ticket_is_found(text):
    assert names(text, text) == ["OPS-123"]


def test_other_names_with_a_number_are_not_tickets():
    text = (
        "UTF-8 SHA-256 CVE-2024-3094 CVE-2021 AES-256-GCM ISO-8601 ISO-8859-1 RFC-1918 TLS-1.2 SOC-2 P-256 X-509 "
        "AVD-AWS-86 US-EAST-1 us-east-1 AZ-2 PHASE-2 Q3-2026 RHEL-9 PR-12 AC-2 GPL-3 GHSA-4374-p667-p6c8 "
        "ELBSecurityPolicy-TLS13-1-2-2021-06 REL-2026-03-02 postgres-16 EC2-1 FOO-1.2"
    )
    assert names(text) == []
    assert names("IT-7 and DB-12 and AC-412") == ["IT-7", "DB-12", "AC-412"]


@pytest.mark.parametrize("branch", ["OPS-123", "feature/OPS-123-resize", "alice/ops-123-resize", "OPS-123_resize"])
def test_ticket_is_found_in_a_branch(branch):
    assert names(branch=branch) == ["OPS-123"]


@pytest.mark.parametrize(
    "branch",
    [
        "patch-1",
        "revert-412-resize",
        "postgres-16",
        "sha-256",
        "allow-5432",
        "renovate/aws-5.x",
        "plan-2026",
        "fix-404",
    ],
)
def test_ordinary_branch_has_no_ticket(branch):
    assert names(branch=branch) == []


def test_rules_give_the_pattern_and_the_link():
    rules = read_rules("[tickets]\npattern = 'CHG\\d+|AB#(\\d+)'\nlink = 'https://t.example/{ticket}'\n").tickets
    assert find_tickets(rules, "OPS-1 XCHG1 CHG2x AB#12", branches=["fix/chg0042"]) == [
        ("AB#12", "https://t.example/12"),
        ("CHG0042", "https://t.example/CHG0042"),
    ]
    assert stated_ticket("CHG7", rules).url == "https://t.example/CHG7"
    assert stated_ticket("see CHG7", rules) == ("see CHG7", None)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("pattern = 'OPS-('", "not a regular expression"),
        ("pattern = '\\d*'", "matches an empty text"),
        ("pattern = '([A-Z]+)+-\\d'", "not repeated"),
        ("link = 'https://t.example/'", "{ticket}"),
        ("link = 'ftp://t.example/{ticket}'", "Give an address"),
        ("patern = 'x'", "“pattern”"),
    ],
)
def test_bad_ticket_rules_are_refused(line, cause):
    with pytest.raises(RecordError, match="line 2") as refusal:
        read_rules(f"[tickets]\n{line}\n")
    assert cause in str(refusal.value)
