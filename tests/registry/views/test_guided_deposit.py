import io
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from django.core import mail
from django.core.files.storage import storages
from django.db import connection
from django.utils import timezone

from prespec.cli import main
from prespec.operations.integrity.database_checks import find_document_errors
from registry.actions import accounts, custody
from registry.actions.deposit_drafts import DRAFT_LIFETIME, delete_expired_drafts
from registry.models import Cohort, DepositDraft, Event, LedgerEntry, VaultFile
from registry.vault.maintenance import verify_vault_files
from tests.support import clients, factories
from tests.support.guided_deposits import COLUMN_FORM_DATA, VALUE_FORM_DATA, build_values, map_columns, upload_files
from tests.support.html_forms import find_form, open_form

pytestmark = pytest.mark.django_db
CONFIRMATION_DATA = {"checked": "on"}


def encode_csv(table):
    return table.to_csv(index=False).encode()


def simulate_matrix(ids):
    values = np.random.default_rng(0).normal(size=(6, len(ids))).round(3)
    return pd.DataFrame(values, [f"GENE{number}" for number in range(6)], ids).rename_axis("gene").reset_index()


def dump_database():
    with connection.cursor() as cursor:
        tables = connection.introspection.table_names()
        rows = []
        for table in tables:
            cursor.execute(f"SELECT * FROM {table}")
            rows += cursor.fetchall()
    return str(rows)


def is_stored(file):
    return storages["vault"].exists(file.stored_as)


@pytest.fixture
def custodian():
    return factories.make_custodian()


@pytest.fixture
def browser(custodian):
    return clients.make_session_client(custodian)


@pytest.fixture
def draft(browser):
    return upload_files(browser, {"samples.csv": encode_csv(factories.simulate_samples())})


def test_spreadsheet_is_mapped_checked_and_confirmed(browser, client):
    samples = factories.simulate_samples()
    cohort = upload_files(browser, {"samples.csv": encode_csv(samples)}, in_process=False)
    url = cohort.get_absolute_url()
    assert f"{url}columns/" in browser.get(url).text
    suggestions = open_form(browser, f"{url}columns/").data
    assert [suggestions[name] for name in ("id", "status_1", "site", "unit_1")] == ["id", "relapse", "site", ""]
    map_columns(browser, cohort)
    assert f"<dt>Events</dt><dd>{(samples.relapse == 'yes').sum()}</dd>" in browser.get(f"{url}confirm/").text
    assert client.get(url).status_code == 404

    form = open_form(browser, f"{url}confirm/")
    assert [
        form.submit().status_code,
        form.submit(CONFIRMATION_DATA).status_code,
        form.submit(CONFIRMATION_DATA).status_code,
    ] == [
        400,
        200,
        200,
    ]
    assert "Simulated spreadsheet" in client.get(url).text
    assert (LedgerEntry.objects.filter(event=Event.COHORT_ACCEPTED).count(), DepositDraft.objects.count()) == (1, 0)
    study = factories.make_study("draft", cohort=Cohort.objects.get())
    assert (study.plan.preflight.state, list(find_document_errors())) == ("passed", [])


def test_workbook_is_mapped_to_survival_endpoint_and_arms(browser):
    samples, rng = factories.simulate_samples(), np.random.default_rng(1)
    samples["os_months"] = rng.uniform(1, 90, len(samples)).round(1)
    samples["os_status"] = rng.choice(["Dead", "Alive", "Other"], len(samples))
    samples["arm"] = rng.choice(["A", "B"], len(samples))
    with pd.ExcelWriter(workbook := io.BytesIO()) as writer:
        samples.to_excel(writer, sheet_name="Clinical", index=False)
        simulate_matrix(samples.id).to_excel(writer, sheet_name="Expression", index=False)
    cohort = upload_files(browser, {"trial.xlsx": workbook.getvalue()})
    url = cohort.get_absolute_url()
    open_form(browser, f"{url}table/").submit({"samples": "trial.xlsx", "sheet": "Absent"})
    factories.run_pending_jobs()
    assert "has no sheet" in browser.get(url).text
    form = open_form(browser, f"{url}table/")
    assert [form.submit({"samples": "trial.xlsx", "sheet": "Clinical"}).status_code for _ in range(2)] == [200, 200]
    factories.run_pending_jobs()
    assert DepositDraft.objects.get().revision == 3

    columns = COLUMN_FORM_DATA | {"status_1": "os_status", "time_1": "os_months", "name_1": "os", "treatment": "arm"}
    assert "Choose the unit" in open_form(browser, f"{url}columns/").submit(columns).text
    columns |= {"unit_1": "months", "features": "trial.xlsx", "features_sheet": "Expression"}
    values = build_values("status1", "os_status", Dead="event", Alive="censored", Other="competing")
    map_columns(browser, cohort, columns, values | build_values("arm", "arm", A="control", B="treated"))
    open_form(browser, f"{url}confirm/").submit(CONFIRMATION_DATA)
    cohort = Cohort.objects.get()
    totals, counts = cohort.exact_totals.endpoints["os"], samples.os_status.value_counts()
    assert (totals.events, totals.competing, cohort.assayed_count) == (counts["Dead"], counts["Other"], 80)
    assert totals.person_years == pytest.approx(samples.os_months.sum() / 12, rel=0.01)
    assert (cohort.spec.treatment.treated, cohort.spec.treatment.randomised) == (("B",), False)


