"""The `resume_run` management command."""

from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from evaluations.actions.evaluations import resume_run
from prespec.cli import _django_setup
from registry.core.studies.lifecycle import ConflictError
from registry.models import Study


class Command(BaseCommand):
    help = "Queue a run that released nothing again, under the same lock and approvals."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("study_id", metavar="STUDY_ID")

    def handle(self, *args: Any, study_id: str, **options: Any) -> None:
        _django_setup.require_prepared()
        study = Study.objects.filter(pk=study_id.upper()).first()
        if study is None:
            raise CommandError(f"No study has the id {study_id!r}.")
        try:
            resume_run(actor=None, study=study)
        except ConflictError as error:
            raise CommandError(str(error)) from error
        self.stdout.write(f"The run of {study.pk} is queued.")
