"""The handlers of requests on a new deposit. They do not import the pipeline, which is slow to import."""

from collections.abc import Mapping
from dataclasses import replace

from audits.core.runner.requests import DepositRequest, ProfileRequest
from evaluations.core.data.deposit_summary import summarize_deposit
from registry.core.base.progress import ProgressCallback
from registry.core.cohorts.summary import DepositSummary
from registry.core.cohorts.upload_profile import UploadProfile
from registry.core.sandbox.decrypted_deposit import DecryptedDeposit
from registry.core.scaffolding.upload_profiling import profile_upload


def validate_deposit(
    request: DepositRequest, deposits: Mapping[str, DecryptedDeposit], progress: ProgressCallback
) -> DepositSummary:
    deposit = replace(deposits[request.cohort_id], spec=request.spec_document)
    return summarize_deposit(deposit, progress, min_cell_size=request.min_cell_size)


def profile_deposit(
    request: ProfileRequest, deposits: Mapping[str, DecryptedDeposit], progress: ProgressCallback
) -> UploadProfile:
    progress("Reading the tables", 0, 1)
    deposit = deposits[request.cohort_id]
    files = {path: deposit.get_file(path) for path in deposit.files}
    return profile_upload(files, samples=request.samples, sheet=request.sheet or None)
