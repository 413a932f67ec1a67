"""Three nodes on three NATS servers behave as one server, whichever node is asked."""

import functools
import re
import shutil

import pytest

from client import TEXT, encode_request, filter_path
from clocks import HOUR, ShiftedClock
from cluster import MAIN_LOG, Cluster, first_answer, once, until_answered
from resp_client import REDIS_LISTEN, RespConnection, redis_address
from support import EXACT, REPOSITORY, every_kind, in_parallel, make_keys, run_program, wait_until

removable = pytest.mark.parametrize("kind", ["counting", "cuckoo"])


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    home = tmp_path_factory.mktemp("c")
    (home / "bloomgate.toml").write_text("[filters.declared]\ncapacity = 1234\n")
    with Cluster(home, servers=3) as cluster:
        cluster.start_nats().start_nodes(
            3, *REDIS_LISTEN, "--config", home / "bloomgate.toml", "--threads", 2,
            "--max-memory", "512MiB", "--max-buffered", "256MiB")
        yield cluster
    shutil.rmtree(home)


@pytest.fixture
def nodes(shared):
    yield shared.nodes
    for name in set(shared.nodes[0].names()) - {"declared"}:
        shared.nodes[0].delete(name)


def agreed_info(nodes, name):
    first, *others = (node.info(name) for node in nodes)
    assert others == [first] * len(others)
    return first


def test_the_streams_are_replicated_files_that_drop_nothing_by_themselves(shared):
    assert {MAIN_LOG, "bloomgate-main-snapshots"} <= set(shared.streams())
    for name in shared.streams():
        stream = shared.stream(name)
        config = stream["config"]
        assert (config["num_replicas"], config["storage"], config["max_age"]) == (3, "file", 0)
        assert config["discard"] == "new" or config["max_msgs"] == config["max_bytes"] == -1
        assert all(subject.startswith("bloomgate.") for subject in config["subjects"])
        assert stream["state"]["consumer_count"] == 0


@every_kind
def test_an_acknowledged_key_is_present_on_the_other_nodes_at_once(nodes, settings):
    nodes[0].create("f", capacity=1000, fpr=EXACT, **settings)
    for number, key in enumerate(make_keys(30)):
        first, second, third = (nodes[(number + step) % 3] for step in range(3))
        assert first.add("f", [key, key]) == [True, False]
        assert second.check("f", [key, "never"]) == [True, False]
        assert third.add("f", [key]) == [False]
    assert agreed_info(nodes, "f")["items"] == 30


@pytest.mark.concurrent
@pytest.mark.parametrize("partitions", [{}, {"partitions": 3}], ids=["plain", "partitioned"])
def test_each_key_is_new_to_one_of_the_callers_that_race_through_growth(nodes, partitions):
    nodes[0].create("f", capacity=200, fpr=EXACT, **partitions)
    keys = make_keys(3000)

    def race(node, other):
        added = []
        for start in range(0, len(keys), 100):
            added += node.add("f", keys[start:start + 100])
            assert all(other.check("f", keys[:start + 100]))
        return added

    *answers, _ = in_parallel(
        *(lambda n=n: race(nodes[n % 3], nodes[(n + 1) % 3]) for n in range(6)),
        lambda: until_answered(lambda: nodes[0].request("POST", "/v1/snapshot")))
    assert {sum(column) for column in zip(*answers)} == {1}
    info = agreed_info(nodes, "f")
    assert info["items"] == len(keys) and info["layers"] > 1


def test_racing_creations_make_one_filter(nodes):
    replies = in_parallel(*(
        lambda node=node: node.request("PUT", filter_path("f"), {"capacity": 50})
        for node in nodes))
    assert sorted(reply.status for reply in replies) == [200, 200, 201]
    nodes[1].request("PUT", filter_path("f"), {"capacity": 51}).refused(409, "conflict")
    answers = in_parallel(*(lambda node=node: node.add("made by an add", ["a"]) for node in nodes))
    assert sorted(answers) == [[False], [False], [True]]


