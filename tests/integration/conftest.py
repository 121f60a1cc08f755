from dataclasses import dataclass

import pytest

from tests.integration.deployment import deploy_services
from tests.integration.servers import S3, PostgreSQL, Redis, Servers, run_servers
from tests.support import factories


@pytest.fixture(autouse=True)
def _disable_instance_metadata(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture(scope="session")
def servers():
    with run_servers(PostgreSQL, Redis, S3) as running_servers:
        yield Servers(*running_servers)


@pytest.fixture(scope="session")
def _deployment(servers, tmp_path_factory):
    with deploy_services(tmp_path_factory.mktemp("production"), servers, s3=True) as deployment:
        deployment.start_all()
        yield deployment


@pytest.fixture
def production(_deployment, servers):
    """Yield the session's deployment, with its vault on S3. Restart any process that the test stopped."""
    yield _deployment
    core_processes = (_deployment.web, _deployment.short_worker, _deployment.long_worker, _deployment.sweeper)
    for process in _deployment.processes:
        if process not in core_processes:
            process.stop()
    for process in (servers.postgresql, servers.redis, *core_processes):
        if process.process.poll() is not None:
            process.start()


@dataclass
class BaselineStudy:
    files: dict
    cohort: str
    study: str
    result: dict


@pytest.fixture(scope="session")
def baseline(_deployment):
    users, files = _deployment.users, factories.make_cohort_files(factories.simulate_samples(seed=1))
    cohort = users.wait_for_deposit(users.deposit(files))
    study = users.approve(users.lock_and_request(users.draft_study(cohort)))
    return BaselineStudy(files, cohort, study, users.wait_for_results(study))


@pytest.fixture
def study(production, baseline):
    """Return a copy of the baseline study that awaits approval, with the workers idle."""
    requested_study = production.users.lock_and_request(production.users.draft_study(baseline.cohort))
    production.wait_until_idle()
    return requested_study
