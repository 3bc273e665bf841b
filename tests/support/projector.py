"""Stands in for the background worker's projector in tests that run the ledger in this process."""

import pytest

from ledger.projections.cursor import WAIT_SECONDS, catch_up

_is_running = True


def project_after_each_request(respond):
    def middleware(request):
        response = respond(request)
        if _is_running and request.method not in ("GET", "HEAD") and response.status_code < 500:
            catch_up(WAIT_SECONDS)  # raises, so that a fault in a projection fails the test
        return response

    return middleware


@pytest.fixture
def no_projector(monkeypatch):
    """Requests leave the projections behind, as they do until the background worker gets to them."""
    monkeypatch.setattr(f"{__name__}._is_running", False)