def test_case_cohort_sample_is_mapped_with_delayed_entry(browser, client):
    samples, rng = factories.simulate_samples(), np.random.default_rng(1)
    is_in_subcohort = (samples.relapse == "no") | (rng.random(len(samples)) < 0.2)
    samples["entry_days"], samples["exit_days"] = rng.integers([0, 100], [100, 3000], (len(samples), 2)).T
    cohort = upload_files(browser, {"samples.csv": encode_csv(samples.assign(subcohort=is_in_subcohort.astype(int)))})
    url = cohort.get_absolute_url()
    columns = COLUMN_FORM_DATA | {"time_1": "exit_days", "entry_1": "entry_days", "unit_1": "days"}
    columns |= {"subcohort": "subcohort"}
    assert "from whom the subcohort was drawn" in open_form(browser, f"{url}columns/").submit(columns).text
    values = build_values("status1", "relapse", yes="event", no="censored")
    map_columns(browser, cohort, columns | {"cohort_size": "400"}, values)
    open_form(browser, f"{url}confirm/").submit(CONFIRMATION_DATA)
    spec = Cohort.objects.get().spec
    assert (spec.sampling.total_cohort_size, spec.endpoints["relapse"].entry_column.name) == (400, "entry_days")
    assert "case-cohort" in client.get(url).text.lower()


def test_export_is_mapped_with_two_time_columns_a_filter_and_a_prefix(browser, client):
    samples, rng = factories.simulate_samples(), np.random.default_rng(1)
    days, has_event = pd.Series(rng.integers(1, 3000, len(samples))), samples.relapse == "yes"
    samples = samples.assign(relapse_days=days.where(has_event), visit_days=days.mask(has_event), tissue="Tumor")
    samples.loc[:9, "tissue"] = "Normal"
    matrix = simulate_matrix("LFQ intensity " + samples.id)
    cohort = upload_files(browser, {"samples.csv": encode_csv(samples), "proteins.csv": encode_csv(matrix)})
    url = cohort.get_absolute_url()
    columns = COLUMN_FORM_DATA | {"time_1": "relapse_days", "fallback_time_1": "visit_days", "unit_1": "days"}
    columns |= {"features": "proteins.csv", "features_prefix": "LFQ intensity", "filter": "relapse"}
    assert "selected by an outcome" in open_form(browser, f"{url}columns/").submit(columns).text
    values = build_values("status1", "relapse", yes="event", no="censored")
    values |= build_values("filter", "tissue", Tumor="keep", Normal="exclude")
    map_columns(browser, cohort, columns | {"filter": "tissue"}, values)
    open_form(browser, f"{url}confirm/").submit(CONFIRMATION_DATA)
    cohort = Cohort.objects.get()
    assert (cohort.exact_totals.endpoints["relapse"].patients, cohort.assayed_count) == (70, 70)
    assert "<dd>tissue is Tumor</dd>" in client.get(url).text


@pytest.mark.parametrize("content", [b"", b"id,relapse\n", b"%PDF-1.7\0\xff\xfe", b"PK\x03\x04truncated"])
def test_unreadable_upload_shows_error_and_can_be_deleted(browser, content):
    cohort = upload_files(browser, {"samples.csv": content})
    url, (problem,) = cohort.get_absolute_url(), cohort.draft.problems
    assert (problem.file, problem.code in browser.get(url).text) == ("samples.csv", True)
    assert browser.get(f"{url}columns/").status_code == 409
    assert "The deposit is deleted" in open_form(browser, f"{url}delete/").submit().text


