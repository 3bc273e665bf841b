import json

import pytest

from tests.support.client import Client
from tests.support.git_repository import GitRepository, git

BACKEND = 'terraform {\n  backend "s3" {}\n}\n'
UNIT = 'include "root" {\n  path = find_in_parent_folders("root.hcl")\n}\n'
FILES = {
    "README.md": "Infrastructure\n",
    "modules/vpc/main.tf": 'module "tags" { source = "../tags" }\n',
    "modules/tags/main.tf": "",
    "modules/unused/main.tf": "",
    "modules/vpc/examples/basic/main.tf": 'module "vpc" { source = "../.." }\n',
    "library/app/main.tf": BACKEND,
    "policies/read.json": "{}\n",
    "stacks/network/main.tf": BACKEND + 'module "vpc" { source = "../../modules/vpc" }\n',
    "stacks/network/prod.tfvars": "",
    "stacks/network/staging.tfvars": "",
    "stacks/network/terraform.tfvars": "",
    "stacks/network/peering/main.tf": BACKEND,
    "stacks/iam/main.tf": 'locals { policy = file("${path.module}/../../policies/read.json") }\n',
    "stacks/iam/prod.tfvars": "",
    "live/root.hcl": 'locals { env = read_terragrunt_config(find_in_parent_folders("env.hcl")) }\n',
    "live/env.hcl": "",
    "live/prod/env.hcl": "",
    "live/prod/db/terragrunt.hcl": UNIT + 'terraform { source = "../../..//library/app" }\n',
    "live/prod/app/terragrunt.hcl": UNIT + 'dependency "db" {\n  config_path = "../db"\n}\n',
    "live/staging/db/terragrunt.hcl": UNIT,
}
UNITS = ["live/prod/app", "live/prod/db", "live/staging/db"]
BY_VAR_FILE = ("stacks", "--layout", "{stack}", "--var-file", "{env}.tfvars", "--exclude", "network/peering")


class Monorepo:
    def __init__(self, home):
        self.client = Client(home)
        self.folder = self.client.folder
        git(self.folder, "init", "-q", "--template=", "-b", "main")

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).unlink() if text is None else (self.folder / name).write_text(text)

    def commit(self, files):
        self.write(files)
        git(self.folder, "add", "-A")
        git(self.folder, "-c", "user.name=Alice", "-c", "user.email=alice@acme.example", "commit", "-qm", "Work")

    def run(self, *flags, **variables):
        return self.client("stack", "discover", *flags, **{"INFRALEDGER_ENV": None} | variables)

    def matrix(self, *flags, **variables):
        done = self.run("--json", *flags, **variables)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["include"]

    def names(self, *flags, **variables):
        rows = self.matrix(*flags, **variables)
        return sorted("@".join(filter(None, [row["stack"], row["environment"]])) for row in rows)


@pytest.fixture
def monorepo(tmp_path):
    made = Monorepo(tmp_path)
    made.commit(FILES)
    return made


def test_finds_roots_and_units_but_no_module(monorepo):
    monorepo.write({"stacks/iam/.terraform/modules/x/main.tf": BACKEND, "envs/test/main.tf": ""})
    assert monorepo.names() == ["envs/test", *UNITS, "stacks/iam", "stacks/network", "stacks/network/peering"]


def test_included_terragrunt_hcl_is_no_unit(tmp_path):
    monorepo = Monorepo(tmp_path)
    monorepo.commit({"terragrunt.hcl": "", "app/terragrunt.hcl": "include {\n  path = find_in_parent_folders()\n}\n"})
    assert monorepo.names() == ["app"]


def test_stack_flag_names_units_as_run_does(monorepo):
    assert monorepo.names("live/prod", "--stack", "eu", "--env", "Prod") == ["eu/app@prod", "eu/db@prod"]
    assert monorepo.names("live/prod", "--stack", "{unit}-eu", INFRALEDGER_ENV="a") == ["app-eu@a", "db-eu@a"]


def test_waves_follow_the_environments_and_then_the_dependencies(monorepo):
    rows = monorepo.matrix("live", "--layout", "{env}/{stack}", "--env", "staging", "--env", "prod")
    assert [(row["wave"], row["stack"], row["environment"], row["tool"]) for row in rows] == [
        (0, "db", "staging", "terragrunt"),
        (1, "db", "prod", "terragrunt"),
        (2, "app", "prod", "terragrunt"),
    ]


