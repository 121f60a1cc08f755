"""The stored result of an idempotent request, which is returned when the request is retried."""

from django.db import models
from django.utils import timezone

from registry.models.user import User


class CompletedRequest(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    key = models.CharField(max_length=64)
    content = models.CharField(max_length=64)
    """The digest of the request's content. `key` is also a digest."""
    result = models.CharField(max_length=300)
    """An id or a URL. The response is rebuilt from it under the caller's current permissions."""
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "key"], name="one_request_for_a_key")]

    def __str__(self) -> str:
        return self.key
