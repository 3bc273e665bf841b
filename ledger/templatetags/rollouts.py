"""Looks up what is merged and not applied on a target."""

from django import template

from infraledger.engine.index_keys import HasTarget, Target
from ledger.rollouts.unapplied import UnappliedChange, UnappliedChanges

register = template.Library()


@register.filter
def unapplied_on(unapplied: UnappliedChanges, target: HasTarget) -> list[UnappliedChange]:
    """The longest wait first."""
    return unapplied.by_target.get(Target.of(target), [])