def test_a_filter_is_changed_renamed_cleared_and_deleted_through_any_node(nodes):
    a, b, c = nodes
    assert a.create("f", capacity=100, fpr=EXACT, normalize="url")["partitions"] is None
    b.add("f", ["HTTP://Example.com/"])
    c.change("f", name="g", capacity=500, when_full="reject")
    a.try_check("f", ["a"]).refused(404, "not_found")
    assert b.check("g", ["http://example.com/"]) == [True]
    assert agreed_info(nodes, "g")["capacity"] == 500
    assert c.names() == ["declared", "g"]
    a.clear("g")
    assert b.add("g", ["http://example.com/"]) == [True]
    c.delete("g")
    a.try_check("g", ["a"]).refused(404, "not_found")
    b.create("g", capacity=10)
    assert c.check("g", ["http://example.com/"]) == [False]


def test_a_refused_batch_changes_nothing_anywhere(nodes):
    nodes[0].create("f", capacity=100, fpr=EXACT, when_full="reject")
    batches = [make_keys(60, node.name) for node in nodes]
    replies = in_parallel(*(
        lambda node=node, keys=keys: node.try_add("f", keys) for node, keys in zip(nodes, batches)))
    assert sorted(reply.status for reply in replies) == [200, 507, 507]
    for node in nodes:
        for keys, reply in zip(batches, replies):
            assert node.check("f", keys) == [reply.status == 200] * 60


def test_keys_leave_a_window_and_a_filter_expires_on_every_node(cluster, home):
    clock = ShiftedClock(home)
    nodes = [cluster.start_node(env=clock.env) for _ in range(3)]
    nodes[0].create("brief", capacity=100, ttl=5 * HOUR)
    nodes[0].create("window", capacity=100, fpr=EXACT, window=4 * HOUR)
    nodes[1].add("window", ["a"])
    clock.advance(4 * HOUR)
    for node in nodes:
        assert node.check("window", ["a"]) == [True]
        assert "brief" in node.names()
    clock.advance(HOUR + 1)
    for node in nodes:
        assert node.check("window", ["a"]) == [False]
        wait_until(lambda node=node: "brief" not in node.names(), "the filter to expire")
    assert [node.add("window", ["a"]) for node in nodes] == [[True], [False], [False]]


@removable
def test_copies_are_counted_across_nodes(nodes, kind):
    a, b, c = nodes
    a.create("f", kind=kind, capacity=100, fpr=EXACT)
    assert b.add("f", ["twice", "once"]) + c.add("f", ["twice"]) == [True, True, False]
    assert a.remove("f", ["twice", "once", "never"]) == [True, True, False]
    assert b.check("f", ["twice", "once"]) == [True, False]
    answers = in_parallel(*(lambda node=node: node.remove("f", ["twice"]) for node in nodes))
    assert sorted(answers) == [[False], [False], [True]]


@removable
def test_an_idempotency_key_holds_across_nodes(nodes, kind):
    nodes[0].create("f", kind=kind, capacity=1000, fpr=EXACT)
    keys = make_keys(500)
    for action, field in [("add", "added"), ("remove", "removed")]:
        for reply in in_parallel(*(
                lambda node=node, action=action: once(node, action, "f", keys, action)
                for node in nodes * 2)):
            assert reply.expect() == {field: [True] * len(keys)}
    once(nodes[1], "add", "f", ["other"]).refused(422, "key_reused")
    assert not any(nodes[2].check("f", keys))


def test_merge_export_and_import_of_filters_larger_than_a_nats_message(nodes):
    a, b, c = nodes
    a.create("f", capacity=300_000, fpr=EXACT)
    b.create("g", like="f")
    ours, theirs = make_keys(50_000, "ours"), make_keys(50_000, "theirs")
    b.add("f", ours)
    c.add("g", theirs)
    a.merge("f", "g")
    file = b.export("f")
    assert len(file) > 1 << 20
    c.try_import("copy", file).expect(201)
    a.try_import("g", file).refused(409, "conflict")
    a.try_import("g", file[:-1], replace=True).refused(400, "invalid")
    a.try_import("g", file, replace=True).expect(200)
    for node, name in zip(nodes, ["copy", "g", "f"]):
        assert node.check(name, [*ours, *theirs, "never"]) == [True] * 100_000 + [False]


