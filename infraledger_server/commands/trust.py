"""`trust create`, `trust list` and `trust revoke`."""

from argparse import Namespace

from django.conf import settings

from infraledger.cli.output import print_line
from infraledger.records.administration import TrustConditions
from infraledger.records.errors import RecordError, quoted
from infraledger.records.parser import parse
from infraledger_server import database
from infraledger_server.commands import output
from infraledger_server.commands.ledger_access import open_for_writing
from infraledger_server.errors import FatalError
from infraledger_server.folder import DataFolder
from ingest.oidc.claims import ISSUERS, parse_claim_globs, parse_event_names, require_explicit_ref
from ledger.accounts.names import validate_name
from ledger.accounts.principals import SERVER
from ledger.senders.actions import create_trust_rule, revoke_trust_rule
from ledger.senders.models import TrustRule

_COPIED_OPTIONS = (
    "name",
    "provider",
    "repository_id",
    "owner_id",
    "ref",
    "pull_requests",
    "pull_request_applies",
    "job_environment",
)
_FLAGS = {"name": "NAME", "claims": "--claim", "events": "--event", "environments": "--env", "stacks": "--stack"}
_COLUMNS = ["name", "issuer", "created_at", "last_used_at", "revoked_at"]


def create(options: Namespace, folder: DataFolder) -> None:
    try:
        trust = _trust(options)
        with open_for_writing(folder, demo=options.demo):
            create_trust_rule(SERVER, trust)
            output.print_scope_matches(trust.environments, trust.stacks)
    except RecordError as invalid:
        raise FatalError(" ".join(f"{_flag(error.pointer)}: {error.detail}" for error in invalid.errors)) from None
    print_line(f"Created the trust rule {trust.name}.")


def show_all(options: Namespace, folder: DataFolder) -> None:
    with database.ready(folder):
        rows = list(TrustRule.objects.order_by("created_at").values_list(*_COLUMNS))
    output.print_rows(_COLUMNS, rows, as_json=options.json)


def revoke(options: Namespace, folder: DataFolder) -> None:
    with open_for_writing(folder, demo=options.demo):
        name = validate_name(options.name, "rule's name", max_length=255)
        if (rule := TrustRule.objects.filter(name=name, revoked_at=None).first()) is None:
            raise FatalError(f"There is no trust rule named {quoted(name)}. `trust list` shows what there is.")
        revoke_trust_rule(SERVER, rule)
    print_line(f"Revoked the trust rule {rule.name}.")


def _trust(options: Namespace) -> TrustConditions:
    if not (audience := options.audience or settings.INFRALEDGER_PUBLIC_URL):
        raise FatalError("Give --audience, the address at which jobs reach the ledger, or set INFRALEDGER_PUBLIC_URL.")
    document = {name: getattr(options, name) for name in _COPIED_OPTIONS} | {
        "issuer": options.issuer or ISSUERS.get(options.provider),
        "audience": audience,
        "claims": parse_claim_globs(options.claim),
        "events": parse_event_names(options.event),
        "environments": options.env,
        "stacks": options.stack,
    }
    require_explicit_ref(document)
    return parse(TrustConditions, document).record


def _flag(pointer: str) -> str:
    name = pointer.split("/")[1]
    return _FLAGS.get(name, "--" + name.replace("_", "-"))
