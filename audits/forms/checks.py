"""The journal check's forms: one takes a file or pasted text, and the other the editor's decisions."""

import re
from collections.abc import Mapping
from typing import Any

from django import forms
from django.core import signing

from audits.core.manuscripts.submission import Declarations, Submission, read_submission
from registry.core.specs.loader import parse_spec

MAX_PASTED_LENGTH = 2**20
SUBMISSION_FIELD = "submission"

_SIGNING_SALT = "journal-check"
_DECISION_FIELD_PATTERN = re.compile(r"decision-([0-9]{1,6})")


class CheckForm(forms.Form):
    table = forms.FileField(
        label="Manuscript",
        required=False,
        help_text="DOCX, PDF, JATS XML or text, or a table of claims in CSV or Excel.",
    )
    pasted = forms.CharField(
        label="Or paste its text or a table",
        required=False,
        strip=False,
        max_length=MAX_PASTED_LENGTH,
        widget=forms.Textarea({"rows": 5}),
    )
    study = forms.CharField(
        label="Study id", required=False, max_length=300, help_text="Required if the manuscript does not give it."
    )
    link = forms.CharField(label="Review link", required=False, max_length=300, help_text="Required under embargo.")
    cites = forms.CharField(
        label="Other studies that the manuscript cites",
        required=False,
        max_length=10_000,
        help_text="Study ids in the text are found automatically.",
    )
    acknowledges = forms.CharField(
        label="Audit findings that the manuscript reports",
        required=False,
        max_length=2000,
        help_text="Rule names, such as duplicate-samples.",
    )
    post_hoc = forms.BooleanField(label="The manuscript says that the study was post hoc", required=False)

    def clean(self) -> None:
        data = self.cleaned_data
        if "table" not in self.errors and bool(data.get("table")) == bool(data.get("pasted", "").strip()):
            self.add_error("table", "Choose a file or paste the text, but not both.")

    def build_submission(self) -> Submission:
        data = self.cleaned_data
        declarations = {
            "study": data["study"] or None,
            "link": data["link"] or None,
            "cites": re.findall(r"[^\s,;]+", data["cites"]),
            "acknowledges": re.findall(r"[\w-]+", data["acknowledges"]),
            "post_hoc": data["post_hoc"],
        }
        file = data["table"]
        content, name = (file.read(), file.name) if file else (data["pasted"].encode(), "The pasted text")
        return read_submission(content, name, parse_spec(Declarations, declarations))


def sign_submission(submission: Submission) -> str:
    """Return `submission` as a token for a hidden field, since the registry stores nothing between two requests.

    The signature binds the statements to the file's digest, which the receipt attests.
    """
    return signing.dumps(submission.model_dump(mode="json", exclude_defaults=True), salt=_SIGNING_SALT, compress=True)


class DecisionsForm(forms.Form):
    """The editor's decisions. Each is in a field `decision-N`, where N is the statement's number."""

    submission = forms.CharField(widget=forms.HiddenInput)

    def clean_submission(self) -> Submission:
        try:
            return Submission.model_validate(signing.loads(self.cleaned_data[SUBMISSION_FIELD], salt=_SIGNING_SALT))
        except (signing.BadSignature, ValueError):
            raise forms.ValidationError("This page is out of date. Check the manuscript again.") from None

    def build_submission(self) -> Submission:
        return self.cleaned_data[SUBMISSION_FIELD]


def read_decisions(data: Mapping[str, Any]) -> dict[int, str]:
    """Return the decisions in the POST `data`, by statement number."""
    return {
        int(match[1]): data[name] for name in data if (match := _DECISION_FIELD_PATTERN.fullmatch(name)) and data[name]
    }
