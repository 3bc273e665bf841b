import pytest

from infraledger.records.values import ValueChange
from tests.support.records import change
from tests.support.values import VALUES_ON, record_with_values

ADDRESS = "aws_db_instance.orders"


class Resource:
    def __init__(self, clock, ci, viewer):
        self.clock, self.ci, self.viewer = clock, ci, viewer

    def run(self, days_ago, action, *values, attributes=(), **fields):
        """Each value is a path, its value before and its value after."""
        is_drift = fields.get("phase") == "drift"
        planned = {"drift" if is_drift else "changes": [change(ADDRESS, action, attributes=list(attributes))]}
        fields |= {"plan": planned, "started_at": self.clock.at(days=-days_ago)}
        if values:
            record_with_values(self.ci, [ValueChange(ADDRESS, *value, drift=is_drift) for value in values], **fields)
        else:
            self.ci.record(**fields)

    def page(self, **parameters):
        return self.viewer.open("/resources", address=ADDRESS, **parameters)

    def values(self, **parameters):
        return [row.split(" 20")[0] for row in self.page(**parameters).rows("values")]


@pytest.fixture
def orders(clock, ledger, ci, viewer):
    ledger.rules(VALUES_ON)
    clock.set()
    resource = Resource(clock, ci, viewer)
    resource.run(9, "create", ("size", None, "small"), ("tags.team", None, "shop"), ("rule[0].port", None, 1))
    return resource


def test_values_are_those_of_the_chosen_moment(orders):
    orders.run(7, "update", ("size", "small", "large"), ("tags.owner", None, "ann"))
    orders.run(5, "update", ("size", "large", "huge"), phase="drift", attributes=["size"])
    assert orders.values(at="8d") == ["rule[0].port 1", "size small", "tags.team shop"]
    assert orders.values(at="6d") == ["rule[0].port 1", "size large", "tags.owner ann", "tags.team shop"]
    assert "size huge" in orders.values()
    assert "No value is known for that moment" in orders.page(at="10d").part("values")
    changes = [row.partition("~ ")[2] for row in orders.page(attribute="size").rows("timeline")]
    assert changes[:2] == ["size: large → huge drift", "size: small → large not recorded"]


def test_what_was_only_planned_or_failed_sets_nothing(orders):
    orders.run(7, "update", ("size", "small", "large"), phase="plan")
    orders.run(6, "update", ("size", "small", "large"), status="failed")
    assert "size small" in orders.values()


def test_a_change_without_values_outdates_the_attributes_that_it_names(orders):
    orders.run(7, "update", attributes=["tags"])
    assert orders.values() == ["rule[0].port 1", "size small", "tags not recorded"]
    orders.run(6, "update")
    assert orders.values() == []


def test_a_change_to_a_list_outdates_the_positions_in_it(orders):
    orders.run(7, "update", ("rule[1]", None, {"port": 2}), ("tags", {"team": "shop"}, "(known after apply)"))
    assert orders.values() == ['rule[1] {"port": 2}', "size small", "tags (known after apply)"]


def test_a_deleted_resource_has_no_values_and_the_next_one_starts_anew(orders):
    orders.run(7, "delete", ("size", "small", None))
    orders.run(5, "create", ("size", None, "large"))
    assert "It had been deleted" in orders.page(at="6d").part("values")
    assert orders.values() == ["size large"]


def test_a_moment_that_is_no_time_is_refused(orders):
    shown = orders.page(at="soon")
    assert (shown.status, "“soon” is not a time" in shown.part("values")) == (400, True)
