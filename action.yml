name: infraledger
description: Plans, gates and applies with OpenTofu or Terraform, and records it in an infraledger server.
branding: {icon: book, color: blue}

inputs:
  step:
    description: discover, plan, policy, comment, gate, apply, drift, flush or doctor.
    required: true
  stack:
    description: The stack. By default INFRALEDGER_STACK.
  environment:
    description: The environment. By default INFRALEDGER_ENV.
  url:
    description: The ledger's address. By default INFRALEDGER_URL.
  token:
    description: A pipeline's token. By default INFRALEDGER_TOKEN, and failing that the job's OIDC token.
  working-directory:
    description: The root module, already initialized. The paths below are relative to it.
    default: .
  tool:
    description: The program to run. By default tofu if it is on PATH, else terraform.
  args:
    description: More flags for the tool's plan or apply, or for `policy` and `gate` its show. For `discover`, the client's. Quotes group words, and nothing is expanded.
  plan:
    description: The saved plan. It is never uploaded.
    default: tfplan
  saved-plan:
    description: false for a backend that refuses `-out`, such as `remote`. Then `plan` holds the plan's text.
    default: "true"
  policy:
    description: For `policy` and `apply`, the engines' reports, one path a line.
  cost:
    description: For `policy` and `apply`, Infracost's JSON.
  gate:
    description: For `apply`, whether to start only if the ledger allows it. true or false.
    default: "false"
  wait:
    description: How long the gate waits for an approval, such as 30m.
  break-glass:
    description: For `apply`, a reason to go ahead whatever the gate says.
  authorized-by:
    description: For `apply`, who has already authorized the break-glass.
  incident:
    description: For `apply`, the name or address of the break-glass's incident.
  rollback-of:
    description: The id of the run that this one undoes.
  promotes:
    description: The id of the run that this one repeats in a later environment.
  volatile:
    description: What differs on every plan, as TYPE.ATTRIBUTE, one a line. Give every step the same.
  source:
    description: More files or folders that decide the plan, one a line. Give every step the same.
  label:
    description: Labels to search by, as NAME=VALUE, one a line.
  depends-on:
    description: The stacks that this one reads, one a line.
  changed-since:
    description: For `discover`, a branch or commit. By default the pull request's base, or the commit before the push.
  trusted-branches:
    description: For `flush`, globs of the branches whose spools may hold more than plans. By default the job's own.
  github-token:
    description: Reads pull requests and reviews, and for `flush` the artifacts. For `comment` it also writes.
    default: ${{ github.token }}

outputs:
  matrix:
    description: From `discover`, the targets as a job's matrix.
    value: ${{ steps.ledger.outputs.matrix }}
  batches:
    description: From `discover`, a list of such matrices in the order to apply them, each within GitHub's 256 jobs.
    value: ${{ steps.ledger.outputs.batches }}

runs:
  using: composite
  steps:
    # Inputs reach the script as variables, so that none is ever read as shell code.
    - id: ledger
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_STEP: ${{ inputs.step }}
        INPUT_STACK: ${{ inputs.stack }}
        INPUT_ENVIRONMENT: ${{ inputs.environment }}
        INPUT_URL: ${{ inputs.url }}
        INPUT_TOKEN: ${{ inputs.token }}
        INPUT_TOOL: ${{ inputs.tool }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_PLAN: ${{ inputs.plan }}
        INPUT_SAVED_PLAN: ${{ inputs.saved-plan }}
        INPUT_POLICY: ${{ inputs.policy }}
        INPUT_COST: ${{ inputs.cost }}
        INPUT_GATE: ${{ inputs.gate }}
        INPUT_WAIT: ${{ inputs.wait }}
        INPUT_BREAK_GLASS: ${{ inputs.break-glass }}
        INPUT_AUTHORIZED_BY: ${{ inputs.authorized-by }}
        INPUT_INCIDENT: ${{ inputs.incident }}
        INPUT_ROLLBACK_OF: ${{ inputs.rollback-of }}
        INPUT_PROMOTES: ${{ inputs.promotes }}
        INPUT_VOLATILE: ${{ inputs.volatile }}
        INPUT_SOURCE: ${{ inputs.source }}
        INPUT_LABEL: ${{ inputs.label }}
        INPUT_DEPENDS_ON: ${{ inputs.depends-on }}
        INPUT_CHANGED_SINCE: ${{ inputs.changed-since }}
        INPUT_TRUSTED_BRANCHES: ${{ inputs.trusted-branches }}
        INPUT_GITHUB_TOKEN: ${{ inputs.github-token }}
      run: exec bash "$GITHUB_ACTION_PATH/integrations/github/step.sh"
    - if: always() && steps.ledger.outputs.receipts
      continue-on-error: true
      uses: actions/upload-artifact@v4
      with:
        name: infraledger-receipts-${{ steps.ledger.outputs.suffix }}
        path: ${{ steps.ledger.outputs.receipts }}
        if-no-files-found: ignore
    - id: spool
      if: always() && steps.ledger.outputs.spool
      continue-on-error: true
      uses: actions/upload-artifact@v4
      with:
        name: infraledger-spool-${{ steps.ledger.outputs.suffix }}
        path: ${{ steps.ledger.outputs.spool }}
        if-no-files-found: ignore
    # The marker that `flush` finds this run by. It replaces that of any other job of the run.
    - if: always() && steps.spool.outputs.artifact-id
      continue-on-error: true
      uses: actions/upload-artifact@v4
      with:
        name: infraledger-undelivered
        path: ${{ steps.ledger.outputs.marker }}
        overwrite: true
    - if: always() && steps.spool.outcome == 'failure'
      shell: bash
      env:
        INPUT_STEP: ${{ inputs.step }}
        SPOOL: ${{ steps.ledger.outputs.spool }}
      run: exec bash "$GITHUB_ACTION_PATH/integrations/github/report_lost_spool.sh"
