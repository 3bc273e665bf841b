"""The real AWS provider and the AWS CLI against moto, through the real client and server."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from tests.ledger.conftest import text_of
from tests.real_programs.programs import OFFLINE, require
from tests.real_programs.services import running
from tests.support.client import Client, api
from tests.support.server import Server, free_port
from tests.support.sessions import sign_in

pytestmark = pytest.mark.programs("aws-provider", "awscli", "moto", "opentofu")

RULES = b"""
[environments.prod]
approvals = 1
ignore_drift = ["aws_vpc.main.tags*"]

[environments.prod.stacks.database]
record_values = true
"""
TIMEOUT = 600


@pytest.fixture(scope="module")
def moto(tmp_path_factory):
    """The variables that send every AWS request to it. It is the proxy too, because S3 Control is called at
    ACCOUNT.HOST, a name that must not be looked up."""
    port = free_port()
    url, log = f"http://127.0.0.1:{port}", tmp_path_factory.mktemp("moto") / "log"
    with running(["moto_server", "-H", "127.0.0.1", "-p", str(port)], port, log):
        yield {
            **dict.fromkeys(("AWS_ENDPOINT_URL", "HTTP_PROXY", "HTTPS_PROXY"), url),
            **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "testing"),
            "AWS_DEFAULT_REGION": "us-east-1",
            "NO_PROXY": "127.0.0.1",
            **OFFLINE,
        }


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server") / "data", celery=False) as server:
        server.start()
        reviewer = server.token("dana", user=server.user("dana", "admin"))
        headers = {"Authorization": f"Bearer {reviewer}", "Content-Type": "application/toml"}
        urlopen(Request(f"{server.url}/api/v1/rules", RULES, headers, method="PUT"), timeout=TIMEOUT).close()
        yield server, reviewer


class Stack:
    """A git checkout of alice's, whose plans dana approves."""

    def __init__(self, name, home, ledger, variables):
        self.name, (self.server, self.reviewer) = name, ledger
        settings = {"URL": self.server.url, "TOKEN": self.server.token(name), "STACK": name, "ENV": "prod"}
        own = {f"INFRALEDGER_{key}": value for key, value in {**settings, "TIMEOUT": "60"}.items()}
        self.client = Client(home, **variables, **own)
        self.shell("git", "init", "--quiet", "--initial-branch=main")
        self.shell("git", "config", "user.name", "Alice")
        self.shell("git", "config", "user.email", "alice@example.com")

    def shell(self, *command):
        options = {"cwd": self.client.folder, "env": self.client.variables, "timeout": TIMEOUT}
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def commit(self, *files):
        self.shell("git", "add", *files)
        self.shell("git", "commit", "--quiet", "--message", "Change the stack")

    def infraledger(self, *arguments):
        """Gives the latest run, as the ledger has it afterwards."""
        job = self.client.start(*arguments)
        _, errors = job.communicate(timeout=TIMEOUT)
        assert job.returncode == 0, errors
        latest, *_ = self.get("runs", q=f"stack:{self.name}")["results"]
        return self.get(f"runs/{latest['id']}")

    def plan(self, *arguments):
        return self.infraledger("run", "--", "tofu", "plan", "-out=tfplan", *arguments)

    def check(self, *arguments):
        return self.infraledger("run", "--phase", "drift", "--", "tofu", "plan", "-out=check", *arguments)

    def approve(self, run):
        self.post("approvals", {"stack": self.name, "environment": "prod", "plan_hash": run["plan"]["hash"]})

    def refusals(self, plan="tfplan"):
        """The controls for which the gate stays shut."""
        answer = json.loads(self.client("gate", "--plan", plan, "--json").stdout)
        controls = [finding["control"] for finding in answer["findings"]]
        assert answer["allowed"] == (not controls)
        return controls

    def findings(self):
        return self.get("findings", q=f"stack:{self.name}")["results"]

    def get(self, route, **parameters):
        return api(self.server, self.reviewer, route, **parameters)

    def post(self, route, document):
        answer = self.server.request(f"/api/v1/{route}", self.reviewer, document)
        assert answer.status in (200, 201), answer.text


def attributes(changes):
    return {change["address"]: change.get("attributes", []) for change in changes}


