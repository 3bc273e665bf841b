"""Links to other views of an investigation. Each gives the moment in UTC, so it is the same for every reader."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlencode

from django.urls import reverse
from django.utils import timezone

from infraledger.engine.index_keys import Target
from infraledger.query.grammar import QueryTerm, format_term
from infraledger.query.plain_input import has_local_time
from infraledger.records.times import format_time, parse_duration
from ledger.db.columns import storable
from ledger.investigation.queries import Investigation
from ledger.web.time_zones import zone_for_links

WINDOWS = ("1 hour", "6 hours", "24 hours", "3 days", "7 days", "30 days")
_SHOW_MORE_LIMIT = 100


@dataclass(frozen=True)
class InvestigationLinks:
    found: Investigation
    typed: Mapping[str, str]  # the page's own parameters

    @property
    def window(self) -> str | None:
        """The one of WINDOWS that is shown."""
        return next((text for text in WINDOWS if parse_duration(text) == self.found.parameters.window), None)

    @property
    def wider(self) -> str | None:
        return next((text for text in WINDOWS if parse_duration(text) > self.found.parameters.window), None)

    @property
    def more(self) -> str:
        return self._to(limit=str(_SHOW_MORE_LIMIT))

    @property
    def alternative_time(self) -> str | None:
        otherwise = self.found.parameters.parsed_time.alternative
        return self._to(at=format_time(otherwise)) if otherwise else None

    @property
    def permanent(self) -> str:
        return self._to(at=self._moment)

    @property
    def incident(self) -> str:
        """The query string for a new incident. It has an environment or a stack only if exactly one is affected."""
        affected = self.found.focus.affected or ()
        places = {"environment": {target.environment for target in affected}}
        places["stack"] = {target.stack for target in affected if self.found.focus.names_a_stack}
        target = {key: min(names) for key, names in places.items() if len(names) == 1}
        return urlencode({"at": self._moment} | target | ({"tz": zone} if (zone := zone_for_links()) else {}))

    def about(self, target: Target) -> str:
        terms = (QueryTerm("stack", (target.stack,)), QueryTerm("env", (target.environment,)))
        return self._to(q=" ".join(map(format_term, terms)))

    @property
    def _moment(self) -> str:
        return format_time(self.found.parameters.at)

    def _to(self, **changed: str) -> str:
        parameters = {**self.typed, "at": self.typed["at"] and self._moment, **changed}
        if has_local_time(self.found.parameters.typed_query.terms):
            parameters["tz"] = timezone.get_current_timezone_name()
        query = urlencode({name: storable(value) for name, value in parameters.items() if value}, safe=":")
        return reverse("investigate") + (query and f"?{query}")
