"""The values that each tool's plan gives, as they would be sent."""

import json
import re

import pytest

from infraledger.client.value_delivery import hidden_values, values_request
from infraledger.readers.formats import read_log, read_plan
from infraledger.records import limits
from infraledger.records.values import HIDDEN, HIDDEN_CHANGED, UNKNOWN
from tests.support.samples import MADE, PUBLIC, needs_public

# The others are in attributes that nothing marks, and have no credential's name or form.
UNMARKED_CANARIES = {"attr", "output", "mapkey", "replacekey", "eachkey"}


def rows(plan):
    return [(change.path, change.before, change.after) for change in hidden_values(plan.value_source)]


def resource(name, before, after, **marks):
    actions = ["create"] if before is None else ["delete"] if after is None else ["update"]
    change = {"actions": actions, "before": before, "after": after, **marks}
    return {"address": f"aws_thing.{name}", "type": "aws_thing", "change": change}


@pytest.fixture
def plan_of(file):
    def read(*resources, **fields):
        return read_plan(file({"format_version": "1.2", "resource_changes": resources, **fields})).plan

    return read


@pytest.fixture
def diff(plan_of):
    return lambda before, after, **marks: rows(plan_of(resource("a", before, after, **marks)))


def rule(port, *ranges):
    return {"from_port": port, "to_port": port, "protocol": "tcp", "cidr_blocks": list(ranges), "description": ""}


def test_no_marked_canary_of_any_sample_is_sent():
    plans = [path for path in MADE.rglob("plan*.json") if "CANARY" in path.read_text()]
    found = set()
    for path in plans:
        if path.parent.name.startswith(("plan-", "saved-plan")):
            found.update(
                re.findall(r"CANARY-7f3a-SECRET-(\w+)", (values_request(read_plan(path).plan) or b"").decode())
            )
    assert len(plans) > 10
    assert {"attr"} <= found <= UNMARKED_CANARIES


def test_a_nested_value_has_its_path_and_what_is_unchanged_is_not_sent(diff):
    before, after = ({"input": {"replicas": count, "image": "app", "a.b": count > 2}} for count in (2, 3))
    assert diff(before, after) == [("input.replicas", 2, 3), ('input["a.b"]', False, True)]
    assert diff({"n": 1}, {"n": True}) == [("n", 1, True)]


def test_a_block_is_matched_by_content_and_says_which_it_is(plan_of):
    before = {"ingress": [rule(5432, "10.0.0.0/8"), rule(22, "10.1.0.0/16"), rule(443, "10.0.0.0/8")]}
    after = {"ingress": [rule(443, "10.0.0.0/8"), rule(80, "0.0.0.0/0"), rule(5432, "0.0.0.0/0")]}
    added, opened, removed = hidden_values(plan_of(resource("a", before, after)).value_source)
    assert opened[1:4] == ("ingress[2].cidr_blocks", ["10.0.0.0/8"], ["0.0.0.0/0"])
    assert opened.context == {"from_port": 5432, "to_port": 5432, "protocol": "tcp"}
    assert (added[2:4], removed[2:4]) == ((None, rule(80, "0.0.0.0/0")), (rule(22, "10.1.0.0/16"), None))


def test_a_change_of_order_or_of_formatting_alone_is_not_lost(diff):
    first, second = rule(1), rule(2)
    assert diff({"r": [first, second]}, {"r": [second, first]}) == [("r", [first, second], [second, first])]
    assert diff({"policy": '{"a":1}'}, {"policy": '{"a": 1}'}) == [("policy", '{"a":1}', '{"a": 1}')]


def test_a_json_policy_is_compared_by_structure(diff):
    before, after = ({"policy": json.dumps({"Statement": [{"Action": action}]})} for action in ("s3:Get*", "s3:*"))
    assert diff(before, after) == [("policy.Statement[0].Action", "s3:Get*", "s3:*")]


def test_a_create_and_a_delete_list_what_is_set(diff):
    values = {"size": 0, "tags": {}, "note": "", "disk": [{"gb": 8}]}
    assert diff(None, values, after_unknown={"id": True}) == [("disk[0].gb", None, 8), ("size", None, 0)]
    assert diff(values, None) == [("size", 0, None), ("disk[0].gb", 8, None)]


def test_a_value_that_becomes_unknown_says_so(diff):
    assert diff({"tags": {"a": "b"}}, {"tags": {}}, after_unknown={"tags": {"a": True}}) == [("tags.a", "b", UNKNOWN)]
    assert diff({"ami": "ami-1"}, {}, after_unknown={"ami": True}) == [("ami", "ami-1", UNKNOWN)]


@pytest.mark.parametrize("side", ["before_sensitive", "after_sensitive"])
@pytest.mark.parametrize("marks", [True, {"env": True}, {"env": {"a": True}}])
def test_a_value_that_is_marked_on_either_side_is_hidden_on_both(diff, side, marks):
    [(_, *values)] = diff({"env": {"a": "x1"}}, {"env": {"a": "y2"}}, **{side: marks})
    assert values == [HIDDEN, HIDDEN_CHANGED]


