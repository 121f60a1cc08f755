"""Forms for the operator's actions on accounts and orphaned cohorts."""

from typing import Any

from django import forms

from registry.forms.fields import MultilineTextField


class ResetSecondFactorForm(forms.Form):
    reason = MultilineTextField(help_text="Why, and how you checked the user's identity. Operators can read it.")


class HandOverForm(forms.Form):
    email = forms.EmailField(label="Successor's email address", max_length=254, help_text="A vetted custodian.")


class SuccessorForm(HandOverForm):
    leave_orphaned = forms.BooleanField(required=False, label="Revoke the role now, and name a successor later")

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.fields["email"].required = False
