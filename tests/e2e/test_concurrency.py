"""The promises under many clients at once."""

import random
import threading
from collections import Counter
from functools import partial

import pytest

from client import encode_request
from support import EXACT, in_parallel, make_keys

pytestmark = pytest.mark.concurrent

CLIENTS = 6


@pytest.fixture
def server(serve):
    return serve("--threads", 4, "--default-capacity", 50, "--default-fpr", EXACT)


def on_each_client(task):
    return in_parallel(*(partial(task, client) for client in range(CLIENTS)))


@pytest.mark.parametrize("fsync", ["everysec", "always"])
def test_each_key_is_new_to_just_one_client_while_the_filter_grows(serve, fsync):
    server = serve("--threads", 4, "--fsync", fsync)
    server.create("f", capacity=50, fpr=EXACT)
    batches = [make_keys(size, f"batch{number}") for number, size in enumerate([1, 30, 900] * 40)]

    def encode(client):
        shuffler = random.Random(client)
        orders = [shuffler.sample(batch, len(batch)) for batch in batches]
        return orders, [encode_request("POST", "/v1/filters/f/add", {"keys": keys})
                        for keys in orders]

    barrier = threading.Barrier(CLIENTS, timeout=60)

    def add_all(client):
        orders, requests = encode(client)
        replies = []
        with server.connect() as connection:
            for at in range(0, len(requests), 6):
                barrier.wait()
                replies += connection.pipeline(requests[at:at + 6])
        return [key for keys, reply in zip(orders, replies)
                for key, added in zip(keys, reply.expect()["added"]) if added]

    wins = Counter(key for won in on_each_client(add_all) for key in won)
    assert max(wins.values()) == 1
    assert len(wins) == sum(map(len, batches)) == server.info("f")["items"]


def test_racing_creators_make_one_filter(server):
    barrier = threading.Barrier(CLIENTS, timeout=60)

    def race(client):
        results = []
        for number in range(20):
            barrier.wait()
            added = server.add(f"auto{number}", ["shared", f"own{client}"])
            results.append((added[0], server.request("PUT", f"/v1/filters/put{number}").status))
        return results

    for number, results in enumerate(zip(*on_each_client(race))):
        assert sum(added for added, _ in results) == 1
        assert sorted(status for _, status in results) == [200] * (CLIENTS - 1) + [201]
        assert all(server.check(f"auto{number}", [f"own{client}" for client in range(CLIENTS)]))


def test_racing_batches_fill_a_rejecting_filter_exactly_and_are_whole_or_absent(server):
    server.create("f", capacity=3000, when_full="reject")

    def fill(client):
        batches = [make_keys(50, f"{client}-{number}") for number in range(20)]
        return [(keys, server.try_add("f", keys).status) for keys in batches]

    for results in on_each_client(fill):
        for keys, status in results:
            assert (status, set(server.check("f", keys))) in [(200, {True}), (507, {False})]
    assert server.info("f")["items"] == 3000


def test_an_acknowledged_key_is_present_on_other_connections_through_growth_and_snapshots(server):
    def add_and_check(client):
        for number in range(40):
            keys = make_keys(100, f"{client}-{number}")
            assert all(server.add("f", keys))
            assert all(server.check("f", keys + make_keys(100, f"{client}-0")))
            if number % 20 == client:
                server.snapshot()

    on_each_client(add_and_check)
    server.crash_and_restart()
    assert all(server.check("f", [key for client in range(CLIENTS) for number in range(40)
                                  for key in make_keys(100, f"{client}-{number}")]))


def test_any_mix_of_operations_is_answered_and_recovers_to_the_same_state(server):
    keys = make_keys(400)
    calls = [("POST", "/v1/filters/f/add", {"keys": keys[at::4]}) for at in range(4)] + [
        ("POST", "/v1/filters/f/check", {"keys": keys}), ("POST", "/v1/filters/f/clear"),
        ("DELETE", "/v1/filters/f"), ("PUT", "/v1/filters/f"), ("GET", "/v1/filters"),
        ("PATCH", "/v1/filters/f", {"name": "g"}), ("PATCH", "/v1/filters/f", {"capacity": 999}),
        ("DELETE", "/v1/filters/g"), ("POST", "/v1/snapshot"), ("GET", "/metrics")]

    def churn(client):
        with server.connect() as connection:
            for call in random.Random(client).choices(calls, k=150):
                reply = connection.request(*call)
                assert reply.status in (200, 201, 204, 404, 409), (call[:2], reply)

    def state():
        return {name: server.check(name, keys) for name in server.names()}

    on_each_client(churn)
    server.add("f", keys[:1])
    before = state()
    server.crash_and_restart()
    assert state() == before


def test_clients_that_vanish_before_their_replies_leave_the_server_sound(server):
    requests = (encode_request("POST", "/v1/filters/f/add", {"keys": ["x" * 1000] * 1100})
                + encode_request("POST", "/v1/snapshot") + encode_request("GET", "/metrics"))

    def vanish(_):
        for _ in range(5):
            with server.connect() as connection:
                connection.send(requests)

    on_each_client(vanish)
    assert server.add("f", ["a"]) == [True]
