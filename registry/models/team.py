"""Teams, which own signatures and studies."""

from django.db import models
from django.utils import timezone

from registry.models.fields import generate_public_id
from registry.models.user import User


def generate_team_id() -> str:
    return generate_public_id("TM")


class Team(models.Model):
    id = models.CharField(primary_key=True, max_length=14, default=generate_team_id, editable=False)
    name = models.CharField(max_length=200)
    members = models.ManyToManyField(User, related_name="teams")
    former_members = models.ManyToManyField(User, related_name="former_teams")
    """Users who were removed or left. Use `permissions.get_current_and_former_members`, which also covers old rows."""
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return f"/teams/{self.pk}/"


class Invitation(models.Model):
    """A pending invitation. Joining requires consent, because a member becomes an author and cannot approve the team's
    studies.
    """

    team = models.ForeignKey(Team, models.CASCADE, related_name="invitations")
    email = models.EmailField(db_index=True)
    invited_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    """The member who sent it most recently. Null for an invitation from version 0.1.0."""
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "email"], name="one_invitation")]

    def __str__(self) -> str:
        return self.email
