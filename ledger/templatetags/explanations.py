"""Plain words for the identifiers that pages would otherwise show, and the steps that follow a first run."""

from django import template
from django.template.context import RequestContext

from infraledger.audit.glossary import SOURCE_LABELS, SOURCE_MEANINGS, VERDICT_MEANINGS
from infraledger.engine.index_keys import Target
from infraledger.engine.rulebook import build_rulebook, latest_rules
from infraledger.records.entries import EntrySource
from ledger.projections.entry_store import DatabaseEntryStore

register = template.Library()

# The values of `action_reason` in Terraform's and OpenTofu's plans.
_CHANGE_REASONS = {
    "replace_because_cannot_update": "it cannot be updated in place",
    "replace_because_tainted": "it is tainted: marked as damaged or incomplete",
    "replace_by_request": "its replacement was requested with -replace",
    "replace_by_triggers": "something in its replace_triggered_by changed",
    "delete_because_no_resource_config": "it is no longer in the code",
    "delete_because_no_module": "its module is no longer in the code",
    "delete_because_wrong_repetition": "count or for_each was added, removed or swapped",
    "delete_because_count_index": "count no longer includes its index",
    "delete_because_each_key": "for_each no longer includes its key",
    "delete_because_no_move_target": "it was moved to an address that is not in the code",
    "read_because_config_unknown": "its arguments are not known until the apply",
    "read_because_dependency_pending": "it depends on something that has changes pending",
    "read_because_check_nested": "a check block reads it",
}


@register.filter
def change_reason(reason: str) -> str:
    """Any other reason is shown as it was recorded."""
    return f"because {_CHANGE_REASONS[reason]}" if reason in _CHANGE_REASONS else reason


@register.filter
def source_label(source: EntrySource) -> str:
    return SOURCE_LABELS.get(source, source)


@register.filter
def source_meaning(source: EntrySource) -> str:
    return SOURCE_MEANINGS.get(source, "")


@register.inclusion_tag("parts/key_to_words.html")
def source_key() -> dict[str, object]:
    meanings = [(SOURCE_LABELS[source], meaning) for source, meaning in SOURCE_MEANINGS.items()]
    return {"heading": "How the ledger knows each fact", "meanings": meanings}


@register.inclusion_tag("parts/key_to_words.html")
def verdict_key() -> dict[str, object]:
    return {"heading": "What the verdicts mean", "meanings": VERDICT_MEANINGS.items()}


@register.inclusion_tag("runs/next_steps.html", takes_context=True)
def next_steps(context: RequestContext, stack: str, environment: str) -> dict[str, object]:
    """Goes by today's rules, so that an old run gives no advice that has been followed."""
    rules = latest_rules(DatabaseEntryStore())
    return {
        "environment": environment,
        "has_rules": rules is not None,
        "is_named_now": build_rulebook(rules, Target(stack, environment)).names_environment,
        "may_administer": context["may_administer"],
    }
