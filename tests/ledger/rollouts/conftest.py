from itertools import count

import pytest

from tests.support import forge_events, records
from tests.support.records import change, commit, plan
from tests.support.senders import Hook

REPOSITORY = forge_events.REPOSITORY


class Team:
    """Records pull requests' runs a minute apart, and reads their states back."""

    def __init__(self, ledger, clock):
        self.ci, self.reader, self.clock = ledger.pipeline(), ledger.person("rita", "admin"), clock
        self._minutes, self._merged_at, self._github = count(), {}, None

    def tick(self):
        offset = {"hours": -78, "minutes": next(self._minutes)}
        self.clock.set(**offset)
        return self.clock.at(**offset)

    def pull_request(self, number, head="head"):
        described = {"number": number, "title": f"Change {number}", "author": "alice"}
        return described | {"head_commit": commit(f"{number} {head}"), "merged_at": self._merged_at.get(number)}

    def code(self, number, head="head"):
        at = commit(f"merge {number}" if number in self._merged_at else f"{number} {head}")
        return {"repository": REPOSITORY, "commit": at, "pull_requests": [self.pull_request(number, head)]}

    def document(self, phase, number=7, head="head", changes=None, **fields):
        at = self.tick()
        planned = plan(at) | {"changes": [change()] if changes is None else changes}
        return records.run(**{"phase": phase, "started_at": at, "plan": planned} | self.code(number, head) | fields)

    def plan(self, number=7, **fields):
        return self.ci.make("/runs", self.document("plan", number, **fields))

    def apply(self, number=7, **fields):
        return self.ci.make("/runs", self.document("apply", number, **fields))

    def gate(self, number=7, **fields):
        return self.ci.make("/gate", self.document("apply", number, status=None, **fields))

    def merge(self, number=7):
        """Only later runs say so."""
        self._merged_at[number] = self.tick()

    def tell(self, action, number=7, head="head", **fields):
        """By GitHub's webhook."""
        self._github = self._github or Hook("github", repositories=REPOSITORY)
        head, at = commit(f"{number} {head}"), self.tick()
        if action == "approved":
            return self._github.deliver(forge_events.review(head, at, number=number))
        merged_as = commit(f"merge {number}") if action == "merged" else None
        event = forge_events.pull_request(head, action, number, at=at, merged_as=merged_as)
        event["pull_request"] |= {"state": "closed"} if action == "closed" else {}
        return self._github.deliver(event)

    def rollouts(self, reader=None, **parameters):
        response = (reader or self.reader).get("/rollouts", **parameters)
        assert response.status_code == 200, response.content
        return response.json()["results"]

    def rollout(self, number=7, reader=None):
        [found] = [found for found in self.rollouts(reader) if found["pull_request"] == number]
        return found

    def states(self, number=7, reader=None):
        targets = self.rollout(number, reader)["targets"]
        return {f"{target['stack']} {target['environment']}": target["state"] for target in targets}

    def state(self, number=7):
        """Of its only target, with the note if it has one."""
        [target] = self.rollout(number)["targets"]
        return ": ".join(filter(None, [target["state"], target["note"]]))


@pytest.fixture
def team(clock, ledger):
    return Team(ledger, clock)
