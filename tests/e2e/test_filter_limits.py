"""The memory budget, and the limits on layers, filters and their metric series."""

import functools
import re

import pytest

from client import encode_request
from support import EXACT, MIB, in_parallel, make_keys, measures_memory, resident_cap, wait_until


def create_many(server, numbers):
    """On several connections, since each creation is a round trip to a worker thread."""
    template = encode_request("PUT", "/v1/filters/%06d", {"capacity": 10})

    def create_slice(start):
        with server.connect() as connection:
            replies = connection.pipeline([template % number for number in numbers[start::8]])
        assert all(reply.status == 201 for reply in replies)

    in_parallel(*(functools.partial(create_slice, start) for start in range(8)))


def test_the_budget_refuses_what_does_not_fit_until_a_delete_makes_room(serve):
    server = serve("--max-memory", "2MiB")
    before = server.create("f")
    for reply in [server.request("PUT", "/v1/filters/g"), server.try_add("g", ["a"]),
                  server.request("PATCH", "/v1/filters/f", {"capacity": 1e7})]:
        reply.refused(507, "out_of_memory", "memory")
    assert server.filters() == [before]
    server.delete("f")
    server.create("g")


def test_a_filter_larger_than_its_own_max_memory_is_not_created(server):
    reply = server.request("PUT", "/v1/filters/f", {"capacity": 1e6, "max_memory": "64KiB"})
    assert reply.status in (400, 507) and "max_memory" in reply.json()["detail"], reply
    assert server.names() == []


def test_a_growing_filter_stopped_by_the_budget_rejects(serve):
    server = serve("--max-memory", "1MiB")
    server.create("f", capacity=1000, fpr=EXACT)
    for number in range(100):
        before = server.info("f")
        keys = make_keys(5000, number)
        if (reply := server.try_add("f", keys)).status != 200:
            break
    reply.refused(507, "filter_full", "memory")
    assert server.info("f") == before and before["layers"] > 1
    assert not any(server.check("f", keys))
    assert server.metric("memory_used_bytes") <= MIB


@pytest.fixture(params=["uncapped", pytest.param("capped", marks=measures_memory)])
def budgeted(serve, request):
    """The cap leaves room for the thread stacks, but not for a second copy of the budget."""
    cap = ["prlimit", f"--data={448 * MIB}"] if request.param == "capped" else []
    return serve("--max-memory", "256MiB", "--max-buffered", "16MiB", "--threads", 2, wrapper=cap)


@resident_cap(320 * MIB)
def test_a_filter_that_takes_most_of_the_budget_can_be_cleared(serve, most_resident):
    server = serve("--max-memory", "256MiB", "--threads", 2)
    size = server.create("f", capacity=1.9e8)["memory_bytes"]
    server.add("f", ["a"])
    server.clear("f")
    assert size < server.peak_memory_bytes() < most_resident
    server.crash_and_restart()
    assert server.check("f", ["a"]) == [False]
    assert server.peak_memory_bytes() < most_resident


def test_a_server_filled_to_its_budget_restarts_under_the_same_budget(budgeted):
    server = budgeted
    # Recovery meets this filter twice, and there is room for it only once.
    server.create("large", capacity=1.9e8)
    server.snapshot()
    server.delete("large")
    server.create("large", capacity=1.9e8)
    for capacity in [1e7, 1e6, 1e5, 1e4, 10]:
        for number in range(50):
            path = f"/v1/filters/{capacity:.0f}-{number}"
            if server.request("PUT", path, {"capacity": capacity}).status == 507:
                break
    assert server.metric("memory_used_bytes") > 256 * MIB - 4096
    server.add("large", ["a"])
    before = server.filters()
    server.crash_and_restart()
    assert server.filters() == before
    assert server.check("large", ["a"]) == [True]


@measures_memory
def test_a_budget_above_the_real_memory_gives_refusals_and_no_crash(serve):
    server = serve("--max-memory", "8GiB", "--threads", 2,
                   wrapper=["prlimit", f"--data={256 * MIB}"])
    server.request("PUT", "/v1/filters/f", {"capacity": 1e9}).refused(507, "out_of_memory")
    assert server.metric("memory_used_bytes") == 0
    server.crash_and_restart()
    assert server.names() == []


def test_many_small_raises_of_the_capacity_leave_layers_for_growth(server):
    server.create("f", capacity=100)
    for capacity in range(200, 10100, 100):
        info = server.change("f", capacity=capacity)
        assert capacity <= info["current_capacity"] < 2 * capacity
    assert info["layers"] <= 12
    keys = make_keys(25000)
    server.add("f", keys)
    server.crash_and_restart()
    assert all(server.check("f", keys))


def test_100000_filters_survive_a_restart_and_250000_is_the_limit(serve):
    server = serve("--max-memory", "1GiB")
    create_many(server, range(100000))
    assert server.snapshot() == 100000
    assert len(server.files("*")) < 30
    server.add("099999", ["a"])
    server.crash_and_restart()
    assert server.metric("filters") == 100000
    assert server.check("099999", ["a"]) == [True]
    page = server.get("/v1/filters?limit=1000&after=098999")
    assert (len(page["filters"]), page["next"]) == (1000, None)

    create_many(server, range(100000, 250000))
    for reply in [server.request("PUT", "/v1/filters/more", {"capacity": 10}),
                  server.try_add("more", ["a"])]:
        assert "250000" in reply.expect(507)["detail"].replace(",", "")
    server.delete("000000")
    server.create("more", capacity=10)


def test_only_1000_filters_have_series_with_the_alerting_and_the_largest_among_them(server):
    create_many(server, range(1100))
    server.create("z-large")
    server.create("z-alerting", capacity=1, when_full="reject")
    server.add("z-alerting", ["a"])
    wait_until(server.alerts, "the alert")
    labels = set(re.findall(r'filter="([^"]*)"', server.metrics_text()))
    assert len(labels) == 1000 and {"z-large", "z-alerting"} <= labels
    assert server.metric("filters") == 1102
