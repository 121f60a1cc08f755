from django.core.management.commands import flush

from registry.db import immutability_triggers


class Command(flush.Command):
    """A `flush` that drops the immutability triggers first. Django's post_migrate signal reinstalls them."""

    def handle(self, **options):
        immutability_triggers.drop_triggers(options["database"])
        super().handle(**options)
