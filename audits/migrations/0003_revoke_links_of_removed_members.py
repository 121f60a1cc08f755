from typing import Any

from django.db import migrations
from django.db.models import F
from django.utils import timezone


def revoke_links(apps: Any, schema_editor: Any) -> None:
    """Revoke each open review link whose creator is no longer a member of the study's team."""
    now = timezone.now()
    reviews = apps.get_model("audits", "Review").objects.filter(revoked_at=None, expires_at__gt=now)
    reviews.exclude(pk__in=reviews.filter(study__team__members=F("created_by"))).update(revoked_at=now)


class Migration(migrations.Migration):
    dependencies = [("audits", "0002_anonymous_text_and_signer")]

    operations = [migrations.RunPython(revoke_links, migrations.RunPython.noop)]
