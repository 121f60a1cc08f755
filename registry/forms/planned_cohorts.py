"""The forms that register a planned cohort, and that upload its data."""

from django import forms

from registry.core.base.errors import InputError, Problem
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.loader import load_spec
from registry.forms.actions import MinimumForm
from registry.forms.fields import FilesField, MultilineTextField
from registry.forms.uploads import FlatUpload

EXAMPLE_COHORT = """name: Adjuvant trial, specimens not yet assayed
design: randomised-trial
planned:
  patients: 1200
  usable: 0.85
  event_rate: {relapse: 0.22}
  follow_up: {median: 6 years}
covariates: {age: number, grade: category}
endpoints:
  relapse: {time: rfs_days, unit: days, status: rfs, event: [1], censored: [0]}"""


class PlannedCohortForm(MinimumForm):
    text = MultilineTextField(
        label="cohort.yaml",
        required=False,
        strip=False,
        widget=forms.Textarea(attrs={"rows": 12, "class": "code", "spellcheck": "false"}),
        help_text="With planned in place of samples, as in the example below.",
    )
    file = forms.FileField(label="Or upload cohort.yaml", required=False, allow_empty_file=True)
    field_order = ["text", "file"]

    def load_cohort_spec(self) -> CohortSpec:
        text, file = self.cleaned_data["text"], self.cleaned_data["file"]
        if bool(text.strip()) == bool(file):
            raise InputError(Problem("no-cohort", "Write cohort.yaml or upload it, but not both.", key="text"))
        upload = FlatUpload([("cohort.yaml", file.read() if file else text.encode())])
        return load_spec(CohortSpec, upload.find_spec_file("cohort.yaml"))


class FulfilmentForm(forms.Form):
    files = FilesField(help_text="The sample table, any matrix, and cohort.yaml if you have one. Up to 2 GB each.")  # type: ignore[assignment]
