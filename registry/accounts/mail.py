"""Delivery of allauth's mail through the job queue, so that a mail outage cannot fail a request."""

from collections.abc import Sequence
from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from django.core.mail import EmailMessage
from django.core.mail.backends.base import BaseEmailBackend

from registry import notifications
from registry.actions.accounts import cancel_email_changes


class QueueBackend(BaseEmailBackend):
    def send_messages(self, email_messages: Sequence[EmailMessage]) -> int:
        for message in email_messages:
            for recipient in message.recipients():
                notifications.queue_secret_mail(recipient, str(message.subject), str(message.body))
        return len(email_messages)


class AccountAdapter(DefaultAccountAdapter):
    def clean_email(self, email: str) -> str:
        """Cancel other accounts' unconfirmed changes to `email` if the requester is not signed in, and return `email`.

        allauth calls this at sign-up and password reset. Without it, any account could block another person's address
        by starting a change to it.
        """
        if self.request and not self.request.user.is_authenticated:
            cancel_email_changes(email=email)
        return email

    def render_mail(self, *args: Any, **kwargs: Any) -> EmailMessage:
        """Render a message that is sent through `QueueBackend`. All of allauth's apps render their email here."""
        message = super().render_mail(*args, **kwargs)
        message.connection = QueueBackend()
        return message
