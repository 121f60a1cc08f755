import pytest
from django.apps import apps
from django.core.exceptions import ImproperlyConfigured
from django.db import IntegrityError, connection, transaction

from evaluations.actions.reproductions import queue_reproduction
from registry.actions.studies import add_publication
from registry.db.immutability_triggers import VIOLATION_MESSAGE, ImmutabilityRule, enforce_immutability
from registry.models import Plan
from tests.support import factories

pytestmark = pytest.mark.django_db

ASSIGNMENTS_BY_TABLE = {
    "registry_ledgerentry": "time = '2001-01-01'",
    "registry_node": "position = position + 1000",
    "registry_checkpoint": "note = ''",
    "registry_signature": "document = '{}'",
    "registry_plan": "locked_at = NULL",
    "registry_cohortuse": "role = 'development'",
    "registry_disclosure": "funding = 'Nobody'",
    "registry_preflight": "state = 'failed'",
    "registry_cohort": "digest = ''",
    "registry_vaultfile": "digest = ''",
    "registry_fingerprint": "token = 0",
    "registry_study": "state = 'withdrawn'",
    "registry_investigator": "id = id + 1000",
    "registry_approval": "decided_by_id = NULL",
    "registry_decryption": "purpose = 'other'",
    "registry_publication": "doi = ''",
    "evaluations_evaluation": "document = '{}'",
    "evaluations_reproduction": "answer = 'different'",
    "audits_audit": "critical = NOT critical",
    "audits_finding": "status = 'passed'",
    "audits_report": "study_id = 'PS-1'",
}
MUTABLE_MODELS = {
    "SiteTask",
    "AnonymousText",
    "CompletedRequest",
    "ConfidentialEvidence",
    "DepositDraft",
    "Invitation",
    "Job",
    "Judgement",
    "Notice",
    "SignOffDraft",
    "Team",
    "Token",
    "User",
}


def is_rejected(statement):
    try:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET CONSTRAINTS ALL IMMEDIATE" if connection.vendor == "postgresql" else "SELECT 1")
            cursor.execute(statement)
            transaction.set_rollback(True)
    except IntegrityError as error:
        return VIOLATION_MESSAGE in str(error)
    return False


def test_locked_rows_reject_sql_update_delete_and_truncate():
    study = factories.make_study()
    add_publication(actor=study.team.members.get(), study=study, doi="10.1234/a")
    queue_reproduction(study=study)
    factories.run_pending_jobs()
    bulk_delete_template = (
        "TRUNCATE {0} CASCADE" if connection.vendor == "postgresql" else "REPLACE INTO {0} SELECT * FROM {0}"
    )
    statements = [
        statement
        for table, assignment in ASSIGNMENTS_BY_TABLE.items()
        for statement in (
            f"UPDATE {table} SET {assignment}",
            f"DELETE FROM {table}",
            bulk_delete_template.format(table),
        )
    ]
    assert [statement for statement in statements if not is_rejected(statement)] == []
    assert not is_rejected("UPDATE registry_cohort SET minimum = 10")


def test_draft_plan_document_is_immutable():
    factories.make_study("draft")
    assert is_rejected("UPDATE registry_plan SET document = '{}'")


def test_running_study_plan_is_immutable():
    factories.make_study("running")
    assert is_rejected("UPDATE registry_study SET plan_id = NULL")
    assert is_rejected("UPDATE registry_study SET unblinded_at = NULL")


@pytest.mark.parametrize(
    "rule",
    [
        ImmutabilityRule(columns=("digest", "renamed")),
        ImmutabilityRule("OLD.renamed IS NOT NULL"),
        ImmutabilityRule(unless="NEW.renamed = 1"),
    ],
)
def test_rule_with_unknown_column_is_rejected(rule):
    with pytest.raises(ImproperlyConfigured, match=r"Plan name unknown columns: \['renamed'\]"):
        enforce_immutability(rule)(Plan)


def test_every_model_has_triggers_or_is_listed_as_mutable():
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT tbl_name FROM sqlite_master WHERE type = 'trigger'"
            if connection.vendor == "sqlite"
            else "SELECT tgrelid::regclass::text FROM pg_trigger WHERE NOT tgisinternal"
        )
        tables_with_triggers = {table for (table,) in cursor.fetchall()}
    models = [model for app in ("registry", "evaluations", "audits") for model in apps.get_app_config(app).get_models()]
    assert {model.__name__ for model in models if model._meta.db_table not in tables_with_triggers} == MUTABLE_MODELS
