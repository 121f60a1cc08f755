"""The signature and cohort choices of the plan forms."""

from collections.abc import Iterable

from registry import permissions
from registry.models import Cohort, CohortUse, User
from registry.queries.planned_cohorts import IS_USABLE

Choices = list[tuple[str, str]]
MAX_RECENT_CHOICES = 100
"""The number of other teams' signatures and cohorts listed. Older ones are selected from their own page or by id."""


def list_cohort_choices(user: User, selected_ids: Iterable[str] = ()) -> Choices:
    """Return (id, label) for the cohorts that the teams of `user` have used, `selected_ids`, and the most recent
    others.
    """
    usable_cohorts = Cohort.objects.filter(IS_USABLE).values_list("name", "pk")
    used_cohort_ids = CohortUse.objects.filter(plan__study__team__in=user.teams.all()).values("cohort")
    rows = {
        *usable_cohorts.filter(pk__in=used_cohort_ids),
        *usable_cohorts.filter(pk__in=selected_ids),
        *usable_cohorts[:MAX_RECENT_CHOICES],
    }
    return [(pk, f"{name} ({pk})") for name, pk in sorted(rows, key=lambda row: (row[0].casefold(), row[1]))]


def list_signature_choices(user: User, selected_ids: Iterable[str]) -> Choices:
    """Return (id, label) for the signatures of the teams of `user`, `selected_ids`, and the most recent others."""
    readable_signatures = permissions.get_readable_signatures(user).values_list("pk", "name", "locked_at")
    team_signatures = readable_signatures.filter(team__in=user.teams.all())
    rows = dict.fromkeys(
        [*team_signatures, *readable_signatures.filter(pk__in=selected_ids), *readable_signatures[:MAX_RECENT_CHOICES]]
    )
    # A corrected signature usually reuses the name, so the label includes the lock time.
    return [(pk, f"{name} ({pk}, locked {locked_at:%Y-%m-%d %H:%M} UTC)") for pk, name, locked_at in rows]
