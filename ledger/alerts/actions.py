"""Setting up channels and rules. Each change is an entry; addresses and secrets are encrypted and not logged."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TypeVar

from infraledger.query.grammar import QueryError, refuse_value_terms
from infraledger.records.administration import AlertRuleChange, ChannelChange, SetupEvent
from infraledger.records.errors import FieldError, InvalidValueError, RecordError, quoted
from infraledger.records.times import format_duration, parse_duration
from ledger.accounts import encryption
from ledger.accounts.encryption import encrypt_secret
from ledger.accounts.errors import InvalidRequestError
from ledger.accounts.names import validate_name
from ledger.accounts.permissions import Permission
from ledger.accounts.principals import Principal
from ledger.alerts.delivery import TRANSPORTS
from ledger.alerts.models import AlertRule, Channel
from ledger.alerts.rule_checks import why_rule_cannot_match
from ledger.append import AppendContext, Draft, append_under_lock
from ledger.db.columns import storable
from ledger.runs.typed_queries import TypedQuery, read_query

T = TypeVar("T")
On = AlertRule.On

_DEFAULT_GATHER, _MAX_GATHER = timedelta(seconds=30), timedelta(hours=1)
_URGENT = (On.BREAK_GLASS, On.INTEGRITY)
_MAX_TEXT_LENGTH = 2000


@dataclass(frozen=True)
class RuleInput:
    """A new alert rule's fields, not yet validated."""

    name: str
    on: str
    channel: Channel
    query: str = ""
    gather: str = ""


def create_channel(by: Principal, name: str, kind: str, address: str, ledger_address: str = "") -> tuple[Channel, str]:
    """Also returns a webhook's signing secret, which is empty for other kinds."""
    by.require(Permission.ADMINISTER)
    if kind not in TRANSPORTS:
        raise InvalidRequestError(f"{quoted(kind)} is no kind of channel. There are: {', '.join(TRANSPORTS)}.")
    secret = encryption.new_webhook_secret() if kind == Channel.Kind.WEBHOOK else ""
    channel = Channel(name=validate_name(name, "channel's name"), kind=kind, ledger_address=ledger_address)
    columns = {**_address_columns(kind, address), "sealed_secret": encrypt_secret(secret)}

    def decide(context: AppendContext) -> list[Draft]:
        if Channel.objects.filter(name__iexact=channel.name, revoked_at=None).exists():
            raise InvalidRequestError(f"There is already a channel named {quoted(channel.name)}.")
        vars(channel).update(columns, created_at=context.now)
        channel.save()
        return [_channel_draft(by, channel, SetupEvent.CREATED)]

    append_under_lock(decide)
    return channel, secret


def change_address(by: Principal, channel: Channel, address: str) -> None:
    """Alerts that are still being retried go to the new address."""
    by.require(Permission.ADMINISTER)
    _change_channel(by, channel, SetupEvent.ADDRESS_CHANGED, **_address_columns(channel.kind, address))


def replace_secret(by: Principal, channel: Channel) -> str:
    if channel.kind != Channel.Kind.WEBHOOK:
        raise InvalidRequestError("Only a webhook is signed with a secret.")
    _change_channel(
        by, channel, SetupEvent.SECRET_CHANGED, sealed_secret=encrypt_secret(secret := encryption.new_webhook_secret())
    )
    return secret


def set_muted(by: Principal, channel: Channel, is_muted: bool) -> None:
    _change_channel(by, channel, SetupEvent.MUTED if is_muted else SetupEvent.UNMUTED, is_muted=is_muted)


def revoke_channel(by: Principal, channel: Channel) -> None:
    """Also revokes its rules."""
    by.require(Permission.ADMINISTER)

    def decide(context: AppendContext) -> list[Draft]:
        _update_live_channel(channel, revoked_at=context.now, sealed_address="", sealed_secret="")
        rules = [_revoke_rule(by, rule, context.now) for rule in channel.rules.filter(revoked_at=None)]
        return [*rules, _channel_draft(by, channel, SetupEvent.REVOKED)]

    append_under_lock(decide)


def read_rule_query(by: Principal, fields: RuleInput) -> TypedQuery:
    """Raises unless a rule with this event and query can match something."""
    by.require(Permission.ADMINISTER)
    if fields.on not in On.values:
        raise InvalidRequestError(f"A rule cannot alert on {quoted(fields.on)}. There are: {', '.join(On.values)}.")
    return _read_field("query", lambda: _checked_query(by, fields))


