"""What the server does when the disk fails a sync, which strace makes it do."""

import subprocess

import pytest

from client import encode_request
from resp_client import encode
from support import skip_unprivileged, wait_until

HTTP_ADD = encode_request("POST", "/v1/filters/seen/add", {"key": "b"})


@pytest.fixture
def fail_syncs(cleanup, home):
    def attach(server):
        log = home / "strace"
        with log.open("wb") as stderr:
            tracer = subprocess.Popen(
                ["strace", "-f", "-p", str(server.process.pid), "-e", "trace=fdatasync",
                 "-e", "inject=fdatasync:error=EIO"], stderr=stderr)
        cleanup.callback(tracer.wait)
        cleanup.callback(tracer.terminate)
        if "not permitted" in wait_until(log.read_text, "strace to attach"):
            skip_unprivileged("this user may not trace the server")

    return attach


def start_with_nothing_left_to_sync(serve_redis, *flags):
    server = serve_redis(*flags)
    assert server.add("seen", ["a"]) == [True]
    server.stop()
    return server.start()


def assert_exits_and_recovers(server):
    assert server.wait_for_exit() == 1
    assert "cannot sync" in server.log
    assert "the server exits" in server.log
    assert server.start().check("seen", ["a"]) == [True]


def test_a_failed_sync_ends_the_server_and_the_next_start_recovers(serve_redis, fail_syncs):
    server = start_with_nothing_left_to_sync(serve_redis)
    with server.connect() as connection:
        fail_syncs(server)
        connection.send(HTTP_ADD)
        assert_exits_and_recovers(server)


@pytest.mark.parametrize("protocol", ["http", "redis"])
def test_with_fsync_always_no_reply_goes_out_before_its_sync(
        serve_redis, connect, dial, fail_syncs, protocol):
    server = start_with_nothing_left_to_sync(serve_redis, "--fsync", "always")
    connection = connect(server) if protocol == "http" else dial(server)
    fail_syncs(server)
    connection.send(HTTP_ADD if protocol == "http" else encode("BF.ADD", "seen", "b"))
    assert connection.read_to_end() == b""
    assert_exits_and_recovers(server)
