"""Sliding windows, on a clock that the test advances by far more than any request takes."""

from client import TEXT
from clocks import HOUR, ShiftedClock
from support import EXACT, make_keys, wait_until

WINDOW = 100 * HOUR


def test_a_key_stays_for_a_window_after_it_was_new_or_renewed_and_then_goes(serve, home):
    clock = ShiftedClock(home)
    server = serve(env=clock.env)
    server.create("plain", window=WINDOW, capacity=100, fpr=EXACT)
    server.create("renewing", like="plain", renew=True)
    server.add("plain", ["seen", "renewed", "renewed by query"])
    server.add("renewing", ["renewed", "not renewed", "if absent"])

    clock.advance(50 * HOUR)
    assert not any([
        *server.add("plain", ["seen"]), *server.add("plain", ["renewed"], renew=True),
        *server.add("renewing", ["renewed"]), *server.add("renewing", ["not renewed"], renew=False),
        *server.add("renewing", ["if absent"], if_absent=True),
        server.request("POST", "/v1/filters/plain/add?renew=true", b"renewed by query\n",
                       TEXT).body != b"0\n"])
    server.crash_and_restart()

    clock.advance(50 * HOUR)
    assert server.check("plain", ["seen"]) == [True]

    clock.advance(25 * HOUR + 1)
    assert server.check("plain", ["seen", "renewed", "renewed by query"]) == [False, True, True]
    assert server.check("renewing", ["renewed", "not renewed", "if absent"]) == [True, False, False]

    clock.advance(50 * HOUR)
    assert server.add("renewing", ["renewed"]) == [True]
    wait_until(lambda: server.info("plain")["memory_bytes"] == 0, "the generations to be freed")


def test_keys_expire_while_the_server_is_down_and_in_an_exported_file(serve, home):
    clock = ShiftedClock(home)
    server = serve(env=clock.env)
    server.create("f", window=WINDOW, capacity=100, fpr=EXACT, when_full="reject")
    keys = make_keys(100)
    server.add("f", keys)
    file = server.export("f")
    server.snapshot()
    server.kill()
    clock.advance(1.25 * WINDOW + 1)
    server.start().try_import("copy", file).expect(201)
    for name in ["f", "copy"]:
        assert all(server.add(name, keys))


def test_a_burst_past_capacity_keeps_the_keys_and_the_rate(server):
    server.create("f", window="1h", capacity=1000)
    batches = [make_keys(1000, number) for number in range(30)]
    for keys in batches:
        server.add("f", keys)
    assert all(all(server.check("f", keys)) for keys in batches)
    assert sum(server.check("f", make_keys(50000, "stranger"))) < 500
    assert server.info("f").items() >= {"window": 3600, "current_capacity": 1000}.items()


def test_a_window_reserves_its_memory_when_it_is_created(serve):
    server = serve("--max-memory", "3MiB")
    assert server.create("f", window="1h")["memory_bytes"] == 0
    server.request("PUT", "/v1/filters/g", {"window": "1h"}).refused(507, "out_of_memory")


def test_only_a_window_can_renew(server):
    server.create("plain", capacity=10)
    server.create("window", capacity=10, window="1h")
    for name in ["plain", "unknown"]:
        server.try_add(name, ["a"], renew=True).refused(409, "conflict", "window")
    server.request("PATCH", "/v1/filters/plain", {"renew": True}).refused(400, "invalid", "window")
    assert server.names() == ["plain", "window"] and server.info("plain")["items"] == 0
    assert server.change("window", renew=True)["renew"] is True
