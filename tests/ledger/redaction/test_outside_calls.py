from tests.support.audit_logs import ACCOUNT, RULES, aws_call, in_role, kubernetes_call
from tests.support.senders import Hook


def test_a_person_is_taken_out_of_their_calls_and_stays_one_person(ledger, admins, auditor):
    ledger.rules(RULES)
    hook = Hook("kubernetes", cluster="prod-eu")
    hook.deliver(kubernetes_call(by="zofia"))
    admins.redact("zofia")
    later = kubernetes_call("2026-03-02T10:05:00Z", by="zofia")
    assert hook.deliver([kubernetes_call(by="zofia"), later])["added"] == 1
    [finding] = auditor.findings()
    assert "made 2 calls" in finding["message"]
    assert not admins.tables_holding("zofia")


def test_the_pipeline_is_still_known_once_its_name_is_redacted(ledger, admins):
    ledger.rules(RULES)
    admins.redact("assumed-role/deploy")
    assert Hook("cloudtrail").deliver(aws_call(userIdentity=in_role("deploy", "job")))["added"] == 0


def test_a_session_goes_on_once_its_account_is_redacted(ledger, admins, auditor):
    ledger.rules(RULES)
    hook = Hook("cloudtrail")
    hook.deliver(aws_call())
    admins.redact(ACCOUNT)
    hook.deliver(aws_call("2026-03-02T09:55:00Z"))
    [finding] = auditor.findings()
    assert (finding["environment"], "made 2 calls" in finding["message"]) == ("prod", True)
