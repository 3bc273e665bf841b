"""What readers are told while an upgrade rebuilds the projections. A new table is incomplete until that ends."""

from ledger.accounts.errors import NotReadyError
from ledger.projections.cursor import CursorPosition, require_projections
from ledger.projections.models import ProjectionState, Rebuild


def upgrade_notice(position: CursorPosition) -> str | None:
    if not position.is_upgrading:
        return None
    return (
        f"{_progress()} Until then, lists, counts and searches may show them as the last version did, or miss them. "
        "New runs and the gate are up to date."
    )


def require_complete_projections() -> None:
    """For a result that would be wrong if it missed a run, and that has no place for a notice."""
    if require_projections().is_upgrading:
        raise NotReadyError(f"{_progress()} This could miss some of them, so try again afterwards.")


def _progress() -> str:
    step, begun = ProjectionState.objects.values_list("rebuild_step", flat=True).first(), Rebuild.objects.first()
    percent = 100 * max(step - begun.size, 0) // max(begun.size, 1) if begun and step else 0
    return f"After an upgrade, earlier runs are being judged and indexed again ({percent}% done)."
