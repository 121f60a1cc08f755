import gc
from unittest import mock

import httpx
import pytest

from tests.support.sites import Network, SiteMachine


@pytest.fixture
def network(db, monkeypatch):
    """Route the runners' requests to this process. Their preflights skip the dry run, which is slow."""
    network, thresholds = Network(), gc.get_threshold()
    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", lambda _, request: network.handle_request(request))
    with mock.patch("audits.core.runner.handlers.perform_dry_run"):
        yield network
    gc.set_threshold(*thresholds)


@pytest.fixture
def site(network, tmp_path):
    return SiteMachine.register_cohort(tmp_path / "North")
