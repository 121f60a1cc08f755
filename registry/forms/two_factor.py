"""The form that deactivates an authenticator app."""

from typing import Any

from allauth.mfa.totp.forms import DeactivateTOTPForm
from django import forms


class DeactivateAuthenticatorForm(DeactivateTOTPForm):
    """allauth's form, which here applies only to the authenticator that its page showed."""

    authenticator_id = forms.IntegerField(widget=forms.HiddenInput, required=False)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # allauth binds this form to empty data on GET, so an `initial` value would not be rendered.
        kwargs["data"] = kwargs.get("data") or {"authenticator_id": kwargs["authenticator"].pk}
        super().__init__(*args, **kwargs)

    def clean(self) -> dict[str, Any] | None:
        if self.cleaned_data.get("authenticator_id") not in (None, self.authenticator.pk):
            raise forms.ValidationError(
                "Your authenticator app was replaced after this page was opened, so it was not deactivated. "
                "To deactivate the new one, open this page again."
            )
        return super().clean()
