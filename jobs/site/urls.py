from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

admin.site.site_header = admin.site.site_title = "Jobs Explorer"
admin.site.site_url = None

urlpatterns = [
    path("", RedirectView.as_view(url="/jobs")),
    path("admin/", admin.site.urls),
    path("", include("jobs.urls")),
]
