"""Creating and revoking tokens. Both are entries; the secret is shown once and never stored."""

import uuid
from dataclasses import dataclass
from datetime import datetime

from django.db.models.functions import Now

from infraledger.records.administration import TokenChange, TokenEvent
from infraledger.records.ids import content_id
from ledger.accounts.errors import ForbiddenError, InvalidRequestError
from ledger.accounts.models import Token, User
from ledger.accounts.names import validate_name, validate_scope
from ledger.accounts.permissions import Permission
from ledger.accounts.principals import Principal
from ledger.accounts.tokens import derived_secret, hash_secret, random_secret
from ledger.append import Draft, append

_STARTER_ID = uuid.UUID(content_id("starter token"))


@dataclass(frozen=True)
class NewToken:
    token: Token
    secret: str


def create_token(
    by: Principal,
    name: str,
    user: User | None = None,
    environment: str = "*",
    stack: str = "*",
    expires: datetime | None = None,
) -> NewToken:
    """With no `user` it is a pipeline's token. Only the server's command can create one for another person."""
    if user is None or by.context.role is None:
        by.require(Permission.ADMINISTER)
    elif by.id != str(user.id):
        raise ForbiddenError("A person's token acts as that person, so only they can make it.")
    secret = random_secret()
    token = Token(
        name=validate_name(name, "token's name"),
        secret_hash=hash_secret(secret),
        user=user,
        environments=validate_scope(environment, "environment glob").lower(),
        stacks=validate_scope(stack, "stack glob"),
        expires_at=expires,
    )
    append([token_draft(by, token, TokenEvent.CREATED)], before_write=lambda: _save_for_an_active_user(token))
    return NewToken(token, secret)


def starter_token(by: Principal) -> NewToken | None:
    """The pipeline token that the empty history shows to admins: the same each time. None once it is revoked."""
    by.require(Permission.ADMINISTER)
    secret = derived_secret(_STARTER_ID)
    if not Token.objects.filter(id=_STARTER_ID).exists():
        token = Token(
            id=_STARTER_ID, name="first-pipeline", secret_hash=hash_secret(secret), environments="*", stacks="*"
        )
        draft = token_draft(by, token, TokenEvent.CREATED)
        append([draft], before_write=lambda: Token.objects.bulk_create([token], ignore_conflicts=True))
    live = Token.objects.filter(id=_STARTER_ID, secret_hash=hash_secret(secret), revoked_at=None).first()
    return NewToken(live, secret) if live else None


def revoke_token(by: Principal, token: Token) -> None:
    if by.id != str(token.user_id):
        by.require(Permission.ADMINISTER)

    def revoke() -> None:
        if not Token.objects.filter(id=token.id, revoked_at=None).update(revoked_at=Now()):
            raise InvalidRequestError(f"The token “{token.name}” is already revoked.")

    append([token_draft(by, token, TokenEvent.REVOKED)], before_write=revoke)


def token_draft(by: Principal, token: Token, event: TokenEvent) -> Draft:
    owner = token.user.username if token.user else None
    return Draft(
        by,
        TokenChange(event, token.name, token.environments, token.stacks, owner, token.expires_at),
        str(token.id),
        deduplicate=True,
    )


def _save_for_an_active_user(token: Token) -> None:
    if token.user and not User.objects.filter(id=token.user.id, is_active=True).exists():
        raise InvalidRequestError(f"{token.user.username} is deactivated, so a token of theirs would not work.")
    token.save()
