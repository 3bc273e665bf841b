"""The client as one file, so that a CI runner needs nothing but Python."""

from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.views.decorators.http import require_safe

from ledger.accounts.permissions import Permission, requires
from ledger.web.client_archive import zipapp


@requires(Permission.PUBLIC)
@require_safe
def download(request: HttpRequest) -> HttpResponse:
    headers = {"Content-Disposition": 'attachment; filename="infraledger.pyz"'}
    return HttpResponse(zipapp(), content_type="application/zip", headers=headers)


urlpatterns = [
    path("infraledger.pyz", download, name="client"),
]
