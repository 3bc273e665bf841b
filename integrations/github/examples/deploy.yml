# Plans each pull request, and applies after the merge once the ledger allows it.
name: Deploy

on:
  pull_request:
  push:
    branches: [main]
  workflow_dispatch:
    inputs:
      break-glass:
        description: In an emergency, why this must go ahead whatever the gate says

permissions:
  contents: read
  pull-requests: write
  statuses: write
  actions: read
  id-token: write  # lets the job do without INFRALEDGER_TOKEN, where the ledger trusts its OIDC token

# A break-glass has a queue of its own, so that it does not wait behind a run that is waiting at the gate.
# The state's lock keeps two applies apart, and the waiting run's saved plan is then stale.
concurrency: network-prod-${{ github.ref }}${{ inputs.break-glass && '-break-glass' || '' }}

env:
  INFRALEDGER_URL: ${{ vars.INFRALEDGER_URL }}
  INFRALEDGER_TOKEN: ${{ secrets.INFRALEDGER_TOKEN }}
  INFRALEDGER_STACK: network
  INFRALEDGER_ENV: prod

jobs:
  network:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: opentofu/setup-opentofu@v1
        with:
          tofu_wrapper: false
      - run: tofu init -input=false

      - uses: OWNER/infraledger@REF
        with:
          step: plan

      # The rules are in policy/. Conftest's exit code is ignored, because only the gate knows what has been waived.
      # Do not name the report conftest.json: Conftest reads a file of that name as its configuration.
      - name: Check the plan with Conftest
        run: |
          curl -fsSL https://github.com/open-policy-agent/conftest/releases/download/v0.56.0/conftest_0.56.0_Linux_x86_64.tar.gz |
            tar -xz -C "$RUNNER_TEMP" conftest
          tofu show -json tfplan |
            "$RUNNER_TEMP/conftest" test --all-namespaces --parser json --output json - > policy-report.json || true
      - uses: OWNER/infraledger@REF
        with:
          step: policy
          policy: policy-report.json

      - if: github.event_name != 'pull_request' && github.ref == 'refs/heads/main'
        uses: OWNER/infraledger@REF
        with:
          step: apply
          gate: true
          wait: 30m
          break-glass: ${{ inputs.break-glass }}

      - if: ${{ !cancelled() && github.event_name != 'workflow_dispatch' }}
        uses: OWNER/infraledger@REF
        with:
          step: comment
