"""GitLab CI's predefined variables."""

from __future__ import annotations

from collections.abc import Mapping

from infraledger.ci.json_fields import whole_number
from infraledger.ci.origin import RunOrigin, attempt_after
from infraledger.ci.system import CiSystem, trigger_from
from infraledger.records.descriptions import clean_description
from infraledger.records.history import PullRequest
from infraledger.records.runs import Pipeline, Trigger

_TRIGGERS = {
    Trigger.PULL_REQUEST: "merge_request_event external_pull_request_event",
    Trigger.PUSH: "push",
    Trigger.MANUAL: "web api trigger chat",
    Trigger.SCHEDULE: "schedule",
}


def read(variables: Mapping[str, str]) -> RunOrigin | None:
    if variables.get("GITLAB_CI") != "true":
        return None
    home = _project_url(variables)
    merge_request = _merge_request(variables, home)
    return RunOrigin(
        repository=home,
        commit=variables.get("CI_COMMIT_SHA"),
        ref=variables.get("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME") or variables.get("CI_COMMIT_REF_NAME"),
        actor=variables.get("GITLAB_USER_LOGIN"),
        intent=variables.get("CI_MERGE_REQUEST_TITLE") or variables.get("CI_COMMIT_TITLE"),
        pull_requests=(merge_request,) if merge_request else (),
        pipeline=Pipeline(
            system="gitlab",
            run_id=variables.get("CI_PIPELINE_ID"),
            attempt=attempt_after(variables.get("CI_JOB_RETRY_COUNT")),  # from GitLab 19.3
            job=variables.get("CI_JOB_NAME"),
            url=variables.get("CI_JOB_URL") or variables.get("CI_PIPELINE_URL"),
            # A merge request's child pipeline has the source `parent_pipeline`.
            trigger=Trigger.PULL_REQUEST
            if merge_request
            else trigger_from(variables.get("CI_PIPELINE_SOURCE"), _TRIGGERS),
        ),
    )


def _project_url(variables: Mapping[str, str]) -> str | None:
    """A fork's pipeline runs in the fork, but its merge request's number belongs to the target project."""
    server, path = variables.get("CI_SERVER_URL") or "https://gitlab.com", variables.get("CI_PROJECT_PATH")
    named = variables.get("CI_MERGE_REQUEST_PROJECT_URL") or variables.get("CI_PROJECT_URL")
    return named or (f"{server}/{path}" if path else None)


def _merge_request(variables: Mapping[str, str], home: str | None) -> PullRequest | None:
    """No variable names the author: GITLAB_USER_LOGIN is whoever started the job."""
    number = whole_number(variables.get("CI_MERGE_REQUEST_IID"))
    if number is None:
        return None
    return PullRequest(
        number=number,
        title=variables.get("CI_MERGE_REQUEST_TITLE"),
        # Only a merged-results pipeline fills the first, and there CI_COMMIT_SHA is a trial merge.
        head_commit=variables.get("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA") or variables.get("CI_COMMIT_SHA"),
        url=f"{home}/-/merge_requests/{number}" if home else None,
        description=clean_description(variables.get("CI_MERGE_REQUEST_DESCRIPTION")),
        branch=variables.get("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME"),
    )


SYSTEM = CiSystem(
    "GitLab CI",
    read,
    {
        "repository": "CI_MERGE_REQUEST_PROJECT_URL CI_PROJECT_URL CI_PROJECT_PATH",
        "commit": "CI_COMMIT_SHA",
        "pull_requests": "CI_MERGE_REQUEST_IID",
        "actor": "GITLAB_USER_LOGIN",
        "environment": "CI_ENVIRONMENT_NAME",
    },
    target_branch="CI_MERGE_REQUEST_TARGET_BRANCH_NAME",
)
