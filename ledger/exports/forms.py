"""The form that requests an export."""

from datetime import timedelta
from typing import Any
from zoneinfo import ZoneInfo

from django import forms
from django.utils import timezone

from infraledger.audit.scope import resolve_parameters
from infraledger.query.calendar_periods import period_days
from infraledger.query.grammar import QueryError, split_query
from infraledger.records.errors import RecordError
from infraledger.records.exports import DEFAULT_SAMPLE_SIZE, MAX_SAMPLE_SIZE, ExportRequest
from infraledger.records.json_documents import JsonObject
from ledger.accounts.principals import Principal
from ledger.runs.pickers import PERIODS, add_target_pickers, split_picked, with_picked
from ledger.runs.typed_queries import read_query
from ledger.stacks.known_names import KnownNames
from ledger.web.forms import RecordForm, name_field
from ledger.web.time_zones import zone_choices


def _day_field(label: str) -> forms.CharField:
    return forms.CharField(label=label, required=False, widget=forms.TextInput({"type": "date"}))


def _number_field(label: str, help_text: str, **attributes: int) -> forms.CharField:
    return forms.CharField(label=label, help_text=help_text, required=False, widget=forms.NumberInput(attributes))


class ExportForm(RecordForm[ExportRequest]):
    kind = ExportRequest
    period = forms.ChoiceField(label="Period", required=False, choices=[("", "Between two days"), *PERIODS.items()])
    since = _day_field("First day")
    until = _day_field("Last day")
    zone = forms.ChoiceField(label="Time zone", choices=zone_choices)
    query = name_field(
        "Only changes that match",
        "Optional: a search, as in the history. Leave it empty for every change, as an audit needs.",
        required=False,
    )
    sample = _number_field("Sample size", "Changes that get an evidence sheet.", min=0, max=MAX_SAMPLE_SIZE)
    seed = name_field("Seed", "Any words of your own, so that nobody could foresee the sample.", required=False)
    checkpoint = _number_field("Checkpoint", "Read only this many entries of the log. Empty means all.", min=1)
    whole_history = forms.BooleanField(label="Include the whole history's evidence", required=False)

    def __init__(self, data: Any, reader: Principal, search: str) -> None:
        known = KnownNames(reader)
        initial = {"zone": timezone.get_current_timezone_name(), "sample": DEFAULT_SAMPLE_SIZE}
        super().__init__(data, initial=initial | _fields_of_search(search, known))
        self._reader = reader
        add_target_pickers(self, known)

    def document(self) -> JsonObject:
        picked, fields = self.cleaned_data, dict(self.cleaned_data)
        fields["query"] = with_picked(picked.get("query", ""), picked)
        if picked.get("period") and picked.get("zone"):
            today = timezone.localdate(timezone=ZoneInfo(picked["zone"]))
            fields["since"], fields["until"] = map(str, period_days(picked["period"], today))
        return {name: value for name, value in fields.items() if name not in ("period", "env", "stack")}

    def clean(self) -> dict[str, Any]:
        """The API narrows the period by a query's own times. Here that would overrule the days on screen."""
        cleaned = super().clean()
        if not self.errors and (self.record.since or self.record.until) and self._query_has_period():
            self.add_error("query", "It has a since: or until: of its own. Remove that, or leave the period empty.")
        return cleaned

    def _query_has_period(self) -> bool:
        try:
            return bool(read_query(self.record.query, self._reader).query.periods)
        except QueryError:  # the action reports it
            return False


def _fields_of_search(search: str, known: KnownNames) -> dict[str, object]:
    """Moves a search's period, environment and stack into their own fields, where they can be seen and changed."""
    zone = timezone.get_current_timezone()
    try:
        parameters = resolve_parameters(read_query(search, known.reader, zone=zone).text, timezone.now(), zone)
        since, until = parameters.since, parameters.until and parameters.until - timedelta(microseconds=1)
        days = {name: time.astimezone(zone).date() for name, time in (("since", since), ("until", until)) if time}
    except (QueryError, RecordError, OverflowError):
        return {"query": search}
    picked, rest = split_picked(split_query(parameters.query), known)
    return {"query": rest, **picked, **days}
