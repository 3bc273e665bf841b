"""Django looks for the app's models here. Each is defined in its feature's folder, and imported from there."""

import ledger.accounts.models
import ledger.alerts.models
import ledger.break_glass.models
import ledger.exports.models
import ledger.findings.models
import ledger.forges.models
import ledger.gate.models
import ledger.incidents.models
import ledger.integrity.models
import ledger.log.models
import ledger.outbox.models
import ledger.outside_changes.models
import ledger.projections.models
import ledger.pull_requests.models
import ledger.rollouts.models
import ledger.runs.models
import ledger.senders.models
import ledger.stacks.models
import ledger.values.models
import ledger.waivers.models
import ledger.web.models  # noqa: F401
