"""The server's settings, adapted for tests. pytest-django loads them before any conftest.py."""

import tests.support.isolation  # noqa: F401

# isort: split
from infraledger_server.settings import *  # noqa: F403

MIDDLEWARE = ["tests.support.projector.project_after_each_request", *MIDDLEWARE]  # noqa: F405
DATABASES["default"]["OPTIONS"]["prepare_threshold"] = None  # noqa: F405  (Django cannot list a prepared query)
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # or each test client would list every static file first
CELERY_BROKER_URL = "memory://"
CELERY_BROKER_TRANSPORT = None
