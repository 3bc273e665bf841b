"""Purging a run's values from its page, or from its plan's."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path
from django.views.decorators.http import require_POST

from ledger.accounts.permissions import Permission, requires
from ledger.values.actions import purge_values
from ledger.values.forms import PurgeForm
from ledger.web.forms import errors_shown_in, form_status, post_data
from ledger.web.rendering import current_principal, render_page


@requires(Permission.ADMINISTER)
@require_POST
def purge(request: HttpRequest, id: str) -> HttpResponse:
    form = PurgeForm(post_data(request))
    if form.is_valid():
        with errors_shown_in(form):
            purge_values(current_principal(request), id, form.record.reason)
            messages.success(request, "The values are purged.")
            plan = form.cleaned_data["plan"]
            return redirect("plan", plan) if plan else redirect("run", id)
    return render_page(request, "values/purge.html", {"run_id": id, "purge_form": form}, form_status(form))


urlpatterns = [
    path("runs/<str:id>/purge-values", purge, name="purge-values"),
]
