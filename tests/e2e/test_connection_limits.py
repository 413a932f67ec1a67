"""The limits on connections: their number, their buffers, their time and their descriptors."""

import contextlib
import fcntl
import os
import resource
import termios
from pathlib import Path

import pytest

from client import TEXT, encode_head, encode_request
from support import KIB, MIB, measures_memory, wait_until

ADD = "/v1/filters/f/add"
HEALTH = encode_request("GET", "/healthz")
LINE = b"k" * (KIB - 1) + b"\n"


@pytest.fixture(params=["uncapped", pytest.param("capped", marks=measures_memory)])
def serve_small(serve, request):
    cap = ["prlimit", f"--data={192 * MIB}"] if request.param == "capped" else []
    return lambda *flags: serve(
        "--threads", 2, "--max-memory", "16MiB", "--max-buffered", "16MiB", *flags, wrapper=cap)


def hold_connections(connect, api, count):
    """Tries again where the server has not yet noticed that an earlier connection closed."""
    def admitted():
        connection = connect(api)
        return connection if connection.request("GET", "/healthz").status == 200 else None
    return [wait_until(admitted, "a free slot") for _ in range(count)]


def cpu_seconds(server):
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def send_until_stalled(connection, request):
    """Pipelines the request without reading, until the server stops taking it."""
    connection.socket.settimeout(0.5)
    burst = request * 1000
    with pytest.raises((TimeoutError, ConnectionError)):
        for _ in range(256 * MIB // len(burst)):
            connection.send(burst)


@pytest.mark.concurrent
def test_a_connection_past_the_limit_gets_503_while_the_others_go_on(serve_small, connect):
    server = serve_small("--max-connections", 4, "--ops-listen", "127.0.0.1:0")
    held = hold_connections(connect, server, 4)
    extra = connect(server)
    reply = extra.request("GET", "/healthz")
    reply.refused(503, "overloaded", "connections")
    assert "retry-after" in reply.headers and extra.read_to_end() == b""
    server.ops().get("/readyz")
    held[0].request("POST", ADD, {"key": "a"}).expect()
    held[0].close()
    hold_connections(connect, server, 1)


def test_the_ops_listener_has_64_connections_of_its_own(serve, connect):
    server = serve("--ops-listen", "127.0.0.1:0")
    hold_connections(connect, server.ops(), 64)
    server.ops().request("GET", "/healthz").refused(503, "overloaded")
    wait_until(lambda: server.metric("connections") == 65, "the gauge to count them")


@pytest.mark.concurrent
def test_unfinished_bodies_share_one_budget_and_give_it_back(serve_small, connect):
    server = serve_small()
    request = encode_request("POST", ADD, LINE * (5 * KIB), TEXT)
    senders = [connect(server) for _ in range(40)]
    for sender in senders:
        sender.offer(request[:-1])
    wait_until(lambda: sum(sender.has_input() for sender in senders) >= 37, "the refusals")
    for sender in senders:
        if sender.has_input():
            reply = sender.read_reply()
            reply.refused(503, "overloaded", "buffered")
            assert "retry-after" in reply.headers
    assert 4 * MIB < server.metric("buffered_bytes") <= 16 * MIB
    assert server.add("small", ["a"]) == [True]
    for sender in senders:
        sender.close()
    wait_until(lambda: server.metric("buffered_bytes") == 0, "the buffers to be freed")
    assert server.names() == ["small"]
    server.request("POST", ADD, LINE * (5 * KIB), TEXT).expect()


def test_a_request_that_could_never_be_buffered_is_413(serve_small):
    server = serve_small()
    server.request("POST", ADD, LINE * (17 * KIB), TEXT).refused(413, "too_large", "buffered")
    assert server.names() == []


def test_an_idle_connection_gives_back_the_buffer_of_its_last_request(serve_small, connect):
    server = serve_small()
    for _ in range(8):
        connect(server).request("POST", ADD, LINE * (5 * KIB), TEXT).expect()


def test_a_client_that_never_reads_is_not_read_from(serve_small, connect):
    server = serve_small()
    send_until_stalled(connect(server), encode_request("GET", "/openapi.json"))
    assert server.metric("connections") >= 2
    assert server.metric("buffered_bytes") < 8 * MIB
    assert server.add("f", ["a"]) == [True]


def test_the_write_timeout_closes_a_client_that_never_reads(serve, connect):
    server = serve("--write-timeout", "200ms", "--read-timeout", "10m")
    send_until_stalled(connect(server), encode_request("GET", "/openapi.json"))
    wait_until(lambda: server.metric("connections") == 1, "the server to close")


def test_the_read_timeout_ends_slow_requests_and_spares_idle_connections(serve, connect):
    server = serve("--read-timeout", "300ms")
    idle, in_head, in_body, dripping = (connect(server) for _ in range(4))
    idle.request("GET", "/healthz").expect()
    in_head.send(HEALTH[:10])
    in_body.send(encode_request("POST", ADD, b"a\nb\n", TEXT)[:-1])
    dripping.send(encode_head("POST", ADD, {**TEXT, "Content-Length": 10000}))
    wait_until(lambda: dripping.offer(b"k") or dripping.has_input(), "the drip to be cut off")
    for slow in [in_head, in_body, dripping]:
        slow.read_reply().refused(408, "timeout")
        assert slow.read_to_end() == b""
    idle.request("GET", "/healthz").expect()
    assert server.names() == []


def test_a_large_body_earns_time_as_it_arrives(serve, connect):
    connection = connect(serve("--read-timeout", "500ms"))
    connection.send(encode_head("POST", ADD, {**TEXT, "Content-Length": 20 * 64 * len(LINE)}))
    for _ in range(20):
        assert not connection.has_input(0.05)
        connection.send(LINE * 64)
    connection.read_reply().expect()


def test_a_sender_that_stalls_is_cut_off_whatever_it_sent_before(serve, connect):
    connection = connect(serve("--read-timeout", "200ms"))
    # These bytes earn over a minute.
    connection.send(encode_request("POST", ADD, LINE * 4 * KIB, TEXT)[:-1])
    assert connection.has_input(20)
    connection.read_reply().refused(408, "timeout")


def test_the_idle_timeout_closes_idle_connections_and_spares_slow_requests(serve, connect):
    server = serve("--idle-timeout", "500ms")
    slow = connect(server)
    slow.send(HEALTH[:10])
    silent, used = connect(server), connect(server)
    used.request("GET", "/healthz").expect()
    assert silent.read_to_end() == used.read_to_end() == b""
    slow.send(HEALTH[10:])
    slow.read_reply().expect()


@pytest.mark.concurrent
def test_a_huge_batch_lets_other_connections_of_its_thread_go_first(serve, connect, home):
    server = serve("--threads", 1, listen=f"unix:{home}/api.sock")
    bulk, other = connect(server), connect(server)
    request = encode_request("POST", ADD, b"".join(b"%d\n" % n for n in range(1000000)), TEXT)

    def overtakers():
        bulk.send(request[:-1])
        wait_until(lambda: not any(fcntl.ioctl(bulk.socket, termios.TIOCOUTQ, bytes(4))),
                   "the server to read the body")
        bulk.send(request[-1:])
        count = 0
        while not bulk.has_input():
            other.request("GET", "/healthz").expect()
            count += 1
        bulk.read_reply().expect()
        return count

    # A server that works on the batch in its network thread lets one or two by at most.
    assert any(overtakers() > 5 for _ in range(5))


def test_a_flood_of_connections_leaves_descriptors_for_a_snapshot(serve, connect):
    server = serve("--threads", 2, wrapper=["prlimit", "--nofile=160"])
    [admin] = hold_connections(connect, server, 1)
    admin.request("POST", ADD, {"key": "a"}).expect()
    flood = [connect(server) for _ in range(250)]
    wait_until(flood[-1].has_input, "the last of the flood to be turned away")
    assert admin.request("POST", "/v1/snapshot").expect() == {"filters_written": 1}


@pytest.mark.skipif(os.environ.get("SANITIZER") == "address",
                    reason="UBSan opens a pipe to check a type, and reports an error if it cannot")
def test_out_of_descriptors_it_waits_without_spinning_and_recovers(server, connect):
    [held] = hold_connections(connect, server, 1)
    held.request("POST", ADD, {"key": "a"}).expect()
    with contextlib.ExitStack() as restore:
        limits = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)
        restore.callback(resource.prlimit, server.process.pid, resource.RLIMIT_NOFILE, limits)
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
        waiting = [connect(server) for _ in range(5)]
        for connection in waiting:
            connection.send(HEALTH)
        before = cpu_seconds(server)
        assert not waiting[-1].has_input(1)
        assert cpu_seconds(server) - before < 0.3
        assert held.request("POST", ADD, {"key": "b"}).expect() == {"added": True}
    for connection in waiting:
        connection.read_reply().expect()
    assert len(server.log.splitlines()) < 50
