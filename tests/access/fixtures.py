"""Fixtures for the access tests: one user in each role, and one study and one cohort in each state."""

from types import SimpleNamespace

from rest_framework.test import APIClient

from registry.actions import cohorts, plans
from tests.access.permission_matrix import COHORT_SCENARIOS, STUDY_SCENARIOS
from tests.support import clients, factories, guided_deposits

_STATE_BY_SCENARIO = {"amending": "locked", "embargoed request": "requested", "embargoed report": "reported"}


def create_fixtures(embargo_until):
    users = {
        "anonymous": None,
        "nonmember": factories.make_user("nonmember"),
        "member": factories.make_user(),
        "custodian": factories.make_custodian(),
        "other custodian": factories.make_custodian(),
        "operator": factories.make_operator(),
    }
    fixtures = SimpleNamespace(
        users=users,
        team=factories.make_team(users["member"]),
        session_clients={role: clients.make_session_client(user) for role, user in users.items()},
        headers={
            role: {"Authorization": f"Bearer {clients.make_api_token(user)}"} if user else {}
            for role, user in users.items()
        },
    )
    fixtures.api_clients = {role: APIClient(headers=headers) for role, headers in fixtures.headers.items()}
    # Scenarios that leave a job queued are created last, because creating any other runs all pending jobs.
    fixtures.cohort = {name: _create_cohort_scenario(fixtures, name) for name in COHORT_SCENARIOS[:-1]}
    fixtures.study = {name: _create_study_scenario(fixtures, name, embargo_until) for name in STUDY_SCENARIOS}
    fixtures.cohort["uploaded"] = _create_cohort_scenario(fixtures, "uploaded")
    fixtures.site = {"site": SimpleNamespace(name="site", fixtures=fixtures)}
    return fixtures


def _create_cohort_scenario(fixtures, name):
    custodian = fixtures.users["custodian"]
    if name == "uploaded":
        cohort = factories.deposit_files(custodian, factories.make_cohort_files())
    elif name == "unconfirmed":
        client, samples = fixtures.session_clients["custodian"], factories.simulate_samples().assign(note="secret-cell")
        cohort = guided_deposits.upload_files(client, {"samples.csv": samples.to_csv(index=False).encode()})
        guided_deposits.map_columns(client, cohort)
    else:
        samples = factories.simulate_samples()
        if name == "rejected":
            samples.loc[3, "relapse"] = "secret-cell"
        cohort = factories.make_cohort(custodian, samples)
    if name == "destroyed":
        cohorts.destroy_data(actor=custodian, cohort=cohort)
    assert cohort.state == name.replace("unconfirmed", "draft")
    return SimpleNamespace(name=name, fixtures=fixtures, cohort=cohort, id=cohort.pk)


def _create_study_scenario(fixtures, name, embargo_until):
    member, marker = fixtures.users["member"], f"secret-{name.replace(' ', '-')}-"
    weights = {"steps": [{"name": "score", "kind": "linear", "weights": {"marker": 1 + STUDY_SCENARIOS.index(name)}}]}
    signature = factories.make_signature(
        fixtures.team, name=f"{marker}signature", population=f"{marker}population", **weights
    )
    cohort = factories.make_cohort(fixtures.users["custodian"])
    study = factories.make_study(
        _STATE_BY_SCENARIO.get(name, name),
        signature=signature,
        cohort=cohort,
        embargo_until=embargo_until if name.startswith("embargoed") else None,
        title=f"{marker}title",
        disclosures=factories.PLAN["disclosures"] | {"funding": f"{marker}funding"},
    )
    if name == "amending":
        plans.propose_plan(
            actor=member, study=study, spec=factories.make_plan_spec(signature, cohort, title="secret-proposal")
        )
        factories.run_pending_jobs()
        study.refresh_from_db()
    secrets = [marker, study.plan.digest, signature.digest]
    return SimpleNamespace(
        name=name,
        fixtures=fixtures,
        study=study,
        cohort=cohort,
        id=study.pk,
        secrets=secrets,
        approval=study.plan.approvals.first(),
    )
