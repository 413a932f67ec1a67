"""Resident memory follows the counted memory, under a real cgroup limit and the default budgets."""

import contextlib
import random
import re
import time
from pathlib import Path

import pytest

from cgroup import create_memory_cgroup
from client import TEXT, encode_request, filter_path
from support import KIB, KINDS, MIB, make_keys, measures_memory, wait_until

pytestmark = measures_memory

LIMIT_BYTES = 256 * MIB
BUDGET_BYTES = 160 * MIB
# Of a Bloom filter at the default rate.
BYTES_PER_KEY = 1.33
# Trimming the heap may pause for 4 s.
SETTLE_TIMEOUT_SECONDS = 15


@pytest.fixture
def server(cleanup, make_server):
    """`cleanup` comes first, so that the cgroup outlives the server."""
    wrapper = cleanup.enter_context(create_memory_cgroup(LIMIT_BYTES))
    server = make_server("--threads", 2, wrapper=wrapper).start()
    assert server.metric("memory_budget_bytes") == BUDGET_BYTES
    return server


def read_resident_bytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmRSS:\s*(\d+) kB", status)[1]) * KIB


def wait_for_resident_bound(server):
    deadline = time.monotonic() + SETTLE_TIMEOUT_SECONDS
    while True:
        counted = server.metric("memory_used_bytes") + server.metric("buffered_bytes")
        resident = read_resident_bytes(server)
        if resident <= 1.05 * counted + 32 * MIB:
            return
        assert time.monotonic() < deadline, f"resident={resident}, counted={counted:.0f}"
        time.sleep(0.05)


def restart_and_compare(server):
    before = server.filters()
    server.crash_and_restart()
    assert server.filters() == before
    wait_for_resident_bound(server)


def send_for_each(server, method, names, body=None, action=None):
    """Returns the set of statuses."""
    with server.connect() as connection:
        replies = connection.pipeline(
            [encode_request(method, filter_path(name, action), body) for name in names])
    return {reply.status for reply in replies}


def get_capacity(size_bytes):
    return int(size_bytes / BYTES_PER_KEY)


@pytest.mark.parametrize("count, settings", [
    pytest.param(120, {}, id="default"),
    pytest.param(3000, {"kind": "cuckoo", "capacity": 16_000, "fpr": 1e-6}, id="small")])
