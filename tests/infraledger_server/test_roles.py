"""An owner migrates, and the service's role can add to the log but not alter it."""

import psycopg
import pytest

from tests.support.databases import OwnDatabase
from tests.support.records import run
from tests.support.server import Server, wait_until

LOG = ("log_entry", "log_body", "log_head")
FUNCTIONS = ("log_only_grows", "log_only_redacts", "log_redact", "log_replacements")
ALTERATIONS = [
    "UPDATE log_entry SET envelope = ''",
    "UPDATE log_body SET body = ''",
    "UPDATE log_head SET id = 2",
    "INSERT INTO log_head VALUES (2, 0, '', now())",
    "INSERT INTO log_body VALUES (99, '', '', 1)",
    *(f"{verb} {table}" for verb in ("DELETE FROM", "TRUNCATE", "DROP TABLE") for table in LOG),
    *(f"ALTER TABLE {table} {how}" for how in ("DISABLE TRIGGER USER", "RENAME TO old") for table in LOG),
    *(f"DROP TRIGGER only_grows ON {table}" for table in LOG),
    *(f"DROP FUNCTION {name} CASCADE" for name in FUNCTIONS),
    *(f"ALTER FUNCTION {name} RESET search_path" for name in FUNCTIONS),
    "CREATE OR REPLACE FUNCTION log_only_grows() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'",
    "CREATE OR REPLACE FUNCTION log_redact() RETURNS void LANGUAGE sql AS ''",
    "CREATE TRIGGER mine BEFORE INSERT ON log_entry EXECUTE FUNCTION log_only_grows()",
    "CREATE RULE mine AS ON INSERT TO log_entry DO INSTEAD NOTHING",
    "SET session_replication_role = replica",
    "DELETE FROM django_migrations",
    "DROP SCHEMA public CASCADE",
    # Shadowing needs somewhere to put the shadow.
    "CREATE TEMPORARY TABLE log_head (size bigint)",
    "CREATE FUNCTION pg_temp.sha256(bytea) RETURNS bytea LANGUAGE sql AS 'SELECT $1'",
    "CREATE SCHEMA mine",
    "SET search_path = pgmq, public; CREATE TABLE log_head (size bigint)",
    "CREATE FUNCTION public.sha256(text) RETURNS text LANGUAGE sql AS 'SELECT $1'",
]


@pytest.fixture(scope="module")
def own(django_db_setup, data_folder):
    return OwnDatabase.beside(data_folder)


@pytest.fixture(scope="module")
def owner(own, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("owner"), environment=own.variables(own.owner)) as owner:
        done = owner.cli("migrate", "--grant", own.service)
        assert f"{own.service} can run the service" in done.stdout, done.stderr
        yield owner


@pytest.fixture(scope="module")
def service(own, owner, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("service"), environment=own.variables(own.service)) as service:
        service.token("first")
        yield service


def test_the_service_can_alter_neither_the_log_nor_its_guards(own, service):
    with own.connect(own.service) as database:
        for statement in ALTERATIONS:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):  # noqa: PT012
                database.execute(statement)
                pytest.fail(statement)
        for statement in ("UPDATE log_head SET size = 0", "SELECT log_redact()"):  # no redaction asks for it
            with pytest.raises(psycopg.errors.RestrictViolation):
                database.execute(statement)
    assert "2 entries" in service.cli("rebuild").stdout


def test_the_service_says_which_migrations_are_pending_and_the_owner_keeps_its_grants_right(
    own, owner, service, complaint
):
    with own.connect(own.owner) as database:
        database.execute("DROP TABLE django_session; DELETE FROM django_migrations WHERE app = 'sessions'")
    line = complaint(service.cli("serve", "--port", "0"))
    assert "lacks 1 migration, from sessions.0001_initial on" in line
    assert line.endswith(f"infraledger-server migrate --grant {own.service}")
    assert "Applied 1 migration." in owner.cli("migrate").stdout
    with own.connect(own.service) as database:
        assert database.execute("DELETE FROM django_session").rowcount == 0


@pytest.mark.slow
def test_a_role_that_could_get_round_the_guards_is_granted_nothing(own, owner, new_server, complaint):
    member, maker = f"{own.service}_member", f"{own.service}_maker"
    with own.connect() as database:
        database.execute(f"CREATE ROLE {member} NOINHERIT IN ROLE {own.owner}; CREATE ROLE {maker} LOGIN CREATEROLE")
    for role, why in {
        "infraledger": "it is a superuser",
        own.owner: "it owns the ledger's tables",
        member: f"member of “{own.owner}”, which owns",
        maker: "it can create roles",
        'no"body': "There is no role",
    }.items():
        assert why in complaint(owner.cli("migrate", "--grant", role))
    stranger = new_server(environment=own.variables(maker))
    assert "has no rights on the ledger's tables" in complaint(stranger.cli("check"))
    assert "owner's DATABASE_URL" in complaint(stranger.cli("migrate"))
    assert owner.cli("migrate", "--check").returncode == 0


@pytest.mark.slow
def test_everything_works_under_the_services_role(own, service):
    ann, bob = (service.token(name, user=service.user(name, "admin")) for name in ("ann", "bob"))
    service.start()
    recorded = service.request("/api/v1/runs", ann, run(intent="The password is hunter2")).json
    proposal = service.request("/api/v1/redactions", ann, {"text": "hunter2", "reason": "A leak"}).json
    assert service.request(f"/api/v1/redactions/{proposal['id']}/confirm", bob, {}).status in (200, 201)
    assert "hunter2" not in service.request(f"/api/v1/runs/{recorded['id']}", ann).text
    export = service.request("/api/v1/exports", ann, {"format": "bundle"}).json
    wait_until(lambda: service.request(f"/api/v1/exports/{export['id']}", ann).json["state"] == "ready", "it is made")
    with own.connect() as database:
        checked = "SELECT FROM ledger_integritycheck WHERE finished_at IS NOT NULL AND problem = ''"
        wait_until(lambda: database.execute(checked).rowcount, "Celery has run the daily check")
    assert [service.cli(command).returncode for command in ("rebuild", "check")] == [0, 0]
    assert "permission denied" not in service.log_text()
