from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import OperationalError
from psycopg.errors import ProgramLimitExceeded

from ledger.log import group_commit
from ledger.log.group_commit import GroupCommit
from tests.support.server import wait_until


@pytest.fixture(autouse=True)
def _groups_wait_their_turn(monkeypatch):
    monkeypatch.setattr(group_commit, "_MAX_WAIT_SECONDS", 60)


class Doubler:
    def __init__(self):
        self.commits, self.outage = [], None
        self.group_commit = GroupCommit(self.work)

    def work(self, numbers):
        if self.outage:
            self.commits.append("failed")
            raise self.outage
        self.commits.append(sorted(numbers))
        if min(numbers) < 0:
            raise ValueError("negative")
        if max(numbers) > 99:
            raise OperationalError("too long") from ProgramLimitExceeded()
        return [2 * number for number in numbers]

    def submit_together(self, *numbers):
        """While an earlier group is being committed."""
        with ThreadPoolExecutor(len(numbers)) as pool, self.group_commit._turn:
            futures = [pool.submit(self.group_commit.submit, number) for number in numbers]
            wait_until(lambda: len(self.group_commit._open_group) == len(numbers), "all are waiting")
        return futures


def test_a_slow_group_does_not_hold_up_the_next(monkeypatch):
    monkeypatch.setattr(group_commit, "_MAX_WAIT_SECONDS", 0.001)
    doubler = Doubler()
    with doubler.group_commit._turn:
        assert doubler.group_commit.submit(1) == 2


def test_waiting_requests_share_one_commit_and_get_their_own_responses():
    doubler = Doubler()
    assert [future.result() for future in doubler.submit_together(1, 2, 3)] == [2, 4, 6]
    assert doubler.group_commit.submit(4) == 8
    assert doubler.commits == [[1, 2, 3], [4]]


@pytest.mark.parametrize(("faulty", "raised"), [(-1, ValueError), (100, OperationalError)])
def test_one_failing_request_does_not_fail_the_others(faulty, raised):
    good, bad, other = Doubler().submit_together(1, faulty, 3)
    assert (good.result(), other.result()) == (2, 6)
    with pytest.raises(raised):
        bad.result()


@pytest.mark.parametrize("outage", [OperationalError("no database"), OSError("no storage")])
def test_an_outage_fails_every_request_at_once_and_the_next_group_starts_afresh(outage):
    doubler = Doubler()
    doubler.outage = outage
    assert [future.exception() for future in doubler.submit_together(1, 2)] == [outage] * 2
    doubler.outage = None
    assert doubler.group_commit.submit(5) == 10
    assert doubler.commits == ["failed", [5]]
