"""Pages wait for the projections, and say so when those are behind or being rebuilt."""

from contextlib import suppress

from django.http import HttpRequest

from ledger.log.errors import LogCorruptError
from ledger.projections.cursor import await_projections, position
from ledger.projections.models import ProjectionState, Rebuild

_WAS_BEHIND = "infraledger.projections_behind"


def wait_for_projections(request: HttpRequest) -> None:
    request.META[_WAS_BEHIND] = True
    with suppress(LogCorruptError):  # the page that reports a damaged log must still open
        request.META[_WAS_BEHIND] = not await_projections()


def catching_up_notice(request: HttpRequest) -> str | None:
    if request.META.get(_WAS_BEHIND):
        return "The latest records may be missing from this page. Reload it in a moment."
    if not position().is_upgrading:
        return None
    step, begun = ProjectionState.objects.values_list("rebuild_step", flat=True).first(), Rebuild.objects.first()
    percent = 100 * max(step - begun.size, 0) // max(begun.size, 1) if begun and step else 0
    return (
        f"After an upgrade, earlier runs are being judged and indexed again ({percent}% done). Until then, lists, "
        "counts and searches may show them as the last version did, or miss them. New runs and the gate are up to date."
    )
