import re

import pytest

from tests.support.ledger import Caller
from tests.support.pages import MARKUP, buttons, fault_beside, path_of, queries_for
from tests.support.records import change

REQUEST = {"environment": "prod", "stack": "net*", "reason": "Checkout is down", "duration": "1h"}
RULES = """
[people]
aliases = { alice = ["alice-gh"] }
[environments.prod]
approvals = 1
break_glass = { approvers = ["alice", "dana", "nobody-here"], max_duration = "4h" }
"""


@pytest.fixture
def person(ledger, stranger):
    return lambda name, role="operator": type(stranger)(ledger.browser(name, role))


@pytest.fixture
def people(ledger, person):
    ledger.rules(RULES)
    return [person(name) for name in ("alice", "bob", "dana")]


def request(person, **fields):
    return path_of(person.submit("/break-glass/new", **REQUEST | fields))


def token_on(shown):
    return next(iter(re.findall(r"ilt_\w+", shown.html)), None)


def test_a_request_names_the_users_who_can_authorize_it_and_tells_others_why_they_cannot(people, viewer):
    alice, bob, dana = people
    break_glass = request(alice)
    assert "Who can authorize it: dana." in alice.open(break_glass).text
    assert "It is your own" in alice.open(break_glass).text
    assert "You are not among its approvers" in bob.open(break_glass).text
    assert "you are a viewer" in viewer.open(break_glass).text
    assert [buttons(person.open(break_glass)) for person in (alice, bob, dana)] == [
        ["Withdraw"],
        [],
        ["Authorize", "Decline"],
    ]


def test_a_request_that_nobody_can_authorize_or_in_an_unknown_environment_says_so(admin):
    shown = admin.open(request(admin, environment="prdo"))
    assert "Nobody can authorize it yet" in shown.text
    assert "No rules name the environment “prdo”" in shown.text


def test_too_long_a_request_is_refused_beside_its_field_and_loses_nothing(people):
    shown = people[0].submit("/break-glass/new", **REQUEST | {"duration": "5h"})
    assert (shown.status, fault_beside(shown, "duration")) == (
        400,
        "The rules allow a break-glass of at most 4h in this scope.",
    )
    assert "Checkout is down" in shown.text


@pytest.mark.parametrize("taken", ["", "close", "authorize", "authorize close", "authorize close review", "declared"])
def test_a_person_is_offered_exactly_the_steps_that_the_ledger_takes(people, admin, viewer, ci, taken):
    def new_glass():
        if taken == "declared":
            return f"/break-glass/{ci.record(actor='alice-gh', break_glass={'reason': 'Down'})['id']}"
        made = people[0].client.post("/break-glass/new", REQUEST).url
        for step in taken.split():
            people[2].client.post(f"{made}/{step}")
            ci.record(actor="bob")
        return made

    break_glass = new_glass()
    for somebody in (*people, admin, viewer):
        offered = re.findall(rf'action="{break_glass}/(\w+)"', somebody.open(break_glass).html)
        for step in ("authorize", "close", "review"):
            is_taken = somebody.client.post(f"{break_glass}/{step}").status_code == 302
            assert is_taken == (step in offered)
            break_glass = new_glass() if is_taken else break_glass


def test_only_the_requester_sees_the_token_which_is_never_cached_and_goes_at_closing(people, admin):
    alice, _, dana = people
    break_glass = request(alice, stack="my stack")
    authorized = dana.submit(f"{break_glass}/authorize", comment="Go")
    assert "That opened an incident" in authorized.part("timeline")
    assert (token_on(authorized), token_on(admin.open(break_glass))) == (None, None)
    shown = alice.open(break_glass)
    assert "no-store" in shown.response["Cache-Control"]
    assert "infraledger run --stack 'my stack' --env prod --" in shown.part("token")
    Caller(token_on(shown)).record(stack="my stack", phase="state")
    closed = alice.submit(f"{break_glass}/close")
    assert (token_on(closed), "state operation" in closed.rows("runs")[0]) == (None, True)


def test_every_other_page_has_a_banner_while_one_is_in_use(people, viewer):
    alice, _, dana = people
    break_glass, banner = request(alice), "Break-glass in prod is in use by alice, and ends in 60 minutes."
    assert banner not in viewer.open("/waivers").text
    dana.submit(f"{break_glass}/authorize")
    assert viewer.open("/waivers").links(banner) == [break_glass]
    alice.submit(f"{break_glass}/close")
    assert banner not in viewer.open("/waivers").text


def test_a_comment_is_kept_when_somebody_else_took_the_step_first(people):
    alice, _, dana = people
    break_glass = request(alice)
    alice.submit(f"{break_glass}/close")
    shown = dana.submit(f"{break_glass}/authorize", comment="Mind the replica")
    assert (shown.status, "It was withdrawn." in shown.text, "Mind the replica" in shown.text) == (400, True, True)


def test_one_that_a_run_declared_is_authorized_afterwards(people, ci):
    break_glass = f"/break-glass/{ci.record(actor='alice', break_glass={'reason': MARKUP})['id']}"
    listed = people[2].open("/break-glass")
    assert "not authorized" in listed.part("emergencies")
    shown = people[2].submit(f"{break_glass}/authorize")
    assert ("authorized afterwards" in shown.text, "excepted" in shown.rows("runs")[0]) == (True, True)
    assert (MARKUP in shown.text, MARKUP in shown.html + listed.html) == (True, False)


@pytest.mark.parametrize(
    ("check", "result"),
    [
        ({"plan": {"changes": [], "drift": []}}, "clean"),
        ({"plan": {"changes": [change()], "drift": [change()]}}, "drifted"),
        ({"status": "failed"}, "unchecked"),
        ({}, "not recorded"),
    ],
)
def test_the_review_shows_whether_a_check_has_come_back_clean_since(people, ci, check, result):
    alice, _, dana = people
    break_glass = request(alice)
    dana.submit(f"{break_glass}/authorize")
    ci.record(phase="drift", plan={"changes": [], "drift": []}), ci.record(stack="dns")
    alice.submit(f"{break_glass}/close")
    ci.record(phase="drift", **check)
    [row] = dana.open(break_glass).rows("checks")
    assert (row.split()[0], row.endswith(result)) == ("network", True)


def test_one_that_ran_out_long_ago_is_overdue_and_its_token_has_expired(clock, people):
    alice, bob, dana = people
    break_glass = request(alice)
    dana.submit(f"{break_glass}/authorize")
    clock.set()
    assert "review overdue" in bob.open("/break-glass").text
    [token] = alice.open("/settings/tokens").rows()
    assert ("only records runs" in token, token.endswith("expired")) == (True, True)
    assert "Its time ran out" in bob.submit(f"{break_glass}/review").part("timeline")
    assert "No break-glass is open" in bob.open("/break-glass").text
    assert bob.open("/break-glass", state="past").links("Checkout is down") == [break_glass]


def test_the_list_takes_a_fixed_number_of_queries(people, ci):
    def add_and_count(count):
        for number in range(count):
            people[2].submit(f"{request(people[0])}/authorize")
            declared = {"key": f"{count}-{number}", "stack": "dns", "actor": "bob", "break_glass": {"reason": "Down"}}
            ci.gate(**declared), ci.record(**declared)
        return queries_for(people[1], "/break-glass")

    assert add_and_count(1) == add_and_count(3)
