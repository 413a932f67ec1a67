"""A cluster that runs out of memory or storage, or whose snapshots go wrong."""

import time

from client import encode_request, filter_path
from cluster import MAIN_LOG, NAME, Cluster, once, until_answered
from support import EXACT, MIB, in_parallel, make_keys

SNAPSHOTS = f"{NAME}-main-snapshots"


def test_creations_at_the_same_moment_stay_within_the_memory_budget(cluster, cleanup):
    node = cluster.start_node("--max-memory", "32MiB")
    connections = [cleanup.enter_context(node.connect()) for _ in range(8)]
    for number, connection in enumerate(connections):
        connection.send(encode_request("PUT", filter_path(f"f{number}"), {"capacity": 15_000_000}))
    assert sorted(each.read_reply().status for each in connections) == [201] + [507] * 7


def test_a_snapshot_that_does_not_fit_into_nats_leaves_the_cluster_serving(home):
    with Cluster(home) as cluster:
        cluster.nats.config["jetstream"]["max_file_store"] = 30 * MIB
        node = cluster.start_nats().start_node()
        node.create("f", capacity=15_000_000)
        node.snapshot()
        node.add("f", ["a"])
        node.request("POST", "/v1/snapshot").expect(507)
        assert until_answered(lambda: node.try_check("f", ["a"])) == {"present": [True]}
        assert cluster.stream(SNAPSHOTS)["state"]["bytes"] < 21 * MIB
        assert cluster.start_node().check("f", ["a"]) == [True]


def test_a_file_that_went_bad_on_one_node_does_not_become_the_snapshot(cluster):
    node = cluster.start_node()
    node.add("f", ["a"])
    node.snapshot()
    for file in node.files("cluster/main/*"):
        if file.stat().st_size > MIB:
            file.write_bytes(b"rotten")
    node.snapshot()
    node.kill()
    assert cluster.start_node().check("f", ["a"]) == [True]


def test_nodes_may_take_snapshots_at_the_same_time(cluster):
    nodes, end = cluster.start_nodes(3), time.monotonic() + 2

    def add_and_snapshot(node):
        keys = []
        while time.monotonic() < end:
            keys.append(f"{node.name} {len(keys)}")
            until_answered(lambda: node.try_add("f", keys[-1:]))
            until_answered(lambda: node.request("POST", "/v1/snapshot"))
        return keys

    added = in_parallel(*(lambda node=node: add_and_snapshot(node) for node in nodes))
    assert cluster.stream(MAIN_LOG)["state"]["first_seq"] > 1
    assert all(cluster.start_node().check("f", [key for keys in added for key in keys]))


def test_a_stream_with_too_few_replicas_is_refused(cluster):
    cluster.start_node()
    node = cluster.make_node()
    node.flags = ["--nats", cluster.nats.url, "--nats-replicas", 3]
    node.spawn().wait_unready("fewer replicas")


def test_a_full_partition_refuses_no_add_that_another_has_stored(cluster, cleanup):
    node = cluster.start_node()
    node.create("f", partitions=2, capacity=200, fpr=EXACT, when_full="reject")
    keys = make_keys(500)
    replies = cleanup.enter_context(node.connect()).pipeline(
        [encode_request("POST", filter_path("f", "add"), {"key": key}) for key in keys])
    assert {reply.status for reply in replies} == {200, 507}
    assert node.check("f", keys) == [reply.status == 200 for reply in replies]


def test_the_partitions_of_a_node_share_the_memory_for_receipts(cluster, cleanup):
    node = cluster.start_node("--max-receipts", "128KiB")
    node.create("f", partitions=2, capacity=10_000, fpr=EXACT)
    connection = cleanup.enter_context(node.connect())
    keys = make_keys(40)
    # Too few to fill the memtable of a partition that had all of --max-receipts to itself.
    for number in range(400):
        once(connection, f"r{number}", "f", keys).expect()
    runs = node.data_dir.glob("cluster/p*/log-idempotency-*")
    assert {run.parent.name for run in runs} == {"p0", "p1"}
    once(node, "r1", "f", keys[::-1]).refused(422, "key_reused")
    assert all(once(node, "r0", "f", keys).expect()["added"])


def test_a_declaration_may_raise_the_capacity_of_a_partitioned_filter(cluster, home):
    config = home / "bloomgate.toml"
    config.write_text("[filters.f]\ncapacity = 1000\npartitions = 2\n")
    node = cluster.start_node("--config", config)
    node.add("f", ["a"])
    node.stop()
    config.write_text("[filters.f]\ncapacity = 5000\npartitions = 2\n")
    assert node.start().info("f")["current_capacity"] >= 5000
    assert node.check("f", ["a"]) == [True]


def test_a_nodes_folder_can_be_verified_and_served_alone(cluster, bloomgate, serve):
    node = cluster.start_node()
    node.add("f", ["a"])
    node.stop()
    assert "under cluster/" in bloomgate("verify", node.data_dir).stderr
    assert "is sound" in bloomgate("verify", node.data_dir / "cluster/main").stdout
    assert serve(data_dir=node.data_dir / "cluster/main").check("f", ["a"]) == [True]


def test_a_partitioned_filter_is_sized_as_a_whole(server):
    whole = server.request("POST", "/v1/size", {}).expect()
    assert server.request("POST", "/v1/size", {"partitions": 4}).expect() == whole