def provider_stack(name, source, home, ledger, moto):
    mirror = require("aws-provider") / "plugins"
    (home / "tofurc").write_text(f'provider_installation {{\n  filesystem_mirror {{ path = "{mirror}" }}\n}}\n')
    stack = Stack(name, home, ledger, {**moto, "TF_CLI_CONFIG_FILE": str(home / "tofurc")})
    shutil.copy(Path(__file__).with_name(source) / "main.tf", stack.client.folder)
    stack.shell("tofu", "init")
    stack.commit("main.tf", ".terraform.lock.hcl")
    return stack


@pytest.fixture(scope="module")
def shop(tmp_path_factory, ledger, moto):
    stack = provider_stack("shop", "aws_stack", tmp_path_factory.mktemp("shop"), ledger, moto)
    stack.reviewed = stack.plan()
    stack.approve(stack.reviewed)
    return stack


class TestTheProvider:
    """One stack goes through these in order."""

    @pytest.mark.parametrize("edit", ["parameter=another", "action=*", "retention=1", "ingress=0.0.0.0/0"])
    def test_an_edited_plan_does_not_match_the_approved_one(self, shop, edit):
        shop.plan("-var", edit)
        assert shop.refusals() == ["plan-mismatch"]

    def test_an_honest_second_plan_matches_and_its_apply_is_compliant(self, shop):
        plan = shop.plan()["plan"]
        assert plan["hash"] != shop.reviewed["plan"]["hash"]
        assert (plan["counts"]["add"], len({change["type"] for change in plan["changes"]})) == (50, 17)
        applied = shop.infraledger("run", "--gate", "--", "tofu", "apply", "tfplan")
        assert (applied["verdict"], applied["result"]["counts"]["add"]) == ("compliant", 50)

    @pytest.mark.parametrize("arguments", [(), ("-refresh-only",)])
    def test_nothing_has_drifted_after_the_apply(self, shop, arguments):
        check = shop.check(*arguments)
        assert (check["drift"], shop.findings()) == ([], [])
        assert attributes(check["ignored_drift"])["aws_security_group.app"] == ["ingress"]

    def test_what_the_rules_ignore_or_only_the_provider_sets_is_no_drift(self, shop):
        vpc = resource_id(shop, "aws_vpc.main")
        shop.shell("aws", "ec2", "create-tags", "--resources", vpc, "--tags", "Key=scanned,Value=today")
        same_value = ("--name", "/shop/setting-0", "--value", "reviewed", "--type", "String", "--overwrite")
        shop.shell("aws", "ssm", "put-parameter", *same_value)
        check = shop.check()
        assert (check["drift"], shop.findings()) == ([], [])
        ignored = attributes(check["ignored_drift"])
        assert (ignored["aws_vpc.main"], ignored["aws_ssm_parameter.setting[0]"]) == (["tags", "tags_all"], ["version"])

    def test_changes_through_the_api_are_drift_even_where_the_plan_leaves_them(self, shop):
        group = resource_id(shop, "aws_security_group.app")
        ssh = ("--group-id", group, "--protocol", "tcp", "--port", "22", "--cidr", "0.0.0.0/0")
        shop.shell("aws", "ec2", "authorize-security-group-ingress", *ssh)
        everything = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}
        made = shop.shell(
            "aws", "iam", "create-policy", "--policy-name", "x", "--policy-document", json.dumps(everything)
        )
        admin = json.loads(made)["Policy"]["Arn"]
        shop.shell("aws", "iam", "attach-role-policy", "--role-name", "worker-1", "--policy-arn", admin)
        suspended = ("--bucket", "shop-logs", "--versioning-configuration", "Status=Suspended")
        shop.shell("aws", "s3api", "put-bucket-versioning", *suspended)
        shop.shell("aws", "logs", "delete-log-group", "--log-group-name", "/shop/app-2")
        assert attributes(shop.check()["drift"]) == {
            "aws_security_group.app": ["ingress"],
            "aws_iam_role.worker[1]": ["managed_policy_arns"],
            'aws_s3_bucket_versioning.data["logs"]': ["versioning_configuration"],
            "aws_cloudwatch_log_group.app[2]": [],
        }
        assert [finding["control"] for finding in shop.findings()] == ["drift"]

    def test_other_drift_after_a_resolution_is_a_new_finding(self, shop):
        shop.post(f"findings/{shop.findings()[0]['id']}/resolve", {"reason": "Known", "how": "accepted"})
        shop.shell("aws", "logs", "put-retention-policy", "--log-group-name", "/shop/app-0", "--retention-in-days", "1")
        shop.check()
        [finding] = shop.findings()
        assert " in aws_cloudwatch_log_group.app[0] (retention_in_days). " in finding["message"]


