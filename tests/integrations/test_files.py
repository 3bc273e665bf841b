"""What can be told about the templates by reading them."""

import html
import json
import re
import shutil
import subprocess

import pytest
import yaml
from django.template.loader import render_to_string

from tests.support.client import TIMEOUT
from tests.support.runners import ACTION, GITLAB, TEMPLATES, after, diffs
from tests.support.samples import ROOT


def test_five_lines_or_fewer_add_the_ledger_to_a_pipeline_of_any_system():
    added = {system: sum(line.startswith("+") for line in diff) for system, diff in diffs().items()}
    assert len(added) == 8
    assert all(0 < count <= 5 for count in added.values()), added


def test_the_diffs_leave_valid_yaml():
    assert all(yaml.safe_load(after(diff)) for system, diff in diffs().items() if system != "Jenkins")


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_actionlint_passes_the_examples_and_holds_them_to_the_actions_inputs(tmp_path):
    workflows = tmp_path / ".github/workflows"
    workflows.mkdir(parents=True)
    (tmp_path / ".git").mkdir()
    shutil.copy(ROOT / "action.yml", tmp_path)
    examples = {path.name: path.read_text() for path in (TEMPLATES / "github/examples").iterdir()}
    examples["five-lines.yml"] = "on: push\n" + after(diffs()["GitHub Actions"])
    for name, text in examples.items():
        (workflows / name).write_text(text)
        (workflows / f"local-{name}").write_text(text.replace("OWNER/infraledger@REF", "./"))

    def lint():
        return subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True, timeout=TIMEOUT)

    done = lint()
    assert done.returncode == 0, done.stdout + done.stderr
    (workflows / "typo.yml").write_text((workflows / "local-deploy.yml").read_text().replace(" gate:", " gaet:"))
    assert '"gaet" is not defined' in lint().stdout


def test_no_expression_is_pasted_into_the_actions_shell_and_no_upload_can_stop_a_deployment():
    steps = ACTION["runs"]["steps"]
    assert not [step for step in steps if "${{" in step.get("run", "")]
    uploads = [step for step in steps if "uses" in step]
    assert [(step["if"].startswith("always()"), step["continue-on-error"]) for step in uploads] == [(True, True)] * 3


def test_every_input_of_the_action_reaches_its_step_and_is_documented():
    step, documentation = json.dumps(ACTION["runs"]["steps"][0]), (ROOT / "docs/ci.md").read_text()
    assert [name for name in ACTION["inputs"] if f"inputs.{name} " not in step] == []
    assert [name for name in ACTION["inputs"] if f"`{name}" not in documentation] == []


def test_the_gitlab_examples_extend_every_job_of_the_template():
    examples = [yaml.safe_load(path.read_text()) for path in TEMPLATES.glob("gitlab/*.gitlab-ci.yml")]
    assert all((ROOT / example["include"][0]["file"]).is_file() for example in examples)
    extended = {job["extends"] for example in examples for job in example.values() if "extends" in job}
    assert extended == {name for name, job in GITLAB.items() if "script" in job}


def snippets_of(template):
    page = render_to_string(template, {"address": "https://ledger.test"})
    return [html.unescape(snippet) for snippet in re.findall(r"<pre[^>]*><code>(.*?)</code>", page, re.S)]


def test_atlantiss_webhook_snippet_starts_any_server_and_drift_is_an_addition():
    first, addition = snippets_of("senders/kinds/atlantis.html")
    assert [hook["event"] for hook in yaml.safe_load(first)["webhooks"]] == ["apply"]
    assert [hook["event"] for hook in yaml.safe_load(f"{first}\n{addition}")["webhooks"]] == ["apply", "drift"]


def test_the_oidc_snippets_are_what_the_example_and_the_template_run():
    source = (ROOT / "templates/senders/trust/page.html").read_text().replace("{{ address }}", "$INFRALEDGER_URL")
    github, gitlab = map(yaml.safe_load, re.findall(r"<pre[^>]*><code>(.*?)</code>", source, re.S))
    example = yaml.safe_load((TEMPLATES / "github/examples/deploy.yml").read_text())
    assert github["permissions"].items() <= example["permissions"].items()
    assert gitlab["id_tokens"] == GITLAB[".infraledger"]["id_tokens"]
