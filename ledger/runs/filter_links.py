"""Links that change the history page's query. The URL holds the page's whole state."""

from dataclasses import dataclass, field, replace
from urllib.parse import urlencode

from django.urls import reverse
from django.utils import timezone

from infraledger.query.grammar import QueryTerm, format_query, split_query
from infraledger.query.plain_input import has_local_time
from ledger.db.columns import storable
from ledger.web.time_zones import zone_for_links

# A longer value is searched by its prefix, because servers and proxies refuse a long URL.
_MAX_CHARACTERS = 255
# Choosing a quick filter with one of these keys replaces any other term with that key.
_EXCLUSIVE_KEYS = ("since", "phase", "status", "verdict")
_QUICK_FILTERS = (
    {"24 hours": "since:24h", "7 days": "since:7d", "30 days": "since:30d"},
    {"Applies": "phase:apply", "Plans": "phase:plan", "Drift checks": "phase:drift"},
    {
        "Violations": "verdict:violation",
        "Excepted": "verdict:excepted",
        "Compliant": "verdict:compliant",
        "Unjudged": "verdict:unjudged",
    },
    {
        "Failed": "status:failed",
        "Destructive": "is:destructive",
        "Break-glass": "is:break-glass",
        "Waived": "is:waived",
        "Rollbacks": "is:rollback",
    },
)


@dataclass(frozen=True)
class QuickFilter:
    label: str
    url: str
    is_on: bool


@dataclass(frozen=True)
class HistoryFilters:
    terms: tuple[QueryTerm, ...] = ()
    _urls: dict[tuple[str, str], str] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def of(cls, query: str) -> "HistoryFilters":
        return cls(tuple(split_query(query)))

    @property
    def url(self) -> str:
        return reverse("history") + self._parameters

    @property
    def csv_url(self) -> str:
        return reverse("history-csv") + self._parameters

    @property
    def export_url(self) -> str:
        return reverse("exports") + self._parameters

    @property
    def _parameters(self) -> str:
        parameters = {"q": format_query(self.terms)} if self.terms else {}
        if zone_for_links() or has_local_time(self.terms):
            parameters["tz"] = timezone.get_current_timezone_name()
        return f"?{urlencode(parameters)}" if parameters else ""

    @property
    def quick(self) -> list[list[QuickFilter]]:
        return [[self._quick(label, *split_query(text)) for label, text in group.items()] for group in _QUICK_FILTERS]

    def narrowed(self, key: str, value: str) -> "HistoryFilters":
        searched = value if len(value) <= _MAX_CHARACTERS else value[:_MAX_CHARACTERS] + "*"
        term = QueryTerm(key, (storable(searched),))
        return self if term in self.terms else replace(self, terms=(*self.terms, term))

    def narrowed_url(self, key: str, value: str) -> str:
        """Cached: a page needs hundreds, most of them more than once."""
        if (key, value) not in self._urls:
            self._urls[key, value] = self.narrowed(key, value).url
        return self._urls[key, value]

    def _quick(self, label: str, term: QueryTerm) -> QuickFilter:
        is_on = term in self.terms
        kept = [other for other in self.terms if other != term and not _conflicts(other, term)]
        return QuickFilter(label, HistoryFilters(tuple(kept) if is_on else (*kept, term)).url, is_on)


def _conflicts(typed: QueryTerm, chosen: QueryTerm) -> bool:
    return typed.key == chosen.key and typed.key in _EXCLUSIVE_KEYS and not typed.negated
