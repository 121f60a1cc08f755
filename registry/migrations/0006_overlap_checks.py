import django.db.models.deletion
from django.db import migrations, models

import registry.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("registry", "0005_notice_sealed_body"),
    ]

    operations = [
        migrations.AlterField(
            model_name="job",
            name="kind",
            field=models.CharField(
                choices=[
                    ("accept", "Accept"),
                    ("preflight", "Preflight"),
                    ("overlap", "Overlap"),
                    ("run", "Run"),
                    ("reproduce", "Reproduce"),
                    ("notify", "Notify"),
                ],
                max_length=10,
            ),
        ),
        migrations.CreateModel(
            name="OverlapCheck",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("release_count", models.PositiveIntegerField(null=True)),
                ("minimum", models.PositiveSmallIntegerField(null=True)),
                ("problem_documents", registry.models.fields.DocumentField(default=list)),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "plan",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="overlap_checks", to="registry.plan"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
    ]
