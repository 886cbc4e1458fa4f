"""Makes the demo ready to show, on every start."""

from django.conf import settings
from django.contrib.auth.models import User
from django.db import connection

from jobs.models import Job
from jobs.site import private
from jobs.site.demo import history, workload


def prepare(username: str) -> str:
    """Returns the administrator's password, which stays the same from one start to the next."""
    password = private.secret(settings.JOBS_DATA_DIR / "password", size=12)
    rights = {"is_staff": True, "is_superuser": True, "is_active": True}
    user, _ = User.objects.update_or_create(username=username, defaults=rights)
    if not user.check_password(password):
        user.set_password(password)
        user.save()
    # Steps cannot run inside a transaction, so a file tells a whole history from an interrupted one.
    unfinished = settings.JOBS_DATA_DIR / "making-history"
    if unfinished.exists() or not Job.objects.exists():
        unfinished.touch()
        connection.cursor().execute("PRAGMA synchronous=NORMAL")  # Until `serve` closes this connection.
        Job.objects.all().delete()
        history.make()
        unfinished.unlink()
    workload.enqueue_next_minute()
    return password
