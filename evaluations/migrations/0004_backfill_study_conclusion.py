"""Version 0.1 stored only `success`, which is false both for a failed study and for one that was not estimable."""

from typing import Any

from django.db import migrations

from registry.core.studies.conclusions import read_conclusion


def backfill_conclusions(apps: Any, schema_editor: Any) -> None:
    studies = apps.get_model("registry", "Study").objects
    evaluations = apps.get_model("evaluations", "Evaluation").objects
    for study_id in list(evaluations.values_list("study", flat=True)):
        document = evaluations.values_list("document", flat=True).get(study=study_id)
        studies.filter(pk=study_id).update(conclusion=read_conclusion(document).value)


class Migration(migrations.Migration):
    dependencies = [("evaluations", "0003_reproduction_differences"), ("registry", "0007_study_conclusion")]

    operations = [migrations.RunPython(backfill_conclusions, migrations.RunPython.noop)]
