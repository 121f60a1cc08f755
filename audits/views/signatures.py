"""A signature's page."""

import json

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from audits.queries.signature_history import build_signature_history
from registry.queries import objects
from registry.views.lists import paginate_rows

MAX_INLINE_DOCUMENT_LENGTH = 10_000


@require_safe
def show_signature(request: HttpRequest, id: str) -> HttpResponse:
    stored_signature = objects.get_signature(request.user, id)
    history = build_signature_history(request.user, stored_signature)
    context = {
        "signature": stored_signature,
        "is_short": len(json.dumps(stored_signature.document)) <= MAX_INLINE_DOCUMENT_LENGTH,
        "record": history,
        "page": paginate_rows(request, history.studies),
    }
    return render(request, "signatures/signature.html", context)
