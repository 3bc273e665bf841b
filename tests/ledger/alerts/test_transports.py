import json
import re

import pytest
from apprise.plugins import pagerduty, slack
from django.utils import timezone

from infraledger.records.errors import RecordError
from ledger.accounts.errors import InvalidRequestError
from ledger.accounts.principals import SERVER
from ledger.alerts.actions import RuleInput, change_address, create_channel, create_rule
from ledger.alerts.delivery import send_test
from ledger.alerts.models import Alert, Channel
from tests.support.receivers import MailServer, Receiver, write_certificate
from tests.support.records import pull_request
from tests.support.server import free_port

KEY = "canary" + "0" * 26
SHOUT = "<!channel> <@U1> @here #general <at>Ann</at> [here](x) &lt;!here&gt; {{DATE(1)}}\r\nBcc: eve@example.com"
OVER_HTTP = ["slack", "teams", "pagerduty", "webhook"]


@pytest.fixture
def service(only_this_machine, monkeypatch, tmp_path):
    """One stand-in, with TLS, for every service."""
    certificate = write_certificate(tmp_path / "stand-in.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
    with Receiver(certificate=certificate) as started:
        monkeypatch.setattr(slack.NotifySlack, "webhook_url", f"{started.url}/services")
        monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", f"{started.url}/v2/enqueue")
        yield started


def channel_at(service, kind):
    addresses = {
        "slack": "https://hooks.slack.com/services/T0/B0/canary",
        "teams": f"workflows://127.0.0.1:{service.server_port}/flow/canary",
        "pagerduty": KEY,
        "webhook": f"{service.url}/canary?token=canary",
    }
    return create_channel(SERVER, kind, kind, addresses[kind], "https://ledger.test")[0]


@pytest.fixture
def alert(ledger, ci, worker):
    def send(channel, stacks=("network",)):
        create_rule(SERVER, RuleInput("failures", "failed-apply", channel))
        runs = [ci.record(status="failed", stack=stack, intent=SHOUT, **pull_request()) for stack in stacks]
        worker.settles()
        return f"https://ledger.test/runs/{runs[0]['id']}"

    return send


def mentions_in(document):
    text = json.dumps(document, ensure_ascii=False)
    return re.findall(r"(?:<|&lt;)[!@a]|@here|#general|\]\(x|\{\{|\\nBcc", text)


def test_slack_gets_text_that_mentions_nobody(service, alert):
    link = alert(channel_at(service, "slack"), ["@here"])
    [sent] = service.taken
    [attachment] = sent.json["attachments"]
    assert (sent.path, attachment["title"]) == ("/services/T0/B0/canary", "Failed apply: @\u200bhere in prod")
    assert attachment["text"].endswith(f"\n{link}")
    assert ("Ann" in attachment["text"], mentions_in(sent.json)) == (True, [])


def test_teams_gets_one_card_with_no_mention_and_only_our_links(service, alert):
    link = alert(channel_at(service, "teams"), [f"s{number}" for number in range(7)])
    [sent] = service.taken
    card = sent.json["attachments"][0]["content"]
    title, body = (block["text"] for block in card["body"])
    assert (title, "sig=canary" in sent.path) == ("Failed apply: 7 stacks in prod", True)
    assert f"[Open in infraledger]({link})" in body
    assert "And 2 more: s5 in prod and s6 in prod." in body
    assert ("entities" in card["msteams"], mentions_in(card)) == (False, [])


def test_pagerduty_gets_an_event_that_a_second_delivery_would_not_double(service, alert):
    link = alert(channel_at(service, "pagerduty"))
    event = service.taken[0].json
    assert (event["routing_key"], event["event_action"]) == (KEY, "trigger")
    assert (event["dedup_key"], event["links"]) == (str(Alert.objects.get().id), [{"href": link}])
    assert event["payload"]["summary"].startswith("Failed apply: network in prod. The apply run of")
    assert (event["payload"]["severity"], mentions_in(event)) == ("critical", [])


class TestMail:
    @pytest.fixture
    def smtp(self, only_this_machine):
        with MailServer() as started:
            yield started

    @pytest.fixture
    def channel(self, ledger, smtp):
        address = (
            f"mailto://robot:canary@127.0.0.1:{smtp.port}?from=ledger@example.com&to=ops@example.com&mode=insecure"
        )
        return create_channel(SERVER, "mail", "mail", address, "https://ledger.test")[0]

    def test_is_plain_text_to_which_a_record_adds_no_header_and_no_recipient(self, smtp, channel, alert):
        link = alert(channel, ["=?utf-8?q?x=0ABcc:_eve@example.com?="])
        [mail] = smtp.mails
        assert (smtp.recipients, mail["Bcc"], mail.get_content_type()) == (["ops@example.com"], None, "text/plain")
        assert mail["Subject"] == "Failed apply: = ?utf-8?q?x=0ABcc:_eve@example.com?= in prod"
        assert link in mail.get_content()
        assert "\nBcc" not in mail.get_content()
        assert channel.destination == "ops@example.com"

    def test_reaches_the_others_once_when_one_recipient_is_refused(self, smtp, alert, worker):
        smtp.refuses = ["gone@example.com"]
        address = f"mailto://127.0.0.1:{smtp.port}?from=ledger@example.com&to=ops@example.com,gone@example.com"
        alert(create_channel(SERVER, "mail", "mail", address)[0])
        worker.settles()
        assert (len(smtp.mails), smtp.recipients.count("ops@example.com")) == (1, 1)
        assert set(smtp.recipients) == {"gone@example.com", "ops@example.com"}
        logged = Alert.objects.get()
        assert (logged.state, logged.error) == (Alert.State.SENDING, Channel.objects.get().last_error)
        assert "did not accept it for gone@example.com." in logged.error

    @pytest.mark.parametrize("late", ["to@example.com", "cc@example.com", "bcc@example.com"])
    def test_is_retried_for_a_refused_recipient_alone(self, smtp, alert, worker, late):
        smtp.refuses = [late]
        recipients = "to=to@example.com&cc=cc@example.com&bcc=bcc@example.com"
        address = f"mailto://127.0.0.1:{smtp.port}?from=ledger@example.com&{recipients}"
        alert(create_channel(SERVER, "mail", "mail", address)[0])
        smtp.refuses, smtp.recipients = [], []
        worker.after(hours=1)
        assert (len(smtp.mails), smtp.recipients, Alert.objects.get().state) == (2, [late], Alert.State.DELIVERED)

    def test_is_done_once_a_refused_recipient_is_taken_off_the_address(self, smtp, alert, worker):
        smtp.refuses = ["gone@example.com"]
        address = f"mailto://127.0.0.1:{smtp.port}?from=ledger@example.com&to=ops@example.com"
        alert(channel := create_channel(SERVER, "mail", "mail", f"{address},gone@example.com")[0])
        change_address(SERVER, channel, address)
        worker.after(hours=1)
        assert (len(smtp.mails), Alert.objects.get().state) == (1, Alert.State.DELIVERED)

    def test_that_tests_a_channel_names_a_refused_recipient(self, ledger, smtp):
        smtp.refuses = ["gone@example.com"]
        address = f"mailto://127.0.0.1:{smtp.port}?from=ledger@example.com&to=ops@example.com,gone@example.com"
        with pytest.raises(InvalidRequestError, match=r"did not accept it for gone@example\.com"):
            send_test(SERVER, create_channel(SERVER, "mail", "mail", address)[0], timezone.now())

    def test_that_is_refused_says_so(self, smtp, channel):
        smtp.refuses = ["ops@example.com"]
        with pytest.raises(InvalidRequestError, match="refused the message"):
            send_test(SERVER, channel, timezone.now())


@pytest.mark.parametrize("kind", OVER_HTTP)
def test_a_redirect_is_not_followed_and_no_error_shows_the_address(ledger, service, receiver, kind, caplog):
    service.status, service.headers = 307, {"Location": receiver.url}
    with pytest.raises(InvalidRequestError, match=r"answered 307\. Redirects are not followed"):
        send_test(SERVER, channel_at(service, kind), timezone.now())
    assert (len(service.asked), receiver.asked) == (1, [])
    assert "canary" not in caplog.text + str(Channel.objects.values().get())


def test_a_receiver_that_is_away_or_untrusted_is_told_apart(ledger, service, monkeypatch):
    away = create_channel(SERVER, "away", "webhook", f"http://127.0.0.1:{free_port()}/canary")[0]
    with pytest.raises(InvalidRequestError, match="could not be reached"):
        send_test(SERVER, away, timezone.now())
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    with pytest.raises(InvalidRequestError, match="certificate is not trusted"):
        send_test(SERVER, channel_at(service, "webhook"), timezone.now())


@pytest.mark.parametrize(
    ("kind", "address", "shown"),
    [
        ("slack", "slack://xoxb-1-2-canary/#ops", "#ops"),
        ("pagerduty", f"{KEY}?region=eu", "PagerDuty, EU"),
        ("webhook", " https://me:canary@hooks.example:8443/canary\n", "hooks.example:8443"),
        (
            "teams",
            "https://a.logic.azure.com:443/workflows/f/triggers/manual/paths/invoke?api-version=1&sp=%2F&sv=1&sig=canary",
            "a.logic.azure.com",
        ),
    ],
)
def test_only_where_an_address_leads_is_shown(ledger, only_this_machine, kind, address, shown):
    assert create_channel(SERVER, "c", kind, address)[0].destination == shown


@pytest.mark.parametrize(
    ("kind", "address", "why"),
    [
        ("slack", "https://example.com/canary", "is not valid"),
        ("slack", "mailto://canary@example.com", "is not valid"),
        ("slack", "slack://T0/B0/canary?redirect=yes", "option that is not supported"),
        ("teams", "workflows://example.com/flow/canary?template=card.json", "option that is not supported"),
        ("teams", "workflows://example.com/flow/canary?;template=card.json", "option that is not supported"),
        ("mail", "mailtos://me:canary@smtp.example.com", "whom to write to"),
        ("slack", "slack://xoxb-1-2-canary/#ops/#dev", "one Slack channel"),
        ("pagerduty", "canary", "is not valid"),
        ("webhook", "ftp://example.com/canary", "not a webhook's address"),
        ("webhook", "http://[canary", "not a webhook's address"),
        ("webhook", "https://example.com/canary\nX: y", "one line"),
    ],
)
def test_an_address_that_cannot_work_is_refused_without_being_quoted(ledger, only_this_machine, kind, address, why):
    with pytest.raises(RecordError) as refusal:
        create_channel(SERVER, "c", kind, address)
    [fault] = refusal.value.errors
    assert (why in fault.detail, "canary" in fault.detail) == (True, False), fault.detail