def test_copies_of_a_secret_are_hidden_wherever_they_are(plan_of, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "from-the-job")
    marked = resource(
        "a", {"x": "open sesame", "pin2": "7", "output": "7"}, None, before_sensitive={"x": True, "pin2": True}
    )
    copies = {"a": "say open%20sesame", "b": "b3BlbiBzZXNhbWU=", "c": "from-the-job", "d": "a-variable", "e": "7"}
    named = {"password": "only-named", "f": "is only-named", "g": {"open sesame": 1}}
    plan = plan_of(marked, resource("b", None, copies | named), variables={"db_password": {"value": "a-variable"}})
    assert {path: before or after for path, before, after in rows(plan)} == {
        **dict.fromkeys(("x", "pin2", "output", "b", "c", "d", "password"), HIDDEN),
        **{"a": "say (hidden)", "e": "7", "f": "is (hidden)", 'g["(hidden)"]': 1},
    }


def test_a_short_word_that_is_a_secret_is_not_found_inside_other_words(diff):
    created = diff(None, {"a": "test", "b": "user_test", "track_latest": "app:latest"}, after_sensitive={"a": True})
    assert created == [("a", None, HIDDEN), ("b", None, "user_(hidden)"), ("track_latest", None, "app:latest")]


def test_nothing_below_a_credentials_name_is_shown(diff):
    ignition = json.dumps({"files": [{"source": "data:,abc"}]})
    created = diff(None, {"user_data": ignition, "credentials": {"source": "abc"}})
    assert created == [("credentials.source", None, HIDDEN), ("user_data", None, HIDDEN)]


def test_terraform_datas_copy_of_its_input_is_left_out(plan_of):
    deleted = resource("a", {"input": "x", "output": "x"}, None) | {"type": "terraform_data"}
    assert rows(plan_of(deleted)) == [("input", "x", None)]


def test_a_value_that_its_sibling_names_as_a_secret_is_hidden_on_create(diff):
    created = diff(None, {"containers": json.dumps([{"environment": [{"name": "DB_PASSWORD", "value": "abc"}]}])})
    assert created[-1] == ("containers[0].environment[0].value", None, HIDDEN)


def test_drift_is_apart_from_the_planned_change(plan_of):
    plan = plan_of(resource("a", {"n": 5}, {"n": 3}), resource_drift=[resource("a", {"n": 3}, {"n": 5})])
    assert [(change.after, change.drift) for change in hidden_values(plan.value_source)] == [(3, False), (5, True)]


def test_a_plan_from_before_marks_existed_gives_no_values(plan_of):
    assert plan_of(resource("a", None, {"x": "secret"}), format_version="0.1").value_source is None


def test_the_largest_resources_are_left_out_to_fit(plan_of, monkeypatch):
    monkeypatch.setattr(limits, "VALUE_CHANGES", 3)
    plan = plan_of(resource("large", None, dict.fromkeys("abc", 1)), resource("small", {"n": 1}, {"n": 2}))
    body = json.loads(values_request(plan))
    assert ([value["address"] for value in body["values"]], body["cut"]) == (["aws_thing.small"], True)


def test_pulumis_inputs_are_compared_and_a_blanked_secret_shows_its_change(file):
    same = {"other": "[secret]", "__defaults": []}
    step = {
        "op": "update",
        "urn": "urn:pulumi:dev::shop::aws:rds/instance:Instance::db",
        "oldState": {"inputs": {"env": {"size": 1, "conn": "[secret]", **same}, "host": "a"}},
        "newState": {
            "inputs": {"env": {"size": 2, "conn": "[secret]", **same}, "host": "04da6b54-80e4-46f7-96ec-b56ff0331ba9"}
        },
        "detailedDiff": {"env.size": {}, "env.conn": {}, "host": {}},
    }
    plan = read_plan(file({"steps": [step], "changeSummary": {"update": 1}})).plan
    assert rows(plan) == [("env.size", 1, 2), ("env.conn", HIDDEN, HIDDEN_CHANGED), ("host", "a", UNKNOWN)]


@needs_public
def test_public_samples_send_no_secret():
    replaced = read_log(PUBLIC / "pulumi-cloudformation/pulumi-events-replace.jsonl").plan
    assert rows(replaced) == [("userData", HIDDEN, HIDDEN_CHANGED)]
    in_clear = read_plan(PUBLIC / "terraform-plan/opentofu-sensitive-in-clear.json").plan
    assert {after for _, _, after in rows(in_clear)} == {HIDDEN}


def test_a_change_set_gives_values_only_with_its_properties(file):
    def plan(**contexts):
        details = [
            {"Target": {"Attribute": "Properties", "Name": name}} for name in ("Port", "Login", "Policy", "Role")
        ]
        change = {"Action": "Modify", "LogicalResourceId": "Db", "Details": details}
        change |= {name: json.dumps({"Properties": properties}) for name, properties in contexts.items()}
        return read_plan(
            file({"ChangeSetId": "a", "Status": "CREATE_COMPLETE", "Changes": [{"ResourceChange": change}]})
        ).plan

    before = {"Port": "1", "Login": "****", "Policy": "(Truncated-Signature):aa", "Role": "a", "Name": "db"}
    after = before | {"Port": "2", "Policy": "(Truncated-Signature):bb", "Role": "{{changeSet:KNOWN_AFTER_APPLY}}"}
    assert rows(plan(BeforeContext=before, AfterContext=after)) == [
        ("Login", HIDDEN, HIDDEN_CHANGED),
        ("Policy", HIDDEN, HIDDEN_CHANGED),
        ("Port", "1", "2"),
        ("Role", "a", UNKNOWN),
    ]
    assert plan().value_source is None
