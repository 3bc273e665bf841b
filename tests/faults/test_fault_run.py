"""Two servers and 32 clients, through one fault after another. docs/performance.md has the figures."""

import itertools
import os
import random
import signal
import statistics
import time
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import psutil
import pytest

from tests.support.cluster import Cluster, filled, signal_all, small_disk
from tests.support.relay import Relay
from tests.support.server import Server, wait_until
from tests.support.thoroughness import size
from tests.support.traffic import Traffic, audit

CLIENTS = 32
FAULTS = size(14, 14, "FAULTS")
SECONDS_BETWEEN_RUNS = float(os.environ.get("FAULT_PAUSE") or 4)


@dataclass
class Site:
    cluster: Cluster
    servers: list[Server]
    fronts: list[Relay]  # one before each server
    traffic: Traffic
    disks: list  # that a fault can fill, beside the primary's

    def refuses(self, count):
        """Waits until the fault has been felt."""
        wanted = self.traffic.outcomes[503] + count
        wait_until(lambda: self.traffic.outcomes[503] >= wanted, "posts are refused")


def kill_a_worker(site):
    serve = psutil.Process(random.choice(site.servers).process.pid)
    workers = [worker for child in serve.children() for worker in child.children()]
    random.choice(workers).kill()


def kill_a_server(site):
    server = random.choice(site.servers)
    signal_all(psutil.Process(server.process.pid), signal.SIGKILL)
    server.process.wait()
    server.start()


def kill_the_projector(site):
    """It is a thread of the first server's Celery worker. Readers project until that is restarted."""

    def kill():
        for child in psutil.Process(site.servers[0].process.pid).children():
            with suppress(psutil.NoSuchProcess):  # as is one that was killed a moment ago
                if "worker" in child.cmdline():
                    child.kill()
                    return True
        return False

    wait_until(kill, "the Celery worker is running")


def kill_a_rebuild(site):
    """The projector carries on from where it was killed, through the faults that follow."""
    server, primary = site.servers[1], site.cluster.primary
    step = "SELECT rebuild_xid, rebuild_step FROM ledger_projectionversion"
    [(earlier, _)] = primary.sql(step, database="ledger")

    def has_begun():
        [(xid, done)] = primary.sql(step, database="ledger")
        return (xid not in (None, earlier) and done) or rebuild.poll() is not None

    with server.command_running("rebuild") as rebuild:
        wait_until(has_begun, "the rebuild has begun")
        time.sleep(random.uniform(0, 0.5))
        rebuild.kill()


def kill_postgresql(site):
    site.cluster.primary.kill()
    site.refuses(8)


def hang_postgresql(site):
    with site.cluster.primary.hung():
        site.refuses(CLIENTS)


def drop_connections_of_clients(site):
    for front in site.fronts:
        front.cut()


def drop_connections_to_the_database(site):
    site.cluster.primary.for_servers.cut()


def lose_replies_to_clients(site):
    _lose_replies(random.choice(site.fronts))


def lose_replies_of_the_database(site):
    _lose_replies(site.cluster.primary.for_servers)


def fill_the_disk(site):
    with ExitStack() as full:
        for disk in (site.cluster.primary.disk, *site.disks):
            full.enter_context(filled(disk))
        site.traffic.surge()
        site.refuses(8)


def promote_the_replica(site):
    site.cluster.promote()
    site.cluster.renew_replica()


def promote_a_replica_that_was_cut_off(site):
    """The primary shows entries that the replica never gets, and is asked for them again, before it dies."""
    _cut_off_the_replica(site)
    site.refuses(CLIENTS)
    promote_the_replica(site)


def restart_the_primary_alone_and_then_promote(site):
    """After a restart, nobody is waiting for the commits that the replica lacks."""
    _cut_off_the_replica(site)
    site.cluster.primary.kill()
    site.cluster.primary.keep_running()
    site.refuses(CLIENTS)
    promote_the_replica(site)


