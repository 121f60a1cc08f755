"""Base views for forms that call an action. On any error, the form is re-rendered with the submitted values."""

from dataclasses import replace
from http import HTTPStatus
from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.mixins import LoginRequiredMixin
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpResponse, HttpResponseRedirect, QueryDict
from django.views.generic import FormView

from registry import ledger
from registry.accounts.rate_limits import RateLimitError
from registry.actions.idempotency import IdempotencyKey, find_result, run_idempotently
from registry.core.base.errors import InputError, Problem
from registry.core.studies.lifecycle import ConflictError
from registry.models import User
from registry.vault.upload_encryption import get_upload_identity
from registry.views import unsaved_input
from registry.views.page_state import (
    STATE_FIELD,
    DisplayedState,
    StalePageError,
    build_state_token,
    require_unchanged_state,
)

REPLAY_MESSAGE = "You had already submitted this form, so it was not applied a second time."


class PublicActionView(FormView):  # type: ignore[type-arg]
    """An action view that does not require authentication."""

    http_method_names = ["get", "head", "post"]
    template_name = "action.html"
    form_class: type[forms.BaseForm] = forms.Form
    heading = ""
    explanation = ""
    button_label = "Save"
    is_destructive = False
    success_message = ""
    """The success message shown after the redirect."""
    message_level = messages.SUCCESS
    is_stale = False
    """Whether this response reports that the submitted page was out of date."""
    is_action_allowed = True
    """False if a conflict has left the form with nothing to submit."""

    def perform_action(self, form: Any) -> str:
        """Call the action with the data of `form`, and return the redirect URL."""
        raise NotImplementedError

    def get_object(self) -> Any:
        """Return the study, cohort or team that the action applies to. Raise an exception if the user
        lacks permission.
        """

    def require_action_allowed(self) -> None:
        """Raise ConflictError if the current state does not allow the action. The action itself checks a POST."""

    def get_displayed_state(self) -> DisplayedState:
        """Return the values that the page displays and the user's decision depends on.

        A POST from a page that displayed other values is rejected with status 409.
        """
        return {}

    def get_submitted_data(self) -> QueryDict:
        return self.request.POST

    def get_page_fields(self) -> dict[str, str]:
        """Return the hidden fields that forms/state.html renders.

        A re-rendered form keeps its submitted state token until a change has been reported to the user.
        """
        submitted_token = None if self.is_stale else self.get_submitted_data().get(STATE_FIELD)
        token = submitted_token or build_state_token(self.get_displayed_state())
        return {STATE_FIELD: token} if token else {}

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(page_fields=self.get_page_fields(), **kwargs)

    def get(self, request: Any, *args: Any, **kwargs: Any) -> HttpResponse:
        self.object = self.get_object()
        self.require_action_allowed()
        return super().get(request, *args, **kwargs)

    def post(self, request: Any, *args: Any, **kwargs: Any) -> HttpResponse:
        self.object = self.get_object()
        return super().post(request, *args, **kwargs)

    def process_form(self, form: Any) -> str:
        """Call `perform_action` with `form`. If it has a state token, verify that first, under the same write lock."""
        if STATE_FIELD not in self.request.POST:
            return self.perform_action(form)
        with ledger.write_transaction():
            self.object = self.get_object()
            self.require_current_page()
            return self.perform_action(form)

    def require_current_page(self) -> None:
        require_unchanged_state(self.request.POST[STATE_FIELD], self.get_displayed_state())

    def form_valid(self, form: Any) -> HttpResponse:
        try:
            redirect_url = self.process_form(form)
        except InputError as error:
            for problem in error.problems:
                self._add_problem_to_form(form, problem)
            return self.form_invalid(form)
        except ConflictError as error:
            return self.handle_conflict(form, error)
        except RateLimitError as error:
            form.add_error(None, str(error))
            return self.form_invalid(form, HTTPStatus.TOO_MANY_REQUESTS)
        messages.add_message(self.request, self.message_level, self.success_message)
        return HttpResponseRedirect(redirect_url)

    def handle_conflict(self, form: Any, error: ConflictError) -> HttpResponse:
        """Render the submitted `form` with `error`, on a page that displays the current state."""
        # The action may have modified the instance before its transaction was rolled back.
        self.object = self.get_object()
        self.is_stale = isinstance(error, StalePageError)
        form.add_error(None, str(error))
        try:
            self.require_action_allowed()
        except ConflictError as obstacle:
            self.is_action_allowed = False
            if str(obstacle) != str(error):
                form.add_error(None, str(obstacle))
        if self.is_stale and self.is_action_allowed:
            form.add_error(None, "The page is now up to date. Review it, and submit it again if you still want to.")
            self._add_stored_value_errors(form)
        return self.form_invalid(form, HTTPStatus.CONFLICT)

    def form_invalid(self, form: Any, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> HttpResponse:
        return self.render_to_response(self.get_context_data(form=form), status=status)

    def format_problem(self, problem: Problem) -> str:
        return str(problem)

    def _add_stored_value_errors(self, form: forms.BaseForm) -> None:
        """Add an error that quotes the stored value to each visible field of `form` whose submitted value differs."""
        for name, value in self.get_initial().items():
            if name in form.fields and not form[name].is_hidden and form[name].value() != str(value):
                form.add_error(name, f"The saved value is now “{value}”." if value else "The saved value is now empty.")

    def _add_problem_to_form(self, form: forms.BaseForm, problem: Problem) -> None:
        """Add `problem` as an error on the field of `form` whose name is the longest prefix of `problem.key`.

        If there is no such visible field, or the problem is in a file, add it as a non-field error.
        """
        matching_fields = [
            name for name in form.fields if problem.key == name or problem.key.startswith((f"{name}.", f"{name}["))
        ]
        if matching_fields and not problem.file and not form[field := max(matching_fields, key=len)].is_hidden:
            form.add_error(field, self.format_problem(replace(problem, line=None, key="")))
        else:
            form.add_error(None, self.format_problem(problem))


class ActionView(LoginRequiredMixin, PublicActionView):
    restores_input = False
    """Whether input that is submitted after the session expired is restored after sign-in. Never set it for secrets."""
    restored_data: QueryDict | None = None

    @property
    def user(self) -> User:
        assert isinstance(self.request.user, User)
        return self.request.user

    @property
    def idempotency_key(self) -> IdempotencyKey | None:
        """Return the form's idempotency key, or None. It includes the content, so that an edited form
        is a new request.
        """
        post_data = self.request.POST
        files = [get_upload_identity(file) for _, uploads in self.request.FILES.lists() for file in uploads]
        content = [self.request.path, sorted(post_data.lists()), files]
        return IdempotencyKey(repr(content), content) if post_data.get("once") else None

    def handle_no_permission(self) -> HttpResponseRedirect:
        if self.restores_input and unsaved_input.store_input(self.request):
            messages.info(self.request, "Your session has ended. Sign in to return to the form with your input.")
        return super().handle_no_permission()

    def get(self, request: Any, *args: Any, **kwargs: Any) -> HttpResponse:
        self.restored_data = unsaved_input.pop_input(request) if self.restores_input else None
        if self.restored_data is None:
            return super().get(request, *args, **kwargs)
        self.object = self.get_object()
        messages.warning(request, "The form had expired, so nothing was saved. Your input is below: submit it again.")
        return self.render_to_response(self.get_context_data())

    def post(self, request: Any, *args: Any, **kwargs: Any) -> HttpResponse:
        try:
            return super().post(request, *args, **kwargs)
        except (Http404, PermissionDenied, ConflictError):
            # The first submission may have deleted the object, or the user's access to it.
            key = self.idempotency_key
            redirect_url = find_result(actor=self.user, key=key.key) if key else None
            if redirect_url is None:
                raise
        messages.info(request, REPLAY_MESSAGE)
        return HttpResponseRedirect(redirect_url)

    def get_submitted_data(self) -> QueryDict:
        return self.restored_data or self.request.POST

    def get_form_kwargs(self) -> dict[str, Any]:
        return super().get_form_kwargs() | ({"data": self.restored_data} if self.restored_data else {})

    def get_page_fields(self) -> dict[str, str]:
        fields = super().get_page_fields()
        if self.restores_input:
            form_id = self.get_submitted_data().get(unsaved_input.FORM_ID_FIELD)
            fields[unsaved_input.FORM_ID_FIELD] = form_id or unsaved_input.generate_form_id(self.user.pk)
        return fields

    def process_form(self, form: Any) -> str:
        """Call `perform_action` with `form`, at most once per idempotency key.

        This holds the write lock, so do slow work such as parsing files before this call.
        """
        key, process_form = self.idempotency_key, super().process_form
        with ledger.write_transaction():
            if key and find_result(actor=self.user, key=key.key) is not None:
                self.message_level, self.success_message = messages.INFO, REPLAY_MESSAGE
            return run_idempotently(actor=self.user, idempotency_key=key, action=lambda: process_form(form))
