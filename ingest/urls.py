"""Under /api/v1."""

from django.urls import path

from ingest import approvals, expected_targets, gate, runs

urlpatterns = [
    path("runs", runs.RunsView.as_view(), name="api-runs"),
    path("runs/batch", runs.RunBatchView.as_view(), name="api-batch"),
    path("imports", runs.ImportsView.as_view(), name="api-imports"),
    path("attachments", runs.AttachmentsView.as_view(), name="api-attachments"),
    path("approvals", approvals.ApprovalsView.as_view(), name="api-approvals"),
    path("approvals/batch", approvals.ApprovalBatchView.as_view(), name="api-approvals-batch"),
    path("gate", gate.GateView.as_view(), name="api-gate"),
    path("expected-targets", expected_targets.ExpectedTargetsView.as_view(), name="api-expected-targets"),
    path("history", runs.HistoryBoundsView.as_view(), name="api-history"),
    path("look-ups", runs.SharedLookupView.as_view(), name="api-look-ups"),
]
