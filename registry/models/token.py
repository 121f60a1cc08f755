"""API tokens."""

from hashlib import sha256

from django.db import models
from django.utils import timezone

from registry.models.fields import generate_public_id
from registry.models.user import User


def generate_token_id() -> str:
    return generate_public_id("TK")


class Token(models.Model):
    """An API token. Revocation deletes the row."""

    id = models.CharField(primary_key=True, max_length=14, default=generate_token_id, editable=False)
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-created_at"]
        constraints = [models.UniqueConstraint(fields=["user", "name"], name="one_token_for_a_name")]

    def __str__(self) -> str:
        return self.name

    @staticmethod
    def hash_secret(secret: str) -> str:
        """Return the SHA-256 of `secret`. It has 256 random bits, so a fast unsalted hash is sufficient."""
        return sha256(secret.encode()).hexdigest()
