"""The authors' decisions on what their study's anonymous review links show."""

from django.db import models

from registry.models import Study, User
from registry.models.fields import DocumentField


class AnonymousText(models.Model):
    """One row applies to every anonymous link of the study. Text with no decision in it is withheld."""

    study = models.OneToOneField(Study, models.PROTECT, primary_key=True, related_name="anonymous_text")
    passages = DocumentField(default=dict)
    """The approved text of each passage, by the passage's id."""
    labels = DocumentField(default=dict)
    """For each label that the authors have reviewed, whether a pseudonym replaces it."""
    approved_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    approved_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"Anonymous text of {self.pk}"
