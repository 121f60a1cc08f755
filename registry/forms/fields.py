"""Fields that several forms share."""

from typing import Any

from django import forms

from registry.models import User


class _FilesInput(forms.FileInput):
    allow_multiple_selected = True


class FilesField(forms.FileField):
    """A multiple-file field. It accepts empty files, so that the file's parser reports the specific error."""

    widget = _FilesInput

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_empty_file=True, **options)

    def clean(self, data: Any, initial: Any = None) -> list[Any]:
        clean_file = super().clean
        return [file for file in (clean_file(upload) for upload in data or [None]) if file]


class MultilineTextField(forms.CharField):
    widget = forms.Textarea(attrs={"rows": 3})

    def to_python(self, value: Any) -> str:
        """Normalize the CRLF line endings that browsers send in `value`, which would otherwise change a digest."""
        return (super().to_python(value) or "").replace("\r\n", "\n")


def add_team_field(form: forms.BaseForm, user: User) -> None:
    """Add a `team` field to `form` if `user` belongs to more than one team."""
    if user.teams.count() > 1:
        form.fields["team"] = forms.ModelChoiceField(user.teams.order_by("name"), help_text="The owning team.")
