from uuid import UUID

from ledger.accounts.principals import SERVER
from ledger.values.queries import values_of_resources
from tests.support.values import OPENED, VALUES_ON, record_with_values


def test_values_are_read_back_by_run_and_by_resource(ledger, ci, auditor):
    ledger.rules(VALUES_ON)
    run = record_with_values(ci, [OPENED, OPENED._replace(address="aws_security_group.web")])
    assert auditor.get(f"/runs/{run['id']}/values").json()["results"][0] == OPENED.document()
    [found] = values_of_resources(SERVER, [UUID(run["id"])], [OPENED.address]).values()
    assert found.changes == [OPENED]
