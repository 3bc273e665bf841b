# The child pipeline of monorepo.gitlab-ci.yml. Each target's job extends .plan in a merge request, and otherwise .apply.
include:
  - project: OWNER/infraledger
    ref: REF
    file: integrations/gitlab/infraledger.yml

workflow:
  rules:
    - when: always

default:
  image: $CI_REGISTRY_IMAGE/runner

# If one folder serves several environments, choose the backend's key in TF_CLI_ARGS_init, or set TF_WORKSPACE.
.plan:
  extends: .infraledger-plan

.apply:
  extends: .infraledger-apply
  variables:
    INFRALEDGER_GATE: "true"
    INFRALEDGER_WAIT: 30m

comment:
  extends: .infraledger-comment

flush:
  extends: .infraledger-flush
