"""Searches of studies, signatures, cohorts and users. Filters never match content that the user may not read.

Text is matched in Python: SQLite and PostgreSQL have no common way to ignore accents, and documents are stored as
escaped JSON. The database applies the permissions first, and returns only the searched columns.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from django.db.models import BooleanField, Case, F, Q, QuerySet, When

from registry import permissions
from registry.actions.studies import normalize_doi
from registry.core.base.search_query import SearchQuery
from registry.models import Cohort, CohortUse, Publication, Signature, Study, User
from registry.permissions import RequestUser
from registry.queries.planned_cohorts import build_overdue_filter

if TYPE_CHECKING:
    from django_stubs_ext import WithAnnotations

    class _StudyAnnotations(TypedDict):
        is_readable: bool

    AnnotatedStudy = WithAnnotations[Study, _StudyAnnotations]


def annotate_readability(studies: QuerySet[Study], user: RequestUser) -> "QuerySet[AnnotatedStudy]":
    """Annotate `studies` with `is_readable` for `user`, and with the related columns that a list row displays."""
    return studies.select_related("team").annotate(
        is_readable=Case(
            When(permissions.build_readable_filter(user), then=True), default=False, output_field=BooleanField()
        ),
        signature_name=F("signature__name"),
        critical=F("audit__critical"),
        simulated=F("audit__simulated"),
        overdue=build_overdue_filter(),
    )


def search_studies(
    user: RequestUser,
    *,
    q: str = "",
    state: str = "",
    cohort: str = "",
    signature_digest: str = "",
    doi: str = "",
) -> QuerySet[Study]:
    matches, readable_filter = permissions.get_listed_studies(user), permissions.build_readable_filter(user)
    if q:
        text_filter = _build_text_filter(q, _iter_study_texts(permissions.get_readable_studies(user)))
        matches = matches.filter(Q(pk=q.upper()) | text_filter)
    if state:
        matches = matches.filter(state=state)
    if cohort:
        matches = matches.filter(
            readable_filter, plan__in=CohortUse.objects.filter(cohort=cohort.upper()).values("plan")
        )
    if signature_digest:
        matches = matches.filter(readable_filter, signature__digest=signature_digest.lower())
    if doi:
        matches = matches.filter(
            readable_filter, pk__in=Publication.objects.filter(doi=normalize_doi(doi)).values("study")
        )
    return annotate_readability(matches, user)


def search_signatures(user: RequestUser, *, q: str = "") -> QuerySet[Signature]:
    matches = permissions.get_readable_signatures(user).select_related("team").defer("document", "inputs")
    if not q:
        return matches
    text_filter = _build_text_filter(q, matches.values_list("pk", "name", "purpose"))
    return matches.filter(Q(pk=q.upper()) | Q(digest=q.lower()) | text_filter)


def search_cohorts(user: RequestUser, *, q: str = "") -> QuerySet[Cohort]:
    matches = permissions.get_listed_cohorts(user).defer("rejection")
    return matches.filter(Q(pk=q.upper()) | _build_text_filter(q, _iter_cohort_texts(matches))) if q else matches


def search_users(operator: User, *, q: str = "") -> QuerySet[User]:
    """Return the users that match the search query `q`.

    Unverified accounts are excluded, since anyone can sign up with any email address. Raise PermissionDenied unless
    `operator` has the operator role.
    """
    permissions.require_operator(operator)
    verified_users = User.objects.filter(emailaddress__email=F("email"), emailaddress__verified=True)
    matches = verified_users.order_by("-joined_at")
    if not q:
        return matches
    return matches.filter(_build_text_filter(q, matches.values_list("pk", "name", "email", "institution")))


def _build_text_filter(query_text: str, rows: Iterable[Sequence[Any]]) -> Q:
    """Return a filter for the `rows` that match `query_text`. Each row is a primary key followed by its texts."""
    query = SearchQuery.parse(query_text)
    return Q(pk__in=[pk for pk, *texts in rows if query.matches_texts(texts)])


def _iter_study_texts(studies: QuerySet[Study]) -> Iterator[Sequence[str]]:
    """Yield the id, title, signature name, team name and author names (as in `Study.list_authors`) of `studies`."""
    account_names = defaultdict(list)
    authorships = Study.authors.through.objects.filter(study__in=studies.filter(byline__isnull=True))
    for pk, name in authorships.values_list("study", "user__name"):
        account_names[pk].append(name)
    for pk, byline, *texts in studies.values_list("pk", "byline", "title", "signature__name", "team__name"):
        author_names = account_names[pk] if byline is None else [author["name"] for author in byline]
        yield [pk, *texts, *author_names]


def _iter_cohort_texts(cohorts: QuerySet[Cohort]) -> Iterator[Sequence[str]]:
    """Yield the id and name of each of `cohorts`, and the descriptive values of its spec."""
    for pk, name, document, planned_document in cohorts.values_list("pk", "name", "document", "planned_document"):
        spec = document or planned_document or {}
        treatment = spec.get("treatment") or {}
        yield [
            pk,
            name,
            spec.get("design", ""),
            *(text for key in ("sources", "sites", "covariates", "endpoints") for text in spec.get(key, ())),
            *(label for arm in ("control", "treated") for label in treatment.get(arm, ())),
        ]
