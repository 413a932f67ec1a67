"""Three NATS servers and three nodes, under load, while processes and links fail.

A long run: pytest -s test_cluster_faults.py --fault-rounds 50 --fault-seed 7 --fault-limit 10
The seed fixes the order of the faults and the choice of nodes, but not the timing.
"""

import contextlib
import itertools
import random
import signal
import threading
import time
import uuid
from collections import deque
from concurrent.futures import ThreadPoolExecutor

from client import PATIENCE_SECONDS, filter_path
from cluster import MAIN_LOG, Cluster, until_answered
from history import Call, violations
from network import Network
from support import EXACT, skip_unprivileged

# They are small, so that they grow during the faults.
FILTERS = {"plain": {"capacity": 2000}, "split": {"capacity": 2000, "partitions": 3}}
# Long enough to hear the 503 of a node that is cut off.
CLIENT_TIMEOUT_SECONDS = 3


class Load:
    """For each filter, a caller on each node. Any of them may retry an add that failed."""

    def __init__(self, name, seed):
        self.name = name
        self.calls = []
        self.stored = []
        self.served_at = {}
        self._seed = seed
        self._in_doubt = deque()
        self._batches = itertools.count()

    def call(self, node, keys, request_id=None):
        action, field = ("add", "added") if request_id else ("check", "present")
        began, answers = time.monotonic(), None
        with contextlib.suppress(OSError), node.connect() as connection:
            connection.socket.settimeout(CLIENT_TIMEOUT_SECONDS)
            reply = connection.request("POST", filter_path(self.name, action), {"keys": keys},
                                       {"Idempotency-Key": request_id})
            if reply.status == 503:
                assert reply.json()["code"] in ("unavailable", "unconfirmed", "loading"), reply
            else:
                answers = reply.expect()[field]
                assert len(answers) == len(keys)
        self.calls.append(Call(node.name, began, time.monotonic(), keys, answers, request_id))
        if request_id and answers:
            self.stored.extend(keys)
        elif request_id:
            self._in_doubt.append((keys, request_id))
        return answers

    def run(self, node, stop):
        chance = random.Random(f"{self._seed} {self.name} {node.name}")
        while not stop.wait(0.03):
            began = time.monotonic()
            # Neighbouring batches overlap, so that callers compete for new keys.
            first = next(self._batches) * 10
            add = [f"key-{first + chance.randrange(40)}" for _ in range(20)], uuid.uuid4().hex
            added = self.call(node, *add)
            older = chance.choices(self.stored, k=20) if self.stored else []
            if self.call(node, [*self.stored[-60:], *older, "never added"]) and added:
                self.served_at[node] = began
                if chance.random() < 0.1:
                    self._in_doubt.append(add)
                self._retry_one(node)

    def _retry_one(self, node):
        try:
            add = self._in_doubt.popleft()
        except IndexError:
            return
        self.call(node, *add)

    def finish(self, nodes):
        """Settles every add, and then asks every node for every key."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._in_doubt:
            assert time.monotonic() < deadline, "some adds cannot be completed"
            self._retry_one(nodes[len(self.calls) % len(nodes)])
        keys = sorted(set(self.stored))
        for node, start in itertools.product(nodes, range(0, len(keys), 50_000)):
            while not self.call(node, keys[start:start + 50_000]):
                assert time.monotonic() < deadline, f"{node.name} does not answer"


class Trial:
    def __init__(self, cluster, network, loads, callers, seed):
        self.cluster = cluster
        self.nodes = cluster.nodes
        self.network = network
        self.loads = loads
        self.callers = callers
        self.chance = random.Random(seed)
        self.streams = cluster.streams()
        self.shares = []

    def leaders(self, servers):
        """Of all streams, if each has one among the servers and has its replicas there in step."""
        names, leaders = {server.name for server in servers}, []
        for stream in self.streams:
            group = (servers[0].ask(f"STREAM.INFO.{stream}") or {}).get("cluster", {})
            peers = [peer for peer in group.get("replicas", []) if peer["name"] in names]
            if group.get("leader") not in names or not all(peer["current"] for peer in peers):
                return None
            leaders.append(group["leader"])
        return leaders

    def main_leader(self):
        while not (name := self.cluster.stream(MAIN_LOG)["cluster"].get("leader")):
            time.sleep(0.1)
        return next(server for server in self.cluster.servers if server.name == name)

    def await_service(self, event, without=()):
        """Until each node that is left has taken an add and a check on each filter.

        An election takes NATS 4 to 9 seconds, and longer after a split vote. So the limit applies
        from the moment since which the streams have had their present leaders.
        """
        nodes = [node for node in self.nodes if node not in without]
        servers = [server for server in self.cluster.servers if server not in without]
        began = led_since = time.monotonic()
        leaders = served = None
        while not (leaders and served):
            time.sleep(0.2)
            earlier, leaders = leaders, self.leaders(servers)
            now = time.monotonic()
            if not leaders or leaders != earlier:
                led_since = now
            waiting = [(node.name, load.name) for node in nodes for load in self.loads
                       if load.served_at.get(node, 0) < began]
            served = served or (not waiting and now)
            for caller in self.callers:
                assert not caller.done(), caller.result()
            assert now < began + 2 * PATIENCE_SECONDS, f"{event}: {waiting=}, {leaders=}"
        share = max(0, served - led_since)
        print(f"{event}: served after {served - began:.1f} s, {share:.1f} s after NATS had leaders")
        self.shares.append((event, share))

    def kill_the_leader(self):
        leader = self.main_leader()
        leader.kill()
        self.await_service(f"killed the leader {leader.name}", [leader])
        leader.start()

    def wipe_a_node(self):
        node = self.chance.choice(self.nodes)
        node.wipe()
        self.await_service(f"killed and wiped {node.name}", [node])
        survivor = next(other for other in self.nodes if other is not node)
        until_answered(lambda: survivor.request("POST", "/v1/snapshot"))
        node.spawn()

    def pause_a_node(self):
        node = self.chance.choice(self.nodes)
        node.process.send_signal(signal.SIGSTOP)
        try:
            self.await_service(f"paused {node.name}", [node])
            time.sleep(self.chance.uniform(1, 3))
        finally:
            node.process.send_signal(signal.SIGCONT)

    def cut_off(self, *victims):
        self.network.cut_off(*(victim.host for victim in victims))
        try:
            self.await_service("cut off " + " and ".join(each.name for each in victims), victims)
            # Meanwhile the victims are asked for keys that only the others have.
            time.sleep(CLIENT_TIMEOUT_SECONDS)
        finally:
            self.network.mend()

    def cut_off_a_node(self):
        self.cut_off(self.chance.choice(self.nodes))

    def cut_off_the_leader_with_a_node(self):
        """For up to 20 seconds that server goes on answering as the leader."""
        leader = self.main_leader()
        shuffled, clients = self.chance.sample(self.nodes, 3), leader.client_addresses()
        self.cut_off(leader, max(shuffled, key=lambda node: node.host.address in clients))

    def restart_everything(self):
        """NATS is stopped cleanly: before 2.10.23 it can lose a stream when all its servers die."""
        for node in self.nodes:
            node.kill()
        for server in self.cluster.servers:
            server.stop()
        for node in self.nodes:
            node.spawn()
        for server in self.cluster.servers:
            server.start()

    def run_round(self):
        faults = [self.kill_the_leader, self.wipe_a_node, self.pause_a_node, self.cut_off_a_node,
                  self.cut_off_the_leader_with_a_node, self.restart_everything]
        for fault in self.chance.sample(faults, len(faults)):
            time.sleep(self.chance.uniform(0.2, 1))
            fault()
            self.await_service(f"after {fault.__name__.replace('_', ' ')}")


def test_faults_cause_no_wrong_answer_and_no_long_outage(home, cleanup, request):
    if not Network.is_permitted():
        skip_unprivileged("needs network namespaces: CAP_SYS_ADMIN, or user namespaces")
    seed = request.config.getoption("--fault-seed")
    network = cleanup.enter_context(contextlib.closing(Network()))
    cluster = cleanup.enter_context(Cluster(home, 3, network.new_host)).start_nats()
    nodes = cluster.start_nodes(3, "--snapshot-interval", "10s", copies=2)
    for name, settings in FILTERS.items():
        nodes[0].create(name, fpr=EXACT, **settings)
    loads, stop = [Load(name, seed) for name in FILTERS], threading.Event()

    with ThreadPoolExecutor(len(loads) * len(nodes)) as pool:
        try:
            callers = [pool.submit(load.run, node, stop) for load in loads for node in nodes]
            trial = Trial(cluster, network, loads, callers, seed)
            trial.await_service("started")
            trial.streams = cluster.streams()
            for _ in range(request.config.getoption("--fault-rounds")):
                trial.run_round()
        finally:
            stop.set()
    for caller in callers:
        caller.result()

    for load in loads:
        load.finish(nodes)
        failed = sum(not call.answers for call in load.calls)
        print(f"{load.name}: {len(load.calls)} calls, of which {failed} failed")
        assert violations(load.calls)[:10] == []
        assert {node.info(load.name)["items"] for node in nodes} == {len(set(load.stored))}
    limit = request.config.getoption("--fault-limit")
    assert [(event, share) for event, share in trial.shares if share > limit] == []