def test_upload_form_deposits_once_and_not_after_role_is_revoked(browser, custodian):
    form, files = open_form(browser, "/cohorts/new/"), {"samples.csv": encode_csv(factories.simulate_samples())}
    assert [form.submit(clients.build_upload_data(files)).status_code for _ in range(2)] == [200, 200]
    accounts.vet_custodian(actor=factories.make_operator(), user=custodian, vetted=False)
    assert form.submit(clients.build_upload_data(files) | {"minimum": 6}).status_code == 403
    assert (Cohort.objects.count(), VaultFile.objects.count()) == (1, 1)


def test_values_must_all_be_assigned_and_include_event(browser, draft):
    open_form(browser, f"/cohorts/{draft.pk}/columns/").submit(COLUMN_FORM_DATA)
    form = open_form(browser, f"/cohorts/{draft.pk}/values/")
    assert form.submit(build_values("status1", "relapse", yes="positive")).status_code == 400
    assert "needs an event value" in form.submit(build_values("status1", "relapse", yes="negative", no="negative")).text
    assert browser.get(f"/cohorts/{draft.pk}/confirm/").status_code == 409


def test_mapping_error_keeps_files_and_answers(browser, draft):
    map_columns(browser, draft, COLUMN_FORM_DATA | {"id": "site"})
    assert "A specimen id is duplicated" in browser.get(draft.get_absolute_url()).text
    assert browser.get(f"/cohorts/{draft.pk}/columns/").context["form"]["name"].value() == COLUMN_FORM_DATA["name"]
    map_columns(browser, draft)
    assert DepositDraft.objects.get().summary.exact_totals.patients == 80


def test_labels_are_encrypted_and_reach_only_custodians(browser, caplog):
    samples = factories.simulate_samples().replace({"relapse": {"no": "CANARY-LABEL"}}).assign(note="CANARY-NOTE")
    cohort = upload_files(browser, {"samples.csv": encode_csv(samples)})
    url = cohort.get_absolute_url()
    map_columns(
        browser, cohort, values=build_values("status1", "relapse", yes="positive", **{"CANARY-LABEL": "negative"})
    )
    page = browser.get(f"{url}values/").text
    assert ("CANARY-LABEL" in page, "CANARY-NOTE" in page) == (True, False)
    assert "CANARY" not in dump_database() + caplog.text + str([message.body for message in mail.outbox])
    profile = str(DepositDraft.objects.get().profile_document)
    assert not [cell for cell in (*samples.id, *samples.marker.astype(str)) if cell in profile]
    assert clients.make_session_client(factories.make_custodian()).get(f"{url}values/").status_code == 404


def test_stale_pages_do_not_change_remapped_draft(browser, custodian, draft):
    colleague, url = factories.make_custodian(), draft.get_absolute_url()
    custody.add_custodian(actor=custodian, cohort=draft, email=colleague.email)
    map_columns(browser, draft)
    fields_by_step = {
        "table": {"samples": "samples.csv"},
        "columns": COLUMN_FORM_DATA,
        "values": VALUE_FORM_DATA,
        "confirm": CONFIRMATION_DATA,
        "delete": {},
    }
    forms = {step: open_form(browser, f"{url}{step}/") for step in fields_by_step}
    inverted_values = build_values("status1", "relapse", yes="negative", no="positive")
    map_columns(clients.make_session_client(colleague), draft, values=inverted_values)
    revision = DepositDraft.objects.get().revision

    responses = {step: form.submit(fields_by_step[step]) for step, form in forms.items()}
    assert {response.status_code for response in responses.values()} == {409}
    assert DepositDraft.objects.get().revision == revision
    assert "an event if relapse is no" in responses["confirm"].text
    assert find_form(responses["confirm"]).submit(CONFIRMATION_DATA).status_code == 200
    assert {form.submit(fields_by_step[step]).status_code for step, form in forms.items()} == {409}


def test_double_submission_saves_each_mapping_step_once(browser, draft):
    for step, fields in (("columns", COLUMN_FORM_DATA), ("values", VALUE_FORM_DATA)):
        form = open_form(browser, f"/cohorts/{draft.pk}/{step}/")
        assert [form.submit(fields).status_code, form.submit(fields).status_code] == [200, 200]
    assert DepositDraft.objects.get().revision == 3


def test_new_minimum_revalidates_draft(browser, draft):
    map_columns(browser, draft)
    open_form(browser, f"/cohorts/{draft.pk}/minimum/").submit({"minimum": 81})
    factories.run_pending_jobs()
    assert "cohort-below-minimum" in browser.get(draft.get_absolute_url()).text
    assert browser.post(f"/cohorts/{draft.pk}/confirm/", CONFIRMATION_DATA).status_code == 409


