import pytest

from infraledger.records.values import HIDDEN, HIDDEN_CHANGED, UNKNOWN, ValueChange
from infraledger.reports.markdown import code_block
from infraledger.reports.value_diffs import changes_not_in, diff_lines


def value(before, after, path="p", context=None):
    return ValueChange("a.b", path, before, after, context)


def diff(*changes):
    return list(map(str, diff_lines(changes)))


@pytest.mark.parametrize(
    ("before", "after", "line"),
    [
        (2, 3, "~ p: 2 → 3"),
        (None, "t3.large", "+ p: t3.large"),
        (False, None, "- p: false"),
        ([{}], [], "- p: {}"),
        ([], ["a"], "+ p: a"),
        ("1", 1, '~ p: "1" → 1'),
        ("a", "", '~ p: a → ""'),
        ("a", "a ", '~ p: a → "a "'),
        ("a", "b → c", '~ p: a → "b → c"'),
        ("a\nb", UNKNOWN, '~ p: "a\\nb" → (known after apply)'),
        (["a"], UNKNOWN, '~ p: ["a"] → (known after apply)'),
        (HIDDEN, HIDDEN_CHANGED, "~ p: (hidden) → (hidden, changed)"),
        (["10.0.0.0/8"], ["0.0.0.0/0"], "~ p: 10.0.0.0/8 → 0.0.0.0/0"),
        (["a", "b", "c"], ["a", "c", "d"], "~ p: b → d # 2 unchanged"),
        ([1], [True], "~ p: 1 → true"),
        (["a", "b"], ["b", "a"], '~ p: ["a", "b"] → ["b", "a"] # same items, in another order'),
        ("s3:Get", ["s3:Get"], '~ p: s3:Get → ["s3:Get"]'),
    ],
)
def test_a_small_change_is_one_line(before, after, line):
    assert diff(value(before, after)) == [line]


def test_a_set_shows_what_was_added_and_removed():
    assert diff(value(["a", "b", "c"], ["c", "a", "d", "e"])) == [
        "~ p: # 2 unchanged, in another order",
        "-     b",
        "+     d",
        "+     e",
    ]
    assert diff(value("s3:Get", ["s3:Get", "s3:Put"])) == ["~ p: # 1 unchanged", "+     s3:Put"]
    assert diff(value(["a", "a"], ["a"])) == ["~ p: # 1 unchanged", "-     a"]


def test_changes_to_one_rule_say_once_which_rule_it_is():
    rule = {"from_port": 5432, "protocol": "tcp"}
    assert diff(
        value(["a"], ["b"], "ingress[0].cidr_blocks", rule), value("x", "y", "ingress[0].description", rule)
    ) == [
        "~ ingress[0].cidr_blocks: a → b",
        "~ ingress[0].description: x → y",
        "      # with from_port = 5432, protocol = tcp",
    ]


def test_a_new_block_lists_what_is_set_in_it():
    rule = {"action": [{"allow": [{}]}], "cidr_blocks": ["0.0.0.0/0"], "description": "", "port": 0, "self": False}
    assert diff(value(None, rule, "rule[1]")) == [
        "+ rule[1]:",
        "+     action[0].allow[0]: {}",
        "+     cidr_blocks: 0.0.0.0/0",
        "+     port: 0",
        "+     self: false",
    ]


@pytest.mark.parametrize("wrap", [str, lambda text: [text]])
def test_a_long_text_is_compared_by_line(wrap):
    before = "".join(f"line {number}\n" for number in range(20))
    assert diff(value(wrap(before), wrap(before.replace("line 10", "ten")))) == [
        "~ p:",
        "      # 8 unchanged lines",
        "      line 8",
        "      line 9",
        "-     line 10",
        "+     ten",
        "      line 11",
        "      line 12",
        "      # 7 unchanged lines",
    ]


def test_a_change_of_line_endings_shows():
    assert diff(value("a\nb", "a\r\nb")) == ["~ p:", "-     a", "+     a␍", "      b"]
    assert diff(value("a", "a\n")) == ["~ p:", "      a", "+"]


def test_no_changed_line_is_lost_from_a_text_too_long_to_match():
    before, after = ("\n".join(f"{side} {number}" for number in range(3000)) for side in "ab")
    assert len(diff(value(before, after))) == 6001


def test_two_plans_differ_by_their_results():
    reviewed = [value(1, 2, "same"), value(1, 2, "other"), value({"port": 1}, None, "rule[0]")]
    applied = [value(0, 2, "same"), value(1, 3, "other"), value({"port": 2}, None, "rule[0]")]
    assert changes_not_in(reviewed, applied) == applied[1:]


def test_no_value_ends_a_code_block():
    assert code_block(["  ```", "a\n/close"], "diff") == ["````diff", "  ```", "a\ufffd/close", "````"]
