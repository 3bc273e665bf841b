"""One module bump on its way through a dozen stacks that are nearly alike."""

from datetime import timedelta

from infraledger.records.expected_targets import ExpectedTarget, ExpectedTargets
from infraledger.records.runs import Status
from infraledger_server.demo.company import (
    CODE_REVIEW,
    ENVIRONMENTS,
    REPOSITORY,
    DemoChange,
    DemoStack,
    propose,
    recreate,
    update,
)
from infraledger_server.demo.rollout import DemoRollout
from infraledger_server.demo.timeline import DemoTimeline

_COUNTRIES = ("at", "be", "ch", "de", "dk", "es", "fi", "fr", "it", "nl", "pl", "se")
_STACKS = [DemoStack(f"shops/{country}", "product") for country in _COUNTRIES]
# The Portuguese shop's folder is in the code, and no pipeline was ever given its credentials.
_TARGETS = tuple(
    ExpectedTarget(name, environment, f"live/{environment}/{name}")
    for name, environment in [
        *((stack.name, place) for stack in _STACKS for place in ENVIRONMENTS),
        ("shops/pt", "prod"),
    ]
)
_DESCRIPTION = """\
Version 3.2 drops TLS 1.0 and 1.1 from the load balancers and the CDN, before the card network's deadline.

About 0.2% of sessions still use them, nearly all from one crawler."""
_FAILS_IN_PROD = "shops/fr"
_ERROR = "Error: updating CloudFront Distribution: PreconditionFailed: the resource was changed by another request"


def _proposal(stack: DemoStack) -> DemoChange:
    changes = [
        update("module.shop.aws_lb_listener.https", "ssl_policy"),
        update("module.shop.aws_cloudfront_distribution.this", "viewer_certificate"),
    ]
    if stack.name == "shops/ch":
        changes.append(recreate("module.shop.aws_acm_certificate.this", "key_algorithm"))
    return propose(stack, "Bump the shop module to 3.2", "The card network asks for TLS 1.2 or later", *changes)


def module_bump(timeline: DemoTimeline) -> None:
    """An apply fails in prod, which stops the pipeline, and nobody has come back to the rest."""
    rollout = DemoRollout(timeline, _proposal(_STACKS[0]), timeline.workday(2, "09:05"))

    def matrix(environment: str, *, apply: bool) -> None:
        start, has_failed = rollout.clock, False
        for position, stack in enumerate(_STACKS):
            rollout.move_to(_proposal(stack), start + timedelta(seconds=20 * position))
            plan = rollout.plan(environment)
            if apply and (stack.name, environment) == (_FAILS_IN_PROD, "prod"):
                rollout.stop(plan, Status.FAILED, done=1, error=_ERROR)
                has_failed = True
            elif apply and not has_failed:
                rollout.apply(plan)
        rollout.wait(20, 30)

    rollout.description = _DESCRIPTION
    timeline.send(ExpectedTargets(REPOSITORY, _TARGETS), rollout.clock, by=CODE_REVIEW)
    rollout.expect(tuple(target for target in _TARGETS[:-1] if target.environment == "prod"))
    matrix("prod", apply=False)
    rollout.review(comment="Only the Swiss certificate is replaced, and it is made before the old one goes")
    rollout.merge()
    rollout.expect(_TARGETS[:-1])
    for environment in ("dev", "staging", "prod"):
        matrix(environment, apply=True)


SCENARIOS = (module_bump,)
