"""The view in which a team member or custodian requests a reproduction."""

from typing import Any

from django.core.exceptions import PermissionDenied

from evaluations.actions.reproductions import can_request_reproduction, request_reproduction
from registry.models import Study
from registry.queries import objects
from registry.views.base import ActionView


class ReproduceView(ActionView):
    heading = button_label = "Reproduce the results"
    explanation = "A worker runs the locked plan again on the same data, and reports whether the results are the same."
    success_message = "The reproduction is queued."

    def get_object(self) -> Study:
        study = objects.get_listed_study(self.user, self.kwargs["id"])
        if not can_request_reproduction(self.user, study):
            raise PermissionDenied
        return study

    def perform_action(self, form: Any) -> str:
        request_reproduction(actor=self.user, study=self.object)
        return self.object.get_absolute_url()
