"""Freeze the authors' names of ended studies, and record when each investigator joined."""

from typing import Any

import django.utils.timezone
from django.db import migrations, models

import registry.models.fields


def backfill_bylines(apps: Any, schema_editor: Any) -> None:
    studies = apps.get_model("registry", "Study").objects
    for study in studies.filter(state__in=("reported", "withdrawn")):
        studies.filter(pk=study.pk).update(byline=list(study.authors.order_by("name").values("name", "institution")))


def backfill_join_times(apps: Any, schema_editor: Any) -> None:
    """Set `joined_at` to the study's creation time, or to its last lock time for a member who joined after that.

    A current member who is not an author and proposed no locked version is taken to have joined after the last lock.
    """
    for study in apps.get_model("registry", "Study").objects.all():
        study.investigators.update(joined_at=study.created_at)
        if study.locked_at:
            proposer_ids = study.plans.filter(proposed_at__lt=study.plan.locked_at).values("proposed_by")
            late_members = study.team.members.exclude(authored_studies=study).exclude(pk__in=proposer_ids)
            study.investigators.filter(user__in=late_members).update(joined_at=study.plan.locked_at)


class Migration(migrations.Migration):
    dependencies = [("registry", "0009_deposit_drafts_and_custody")]

    operations = [
        migrations.AddField(
            model_name="investigator",
            name="joined_at",
            field=models.DateTimeField(default=django.utils.timezone.now),
        ),
        migrations.AddField(model_name="study", name="byline", field=registry.models.fields.DocumentField(null=True)),
        migrations.RunPython(backfill_bylines, migrations.RunPython.noop),
        migrations.RunPython(backfill_join_times, migrations.RunPython.noop),
    ]
