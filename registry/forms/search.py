"""Search forms for the list pages."""

from django import forms

from registry.core.studies.lifecycle import StudyState
from registry.models.fields import build_choices


class SearchForm(forms.Form):
    q = forms.CharField(label="Search", required=False, max_length=300, widget=forms.SearchInput)

    def get_valid_terms(self) -> dict[str, str]:
        """Return the cleaned values of the valid fields. Errors in the others are rendered with the form."""
        self.is_valid()
        return self.cleaned_data


class StudySearchForm(SearchForm):
    state = forms.ChoiceField(choices=[("", "Any"), *build_choices(StudyState)], required=False)
    cohort = forms.CharField(required=False, max_length=20, widget=forms.HiddenInput)
