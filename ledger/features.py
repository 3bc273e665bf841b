"""The features that derive rows or jobs from the log. apps.py registers them when Django starts."""

import ledger.break_glass.projection
import ledger.findings.projection
import ledger.forges.projection
import ledger.gate.projection
import ledger.incidents.projection
import ledger.outside_changes.projection
import ledger.pull_requests.projection
import ledger.rollouts.projection
import ledger.runs.projection
import ledger.stacks.projection
import ledger.waivers.projection

PROJECTIONS = (
    ledger.runs.projection.PROJECTION,
    ledger.stacks.projection.PROJECTION,
    ledger.findings.projection.PROJECTION,
    ledger.gate.projection.PROJECTION,
    ledger.waivers.projection.PROJECTION,
    ledger.break_glass.projection.PROJECTION,
    ledger.incidents.projection.PROJECTION,
    ledger.outside_changes.projection.PROJECTION,
    ledger.forges.projection.PROJECTION,
    ledger.pull_requests.projection.PROJECTION,
    ledger.rollouts.projection.PROJECTION,
)
