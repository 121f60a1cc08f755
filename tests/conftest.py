import pytest
from django.core.cache import cache
from hypothesis import HealthCheck, settings

from registry.accounts import rate_limits
from tests.support import factories
from tests.support.child_faults import ChildFaults

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _reset_sample_seeds(request):
    factories.reset_sample_seeds(request.node.nodeid)


@pytest.fixture(autouse=True)
def _clear_cache():
    """Clear the rate limits and the cached checkpoint, whose ledger is rolled back after each test."""
    cache.clear()
    rate_limits.local_limiter.storage.reset()
    yield
    cache.clear()


@pytest.fixture
def faults(tmp_path, monkeypatch):
    """Return a `ChildFaults` that applies to every sandbox process that this test starts."""
    child_faults = ChildFaults(tmp_path / "faults")
    monkeypatch.setenv("PYTHONPATH", str(child_faults.directory))
    return child_faults