def _cut_off_the_replica(site):
    primary, replica = site.cluster.primary, site.cluster.replica
    primary.for_replica.loses_replies = True
    waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    wait_until(lambda: primary.sql(waiting), "a commit waits for the replica")
    assert replica.sql("SELECT pg_is_in_recovery()") == [(True,)]


def _lose_replies(relay):
    wanted, relay.loses_replies = relay.lost + 4, True
    wait_until(lambda: relay.lost >= wanted, "replies are lost")
    relay.cut()


KINDS = [
    kill_a_worker,
    kill_a_server,
    kill_the_projector,
    kill_a_rebuild,
    kill_postgresql,
    hang_postgresql,
    drop_connections_of_clients,
    drop_connections_to_the_database,
    lose_replies_to_clients,
    lose_replies_of_the_database,
    fill_the_disk,
    promote_the_replica,
    promote_a_replica_that_was_cut_off,
    restart_the_primary_alone_and_then_promote,
]


def shuffled_faults():
    rounds = (random.sample(KINDS, len(KINDS)) for _ in itertools.count())
    return itertools.islice(itertools.chain.from_iterable(rounds), FAULTS)


@pytest.fixture(params=["s3", "folder"])
def site(request, tmp_path):
    with ExitStack() as stack:
        if request.param == "s3":
            variables = request.getfixturevalue("s3")[1] | request.getfixturevalue("given_keys")
            folders, disks = [tmp_path / "one", tmp_path / "two"], []
        else:
            variables, disks = {}, [stack.enter_context(small_disk(tmp_path / "disk", 8))]
            folders = [disks[0] / "data"] * 2
        cluster = stack.enter_context(Cluster.running(on_small_disks=True))
        variables |= {"DATABASE_URL": cluster.new_database("ledger"), "INFRALEDGER_WEB_WORKERS": "2"}
        # The first runs background work too.
        parts = zip(folders, ([], ["--only", "web"]), strict=True)
        servers = [stack.enter_context(Server(at, environment=variables, arguments=only)).start() for at, only in parts]
        fronts = [stack.enter_context(Relay(server.port)) for server in servers]
        traffic = Traffic([front.port for front in fronts], servers[0].token("pipelines"), SECONDS_BETWEEN_RUNS)
        yield Site(cluster, servers, fronts, traffic, disks)
        for number, server in enumerate(servers):
            (tmp_path / f"server-{number}.log").write_text(server.log_text())


def test_every_receipt_verifies_after_every_kind_of_fault(site, capsys):
    first, traffic, done, began = site.servers[0], site.traffic, Counter(), time.monotonic()
    key, auditor = first.request("/api/v1/log/key").text, first.token("audit", user=first.user("ann", "auditor"))
    with traffic.flowing(CLIENTS):
        for fault in shuffled_faults():
            traffic.wait_for_receipts(CLIENTS // 2)
            traffic.surge()
            time.sleep(random.uniform(0.02, 0.3))  # so that it meets posts at any stage
            print(f"{time.monotonic() - began:6.1f} s  {len(traffic.receipts):6} receipts  {fault.__name__}")
            fault(site)
            site.cluster.settle()
            done[fault.__name__.replace("_", " ")] += 1
        traffic.wait_for_receipts(CLIENTS)
    entries = audit(first, auditor, key, traffic)
    assert traffic.outcomes[200], "some post should have been committed, left unanswered, and repeated"
    with capsys.disabled():
        print(*_figures(traffic, done, entries, time.monotonic() - began), sep="\n")


def _figures(traffic, done, entries, seconds):
    yield f"\n{done.total()} faults in {seconds:.0f} s: {dict(sorted(done.items()))}"
    yield f"{len(traffic.receipts)} receipts and {len(traffic.checkpoints)} checkpoints hold, in {entries} entries."
    yield f"Posts by their answer: {dict(traffic.outcomes)}. The longest waited {traffic.longest_wait:.1f} s."
    waits = statistics.quantiles(traffic.seconds_to_503, n=100, method="inclusive")
    yield f"Seconds to a 503: median {waits[49]:.2f}, 99% {waits[98]:.2f}, longest {max(traffic.seconds_to_503):.2f}"
