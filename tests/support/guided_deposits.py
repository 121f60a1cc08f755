"""Form data for a guided deposit of `factories.simulate_samples`."""

from registry.forms.column_mapping import build_field_name
from registry.models import Cohort
from tests.support import clients, factories
from tests.support.html_forms import open_form

COLUMN_FORM_DATA = {
    "name": "Simulated spreadsheet",
    "design": "prospective-cohort",
    "simulated": "on",
    "id": "id",
    "site": "site",
    "status_1": "relapse",
    "name_1": "relapse",
    build_field_name("covariate", "marker"): "number",
}


def build_values(role, column, **meaning_by_label):
    return {build_field_name(role, column, label): meaning for label, meaning in meaning_by_label.items()}


VALUE_FORM_DATA = build_values("status1", "relapse", yes="positive", no="negative")


def upload_files(client, files, *, in_process=True):
    """Upload `files` on the deposit page with `client`, run the worker, and return the cohort.

    `in_process` is passed to `run_pending_jobs`.
    """
    response = client.post("/cohorts/new/", clients.build_upload_data(files) | {"minimum": 5})
    factories.run_pending_jobs(in_process=in_process)
    return Cohort.objects.get(pk=response.url.split("/")[2])


def map_columns(client, cohort, columns=COLUMN_FORM_DATA, values=VALUE_FORM_DATA):
    for step, fields in (("columns", columns), ("values", values)):
        response = open_form(client, f"/cohorts/{cohort.pk}/{step}/").submit(fields)
        assert response.status_code == 200, response.context["form"].errors
    factories.run_pending_jobs()
    cohort.refresh_from_db()
