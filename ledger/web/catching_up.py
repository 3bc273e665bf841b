"""Pages wait for the projections, and say so when those are behind or being rebuilt."""

from django.http import HttpRequest

from ledger.projections.cursor import await_projections, position
from ledger.projections.upgrade_progress import upgrade_notice

_WAS_BEHIND = "infraledger.projections_behind"


def wait_for_projections(request: HttpRequest) -> None:
    request.META[_WAS_BEHIND] = not await_projections()


def catching_up_notice(request: HttpRequest) -> str | None:
    if request.META.get(_WAS_BEHIND):
        return "The latest records may be missing from this page. Reload it in a moment."
    return upgrade_notice(position())
