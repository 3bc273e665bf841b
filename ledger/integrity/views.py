"""The Integrity page: the server's checks of itself, and what an outsider needs to check it too."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from infraledger.audit.verify_instructions import client_command
from infraledger.protocol import VerificationError
from infraledger.protocol.checkpoints import Checkpoint
from ledger.accounts.permissions import Permission, requires
from ledger.integrity.daily_check import integrity_status, request_check
from ledger.integrity.key_history import data_losses, key_periods
from ledger.log.checkpoint_signer import LogDivergedError, verified_head
from ledger.log.errors import LogCorruptError
from ledger.web.client_archive import verifier_context
from ledger.web.rendering import current_principal, flash_result, public_url, render_page


@requires(Permission.READ)
@require_safe
def integrity_page(request: HttpRequest) -> HttpResponse:
    context = {
        "integrity": integrity_status(timezone.now()),
        **_key_history_context(),
        **_checkpoint_context(public_url(request)),
    }
    return render_page(request, "integrity/page.html", context)


@requires(Permission.ADMINISTER)
@require_POST
def check_now(request: HttpRequest) -> HttpResponse:
    request_check(current_principal(request))
    flash_result(request, "A check will start within a minute, unless one is under way.", ())
    return redirect("integrity")


def _checkpoint_context(address: str) -> dict[str, object]:
    """Empty when the ledger signs nothing, which is when this page is needed most."""
    try:
        signer, frontier = verified_head()
        note = signer.sign(frontier)
    except (LogDivergedError, OSError):
        return {}
    size = Checkpoint.read(note).size
    ledger = ("--url", address, "--key", str(signer.key))
    return {
        "note": note,
        "size": size,
        "verifier": verifier_context(),
        "watch_command": client_command("watch", "--folder", "checkpoints", "--every", "5m", *ledger),
        "verify_command": client_command("verify", "bundle.zip", "--checkpoint", "ledger.checkpoint", *ledger),
    }


def _key_history_context() -> dict[str, object]:
    try:
        return {"tenures": key_periods()[::-1], "losses": data_losses()}
    except (LogCorruptError, VerificationError):
        return {"tenures": []}


urlpatterns = [
    path("integrity", integrity_page, name="integrity"),
    path("integrity/check", check_now, name="check-now"),
]
