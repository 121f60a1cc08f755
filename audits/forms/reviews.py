"""Forms for review links, comments and sign-off."""

from collections.abc import Mapping
from typing import Any

from django import forms

from audits.actions.review_links import DEFAULT_LINK_DAYS, MAX_LINK_DAYS
from audits.core.review.signed_review import MAX_TEXT_LENGTH
from audits.models import Comment, SignOff


def _build_textarea_field(label: str, help_text: str = "", row_count: int = 5) -> forms.CharField:
    return forms.CharField(
        label=label, help_text=help_text, max_length=MAX_TEXT_LENGTH, widget=forms.Textarea({"rows": row_count})
    )


class LinkForm(forms.Form):
    label = forms.CharField(
        label="Reviewer label", max_length=200, help_text="Such as 'Reviewer 1'. Only your team sees it."
    )
    days = forms.IntegerField(
        label="Days until it expires", initial=DEFAULT_LINK_DAYS, min_value=1, max_value=MAX_LINK_DAYS
    )
    anonymous = forms.BooleanField(label="Hide the authors", required=False)


class AnswerForm(forms.Form):
    text = _build_textarea_field("Your answer", "It cannot be changed once it is sent.")


class CommentForm(forms.Form):
    """A comment on one of `topics`. The topic is a hidden field, unless the requested one is not in the report."""

    text = _build_textarea_field("Your comment")

    def __init__(self, *args: Any, topics: Mapping[str, str], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.topic_key = (self.data if self.is_bound else self.initial).get("topic", "")
        self.topic_title = topics.get(self.topic_key)
        widget = forms.HiddenInput if self.topic_title else forms.Select
        self.fields["topic"] = forms.ChoiceField(label="About", choices=list(topics.items()), widget=widget)
        self.order_fields(["topic"])


class DecisionForm(forms.Form):
    disposition = forms.ChoiceField(label="Your decision", choices=Comment.Disposition, widget=forms.RadioSelect)
    reason = _build_textarea_field("Your reason")


class SignOffForm(forms.Form):
    recommendation = forms.ChoiceField(choices=SignOff.Recommendation, widget=forms.RadioSelect)
    summary = _build_textarea_field("Summary for the editor", row_count=10)
    reviewer = forms.CharField(
        label="Your name", required=False, max_length=200, help_text="Optional. The authors can read the whole review."
    )
    disclose_email = forms.BooleanField(
        label="Show my verified email address in the review",
        required=False,
        help_text="Otherwise neither the authors nor the journal see which account signed.",
    )
    draft_digest = forms.CharField(required=False, widget=forms.HiddenInput)
    """The digest of the saved draft that the page displayed."""
    draft_owner = forms.CharField(required=False, widget=forms.HiddenInput)
    """The signed id of the account for which the page was rendered."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.is_draft = "save_draft" in self.data
        if self.is_draft:
            self.fields["recommendation"].required = self.fields["summary"].required = False

    def get_draft_document(self) -> dict[str, Any]:
        """Return the valid values of the visible fields by field name, for storage as a `SignOffDraft`."""
        self.is_valid()
        return {field.name: self.cleaned_data.get(field.name, "") for field in self.visible_fields()}
