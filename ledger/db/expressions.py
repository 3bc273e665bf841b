"""SQL expressions that the ORM lacks, or that steer PostgreSQL's planner."""

import operator
from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta
from functools import reduce
from typing import Any
from uuid import UUID

from django.contrib.postgres.expressions import ArraySubquery
from django.db.models import BooleanField, F, Func, Q, QuerySet, Subquery, Value
from django.db.models.expressions import Combinable, RawSQL
from django.db.models.functions import Greatest, Now
from django.db.models.lookups import IsNull

from infraledger.engine.index_keys import Target
from ledger.db.columns import array_literal
from ledger.log.models import LogHead

# A correction by NTP, or the difference between a primary and its replica, is less than this.
CLOCK_TOLERANCE = timedelta(minutes=5)


def ledger_now() -> Greatest:
    """The later of the clock and the last entry's time, so that setting the clock back revives nothing that expired."""
    return Greatest(Now(), Subquery(LogHead.objects.values("received_at")))


def is_due(column: str, max_delay: timedelta) -> Q:
    """For a time that is never set more than `max_delay` ahead.

    One further ahead was set by a wrong clock, so is due.
    """
    return Q(**{f"{column}__lte": Now()}) | Q(**{f"{column}__gt": Now() + max_delay + CLOCK_TOLERANCE})


def exists_per_row(rows: QuerySet[Any]) -> Q:
    """Like EXISTS, but always run for each row. PostgreSQL may turn an EXISTS into a join that reads every match."""
    return Q(IsNull(Subquery(rows.values_list(Value(1))[:1]), False))


def in_subquery(column: str, values: QuerySet[Any, Any]) -> Q:
    """Like IN, but PostgreSQL cannot turn it into a join: it fetches the values first, and then looks them up."""
    return _is_any(column, ArraySubquery(values))


def in_array(column: str, values: Iterable[int | UUID | str]) -> Q:
    """Like IN, with one array parameter. A text must be a UUID. Django is slow to build an IN of hundreds."""
    return _is_any(column, RawSQL("%s", [array_literal(values)]))


def in_targets(targets: Iterable[Target]) -> Q:
    """Sends each environment's stacks as one array parameter."""
    stacks = defaultdict(list)
    for stack, environment in sorted(targets):
        stacks[environment].append(stack)
    conditions = [Q(_is_any("stack", RawSQL("%s", [names])), environment=name) for name, names in stacks.items()]
    return reduce(operator.or_, conditions) if conditions else Q(Value(False))


def _is_any(column: str, array: Combinable) -> Q:
    sides = (F(column), Func(array, function="ANY"))
    return Q(Func(*sides, template="%(expressions)s", arg_joiner=" = ", output_field=BooleanField()))
