"""Forms that upload a signature or a study directory."""

import io
import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO

from django import forms

from registry.core.base.errors import InputError, Problem
from registry.core.base.files import UploadedFile
from registry.core.specs.loader import load_spec
from registry.core.specs.signature import Signature
from registry.core.studies.submissions import Submission, read_submission, replace_development_cohort
from registry.forms.choices import list_cohort_choices
from registry.forms.fields import FilesField, MultilineTextField, add_team_field
from registry.models import User

EXAMPLE_SIGNATURE = """name: Two-gene relapse score
purpose: prognostic
population: Node-negative breast cancer
steps:
  - {name: score, kind: linear, weights: {MKI67: 0.8, ESR1: -0.5}}
groups: {cuts: [0], labels: [low, high]}"""


class FlatUpload(Mapping[str, Callable[[], BinaryIO]]):
    """Uploaded files, looked up by path. Browsers send only base names, so an ambiguous base name raises InputError."""

    def __init__(self, files: Sequence[tuple[str, bytes]]) -> None:
        self._files = files
        self._paths: dict[str, str] = {}

    def __getitem__(self, path: str) -> Callable[[], BinaryIO]:
        name = posixpath.basename(path)
        contents = [data for file_name, data in self._files if file_name == name]
        if not contents:
            raise KeyError(path)
        if len(contents) > 1 or self._paths.setdefault(name, path) != path:
            message = f"Two files are named '{name}', and a browser does not send their directories."
            raise InputError(Problem("ambiguous-file", message, "Rename one, or use `prespec submit`.", path))
        return lambda: io.BytesIO(contents[0])

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self._files)

    def __len__(self) -> int:
        return len(self._files)

    def find_spec_file(self, default_name: str) -> UploadedFile:
        """Return the only YAML file, or the file called `default_name` if there is not exactly one."""
        yaml_names = [name for name in self if name.lower().endswith((".yaml", ".yml"))]
        return UploadedFile(yaml_names[0] if len(yaml_names) == 1 else default_name, self)


class _UploadForm(forms.Form):
    development = forms.ChoiceField(
        label="Development cohort",
        required=False,
        help_text="Required if the signature references its development cohort by path instead of by id.",
    )

    def __init__(self, *, user: User, **options: Any) -> None:
        super().__init__(**options)
        self.deposits = list_cohort_choices(user)
        self.fields["development"].choices = [("", "None"), *self.deposits]  # type: ignore[attr-defined]
        add_team_field(self, user)

    def read_uploads(self) -> list[tuple[str, bytes]]:
        return [(file.name, file.read()) for file in self.cleaned_data["files"]]


class SignatureForm(_UploadForm):
    files = FilesField(required=False, help_text="signature.yaml, and the tables or the model that it references.")  # type: ignore[assignment]
    text = MultilineTextField(
        label="Or write signature.yaml here",
        required=False,
        strip=False,
        widget=forms.Textarea(
            attrs={"rows": 10, "class": "code", "placeholder": EXAMPLE_SIGNATURE, "spellcheck": "false"}
        ),
    )
    field_order = ["files", "text"]

    def load_signature(self) -> Signature:
        files, text = self.read_uploads(), self.cleaned_data["text"]
        if not files and not text.strip():
            raise InputError(
                Problem(
                    "no-signature", "No signature file or text was provided.", "Choose its files, or write it here."
                )
            )
        if text.strip():
            files.append(("signature.yaml", text.encode()))
        file = FlatUpload(files).find_spec_file("signature.yaml")
        return replace_development_cohort(load_spec(Signature, file), self.cleaned_data["development"], file)


class StudyUploadForm(_UploadForm):
    files = FilesField(  # type: ignore[assignment]
        help_text="plan.yaml, its signatures and their tables. Omit cohort data, which only custodians upload."
    )
    cohorts = forms.MultipleChoiceField(
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="Required if the plan references its cohorts by path instead of by id.",
    )
    field_order = ["files", "cohorts"]

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.fields["cohorts"].choices = self.deposits  # type: ignore[attr-defined]

    def build_submission(self) -> Submission:
        plan = FlatUpload(self.read_uploads()).find_spec_file("plan.yaml")
        return read_submission(plan, self.cleaned_data["cohorts"], self.cleaned_data["development"])