def test_each_variable_file_is_a_target(monorepo):
    assert monorepo.names(*BY_VAR_FILE) == ["iam@prod", "network@prod", "network@staging"]
    [row] = monorepo.matrix(*BY_VAR_FILE, "--env", "staging")
    assert (row["directory"], row["args"]) == ("stacks/network", "-var-file=staging.tfvars")
    monorepo.write({"stacks/network/prod.tfvars": "a = 1\n"})
    assert monorepo.names(*BY_VAR_FILE, "--changed-since", "HEAD") == ["network@prod"]
    monorepo.write({"stacks/network/terraform.tfvars": "a = 1\n"})
    assert monorepo.names(*BY_VAR_FILE, "--changed-since", "HEAD") == ["network@prod", "network@staging"]


def test_only_targets_whose_sources_changed_are_listed(monorepo):
    for files, expected in [
        ({"README.md": "New\n", "stacks/iam/README.md": "New\n", "modules/unused/main.tf": "# new\n"}, []),
        ({"modules/tags/main.tf": "# new\n"}, ["stacks/network"]),
        ({"stacks/network/peering/main.tf": BACKEND + "# new\n"}, ["stacks/network/peering"]),
        ({"policies/read.json": "[]\n"}, ["stacks/iam"]),
        ({"library/app/main.tf": "# new\n"}, ["live/prod/db"]),
        ({"live/root.hcl": FILES["live/root.hcl"] + "# new\n"}, UNITS),
        ({"live/prod/env.hcl": "# new\n"}, UNITS[:2]),
        ({"live/prod/env.hcl": None}, UNITS[:2]),
        ({"modules/tags/main.tf": None}, ["stacks/network"]),
        ({"stacks/dns é/main.tf": ""}, ["stacks/dns é"]),
    ]:
        monorepo.commit(files)
        assert monorepo.names("--changed-since", "HEAD~1") == expected, files


def test_deleted_targets_are_named_but_not_a_moved_one_or_a_module(monorepo):
    deleted = ("stacks/iam/main.tf", "stacks/iam/prod.tfvars", "stacks/network/staging.tfvars")
    monorepo.commit(dict.fromkeys([*deleted, "modules/unused/main.tf", "live/staging/db/terragrunt.hcl"]))
    done = monorepo.run(*BY_VAR_FILE, "--changed-since", "HEAD~1")
    assert "The code of iam in prod and network in staging is deleted." in done.stderr

    monorepo.commit({"new/staging/db/terragrunt.hcl": UNIT})
    assert "deleted" not in monorepo.run("--layout", "*/{env}/{stack}", "--changed-since", "HEAD~2").stderr


def test_stack_file_gives_its_units(tmp_path):
    monorepo = Monorepo(tmp_path)
    stack = 'unit "db" {\n  source = "../units/db"\n  path = "data/db"\n}\n'
    monorepo.commit({"prod/terragrunt.stack.hcl": stack, "units/db/terragrunt.hcl": "", "dns/main.tf": ""})
    monorepo.commit({"units/db/terragrunt.hcl": "# new\n"})
    assert monorepo.names("--changed-since", "HEAD~1") == ["prod/.terragrunt-stack/data/db"]
    monorepo.write({"prod/terragrunt.stack.hcl": stack.replace("data/db", "${local.name}")})
    assert "whose path is computed" in monorepo.run().stderr


def test_shallow_checkout_is_compared_from_where_it_left_the_branch(tmp_path):
    remote, monorepo = GitRepository(tmp_path / "remote"), Monorepo(tmp_path)
    first = remote.commit(remote.tree_with(None, FILES), [], "alice")
    main = remote.move("main", remote.commit(remote.tree_with(first, {"policies/read.json": "[]"}), [first], "bob"))
    head = remote.commit(remote.tree_with(first, {"modules/tags/main.tf": "# new\n"}), [first], "alice")
    remote.check_out(remote.move("topic", head), monorepo.folder)
    for ref in ("origin/main", "main", main):
        assert monorepo.names("--changed-since", ref) == ["stacks/network"]
    forced_push = {"GITLAB_CI": "true", "CI_PIPELINE_SOURCE": "push"}
    assert monorepo.names("--changed-since", main, **forced_push) == ["stacks/iam", "stacks/network"]
    assert len(monorepo.names("--changed-since", "0" * 40)) == 6


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--changed-since", "mian"], "no commit or branch"),
        (["--changed-since", ""], "this is blank"),
        (["--layout", "{environment}/{stack}"], "{environment} is neither"),
        (["--layout", "live/*/{stack}"], "would both be the stack “db”"),
        (["--layout", "lvie/{env}/{stack}"], "gives a target"),
        (["--expect"], "needs the environment"),
        (["nowhere"], "is not a folder"),
    ],
)
def test_mistake_prints_no_matrix(monorepo, flags, cause):
    done = monorepo.run("--json", *flags)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
