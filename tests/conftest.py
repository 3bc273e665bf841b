"""Fixtures for every test: a private PostgreSQL for tests in this process, and real servers for the rest."""

import shutil
import signal

import pytest
from django.core.management import call_command
from django.db import connections

import infraledger_server.celery  # noqa: F401  (binds the ledger's tasks to the tests' broker)
from infraledger_server.folder import DataFolder
from infraledger_server.postgres.embedded import EmbeddedPostgres
from tests.support.isolation import DATA_DIR
from tests.support.server import Server
from tests.support.thoroughness import THOROUGH

pytest_plugins = [
    "tests.support.alerts",
    "tests.support.ledger",
    "tests.support.browser",
    "tests.support.demo",
    "tests.support.projector",
    "tests.support.real_monorepo",
    "tests.support.templates",
]
collect_ignore = ["real_programs"]  # scripts/integration runs them


def pytest_configure():
    """A shell's background job ignores Ctrl-C, and the processes that the tests interrupt would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def data_folder():
    """The temporary folder that the settings name."""
    folder = DataFolder.locate(str(DATA_DIR))
    yield folder
    shutil.rmtree(folder.path, ignore_errors=True)


@pytest.fixture(scope="session")
def django_db_setup(data_folder, django_db_blocker):
    """Use `db`, never `transactional_db`: that one ends with a TRUNCATE, which the log refuses."""
    data_folder.prepare()
    with EmbeddedPostgres(data_folder, durable=False).running():
        with django_db_blocker.unblock():
            call_command("migrate", verbosity=0, skip_checks=True)
        yield
        connections.close_all()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A running server that all tests share. Keep to stacks and names of your own, and never stop it."""
    with Server(tmp_path_factory.mktemp("server") / "data") as shared:
        yield shared.start()


@pytest.fixture
def new_server(tmp_path_factory):
    """Makes servers for this test alone, not yet started. Takes the arguments of `Server`."""
    made = []

    def make(data_dir=None, **options):
        made.append(Server(data_dir or tmp_path_factory.mktemp("server") / "data", **options))
        return made[-1]

    yield make
    for private in reversed(made):
        private.close()


@pytest.fixture
def private_server(new_server):
    """A running server with an empty ledger, for this test alone."""
    return new_server().start()


def pytest_make_parametrize_id(val, argname):
    """Bytes make unreadable ids, and gzip's hold the time, on which parallel workers would disagree."""
    return argname if isinstance(val, bytes) else None


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    """Skips the slow tests unless they are asked for.

    Keeps on one worker the tests that share a server: those of a file, and all that use the demo.
    Workers take the slow groups first, so that none is left alone with one at the end.
    """
    for item in items:
        if item.path.parent.name == "faults":
            item.add_marker(pytest.mark.slow)
        if item.get_closest_marker("slow") and not (THOROUGH or config.option.markexpr == "slow"):
            item.add_marker(pytest.mark.skip("slow: run scripts/test --slow"))
        item.add_marker(pytest.mark.xdist_group("demo" if "demo_server" in item.fixturenames else str(item.path)))
    yield
    if hasattr(config, "workerinput"):
        items.sort(key=lambda item: ("demo_server" not in item.fixturenames, "end_to_end" not in item.path.parts))
