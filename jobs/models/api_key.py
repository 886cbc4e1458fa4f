"""Keys for the REST API. Only a hash is stored; a key acts as its user."""

import hashlib
import secrets

from django.conf import settings
from django.db import models
from django.utils import timezone

from jobs.models.base import PrimaryModel


class ApiKey(PrimaryModel):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="jobs_api_keys")
    name = models.CharField(max_length=255, blank=True)
    # The start of the key, by which people tell their keys apart.
    prefix = models.CharField(max_length=16, editable=False)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created = models.DateTimeField(auto_now_add=True)
    last_used = models.DateTimeField(null=True, editable=False)
    revoked = models.DateTimeField(null=True, editable=False)

    class Meta:
        verbose_name = "API key"

    def __str__(self) -> str:
        return f"{self.prefix}…"

    @staticmethod
    def digest_of(secret: str) -> str:
        # A key is too random to guess, so it needs no slow or salted hash.
        return hashlib.sha256(secret.encode(errors="replace")).hexdigest()

    def issue(self, seed: bytes | None = None) -> str:
        """Save this key with a new secret, and return the secret: it cannot be read again.

        A form that is sent twice passes the same 24-byte `seed`, so that it cannot make two keys.
        """
        secret = f"jobs_{(seed or secrets.token_bytes(24)).hex()}"
        self.prefix, self.digest = secret[:13], self.digest_of(secret)
        self.save()
        return secret

    def revoke(self) -> None:
        self.revoked = self.revoked or timezone.now()
        self.save(update_fields=["revoked"])
