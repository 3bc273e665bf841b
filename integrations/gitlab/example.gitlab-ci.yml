# Plans each merge request, applies after the merge once the ledger allows it, and checks for drift on a schedule.
# Set INFRALEDGER_URL, GITLAB_TOKEN (scope api) and, without OIDC, INFRALEDGER_TOKEN as CI/CD variables.
include:
  - project: OWNER/infraledger
    ref: REF
    file: integrations/gitlab/infraledger.yml

workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

default:
  image: $CI_REGISTRY_IMAGE/runner  # your own, with tofu, conftest and python3

variables:
  INFRALEDGER_STACK: network
  INFRALEDGER_ENV: prod
  INFRALEDGER_CONFTEST: policy

plan:
  extends: .infraledger-plan
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"

apply:
  extends: .infraledger-apply
  stage: deploy
  environment: prod
  variables:
    INFRALEDGER_GATE: "true"
    INFRALEDGER_WAIT: 30m
  rules:
    # A break-glass has a queue of its own, so that it does not wait behind a job that is waiting at the gate.
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && $CI_PIPELINE_SOURCE != "schedule" && $INFRALEDGER_BREAK_GLASS
      variables:
        INFRALEDGER_QUEUE: -break-glass
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && $CI_PIPELINE_SOURCE != "schedule"

drift:
  extends: .infraledger-drift
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"

comment:
  extends: .infraledger-comment
  rules:
    - if: $CI_PIPELINE_SOURCE != "schedule"
      when: always

flush:
  extends: .infraledger-flush
