# Plans the targets that a merge request changes. After the merge, applies them wave by wave, as the ledger allows.
# Copy monorepo-targets.gitlab-ci.yml beside it.
# Set INFRALEDGER_URL, GITLAB_TOKEN (scope api) and, without OIDC, INFRALEDGER_TOKEN as CI/CD variables.
include:
  - project: OWNER/infraledger
    ref: REF
    file: integrations/gitlab/infraledger.yml

workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && $CI_PIPELINE_SOURCE != "schedule"

default:
  image: $CI_REGISTRY_IMAGE/runner  # your own, with git, tofu and python3

discover:
  extends: .infraledger-discover
  stage: build
  variables:
    INFRALEDGER_DISCOVER: |
      --layout=live/{env}/{stack}
      --env=staging
      --env=prod

targets:
  stage: deploy
  trigger:
    strategy: depend
    include:
      - local: monorepo-targets.gitlab-ci.yml
      - artifact: infraledger-targets.yml
        job: discover
