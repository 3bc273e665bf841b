# Plans the targets that a pull request changes. After the merge, applies them wave by wave, as the ledger allows.
# Copy monorepo-targets.yml beside it.
name: Monorepo

on:
  pull_request:
  pull_request_review:  # only updates the comment, so that an approval turns the check green
  push:
    branches: [main]
  workflow_dispatch:  # every target

permissions:
  contents: read
  pull-requests: write
  statuses: write
  actions: read
  id-token: write

env:
  INFRALEDGER_URL: ${{ vars.INFRALEDGER_URL }}
  INFRALEDGER_TOKEN: ${{ secrets.INFRALEDGER_TOKEN }}

jobs:
  discover:
    runs-on: ubuntu-latest
    outputs:
      batches: ${{ steps.discover.outputs.batches || '[]' }}
    steps:
      - uses: actions/checkout@v4
      - id: discover
        if: github.event_name != 'pull_request_review'
        uses: OWNER/infraledger@REF
        with:
          step: discover
          args: --layout 'live/{env}/{stack}' --env staging --env prod

  # A matrix holds 256 jobs, so each batch is a workflow with a matrix of its own. A failure stops later batches.
  targets:
    name: ${{ matrix.batch.name }}
    needs: discover
    if: needs.discover.outputs.batches != '[]'
    strategy:
      max-parallel: 1
      matrix:
        batch: ${{ fromJSON(needs.discover.outputs.batches) }}
    uses: ./.github/workflows/monorepo-targets.yml
    with:
      matrix: ${{ toJSON(matrix.batch.matrix) }}
    secrets: inherit

  comment:
    needs: [discover, targets]
    if: ${{ !cancelled() && needs.discover.result != 'failure' && github.event_name != 'workflow_dispatch' }}
    runs-on: ubuntu-latest
    steps:
      - uses: OWNER/infraledger@REF
        with:
          step: comment
