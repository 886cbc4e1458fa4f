"""API keys in the admin. A key acts as its user, so only a superuser handles other people's."""

import secrets
from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.auth import get_user_model
from django.core.exceptions import PermissionDenied
from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.html import format_html

from jobs.admin.sites import Entry
from jobs.models import ApiKey

# For this long, sending the same form again shows the same key: a double click sees only the second reply.
SHOWN_AGAIN_WITHIN = timedelta(seconds=30)


class NewKeyForm(forms.ModelForm):
    username = forms.CharField(help_text="The key has this user's permissions.")
    nonce = forms.CharField(widget=forms.HiddenInput, required=False, initial=secrets.token_hex)

    def clean_username(self) -> str:
        user_model = get_user_model()
        try:
            user = user_model._default_manager.get_by_natural_key(self.cleaned_data["username"])
        except user_model.DoesNotExist:
            raise forms.ValidationError("No user has this name.") from None
        if not user.is_active:
            raise forms.ValidationError("This user is inactive, so the key would not work.")
        self.instance.user = user
        return str(user.get_username())

    def issue(self) -> str | None:
        """Save the key and return its secret, or None if this form issued it too long ago."""
        key, nonce = self.instance, self.cleaned_data["nonce"] or secrets.token_hex()
        # The same form always makes the same secret, whose digest can be stored only once.
        seed = salted_hmac(__name__, f"{key.user_id} {key.name} {nonce}", algorithm="sha256").digest()[:24]
        try:
            with transaction.atomic():
                return key.issue(seed)
        except IntegrityError:
            first = ApiKey.objects.get(digest=key.digest)
        key.pk, key.is_repeat = first.pk, True
        is_recent = first.revoked is None and timezone.now() - first.created < SHOWN_AGAIN_WITHIN
        return f"jobs_{seed.hex()}" if is_recent else None


class ApiKeyAdmin(Entry):
    list_select_related = ("user",)
    search_fields = ("prefix", "name")
    ordering = ("-created",)
    actions = ("revoke",)

    class Media:
        css = {"all": ("jobs/api_keys.css",)}

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.revoke_view)
        return [path("<int:id>/revoke/", view, name="jobs_apikey_revoke"), *super().get_urls()]

    def get_list_display(self, request: HttpRequest) -> list[Any]:
        validity = "revoke_link" if self.has_change_permission(request) else "is_valid"
        return ["__str__", validity, "name", "user", "created", "last_used"]

    @admin.display(description="status")
    def is_valid(self, key: ApiKey) -> str:
        return "Revoked" if key.revoked else "Valid" if key.user.is_active else "User is inactive"

    @admin.display(description="status")
    def revoke_link(self, key: ApiKey) -> str:
        if key.revoked:
            return self.is_valid(key)
        address = reverse(f"{self.admin_site.name}:jobs_apikey_revoke", args=[key.pk])
        return format_html('{} <a class="button revoke" href="{}">Revoke</a>', self.is_valid(key), address)

    @admin.action(description="Revoke selected API keys", permissions=["change"])
    def revoke(self, request: HttpRequest, keys: QuerySet[ApiKey]) -> None:
        valid = list(keys.filter(revoked=None))
        for key in valid:
            key.revoke()
            self.log_change(request, key, "Revoked.")
        self.message_user(request, f"{len(valid)} revoked.")

    def revoke_view(self, request: HttpRequest, id: int) -> HttpResponse:
        if not self.has_change_permission(request):
            raise PermissionDenied
        keys = self.get_queryset(request).filter(pk=id)
        if (key := keys.first()) is None:
            raise Http404
        if request.method != "POST":
            return self._page(request, "revoke", title="Revoke API key", key=key)
        self.revoke(request, keys)
        return redirect(f"{self.admin_site.name}:jobs_apikey_changelist")

    def get_queryset(self, request: HttpRequest) -> QuerySet[ApiKey]:
        keys = super().get_queryset(request)
        return keys if request.user.is_superuser else keys.filter(user=request.user)

    def get_fields(self, request: HttpRequest, obj: ApiKey | None = None) -> Any:
        return ("name", *self.get_readonly_fields(request, obj)) if obj else ("username", "name", "nonce")

    def get_readonly_fields(self, request: HttpRequest, obj: ApiKey | None = None) -> tuple[str, ...]:
        validity = self.get_list_display(request)[1]
        return (validity, "user", "prefix", "created", "last_used", "revoked") if obj else ()

    def get_form(
        self, request: HttpRequest, obj: ApiKey | None = None, change: bool = False, **kwargs: Any
    ) -> type[forms.ModelForm]:
        if obj:
            return super().get_form(request, obj, change, **kwargs)

        class Form(NewKeyForm):
            def __init__(self, *args: Any, **options: Any) -> None:
                super().__init__(*args, **options)
                # The address must not choose the nonce, as it may any other first value.
                self.initial = {"username": request.user.get_username()}
                self.fields["username"].disabled = not request.user.is_superuser

        return super().get_form(request, obj, change, **kwargs | {"form": Form})

    def save_model(self, request: Any, obj: ApiKey, form: Any, change: bool) -> None:
        if change:  # Saving every field could undo a revocation that came meanwhile.
            obj.save(update_fields=["name"])
        else:
            request.new_api_key = form.issue()

    def log_addition(self, request: HttpRequest, obj: ApiKey, message: Any) -> Any:
        return None if getattr(obj, "is_repeat", False) else super().log_addition(request, obj, message)

    def response_add(self, request: Any, obj: ApiKey, post_url_continue: str | None = None) -> HttpResponse:
        if request.new_api_key is None:
            messages.warning(request, f"That form already issued the key {obj}, which cannot be shown again.")
            return redirect(f"{self.admin_site.name}:jobs_apikey_changelist")
        # In the page itself: a message would pass through a cookie or the session.
        return self._page(request, "issued", title="New API key", key=obj, secret=request.new_api_key)

    def _page(self, request: HttpRequest, template: str, **context: object) -> HttpResponse:
        request.current_app = self.admin_site.name
        shared = self.admin_site.each_context(request) | {"opts": self.opts}
        return TemplateResponse(request, f"admin/jobs/apikey/{template}.html", shared | context)
