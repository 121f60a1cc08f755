import pytest
from django.core import mail

from prespec.operations.integrity.database_checks import find_state_errors
from registry.actions import custody
from registry.models import Approval, Cohort, Event, LedgerEntry
from tests.support import clients, factories
from tests.support.html_forms import find_form, open_form

pytestmark = pytest.mark.django_db


def take_notifications():
    """Deliver the queued email, and return and clear each recipient's subjects without the id prefix."""
    factories.run_pending_jobs()
    subjects = {}
    for message in mail.outbox:
        subjects.setdefault(message.to[0], []).append(message.subject.split(": ")[-1])
    mail.outbox.clear()
    return subjects


def count_entries(event):
    return LedgerEntry.objects.filter(event=event).count()


@pytest.fixture
def operator_client():
    return clients.make_session_client(factories.make_operator())


def test_unvetting_sole_custodian_warns_and_hands_over(operator_client):
    study, successor = factories.make_study("requested"), factories.make_custodian()
    approval = study.plan.approvals.get()
    cohort = approval.cohort
    url = f"/people/{cohort.depositor_id}/unvet/"
    assert cohort.pk in operator_client.get(url).text
    form = open_form(operator_client, url)
    assert [form.submit().status_code, form.submit({"email": cohort.depositor.email}).status_code] == [400, 400]
    assert cohort.custodians.get().is_custodian
    take_notifications()

    assert [form.submit({"email": successor.email}).status_code for _ in range(2)] == [200, 200]
    assert (cohort.custodians.get(), count_entries(Event.CUSTODY_HANDED_OVER)) == (successor, 1)
    notifications = take_notifications()
    assert notifications[successor.email] == ["you are a custodian"]
    assert "the cohort was handed over" in notifications[cohort.depositor.email]
    assert clients.make_session_client(successor).get(f"/approvals/{approval.pk}/approve/").status_code == 200


def test_stale_unvet_page_does_not_orphan_new_cohort(operator_client):
    custodian = factories.make_custodian()
    url = f"/people/{custodian.pk}/unvet/"
    form = open_form(operator_client, url)
    cohort = factories.make_cohort(custodian)
    response = form.submit()
    assert (response.status_code, cohort.pk in response.text, cohort.custodians.get().is_custodian) == (409, True, True)
    assert find_form(response).submit({"leave_orphaned": "on"}).status_code == 200
    assert not cohort.custodians.get().is_custodian


def test_orphaned_cohort_is_flagged_and_handed_over_once(client):
    study, operator = factories.make_study("locked"), factories.make_user(is_operator=True, is_custodian=True)
    cohort, (first_custodian, second_custodian) = (
        study.plan.uses.get().cohort,
        (factories.make_custodian() for _ in range(2)),
    )
    api_client, operator_client = clients.make_api_client(operator), clients.make_session_client(operator)
    response = api_client.put(f"/api/v1/accounts/{cohort.depositor_id}/", {"is_custodian": False})
    assert response.json()["orphaned_cohorts"] == [cohort.pk]
    url = f"/cohorts/{cohort.pk}/hand-over/"
    assert url in operator_client.get("/workspace/").text
    assert "has no vetted custodian" in client.get(cohort.get_absolute_url()).text
    response = clients.make_api_client(study.team.members.get()).post(f"/api/v1/studies/{study.pk}/request/")
    assert "has no vetted custodian" in response.json()["detail"]

    form = open_form(operator_client, url)
    assert form.submit({"email": operator.email}).status_code == 400
    assert api_client.post(f"/api/v1{url}", {"email": first_custodian.email}).status_code == 200
    assert form.submit({"email": second_custodian.email}).status_code == 409
    assert cohort.custodians.get() == first_custodian

    api_client.put(f"/api/v1/accounts/{first_custodian.pk}/", {"is_custodian": False})
    assert [form.submit({"email": second_custodian.email}).status_code for _ in range(2)] == [200, 200]
    assert (cohort.custodians.get(), count_entries(Event.CUSTODY_HANDED_OVER)) == (second_custodian, 2)


