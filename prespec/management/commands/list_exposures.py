"""The `list_exposures` management command."""

from typing import Any

from django.core.management import BaseCommand

from audits.queries.exposures import iter_exposures
from prespec.cli import _django_setup


class Command(BaseCommand):
    help = (
        "List the stored studies, cohorts and signatures that may have disclosed a patient, one tab-separated line "
        "each. Run it where the workers' keys are: it decrypts each sequestered cohort that has several releases."
    )
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> None:
        _django_setup.require_prepared()
        exposures = list(iter_exposures())
        for exposure in exposures:
            self.stdout.write(f"{exposure.kind}\t{exposure.subject}\t{exposure.detail}")
        if not exposures:
            self.stdout.write("No exposure was found.")
