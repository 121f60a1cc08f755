from django.db import migrations

import registry.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("registry", "0004_clear_unfounded_post_hoc"),
    ]

    operations = [
        migrations.AddField(
            model_name="notice",
            name="sealed_body",
            field=registry.models.fields.SealedField(null=True),
        ),
    ]
