"""Filters that describe an export."""

from django import template

from infraledger.records.exports import Export
from ledger.exports.queries import format_title, period_in_words, scope_in_words

register = template.Library()
register.filter(period_in_words)
register.filter(scope_in_words)


@register.filter
def export_title(export: Export) -> str:
    return "Audit export" if export.all_formats else format_title(export.format, export.report)
