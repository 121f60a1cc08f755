from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("evaluations", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="reproduction",
            name="ledger_subject",
            field=models.CharField(blank=True, default="", max_length=14),
        ),
    ]
