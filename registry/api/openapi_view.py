"""The OpenAPI schema, cached for the life of the process because it takes a second to generate."""

from functools import cache
from typing import Any

from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView


@cache
def build_openapi_schema() -> dict[str, Any]:
    return SchemaGenerator().get_schema(public=True)


class OpenApiView(APIView):
    @extend_schema(exclude=True)
    def get(self, request: Request) -> Response:
        return Response(build_openapi_schema())