def test_pages_show_an_opened_database_a_widened_policy_and_drift_by_their_values(tmp_path, ledger, moto):
    stack = provider_stack("database", "aws_values", tmp_path, ledger, moto)
    session = sign_in(stack.server, "dana")

    def page(path):
        return text_of(stack.server.request(path, headers=session).text)

    stack.approve(stack.plan())
    stack.infraledger("run", "--gate", "--", "tofu", "apply", "tfplan")
    edits = ("-var=clients=0.0.0.0/0", "-var=action=s3:*", "-var=password=second-canary-9Kd4")
    opened = stack.plan(*edits)
    shown = page(f"/plans/{opened['id']}")
    assert re.search(r"cidr_blocks: 10\.0\.0\.0/8 → 0\.0\.0\.0/0 with [^~]*from_port = 5432", shown), shown
    assert "policy.Statement[1].Action: s3:GetObject → s3:* 1 unchanged" in shown
    assert "value: (hidden) → (hidden, changed)" in shown
    assert [text for text in ("canary", "10.9.0.0/16", "logs:PutLogEvents") if text in shown] == []
    assert [run["id"] for run in stack.get("runs", q="value:0.0.0.0/0")["results"]] == [opened["id"]]

    ssh = ("--protocol", "tcp", "--port", "22", "--cidr", "203.0.113.0/24")
    group = resource_id(stack, "aws_security_group.database")
    stack.shell("aws", "ec2", "authorize-security-group-ingress", "--group-id", group, *ssh)
    stack.check()
    assert "+ cidr_blocks: 203.0.113.0/24 + from_port: 22" in page("/drift?q=database")


def resource_id(stack, address):
    state = json.loads((stack.client.folder / "terraform.tfstate").read_text())
    [resource] = [found for found in state["resources"] if f"{found['type']}.{found['name']}" == address]
    return resource["instances"][0]["attributes"]["id"]


def test_a_cloudformation_change_set_is_approved_gated_and_applied_as_the_docs_show(tmp_path, ledger, moto):
    stack = Stack("queues", tmp_path, ledger, moto)
    folder, name = stack.client.folder, ("--stack-name", "queues")

    def propose(change_set, *queues):
        resources = {queue: {"Type": "AWS::SQS::Queue", "Properties": {"QueueName": queue}} for queue in queues}
        body = ("--template-body", json.dumps({"Resources": resources}), "--change-set-type", "CREATE")
        stack.shell("aws", "cloudformation", "create-change-set", *name, "--change-set-name", change_set, *body)
        described = ("describe-change-set", *name, "--change-set-name", change_set, "--include-property-values")
        (folder / "changes.json").write_text(stack.shell("aws", "cloudformation", *described))
        return stack.infraledger("record", "--plan", "changes.json")

    (folder / "README.md").write_text("Queues\n")
    stack.commit("README.md")
    reviewed = propose("reviewed", "Jobs", "Mail")
    assert attributes(reviewed["plan"]["changes"]).keys() == {"Jobs", "Mail"}
    assert stack.refusals("changes.json") == ["unapproved"]
    stack.approve(reviewed)
    propose("edited", "Jobs", "Mail", "Extra")
    assert stack.refusals("changes.json") == ["plan-mismatch"]
    propose("again", "Jobs", "Mail")
    assert stack.refusals("changes.json") == []
    stack.shell("aws", "cloudformation", "execute-change-set", *name, "--change-set-name", "again")
    (folder / "events.json").write_text(stack.shell("aws", "cloudformation", "describe-stack-events", *name))
    applied = stack.infraledger("record", "--plan", "changes.json", "--log", "events.json")
    assert (applied["phase"], applied["status"], applied["verdict"]) == ("apply", "succeeded", "compliant")
