"""Django's settings. Importing them starts nothing and creates nothing; docs/settings.md lists the variables."""

import hashlib
import secrets
from pathlib import Path

from infraledger_server import environment, logs, shared_settings
from infraledger_server.folder import DataFolder
from ledger.api.settings import REST_FRAMEWORK, SPECTACULAR_SETTINGS  # noqa: F401

_package = Path(__file__).resolve().parent
_folder = DataFolder.locate()
_database = environment.database_parameters(_folder)
_public_url = environment.public_url()
_shared = shared_settings.read_shared_settings()

INFRALEDGER_KEY_DIR: Path = _folder.keys
INFRALEDGER_SIGNING_KEYS: tuple[str, ...] = _shared.signing_keys
INFRALEDGER_MASKING_KEY: str = _shared.masking_key
INFRALEDGER_SCRATCH_DIR: Path = _folder.scratch
INFRALEDGER_PUBLIC_URL: str = str(_public_url or "")
INFRALEDGER_RUN_DIR: Path = Path(environment.text(environment.RUN_DIR) or _folder.scratch)
INFRALEDGER_METRICS_TOKEN: str = environment.long_secret("INFRALEDGER_METRICS_TOKEN")
INFRALEDGER_RATE_LIMIT: int = environment.integer("INFRALEDGER_RATE_LIMIT", default=30_000)
INFRALEDGER_QUERY_SECONDS: float = environment.integer("INFRALEDGER_QUERY_SECONDS", default=10, least=0)
INFRALEDGER_READ_SECONDS: float = environment.integer("INFRALEDGER_READ_SECONDS", default=5)
INFRALEDGER_DRAIN_SECONDS: float = environment.integer("INFRALEDGER_DRAIN_SECONDS", default=0, least=0)
INFRALEDGER_TRUSTED_PROXIES = shared_settings.trusted_proxies()

DEBUG = False
# The commands create the key before they load these settings. Tools such as mypy get one that is thrown away.
SECRET_KEY = _shared.secret_key or _folder.secret_key() or secrets.token_urlsafe(48)

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.contrib.postgres",
    "django.contrib.humanize",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "ledger",
    "ingest",
]

# Requests

ROOT_URLCONF = "infraledger_server.urls"
APPEND_SLASH = False
FILE_UPLOAD_HANDLERS: list[str] = []  # no form takes a file, so none is stored
MIDDLEWARE = [
    "ledger.web.middleware.log_and_measure",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "ledger.web.middleware.ContentSecurityPolicy",
    "ledger.web.middleware.with_query_timeout",
    "ledger.web.middleware.defer_projection",
    "ledger.web.submissions.store_form_responses",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "ledger.web.time_zones.activate_time_zone",
    "ledger.web.middleware.RequirePermission",
    "ledger.web.middleware.SendFormsOnce",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
CSRF_FAILURE_VIEW = "ledger.web.unsent_forms.csrf_failure"
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *environment.allowed_hosts()]

if _public_url:
    ALLOWED_HOSTS.append(_public_url.host)
    CSRF_TRUSTED_ORIGINS = [INFRALEDGER_PUBLIC_URL]

if _public_url and _public_url.scheme == "https":
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_SSL_REDIRECT = True
    SECURE_SSL_HOST = INFRALEDGER_PUBLIC_URL.removeprefix("https://")
    SECURE_REDIRECT_EXEMPT = shared_settings.NO_HTTPS_REDIRECT
    SECURE_HSTS_SECONDS = environment.integer("INFRALEDGER_HSTS_SECONDS", default=365 * 24 * 3600, least=0)
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

# Signing in

AUTH_USER_MODEL = "ledger.User"
LOGIN_URL = "/login"
SESSION_ENGINE = "ledger.accounts.sessions"
SESSION_COOKIE_AGE = 3600 * min(environment.integer("INFRALEDGER_SESSION_HOURS", default=12), 365 * 24)
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator"},
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.NumericPasswordValidator"},
]

# Browsers share cookies between the ports of one host, so each data folder gets its own cookie names.
_cookie_prefix = f"infraledger_{hashlib.sha256(f'cookie {SECRET_KEY}'.encode()).hexdigest()[:8]}"
SESSION_COOKIE_NAME = f"{_cookie_prefix}_session"
CSRF_COOKIE_NAME = f"{_cookie_prefix}_csrftoken"
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"

# Pages

# The wheel carries the templates inside this package; a checkout has them beside it.
_templates = _package / "templates" if (_package / "templates").is_dir() else _package.parent / "templates"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_templates],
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
WHITENOISE_USE_FINDERS = True  # straight from the apps' folders, with no collectstatic step

USE_TZ = True
TIME_ZONE = "UTC"
USE_I18N = False

# The database

DATABASES = {
    "default": {
        "ENGINE": "infraledger_server.backend",
        "NAME": _database["dbname"],
        "OPTIONS": {
            **{name: value for name, value in _database.items() if name != "dbname"},
            # For ledger.db.bulk.binding_cursor. An external database may be behind a pooler that cannot prepare.
            "prepare_threshold": None if environment.has_external_database() else 2,
        },
        "CONN_MAX_AGE": None,
        "CONN_HEALTH_CHECKS": True,
        "DISABLE_SERVER_SIDE_CURSORS": True,  # they do not survive PgBouncer's transaction pooling
    },
}
# An embedded database shares the machine, so it is likelier to be slow than gone.
INFRALEDGER_DATABASE_SECONDS: int = environment.integer(
    "INFRALEDGER_DATABASE_SECONDS", default=3 if environment.has_external_database() else 8, least=2
)
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

# Files

_private_files = {"location": _folder.files, "file_permissions_mode": 0o600, "directory_permissions_mode": 0o700}
STORAGES = {
    "default": _shared.storage or {"BACKEND": "django.core.files.storage.FileSystemStorage", "OPTIONS": _private_files},
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}

# Background work

CELERY_BROKER_URL = environment.text("CELERY_BROKER_URL")
if not CELERY_BROKER_URL:
    CELERY_BROKER_URL = "pgmq://database"  # only a label: conn_string says where it is
    CELERY_BROKER_TRANSPORT = "infraledger_server.broker:Transport"
    CELERY_BROKER_TRANSPORT_OPTIONS = {
        "conn_string": environment.connection_string(_folder),
        # An external database may be behind a pooler, where LISTEN does not work. Workers then poll each second.
        "use_notify": not environment.has_external_database(),
        "wait_time_seconds": 0,  # a long poll would spin inside PostgreSQL
    }
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = True
CELERY_DB_REUSE_MAX = 1000  # tasks. Reconnecting for each costs more than an idle sweep does
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_BEAT_SCHEDULER = "infraledger_server.celery:Scheduler"
CELERY_BEAT_SCHEDULE = {
    "sweep the exports": {"task": "ledger.tasks.sweep_exports", "schedule": 15, "options": {"expires": 15}},
    "check the log if due": {"task": "ledger.tasks.check_the_log", "schedule": 30, "options": {"expires": 30}},
    "sweep the outbox": {"task": "ledger.tasks.sweep_outbox", "schedule": 5, "options": {"expires": 30}},
    "sweep the sign-ins": {"task": "ledger.tasks.sweep_sign_ins", "schedule": 3600, "options": {"expires": 3600}},
    "sweep the values": {"task": "ledger.tasks.sweep_values", "schedule": 60, "options": {"expires": 60}},
    "tidy the outbox": {"task": "ledger.tasks.tidy_outbox", "schedule": 3600, "options": {"expires": 3600}},
}

LOGGING = logs.CONFIGURATION