def test_a_large_filter_fits_right_after_many_are_deleted(server, count, settings):
    names = make_keys(count)
    assert send_for_each(server, "PUT", names, settings) == {201}
    # The survivors keep the allocator from shrinking the heap.
    del names[::-count // 10]
    assert send_for_each(server, "DELETE", names) == {204}
    server.create("large", capacity=get_capacity(135 * MIB))
    server.add("large", ["a"])
    wait_for_resident_bound(server)
    restart_and_compare(server)


def test_auto_created_filters_take_their_counted_memory(server):
    assert send_for_each(server, "POST", make_keys(120), {"key": "a"}, "add") == {200}
    wait_for_resident_bound(server)
    restart_and_compare(server)


def test_short_windows_under_a_trickle_of_keys_free_their_expired_layers(server):
    names = make_keys(60)
    assert send_for_each(server, "PUT", names, {"window": "1s"}) == {201}
    # Two and a half lifetimes of a generation.
    for number in range(12):
        assert send_for_each(server, "POST", names, {"key": str(number)}, "add") == {200}
        time.sleep(0.26)
    wait_for_resident_bound(server)
    server.crash_and_restart()
    wait_for_resident_bound(server)


def test_fragmentation_is_charged_to_the_budget_until_it_is_gone(server):
    # Each filter takes about a page, so deleting every second one frees hardly any page.
    names = make_keys(20_000)
    assert send_for_each(server, "PUT", names, {"kind": "cuckoo", "capacity": 1500,
                                                "fpr": 0.01}) == {201}
    full_bytes = server.metric("memory_used_bytes")
    assert send_for_each(server, "DELETE", names[::2]) == {204}
    reply = server.request("PUT", filter_path("large"), {
        "capacity": get_capacity(BUDGET_BYTES - full_bytes / 2 - 4 * MIB)})
    reply.refused(507, "out_of_memory")
    wait_for_resident_bound(server)
    assert send_for_each(server, "DELETE", names[1::2]) == {204}
    server.create("large", capacity=get_capacity(150 * MIB))
    restart_and_compare(server)


def test_the_duplicate_counts_of_a_cuckoo_filter_are_freed_with_the_duplicates(server):
    server.create("f", kind="cuckoo", capacity=1.2e6, fpr=1e-6)
    batches = ["\n".join(make_keys(50_000, number)).encode() for number in range(22)]
    for action, bodies in [("add", batches * 2), ("remove", batches[1:])]:
        for body in bodies:
            server.request("POST", filter_path("f", action), body, TEXT).expect()
        wait_for_resident_bound(server)
    restart_and_compare(server)


class Workload:
    """Random requests that keep the budget nearly full. A 507 is an acceptable response."""

    def __init__(self, server, seed):
        self.server = server
        self.random = random.Random(seed)
        self.names = []
        self.serial = 0
        self.statuses = set()

    def send(self, method, name, action=None, body=None, query=""):
        reply = self.server.request(method, filter_path(name, action) + query, body)
        # A filter with a ttl may be gone, and a counting filter cannot grow.
        assert reply.status in (200, 201, 204, 404, 409, 507), reply
        self.statuses.add(reply.status)
        return reply

    def make_name(self):
        self.serial += 1
        return f"filter-{self.serial}"

    def pick_name(self):
        return self.random.choice(self.names or ["missing"])

    def create_filters(self):
        settings = {**self.random.choice([*KINDS.values(), {"window": "1s"}]), "fpr": 0.01,
                    "capacity": int(10 ** self.random.uniform(3, 7.7)),
                    "ttl": self.random.choice([None, None, "1s"])}
        for _ in range(min(12, 1 + 20_000_000 // settings["capacity"])):
            name = self.make_name()
            if self.send("PUT", name, body=settings).status == 201:
                self.names.append(name)

    def delete_filters(self):
        self.random.shuffle(self.names)
        for _ in range(self.random.randint(0, len(self.names))):
            self.send("DELETE", self.names.pop())

    def add_keys(self):
        if self.random.random() < 0.3:
            self.names.append(self.make_name())
        keys = make_keys(self.random.choice([10, 5000]), self.serial)
        for name in self.names[-3:]:
            self.send("POST", name, "add", {"keys": keys * 2})

    def grow_filter(self):
        self.send("PATCH", self.pick_name(), body={"capacity": self.random.randint(10**6, 10**7)})

    def clear_filter(self):
        self.send("POST", self.pick_name(), "clear")

    def import_filter(self):
        name = self.pick_name()
        info = self.send("GET", name)
        if info.status == 200 and info.json()["memory_bytes"] < 20 * MIB:
            exported = self.send("GET", name, "export")
            # The server closes the connection if it rejects the file from its length.
            with contextlib.suppress(ConnectionError):
                if exported.status == 200:
                    self.send("PUT", self.pick_name(), "import", exported.body, "?replace=true")

    def run_steps(self, count):
        steps = [self.create_filters, self.add_keys, self.delete_filters, self.grow_filter,
                 self.clear_filter, self.import_filter]
        for step in self.random.choices(steps, [6, 4, 1, 2, 1, 2], k=count):
            step()


def test_a_seeded_workload_over_all_kinds_stays_within_the_limit(server):
    workload = Workload(server, seed=1)
    for round_number in range(4):
        workload.run_steps(30)
        if round_number == 1:
            server.snapshot()
            workload.run_steps(10)
        wait_for_resident_bound(server)
        server.crash_and_restart()
        wait_for_resident_bound(server)
    assert 507 in workload.statuses, "the budget was never full"
    wait_until(lambda: not any(info["ttl"] for info in server.filters()), "the filters to expire")
    wait_for_resident_bound(server)
