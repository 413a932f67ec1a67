"""Nodes that join, fall behind or lose NATS, and streams that are no longer what they were."""

import contextlib
import shutil
import signal
import time

import pytest
import yaml

from client import encode_request, filter_path
from cluster import MAIN_LOG, Cluster, once, until_answered
from network import Relay
from support import EXACT, KINDS, REPOSITORY, Certificate, make_keys, wait_until

PASSWORD = "open-sesame/@:%41"


@pytest.fixture
def relay(cluster):
    with contextlib.closing(Relay(cluster.nats)) as relay:
        yield relay


def add_one_by_one(node, keys):
    for key in keys:
        assert node.add("f", [key]) == [True]


def assert_stays_out_of_service(node, *reasons):
    node.wait_unready(*reasons)
    time.sleep(1.5)
    node.wait_unready(*reasons)
    assert node.try_check("f", ["a"]).status == node.try_add("f", ["refused"]).status == 503
    node.get("/healthz")


@pytest.mark.parametrize("with_snapshot", [False, True], ids=["stream", "snapshot and stream"])
def test_a_new_node_joins_with_every_kind_of_filter_and_the_receipts(cluster, with_snapshot):
    first = cluster.start_node()
    early, late = make_keys(20_000, "early"), make_keys(100, "late")
    for name, settings in KINDS.items():
        first.create(name, capacity=100_000, fpr=EXACT, **settings)
        once(first, "early", name, early).expect()
    first.remove("counting", early[:1])
    first.try_import("imported", first.export("bloom")).expect(201)
    first.add("deleted", ["a"])
    if with_snapshot:
        cluster.trim_past(first, first.applied())
    first.delete("deleted")
    for name in KINDS:
        first.add(name, late)
    infos = first.filters()
    first.kill()

    second = cluster.start_node()
    assert second.filters() == infos
    assert all(second.check("imported", early))
    for name in KINDS:
        assert all(once(second, "early", name, early).expect()["added"])
        assert second.check(name, early + late) == [name != "counting"] + [True] * 20_099
    assert all(second.remove("counting", early[1:]))
    assert not any(second.check("counting", early))


def test_a_shared_snapshot_carries_packs_and_idempotency_runs(cluster):
    first = cluster.start_node("--max-receipts", "1KiB", "--default-capacity", 10)
    names = make_keys(70)
    requests = [(f"{name}/{index}", name, [str(index)]) for name in names for index in range(2)]
    results = [once(first, *request).expect() for request in requests]
    cluster.trim_past(first, first.applied())
    first.kill()

    second = cluster.start_node()
    for pattern in "filter-pack-*", "log-idempotency-*":
        assert list(second.data_dir.glob(f"cluster/main/{pattern}"))
    assert [once(second, *request).expect() for request in requests] == results
    assert all(second.check(name, ["0", "1"]) == [True, True] for name in names)


def test_snapshots_come_by_themselves_and_neither_stream_grows_for_ever(cluster):
    node = cluster.start_node("--snapshot-interval", "1s")
    node.create("f", capacity=20_000, fpr=EXACT)
    node.add("f", make_keys(10_000))
    sequence = node.applied()

    def trimmed():
        node.add("f", [str(time.time())])
        return cluster.stream()["state"]["first_seq"] > sequence
    wait_until(trimmed, "the log to be trimmed")
    for number in range(10):
        node.add("f", [number])
        node.snapshot()
    most_bytes = 5 * len(node.export("f"))
    wait_until(lambda: cluster.stream("bloomgate-main-snapshots")["state"]["bytes"] < most_bytes,
               "old snapshots to go")
    node.wipe()
    assert all(node.start().check("f", make_keys(10_000)))


def test_a_node_that_is_cut_off_answers_only_local_checks_and_alerts(cluster, relay):
    other, node = cluster.start_node(), cluster.start_node(url=relay.url)
    node.create("f", capacity=100, fpr=EXACT)
    node.add("f", ["old"])
    relay.cut()
    other.add("f", ["new"])
    began = time.monotonic()
    node.try_check("f", ["new"]).refused(503, "unavailable")
    assert time.monotonic() - began < 5
    node.wait_unready()
    node.try_add("f", ["refused"]).refused(503, "unavailable")
    node.try_check("made elsewhere", ["a"]).refused(503, "unavailable")
    node.get("/healthz")
    local = filter_path("f", "check") + "?consistency=local"
    assert node.get(local + "&key=old") == {"present": True}
    assert node.request("POST", local, {"keys": ["old", "new"]}).expect() == {
        "present": [True, False]}
    node.wait_for_alerts(("ReplicaLagging", None))
    assert node.metric("cluster_lag_seconds", log="main") > 10

    relay.mend()
    assert node.wait_ready().check("f", ["new", "refused"]) == [True, False]
    node.wait_for_alerts()


