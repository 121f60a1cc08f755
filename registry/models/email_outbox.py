"""The outbox of unsent email."""

from django.db import models

from registry.models.fields import SealedField


class Notice(models.Model):
    """A queued email, committed in the same transaction as the change that it reports and deleted after delivery."""

    to = models.EmailField()
    subject = models.CharField(max_length=200)
    body = models.TextField()
    sealed_body = SealedField(null=True)
    """Replaces `body` in account mail, whose links confirm an address or reset a password."""

    def __str__(self) -> str:
        return self.subject
