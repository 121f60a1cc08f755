"""The sign-off page. Its input is saved as a draft on request, and whenever a sign-off does not succeed."""

from contextlib import suppress
from http import HTTPStatus
from typing import Any

from django.contrib.auth.views import redirect_to_login
from django.core import signing
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.utils.decorators import method_decorator

from audits.actions import reviews
from audits.core.review.signed_review import Conclusion, list_steps_before_sign_off
from audits.forms.reviews import SignOffForm
from audits.models import Review
from audits.queries.review_context import get_review_or_404
from audits.views.reviews import ReviewerActionView, handle_ended_link
from registry.core.ledger.digests import compute_digest
from registry.core.studies.lifecycle import ConflictError
from registry.models import User
from registry.views.page_state import DisplayedState


@method_decorator(handle_ended_link, name="dispatch")
class SignReviewView(ReviewerActionView):
    template_name = "reviews/sign_off.html"
    form_class = SignOffForm
    heading, button_label = "Sign off", "Sign off"

    @property
    def user(self) -> User:
        assert isinstance(self.request.user, User)
        return self.request.user

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if request.user.is_authenticated:
            return super().dispatch(request, *args, **kwargs)
        # If the session ended while the form was open, `draft_owner` identifies the account.
        review, form = get_review_or_404(kwargs["token"]), SignOffForm(request.POST)
        with suppress(signing.BadSignature, User.DoesNotExist, ConflictError, PermissionDenied):
            user_id = _build_owner_signer(review).unsign(request.POST.get("draft_owner", ""))
            _save_draft(User.objects.get(pk=user_id), review, form)
        return redirect_to_login(request.get_full_path())

    def get_saved_draft(self) -> dict[str, Any]:
        draft = self.review_context.review.drafts.filter(user=self.user).first()
        return draft.document if draft else {}

    def get_initial(self) -> dict[str, Any]:
        draft = self.get_saved_draft()
        owner = _build_owner_signer(self.review_context.review).sign(str(self.user.pk))
        return draft | {"draft_digest": compute_digest(draft), "draft_owner": owner}

    def get_displayed_state(self) -> DisplayedState:
        record = self.review_context.build_record()
        return {
            "the comments": [(thread.id, thread.answer, thread.disposition) for thread in record.comments],
            "the ratings": [(item.item, item.rating, item.note) for item in record.items],
            "the reproductions' results": record.reproductions,
        }

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        record = self.review_context.build_record()
        return super().get_context_data(record=record, remaining_steps=list_steps_before_sign_off(record), **kwargs)

    def process_form(self, form: SignOffForm) -> str:
        if not form.is_draft:
            return super().process_form(form)
        _save_draft(self.user, self.review_context.review, form)
        self.success_message = "Your draft is saved on the sign-off page. Only your account can read it."
        return self.build_return_url()

    def perform_action(self, form: SignOffForm) -> str:
        reviews.sign_review(
            actor=self.user,
            review_context=self.review_context,
            conclusion=Conclusion(**{name: form.cleaned_data[name] for name in Conclusion.model_fields}),
            disclose_email=form.cleaned_data["disclose_email"],
        )
        return self.build_return_url()

    def form_invalid(self, form: SignOffForm, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> HttpResponse:
        """Save the input of `form` as the draft, and render the page with `status`.

        If another page has saved a different draft, display that one instead.
        """
        with suppress(ConflictError):
            _save_draft(self.user, self.review_context.review, form)
        draft = self.get_saved_draft()
        form.data = self.request.POST.dict() | {"draft_digest": compute_digest(draft)}
        other_draft = draft if draft != form.get_draft_document() else None
        return self.render_to_response(self.get_context_data(form=form, other_draft=other_draft), status=status)


def _save_draft(user: User, review: Review, form: SignOffForm) -> None:
    document = form.get_draft_document()
    # An invalid summary is absent from `document`, and must not erase the saved one.
    if not form.has_error("summary"):
        previous_digest = form.cleaned_data.get("draft_digest", "")
        reviews.save_sign_off_draft(actor=user, review=review, document=document, previous_digest=previous_digest)


def _build_owner_signer(review: Review) -> signing.Signer:
    return signing.Signer(salt=f"{__name__}:{review.pk}")
