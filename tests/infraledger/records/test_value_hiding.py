"""Each kind of secret, beside the nearest value that must still be shown."""

import json
import random
import string
from decimal import Decimal

import pytest

from infraledger.records.value_hiding import ValueHider
from infraledger.records.values import HIDDEN, HIDDEN_CHANGED, TOO_LONG, ValueChange, format_path, path_steps

SECRET = "canary77"
RANDOM = "wJ4lrXUtnFEMI9K7MDENGbPxRfiCYz8q2LmN0aB3"


def hide(path, before, after, *globs, address="module.app.aws_thing.main[0]", context=None):
    hidden = ValueHider(globs).hide(ValueChange(address, path, before, after, context))
    assert ValueHider(globs).hide(hidden) == hidden
    return hidden


def shown(value, path="input"):
    return hide(path, None, value).after


@pytest.mark.parametrize(
    "path",
    [
        *("password", "master_password", "environment[0].variables.PGPASSWORD", "clientSecret", "SecretString"),
        *("user_data", "UserData", "user_data_base64", "custom_data", "api_key", "apikey", "private_key_pem"),
        *("env.SECRET_KEY_BASE", "env.DB_PASS", "auth_token", "secrets.anything", "connection_string", "secret_id"),
        *(
            'headers["X-Api-Key"]',
            "headers.Authorization",
            "integration_key",
            "JWT_SIGNING",
            "SLACK_WEBHOOK_URL",
            "credentials[0].value",
        ),
    ],
)
def test_a_value_named_like_a_credential_is_hidden_and_shows_that_it_changed(path):
    assert hide(path, "old", SECRET)[2:4] == (HIDDEN, HIDDEN_CHANGED)
    assert hide(path, None, 1234)[2:4] == (None, HIDDEN)


@pytest.mark.parametrize(
    "path",
    [
        *(
            "kms_key_id",
            "key",
            "key_name",
            "hash_key",
            "public_key",
            "metadata_options[0].http_tokens",
            "bypass",
            "jwt_configuration[0].issuer",
            "webhook[0].failure_policy",
        ),
        *("minimum_password_length", "secret_arn", "secret_key_ref[0].name", "access_token_validity", "author"),
        *("authorization_type", 'Condition.StringLike["token.actions.githubusercontent.com:sub"]', "tags.Name"),
    ],
)
def test_a_setting_that_is_only_about_a_credential_is_shown(path):
    assert hide(path, "optional", "required")[2:4] == ("optional", "required")


def test_a_switch_and_a_secrets_arn_are_shown_under_any_name():
    arn = "arn:aws:secretsmanager:eu-west-1:123456789012:secret:db-AbCdEf"
    assert (shown(True, "manage_master_user_password"), shown(arn, "secrets[0].valueFrom")) == (True, arn)
    assert hide("authorization", "AWS_IAM", "NONE")[2:4] == ("AWS_IAM", "NONE")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("postgres://app:SECRET@db/app", "postgres://(hidden)@db/app"),
        ("https://x.example/a?sig=SECRET&b=1", "https://x.example/a?sig=(hidden)&b=1"),
        ("app:SECRET@tcp(db:3306)/app", "(hidden)@tcp(db:3306)/app"),
        ("Server=db;Password=SECRET", "Server=db;Password=(hidden)"),
        ("export DB_PASSWORD='a SECRET'\nrun", "export DB_PASSWORD=(hidden)\nrun"),
        ("db:\n  password: a SECRET\n  port: 1\n", "db:\n  password: (hidden)\n  port: 1\n"),
        ("a:\n  token: |\n    SECRET\n\n    SECRET\n  port: 1", "a:\n  token: |\n    (hidden)\n  port: 1"),
        ("secrets:\n- SECRET\nport: 1", "secrets:\n(hidden)\nport: 1"),
        ("- name: API_TOKEN\n  value: SECRET\n- name: A", "- name: API_TOKEN\n  value: (hidden)\n- name: A"),
        ("kind: Secret\ndata:\n  a: SECRET\ntype: Opaque", "kind: Secret\ndata:\n  (hidden)\ntype: Opaque"),
        ("password = <<EOT\nSECRET\nEOT\nport = 1", "password = (hidden)\nport = 1"),
        ("login --password SECRET --user a", "login --password (hidden) --user a"),
        ("curl -s -u a:SECRET https://x", "curl -s -u (hidden) https://x"),
        ("mysql -h db -pSECRET app", "mysql -h db -p(hidden) app"),
        ("docker login -u ci -p SECRET reg", "docker login -u ci -p (hidden) reg"),
        ("<password>SECRET</password>", "<password>(hidden)</password>"),
        ("Bearer SECRET", "Bearer (hidden)"),
        ('echo {"token": "SECRET", "a": 1}', 'echo {"token": (hidden), "a": 1}'),
        ('{"a": {"token": "SECRET"}, "b": 1.5}', '{"a": {"token": "(hidden)"}, "b": 1.5}'),
        ('{"a": "x://u:SECRET@h", "a": 1}', '{"a": 1}'),
        ('[{"name": "DB_PASSWORD", "value": "SECRET"}]', '[{"name": "DB_PASSWORD", "value": "(hidden)"}]'),
        ("a\n-----BEGIN RSA PRIVATE KEY-----\nSECRET\n-----END RSA PRIVATE KEY-----\nb", "a\n(hidden)\nb"),
        ("id AKIA" + "IOSFODNN7EXAMPLE", "id (hidden)"),
        ("ghp_" + "SECRET" * 5, HIDDEN),
        ("xoxb-" + "1234567890-SECRET", HIDDEN),
        ("eyJhbGciOiJub25lIn0.eyJzdWIiOiJhIn0.SECRET", HIDDEN),
        ("https://hooks.slack.com/services/T0/B0/SECRET", "https://hooks.slack.com/(hidden)"),
        ("0123456789abcdef" * 2, HIDDEN),
        (f"use {RANDOM} here", "use (hidden) here"),
    ],
)
def test_a_credential_is_hidden_inside_a_text_and_the_rest_is_shown(text, expected):
    assert shown(text.replace("SECRET", SECRET)) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("0.0.0.0/0", "secretsmanager:GetSecretValue", "iam:ChangePassword", "https://example.com:8443/a?page=2"),
        *(
            "arn:aws:secretsmanager:eu-west-1:123456789012:secret:db-AbCdEf",
            "Basic monitoring",
            "ami-0123456789abcdef0",
        ),
        *("9fceb02d0ae598e95dc970b74767f19372d61af8", "app@sha256:" + "0123456789abcdef" * 4, "auth: true"),
        *("arn:aws:iam::aws:policy/AmazonEC2ContainerRegistryReadOnly", "ELBSecurityPolicy-TLS13-1-2-2021-06"),
        *("ShopStack-HandlerServiceRoleFCDC14AE-Ab3dEfGh1jKl", "566dd977-9522-b0a4-ce6d-0ac8743c7dff"),
        *("/subscriptions/566dd977-9522-b0a4-ce6d-0ac8743c7dff/resourceGroups/MyRg/providers/Microsoft.Web", "sk-prod"),
        *('{"Action": "s3:GetObject"}', "replicas: 3\nsecretName: tls\n", "Rotates the password every week"),
    ],
)
def test_an_ordinary_text_is_shown_as_it_is(text):
    assert shown(text) == text