def test_the_largest_batch_fits_through_the_default_payload_limit(nodes):
    nodes[0].create("f", capacity=1_000_000, fpr=EXACT)
    lines = "\n".join(map(str, range(1_000_000))).encode()
    for node, action in zip(nodes, ["add", "check", "add"]):
        # Under a sanitizer, a node may take longer to apply it than a request waits.
        reply = first_answer(functools.partial(node.request, "POST", filter_path("f", action),
                                               lines, {**TEXT, "Idempotency-Key": "large"}))
        assert (reply.status, reply.body.count(b"1\n")) == (200, 1_000_000)
    assert agreed_info(nodes, "f")["items"] == 1_000_000


def test_pipelined_requests_take_effect_in_their_order(nodes):
    nodes[0].create("f", capacity=1000, fpr=EXACT)
    with nodes[1].connect() as connection:
        replies = connection.pipeline([
            encode_request("POST", filter_path("f", action), {"key": key})
            for key in make_keys(50) for action in ["check", "add", "check"]])
    assert [reply.expect() for reply in replies] == [
        {"present": False}, {"added": True}, {"present": True}] * 50


def test_the_redis_protocol(nodes, cleanup):
    a, b, c = (cleanup.enter_context(RespConnection(redis_address(node))) for node in nodes)
    assert a("BF.RESERVE", "f", EXACT, 100) == "OK"
    assert b("BF.MADD", "f", "a", "b", "a") == [1, 1, 0]
    assert c.pipeline([("BF.EXISTS", "f", "c"), ("BF.ADD", "f", "c"),
                       ("BF.MEXISTS", "f", "a", "c", "d")]) == [0, 1, [1, 1, 0]]
    assert nodes[0].check("f", ["c"]) == [True]
    assert b("DEL", "f") == 1
    assert a("EXISTS", "f") == 0


def test_a_filter_that_all_nodes_declare_is_one_filter(nodes):
    assert [node.add("declared", ["a"]) for node in nodes] == [[True], [False], [False]]
    assert agreed_info(nodes, "declared")["capacity"] == 1234


def test_a_local_check_soon_has_what_another_node_took(nodes):
    nodes[0].add("f", ["a"])
    path = filter_path("f", "check") + "?key=a&consistency="
    wait_until(lambda: nodes[1].request("GET", path + "local").body.strip() == b'{"present":true}',
               "the key")
    nodes[1].request("GET", path + "eventual").refused(400, "invalid", "consistency")


def test_another_name_is_another_cluster_on_the_same_nats(cluster):
    ours, theirs = cluster.start_node(), cluster.start_node("--nats-name", "other")
    assert ours.add("f", ["a"]) == theirs.add("f", ["a"]) == [True]
    assert {MAIN_LOG, "other-main-log"} <= set(cluster.streams())


def test_the_metrics_are_the_documented_ones_and_follow_the_stream(shared, nodes, home):
    before = nodes[1].applied()
    nodes[0].add("f", ["a"])
    wait_until(lambda: nodes[1].applied() > before, "the sequence to rise")
    assert nodes[1].applied() <= shared.stream()["state"]["last_seq"]
    wait_until(lambda: nodes[1].metric("cluster_lag_seconds", log="main") < 2, "a short lag")
    metrics, manual = nodes[1].metrics_text(), (REPOSITORY / "docs/monitoring.md").read_text()
    assert set(re.findall(r"# TYPE (bloomgate_cluster_\w+)", metrics)) == set(
        re.findall(r"`(bloomgate_cluster_\w+)`", manual))
    result = run_program(home, "promtool", "check", "metrics", stdin=metrics)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")
