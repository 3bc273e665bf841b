"""Lost entries come back byte for byte, or not at all."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from infraledger.audit.verify.receipts import SavedCheckpoint
from infraledger.protocol.checkpoints import Receipt
from infraledger.records.administration import SingleSignOn, TrustConditions, TrustProvider
from ledger.accounts.encryption import decrypt_secret
from ledger.accounts.errors import InvalidRequestError
from ledger.accounts.identities import IdentityClaims
from ledger.accounts.models import SignInIdentity, Token, User
from ledger.accounts.principals import SERVER
from ledger.integrity.actions import rotate_key
from ledger.integrity.check import check_integrity
from ledger.log.checkpoint_signer import CheckpointSigner, current_checkpoint, read_keyring
from ledger.log.errors import LogCorruptError
from ledger.log.head import current_frontier
from ledger.recovery.actions import recover
from ledger.recovery.signed_checkpoints import ExternalCheckpoints
from ledger.senders import actions as senders_actions
from ledger.senders.models import Sender, TrustRule
from ledger.single_sign_on.actions import sync_and_admit, unlink_identity
from ledger.users.actions import set_active, set_password, set_role
from ledger.users.tokens import revoke_token
from tests.support.records import run


def test_a_bundle_and_the_entries_after_it_give_back_the_very_same_log(disaster, ci, auditor):
    with disaster.losing():
        first = ci.record()
        rotate_key(SERVER)
        bundle = disaster.bundle()
        last, tail, signed = ci.record(), disaster.pages(start=6), current_checkpoint()
    assert "recover --help" in ci.post("/runs", run()).json()["detail"]
    with pytest.raises(LogCorruptError, match=r"Entry 4: It is missing: .* 8 entries were signed"):
        check_integrity()
    assert recover([tail], ExternalCheckpoints()).restored == range(0)
    assert recover([bundle], ExternalCheckpoints()).restored == range(4, 6)
    assert ci.post("/runs", run()).status_code == 503
    assert recover([tail, bundle], ExternalCheckpoints()).restored == range(6, 8)
    assert (current_checkpoint(), check_integrity().runs) == (signed, 2)
    assert {listed["id"] for listed in auditor.search("")} == {first["id"], last["id"]}
    assert Receipt.read(ci.record()["receipt"]).verify(CheckpointSigner().key)[0].index == 8


def test_files_that_show_a_longer_log_than_any_checkpoint_are_not_gone_on_from(disaster, ci):
    with disaster.losing(keys_too=True):
        ci.record()
        bundle, pages, kept = disaster.bundle(), disaster.pages(), SavedCheckpoint("kept", current_checkpoint())
    for files in ([bundle], [pages]):
        with pytest.raises(InvalidRequestError, match="went on past entry"):
            recover(files, ExternalCheckpoints())
    assert (current_frontier().size, read_keyring().checkpoint.size) == (4, 4)
    recover([pages], ExternalCheckpoints([kept]))
    assert read_keyring().note == kept.note == current_checkpoint()


def test_what_is_altered_partial_or_no_entries_at_all_changes_nothing(disaster, ci):
    with disaster.losing():
        ci.record(stack="dns", intent="Add a zone")
        ci.record()
        scoped, pages = disaster.bundle(query="stack:network"), disaster.pages().read_bytes()
    for data, why in {
        scoped.read_bytes(): "No file has the body of entry 4",
        scoped.read_bytes()[:-40]: "does not open",
        pages.replace(b"Add a zone", b"Add a bone"): "body",
        pages.replace(b'\\"stack\\":\\"dns\\",\\"env', b'\\"stack\\":\\"dnz\\",\\"env'): "another history",
        b"": "neither an evidence bundle nor entries",
        b'{"entries": [1]}': "neither",
        b'{"entries": [{"envelope": "{}", "body": null, "salt": null}]}': "envelope",
    }.items():
        with pytest.raises(InvalidRequestError, match=why):
            recover([disaster.saved(data)], ExternalCheckpoints())
        assert current_frontier().size == 4


def test_what_the_entries_took_away_stays_away(disaster, ledger, ci):
    gone, demoted, changed = (ledger.user(name, "operator") for name in ("gone", "demoted", "changed"))
    sender = senders_actions.create_sender(SERVER, "hub", "github", "leaked", senders_actions.SenderSettings())
    rule = senders_actions.create_trust_rule(
        SERVER, TrustConditions("ci", TrustProvider.GITHUB, "https://issuer.test", "ledger", repository_id="1")
    )
    with disaster.losing():
        revoke_token(SERVER, Token.objects.get(name="ci"))
        set_active(SERVER, gone, False), set_role(SERVER, demoted, "viewer")
        set_password(SERVER, changed, "another long password")
        senders_actions.replace_secret(SERVER, sender, "fresh"), senders_actions.revoke_trust_rule(SERVER, rule)
        ledger.person("new", "admin")
        pages, new = disaster.pages(), User.objects.get(username="new")
    owed = " ".join(recover([pages], ExternalCheckpoints()).manual_steps)
    assert ci.post("/runs", run()).status_code == 401
    users = {user.username: user for user in User.objects.all()}
    assert (users["gone"].is_active, users["demoted"].role, users["new"].id) == (False, "viewer", new.id)
    assert not users["changed"].has_usable_password()
    assert decrypt_secret(Sender.objects.get().sealed_secret) != "leaked"
    assert TrustRule.objects.get().revoked_at
    assert all(name in owed for name in ("changed", "hub", "new's laptop"))


def test_links_to_single_sign_on_come_back_and_go_as_they_did(disaster):
    setup = SingleSignOn("Staff", "https://issuer.test", "ledger", "openid", "email", "groups", True, ("ops",))
    left = sync_and_admit(setup, IdentityClaims(setup.issuer, "1", "left", frozenset({"ops"})))
    with disaster.losing():
        unlink_identity(SERVER, left)
        joined = sync_and_admit(setup, IdentityClaims(setup.issuer, "2", "joined", frozenset({"ops"})))
        pages = disaster.pages()
    assert recover([pages], ExternalCheckpoints()).manual_steps == []
    assert list(SignInIdentity.objects.values_list("subject", "user")) == [("2", joined.id)]


@pytest.mark.parametrize("proposed_before", [True, False])
def test_a_redaction_that_was_lost_is_carried_out_again(disaster, ledger, ci, auditor, proposed_before):
    uma, vik = ledger.person("uma", "admin"), ledger.person("vik", "admin")
    ci.record(intent="The password is hunter2")
    proposal = {"text": "hunter2", "reason": "A leak"}
    earlier = uma.make("/redactions", proposal) if proposed_before else None
    with disaster.losing():
        ci.record(intent="Still hunter2")
        vik.make(f"/redactions/{(earlier or uma.make('/redactions', proposal))['id']}/confirm")
        pages = disaster.pages()
    owed = recover([pages], ExternalCheckpoints()).manual_steps
    assert check_integrity().runs == 2
    assert b"hunter2" not in disaster.pages().read_bytes() + auditor.get("/runs").content
    assert ("hunter2" in str(auditor.run(ci.record(intent="hunter2"))), owed) == (False, [])
    assert [redaction["proposed_by"] for redaction in auditor.get("/redactions").json()["results"]] == ["uma"]


def test_it_locks_the_projections_before_the_log_as_a_redaction_does(disaster, ci):
    """In the other order, the two could deadlock."""
    with disaster.losing():
        ci.record()
        bundle, tail = disaster.bundle(), disaster.pages()
    with CaptureQueriesContext(connection) as queries:
        assert recover([bundle, tail], ExternalCheckpoints()).restored
    locks = [query["sql"] for query in queries if "lock_timeout" in query["sql"]]
    assert "pg_advisory_xact_lock" in locks[0]
