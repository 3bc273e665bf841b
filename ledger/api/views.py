"""The base of every API view, and reading a request's parameters and body within the limits."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from django.conf import settings
from drf_spectacular.utils import extend_schema
from rest_framework.exceptions import NotFound
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from infraledger.records import limits
from infraledger.records.errors import InvalidValueError, RecordError
from infraledger.records.field_types import WHOLE_NUMBER
from infraledger.records.json_documents import GZIP_MAGIC, check_json_size, decode_text, gunzip, read_json
from infraledger.records.parser import Parsed, R, check_list_limits, parse
from ledger.accounts.errors import InvalidRequestError
from ledger.accounts.permissions import Permission
from ledger.projections.cursor import await_projections, require_projections
from ledger.projections.upgrade_progress import upgrade_notice

# Writes with these permissions, which are all that a pipeline makes, do not wait for the projections.
_DECIDED_FROM_THE_LOG = (Permission.PUBLIC, Permission.KNOWN, Permission.RECORD, Permission.APPROVE)


class _IgnoreAcceptHeader(DefaultContentNegotiation):
    """Each route has one format, whatever the Accept header says."""

    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        renderer = next(iter(renderers))
        return renderer, renderer.media_type


class ApiView(APIView):
    permissions: ClassVar[Mapping[str, Permission]] = {}
    content_negotiation_class = _IgnoreAcceptHeader
    _upgrade_notice: str | None = None

    @property
    def allowed_methods(self) -> list[str]:
        return list(self.permissions)

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        if request.method in ("GET", "HEAD"):
            if self.permissions["GET"] is Permission.READ:
                self._upgrade_notice = upgrade_notice(require_projections())
        elif self.permissions[str(request.method)] not in _DECIDED_FROM_THE_LOG:
            await_projections()  # a break-glass is not turned away because they are behind

    def finalize_response(self, request: Request, response: Response, *args: Any, **kwargs: Any) -> Response:
        if self._upgrade_notice and isinstance(document := getattr(response, "data", None), dict):
            document["warnings"] = [*document.get("warnings", ()), self._upgrade_notice]
        return super().finalize_response(request, response, *args, **kwargs)

    def perform_authentication(self, request: Request) -> None:
        """Deferred to the permission check, so that a public route ignores a stale token and needs no database."""


@extend_schema(exclude=True)
class NoSuchRoute(ApiView):
    permissions = dict.fromkeys(("GET", "POST", "PUT", "PATCH", "DELETE"), Permission.KNOWN)

    def get(self, request: Request) -> Response:
        hint = "Leave out the last slash." if request.path.endswith("/") else "/api/docs lists the routes."
        raise NotFound(f"There is no such route. {hint}")

    post = put = patch = delete = get


def absolute_url(request: Request, path: str) -> str:
    public: str = settings.INFRALEDGER_PUBLIC_URL
    return public.rstrip("/") + path if public else request.build_absolute_uri(path)


def int_parameter(request: Request, name: str, default: int | None = None, *, minimum: int = 0) -> int:
    """A whole number from the query string."""
    text = request.query_params.get(name, "").strip()
    if not text:
        if default is None:
            raise InvalidRequestError(f"“{name}” is required.")
        return default
    try:
        value = WHOLE_NUMBER.read(text)
    except InvalidValueError as error:
        raise InvalidRequestError(f"{name}: {error}") from None
    if value < minimum:
        raise InvalidRequestError(f"“{name}” must be at least {minimum}.")
    return value


def body_bytes(request: Request) -> bytes:
    data = raw_body(request)
    return gunzip(data, limit=limits.REQUEST_BYTES) if data.startswith(GZIP_MAGIC) else data


def body_text(request: Request) -> str:
    return check_json_size(decode_text(body_bytes(request)))


def body_record(request: Request, kind: type[R], **implied: str) -> Parsed[R]:
    return record_in(body_bytes(request), kind, **implied)


def record_in(body: bytes, kind: type[R], **implied: str) -> Parsed[R]:
    """`implied` gives defaults for fields that the caller may leave out. An empty body is an empty record."""
    check_list_limits(kind, text := check_json_size(decode_text(body)))
    document = read_json(text) if text and not text.isspace() else {}
    del text  # with one emoji in it, it takes four bytes for every character
    if isinstance(document, dict):
        document |= {name: value for name, value in implied.items() if document.get(name) in (None, "")}
    return parse(kind, document)


def raw_body(request: Request) -> bytes:
    chunked = not request.META.get("CONTENT_LENGTH") and request.META.get("wsgi.input_terminated")
    stream = request.META["wsgi.input"] if chunked else request  # Django reads a chunked body as empty
    try:
        data: bytes = stream.read(limits.REQUEST_BYTES + 1)
        if len(data) <= limits.REQUEST_BYTES:
            return data
    except OSError:
        raise RecordError.for_document("The body broke off before its end.") from None
    raise RecordError.for_document(f"The body is larger than {limits.REQUEST_BYTES >> 20} MiB.", past_limit=True)