def test_custodians_are_notified_of_each_change(operator_client):
    cohort, second_custodian, third_custodian = (
        factories.make_cohort(),
        factories.make_custodian(),
        factories.make_custodian(),
    )
    first_custodian, url = cohort.depositor, cohort.get_absolute_url()
    custody.add_custodian(actor=first_custodian, cohort=cohort, email=second_custodian.email)
    client = clients.make_session_client(second_custodian)
    take_notifications()

    open_form(client, f"{url}add-custodian/").submit({"email": third_custodian.email})
    assert take_notifications() == {
        first_custodian.email: ["a custodian was added"],
        third_custodian.email: ["you are a custodian"],
    }
    clients.make_api_client(second_custodian).post(f"/api/v1{url}remove-custodian/", {"email": third_custodian.email})
    assert take_notifications() == {
        first_custodian.email: ["a custodian was removed"],
        third_custodian.email: ["you are no longer a custodian"],
    }
    open_form(client, f"{url}minimum/").submit({"minimum": 8})
    assert take_notifications() == {first_custodian.email: ["the minimum group size changed"]}
    open_form(operator_client, f"/people/{second_custodian.pk}/unvet/").submit()
    notifications = take_notifications()
    assert notifications[first_custodian.email] == ["a custodian's role was revoked"]
    assert notifications[second_custodian.email][0].endswith("You are no longer a custodian")


def test_destroy_names_other_deposits_and_notifies_their_custodians():
    samples = factories.simulate_samples()
    cohort, unrelated_cohort = factories.make_cohort(samples=samples), factories.make_cohort()
    client, url = clients.make_session_client(cohort.depositor), f"/cohorts/{cohort.pk}/destroy/"
    form = open_form(client, url)
    duplicate = factories.make_cohort(samples=samples)
    response = form.submit({"understood": "on"})
    assert (response.status_code, duplicate.pk in response.text, unrelated_cohort.pk in response.text) == (
        409,
        True,
        False,
    )
    assert Cohort.objects.get(pk=cohort.pk).state == "accepted"
    take_notifications()

    form = find_form(response)
    assert [form.submit().status_code for _ in range(2)] == [200, 200]
    assert take_notifications() == {duplicate.depositor.email: ["another deposit was destroyed"]}
    assert duplicate.pk in client.get(cohort.get_absolute_url()).text
    response = clients.make_api_client(cohort.depositor).get(f"/api/v1/cohorts/{cohort.pk}/custody/")
    assert response.json()["other_deposits"] == [duplicate.pk]


@pytest.fixture
def approvals():
    """Return the two approvals of a request on two cohorts. The first is approved and the second is pending."""
    cohorts = [factories.make_cohort(name=f"Simulated cohort {number}") for number in (1, 2)]
    study = factories.make_study("requested", cohort=cohorts[0], cohorts=[cohort.pk for cohort in cohorts])
    first_approval, second_approval = study.plan.approvals.all()
    approve(first_approval)
    take_notifications()
    return first_approval, second_approval


def approve(approval):
    response = clients.make_api_client(approval.cohort.depositor).post(f"/api/v1/approvals/{approval.pk}/approve/")
    approval.plan.study.refresh_from_db()
    return response


def test_withdrawn_approval_holds_study_until_approved_again(approvals):
    first_approval, second_approval = approvals
    study, client = first_approval.plan.study, clients.make_session_client(first_approval.cohort.depositor)
    url = f"/approvals/{first_approval.pk}/withdraw/"
    assert all(url in client.get(page.get_absolute_url()).text for page in (study, first_approval.cohort))
    form = open_form(client, url)
    assert [form.submit().status_code, form.submit().status_code] == [200, 200]
    assert count_entries(Event.APPROVAL_WITHDRAWN) == 1
    assert take_notifications() == {study.team.members.get().email: ["an approval was withdrawn"]}
    assert "withdrawn by" in client.get(study.get_absolute_url()).text

    assert [approve(second_approval).status_code, approve(first_approval).status_code, study.state] == [
        200,
        409,
        "requested",
    ]
    approve(Approval.objects.get(state="pending"))
    study.refresh_from_db()
    assert (study.state, list(find_state_errors())) == ("running", [])


def test_approval_cannot_be_withdrawn_after_unblinding(approvals):
    first_approval, second_approval = approvals
    form = open_form(
        clients.make_session_client(first_approval.cohort.depositor), f"/approvals/{first_approval.pk}/withdraw/"
    )
    approve(second_approval)
    response = form.submit()
    assert (response.status_code, "already unblinded" in response.text) == (409, True)
    api_client = clients.make_api_client(first_approval.cohort.depositor)
    assert api_client.post(f"/api/v1/approvals/{first_approval.pk}/withdraw/").status_code == 409
    assert count_entries(Event.APPROVAL_WITHDRAWN) == 0
