"""Accounts."""

from typing import ClassVar, Self

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.utils import timezone


class User(AbstractBaseUser):
    """An account. Every user can be an investigator; an operator grants the custodian role."""

    email = models.EmailField(unique=True)
    name = models.CharField(max_length=200)
    institution = models.CharField(max_length=200, blank=True)
    is_active = models.BooleanField(default=True)
    is_custodian = models.BooleanField(default=False)
    is_operator = models.BooleanField(default=False)
    joined_at = models.DateTimeField(default=timezone.now)

    objects: ClassVar[BaseUserManager[Self]] = BaseUserManager()

    USERNAME_FIELD = "email"
    EMAIL_FIELD = "email"

    def __str__(self) -> str:
        return self.name