def test_a_node_that_is_cut_off_midway_through_a_batch_does_not_say_nothing_changed(cluster, relay):
    place = ["--nodes", 2, "--partition-copies", 1]
    node = cluster.start_node("--node", 0, *place, url=relay.url)
    other = cluster.start_node("--node", 1, *place)
    node.create("f", partitions=2, capacity=1000, fpr=EXACT)
    keys = make_keys(100)
    node.check("f", keys)
    other.process.send_signal(signal.SIGSTOP)
    with node.connect() as connection:
        connection.send(encode_request("POST", filter_path("f", "add"), {"keys": keys},
                                       {"Idempotency-Key": "r"}))
        time.sleep(1)
        relay.cut()
        reply = connection.read_reply()
    other.process.send_signal(signal.SIGCONT)
    reply.refused(503, "unconfirmed")
    relay.mend()
    assert all(until_answered(lambda: once(node, "r", "f", keys))["added"])


@pytest.mark.parametrize("absence", ["cut off", "down"])
def test_a_node_whose_next_message_was_trimmed_rejoins_from_the_snapshot(cluster, relay, absence):
    other, node = cluster.start_node(), cluster.start_node(url=relay.url)
    node.create("f", capacity=100, fpr=EXACT)
    node.add("doomed", ["a"])
    leave, come_back = (relay.cut, relay.mend) if absence == "cut off" else (node.stop, node.spawn)
    leave()
    add_one_by_one(other, ["a", "b"])
    other.delete("doomed")
    cluster.trim_past(other, other.applied())
    other.add("f", ["c"])
    come_back()
    assert until_answered(lambda: node.try_check("f", list("abc"))) == {"present": [True] * 3}
    assert "doomed" not in node.wait_ready().names()


def test_a_gap_that_no_snapshot_covers_keeps_old_and_new_nodes_unready(cluster, relay):
    other, node = cluster.start_node(), cluster.start_node(url=relay.url)
    node.create("f", capacity=100, fpr=EXACT)
    node.snapshot()
    relay.cut()
    add_one_by_one(other, ["a", "b"])
    other.kill()
    cluster.jetstream(f"STREAM.PURGE.{MAIN_LOG}")
    relay.mend()
    newcomer = cluster.make_node().spawn()
    for each in [node, newcomer]:
        assert_stays_out_of_service(each, "gap")


def rewind(cluster, node):
    """Puts NATS back to a copy of its store that lacks the node's last 50 changes."""
    node.create("f", capacity=1000, fpr=EXACT)
    cluster.nats.stop()
    backup = shutil.copytree(cluster.nats.store, cluster.home / "backup")
    cluster.nats.start()
    until_answered(lambda: once(node, "first", "f", ["a"]))
    add_one_by_one(node, make_keys(50))
    cluster.nats.stop()
    shutil.rmtree(cluster.nats.store)
    backup.rename(cluster.nats.store)


def test_a_stream_that_went_backwards_keeps_a_node_unready(cluster):
    node = cluster.start_node()
    rewind(cluster, node)
    cluster.nats.start()
    assert_stays_out_of_service(node, "went backwards")
    node.stop()
    assert_stays_out_of_service(node.spawn(), "went backwards")


def test_a_stream_that_went_backwards_is_noticed_after_it_has_grown_again(cluster, relay):
    node = cluster.start_node(url=relay.url)
    rewind(cluster, node)
    relay.cut()
    cluster.nats.start()
    add_one_by_one(cluster.start_node(), make_keys(int(node.applied()) + 10, "other"))
    relay.mend()
    assert_stays_out_of_service(node, "went backwards", "gap")


def test_a_node_that_is_ahead_keeps_its_keys_when_the_stream_is_trimmed_past_it(cluster):
    node = cluster.start_node()
    rewind(cluster, node)
    cluster.nats.start()
    node.wait_unready("went backwards")
    wait_until(lambda: node.files("cluster/main/ahead-of-log"), "the mark")
    cluster.trim_past(cluster.start_node(), cluster.stream()["state"]["last_seq"] + 500)
    assert_stays_out_of_service(node, "went backwards")


def test_a_deleted_stream_is_not_made_again_by_a_node_that_knew_it(cluster):
    node = cluster.start_node()
    node.add("f", ["a"])
    cluster.jetstream(f"STREAM.DELETE.{MAIN_LOG}")
    assert_stays_out_of_service(node, "is missing")
    node.stop()
    assert_stays_out_of_service(node.spawn(), "is missing")
    assert MAIN_LOG not in cluster.streams()


def test_a_longer_stream_of_the_same_name_is_not_taken_for_the_old_one(cluster):
    node = cluster.start_node()
    node.add("f", ["a"])
    length = int(node.applied())
    node.stop()
    for stream in cluster.streams():
        cluster.jetstream(f"STREAM.DELETE.{stream}")
    add_one_by_one(cluster.start_node(), make_keys(length + 10))
    assert_stays_out_of_service(node.spawn(), "went backwards", "is missing", "gap")


