"""SIGKILL at random moments under load; `--kill-rounds 500` makes a long run of it."""

import contextlib
import itertools
import random
import threading
import time
from functools import partial

import pytest

from support import EXACT, in_parallel, make_keys

pytestmark = pytest.mark.concurrent


class Adder:
    """Adds numbered batches to a filter that it shares, and that only ever grows."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.prefixes = (f"{seed}-{number}" for number in itertools.count())
        self.verified = []
        self.acknowledged = []

    def step(self, server):
        prefix = next(self.prefixes)
        server.add("grown", make_keys(100, prefix))
        self.acknowledged.append(prefix)

    def verify(self, server):
        older = self.random.sample(self.verified, min(len(self.verified), 20))
        self.assert_present(server, self.acknowledged + older)
        self.verified += self.acknowledged
        self.acknowledged = []

    @staticmethod
    def assert_present(server, prefixes):
        for at in range(0, len(prefixes), 500):
            keys = [key for prefix in prefixes[at:at + 500] for key in make_keys(100, prefix)]
            assert all(server.check("grown", keys)), "an acknowledged key was lost"


class Owner:
    """Creates, fills, clears and deletes a filter of its own.

    A state is None or the set of stored keys. After a crash the filter must be in the state of
    the last acknowledged call, or of the one call that was under way.
    """

    def __init__(self, seed):
        self.name = f"owned-{seed}"
        self.random = random.Random(seed)
        self.universe = make_keys(600)
        self.state = self.attempted = None

    def step(self, server):
        roll = self.random.random()
        if self.state is None:
            self.attempted = set()
            server.create(self.name, capacity=20, fpr=EXACT)
        elif roll < 0.1:
            self.attempted = None
            server.delete(self.name)
        elif roll < 0.2:
            self.attempted = set()
            server.clear(self.name)
        else:
            keys = self.random.sample(self.universe, 15)
            self.attempted = self.state | set(keys)
            assert server.add(self.name, keys) == [key not in self.state for key in keys]
        self.state = self.attempted

    def verify(self, server):
        found = None
        if self.name in server.names():
            found = set(itertools.compress(self.universe, server.check(self.name, self.universe)))
        if found not in (self.state, self.attempted):
            # Nothing is promised about the keys of an add that was not acknowledged.
            assert None not in (found, self.state, self.attempted)
            assert self.state <= found <= self.attempted
        self.state = self.attempted = found


class Snapshotter:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def step(self, server):
        server.snapshot()
        time.sleep(self.random.uniform(0, 0.05))

    def verify(self, server):
        assert not any("error" in info for info in server.filters())


def run_until_killed(server, workers, seconds):
    under_way = threading.Barrier(len(workers) + 1, timeout=60)
    killed = threading.Event()

    def work(worker):
        try:
            worker.step(server)
            under_way.wait()
            while True:
                worker.step(server)
        except ConnectionError:
            assert killed.is_set(), "a connection broke before the kill"

    def kill():
        with contextlib.suppress(threading.BrokenBarrierError):
            under_way.wait()
        time.sleep(seconds)
        killed.set()
        server.kill()

    in_parallel(kill, *(partial(work, worker) for worker in workers))


@pytest.mark.parametrize("fsync", ["everysec", "always"])
def test_nothing_acknowledged_is_lost_to_sigkill(serve, bloomgate, pytestconfig, fsync):
    server = serve("--fsync", fsync, "--threads", 3)
    server.create("grown", capacity=100, fpr=1e-6)
    adders = [Adder(1), Adder(2)]
    workers = [*adders, Owner(3), Owner(4), Snapshotter(5)]
    timing = random.Random(6)
    for number in range(pytestconfig.getoption("--kill-rounds")):
        run_until_killed(server, workers, timing.uniform(0, 0.25))
        if number % 3 == 2:
            server.launch().kill()  # Recovery, too, may be cut short.
        server.start()
        for worker in workers:
            worker.verify(server)
    for adder in adders:
        adder.assert_present(server, adder.verified)
    assert server.info("grown")["layers"] > 1
    server.stop()
    verdict = bloomgate("verify", server.data_dir)
    assert verdict.returncode == 0, verdict
