"""How an alert reaches each kind of channel: a signed webhook, or Slack, Teams, mail and PagerDuty through Apprise."""

import json
import pkgutil
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import requests

from infraledger import __version__
from infraledger.engine.message_formatting import join_names
from infraledger.records.json_documents import JsonObject
from ledger.accounts import encryption
from ledger.accounts.errors import InvalidRequestError
from ledger.alerts.messages import AlertMessage, DeliveryError, MessageItem, RecipientsRefusedError
from ledger.db.columns import hash64

_TIMEOUTS = (5, 10)  # seconds to connect, and to read
# The first match applies. requests' own messages would quote the secret address.
_ERROR_TEXTS = (
    (requests.exceptions.SSLError, "The receiver's TLS certificate is not trusted, or it does not speak TLS."),
    (requests.Timeout, "The receiver did not answer in time."),
    (requests.RequestException, "The receiver could not be reached."),
)


# A zero-width space after these disables <!channel>, <at>, @here, #channel, [words](address) and {{DATE()}}.
_MARKUP = re.compile(r"[<@]|#(?!\d)|\](?=[(\[:])|\{(?=\{)|&(?=#?\w+;)")


class WebhookTransport:
    address_help = "An https:// or http:// address. It gets a POST of JSON, signed with a secret that the ledger makes."

    def destination(self, address: str) -> str:
        with suppress(ValueError, requests.RequestException):
            parts = urlsplit(requests.Request("POST", address).prepare().url or "")
            if parts.scheme in ("http", "https") and parts.hostname:
                return parts.netloc.rpartition("@")[2]
        raise InvalidRequestError(f"That is not a webhook's address. {self.address_help}")

    def send(self, address: str, secret: str, message: AlertMessage) -> None:
        body = json.dumps(_message_document(message)).encode()
        headers = _signed_headers(message.id, body, secret)
        try:
            with requests.post(
                address, body, headers=headers, timeout=_TIMEOUTS, allow_redirects=False, stream=True
            ) as response:
                status = response.status_code
        except requests.RequestException as error:
            raise DeliveryError(next(words for kind, words in _ERROR_TEXTS if isinstance(error, kind))) from None
        if not 200 <= status < 300:
            raise DeliveryError(status_error_text(status))


def status_error_text(status: int) -> str:
    advice = " Redirects are not followed: give the channel the final address." if 300 <= status < 400 else ""
    return f"The receiver answered {status}.{advice}"


def _signed_headers(identity: str, body: bytes, secret: str) -> dict[str, str]:
    sent_at = str(int(time.time()))
    return {
        "Content-Type": "application/json",
        "User-Agent": f"infraledger/{__version__}",
        "webhook-id": identity,
        "webhook-timestamp": sent_at,
        "webhook-signature": encryption.webhook_signature(secret, identity, sent_at, body),
    }


def _message_document(message: AlertMessage) -> JsonObject:
    data: JsonObject = {
        "id": message.id,
        "rule": message.rule,
        "title": message.title,
        "url": message.url,
        "count": message.count,
        "items": [_item_document(item) for item in message.items],
    }
    return {"type": message.on, "timestamp": message.at.isoformat(), "data": data}


def _item_document(item: MessageItem) -> JsonObject:
    return {
        "id": item.id,
        "stack": item.stack,
        "environment": item.environment,
        "at": item.at.isoformat(),
        "summary": item.summary,
        "url": item.url,
        "facts": {label.lower().replace(" ", "_"): value for label, value in item.facts.items()},
    }


def escape_markup(text: str) -> str:
    return _MARKUP.sub("\\g<0>\u200b", text)


