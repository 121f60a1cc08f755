"""Dispatch of each request type to its handler, in the process that reads the cohorts."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import assert_never

from audits.core.runner import requests
from registry.core.base.frozen_model import FrozenModel
from registry.core.base.progress import ProgressCallback
from registry.core.sandbox.decrypted_deposit import DecryptedDeposit

BoundHandler = Callable[[Mapping[str, DecryptedDeposit], ProgressCallback], FrozenModel]
"""A handler bound to its request. It takes the deposits by cohort id, and returns the response."""


def load_handler(request: requests.AnyRequest) -> BoundHandler:
    """Import the handler of `request`, so that a missing package raises ImportError before any cohort is decrypted."""
    if isinstance(request, requests.DepositRequest | requests.ProfileRequest):
        from audits.core.runner import deposit_handlers

        if isinstance(request, requests.DepositRequest):
            return partial(deposit_handlers.validate_deposit, request)
        return partial(deposit_handlers.profile_deposit, request)

    from audits.core.runner import handlers

    match request:
        case requests.OutlineRequest():
            return partial(handlers.outline_plan, request)
        case requests.PreflightRequest():
            return partial(handlers.run_preflight, request)
        case requests.OverlapCheckRequest():
            return partial(handlers.recheck_plan, request)
        case requests.SimilarityRequest():
            return partial(handlers.compare_signatures, request)
        case requests.EvaluationRequest():
            return partial(handlers.evaluate_plan, request)
        case requests.ReproductionRequest():
            return partial(handlers.reproduce_results, request)
        case requests.ExposureRequest():
            return partial(handlers.find_exposures, request)
        case _:
            assert_never(request)
