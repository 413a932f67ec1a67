"""A server that keeps a copy of a filter on a central one."""

import json
import signal
import socket
import time

import pytest

from client import PATIENCE_SECONDS, filter_path
from resp_client import REDIS_LISTEN
from support import EXACT, make_keys, replace_file, wait_until

NAME = "blocked/ips"
KEYS = make_keys(100)


def url_at(address, scheme="http"):
    return f"{scheme}://127.0.0.1:{address[1]}{filter_path(NAME)}"


@pytest.fixture
def make_central(serve, home):
    def make(*flags, **options):
        central = serve(*flags, data_dir=home / "central", **options)
        central.create(NAME, capacity=1000, fpr=EXACT, kind="counting", ttl="1h")
        central.add(NAME, KEYS)
        return central
    return make


@pytest.fixture
def make_follower(make_server, home):
    """Prepares a server whose filter "copy" has these keys in its declaration."""
    def make(**keys):
        lines = [f"{key} = {json.dumps(value)}"
                 for key, value in {"follow_interval": "20ms", **keys}.items()]
        (home / "follower.toml").write_text("\n".join(["[filters.copy]", *lines]))
        return make_server("--config", home / "follower.toml", *REDIS_LISTEN)
    return make


@pytest.fixture
def silent(cleanup):
    """Takes connections, and answers only what the test sends."""
    listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    listener.settimeout(PATIENCE_SECONDS)
    return listener


def next_poll(listener):
    connection = listener.accept()[0]
    connection.settimeout(PATIENCE_SECONDS)
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        head += connection.recv(1) or pytest.fail("the poll was cut short")
    return connection, head.decode()


def answer(connection, status, body=b"", tag="1"):
    head = f'HTTP/1.1 {status} X\r\nETag: W/"{tag}"\r\nContent-Length: {len(body)}\r\n\r\n'
    with connection:
        connection.sendall(head.encode() + body)


def assert_cannot_answer(follower, redis):
    follower.request("GET", "/readyz").refused(503, "loading", '"copy"')
    assert follower.metric("ready") == 0
    for keys in ["a"], make_keys(20_000):
        follower.try_check("copy", keys).refused(503, "loading", '"copy"')
    follower.request("GET", filter_path("copy", "export")).refused(503, "loading")
    for command in "BF.EXISTS", "BF.MEXISTS", "CF.EXISTS", "CF.COUNT":
        redis.refused("LOADING", command, "copy", "a")
    follower.add("local", ["a"])
    assert follower.check("local", ["a"]) == [True]
    follower.try_merge("local", "copy").refused(503, "loading")
    follower.get("/healthz")


def assert_refuses_changes(follower, redis):
    follower.add("local", ["a"])
    path = filter_path("copy")
    for reply in [
            follower.try_add("copy", ["new"]), follower.try_add("copy", make_keys(20_000)),
            follower.try_remove("copy", KEYS), follower.try_merge("copy", "local"),
            follower.try_import("copy", b"file", replace=True),
            follower.request("POST", path + "/clear"), follower.request("DELETE", path),
            follower.request("PUT", path, {}), follower.request("PATCH", path, {"ttl": "1h"}),
            follower.request("PATCH", path, {"name": "other"}),
            follower.request("PATCH", filter_path("local"), {"name": "copy"})]:
        reply.refused(409, "conflict", "follows")
    for command in ["BF.ADD copy a", "CF.DEL copy a", "DEL local copy", "RENAME local copy",
                    "FLUSHALL"]:
        assert "follows" in redis.refused("ERR", *command.split())
    assert follower.check("local", ["a"]) == [True]


@pytest.mark.concurrent
def test_changes_arrive_without_a_gap_and_only_from_the_central_server(
        make_central, make_follower, dial):
    central = make_central()
    follower = make_follower(follow=url_at(central.address)).start()
    assert follower.metric("ready") == 1
    assert not follower.info("copy").get("ttl")
    assert_refuses_changes(follower, dial(follower))

    def has(key):
        *old, new = follower.check("copy", [*KEYS, key])
        assert all(old)
        return new

    for key in make_keys(5, "later"):
        assert not has(key)
        central.add(NAME, [key])
        wait_until(lambda key=key: has(key), "the add to arrive")
    central.remove(NAME, ["later-0"])
    wait_until(lambda: not has("later-0"), "the remove to arrive")


