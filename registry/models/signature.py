"""Locked signatures."""

from functools import cached_property

from django.db import models

from registry.core.specs import signature as specs
from registry.core.specs.stored import load_stored
from registry.db.immutability_triggers import ImmutabilityRule, enforce_immutability
from registry.models.cohort import Cohort
from registry.models.fields import DocumentField, generate_public_id
from registry.models.team import Team
from registry.models.user import User


def generate_signature_id() -> str:
    return generate_public_id("SG")


@enforce_immutability(ImmutabilityRule())
class Signature(models.Model):
    id = models.CharField(primary_key=True, max_length=14, default=generate_signature_id, editable=False)
    team = models.ForeignKey(Team, models.PROTECT, related_name="signatures")
    locked_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    locked_at = models.DateTimeField(db_index=True)
    name = models.CharField(max_length=300)
    purpose = models.CharField(max_length=20)
    document = DocumentField()
    digest = models.CharField(max_length=64, db_index=True)
    function_digest = models.CharField(max_length=64, db_index=True)
    """The digest of the scoring function only, which is independent of the name and description."""
    inputs = DocumentField()
    """The names of the input features and covariates, in lower case and sorted."""
    inputs_digest = models.CharField(max_length=64, db_index=True)
    development_cohort = models.ForeignKey(Cohort, models.PROTECT, null=True, related_name="developed_signatures")

    class Meta:
        ordering = ["-locked_at"]
        constraints = [models.UniqueConstraint(fields=["team", "digest"], name="one_signature_for_a_digest")]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return f"/signatures/{self.pk}/"

    @cached_property
    def spec(self) -> specs.Signature:
        return load_stored(specs.Signature, self.document)


@enforce_immutability(ImmutabilityRule())
class Relation(models.Model):
    """Two signatures whose scores were rank-correlated on a cohort. Each pair is stored in both directions."""

    signature = models.ForeignKey(Signature, models.PROTECT, related_name="relations")
    other = models.ForeignKey(Signature, models.PROTECT, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["signature", "other"], name="one_relation")]

    def __str__(self) -> str:
        return f"{self.signature_id} ~ {self.other_id}"
