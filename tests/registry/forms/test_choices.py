import pytest

from registry.forms import choices
from tests.support import factories

pytestmark = pytest.mark.django_db


def test_old_cohort_is_listed_only_if_used_or_selected(monkeypatch):
    monkeypatch.setattr(choices, "MAX_RECENT_CHOICES", 1)
    used_cohort, selected_cohort, other_cohort, newest_cohort = (factories.make_cohort() for _ in range(4))
    member = factories.make_study("draft", cohort=used_cohort).team.members.get()
    assert {pk for pk, _ in choices.list_cohort_choices(member, [selected_cohort.pk])} == {
        used_cohort.pk,
        selected_cohort.pk,
        newest_cohort.pk,
    }
    assert [pk for pk, _ in choices.list_cohort_choices(other_cohort.depositor)] == [newest_cohort.pk]
