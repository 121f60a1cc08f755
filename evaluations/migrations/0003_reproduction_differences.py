from django.db import migrations

import registry.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("evaluations", "0002_reproduction_ledger_subject"),
    ]

    operations = [
        migrations.AddField(
            model_name="reproduction",
            name="differing_sections",
            field=registry.models.fields.DocumentField(default=list),
        ),
        migrations.AddField(
            model_name="reproduction",
            name="software",
            field=registry.models.fields.DocumentField(default=dict),
        ),
    ]
