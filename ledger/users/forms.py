"""The forms for signing in, and for users, passwords, aliases and tokens."""

from datetime import datetime
from typing import Any

from django import forms
from django.contrib.auth.forms import AuthenticationForm
from django.http import QueryDict
from django.utils import timezone

from ledger.accounts.errors import InvalidRequestError
from ledger.accounts.models import Role, User
from ledger.accounts.principals import Principal
from ledger.accounts.tokens import parse_expiry
from ledger.single_sign_on.actions import link_identity
from ledger.stacks.known_names import KnownNames
from ledger.users.actions import change_aliases, set_active, set_password, set_role
from ledger.users.queries import Aliases

_ROLES = {
    Role.VIEWER: "Viewer: reads the history",
    Role.AUDITOR: "Auditor: also exports, and reads the raw log",
    Role.OPERATOR: "Operator: a viewer who also records, approves and waives",
    Role.ADMIN: "Admin: everything, with users and tokens",
}


def _password_field(label: str, autocomplete: str, help_text: str = "") -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": autocomplete})
    return forms.CharField(label=label, strip=False, widget=widget, help_text=help_text)


class SignInForm(AuthenticationForm):
    error_messages = {**AuthenticationForm.error_messages, "invalid_login": "That name and password do not match."}


class NewPasswordForm(forms.Form):
    password = _password_field("New password", "new-password", "At least 8 characters, and not a common one.")
    again = _password_field("Repeat it", "new-password")

    def clean_again(self) -> Any:
        if self.cleaned_data["again"] != self.data.get("password", ""):
            raise forms.ValidationError("The two passwords differ.")
        return self.cleaned_data["again"]


class OwnPasswordForm(NewPasswordForm):
    current = _password_field("Current password", "current-password")
    field_order = ["current"]


class FirstAdminForm(NewPasswordForm):
    name = forms.CharField(widget=forms.TextInput({"autocomplete": "username", "autofocus": True}))
    field_order = ["name"]


class ChangeUserForm(forms.Form):
    """A form on a user's page."""

    def save(self, by: Principal, person: User) -> str:
        """Makes the change, and returns the message that says so."""
        raise NotImplementedError


class SetPasswordForm(NewPasswordForm, ChangeUserForm):
    def save(self, by: Principal, person: User) -> str:
        set_password(by, person, self.cleaned_data["password"])
        return f"{person.username} has a new password, and is signed out everywhere."


class RoleForm(ChangeUserForm):
    role = forms.ChoiceField(choices=list(_ROLES.items()))

    def save(self, by: Principal, person: User) -> str:
        set_role(by, person, self.cleaned_data["role"])
        return f"{person.username} now has the role {person.role}."


class UserForm(NewPasswordForm):
    role = forms.ChoiceField(choices=list(_ROLES.items()))
    name = forms.CharField(widget=forms.TextInput({"autocomplete": "off"}))
    field_order = ["name", "role"]

    def allow_no_password(self) -> None:
        self.fields["password"].required = self.fields["again"].required = False
        self.fields["password"].help_text += " Leave it empty for somebody whom you will link to the provider."


class TokenForm(forms.Form):
    name = forms.CharField(help_text="Entries name the token that sent them.")
    environment = forms.CharField(
        label="Environments", initial="*", help_text="Names or globs, such as prod,staging or dev-*."
    )
    stack = forms.CharField(label="Stacks", initial="*", help_text="Names or globs, such as network,dns or team-a/*.")
    expires = forms.CharField(required=False, help_text="Such as 90d or 2030-01-31. Leave it empty for never.")

    def __init__(self, known: KnownNames, data: QueryDict | None = None) -> None:
        super().__init__(data)
        self.known = known

    def clean(self) -> dict[str, Any]:
        for column in ("environment", "stack"):
            if why := self.known.why_not_a_list(column, self.cleaned_data.get(column, "")):
                self.add_error(column, why)
        return self.cleaned_data

    def clean_expires(self) -> datetime | None:
        try:
            return parse_expiry(self.cleaned_data["expires"] or "never", timezone.now())
        except InvalidRequestError as error:
            raise forms.ValidationError(str(error)) from None


class IdentityLinkForm(ChangeUserForm):
    subject = forms.CharField(help_text="The provider's “sub” for them. It is shown to them if they are refused.")

    def save(self, by: Principal, person: User) -> str:
        link_identity(by, person, self.cleaned_data["subject"])
        return f"{person.username} can now sign in through the provider."


class AliasesForm(ChangeUserForm):
    emails = forms.CharField(
        label="Add email addresses", required=False, help_text="As in their git commits. Separate several with spaces."
    )
    logins = forms.CharField(
        label="Add GitHub or GitLab logins", required=False, help_text="Such as asmith, or an id such as github:1234."
    )

    def save(self, by: Principal, person: User) -> str:
        added = Aliases(*(tuple(self.cleaned_data[field].replace(",", " ").split()) for field in Aliases._fields))
        removed = [self.data["remove"]] if "remove" in self.data else []  # the value of the button that was pressed
        change_aliases(by, person, add=added, remove=removed)
        return f"The aliases of {person.username} are saved. They apply to runs from now on."


class ActiveForm(ChangeUserForm):
    active = forms.BooleanField(required=False, widget=forms.HiddenInput)

    def save(self, by: Principal, person: User) -> str:
        set_active(by, person, self.cleaned_data["active"])
        return f"{person.username} is {'active' if person.is_active else 'deactivated'}."


USER_FORMS: dict[str, type[ChangeUserForm]] = {
    "role": RoleForm,
    "active": ActiveForm,
    "password": SetPasswordForm,
    "aliases": AliasesForm,
    "link": IdentityLinkForm,
}