@pytest.fixture
def partial_join_files():
    """Return a deposit whose matrix has 10 of its 150 specimens and 3 others, with a file that is not referenced."""
    samples = factories.simulate_samples(patients=150)
    matrix = simulate_matrix([*samples.id[:10], "X1", "X2", "X3"])
    tables = {"matrix.csv": encode_csv(matrix), "names.csv": b"id,name\n"}
    return factories.make_cohort_files(samples, features="matrix.csv") | tables


def test_join_and_notes_are_shown_before_deposit_is_permanent(browser, client, partial_join_files):
    cohort = upload_files(browser, partial_join_files)
    url = cohort.get_absolute_url()
    page = browser.get(f"{url}confirm/").text
    assert (cohort.state, cohort.accepted_at, verify_vault_files()) == ("draft", None, [])
    for text in ("only 10 of the 150 specimens", "3 of the matrix&#x27;s specimens", "names.csv will be deleted"):
        assert text in page
    open_form(browser, f"{url}confirm/").submit(CONFIRMATION_DATA)
    assert "150, of which 10 are in the matrix" in browser.get(url).text
    assert "150, of which about 10% are in the matrix" in client.get(url).text


def test_check_command_prints_partial_join(partial_join_files, tmp_path):
    for name, content in partial_join_files.items():
        (tmp_path / name).write_bytes(content)
    assert (
        "matches only 10 of 150 specimens" in CliRunner().invoke(main, ["check", str(tmp_path / "cohort.yaml")]).output
    )


@pytest.mark.parametrize("is_draft", [False, True])
def test_api_deposit_keeps_only_named_files(
    custodian, partial_join_files, is_draft, django_capture_on_commit_callbacks
):
    api_client = clients.make_api_client(custodian)
    data = clients.build_upload_data(partial_join_files) | ({"draft": True} if is_draft else {})
    url = f"/api/v1/cohorts/{api_client.post('/api/v1/cohorts/', data, format='multipart').json()['id']}/"
    unused_file = VaultFile.objects.get(path="names.csv")
    with django_capture_on_commit_callbacks(execute=True):
        factories.run_pending_jobs()
        if is_draft:
            preview = api_client.get(f"{url}custody/").json()["draft"]
            assert (preview["assayed_count"], preview["unused_paths"]) == (10, ["names.csv"])
            assert preview["exact_totals"]["specimens"] == 150
            assert [api_client.post(f"{url}confirm/").status_code for _ in range(2)] == [200, 200]
    record = api_client.get(f"{url}custody/").json()
    assert (record["state"], record["assayed_count"], record["draft"]) == ("accepted", 10, None)
    assert [file.path for file in VaultFile.objects.all()] == ["cohort.yaml", "matrix.csv", "samples.csv"]
    assert (is_stored(unused_file), verify_vault_files(), list(find_document_errors())) == (False, [], [])
    assert api_client.post(f"{url}delete/").status_code == 409


def test_rejected_deposit_is_deleted_with_quoted_cells(browser):
    samples = factories.simulate_samples().replace({"relapse": {"no": "CANARY-STATUS"}})
    cohort = upload_files(browser, factories.make_cohort_files(samples))
    url = cohort.get_absolute_url()
    assert "CANARY-STATUS" in browser.get(url).text
    form = open_form(browser, f"{url}delete/")
    assert [form.submit(follow=False).url, form.submit(follow=False).url] == ["/workspace/", "/workspace/"]
    assert (Cohort.objects.get().rejection, cohort.files.count(), browser.get(url).status_code) == (None, 0, 404)
    assert all(cohort.pk not in browser.get(path).text for path in ("/workspace/", "/cohorts/"))
    assert LedgerEntry.objects.filter(event=Event.DEPOSIT_DELETED).count() == 1


def test_expired_draft_is_deleted_with_its_files(draft, django_capture_on_commit_callbacks):
    file = draft.files.get()
    with django_capture_on_commit_callbacks(execute=True):
        delete_expired_drafts()
    assert is_stored(file)
    DepositDraft.objects.update(changed_at=timezone.now() - DRAFT_LIFETIME - timedelta(minutes=1))
    with django_capture_on_commit_callbacks(execute=True):
        delete_expired_drafts()
    assert (is_stored(file), DepositDraft.objects.count(), VaultFile.objects.count()) == (False, 0, 0)
