"""What to show on a pull request."""

from dataclasses import replace

from django.urls import path
from django.utils import timezone
from drf_spectacular.utils import OpenApiResponse, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from infraledger.records.errors import quoted
from infraledger.records.fields import schema_reference
from infraledger.records.parser import dump
from infraledger.records.pull_request_comments import CommentRequest, CommentResponse
from infraledger.reports.pull_request_comment import render_comment
from ledger.accounts.errors import ForbiddenError
from ledger.accounts.permissions import Permission
from ledger.api.authentication import caller
from ledger.api.schema import response_schemas
from ledger.api.views import ApiView, absolute_url, body_record
from ledger.forges.lookup_queue import QueuedLookup, enqueue_lookups
from ledger.pull_requests.comment_job import commenting_sender
from ledger.pull_requests.comment_queue import CommentUpdate, enqueue_updates
from ledger.pull_requests.queries import check_pull_request


class CommentView(ApiView):
    permissions = {"POST": Permission.RECORD}

    @extend_schema(
        operation_id="ask_pull_request_comment",
        summary="A pull request's comment and commit status",
        description="Nothing is logged. Targets outside the token's scope count towards the state, and are not named.",
        request={"application/json": schema_reference(CommentRequest)},
        responses=response_schemas(
            {200: OpenApiResponse(schema_reference(CommentResponse), "As of now.")}, 400, 401, 403, 413
        ),
    )
    def post(self, request: Request) -> Response:
        reader, asked = caller(request), body_record(request, CommentRequest).record
        proven = reader.context.proven and reader.context.proven.repository
        # One repository is often reached under several hosts.
        if proven and proven.lower().partition("/")[2] != asked.repository.partition("/")[2]:
            raise ForbiddenError(f"This job is of {quoted(proven)}, and may not ask about another repository.")
        check = check_pull_request(reader, asked, timezone.now())
        response = render_comment(check, reader.reaches, absolute_url(request, "/"))
        if commenting_sender(asked.repository):  # the job may have been started by a review whose webhook was missed
            enqueue_lookups([QueuedLookup("gate", asked.repository, (asked.pull_request,))])
            enqueue_updates([CommentUpdate(asked.repository, asked.pull_request)])
            response = replace(response, is_kept_by_server=True)
        return Response(dump(response))


urlpatterns = [path("pull-request-comments", CommentView.as_view(), name="api-pull-request-comments")]