def test_nearly_every_random_token_is_hidden_without_a_name():
    choose = random.Random(1).choices
    tokens = ["".join(choose(string.ascii_letters + string.digits, k=40)) for _ in range(500)]
    assert sum(shown(token) == HIDDEN for token in tokens) >= 490


def test_only_the_secret_that_changed_says_so():
    before, after = (f"TOKEN=same\nPASSWORD={password}\n" for password in ("old", "new"))
    assert hide("script", before, after).after == "TOKEN=(hidden)\nPASSWORD=(hidden, changed)\n"
    assert hide("script", "TOKEN=a\nPW=b", "TOKEN=b\nPW=a").after == HIDDEN_CHANGED


def test_a_sibling_a_flag_or_an_outputs_name_shows_what_is_secret():
    assert hide("env[0].value", "a", "b", context={"name": "DB_PASSWORD"}).after == HIDDEN_CHANGED
    assert hide("env[0].value", "a", "b", context={"name": "REGION", "token": SECRET})[3:5] == ("b", {"name": "REGION"})
    assert shown(["--token", SECRET, "--port", "80"]) == ["--token", HIDDEN, "--port", "80"]
    assert shown({"kind": "Secret", "data": {"name": SECRET}}) == {"kind": "Secret", "data": HIDDEN}
    assert hide("value", None, SECRET, address="output.db_password").after == HIDDEN


def test_a_key_that_is_a_credential_is_hidden_in_a_path_and_in_an_object():
    assert RANDOM not in json.dumps(hide(f"users.{RANDOM}", None, {RANDOM: 1}))


@pytest.mark.parametrize(
    "glob",
    ["owner", "rule.owner", "*.rule[1].owner", "aws_thing.*.rule", "AWS_THING.main.rule.*", "module.app.*", "own*"],
)
def test_hide_values_covers_a_path_and_all_below_it(glob):
    assert hide("rule[1].owner.email", "a", "b", glob).after == HIDDEN_CHANGED
    assert SECRET not in json.dumps(hide("rule[1]", None, {"owner": {"email": SECRET}}, glob))
    assert SECRET not in json.dumps(hide("rule[1].port", 1, 2, glob, context={"owner": SECRET}))
    assert hide("co_owner", "a", "b", glob, address="aws_other.main").after == "b"


def test_numbers_keep_their_digits_and_oversized_values_are_replaced():
    assert shown([Decimal("0.1"), Decimal("1e999"), 2**70]) == [0.1, "1E+999", str(2**70)]
    assert shown("a" * 70_000) == TOO_LONG
    assert TOO_LONG in json.dumps(shown(json.loads("[" * 60 + "]" * 60)))


def test_a_path_is_read_back_as_it_was_written():
    steps = ("labels", 'a.b/"c"\n', 0, "", "é", "x-y", "7")
    assert path_steps(format_path(steps)) == steps
