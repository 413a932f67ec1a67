"""Unions of Bloom filters."""

import pytest

from support import EXACT, in_parallel, make_keys


@pytest.mark.parametrize("snapshot", [False, True])
def test_a_union_has_the_keys_of_both_and_outlives_its_source(server, snapshot):
    server.create("f", capacity=20000)
    server.create("part", like="f")
    keys = make_keys(10000)
    server.add("f", keys[:6000])
    server.add("part", keys[4000:])
    source = server.info("part")
    union = server.merge("f", "part")
    assert union["items"] == pytest.approx(10000, rel=0.03)
    assert server.info("part") == source
    server.delete("part")
    if snapshot:
        server.snapshot()
    assert len(server.files("attachment-*")) == (0 if snapshot else 1)
    server.crash_and_restart()
    assert all(server.check("f", keys))
    assert server.info("f") == union


def test_a_source_that_grew_brings_its_layers(server):
    server.create("f", capacity=100, fpr=EXACT)
    server.create("part", like="f")
    keys = make_keys(2000)
    for start in range(0, 2000, 100):
        server.add("part", keys[start:start + 100])
    assert server.merge("f", "part")["layers"] == server.info("part")["layers"] > 1
    assert server.add("f", keys + ["new"]) == [False] * 2000 + [True]


def test_a_filter_can_be_filled_on_another_server_and_merged_back(server, serve, home):
    other = serve(data_dir=home / "other")
    server.create("f", capacity=1000, fpr=EXACT)
    other.try_import("f", server.export("f")).expect(201)
    server.add("f", ["here"])
    other.add("f", ["there"])
    server.try_import("part", other.export("f")).expect(201)
    server.merge("f", "part")
    assert server.check("f", ["here", "there", "nowhere"]) == [True, True, False]


def test_a_union_past_the_target_rate_is_refused_unless_the_target_degrades(server):
    server.create("f", capacity=5000)
    server.create("part", like="f")
    server.add("f", make_keys(4500))
    server.add("part", make_keys(4500, "other"))
    before = server.info("f")
    server.try_merge("f", "part").refused(507, "filter_full", "degrade")
    assert server.info("f") == before
    server.change("f", when_full="degrade")
    assert server.merge("f", "part")["estimated_fpr"] > 0.01
    assert all(server.check("f", make_keys(4500, "other")))


def test_filters_that_cannot_be_merged_are_told_why(server):
    server.create("f", capacity=100)
    for name, settings, word in [
            ("stranger", {"capacity": 100}, "like"),
            ("larger", {"like": "f", "capacity": 200}, "capacity"),
            ("stricter", {"like": "f", "fpr": 0.001}, "fpr"),
            ("counts", {"like": "f", "kind": "counting"}, "counting"),
            ("nest", {"like": "f", "kind": "cuckoo"}, "cuckoo"),
            ("recent", {"like": "f", "window": "1h"}, "window")]:
        server.create(name, **settings)
        server.add(name, ["a"])
        for pair in [("f", name), (name, "f")]:
            server.try_merge(*pair).refused(409, "conflict", word)
    for pair in [("f", "unknown"), ("unknown", "f")]:
        server.try_merge(*pair).refused(404, "not_found", "unknown")
    for body in [None, {}, {"from": 7}, {"from": "f", "into": "f"}, {"form": "f"}]:
        server.request("POST", "/v1/filters/f/merge", body).refused(400, "invalid", "from")
    assert server.merge("f", "f")["items"] == 0


@pytest.mark.concurrent
def test_merges_in_both_directions_during_adds_lose_no_key(serve):
    server = serve("--threads", 2)
    server.create("a", capacity=20000, fpr=EXACT)
    server.create("b", like="a")

    def add_and_merge(name, other):
        for number in range(15):
            keys = make_keys(200, f"{name}{number}")
            server.add(name, keys)
            server.merge(other, name)
            assert all(server.check(other, keys))

    in_parallel(lambda: add_and_merge("a", "b"), lambda: add_and_merge("b", "a"))
    server.crash_and_restart()
    keys = [key for name in "ab" for n in range(15) for key in make_keys(200, f"{name}{n}")]
    assert all(server.check("a", keys)) and all(server.check("b", keys))
