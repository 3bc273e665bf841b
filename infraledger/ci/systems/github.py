"""GitHub Actions: its variables, and the event that started the workflow."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from infraledger.ci.json_fields import number_at, text_at, time_at, value_at, whole_number
from infraledger.ci.origin import RunOrigin, subject_of
from infraledger.ci.system import CiSystem, trigger_from
from infraledger.records.descriptions import clean_description
from infraledger.records.history import PullRequest
from infraledger.records.json_documents import Json, decode_text, read_json
from infraledger.records.runs import Pipeline, Trigger

_TRIGGERS = {
    Trigger.PULL_REQUEST: "pull_request pull_request_target merge_group",  # and any event that names one
    Trigger.PUSH: "push",
    Trigger.MANUAL: "workflow_dispatch repository_dispatch",
    Trigger.SCHEDULE: "schedule",
}


def read(variables: Mapping[str, str]) -> RunOrigin | None:
    if variables.get("GITHUB_ACTIONS") != "true":
        return None
    event = read_event(variables.get("GITHUB_EVENT_PATH"))
    pull_request = _pull_request(event)
    name = variables.get("GITHUB_REPOSITORY")
    home = f"{variables.get('GITHUB_SERVER_URL') or 'https://github.com'}/{name}" if name else None
    return RunOrigin(
        repository=home,
        # For a pull request this is a trial merge. What was reviewed is the pull request's head_commit.
        commit=variables.get("GITHUB_SHA"),
        ref=_ref(variables, event),
        actor=variables.get("GITHUB_TRIGGERING_ACTOR") or variables.get("GITHUB_ACTOR"),
        intent=pull_request.title if pull_request else subject_of(text_at(event, "head_commit", "message")),
        pull_requests=(pull_request,) if pull_request else (),
        pipeline=_pipeline(variables, home, is_of_pull_request=bool(pull_request)),
    )


def _pipeline(variables: Mapping[str, str], home: str | None, *, is_of_pull_request: bool) -> Pipeline:
    run_id, attempt = variables.get("GITHUB_RUN_ID"), whole_number(variables.get("GITHUB_RUN_ATTEMPT"))
    url = f"{home}/actions/runs/{run_id}" if home and run_id else None
    if url and attempt and attempt > 1:
        url += f"/attempts/{attempt}"
    trigger = (
        Trigger.PULL_REQUEST if is_of_pull_request else trigger_from(variables.get("GITHUB_EVENT_NAME"), _TRIGGERS)
    )
    return Pipeline("github", run_id, attempt, job=variables.get("GITHUB_JOB"), url=url, trigger=trigger)


def _ref(variables: Mapping[str, str], event: Json) -> str | None:
    if value_at(event, "pull_request", "merged") is True:
        return text_at(event, "pull_request", "base", "ref")
    branch = variables.get("GITHUB_HEAD_REF") or variables.get("GITHUB_REF_NAME")
    return branch or variables.get("GITHUB_REF", "").split("/", 2)[-1] or None


def _pull_request(event: Json) -> PullRequest | None:
    # A comment on a pull request arrives as a comment on an issue, without the head commit.
    return parse_pull_request(value_at(event, "issue" if value_at(event, "issue", "pull_request") else "pull_request"))


def parse_pull_request(described: Json) -> PullRequest | None:
    """Events and the API describe a pull request alike."""
    its_number = number_at(described, "number")
    if its_number is None:
        return None
    return PullRequest(
        number=its_number,
        title=text_at(described, "title"),
        author=text_at(described, "user", "login"),
        head_commit=text_at(described, "head", "sha"),
        url=text_at(described, "html_url"),
        merged_at=time_at(described, "merged_at") or time_at(described, "pull_request", "merged_at"),  # an issue's
        description=clean_description(text_at(described, "body")),
        branch=text_at(described, "head", "ref"),
    )


def read_event(path: str | None) -> Json:
    """None when the file is out of reach, as it is in a container that was given only the variables."""
    try:
        return read_json(decode_text(Path(path).read_bytes())) if path else None
    except (OSError, ValueError):
        return None


SYSTEM = CiSystem(
    "GitHub Actions",
    read,
    {
        "repository": "GITHUB_REPOSITORY",
        "commit": "GITHUB_SHA",
        "pull_requests": "GITHUB_EVENT_PATH",
        "actor": "GITHUB_TRIGGERING_ACTOR GITHUB_ACTOR",
    },
    target_branch="GITHUB_BASE_REF",
)
