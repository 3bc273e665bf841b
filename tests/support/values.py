"""Runs with values, for tests on the real database."""

from infraledger.records.values import ValueChange, path_steps

VALUES_ON = "[environments.prod]\nrecord_values = true\n"

OPENED = ValueChange(
    "aws_security_group.db", "ingress[0].cidr_blocks", ["10.0.0.0/8"], ["0.0.0.0/0"], {"from_port": 5432}
)


def record_with_values(ci, values, **fields):
    """Posts a run and its values, and returns the run's response. The rules must have `record_values = true`.

    Unless `fields` has a plan, the run gets one that updates each address.
    """
    attributes = {}
    for value in values:
        attributes.setdefault(value.address, set()).add(path_steps(value.path)[0])
    changes = [
        {"address": address, "action": "update", "attributes": sorted(names)} for address, names in attributes.items()
    ]
    response = ci.record(**{"plan": {"changes": changes}} | fields)
    send_values(ci, response, values)
    return response


def send_values(ci, response, values):
    """`response` is that of a run or of the gate."""
    return ci.make(f"/runs/{response['id']}/values", {"values": [value.document() for value in values]})


def read_values(reader, response):
    return reader.get(f"/runs/{response['id']}/values").json()


def purge(admin, response, reason="A secret was not marked"):
    return admin.client.delete(f"/api/v1/runs/{response['id']}/values", {"reason": reason}, "application/json")
