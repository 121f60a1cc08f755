"""The form for checklist ratings. It submits only the edited rows, so that a stale page keeps newer ratings."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from django import forms

from audits.core.review.signed_review import MAX_TEXT_LENGTH, RatedItem
from audits.models import Judgement
from registry.core.ledger.digests import compute_digest


class RatingRow(NamedTuple):
    item: RatedItem
    rating: forms.BoundField
    note: forms.BoundField
    displayed: forms.BoundField
    """The digest of the rating and note that the page displayed."""


class RatingsForm(forms.Form):
    """A rating and a note for each of `items`. Items may be left unrated."""

    rest = forms.ChoiceField(
        label="Rating for all unrated items",
        choices=[("", "Leave unrated"), *Judgement.Rating.choices],
        required=False,
    )

    def __init__(self, *args: Any, items: Sequence[RatedItem], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.rows = [self._add_row(item) for item in items]

    def clean(self) -> None:
        for row in self.rows:
            rating, note = self._get_values(row)
            if note and not (rating or self.cleaned_data.get("rest")):
                self.add_error(row.rating.name, "Choose a rating to go with the note, or delete the note.")

    def get_changes(self, current_items: Sequence[RatedItem]) -> dict[str, tuple[str, str]]:
        """Return the rating and note to store for each row that was edited, or that `rest` applies to.

        The `rest` field is the default rating for those of `current_items` that are unrated.
        """
        default_rating = self.cleaned_data["rest"]
        changes = {item.item: (default_rating, "") for item in current_items if default_rating and not item.rating}
        for row in filter(self._is_edited, self.rows):
            rating, note = self._get_values(row)
            changes[row.item.item] = (rating or default_rating, note)
        return changes

    def list_conflicts(self, current_items: Sequence[RatedItem]) -> list[RatedItem]:
        """Return those of `current_items` that were edited both in this form and, differently, on another page."""
        changes = self.get_changes(current_items)
        return [
            item
            for row, item in zip(self.rows, current_items, strict=True)
            if self._is_edited(row)
            and _hash_values(item.rating, item.note)
            not in (self._get_displayed_digest(row), _hash_values(*changes[item.item]))
        ]

    def merge_items(self, current_items: Sequence[RatedItem]) -> Self:
        """Return a bound form with this form's edits applied to `current_items`, and an error on each conflict."""
        data = {"rest": self.cleaned_data["rest"]}
        for row, item in zip(self.rows, current_items, strict=True):
            values = self._get_values(row) if self._is_edited(row) else (item.rating, item.note)
            data[row.rating.name], data[row.note.name] = values
            data[row.displayed.name] = _hash_values(item.rating, item.note)
        merged_form = type(self)(data, items=current_items)
        for item in self.list_conflicts(current_items):
            note_text = f", with the note '{item.note}'" if item.note else ""
            message = f"It is now saved as {item.rating or 'not rated'}{note_text}. Save again to replace that."
            merged_form.add_error(f"rating.{item.item}", message)
        return merged_form

    def _add_row(self, item: RatedItem) -> RatingRow:
        label = item.title.partition(":")[0]
        fields = {
            f"rating.{item.item}": forms.ChoiceField(
                label=label,
                choices=[("", "Not rated"), *Judgement.Rating.choices],
                initial=item.rating,
                required=False,
                widget=forms.Select({"aria-label": f"Rating: {item.title}"}),
            ),
            f"note.{item.item}": forms.CharField(
                label=label,
                initial=item.note,
                max_length=MAX_TEXT_LENGTH,
                required=False,
                widget=forms.Textarea({"rows": 1, "placeholder": "Note", "aria-label": f"Note: {item.title}"}),
            ),
            f"displayed.{item.item}": forms.CharField(
                initial=_hash_values(item.rating, item.note), required=False, widget=forms.HiddenInput
            ),
        }
        self.fields.update(fields)
        return RatingRow(item, *(self[name] for name in fields))

    def _get_values(self, row: RatingRow) -> tuple[str, str]:
        return self.cleaned_data.get(row.rating.name, ""), self.cleaned_data.get(row.note.name, "")

    def _get_displayed_digest(self, row: RatingRow) -> str:
        return str(self.cleaned_data.get(row.displayed.name) or row.displayed.initial)

    def _is_edited(self, row: RatingRow) -> bool:
        return row.rating.name in self.data and _hash_values(*self._get_values(row)) != self._get_displayed_digest(row)


def _hash_values(rating: str, note: str) -> str:
    # A browser submits each line break as CRLF.
    return compute_digest([rating, note.splitlines()])[:16]