class _AppriseTransport:
    address_help: str
    _plugin: str
    _schemes: tuple[str, ...]
    _options: tuple[str, ...] = ()  # Apprise has more, some of which read files or fetch addresses
    _format = "text"
    _max_items = 5

    def destination(self, address: str) -> str:
        return self._destination(self._service(address))

    def send(self, address: str, secret: str, message: AlertMessage) -> None:
        if (logged := self._notify(self._service(address), message)) is not None:
            raise DeliveryError(self._error_text(logged))

    def _notify(self, service: Any, message: AlertMessage) -> str | None:
        """What Apprise logged if it failed, and None if it succeeded."""
        from apprise import Apprise, NotifyType

        title, body = self._title_and_body(service, message)
        urgency = NotifyType.INFO if message.on in ("test", "approval-wanted", "run") else NotifyType.WARNING
        if message.on in ("failed-apply", "violation", "break-glass", "integrity"):
            urgency = NotifyType.FAILURE
        sender = Apprise(service, asset=service.asset)
        with sender.notify(body, title, urgency, body_format=self._format) as result:
            return None if result else " ".join(line.message for line in result.logs())

    def _destination(self, service: Any) -> str:
        return str(service.host)

    def _title_and_body(self, service: Any, message: AlertMessage) -> tuple[str, str]:
        return escape_markup(message.title), self._body(message, escape_markup)

    def _body(self, message: AlertMessage, plain: Callable[[str], str]) -> str:
        return "\n\n".join(map("\n".join, message.paragraphs(self._max_items, plain, str)))

    def _error_text(self, logged: str) -> str:
        """Takes only the status from Apprise's log, which can contain part of the secret address."""
        status = re.search(r"error=(\d{3})\b", logged)
        return status_error_text(int(status[1])) if status else "The receiver could not be reached."

    def _service(self, address: str) -> Any:
        from apprise import AppriseAsset

        for name, _ in parse_qsl(address.partition("?")[2].replace(";", "&"), keep_blank_values=True):
            if name.lower() not in self._options:
                allowed = ", ".join(self._options) or "nothing"
                raise InvalidRequestError(
                    f"The address has an option that is not supported. After “?” it may have: {allowed}."
                )
        plugin = pkgutil.resolve_name(f"apprise.plugins.{self._plugin}")
        read = plugin.parse_url if address.partition("://")[0].lower() in self._schemes else plugin.parse_native_url
        with suppress(Exception):  # Apprise's errors quote the secret address
            asset = AppriseAsset(http_redirects=False, async_mode=False)
            asset.app_id = asset.app_desc = "infraledger"
            asset.app_url = asset.image_url_mask = asset.image_url_logo = ""
            service = plugin(**{**read(address), "asset": asset})
            service.socket_connect_timeout, service.socket_read_timeout = 5, 10
            if len(service):
                return service
        raise InvalidRequestError(f"That address is not valid. {self.address_help}")


class SlackTransport(_AppriseTransport):
    address_help = "An incoming webhook's address, https://hooks.slack.com/services/…, or slack://BOT-TOKEN/#channel."
    _plugin, _schemes = "slack:NotifySlack", ("slack",)

    def _service(self, address: str) -> Any:
        return super()._service(address.replace("/#", "/%23"))  # or the channel would be read as a fragment

    def _destination(self, service: Any) -> str:
        if len(service.channels) > 1:  # if one failed, every retry would send the others a copy
            raise InvalidRequestError("Name one Slack channel here, and set up another channel for the next.")
        return service.channels[0] or "The channel of its incoming webhook"


class TeamsTransport(_AppriseTransport):
    address_help = "The address that a Teams workflow with a webhook trigger gives: https://…/workflows/…&sig=…"
    _plugin, _schemes = "workflows:NotifyWorkflows", ("workflow", "workflows")
    _options = ("api-version", "sp", "sv", "sig", "pa", "route")
    _format = "markdown"

    def _title_and_body(self, service: Any, message: AlertMessage) -> tuple[str, str]:
        service.body_maxlen = 20_000  # Apprise stops at 1,000 characters, and a card holds far more
        paragraphs = message.paragraphs(self._max_items, escape_markup, lambda url: f"[Open in infraledger]({url})")
        return escape_markup(message.title), "\n\n".join(line for lines in paragraphs for line in lines)


