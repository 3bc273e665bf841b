"""The background worker's thread that keeps the projections up with the log, and carries on a rebuild."""

import logging
import threading

from django.db import close_old_connections, connection

from ledger.integrity.actions import record_upgrade
from ledger.integrity.rebuild import RebuildSteps
from ledger.log.errors import OUTAGE_ERRORS, is_outage, record_outage
from ledger.projections import cursor

logger = logging.getLogger(__name__)

# Seconds. Waiting a little while entries arrive makes the batches larger, and so each entry cheaper.
_BUSY_PAUSE, _IDLE_PAUSE, _ERROR_PAUSE = 0.1, 0.5, 5.0
_CACHE_BYTES = 32 << 20

stopping = threading.Event()


def start() -> None:
    cursor.caches.max_bytes = _CACHE_BYTES
    threading.Thread(target=_run, name="projector", daemon=True).start()


def _run() -> None:
    steps, pause = RebuildSteps(), 0.0
    while not stopping.wait(pause):
        try:
            pause = work(steps)
            close_old_connections()
        except OUTAGE_ERRORS as error:
            record_outage(error)
            connection.close()
            pause = _IDLE_PAUSE * 2
        except Exception:
            logger.exception("The projections could not be updated, which will be tried again.")
            pause = _ERROR_PAUSE


def work(steps: RebuildSteps) -> float:
    """Projects one batch of new entries, takes one step of a rebuild, and returns how long to pause."""
    before = cursor.position()
    projected = _project_batch() if before.projected < before.size else before.projected
    is_far_behind = before.projected < projected < before.size
    if before.is_rebuilding and not is_far_behind:
        if steps.take_step():
            return 0
        record_upgrade()
    return 0 if is_far_behind else _BUSY_PAUSE if projected > before.projected else _IDLE_PAUSE


def _project_batch() -> int:
    """Returns the cursor."""
    try:
        return _project(skip_errors=False)
    except Exception as error:
        if is_outage(error):
            raise
        return _project(skip_errors=True)


def _project(*, skip_errors: bool) -> int:
    with cursor.locked_projections() as state:
        if not cursor.can_project(state):
            return 0
        cursor.project_batch(state, skip_errors=skip_errors)
        return state.size
