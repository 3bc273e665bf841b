"""One module bump on its way through a dozen stacks that are nearly alike."""

from datetime import timedelta

from infraledger.records.runs import Status
from infraledger_server.demo.company import DemoChange, DemoStack, propose, recreate, update
from infraledger_server.demo.rollout import DemoRollout
from infraledger_server.demo.timeline import DemoTimeline

_COUNTRIES = ("at", "be", "ch", "de", "dk", "es", "fi", "fr", "it", "nl", "pl", "se")
_STACKS = [DemoStack(f"shops/{country}", "product") for country in _COUNTRIES]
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

    matrix("prod", apply=False)
    rollout.review(comment="Only the Swiss certificate is replaced, and it is made before the old one goes")
    rollout.merge()
    for environment in ("dev", "staging", "prod"):
        matrix(environment, apply=True)


SCENARIOS = (module_bump,)
