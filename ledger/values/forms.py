from infraledger.records.values import ValuesDeletion
from ledger.web.forms import RecordForm, textarea_field


class PurgeForm(RecordForm[ValuesDeletion]):
    kind = ValuesDeletion
    reason = textarea_field("Reason", "It stays in the log for good, so do not quote the value.")
