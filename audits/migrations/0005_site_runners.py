import django.db.models.deletion
from django.db import migrations, models

import registry.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("audits", "0004_sign_off_drafts"),
        ("registry", "0012_site_runners"),
    ]

    operations = [
        migrations.CreateModel(
            name="CohortRelease",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("document", registry.models.fields.DocumentField()),
                ("signed_answer", registry.models.fields.DocumentField(null=True)),
                (
                    "cohort",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="registry.cohort"
                    ),
                ),
                (
                    "study",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="cohort_releases", to="registry.study"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
                "constraints": [models.UniqueConstraint(fields=("study", "cohort"), name="one_release_for_a_cohort")],
            },
        ),
    ]
