from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("registry", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="team",
            name="former_members",
            field=models.ManyToManyField(related_name="former_teams", to=settings.AUTH_USER_MODEL),
        ),
    ]
