"""Models for the single evaluation of a locked plan, and for its reproductions."""

from django.db import models

from registry.db.immutability_triggers import ImmutabilityRule, enforce_immutability
from registry.models import Study
from registry.models.fields import DocumentField


@enforce_immutability(ImmutabilityRule())
class Evaluation(models.Model):
    study = models.OneToOneField(Study, models.PROTECT, primary_key=True, related_name="evaluation")
    document = DocumentField()
    """The content of results.json, after statistical disclosure control."""
    canonical = models.BinaryField()
    """`document` in RFC 8785 form, from which `digest` is computed. Reports read `document`, which preserves key order.
    """
    digest = models.CharField(max_length=64)
    minimum = models.PositiveSmallIntegerField()
    """The minimum cell size that disclosure control applied."""

    def __str__(self) -> str:
        return f"Evaluation of {self.pk}"


@enforce_immutability(ImmutabilityRule("OLD.finished_at IS NOT NULL"))
class Reproduction(models.Model):
    """A rerun of an evaluation. It takes no parameters and releases no estimates."""

    class Answer(models.TextChoices):
        PENDING = "pending"
        SAME = "same"
        DIFFERENT = "different"
        FAILED = "failed"

    study = models.ForeignKey(Study, models.PROTECT, related_name="reproductions")
    answer = models.CharField(max_length=10, choices=Answer, default=Answer.PENDING)
    requested_at = models.DateTimeField()
    finished_at = models.DateTimeField(null=True)
    ledger_subject = models.CharField(max_length=14, blank=True, default="")
    """The subject of its ledger entry, such as the anonymous review that requested it. Empty means the study."""
    differing_sections = DocumentField(default=list)
    """The keys of results.json that were not reproduced."""
    software = DocumentField(default=dict)
    """The versions that ran the reproduction, by package. Empty if it did not finish, or if Prespec 0.1.0 ran it."""

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"Reproduction of {self.study_id}: {self.answer}"

    @property
    def explanation(self) -> str:
        """Return the differing sections and both runs' software versions, or "" unless `answer` is DIFFERENT."""
        if self.answer != self.Answer.DIFFERENT:
            return ""
        original_software = self.study.evaluation.document["software"]
        sentences = [f"The evaluation ran on {_format_versions(original_software)}."]
        if self.software:
            versions = "the same versions" if self.software == original_software else _format_versions(self.software)
            sentences = [
                f"These parts of the results differ: {', '.join(self.differing_sections)}.",
                *sentences,
                f"The reproduction ran on {versions}.",
            ]
        return " ".join(sentences)


def _format_versions(software: dict[str, str]) -> str:
    return ", ".join(f"{package} {version}" for package, version in software.items())
