import pytest

from infraledger.records.descriptions import MAX_DESCRIPTION_CHARACTERS, clean_description
from infraledger.records.history import PullRequest
from infraledger.records.parser import parse


@pytest.mark.parametrize(
    "pasted",
    [
        '```hcl\n+ input = "CANARY"\n```',
        "~~~\nCANARY",
        "<!-- Name the ticket, as in CANARY-12 -->",
        "<details><summary>Plan</summary>\n\nCANARY\n</details>",
        "    CANARY",
        '  ~ cidr_block = "10.0.0.0/8" -> "CANARY"',
        '"Resource": "CANARY",',
        "-----BEGIN PRIVATE KEY-----\nCANARY\n-----END PRIVATE KEY-----",
        "See https://bob:CANARY@git.example/x",
        "The db_password=CANARY now",
        "Use ghp_CANARY0123456789abcdefghij",
    ],
)
def test_pasted_output_and_credentials_are_dropped(pasted):
    cleaned = parse(PullRequest, {"number": 1, "description": f"Adds a zone.\r\n\r\n{pasted}"}).record.description
    assert cleaned.startswith("Adds a zone.")
    assert "CANARY" not in cleaned
    assert clean_description(cleaned) == cleaned


def test_prose_is_kept():
    text = (
        "## Why\n\nRotates the token: it leaked. Sets `size = 3` on AmazonEC2ContainerRegistryReadOnly.\n\n"
        f"- one\n    - nested\n\nThis reverts commit {'a1' * 20}."
    )
    assert clean_description(text) == text


def test_long_description_is_cut_between_words():
    cleaned = clean_description("OPS-12345 " * 10_000)
    assert len(cleaned) <= MAX_DESCRIPTION_CHARACTERS
    assert set(cleaned.split()) == {"OPS-12345", "…"}
    assert clean_description(cleaned) == cleaned
