"""The action that updates a user's profile."""

from registry.models import User


def set_profile(*, actor: User, name: str, institution: str) -> None:
    actor.name, actor.institution = name, institution
    actor.save(update_fields=["name", "institution"])
