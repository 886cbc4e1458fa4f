"""API keys in the admin. A key acts as its user, so only a superuser handles other people's."""

from typing import TYPE_CHECKING, Any

from django import forms
from django.contrib import admin
from django.contrib.auth import get_user_model
from django.db.models import QuerySet
from django.http import HttpResponse
from django.template.response import TemplateResponse

from jobs.admin.sites import Entry
from jobs.models import ApiKey

if TYPE_CHECKING:
    _Form = forms.ModelForm[ApiKey]
else:
    _Form = forms.ModelForm


class NewKeyForm(_Form):
    username = forms.CharField(help_text="The key has this user's permissions.")

    def clean_username(self) -> str:
        user_model: Any = get_user_model()
        try:
            user = user_model._default_manager.get_by_natural_key(self.cleaned_data["username"])
        except user_model.DoesNotExist:
            raise forms.ValidationError("No user has this name.") from None
        if not user.is_active:
            raise forms.ValidationError("This user is inactive, so the key would not work.")
        self.instance.user = user
        return str(user.get_username())


class ApiKeyAdmin(Entry):
    list_display = ("__str__", "name", "user", "is_valid", "created", "last_used")
    list_select_related = ("user",)
    search_fields = ("prefix", "name")
    ordering = ("-created",)
    actions = ("revoke",)

    @admin.display(boolean=True, description="valid")
    def is_valid(self, key: ApiKey) -> bool:
        return key.revoked is None and key.user.is_active

    @admin.action(description="Revoke selected API keys", permissions=["change"])
    def revoke(self, request: Any, keys: QuerySet[ApiKey]) -> None:
        valid = list(keys.filter(revoked=None))
        for key in valid:
            key.revoke()
            self.log_change(request, key, "Revoked.")
        self.message_user(request, f"{len(valid)} revoked.")

    def get_queryset(self, request: Any) -> QuerySet[ApiKey]:
        keys = super().get_queryset(request)
        return keys if request.user.is_superuser else keys.filter(user=request.user)

    def get_fields(self, request: Any, obj: ApiKey | None = None) -> Any:
        return ("name", *self.get_readonly_fields(request, obj)) if obj else ("username", "name")

    def get_readonly_fields(self, request: Any, obj: ApiKey | None = None) -> Any:
        return ("user", "prefix", "created", "last_used", "revoked") if obj else ()

    def get_form(self, request: Any, obj: ApiKey | None = None, change: bool = False, **kwargs: Any) -> Any:
        if obj:
            return super().get_form(request, obj, change, **kwargs)

        class Form(NewKeyForm):
            def __init__(self, *args: Any, **options: Any) -> None:
                super().__init__(*args, **options)
                self.initial["username"] = request.user.get_username()
                self.fields["username"].disabled = not request.user.is_superuser

        return super().get_form(request, obj, change, **kwargs | {"form": Form})

    def save_model(self, request: Any, obj: ApiKey, form: Any, change: bool) -> None:
        if change:  # Saving every field could undo a revocation that came meanwhile.
            obj.save(update_fields=["name"])
        else:
            request.new_api_key = obj.issue()

    def response_add(self, request: Any, obj: ApiKey, post_url_continue: str | None = None) -> HttpResponse:
        # In the page itself: a message would pass through a cookie or the session.
        context = {"title": "New API key", "opts": self.opts, "key": obj, "secret": request.new_api_key}
        request.current_app = self.admin_site.name
        return TemplateResponse(
            request, "admin/jobs/apikey/issued.html", self.admin_site.each_context(request) | context
        )
