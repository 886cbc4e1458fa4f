"""The ready-made site, in a data folder and a database that belong to this one run."""

import os
import tempfile
import uuid

# Of the caller's configuration, only DATABASE_URL reaches the tests.
for name in list(os.environ):
    if name.startswith("JOBS_") or name in ("REDIS_URL", "SECRET_KEY", "ALLOWED_HOSTS", "BEHIND_TLS_PROXY"):
        del os.environ[name]
os.environ["JOBS_DATA_DIR"] = tempfile.mkdtemp(prefix="jobs-test-")

from jobs.site.settings import *  # noqa: E402, F403
from jobs.site.settings import DATABASES, JOBS_DATA_DIR  # noqa: E402

database = DATABASES["default"]
database["CONN_MAX_AGE"] = 0
if database["ENGINE"] == "jobs.site.sqlite":
    # A file, so that real workers can share it.
    database["NAME"] = str(JOBS_DATA_DIR / "jobs.sqlite3")
    database["TEST"] = {"NAME": database["NAME"]}
else:
    database["TEST"] = {"NAME": f"test_jobs_{uuid.uuid4().hex[:12]}"}

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # else every test client lists all static files
AXES_ENABLED = False  # it refuses `client.login()`; real servers started by tests keep it on
