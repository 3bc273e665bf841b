import pytest

from tests.support.forge_comments import WritableGitHub, WritableGitLab

RULES = "[environments.prod]\napprovals = 1\n[environments.dev]\napprovals = 0\n"


@pytest.fixture(params=[WritableGitHub, WritableGitLab], ids=["github", "gitlab"])
def forge(request, ledger, tmp_path):
    ledger.rules(RULES)
    with request.param(tmp_path) as made:
        yield made


@pytest.fixture
def github(ledger, tmp_path):
    ledger.rules(RULES)
    with WritableGitHub(tmp_path) as made:
        yield made


@pytest.fixture
def gitlab(ledger, tmp_path):
    ledger.rules(RULES)
    with WritableGitLab(tmp_path) as made:
        yield made
