from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("registry", "0006_overlap_checks"),
    ]

    operations = [
        migrations.AddField(
            model_name="study",
            name="conclusion",
            field=models.CharField(
                blank=True,
                choices=[
                    ("met", "Met"),
                    ("not-met", "Not met"),
                    ("not-estimable", "Not estimable"),
                    ("inconclusive", "Inconclusive"),
                ],
                default="",
                max_length=13,
            ),
        ),
    ]
