"""The form field for a typed time."""

from datetime import datetime
from typing import Any

from django import forms
from django.utils import timezone

from infraledger.records.errors import InvalidValueError
from infraledger.records.typed_times import parse_unambiguous_time


class TimeField(forms.Field):
    """In the reader's zone, unless it names one. A past time may be left empty, for now. One `ahead` is required."""

    def __init__(self, label: str, *, ahead: bool = False) -> None:
        widget = forms.TextInput({"autocomplete": "off"} if ahead else {"placeholder": "Now", "autocomplete": "off"})
        super().__init__(label=label, required=ahead, widget=widget)
        self._ahead = ahead

    def to_python(self, value: Any) -> datetime | None:
        if not (text := (value or "").strip()):
            return None
        try:
            return parse_unambiguous_time(text, timezone.now(), timezone.get_current_timezone(), ahead=self._ahead)
        except InvalidValueError as error:
            raise forms.ValidationError(str(error)) from None
