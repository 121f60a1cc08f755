"""The public sample size calculator. It reads no stored data, and its form bounds the work of a request."""

from http import HTTPStatus

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from audits.core.report.document_model import Block
from audits.core.report.sample_size import build_sample_size_blocks
from audits.forms.sample_size import SampleSizeForm
from registry.accounts import rate_limits
from registry.core.base.errors import InputError
from registry.core.studies.plan_labels import translate_keys


@require_safe
def show_sample_size(request: HttpRequest) -> HttpResponse:
    form, status = SampleSizeForm(request.GET if "endpoint_type" in request.GET else None), HTTPStatus.OK
    blocks: list[Block] = []
    if form.is_valid():
        rate_limits.consume_rate_limit("sample-sizes", request)
        try:
            blocks = _calculate_blocks(form)
        except InputError as error:
            for problem in error.problems:
                form.add_error(None, f"{problem.message} {problem.mend}")
    if form.errors:
        status = HTTPStatus.BAD_REQUEST
    return render(request, "sample_size/calculator.html", {"form": form, "blocks": blocks}, status=status)


def _calculate_blocks(form: SampleSizeForm) -> list[Block]:
    # SciPy is slow to import, and no other page needs it.
    from evaluations.core.sample_size.assumptions import Assumptions
    from evaluations.core.sample_size.calculation import compute_sample_size

    plan, signature, cohort = form.build_specs()
    assert cohort.planned
    sample_size = compute_sample_size(Assumptions(plan, signature, cohort, cohort.planned))
    criteria = [
        criterion.model_copy(update={"reason": criterion.reason and translate_keys(criterion.reason)})
        for criterion in sample_size.criteria
    ]
    return list(build_sample_size_blocks(sample_size.model_copy(update={"criteria": criteria})))
