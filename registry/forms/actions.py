"""Forms for actions with one or two parameters."""

from django import forms

from registry.core.cohorts.cell_size import DEFAULT_MIN_CELL_SIZE, MAX_MIN_CELL_SIZE
from registry.forms.fields import FilesField, MultilineTextField


class ReasonForm(forms.Form):
    reason = MultilineTextField(help_text="It becomes part of the study's record, for all who can read the study.")


class LockForm(forms.Form):
    digest = forms.CharField(widget=forms.HiddenInput)
    embargo_until = forms.DateField(
        required=False,
        widget=forms.DateInput(attrs={"type": "date"}),
        help_text="Optional, and at most two years away. Until then the public sees only the study's id, state and "
        "times. You can end it early, but never extend it.",
    )


class AmendForm(ReasonForm):
    digest = forms.CharField(widget=forms.HiddenInput)


class DoiForm(forms.Form):
    doi = forms.CharField(label="DOI", help_text="For example 10.1234/abc, or its URL.")


class MinimumForm(forms.Form):
    minimum = forms.IntegerField(
        label="Minimum group size",
        min_value=1,
        max_value=MAX_MIN_CELL_SIZE,
        initial=DEFAULT_MIN_CELL_SIZE,
        help_text="Results on fewer patients are suppressed, as are values from which they could be derived.",
    )


class DepositForm(MinimumForm):
    files = FilesField(help_text="The sample table, any matrix, and cohort.yaml if you have one. Up to 2 GB each.")  # type: ignore[assignment]
    field_order = ["files"]


class DestroyForm(forms.Form):
    understood = forms.BooleanField(label="I understand that the data cannot be recovered")


class NameForm(forms.Form):
    name = forms.CharField(max_length=100)


class EmailForm(forms.Form):
    email = forms.EmailField(label="Email address", max_length=254)
