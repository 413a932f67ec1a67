"""Counting and cuckoo filters."""

import pytest

from client import TEXT, encode_request
from support import EXACT, KIB, in_parallel, make_keys

ADD = "/v1/filters/f/add"
REMOVE = "/v1/filters/f/remove"


@pytest.fixture(params=["counting", "cuckoo"])
def kind(request):
    return request.param


@pytest.fixture
def exact(server, kind):
    server.create("f", kind=kind, capacity=1000, fpr=EXACT)
    return server


def test_remove_takes_every_form_of_keys_and_is_counted(exact):
    exact.add("f", ["a", "b", "c", "d", "7", "kept"])
    assert exact.request("POST", REMOVE, {"key": "a"}).expect() == {"removed": True}
    assert exact.remove("f", ["b", "b", 7, "never"]) == [True, False, True, False]
    assert exact.request("POST", REMOVE, b"c\n\nnever\n", TEXT).body == b"1\n\n0\n"
    assert exact.request("POST", REMOVE, {"key": "ZA==", "encoding": "base64"}).json()["removed"]
    assert exact.check("f", ["a", "b", "c", "d", "7", "kept"]) == [False] * 5 + [True]
    assert exact.info("f")["items"] == 1
    assert exact.metric("keys_removed_total", result="removed") == 5
    assert exact.metric("keys_removed_total", result="absent") == 3
    assert exact.metric("request_duration_seconds_count", operation="remove") == 4


def test_a_key_added_twice_needs_two_removes_unless_added_if_absent(exact):
    assert exact.add("f", ["twice", "twice", "once"]) == [True, False, True]
    assert exact.add("f", ["once", "new", "new"], if_absent=True) == [False, True, False]
    assert exact.request("POST", ADD + "?if_absent=true", b"once\n", TEXT).body == b"0\n"
    keys = ["twice", "once", "new"]
    assert exact.remove("f", keys) == [True, True, True]
    assert exact.remove("f", keys) == [True, False, False]
    assert not any(exact.check("f", keys))


def test_pipelined_edits_of_one_key_keep_their_order_and_their_switches(exact, connect):
    steps = [("add", {}, True), ("add", {"if_absent": True}, False), ("add", {}, False),
             ("remove", {}, True), ("check", {}, True), ("remove", {}, True),
             ("check", {}, False), ("remove", {}, False)] * 50
    replies = connect(exact).pipeline([
        encode_request("POST", f"/v1/filters/f/{action}", {"key": "a", **switches})
        for action, switches, _ in steps])
    assert [[*reply.expect().values()] for reply in replies] == [[step[2]] for step in steps]


def test_remove_is_refused_for_bloom_filters_unknown_names_and_with_switches(server):
    server.create("f", kind="cuckoo", capacity=10)
    server.create("window", window="1h")
    for name in ["f", "bloom", "window"]:
        server.add(name, ["a"])
    before = server.filters()
    for name in ["bloom", "window"]:
        server.try_remove(name, ["a"]).refused(409, "conflict", "counting", "cuckoo")
    server.try_remove("unknown", ["a"]).refused(404, "not_found")
    for query, switches in [("?if_absent=true", {}), ("", {"if_absent": True})]:
        reply = server.request("POST", REMOVE + query, {"key": "a", **switches})
        reply.refused(400, "invalid", "if_absent")
    assert server.filters() == before


def test_removes_make_room_in_a_full_filter(server, kind):
    server.create("f", kind=kind, capacity=100, fpr=EXACT, when_full="reject")
    server.add("f", make_keys(100))
    server.try_add("f", ["key-0", "a"]).refused(507, "filter_full")
    assert server.remove("f", ["key-0", "key-0"]) == [True, False]
    assert server.add("f", ["a"]) == [True]


def test_removing_keys_that_collide_with_others_leaves_those_present(server, kind):
    server.create("f", kind=kind, fpr=0.25, capacity=100 if kind == "cuckoo" else 20000)
    batches = [make_keys(1000, number) for number in range(20)]
    assert sum(server.add("f", keys).count(False) for keys in batches) > 100
    assert (server.info("f")["layers"] > 1) == (kind == "cuckoo")
    for keys in batches:
        assert all(server.remove("f", keys[::2]))
    assert all(all(server.check("f", keys[1::2])) for keys in batches)


def test_one_key_added_a_million_times_takes_no_room_from_others(server, kind):
    empty = server.create("f", kind=kind, capacity=1000, fpr=EXACT, when_full="reject")
    assert server.request("POST", ADD, b"a\n" * 1000000, TEXT).body.count(b"1") == 1
    assert all(server.add("f", make_keys(999)))
    assert server.info("f")["memory_bytes"] < empty["memory_bytes"] + KIB
    assert server.request("POST", REMOVE, b"a\n" * 999999, TEXT).body.count(b"1") == 999999
    assert server.remove("f", ["a"]) == [True]
    # A counter that has reached its maximum stays there.
    assert server.check("f", ["a"]) == [kind == "counting"]
    assert all(server.check("f", make_keys(999)))


def test_the_copies_in_a_cuckoo_filter_count_against_its_max_memory(server):
    server.create("f", kind="cuckoo", capacity=1000, fpr=EXACT, max_memory="16KiB")
    keys = make_keys(1000)
    server.add("f", keys)
    server.try_add("f", keys).refused(507, "out_of_memory", "if_absent")
    assert not any(server.add("f", keys, if_absent=True))
    server.remove("f", keys)
    assert not any(server.check("f", keys))


@pytest.mark.concurrent
def test_no_edit_is_lost_or_repeated_by_snapshots_under_load_and_a_crash(serve, kind):
    server = serve("--threads", 2)
    server.create("f", kind=kind, fpr=EXACT, capacity=100 if kind == "cuckoo" else 100000)
    steady = make_keys(200, "steady")
    server.add("f", steady)

    def add_twice_and_remove_once(writer):
        batches = [make_keys(100, f"{writer}-{number}") for number in range(40)]
        for number, keys in enumerate(batches):
            if number % 8 == 4 and writer == "a":
                server.snapshot()
            server.add("f", keys + keys)
            assert all(server.remove("f", keys)) and all(server.check("f", steady))
        return [key for keys in batches for key in keys]

    first, second = in_parallel(lambda: add_twice_and_remove_once("a"),
                                lambda: add_twice_and_remove_once("b"))
    server.crash_and_restart()
    assert all(server.remove("f", first + second))
    assert not any(server.check("f", first + second))
    assert all(server.check("f", steady))


def test_repeated_removes_leave_other_keys_present_at_the_default_fpr(server, kind):
    removed_keys, live_keys = make_keys(5000, "removed"), make_keys(5000, "live")
    server.create("f", kind=kind, capacity=10_000)
    server.add("f", removed_keys + live_keys)
    assert all(server.remove("f", removed_keys))
    server.remove("f", removed_keys)
    assert server.check("f", live_keys).count(False) == 0
