"""Settings of the ready-made site. docs/settings.md describes the environment that they read."""

from datetime import timedelta
from functools import cache
from pathlib import Path

from django.utils.functional import lazy

from jobs.site import environment as env
from jobs.site import private
from jobs.site.queues import Queues

JOBS_DATA_DIR = Path(env.text("JOBS_DATA_DIR", "var")).expanduser().resolve()
JOBS_MODULES = env.words("JOBS_MODULES")
JOBS_MIDDLEWARE = env.words("JOBS_MIDDLEWARE")
JOBS_REFRESH_SECONDS = env.number("JOBS_REFRESH_SECONDS", 3)
JOBS_LEASE_SECONDS = env.number("JOBS_LEASE_SECONDS", 30)
JOBS_HANDLER_CONNECTIONS = env.number("JOBS_HANDLER_CONNECTIONS", 10)
JOBS_MAX_MEMORY_GROWTH_MB = env.number("JOBS_MAX_MEMORY_GROWTH_MB", 512)
JOBS_KEEP_COMPLETED_DAYS = env.number("JOBS_KEEP_COMPLETED_DAYS", 7)
JOBS_KEEP_FAILED_DAYS = env.number("JOBS_KEEP_FAILED_DAYS", 30)
JOBS_AUTO_PRUNE = env.flag("JOBS_AUTO_PRUNE")

DATABASES = {"default": env.database(JOBS_DATA_DIR)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

RQ = {
    "WORKER_CLASS": "jobs.worker.rq.Worker",
    "QUEUE_CLASS": "jobs.worker.rq.Queue",
    "JOB_CLASS": "jobs.worker.rq.Job",
}
RQ_QUEUES = Queues(env.redis_url())
RQ_SHOW_ADMIN_LINK = False  # django-rq's own pages are open to every staff user

DEBUG = False
# Lazy, so that workers and commands that sign nothing need no data folder.
SECRET_KEY = env.text("SECRET_KEY") or lazy(cache(private.secret), str)(JOBS_DATA_DIR / "secret_key")
ALLOWED_HOSTS = [*env.words("ALLOWED_HOSTS"), "localhost", "127.0.0.1", "[::1]"]

if env.flag("BEHIND_TLS_PROXY"):
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_REDIRECT_EXEMPT = [r"^api/health/?$"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    # HSTS for subdomains and browsers' preload lists would bind hosts other than this one.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]

AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "/jobs"
# By name and address together, so that nobody can lock another user out.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=5)
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_CLIENT_IP_CALLABLE = "jobs.site.security.client_address"
AXES_LOCKOUT_TEMPLATE = "locked_out.html"
AXES_DISABLE_ACCESS_LOG = True
AXES_ENABLE_ADMIN = False
AXES_SENSITIVE_PARAMETERS = ["username"]  # it may be a misplaced password; the address is logged
AXES_VERBOSE = False

INSTALLED_APPS = [
    "jobs.site",
    "jobs",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django_rq",
    "axes",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "jobs.site.security.content_security_policy",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "jobs.site.urls"
WSGI_APPLICATION = "jobs.site.wsgi.application"

_here = Path(__file__).resolve().parent
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # The wheel carries templates/ inside this package.
        "DIRS": [_here / "templates" if (_here / "templates").is_dir() else _here.parents[1] / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    },
]

STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True  # serve each app's files where they are, with no collectstatic step

USE_TZ = True
TIME_ZONE = "UTC"

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "safe": {
            "()": "jobs.core.terminal.LogFormatter",
            "fmt": "%(asctime)s %(levelname)s %(name)s %(message)s",
        },
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "safe"}},
    "root": {"handlers": ["stderr"], "level": "INFO"},
    "loggers": {"axes": {"level": "WARNING"}},
}
