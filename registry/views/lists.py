"""The home page and the paginated list views."""

from typing import Any

from django.core.paginator import Page, Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from registry import keys, ledger
from registry.core.studies.lifecycle import StudyState
from registry.forms.search import SearchForm, StudySearchForm
from registry.models import LedgerEntry
from registry.queries import search

PAGE_SIZE = 25


def paginate_rows(request: HttpRequest, rows: Any, parameter: str = "page") -> Page[Any]:
    return Paginator(rows, PAGE_SIZE).get_page(request.GET.get(parameter))


@require_safe
def show_home(request: HttpRequest) -> HttpResponse:
    recent_studies = search.search_studies(request.user).exclude(state=StudyState.DRAFT)[:5]
    return render(request, "home.html", {"studies": recent_studies})


@require_safe
def list_studies(request: HttpRequest) -> HttpResponse:
    form = StudySearchForm(request.GET)
    page = paginate_rows(request, search.search_studies(request.user, **form.get_valid_terms()))
    return render(request, "studies/list.html", {"form": form, "page": page})


@require_safe
def list_signatures(request: HttpRequest) -> HttpResponse:
    form = SearchForm(request.GET)
    page = paginate_rows(request, search.search_signatures(request.user, **form.get_valid_terms()))
    return render(request, "signatures/list.html", {"form": form, "page": page})


@require_safe
def list_cohorts(request: HttpRequest) -> HttpResponse:
    form = SearchForm(request.GET)
    page = paginate_rows(request, search.search_cohorts(request.user, **form.get_valid_terms()))
    return render(request, "cohorts/list.html", {"form": form, "page": page})


@require_safe
def list_ledger_entries(request: HttpRequest) -> HttpResponse:
    form = SearchForm(request.GET)
    entries = LedgerEntry.objects.defer("openings").order_by("-index")
    if subject := form.get_valid_terms().get("q"):
        entries = entries.filter(subject=subject.upper())
    context = {"checkpoint": ledger.get_latest_checkpoint(), "keys": keys.load_public_keys()}
    return render(request, "ledger.html", {"form": form, "page": paginate_rows(request, entries), **context})
