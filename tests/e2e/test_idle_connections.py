"""Which connections the idle timeout closes, and TCP keep-alive for those that stay open."""

import os
import signal
from pathlib import Path

import pytest

from support import replace_file, wait_until

TOKEN = "admin-secret"

uses_libfaketime = pytest.mark.skipif(
    bool(os.environ.get("SANITIZER")), reason="sanitizers intercept the same clock functions")


class FakeClock:
    """Offsets the wall clock and the monotonic clock of a server that runs with `environment`."""

    def __init__(self, directory):
        libraries = sorted(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
        assert libraries, "needs libfaketime"
        self._offset_file = directory / "clock-offset"
        self.set_offset(0)
        self.environment = {"LD_PRELOAD": libraries[0], "FAKETIME_NO_CACHE": 1,
                            "FAKETIME_TIMESTAMP_FILE": self._offset_file}

    def set_offset(self, seconds):
        replace_file(self._offset_file, f"+{seconds}\n")


@pytest.fixture
def clock(home):
    return FakeClock(home)


def open_http_connection(server, connect):
    connection = connect(server)
    connection.request("GET", "/healthz").expect()
    return connection


@uses_libfaketime
def test_by_default_only_authenticated_redis_connections_stay_open(
        serve_redis, dial, connect, clock, home):
    replace_file(home / "tokens", f"{TOKEN}\nrevoked-secret\n")
    # With one thread, the first close shows that every connection's deadline has been checked.
    server = serve_redis("--threads", 1, "--token-file", home / "tokens", env=clock.environment)
    authenticated, revoked = dial(server, TOKEN), dial(server, "revoked-secret")
    silent, unauthenticated = dial(server), dial(server)
    unauthenticated.refused("NOAUTH", "PING")
    http = open_http_connection(server, connect)
    clock.set_offset(400)
    assert http.read_to_end() == silent.read_to_end() == unauthenticated.read_to_end() == b""
    assert not revoked.has_input()

    replace_file(home / "tokens", f"{TOKEN}\n")
    server.process.send_signal(signal.SIGHUP)
    probe = dial(server)
    wait_until(lambda: probe("AUTH", "revoked-secret") != "OK", "the token file to be reloaded")
    clock.set_offset(800)
    assert revoked.read_to_end() == b""
    assert authenticated("PING") == "PONG"


@uses_libfaketime
@pytest.mark.parametrize("flags", [[], ["--idle-timeout", 0]], ids=["default", "zero"])
def test_without_tokens_redis_connections_stay_open_and_with_zero_http_ones_too(
        serve_redis, dial, connect, clock, flags):
    server = serve_redis("--threads", 1, *flags, env=clock.environment)
    silent, used, stalled = dial(server), dial(server), dial(server)
    stalled.send(b"PING\r\n*2\r\n")
    assert stalled.read() == used("PING") == "PONG"
    http = open_http_connection(server, connect)
    clock.set_offset(100_000)
    assert "--read-timeout" in stalled.read().text
    stalled.close()
    assert silent("PING") == used("PING") == "PONG"
    assert http.has_input() == (not flags)
    server.process.terminate()
    assert silent.read_to_end() == b""
    server.wait_for_clean_exit()


def get_keep_alive_seconds(connection):
    """The time until the server's first keep-alive probe, or None if that timer is not running."""
    ports = [connection.socket.getpeername()[1], connection.socket.getsockname()[1]]
    for row in Path("/proc/net/tcp").read_text().splitlines()[1:]:
        _, local, remote, _, _, timer, *_ = row.split()
        timer_type, ticks = (int(field, 16) for field in timer.split(":"))
        if [int(address[-4:], 16) for address in (local, remote)] == ports and timer_type == 2:
            return ticks / os.sysconf("SC_CLK_TCK")
    return None


def test_tcp_connections_of_both_protocols_use_keep_alive(serve_redis, dial, connect):
    server = serve_redis()
    redis, http = dial(server), connect(server)
    assert wait_until(lambda: get_keep_alive_seconds(redis), "the Redis keep-alive timer") <= 60
    assert wait_until(lambda: get_keep_alive_seconds(http), "the HTTP keep-alive timer") <= 60
