"""Version 0.1 flagged a plan as post hoc after a failed run, although that run had released nothing."""

from typing import Any

from django.db import migrations
from django.db.models import Q


def clear_unfounded_post_hoc(apps: Any, schema_editor: Any) -> None:
    """Clear `post_hoc` on unreported studies that were locked before any results on their patients were released.

    Whether two studies are related is not decided here. `request_unblinding` and the run recompute the flag in full.
    """
    studies = apps.get_model("registry", "Study").objects
    for study in studies.filter(post_hoc=True, state__in=("locked", "requested", "running", "failed")):
        cohort_ids = study.plan.uses.filter(role="validation").values("cohort")
        same_patients = Q(plan__uses__cohort__in=cohort_ids) | Q(plan__uses__cohort__twins__in=cohort_ids)
        if not studies.filter(same_patients, state="reported", ended_at__lt=study.plan.locked_at).exists():
            studies.filter(pk=study.pk).update(post_hoc=False)


class Migration(migrations.Migration):
    dependencies = [("registry", "0003_resume_runs")]

    operations = [migrations.RunPython(clear_unfounded_post_hoc, migrations.RunPython.noop)]
