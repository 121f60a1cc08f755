"""The form on which authors redact and approve the text of their anonymous review links."""

from collections.abc import Iterator
from typing import Any

from django import forms

from audits.core.anonymization.text_review import Decisions, Label, Passage, TextReview

_CHARACTERS_PER_ROW, _MAX_ROWS = 45, 12


class AnonymousTextForm(forms.Form):
    """A form that records decisions only on the displayed text. Text added after the page loaded stays pending."""

    displayed_labels = forms.JSONField(widget=forms.HiddenInput, required=False)

    def __init__(self, *args: Any, text_review: TextReview, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.text_review = text_review
        for passage in text_review.passages:
            name = f"passages.{passage.id}"
            if not self.is_bound or name in self.data:
                self.fields[name] = forms.CharField(
                    label=passage.caption,
                    initial=passage.shown or passage.suggested,
                    widget=forms.Textarea({"rows": min(2 + len(passage.original) // _CHARACTERS_PER_ROW, _MAX_ROWS)}),
                )
        labels = text_review.labels
        self.fields["displayed_labels"].initial = [entry.label for entry in labels]
        self.fields["hidden_labels"] = forms.MultipleChoiceField(
            choices=[(entry.label, entry.label) for entry in labels],
            initial=[entry.label for entry in labels if (entry.suggested if entry.hidden is None else entry.hidden)],
            required=False,
        )

    def clean_displayed_labels(self) -> list[str]:
        labels = self.cleaned_data["displayed_labels"] or []
        if not isinstance(labels, list) or not all(isinstance(label, str) for label in labels):
            raise forms.ValidationError("displayed_labels must be a list of strings. Reload the page.")
        return labels

    def iter_passage_fields(self) -> Iterator[tuple[Passage, forms.BoundField]]:
        names = ((passage, f"passages.{passage.id}") for passage in self.text_review.passages)
        return ((passage, self[name]) for passage, name in names if name in self.fields)

    def list_label_choices(self) -> list[tuple[Label, bool]]:
        """Return each label with whether it is checked, the suggested ones first."""
        checked_labels = set(self["hidden_labels"].value() or ())
        labels = sorted(self.text_review.labels, key=lambda entry: not entry.suggested)
        return [(entry, entry.label in checked_labels) for entry in labels]

    def build_decisions(self) -> Decisions:
        hidden_labels = set(self.cleaned_data["hidden_labels"])
        return Decisions(
            passages={
                passage.id: self.cleaned_data[field.name].replace("\r\n", "\n")
                for passage, field in self.iter_passage_fields()
            },
            labels={label: label in hidden_labels for label in self.cleaned_data["displayed_labels"]},
        )
