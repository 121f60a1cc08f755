"""A site's requests to its registry: polls, answers and the custodian's approval."""

import logging
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from pydantic import ValidationError

from audits.core.federation.messages import Answer, Poll, PollResponse, SignedMessage, StudyRecord
from prespec.client import Client
from prespec.runner.state import SiteState
from prespec.runner.verification import is_proven, parse_checkpoint, verify_ledger_growth
from registry.core.base.errors import InputError, Problem
from registry.core.ledger.checkpoints import Checkpoint
from registry.core.studies.site_refusals import REFUSAL_DESCRIPTIONS

logger = logging.getLogger(__name__)


class SiteConnection:
    """The caller holds the lock of `state`."""

    def __init__(self, state: SiteState, client: Client) -> None:
        self.state, self.client, self.config = state, client, state.load_config()

    def answer_open_tasks(self) -> int:
        """Poll once, answer every task, and return the number of tasks that were closed."""
        from prespec.runner.execution import TaskExecution

        response, checkpoint = self._poll_registry()
        closed_count = 0
        for task in response.tasks:
            answer = TaskExecution(self.state, self.config, task, checkpoint, response.checkpoint).build_answer()
            if answer.refusal and answer.refusal == task.refusal:
                continue
            outcome = f"not run: {REFUSAL_DESCRIPTIONS[answer.refusal]}" if answer.refusal else "answered"
            try:
                self._send_message("answers", answer)
            except InputError as error:
                if error.problems[0].code == "no-server":
                    raise
                logger.error("The registry rejected the answer to task %s: %s", task.id, error)
                continue
            logger.info("%s, %s of %s: %s.", self.state.cohort_id, task.kind, task.study, outcome)
            closed_count += not answer.refusal
        return closed_count

    def fetch_locked_record(self, study_id: str) -> StudyRecord | None:
        """Return the locked plan of `study_id`, or None if it has not requested unblinding of this cohort.

        Raise InputError unless the ledger proves the lock.
        """
        response, checkpoint = self._poll_registry(study_id)
        record = response.record
        if record and (
            record.study != study_id or not is_proven(record, checkpoint, self.config, require_unblinding=False)
        ):
            message = f"The ledger does not prove that the registry's plan for {study_id} was locked on this cohort."
            raise InputError(Problem("not-proven", message, "Do not approve it. Contact the operator."))
        return record

    def _poll_registry(self, study_id: str | None = None) -> tuple[PollResponse, Checkpoint]:
        keys, earlier_note = self.config.registry_keys, self.state.load_checkpoint()
        earlier = parse_checkpoint(earlier_note, keys) if earlier_note else None
        poll = Poll(
            time=datetime.now(UTC),
            version=version("prespec"),
            ledger_size=earlier.size if earlier else 0,
            study=study_id,
        )
        try:
            response = PollResponse.model_validate(self._send_message("poll", poll))
        except ValidationError:
            message, hint = "The registry's response has an unknown format.", "Upgrade Prespec on this machine."
            raise InputError(Problem("bad-answer", message, hint, self.config.server)) from None
        checkpoint = verify_ledger_growth(response, earlier, keys)
        if checkpoint != earlier:
            self.state.save_checkpoint(response.checkpoint)
        return response, checkpoint

    def _send_message(self, endpoint: str, message: Poll | Answer) -> Any:
        path = f"sites/{self.state.cohort_id}/{endpoint}/"
        body = SignedMessage.from_message(message, self.state.load_signer(), self.state.cohort_id).model_dump()
        if isinstance(message, Answer):
            self.state.log_request(path, body)
        return self.client.post_json(path, json=body)
