"""Finds the tickets that titles, descriptions and branch names mention."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import quote

from infraledger.engine.evidence import Evidence
from infraledger.records.descriptions import MAX_DESCRIPTION_CHARACTERS
from infraledger.records.rules import TICKET_PLACEHOLDER, TicketRules
from infraledger.records.runs import Phase

MAX_TICKETS = 10

# Not part of a longer name (AVD-AWS-86, CVE-2024-3094), a version (TLS-1.2) or a date.
_KEY = re.compile(r"(?<![\w-])(?<!\w\.)([A-Z][A-Z0-9]{1,9})-([1-9]\d{0,6})(?![A-Za-z0-9]|[.:-]\d|\.x\b)", re.ASCII)
_LOWER_CASE_KEY = re.compile(r"(?:^|/)([a-z]{2,5})-([1-9]\d{2,5})(?=$|[/_]|-[a-z])", re.ASCII)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Standards, algorithms, advisories, licences, dates and the forges' own numbers.
_NEVER_A_PROJECT = _words(
    """
    UTF UCS ISO IEC IEEE ANSI ASCII LATIN CP RFC PEP JSR KEP ADR BCP ECMA ES NIST SP FIPS PCI DSS SOC SOX CIS STIG
    SHA SHA1 SHA2 SHA3 MD CRC AES DES RSA DSA ECDSA ECC ED DH MODP ECP HMAC GCM CBC KEM PKCS BASE TLS TLS13 SSL HTTP
    CVE CWE CAPEC GHSA GO PYSEC USN DLA RHSA ALAS ALAS2 ALAS2023 KB OWASP CKV AVD
    GPL AGPL LGPL MPL BSD BSL BUSL APACHE CC MIT UTC GMT FY Q1 Q2 Q3 Q4 H1 H2 COVID GPT X86 AMD ARM
    JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC PR MR PULL ISSUE REVERT PATCH PORT TCP UDP VLAN ASN
    RHEL CENTOS UBUNTU DEBIAN WINDOWS JDK PYTHON POSTGRES MYSQL
    """
)
# These number things, such as zones, stages and NIST's controls. With three digits or more they are taken for tickets.
_COUNTED = _words(
    """
    AZ ZONE REGION EAST WEST NORTH SOUTH CENTRAL US EU DC RACK SITE TIER LEVEL LAYER PHASE STAGE STEP PART WAVE WEEK DAY
    SPRINT SEV TOP RC V1 V2 V3 PROD DEV TEST STAGING UAT NODE HOST SERVER WORKER SHARD REPLICA CLUSTER POOL GROUP
    VM VPC SUBNET NAT VPN TUNNEL EC2 S3 K8S PG JAVA RAID TLS OAUTH AC AU CA CM IA IR RA SA SC SI
    """
)
# A branch in lower case is mostly ordinary words, as in `allow-5432` and `disk-500`.
_ORDINARY = _words(
    """
    ADD ALLOW BLOCK BUG BUMP CLOSE CODE CPU DENY DISK DROP ERROR FEAT FIX IOPS LIMIT MAX MEM MIN OPEN RETRY SCALE SET
    SIZE TO TOFU TTL USE WIP
    """
)


class Ticket(NamedTuple):
    name: str
    url: str | None


def tickets_of_run(evidence: Evidence, rules: TicketRules) -> list[Ticket]:
    """The one that it states, else those of what it ships. A merge's subject names its branch."""
    runs, pull_requests = (evidence.run, *evidence.plan_runs), evidence.pull_requests
    if stated := next(filter(None, (run.record.ticket for run in runs)), None):
        return [stated_ticket(stated, rules)]
    if evidence.run.record.phase is Phase.DRIFT or evidence.run.is_imported:
        return []
    commits = [carried.commit for carried in evidence.carried.commits] if evidence.carried else []
    texts = [
        *(run.record.intent for run in runs),
        *(pull_request.title for pull_request in pull_requests),
        *(commit.subject for commit in commits),
        *(pull_request.description for pull_request in pull_requests),
        *(commit.description for commit in commits),
    ]
    branches = [*(pull_request.branch for pull_request in pull_requests), *(run.record.branch for run in runs)]
    return find_tickets(rules, *texts, branches=branches)


def find_tickets(rules: TicketRules, *texts: str | None, branches: Iterable[str | None] = ()) -> list[Ticket]:
    """In order of first mention. In a branch's name, letter case makes no difference."""
    names = [name for text in filter(None, texts) for name in _names_in(text, rules)]
    names += [name for branch in filter(None, branches) for name in _names_in_branch(branch, rules)]
    unique = {name.upper(): name for name in reversed(names)}
    in_order = list(dict.fromkeys(name.upper() for name in names))[:MAX_TICKETS]
    return [_linked(unique[name], rules) for name in in_order]


def stated_ticket(text: str, rules: TicketRules) -> Ticket:
    """What somebody gave as the ticket: an address, a name that the rules can link, or any other text."""
    found = find_tickets(rules, text)
    return found[0] if found and found[0].name == text else Ticket(text, text if "://" in text else None)


def _names_in(text: str, rules: TicketRules) -> Iterator[str]:
    text = text[:MAX_DESCRIPTION_CHARACTERS]
    if rules.pattern:
        return _matches(rules.pattern, text)
    return (key[0] for key in _KEY.finditer(text) if _is_ticket(key[1], int(key[2])))


def _names_in_branch(branch: str, rules: TicketRules) -> list[str]:
    found = list(_names_in(branch.replace("_", " "), rules))
    if found or rules.pattern:
        return found or list(_names_in(branch.upper().replace("_", " "), rules))
    keys = ((key[1].upper(), int(key[2])) for key in _LOWER_CASE_KEY.finditer(branch))
    return [
        f"{project}-{number}"
        for project, number in keys
        if project not in _ORDINARY | _COUNTED and _is_ticket(project, number) and not _is_quantity(number)
    ]


def _matches(pattern: str, text: str) -> Iterator[str]:
    """Whole words only, so that `OPS-\\d+` does not find DEVOPS-12."""
    for match in re.finditer(pattern, text):
        before, after = text[max(match.start() - 1, 0) : match.start()], text[match.end() : match.end() + 1]
        if match[0] and not (before.isalnum() and match[0][0].isalnum()) and not after.isalnum():
            yield match[0]


def _is_ticket(project: str, number: int) -> bool:
    return project not in _NEVER_A_PROJECT and (project not in _COUNTED or number >= 100)


def _is_quantity(number: int) -> bool:
    """A round number, a power of two, a year or a common port."""
    is_port = number in (443, 1433, 3306, 3389, 5432, 6379, 8080, 8443)
    return number % 50 == 0 or number & (number - 1) == 0 or 2015 <= number <= 2040 or is_port


def _linked(name: str, rules: TicketRules) -> Ticket:
    """The link takes the pattern's first group that matched, if there is one."""
    match = re.fullmatch(rules.pattern, name) if rules.pattern else None
    identifier = next(filter(None, match.groups()), name) if match else name
    return Ticket(
        name, rules.link and rules.link.replace(TICKET_PLACEHOLDER, quote(identifier, safe="", errors="replace"))
    )
