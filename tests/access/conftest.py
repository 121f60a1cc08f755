from datetime import timedelta

import pytest
from django.utils import timezone

from tests.access.fixtures import create_fixtures
from tests.access.permission_matrix import list_rule_modules


@pytest.fixture
def access_fixtures(db, settings):
    settings.RATE_LIMITS = dict.fromkeys(settings.RATE_LIMITS, 10**6)
    fixtures = create_fixtures(timezone.localdate() + timedelta(days=30))
    for module in list_rule_modules():
        if hasattr(module, "extend_fixtures"):
            module.extend_fixtures(fixtures)
    return fixtures
