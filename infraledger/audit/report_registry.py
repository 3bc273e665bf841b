"""The registry of reports. Their names are public: users' scripts and stored entries contain them."""

from __future__ import annotations

from collections.abc import Mapping

from infraledger.audit.evidence_sheets import SampleRank
from infraledger.audit.reports.administration import AdministrationRow
from infraledger.audit.reports.break_glass import BreakGlassReportRow
from infraledger.audit.reports.changes import ApprovalRow, PopulationRow, ViolationRow
from infraledger.audit.reports.outside_changes import OutsideReportRow
from infraledger.audit.reports.waivers import WaiverReportRow
from infraledger.audit.tables import ReportDefinition, columns_of
from infraledger.reports.history import HistoryRow

DEFAULT_REPORT = "runs"

_ALL = (
    ReportDefinition(
        "runs",
        "Runs",
        "Every step that a pipeline recorded: plans and drift checks as well as changes.",
        columns_of(HistoryRow),
    ),
    ReportDefinition(
        "population",
        "Population",
        "Every change that began in the period, failed and cancelled ones too, and every blocked attempt.",
        columns_of(PopulationRow),
    ),
    ReportDefinition(
        "approvals",
        "Approvals",
        "Each approval or rejection, beside who wrote and who ran the change. A change with none has a row too.",
        columns_of(ApprovalRow),
    ),
    ReportDefinition(
        "violations",
        "Findings",
        "Each way in which a change fell short of the rules, and its follow-up. One change can have several.",
        columns_of(ViolationRow),
    ),
    ReportDefinition(
        "waivers",
        "Waivers",
        "Each waiver that was in force in the period and each suppression in code, with its uses.",
        columns_of(WaiverReportRow),
    ),
    ReportDefinition(
        "emergencies",
        "Emergencies",
        "Each break-glass: who, why, who authorized it, what was done, and its review.",
        columns_of(BreakGlassReportRow),
    ),
    ReportDefinition(
        "outside-and-drift",
        "Outside changes and drift",
        "Each sign of a change that no run accounts for, and each stack that was not checked for drift.",
        columns_of(OutsideReportRow),
    ),
    ReportDefinition(
        "administration",
        "Administration",
        "The rules, users and tokens at the period's start, each change to them, and exports and redactions.",
        columns_of(AdministrationRow),
    ),
    ReportDefinition(
        "sample",
        "Sample",
        "The changes that the seed chose from the population, in the order drawn.",
        (*columns_of(PopulationRow), *columns_of(SampleRank)),
    ),
)
REPORTS: Mapping[str, ReportDefinition] = {report.name: report for report in _ALL}