class MailTransport(_AppriseTransport):
    address_help = "mailtos://USER:PASSWORD@HOST?from=ledger@example.com&to=ops@example.com, or mailto:// for no TLS."
    _plugin, _schemes = "email:NotifyEmail", ("mailto", "mailtos")
    _options = ("from", "to", "cc", "bcc", "reply", "name", "user", "pass", "smtp", "mode")
    _max_items = 25

    def destination(self, address: str) -> str:
        if not re.search(r"[?&]to=[^&]", address):  # Apprise would guess
            raise InvalidRequestError(
                "Give your mail server, and say whom to write to with to=, as in "
                "mailtos://USER:PASSWORD@HOST?to=ops@example.com."
            )
        return super().destination(address)

    def send(self, address: str, secret: str, message: AlertMessage) -> None:
        """One mail for all recipients. After it has reached some, a retry sends one to each of the others."""
        service = self._service(address)
        recipients = sorted({*(recipient for _, recipient in service.targets), *service.cc, *service.bcc})
        if message.delivered_to:
            pending = [recipient for recipient in recipients if hash64(recipient) not in message.delivered_to]
            refused = [recipient for recipient in pending if not self._send_to_one(address, recipient, message)]
        elif (logged := self._notify(service, message)) is None:
            refused = []
        # Apprise logs this only about those who were left out of a mail that was sent.
        elif not (refused := [name for name in recipients if f"SMTP recipient {name} was refused" in logged]):
            raise DeliveryError(self._error_text(logged))
        if refused:
            reached = {hash64(recipient) for recipient in recipients if recipient not in refused}
            raise RecipientsRefusedError(
                f"The mail server did not accept it for {join_names(refused)}. Any other recipients have it.",
                sorted(reached.union(message.delivered_to)),
            )

    def _send_to_one(self, address: str, recipient: str, message: AlertMessage) -> bool:
        service = self._service(address)
        service.targets, service.cc, service.bcc = [(False, recipient)], set(), set()
        return self._notify(service, message) is None

    def _destination(self, service: Any) -> str:
        return ", ".join(address for _, address in service.targets)

    def _title_and_body(self, service: Any, message: AlertMessage) -> tuple[str, str]:
        service.body_maxlen = 200_000
        # Apprise would send a separate mail to each target, and a copy of every one of them to `cc` and `bcc`.
        service.cc.update(address for _, address in service.targets[1:])
        del service.targets[1:]
        # A mail program would decode an encoded word, and so could be shown a line break.
        return message.title.replace("=?", "= ?"), self._body(message, str)

    def _error_text(self, logged: str) -> str:
        if "Sending email to" in logged:
            return "The mail server refused the message, or all of its recipients."
        return "The mail server could not be reached, or refused TLS or the sign-in."


class PagerDutyTransport(_AppriseTransport):
    address_help = "The integration key of an Events API v2 integration. Add ?region=eu for the European service."
    _plugin, _schemes, _options = "pagerduty:NotifyPagerDuty", ("pagerduty",), ("region", "severity")

    def _service(self, address: str) -> Any:
        # Apprise requires an API key, which the Events API does not use.
        return super()._service(re.sub(r"^(\w{32})(?=\?|$)", r"pagerduty://\1@none", address))

    def _destination(self, service: Any) -> str:
        return f"PagerDuty, {service.region_name.upper()}"

    def _title_and_body(self, service: Any, message: AlertMessage) -> tuple[str, str]:
        """The alert's id is the deduplication key, so a retry opens no second incident."""
        service.dedup, service.source, service.component = message.id, "infraledger", message.on
        url = message.items[0].url if message.count == 1 else message.url
        service.click = url if "://" in url else None
        service.details = {"details": self._body(message, escape_markup)}
        return "", escape_markup(f"{message.title}. {message.items[0].summary}")
