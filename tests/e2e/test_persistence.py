"""What is there after a stop or a crash, and what the data folder looks like."""

import os
import signal
import stat
import time
from pathlib import Path

import pytest

from client import TEXT, encode_head
from support import (EXACT, MIB, folder_contents, in_parallel, make_keys, measures_memory,
                     wait_until)

ADD = "/v1/filters/f/add"


def begin_request(connection, body):
    """Returns once the server is known to wait for the body."""
    connection.send(encode_head(
        "POST", ADD, {**TEXT, "Expect": "100-continue", "Content-Length": len(body)}))
    connection.read_reply().expect(100)


def add_numbers(server, first, count):
    body = "\n".join(map(str, range(first, first + count))).encode()
    server.request("POST", ADD, body, TEXT).expect()


@pytest.mark.parametrize("end", ["kill", "stop"])
@pytest.mark.parametrize("snapshot", ["never", "midway", "at the end"])
def test_every_kind_of_change_survives_a_restart(server, end, snapshot):
    keys = make_keys(500)
    for name in ["grown", "cleared", "deleted", "reborn", "old name", "changed"]:
        server.create(name, capacity=100, fpr=EXACT)
        server.add(name, keys[:200])
    if snapshot == "midway":
        server.snapshot()
    server.add("grown", keys)
    server.clear("cleared")
    server.delete("deleted")
    server.delete("reborn")
    server.add("reborn", keys[-1:])
    server.change("old name", name="new name")
    server.change("changed", capacity=5000, when_full="reject", max_memory="1MiB", ttl="1d")
    server.create("empty", capacity=7, fpr=0.25, when_full="degrade")
    if snapshot == "at the end":
        server.snapshot()

    def state():
        return [(info, server.check(info["name"], keys)) for info in server.filters()]

    before = state()
    for _ in range(2):
        getattr(server, end)()
        server.start()
        assert state() == before


@pytest.mark.concurrent
@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_finishes_the_request_under_way(server, connect, signal_number):
    idle, busy = connect(server), connect(server)
    idle.request("GET", "/healthz").expect()
    begin_request(busy, b"a\nb\n")
    server.process.send_signal(signal_number)
    assert idle.read_to_end() == b""
    idle.close()
    busy.send(b"a\nb\n")
    assert busy.read_reply().body == b"1\n1\n"
    busy.close()
    server.wait_for_clean_exit()
    assert all(server.start().check("f", ["a", "b"]))


def test_a_stop_gives_up_on_a_stalled_request_after_ten_seconds(serve, connect):
    server = serve("--read-timeout", "10m")
    begin_request(connect(server), b"never sent")
    began = time.monotonic()
    server.stop()
    assert time.monotonic() - began > 9


@pytest.mark.concurrent
def test_while_loading_it_is_alive_but_answers_no_data_call(server):
    server.add("f", ["a"])
    server.snapshot()
    server.stop()
    # The server listens before it reads the manifest, so a FIFO there holds it in loading.
    manifest = server.data_dir / "manifest"
    contents = manifest.read_bytes()
    manifest.unlink()
    os.mkfifo(manifest)
    server.launch()
    try:
        assert server.get("/healthz") == {"status": "ok"}
        assert server.metric("ready") == 0
        for call in [("GET", "/readyz"), ("GET", "/v1/filters/f/check?key=a"),
                     ("POST", ADD, {"key": "b"}), ("GET", "/v1/filters"), ("PUT", "/v1/filters/g"),
                     ("DELETE", "/v1/filters/f"), ("POST", "/v1/snapshot")]:
            reply = server.request(*call)
            reply.refused(503, "loading")
            assert int(reply.headers["retry-after"]) > 0
    finally:
        manifest.write_bytes(contents)
    server.wait_ready()
    assert server.metric("ready") == 1
    assert server.names() == ["f"]
    assert server.check("f", ["a", "b"]) == [True, False]


def test_a_second_server_on_the_folder_is_refused(server):
    server.add("f", ["a"])
    second = server.run_to_exit()
    assert second.returncode == 1 and "in use" in second.stderr, second
    server.add("f", ["b"])
    server.crash_and_restart()
    assert all(server.check("f", ["a", "b"]))


def test_the_folder_and_its_files_are_private(server):
    server.add("f", ["a"])
    server.snapshot()
    assert stat.S_IMODE(server.data_dir.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in server.files("*")} == {0o600}


def test_keys_reach_neither_the_files_nor_the_log(serve):
    server = serve("--log-level", "debug")
    server.add("f", ["confidential-1"])
    server.snapshot()
    server.add("f", ["confidential-2"])
    server.get("/v1/filters/f/check?key=confidential-3")
    server.request("GET", "/v1/filters/unknown/check?key=confidential-4").expect(404)
    server.stop()
    assert "confidential" not in server.log
    assert not any(b"confidential" in data for data in folder_contents(server.data_dir).values())


def test_a_snapshot_writes_only_the_changed_filters(server):
    for name in "fg":
        server.add(name, ["a"])
    assert server.snapshot() == 2
    first = set(server.files("filter-*"))
    assert server.snapshot() == 0
    server.add("f", ["b"])
    assert server.snapshot() == 1
    second = set(server.files("filter-*"))
    assert (len(second), len(first & second)) == (2, 1)


def test_snapshots_are_taken_at_the_interval(serve):
    server = serve("--snapshot-interval", "1s", "--default-capacity", 1000)
    server.add("f", make_keys(1000))
    wait_until(lambda: server.metric("snapshots_total"), "a periodic snapshot")
    assert server.files("filter-*")


def test_disk_use_stays_bounded_by_snapshots_and_is_freed_by_a_delete(server):
    def disk_bytes():
        return sum(path.stat().st_size for path in server.files("*"))

    size = server.create("f", capacity=500000)["memory_bytes"]
    for number in range(4):
        add_numbers(server, number * 100000, 100000)
        assert disk_bytes() > size + MIB // 4
        server.snapshot()
        assert disk_bytes() < size + MIB // 4
    server.delete("f")
    server.snapshot()
    assert disk_bytes() < MIB // 4


def test_a_trickle_of_adds_does_not_rewrite_a_large_filter(serve):
    server = serve("--snapshot-interval", "1s")
    assert server.create("f", capacity=1e8, when_full="reject")["memory_bytes"] > 100 * MIB
    server.add("f", ["first"])
    server.snapshot()
    written = server.files("filter-*")
    assert len(written) == 1
    keys = make_keys(25)
    for key in keys:
        server.add("f", [key])
        time.sleep(0.1)
    assert server.files("filter-*") == written
    server.crash_and_restart()
    assert all(server.check("f", ["first", *keys]))


@measures_memory
def test_a_snapshot_under_load_makes_no_copy_of_the_filter(server):
    server.create("f", capacity=1e8)
    add_numbers(server, 0, 200000)
    # Writing 5 resets the peak to the present use.
    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")
    before = server.peak_memory_bytes()
    assert before > 100 * MIB
    written = []

    def take_snapshot():
        try:
            assert server.snapshot() == 1
        finally:
            written.append(True)

    def add_meanwhile():
        first = 200000
        while not written:
            add_numbers(server, first, 5000)
            first += 5000

    in_parallel(take_snapshot, add_meanwhile)
    assert server.peak_memory_bytes() - before < 64 * MIB