def create_rule(by: Principal, fields: RuleInput) -> AlertRule:
    """The rule matches only events from now on."""
    query = read_rule_query(by, fields).text
    rule = AlertRule(name=validate_name(fields.name, "rule's name"), on=fields.on, channel=fields.channel)

    def decide(context: AppendContext) -> list[Draft]:
        _update_live_channel(fields.channel)
        if AlertRule.objects.filter(name__iexact=rule.name, revoked_at=None).exists():
            raise InvalidRequestError(f"There is already an alert rule named {quoted(rule.name)}.")
        rule.query = context.masks(query)
        rule.gather = _read_field("gather", lambda: _checked_gather(fields))
        rule.created_at, rule.looked_at, rule.seen = context.now, context.now, context.next_index
        rule.save()
        return [_rule_draft(by, rule, SetupEvent.CREATED)]

    append_under_lock(decide)
    return rule


def revoke_rule(by: Principal, rule: AlertRule) -> None:
    """Alerts that it has already raised are still sent."""
    by.require(Permission.ADMINISTER)
    append_under_lock(lambda context: [_revoke_rule(by, rule, context.now)])


def _address_columns(kind: str, typed: str) -> dict[str, str]:
    address = typed.strip()
    try:
        if not address or len(address) > _MAX_TEXT_LENGTH or not address.isprintable():
            raise InvalidRequestError(f"The address must be one line of up to {_MAX_TEXT_LENGTH:,} characters.")
        return {
            "destination": storable(TRANSPORTS[kind].destination(address)),
            "sealed_address": encrypt_secret(address),
        }
    except InvalidRequestError as error:
        raise RecordError([FieldError("/address", str(error))]) from None


def _read_field(name: str, read: Callable[[], T]) -> T:
    try:
        return read()
    except (QueryError, InvalidValueError) as error:
        raise RecordError([FieldError(f"/{name}", str(error))]) from None


def _checked_query(by: Principal, fields: RuleInput) -> TypedQuery:
    text = storable(fields.query.strip())
    if len(text) > _MAX_TEXT_LENGTH:
        raise QueryError(f"The limit is {_MAX_TEXT_LENGTH:,} characters.")
    read = read_query(text, by)
    refuse_value_terms(read.query, "an alert would tell a value to people outside the ledger")
    if why := next(why_rule_cannot_match(fields.on, read.query), None):
        raise QueryError(why)
    return read


def _checked_gather(fields: RuleInput) -> timedelta:
    if not (text := fields.gather.strip()):
        return timedelta() if fields.on in _URGENT else _DEFAULT_GATHER
    gather = timedelta() if text.lower() in ("0", "0s", "0m") else parse_duration(text)
    if gather > _MAX_GATHER:
        raise InvalidValueError("An alert can wait an hour at most.")
    return gather


def _change_channel(by: Principal, channel: Channel, event: SetupEvent, **columns: object) -> None:
    by.require(Permission.ADMINISTER)
    append_under_lock(lambda _: [_channel_draft(by, _update_live_channel(channel, **columns), event)])


def _update_live_channel(channel: Channel, **columns: object) -> Channel:
    """Raises if the channel is revoked. Writes only these columns, because the worker writes others."""
    if not Channel.objects.filter(id=channel.id, revoked_at=None).update(kind=channel.kind, **columns):
        raise InvalidRequestError(f"The channel {quoted(channel.name)} is revoked.")
    channel.refresh_from_db()
    return channel


def _revoke_rule(by: Principal, rule: AlertRule, now: datetime) -> Draft:
    if not AlertRule.objects.filter(id=rule.id, revoked_at=None).update(revoked_at=now):
        raise InvalidRequestError(f"The alert rule {quoted(rule.name)} is already revoked.")
    return _rule_draft(by, rule, SetupEvent.REVOKED)


def _channel_draft(by: Principal, channel: Channel, event: SetupEvent) -> Draft:
    return Draft(by, ChannelChange(event, channel.name, str(channel.kind)), str(channel.id))


def _rule_draft(by: Principal, rule: AlertRule, event: SetupEvent) -> Draft:
    gather = format_duration(rule.gather) if rule.gather else "0s"
    change = AlertRuleChange(event, rule.name, str(rule.on), rule.channel.name, gather, rule.query or None)
    return Draft(by, change, str(rule.id))
