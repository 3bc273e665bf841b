# One batch of monorepo.yml's targets.
name: Targets

on:
  workflow_call:
    inputs:
      matrix:
        type: string
        required: true

jobs:
  target:
    name: ${{ matrix.stack }} in ${{ matrix.environment }}
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false  # cancelling an apply would leave it half done
      matrix: ${{ fromJSON(inputs.matrix) }}
    concurrency: ${{ matrix.stack }}-${{ matrix.environment }}-${{ github.ref }}
    env:
      INFRALEDGER_URL: ${{ vars.INFRALEDGER_URL }}
      INFRALEDGER_TOKEN: ${{ secrets.INFRALEDGER_TOKEN }}
      INFRALEDGER_STACK: ${{ matrix.stack }}
      INFRALEDGER_ENV: ${{ matrix.environment }}
      TOOL: ${{ matrix.tool || 'tofu' }}  # for Terragrunt units, add a step that installs Terragrunt
    steps:
      - uses: actions/checkout@v4
      - uses: opentofu/setup-opentofu@v1
        with:
          tofu_wrapper: false
      # If one folder serves several environments, choose the workspace or the backend's key here.
      - run: '"$TOOL" init -input=false'
        working-directory: ${{ matrix.directory }}

      - uses: OWNER/infraledger@REF
        with:
          step: plan
          working-directory: ${{ matrix.directory }}
          tool: ${{ env.TOOL }}
          args: ${{ matrix.args }}

      - if: github.event_name != 'pull_request' && github.ref == 'refs/heads/main'
        uses: OWNER/infraledger@REF
        with:
          step: apply
          working-directory: ${{ matrix.directory }}
          tool: ${{ env.TOOL }}
          gate: true
          wait: 30m
