"""A form for each kind of incident event."""

from typing import Any

from django import forms
from django.http import QueryDict
from django.utils import timezone

from infraledger.records.errors import InvalidValueError
from infraledger.records.incidents import IncidentChange, IncidentEvent
from infraledger.records.json_documents import JsonObject
from infraledger.records.times import parse_time
from infraledger.records.typed_times import format_typed_time
from ledger.web.forms import RecordForm, name_field, textarea_field
from ledger.web.time_fields import TimeField


def format_local_time(text: str) -> str:
    """A time from a link, as a TimeField shows it. Invalid text is returned as it is, for the form to report."""
    try:
        return format_typed_time(parse_time(text.strip()), timezone.get_current_timezone())
    except (InvalidValueError, OverflowError):
        return text


class IncidentEventForm(RecordForm[IncidentChange]):
    kind = IncidentChange
    event: IncidentEvent

    def __init__(self, data: QueryDict | None = None, initial: dict[str, Any] | None = None) -> None:
        super().__init__(data, initial=initial, auto_id=f"{self.event}_%s")
        if "at" in self.fields:
            self.fields["at"].help_text = f"In {timezone.get_current_timezone_name()}, such as 2026-03-02 10:04."

    def document(self) -> JsonObject:
        at = self.cleaned_data.pop("at", None)
        return {**super().document(), "event": str(self.event), "at": at and at.isoformat()}


def _run_field(label: str = "Run or outside change", *, required: bool = True) -> forms.CharField:
    return name_field(label, "The address of its page, its id, or the first eight digits.", required=required)


class OpenIncidentForm(IncidentEventForm):
    event = IncidentEvent.OPENED
    title = forms.CharField(help_text="What is broken, in a line.", widget=forms.TextInput({"autofocus": True}))
    at = TimeField("Began")
    environment = name_field("Environment (optional)", "Where it shows.", required=False, list="environments")
    stack = name_field("Stack (optional)", required=False)
    run = _run_field("Run to link (optional)", required=False)
    text = textarea_field("What is known (optional)", required=False)


class IncidentNoteForm(IncidentEventForm):
    event = IncidentEvent.NOTED
    text = textarea_field("Note")
    at = TimeField("When it happened")


class LinkRunForm(IncidentEventForm):
    event = IncidentEvent.LINKED
    run = _run_field()
    text = textarea_field("What it has to do with this (optional)", required=False)


class MarkCauseForm(IncidentEventForm):
    event = IncidentEvent.CAUSE_MARKED
    run = _run_field()
    text = textarea_field("Why it was the cause", "Whoever next changes the same resources is shown this.")


class RuleOutForm(IncidentEventForm):
    event = IncidentEvent.RULED_OUT
    run = _run_field()
    text = textarea_field("Why it was neither the cause nor the fix (optional)", required=False)


class MarkRollbackForm(IncidentEventForm):
    event = IncidentEvent.ROLLBACK_MARKED
    run = _run_field("The rollback")
    rollback_of = name_field("The run that it rolled back", required=False, placeholder="The cause")
    text = textarea_field("Comment (optional)", required=False)


class CorrectIncidentForm(IncidentEventForm):
    event = IncidentEvent.CORRECTED
    title = forms.CharField()
    at = TimeField("Began")
    environment = name_field("Environment (optional)", required=False)
    stack = name_field("Stack (optional)", required=False)
    text = textarea_field("Why (optional)", "The timeline keeps what it said before.", required=False)

    def document(self) -> JsonObject:
        document = super().document()
        return document | {name: document.get(name) or "*" for name in ("environment", "stack")}

    def __init__(self, data: QueryDict | None = None, initial: dict[str, Any] | None = None) -> None:
        super().__init__(data, initial)
        self.fields["at"].widget.attrs["placeholder"] = "Unchanged"


class ChooseIncidentForm(forms.Form):
    """For marking a suspect: one of the latest incidents, or a new one."""

    NEW = "new"
    incident = forms.ChoiceField(widget=forms.RadioSelect)
    title = forms.CharField(label="Title, if it is new", help_text="What is broken, in a line.", required=False)
    text = textarea_field("Why")

    def __init__(self, data: QueryDict | None, event: IncidentEvent, incidents: dict[str, str], chosen: str) -> None:
        super().__init__(data, initial={"incident": chosen})
        self.fields["incident"].choices = [*incidents.items(), (self.NEW, "A new incident")]  # type: ignore[attr-defined]
        self.fields["text"] = EVENT_FORMS[event]().fields["text"]

    def clean(self) -> dict[str, Any]:
        if self.cleaned_data.get("incident") == self.NEW and not self.cleaned_data.get("title"):
            self.add_error("title", "A new incident needs a title.")
        return self.cleaned_data


class UnlinkRunForm(IncidentEventForm):
    event = IncidentEvent.UNLINKED
    run = _run_field()


class CloseIncidentForm(IncidentEventForm):
    event = IncidentEvent.CLOSED
    text = textarea_field("How it ended (optional)", required=False)
    at = TimeField("When it ended")


class ReopenIncidentForm(IncidentEventForm):
    event = IncidentEvent.REOPENED
    text = textarea_field("Why (optional)", required=False)


EVENT_FORMS = {
    str(form.event): form
    for form in (
        IncidentNoteForm,
        LinkRunForm,
        MarkCauseForm,
        MarkRollbackForm,
        RuleOutForm,
        UnlinkRunForm,
        CorrectIncidentForm,
        CloseIncidentForm,
        ReopenIncidentForm,
    )
}