def test_a_stale_copy_answers_nothing_until_the_central_server_is_back(
        make_central, make_follower, dial):
    central = make_central()
    follower = make_follower(follow=url_at(central.address), max_staleness="1s").start()
    redis = dial(follower)
    central.process.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: follower.request("GET", "/readyz").status == 503, "staleness")
        assert follower.metric("filter_follow_age_seconds", filter="copy") > 1
        assert_cannot_answer(follower, redis)
        assert_refuses_changes(follower, redis)
    finally:
        central.process.send_signal(signal.SIGCONT)
    assert all(follower.wait_ready().check("copy", KEYS))


def test_a_silent_central_server_delays_nothing_and_a_stored_copy_is_not_trusted(
        make_central, make_follower, silent, dial):
    for is_stored in False, True:
        if is_stored:
            make_follower(follow=url_at(make_central().address)).start().stop()
        follower = make_follower(follow=url_at(silent.getsockname())).launch()
        with next_poll(silent)[0]:
            assert follower.names() == (["copy", "local"] if is_stored else [])
            redis = dial(follower)
            assert_cannot_answer(follower, redis)
            assert_refuses_changes(follower, redis)
            redis.close()
            start = time.monotonic()
            follower.stop()
            assert time.monotonic() - start < 5


def test_polls_are_conditional_and_a_bad_reply_changes_nothing(make_central, make_follower, silent):
    file = make_central().export(NAME)
    follower = make_follower(follow=url_at(silent.getsockname())).launch()
    answer(next_poll(silent)[0], 304)
    connection, head = next_poll(silent)
    assert head.startswith(f"GET {filter_path(NAME, 'export')} ") and "If-None-Match" not in head
    assert follower.request("GET", "/readyz").status == 503
    time.sleep(0.3)
    answer(connection, 200, file)

    for status, body in (200, file[:-9]), (200, b""), (404, b""), (304, b""), (304, b""):
        connection, head = next_poll(silent)
        assert 'If-None-Match: W/"1"' in head
        assert all(follower.check("copy", KEYS))
        if status != 304:
            # Counted from the start of the slow poll, and not put back by those that failed.
            assert follower.metric("filter_follow_age_seconds", filter="copy") >= 0.3
        answer(connection, status, body, tag="2")


def test_tls_and_a_token_that_changes(make_central, make_follower, home, certificate):
    token = "t" * 32
    (home / "tokens").write_text(f"{token} admin\n")
    central = make_central(*certificate.flags, "--token-file", home / "tokens",
                           tls=certificate.trust(), token=token)
    (home / "token").write_text("w" * 32)
    keys = {"follow": url_at(central.address, "https"), "follow_token_file": "token"}
    follower = make_follower(**keys).launch()
    follower.wait_for_log("cannot trust the certificate")
    follower.stop()

    follower = make_follower(**keys, follow_ca_file=certificate.cert.name).launch()
    follower.wait_for_log("status 401")
    replace_file(home / "token", token + "\n")
    assert all(follower.wait_ready().check("copy", KEYS))
    assert token not in follower.log


@pytest.mark.parametrize("keys, word", [
    ({"follow": "http://127.0.0.1:1"}, "/v1/filters/NAME"), ({"follow": "central"}, "URL"),
    ({"capacity": 5}, "capacity"), ({"seed": "file"}, "seed"),
    ({"max_staleness": "20ms"}, "longer"), ({"follow_token_file": "nowhere"}, "nowhere"),
    ({"follow_ca_file": "ca"}, "https"),
    ({"follow": url_at((None, 1), "https"), "follow_ca_file": "nowhere"}, "nowhere")])
def test_a_wrong_declaration_is_named(make_follower, keys, word):
    result = make_follower(**{"follow": url_at((None, 1)), **keys}).run_to_exit("--check-config")
    assert result.returncode == 2 and word in result.stderr, result.stderr
