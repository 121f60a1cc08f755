"""API error responses. Each has a `detail` message, and a list of `problems` if the input was invalid."""

from collections.abc import Iterator
from dataclasses import asdict
from http import HTTPStatus
from typing import Any

from django.core.exceptions import SuspiciousOperation
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.views.defaults import page_not_found
from rest_framework import exceptions, serializers
from rest_framework.response import Response
from rest_framework.views import exception_handler

from registry.accounts.rate_limits import RateLimitError
from registry.core.base.errors import InputError, Problem
from registry.core.studies.lifecycle import ConflictError
from registry.vault.upload_encryption import NotStoredError


class ProblemSerializer(serializers.Serializer[Problem]):
    code = serializers.CharField()
    message = serializers.CharField()
    mend = serializers.CharField(allow_blank=True)
    file = serializers.CharField(allow_blank=True)
    line = serializers.IntegerField(allow_null=True)
    key = serializers.CharField(allow_blank=True)
    detail = serializers.CharField(allow_blank=True)


class RefusalSerializer(serializers.Serializer[Any]):
    detail = serializers.CharField()
    problems = ProblemSerializer(many=True)


def handle_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    match error:
        case InputError():
            return _build_error_response(HTTPStatus.BAD_REQUEST, str(error), *error.problems)
        case exceptions.ValidationError():
            return handle_exception(InputError(*_iter_validation_problems(error.detail, ())), context)
        case SuspiciousOperation() | RecursionError():
            return _build_error_response(
                HTTPStatus.BAD_REQUEST, "The request exceeds the size, nesting or field limit."
            )
        case ConflictError():
            return _build_error_response(HTTPStatus.CONFLICT, str(error))
        case NotStoredError():
            return _build_error_response(HTTPStatus.INSUFFICIENT_STORAGE, str(error))
        case RateLimitError():
            error = exceptions.Throttled(error.wait)
        case Http404():
            error = exceptions.NotFound()
    response = exception_handler(error, context)
    if response is not None:
        response.data["problems"] = []
    return response


def handle_not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    """Return a 404 response to a `request` for an unmatched URL: JSON under /api/, otherwise HTML.

    `exception` is the error that Django passes to its 404 handler.
    """
    if request.path.startswith("/api/"):
        return JsonResponse({"detail": "The API has no such endpoint.", "problems": []}, status=HTTPStatus.NOT_FOUND)
    return page_not_found(request, exception)


def _build_error_response(status: HTTPStatus, detail: str, *problems: Problem) -> Response:
    return Response({"detail": detail, "problems": [asdict(problem) for problem in problems]}, status)


def _iter_validation_problems(detail: Any, path: tuple[str, ...]) -> Iterator[Problem]:
    if isinstance(detail, dict):
        for key, nested_detail in detail.items():
            yield from _iter_validation_problems(
                nested_detail, path if key == "non_field_errors" else (*path, str(key))
            )
    elif isinstance(detail, list):
        for nested_detail in detail:
            yield from _iter_validation_problems(nested_detail, path)
    else:
        yield Problem(detail.code, str(detail), key=".".join(path))
