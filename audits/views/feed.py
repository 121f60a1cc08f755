"""An Atom feed with an entry for each locked study, which is updated when the study ends."""

from datetime import datetime

from django.conf import settings
from django.contrib.syndication.views import Feed
from django.db.models import QuerySet
from django.db.models.functions import Coalesce
from django.utils.feedgenerator import Atom1Feed
from django.utils.html import escape

from audits.queries import citations
from registry.models import Study

MAX_ENTRIES = 50


class StudyFeed(Feed):  # type: ignore[type-arg]
    feed_type = Atom1Feed
    title = "Prespec: studies"
    subtitle = "Studies as they are locked and reported, whatever they find."
    author_name = "Prespec"

    def link(self) -> str:
        return f"{settings.SITE_URL}/studies/"

    def items(self) -> QuerySet[Study]:
        return citations.get_citable_studies().order_by(Coalesce("ended_at", "locked_at").desc())[:MAX_ENTRIES]

    def item_title(self, item: Study) -> str:
        return f"{item.pk}: {citations.get_public_title(item)} ({citations.get_badge_status(item).text})"

    def item_description(self, item: Study) -> str:
        return escape(citations.build_study_citation(item).text)  # Feed readers take a summary as HTML.

    def item_link(self, item: Study) -> str:
        return settings.SITE_URL + item.get_absolute_url()

    def item_pubdate(self, item: Study) -> datetime | None:
        return item.locked_at

    def item_updateddate(self, item: Study) -> datetime | None:
        return item.ended_at or item.locked_at
