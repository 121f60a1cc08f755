"""Additional sign-up fields. allauth imports this module while its apps are loading."""

from typing import Any

from django import forms
from django.http import HttpRequest


class SignupForm(forms.Form):
    name = forms.CharField(max_length=200, help_text="As it should appear on your studies.")
    institution = forms.CharField(max_length=200, required=False, help_text="Optional.")
    field_order = ["name", "institution"]

    def signup(self, request: HttpRequest, user: Any) -> None:
        user.name, user.institution = self.cleaned_data["name"], self.cleaned_data["institution"]
        user.save()
