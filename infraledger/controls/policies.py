"""The controls on policy results."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta

from infraledger.engine.cases import RunCase
from infraledger.engine.evidence import Evidence, WithOrigin, engines_that_ran
from infraledger.engine.index_keys import HasTarget, Target
from infraledger.engine.message_formatting import format_utc, join_names
from infraledger.engine.waivers import EffectiveWaiver, has_shared_name
from infraledger.records.entries import EntrySource
from infraledger.records.ids import content_id
from infraledger.records.json_documents import canonical_json
from infraledger.records.run_review import PolicyOutcome, PolicyResult, Waiver
from infraledger.records.times import format_duration
from infraledger.records.verdicts import Control, Finding

_SUGGESTED_WAIVER_LIFE = timedelta(days=7)


def policy_failed(apply: RunCase) -> Iterator[Finding]:
    """One finding for each policy, and one more for each waiver that applies to some of its failures."""
    groups: defaultdict[tuple[str, str], list[PolicyResult]] = defaultdict(list)
    waivers: dict[str, EffectiveWaiver | None] = {}
    for result in (sourced.value for sourced in apply.evidence.policy_results if sourced.value.failed):
        waiver = waiver_for(result, apply)
        waivers[waiver.id if waiver else ""] = waiver
        groups[_what_failed(result), waiver.id if waiver else ""].append(result)
    for (what, waiver_id), results in sorted(groups.items()):
        waiver, first = waivers[waiver_id], results[0]
        message = f"{what}{_describe_resources(results)}.{_waiver_standing(waiver)}"
        about = canonical_json([first.engine, first.policy, str(first.outcome), waiver_id])
        is_waived = waiver is not None and not waiver.void
        advice = "" if is_waived else _remedy(results, apply)
        yield Finding.advised(Control.POLICY_FAILED, message, advice, excepted=is_waived, about=about)


def policy_missing(apply: RunCase) -> Iterator[Finding]:
    ran = engines_that_ran(apply.evidence.policy_results)
    for engine in dict.fromkeys(apply.requirements.policy_engines):
        if engine not in ran:
            fact = f"The rules ask for {engine}, and it evaluated nothing."
            advice = "Run it on the plan, and attach its report."
            yield Finding.advised(Control.POLICY_MISSING, fact, advice, about=engine)


def waiver_for(result: PolicyResult, apply: RunCase) -> EffectiveWaiver | None:
    """The waiver that covers the failure, else the last void one that was meant to."""
    about = sorted(
        (waiver for waiver in apply.waivers if waiver.applies_to(result)),
        key=lambda waiver: (waiver.granted_at, waiver.id),
    )
    return next((waiver for waiver in about if not waiver.void), about[-1] if about else None)


def used_waivers(apply: RunCase) -> list[EffectiveWaiver]:
    found = (waiver_for(sourced.value, apply) for sourced in apply.evidence.policy_results if sourced.value.failed)
    return list({waiver.id: waiver for waiver in found if waiver and not waiver.void}.values())


def suppressions(evidence: Evidence) -> list[EffectiveWaiver]:
    """Policies that the code itself says to skip, as the register of waivers lists them. They cover no failure."""
    skips = (
        sourced
        for sourced in evidence.policy_results
        if sourced.value.outcome is PolicyOutcome.SKIP and sourced.value.count
    )
    return [_suppression(skip, evidence.merged_record) for skip in skips]


def _suppression(skip: WithOrigin[PolicyResult], target: HasTarget) -> EffectiveWaiver:
    result, origin = skip.value, skip.origin
    policy = result.policy or f"unnamed ({result.engine or 'unknown engine'})"
    waiver = Waiver(policy, result.resource or "*", result.message or "")
    where = {"environment": target.environment, "stack": target.stack}
    identity = content_id(
        "suppression", {"policy": policy, "resource": waiver.resource, "reason": waiver.reason, **where}
    )
    return EffectiveWaiver(identity, waiver, Target.of(target), origin.at, str(EntrySource.CLAIMED), origin.entry)


def _what_failed(result: PolicyResult) -> str:
    name = f"Policy “{result.policy}”" if result.policy else "A policy"
    engine = f" ({result.engine})" if result.engine else ""
    return f"{name}{engine} {'could not be evaluated' if result.outcome is PolicyOutcome.ERROR else 'failed'}"


def _describe_resources(results: Sequence[PolicyResult]) -> str:
    resources = sorted({result.resource for result in results if result.resource})
    messages = sorted({f"“{result.message}”" for result in results if result.message})
    where = f" on {join_names(resources)}" if resources else ""
    return f"{where}: {join_names(messages, limit=2)}" if messages else where


def _remedy(results: Sequence[PolicyResult], apply: RunCase) -> str:
    """Ends with the command, so that it can be copied to the end of the line. It waives one failure, and no more."""
    first = min(results, key=lambda result: (result.resource or "", result.message or ""))
    if not first.policy or first.policy.startswith("-"):
        return "Fix the change, or get a waiver before applying it."
    record, longest = apply.evidence.merged_record, apply.requirements.max_waiver or _SUGGESTED_WAIVER_LIFE
    message = first.message if has_shared_name(first) else None
    options = {
        "--env": record.environment,
        "--stack": record.stack,
        "--resource": first.resource,
        # A redaction would not find an escaped copy. Without it, `waive` takes the only message or lists them all.
        "--message": message if message and message.isprintable() and not {"*", "'"} & set(message) else None,
        "--expires": format_duration(min(longest, _SUGGESTED_WAIVER_LIFE)),
        "--reason": "WHY",
    }
    flags = (f"{name}{'=' if value[0] == '-' else ' '}{shlex.quote(value)}" for name, value in options.items() if value)
    failures = {(result.resource, result.message if has_shared_name(result) else None) for result in results}
    which = "each failure, as in" if len(failures) > 1 else "it"
    return (
        f"Fix the change, or get a waiver for {which}: infraledger waive {shlex.quote(first.policy)} {' '.join(flags)}"
    )


def _waiver_standing(known: EffectiveWaiver | None) -> str:
    if known is None:
        return ""
    if known.void or known.ends_at is None:
        return f" Its waiver does not count, because {known.void}."
    return f" {known.waiver.granted_by} waived it until {format_utc(known.ends_at)}: “{known.waiver.reason}”."
