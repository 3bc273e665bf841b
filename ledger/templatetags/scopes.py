"""Shows what a scope of globs matches, wherever a page lists one."""

from django import template
from django.template.context import RequestContext

from ledger.stacks.known_names import KnownNames
from ledger.web.rendering import current_principal

register = template.Library()


@register.inclusion_tag("parts/scope_matches.html", takes_context=True)
def scope_matches(context: RequestContext, environments: str, stacks: str) -> dict[str, object]:
    """Reads the names once for the whole page."""
    if (environments or "*", stacks) == ("*", "*"):
        return {}
    known = vars(context.request).setdefault("known_names", KnownNames(current_principal(context.request)))
    return {
        "matches": known.describe_scope(environments, stacks),
        "warnings": list(known.scope_warnings(environments, stacks)),
    }
