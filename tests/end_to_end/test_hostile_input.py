"""Too much, too dense or too slow: each is rejected, in bounded memory, while others are served.

`scripts/test --thorough tests/end_to_end/test_hostile_input.py -s -n0` prints the times and the peak memory.
"""

import gzip
import json
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path

import pytest

from infraledger.records import limits
from tests.support.records import change, run, sha
from tests.support.server import TIMEOUT, Server, wait_until

MIB = 1 << 20
FULL = limits.REQUEST_BYTES - 1000
FORM = {"Content-Type": "application/x-www-form-urlencoded", "Cookie": "a=b"}


def filled(unit, size=FULL):
    return b"[" + unit * (size // len(unit)) + b"0]"


def record(**fields):
    return json.dumps(run(**fields), ensure_ascii=False, separators=(",", ":")).encode()


def largest_plan():
    changes = [
        change(f"module.m{n}.aws_subnet.{'a' * 400}", digest=sha(str(n)), attributes=[f"name_{i}" for i in range(10)])
        for n in range(limits.CHANGES)
    ]
    return record(phase="plan", plan={"changes": changes})


# Each with the status that a post of it to /api/v1/runs gets.
BODIES = {
    "40 MiB": (lambda: b" " * (40 * MIB), 413),
    "1 GiB, gzipped": (lambda: gzip.compress(b" " * (16 * MIB)) * 64, 413),
    "nested 16 million deep": (lambda: b"[" * (FULL // 2), 413),
    "nested 500,000 deep": (lambda: b"[" * 500_000, 413),
    "32 MiB of {}": (lambda: filled(b"{},"), 413),
    "32 MiB of {}, gzipped": (lambda: gzip.compress(filled(b"{},")), 413),
    "32 MiB of one wide text": (lambda: record(intent="😀" + "é" * (FULL // 2 - 200)), 413),
    "most values, unknown": (lambda: record(extra=[{"a": {}}] * (limits.VALUES // 3 - 20)), 201),
    "most values, as results": (lambda: record(policy_results=[{"outcome": "fail"}] * (limits.VALUES // 2 - 20)), 413),
    "50,000 changes in 30 MiB": (largest_plan, 201),
    "32 MiB of ASCII and an emoji": (lambda: record(intent="😀" + "a " * (FULL // 2 - 200)), 201),
}
LARGEST_RECORDS = ("50,000 changes in 30 MiB", "32 MiB of ASCII and an emoji")


def post(server, path, body, headers):
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=TIMEOUT)) as connection:
        connection.request("POST", path, body, headers)
        answer = connection.getresponse()
        answer.read()
        return answer.status


def take_peak_mib(server):
    """The most that any of its processes has held since the last call."""
    peaks = []
    for process in server.processes():
        with suppress(OSError, TypeError):  # it has just ended
            peaks.append(int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]))
            Path(f"/proc/{process.pid}/clear_refs").write_text("5")
    return max(peaks) >> 10


def is_projected(server):
    with server.connection() as database:
        return database.execute("SELECT 1 FROM log_head JOIN ledger_projectionversion USING (size)").fetchone()


def connect(server, sent):
    client = socket.create_connection(("127.0.0.1", server.port), timeout=TIMEOUT)
    client.sendall(sent)
    return client


def answer_on(client):
    answer = HTTPResponse(client)
    answer.begin()
    return answer.status, json.loads(answer.read())


@pytest.fixture(scope="module")
def token(server):
    return server.token("hostile")


@pytest.mark.parametrize("path", ["/api/v1/runs", "/hooks/any", "/login"])
def test_a_body_that_will_be_too_large_is_refused_before_it_is_sent(server, path):
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: {1 << 40}\r\n\r\n"
    with connect(server, head.encode()) as client:
        status, problem = answer_on(client)
    assert (status, problem["detail"]) == (413, "The body is larger than 32 MiB.")


def test_a_client_that_sends_it_all_first_still_gets_the_response(server):
    assert post(server, "/api/v1/runs", b" " * (33 * MIB), {}) == 413
    assert post(server, "/api/v1/runs", iter([b" " * MIB] * 33), {}) == 413


def test_a_body_in_chunks_and_one_that_expects_100_continue_are_recorded_on_one_connection(server, token):
    head = f"POST /api/v1/runs HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
    body = record(stack="hostile", intent="x" * 600_000)
    with connect(server, f"{head}Expect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n".encode()) as client:
        assert client.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        client.sendall(body)
        assert answer_on(client)[0] == 201
        client.sendall(f"{head}Transfer-Encoding: chunked\r\n\r\n{len(body):x}\r\n".encode() + body + b"\r\n0\r\n\r\n")
        assert answer_on(client)[0] in (200, 201)


def test_more_slow_senders_than_threads_hold_up_nobody_and_are_dropped(server, token):
    starts = [b"POST /api/v1/runs HTTP/1.1\r\nHost: loc"]
    starts += [b"POST %s HTTP/1.1\r\nContent-Length: 99\r\n\r\n{" % path for path in (b"/hooks/any", b"/login")]
    with ExitStack() as stack:
        slow = [stack.enter_context(connect(server, start)) for start in starts * 30]
        assert server.request("/api/v1/runs", token, run(stack="hostile")).status == 201
        assert {answer_on(client)[0] for client in slow} == {408}


@pytest.fixture(scope="module")
def one_worker(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("hostile") / "data", environment={"INFRALEDGER_WEB_WORKERS": "1"}) as made:
        made.bearer = {"Authorization": f"Bearer {made.token('ci')}"}
        sender = made.cli("sender", "create", "aws", "--kind=cloudtrail", "--env=prod")
        made.hook = {"Authorization": f"Bearer {sender.stdout.strip()}"}
        yield made.start()


@pytest.mark.slow
@pytest.mark.parametrize("name", BODIES)
def test_each_process_stays_within_its_memory_limit(one_worker, name):
    make, expected = BODIES[name]
    server, body, waits = one_worker, make(), []
    if name in LARGEST_RECORDS:  # Python keeps up to 100 MiB of what a record of very many objects took
        server.stop()
        server.start()
    posts = [("/api/v1/runs", server.bearer)] * 2
    if expected == 413:
        posts += [("/api/v1/runs", server.bearer), ("/api/v1/runs/batch", server.bearer), ("/login", FORM)] * 2
        posts += [("/hooks/aws", server.hook)] * 3
    began = time.monotonic()
    with ThreadPoolExecutor(len(posts)) as pool:
        answers = [pool.submit(post, server, path, body, headers) for path, headers in posts]
        while not all(future.done() for future in answers):
            asked = time.monotonic()
            assert server.request("/api/v1/whoami", headers=server.bearer).status == 200
            waits.append(time.monotonic() - asked)
            time.sleep(0.05)
    wait_until(lambda: is_projected(server), "the projections to catch up")
    statuses, peak = [future.result() for future in answers], take_peak_mib(server)
    print(
        f"\n{name}: {statuses} in {time.monotonic() - began:.1f} s; others waited up to {max(waits):.1f} s; {peak} MiB"
    )
    assert expected in statuses[:2]
    assert max(statuses) < 500
    assert peak < 512
