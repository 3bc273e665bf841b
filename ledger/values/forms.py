from django import forms

from infraledger.records.json_documents import JsonObject
from infraledger.records.values import ValuesDeletion
from ledger.web.forms import RecordForm, textarea_field


class PurgeForm(RecordForm[ValuesDeletion]):
    kind = ValuesDeletion
    reason = textarea_field("Reason", "It stays in the log for good, so do not quote the value.")
    plan = forms.UUIDField(required=False, widget=forms.HiddenInput)  # set on an approval page, to return there

    def document(self) -> JsonObject:
        return {"reason": self.cleaned_data.get("reason", "").replace("\r\n", "\n")}
