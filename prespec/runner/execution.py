"""Deciding whether a site runs a task, and running it with the same handlers as a registry's sandbox."""

import logging
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from audits.core.federation.local_plans import build_local_plan, get_family_size
from audits.core.federation.messages import Answer, Task
from audits.core.history import History
from audits.core.overlap.summaries import ReleaseSummary, summarize_release
from audits.core.runner import requests
from audits.core.runner.dispatch import load_handler
from prespec.runner.cohort_files import read_deposit
from prespec.runner.state import SiteConfig, SiteState, StoredEvaluation
from prespec.runner.verification import is_proven
from registry.core.base.errors import InputError, Problem
from registry.core.base.progress import ignore_progress
from registry.core.ledger.checkpoints import Checkpoint
from registry.core.ledger.digests import compute_digest
from registry.core.sandbox.decrypted_deposit import DecryptedDeposit
from registry.core.specs.plan import Plan
from registry.core.specs.signature import Signature
from registry.core.specs.stored import UnsupportedFormatError, load_stored
from registry.core.studies.site_refusals import Refusal

logger = logging.getLogger(__name__)


class _RefusalError(Exception):
    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal)
        self.refusal = refusal


@dataclass(frozen=True)
class TaskExecution:
    """One task at one site. The registry chooses the plan, and nothing that protects the cohort."""

    state: SiteState
    config: SiteConfig
    task: Task
    checkpoint: Checkpoint
    checkpoint_note: str

    def build_answer(self) -> Answer:
        task = self.task
        fields: dict[str, Any] = {
            "task": task.id,
            "study": task.study,
            "plan": task.compute_digests()["plan"],
            "checkpoint": self.checkpoint_note,
        }
        try:
            if task.kind != "evaluation":
                return Answer(**fields, response=self._run_check())
            return Answer(**fields | self._evaluate_once())
        except _RefusalError as error:
            return Answer(**fields, refusal=error.refusal)
        except UnsupportedFormatError:
            message = f"The site runs Prespec {version('prespec')}, which cannot read this plan or its signatures."
            return Answer(**fields, problems=[Problem("runner-too-old", message, "Ask its custodian to upgrade it.")])
        except InputError as error:
            logger.warning("Task %s failed:\n%s", task.id, error)
            return Answer(**fields, problems=[problem.redact_row_details() for problem in error.problems])
        except Exception:  # The message may quote a cell, so it stays in the site's log.
            logger.exception("Task %s raised an error.", task.id)
            return Answer(**fields, refusal="error")

    def _evaluate_once(self) -> dict[str, Any]:
        """Return the answer's fields for the study's evaluation, which is computed only if none is stored."""
        if not is_proven(self.task, self.checkpoint, self.config, require_unblinding=True):
            raise _RefusalError("not-proven")
        if (evaluation := self._find_evaluation()) is None:
            approval = self.state.find_approval(self.task.study)
            if approval is None or approval.digests != self.task.compute_digests():
                raise _RefusalError("not-approved")
            family_size = get_family_size(load_stored(Plan, self.task.plan))
            fields = self._build_plan_fields() | self._build_run_fields()
            request = requests.EvaluationRequest(**fields, family_size=family_size)
            response = self._execute_request(request)
            if "results" not in response:
                return {"response": response}
            evaluation = StoredEvaluation(
                record=self.task,
                evaluated_at=datetime.now(UTC),
                checkpoint=self.checkpoint_note,
                development_id=request.study.development_id,
                min_cell_size=request.min_cell_size,
                results=response["results"],
                confidential_evidence=response["confidential_evidence"].get(self.state.cohort_id, {}),
            )
            self.state.save_evaluation(evaluation)
        response = {"results": evaluation.results, "confidential_evidence": {}}
        return {"response": response, "checkpoint": evaluation.checkpoint}

    def _find_evaluation(self) -> StoredEvaluation | None:
        evaluation = self.state.find_evaluation(self.task.study)
        if evaluation and evaluation.record.compute_digests() != self.task.compute_digests():
            raise _RefusalError("already-evaluated")
        return evaluation

    def _run_check(self) -> dict[str, Any]:
        """Return the response to a task that releases no estimate, and so needs no approval."""
        request: requests.AnyRequest
        match self.task.kind:
            case "preflight":
                fields = self._build_plan_fields() | self._build_run_fields()
                request = requests.PreflightRequest(**fields, other_signatures=self._load_other_signatures())
            case "overlap-check":
                request = requests.OverlapCheckRequest(**self._build_plan_fields())
            case "similarity":
                request = requests.SimilarityRequest(
                    study=self._build_specs(), other_signatures=self._load_other_signatures()
                )
            case _:
                # The site compares with its own record. A registry's copy could hold guesses at the exact values.
                if (evaluation := self._find_evaluation()) is None:
                    raise _RefusalError("not-evaluated")
                specs = self._build_specs().model_copy(update={"development_id": evaluation.development_id})
                request = requests.ReproductionRequest(study=specs, stored_results=evaluation.results)
        return self._execute_request(request, uses_quota=True)

    def _execute_request(self, request: Any, *, uses_quota: bool = False) -> dict[str, Any]:
        deposits = self._read_deposits(request.study.development_id)
        if uses_quota and not self.state.consume_check_quota(compute_digest(request.model_dump(mode="json"))):
            raise _RefusalError("quota")
        return load_handler(request)(deposits, ignore_progress).model_dump(mode="json")

    def _read_deposits(self, development_id: str | None) -> dict[str, DecryptedDeposit]:
        config, secret = self.config, self.state.load_secret()
        try:
            deposits = {self.state.cohort_id: read_deposit(config.spec_path, secret, config.spec_document)}
            if development_id in config.public_cohorts:
                deposits[development_id] = read_deposit(config.public_cohorts[development_id], secret)
        except InputError as error:
            logger.error("%s", error)
            raise _RefusalError("files-changed") from None
        if deposits[self.state.cohort_id].compute_digests() != config.file_digests:
            raise _RefusalError("files-changed")
        return deposits

    def _build_specs(self) -> requests.StudySpecs:
        task, cohort_id = self.task, self.state.cohort_id
        signature = load_stored(Signature, task.signature)
        development_id = signature.development.cohort if signature.development else None
        has_development = development_id in (cohort_id, *self.config.public_cohorts)
        return requests.StudySpecs(
            plan=build_local_plan(load_stored(Plan, task.plan), cohort_id, self.config.spec_document["name"]),
            signature=signature,
            comparator=load_stored(Signature, task.comparator) if task.comparator else None,
            validation_ids=[cohort_id],
            development_id=development_id if has_development else None,
        )

    def _build_plan_fields(self) -> dict[str, Any]:
        summaries = [
            summarize_release(stored.results, [self.state.cohort_id], stored.development_id, stored.min_cell_size)
            for stored in self.state.list_evaluations()
        ]
        return {
            "study": self._build_specs(),
            "min_cell_size": self._get_min_cell_size(),
            "earlier_releases": requests.EarlierReleases(
                summaries=list(map(ReleaseSummary.model_validate, summaries)), duplicate_ids=[], duplicates_by_cohort={}
            ),
        }

    def _build_run_fields(self) -> dict[str, Any]:
        totals, is_public = self.config.totals, self.config.spec_document["public"]
        return {
            "totals": [totals if is_public else totals.apply_minimum(self._get_min_cell_size())],
            "history": self.task.history or History(locked_at=datetime.now(UTC)),
        }

    def _get_min_cell_size(self) -> int:
        # By varying it between unapproved checks, a registry could recover the counts that it rounds.
        return max(self.task.min_cell_size if self.task.kind == "evaluation" else 0, self.config.min_cell_size)

    def _load_other_signatures(self) -> dict[str, Signature]:
        """Return those of the task's other signatures that this site has evaluated.

        Each comparison reveals one bit, so with arbitrary signatures one task could read a patient's measurements.
        """
        records = [evaluation.record for evaluation in self.state.list_evaluations()]
        documents = [document for record in records for document in (record.signature, record.comparator)]
        other_signatures = self.task.other_signatures.items()
        return {pk: load_stored(Signature, document) for pk, document in other_signatures if document in documents}