def test_the_folders_of_a_single_server_and_of_a_node_are_not_mixed_up(cluster, serve, make_server):
    single, node = serve(), cluster.start_node()
    for each in [single, node]:
        each.add("f", ["a"])
        each.stop()
    for result in [single.run_to_exit(*node.flags),
                   make_server(data_dir=node.data_dir).run_to_exit()]:
        assert result.returncode in (1, 2) and "--nats" in result.stderr
    for each in [single, node]:
        assert each.start().check("f", ["a"]) == [True]


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_everything_restarts_and_the_nodes_wait_for_nats(cluster, end):
    nodes = cluster.start_nodes(2)
    keys = make_keys(200)
    nodes[0].create("f", kind="counting", capacity=1000, fpr=EXACT)
    nodes[0].add("f", keys[:100])
    nodes[1].snapshot()
    nodes[1].add("f", keys[100:])
    for node in nodes:
        getattr(node, end)()
    cluster.nats.stop()
    for node in nodes:
        node.spawn().wait_unready()
    nodes[0].try_check("f", keys).expect(503)
    cluster.nats.start()
    assert all(nodes[0].wait_ready().remove("f", keys))
    assert not any(nodes[1].wait_ready().check("f", keys))


def test_filters_move_from_a_single_server_into_a_cluster_and_back(cluster, server):
    first, second = cluster.start_nodes(2)
    for name, settings in KINDS.items():
        server.create(name, capacity=1000, fpr=EXACT, **settings)
        server.add(name, ["a"])
        first.try_import(name, server.export(name)).expect(201)
        assert second.add(name, ["a", "b"]) == [False, True]
        server.try_import(name, first.export(name), replace=True).expect()
        assert server.check(name, ["a", "b", "c"]) == [True, True, False]


@pytest.mark.parametrize("mishap",
                         ["lost publish", "late publish", "lost reply", "lost connection"])
def test_a_publish_that_goes_wrong_is_applied_once(cluster, relay, mishap):
    other, node = cluster.start_node(), cluster.start_node(url=relay.url)
    node.create("f", kind="counting", capacity=2000, fpr=EXACT)
    keys = make_keys(1000)
    relay.mishap = mishap
    assert all(node.add("f", keys))
    assert relay.mishap is None, "the relay saw no publish to spoil"
    if mishap == "late publish":
        relay.deliver_held()
    assert all(other.remove("f", keys))
    for each in [other, node]:
        assert not any(until_answered(lambda each=each: each.try_check("f", keys))["present"])


@pytest.fixture
def guarded(home, certificate):
    """Asks for a client certificate and a password, and permits what the Helm values permit."""
    values = yaml.safe_load((REPOSITORY / "deploy/helm/nats-values.yaml").read_text())
    [user] = values["config"]["merge"]["authorization"]["users"]
    client = Certificate(home, "client")
    (home / "password").write_text(PASSWORD + "\n")
    with Cluster(home) as cluster:
        cluster.nats.config |= {
            "authorization": {"users": [{**user, "password": PASSWORD}]},
            "tls": {"cert_file": str(certificate.cert), "key_file": str(certificate.key),
                    "ca_file": str(client.cert), "verify": True, "timeout": 10}}
        cluster.nats.url = f"tls://localhost:{cluster.nats.port}"
        yield cluster.start_nats(), [
            "--nats-user", user["user"], "--nats-password-file", home / "password",
            "--nats-ca", certificate.cert, "--nats-cert", client.cert, "--nats-key", client.key]


def test_a_password_tls_and_the_shipped_permissions_are_enough(guarded):
    cluster, flags = guarded
    first, second = cluster.start_nodes(2, *flags, copies=1)
    keys = make_keys(100)
    for name, settings in [("plain", {}), ("split", {"partitions": 2})]:
        first.create(name, capacity=1000, fpr=EXACT, **settings)
        for batch in [keys[:50], keys[50:]]:
            first.add(name, batch)
            second.snapshot()
    second.wipe()
    second.start()
    assert all(second.check("plain", keys) + second.check("split", keys))
    assert "Violation" not in cluster.nats.log
    assert PASSWORD not in first.log + second.log


@pytest.mark.parametrize("wrong", ["password", "authority"])
def test_a_node_says_why_it_cannot_log_in(guarded, home, certificate, wrong):
    cluster, flags = guarded
    if wrong == "password":
        (home / "password").write_text("not-the-password\n")
    else:
        shutil.copy(Certificate(home, "stranger").cert, certificate.cert)
    node = cluster.make_node(*flags).spawn()
    node.wait_for_log("(?i)authoriz|authentic" if wrong == "password" else "(?i)ssl|certificate")
    node.wait_unready()
    assert "not-the-password" not in node.log
