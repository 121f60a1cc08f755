"""The audits package as a Django app."""

from django.apps import AppConfig
from django.db.models.signals import m2m_changed


class AuditsConfig(AppConfig):
    name = "audits"

    def ready(self) -> None:
        from audits.actions.review_links import revoke_links_of_removed_members
        from registry.models import Team

        # A signal, because `registry` removes members and must not import `audits`.
        m2m_changed.connect(revoke_links_of_removed_members, sender=Team.members.through)
