"""The Redis protocol in front of the same filters, log and limits as HTTP."""

import os
import socket
import threading
import time
from collections import Counter
from functools import partial

import pytest

from client import encode_request
from resp_client import Error, encode
from support import EXACT, KIB, MIB, in_parallel, make_keys, measures_memory, wait_until


@pytest.fixture
def server(serve_redis):
    return serve_redis("--default-fpr", EXACT)


@pytest.fixture
def redis(server, dial):
    return dial(server)


def test_both_protocols_reach_the_same_filters_and_keys(server, redis):
    name = "seen:{news}/2027"
    assert redis("BF.MADD", name, "é", b"\x00\xff", 42) == [1, 1, 1]
    path = "/v1/filters/seen%3A%7Bnews%7D%2F2027/check"
    assert server.get(path + "?key=AP8%3D&encoding=base64") == {"present": True}
    assert server.add(name, ["é", 42, "new"]) == [False, False, True]
    assert redis("BF.MEXISTS", name, "new", "other") == [1, 0]
    server.create("window", window="1h")
    server.create("counting", kind="counting")
    assert redis.pipeline([["BF.ADD", "window", "a"], ["CF.ADD", "counting", "a"]]) == [1, 1]
    assert server.check("window", ["a"]) == server.remove("counting", ["a"]) == [True]
    assert redis("CF.EXISTS", "counting", "a") == 0


def test_defaults_are_redisblooms_unless_configured(serve_redis, dial, home):
    for flags, expected in [
            ([], [("bloom", 100, 0.01), ("cuckoo", 1024, 1e-9)]),
            (["--default-capacity", 7, "--default-fpr", 0.001, "--default-kind", "counting"],
             [("bloom", 7, 0.001), ("cuckoo", 7, 0.001)])]:
        server = serve_redis(*flags, data_dir=home / str(len(flags)))
        dial(server).pipeline([["BF.ADD", "b", "a"], ["CF.ADD", "c", "a"]])
        assert [(f["kind"], f["capacity"], f["fpr"]) for f in server.filters()] == expected


def test_every_command_creates_cuckoo_filters_that_tolerate_repeated_deletes(serve_redis, dial):
    server = serve_redis()
    redis = dial(server)
    redis.pipeline([["CF.RESERVE", "f", 4000], ["CF.ADDNX", "g", "a"],
                    ["CF.INSERT", "h", "CAPACITY", 9, "ITEMS", "a"],
                    ["CF.INSERTNX", "i", "ITEMS", "a"]])
    assert [info["fpr"] for info in server.filters()] == [1e-9] * 4
    deleted_keys, live_keys = make_keys(2000, "deleted"), make_keys(2000, "live")
    redis("CF.INSERT", "f", "ITEMS", *deleted_keys, *live_keys)
    redis.pipeline([["CF.DEL", "f", key] for key in deleted_keys * 2])
    assert redis("CF.MEXISTS", "f", *live_keys).count(0) == 0


def test_without_auto_create_only_reserve_creates(serve_redis, dial):
    redis = dial(serve_redis("--no-auto-create"))
    redis.refused("ERR not found", "BF.ADD", "f", "a")
    assert redis.pipeline([["BF.RESERVE", "f", 0.01, 9], ["BF.ADD", "f", "a"]]) == ["OK", 1]


@measures_memory
def test_a_capacity_past_redisblooms_limit_works(serve_redis, dial):
    redis = dial(serve_redis("--max-memory", "1GiB"))
    assert redis("BF.RESERVE", "f", 0.25, 2**30 + 1, "NONSCALING") == "OK"
    assert redis.pipeline([["BF.ADD", "f", "a"], ["BF.INFO", "f", "CAPACITY"], ["DEL", "f"]]) == [
        1, [2**30 + 1], 1]
    redis.refused("OOM", "BF.RESERVE", "f", 0.01, 10**12)


@pytest.mark.parametrize("flags, max_false_positives", [([], 1), (["--default-fpr", 0.01], 400)])
def test_a_tiny_cuckoo_filter_grows_on_and_keeps_its_rate(
        serve_redis, dial, flags, max_false_positives):
    redis = dial(serve_redis(*flags))
    redis("CF.RESERVE", "f", 4, "BUCKETSIZE", 2, "EXPANSION", 1)
    keys = make_keys(30_000)
    for at in range(0, len(keys), 500):
        assert redis("CF.INSERT", "f", "ITEMS", *keys[at:at + 500]) == [1] * 500
    assert all(redis("CF.MEXISTS", "f", *keys))
    assert sum(redis("CF.MEXISTS", "f", *make_keys(30_000, "other"))) <= max_false_positives


@pytest.mark.parametrize("capacity", [10, 30_000], ids=["small", "off the network thread"])
def test_a_full_filter_answers_item_by_item(server, redis, capacity):
    keys = make_keys(capacity + 5)
    redis.pipeline([["BF.RESERVE", "b", EXACT, capacity, "NONSCALING"],
                    ["CF.RESERVE", "c", capacity, "EXPANSION", 0]])
    full = Error("ERR non scaling filter is full")
    assert redis("BF.MADD", "b", *keys) == [1] * capacity + [full]
    assert redis("CF.INSERTNX", "c", "ITEMS", *keys, keys[0]) == [1] * capacity + [-1] * 5 + [0]
    assert redis.pipeline([["BF.ADD", "b", key] for key in [keys[0], "new", keys[1]]]) == [
        0, full, 0]
    assert redis("CF.ADD", "c", "new") == Error("Filter is full")
    server.crash_and_restart()
    for name in "bc":
        assert server.check(name, keys) == [True] * capacity + [False] * 5


@pytest.mark.parametrize("fsync", ["everysec", "always"])
def test_what_was_acknowledged_survives_a_kill(serve_redis, dial, fsync):
    server = serve_redis("--fsync", fsync, "--default-fpr", EXACT)
    keys = make_keys(500)
    replies = dial(server).pipeline([
        ["CONFIG", "GET", "appendfsync"], ["CF.INSERT", "c", "ITEMS", "a", "b"],
        ["CF.DEL", "c", "a"], ["BF.ADD", "old", "a"], ["BF.ADD", "kept", "b"],
        ["RENAME", "old", "kept"], ["EXPIRE", "kept", 1000], ["BF.ADD", "gone", "a"],
        ["DEL", "gone"], ["MULTI"], *(["BF.ADD", "b", key] for key in keys), ["EXEC"]])
    assert (replies[0][1], replies[-1]) == (fsync.encode(), [1] * 500)
    server.crash_and_restart()
    redis = dial(server)
    assert server.names() == ["b", "c", "kept"] and all(redis("BF.MEXISTS", "b", *keys))
    assert redis("CF.MEXISTS", "c", "a", "b") == redis("BF.MEXISTS", "kept", "b", "a") == [0, 1]
    assert 900 < redis("TTL", "kept") <= 1000


def test_save_and_bgsave_write_snapshots(server, redis):
    assert redis.pipeline([["BF.ADD", "a", "x"], ["SAVE"]]) == [1, "OK"]
    assert len(server.files("filter-*")) == 1
    assert redis.pipeline([["BF.ADD", "b", "x"], ["BGSAVE"]]) == [1, "Background saving started"]
    wait_until(lambda: b"rdb_bgsave_in_progress:0" in redis("INFO"), "the save")
    assert len(server.files("filter-*")) == 2
    assert redis("FLUSHALL") == "OK" and server.names() == []


def test_expire_starts_anew_each_time_and_then_deletes(server, redis):
    redis.pipeline([["BF.ADD", "f", "a"], ["EXPIRE", "f", 100]])
    wait_until(lambda: redis("TTL", "f") < 100, "time to pass")
    assert redis.pipeline([["EXPIRE", "f", 100], ["TTL", "f"], ["EXPIRE", "f", 1]]) == [1, 100, 1]
    wait_until(lambda: redis("EXISTS", "f") == 0, "the filter to go")


def test_while_loading_no_key_is_called_absent(server, dial):
    dial(server).pipeline([["BF.ADD", "f", "a"], ["SAVE"]])
    server.stop()
    # The server listens before it reads the manifest, so a FIFO there holds it in loading.
    manifest = server.data_dir / "manifest"
    contents = manifest.read_bytes()
    manifest.unlink()
    os.mkfifo(manifest)
    try:
        redis = dial(server.launch())
        assert b"loading:1" in redis("INFO") and redis("HELLO", 3)[b"proto"] == 3
        for command in ["PING", "BF.EXISTS f a", "BF.ADD f b", "BF.CARD f", "CF.COUNT c a",
                        "CF.DEL c a", "BF.RESERVE g 0.1 9", "BF.SCANDUMP f 0", "EXISTS f", "TTL f",
                        "TYPE f", "KEYS *", "SCAN 0", "DEL f", "FLUSHALL", "SAVE", "BGSAVE"]:
            redis.refused("LOADING", *command.split())
    finally:
        manifest.write_bytes(contents)
    server.wait_ready()
    assert redis("BF.MEXISTS", "f", "a", "b") == [True, False]


def test_past_a_limit_a_command_is_refused_and_creates_nothing(server, redis):
    assert "64 KiB" in redis.refused("ERR", "BF.MADD", "f", "a", "k" * (64 * KIB + 1))
    for name in ["", "n" * 513, b"\xff"]:
        assert "name" in redis.refused("ERR", "BF.ADD", name, "a")
    assert server.names() == []
    assert redis("BF.ADD", "n" * 512, "k" * (64 * KIB)) == 1
    redis.refused("ERR", "BF.MADD", "n" * 512, "a", "k" * (64 * KIB + 1))
    assert redis("BF.EXISTS", "n" * 512, "a") == 0


def test_bad_framing_gets_an_error_after_the_earlier_replies_and_a_close(server, dial):
    for data in [b"*x\r\n", b"*1\r\n:1\r\n", b"*1\r\n$-1\r\n", b"*1\r\n$1\r\nab\r\n", b'ECHO "a\n',
                 b"*2000000\r\n", b"*1\r\n$%d\r\n" % (64 * MIB), b"a" * (65 * KIB)]:
        redis = dial(server)
        redis.offer(b"BF.EXISTS f a\r\n" + data + b"BF.ADD f a\r\n")
        assert redis.read() == 0
        assert redis.read().text.startswith("ERR Protocol error") and redis.read_to_end() == b""
    assert server.names() == []


def test_an_http_request_is_dropped_unread(server, dial):
    for method in ["POST", "GET", "OPTIONS"]:
        redis = dial(server)
        redis.offer(encode_request(method, "/it's", b"\r\nBF.ADD f a\r\n"))
        assert redis.read_to_end() == b""
    assert server.names() == []


def test_commands_may_come_byte_by_byte_and_quit_ends_them(server, redis):
    for byte in encode("BF.ADD", "f", "a\r\nb") + b'\r\n*0\r\nbf.exists  f "a\\r\\nb"\n':
        redis.send(bytes([byte]))
        time.sleep(0.001)
    redis.send(b"QUIT\r\nDEL f\r\n")
    assert redis.read_to_end() == b":1\r\n:1\r\n+OK\r\n" and server.names() == ["f"]


def test_replies_are_not_lost_when_the_client_stops_sending(redis):
    redis.send(encode("ECHO", "x" * (16 * MIB)))
    redis.socket.shutdown(socket.SHUT_WR)
    time.sleep(0.2)
    assert len(redis.read()) == 16 * MIB


def test_connections_are_limited_in_number_and_time(serve_redis, dial):
    server = serve_redis("--max-connections", 4, "--idle-timeout", "1s", "--read-timeout", "500ms")
    stalled, idle = dial(server), dial(server)
    stalled.send(b"*2\r\n")
    assert idle("PING") == "PONG"
    assert "--max-connections" in [dial(server) for _ in range(4)][-1].read().text
    assert "--read-timeout" in stalled.read().text
    assert stalled.read_to_end() == idle.read_to_end() == b""


def test_a_transaction_past_the_buffers_is_discarded(serve_redis, dial):
    server = serve_redis("--max-buffered", "1MiB")
    redis = dial(server)
    replies = [redis("MULTI"), *(redis("BF.ADD", "f", "k" * 60_000) for _ in range(30))]
    assert any("--max-buffered" in reply.text for reply in replies if isinstance(reply, Error))
    redis.refused("EXECABORT", "EXEC")
    assert server.names() == [] and redis("BF.ADD", "f", "a") == 1


def test_millions_of_commands_may_be_sent_before_any_reply_is_read(redis):
    redis("BF.ADD", "f", "a")
    # The replies, 12 MB, are more than the sockets' buffers hold.
    redis.send(b"BF.EXISTS f a\nBF.EXISTS f b\n" * 1_500_000)
    assert redis.read_bytes(12_000_000).count(b":1\r\n:0\r\n") == 1_500_000


@pytest.mark.concurrent
@pytest.mark.parametrize("fsync", ["everysec", "always"])
def test_each_key_is_new_at_most_once_across_both_protocols(serve_redis, dial, fsync):
    server = serve_redis("--threads", 4, "--fsync", fsync, "--default-capacity", 50,
                         "--default-fpr", EXACT)
    batches = [make_keys(size, f"batch{number}") for number, size in enumerate([1, 30, 400] * 15)]
    singly, together, queued = (dial(server) for _ in range(3))
    ways = [partial(server.add, "f"), lambda keys: server.add("f", keys[::-1])[::-1],
            lambda keys: singly.pipeline([["BF.ADD", "f", key] for key in keys]),
            lambda keys: together("BF.MADD", "f", *keys),
            lambda keys: queued.pipeline([["MULTI"], ["BF.MADD", "f", *keys], ["EXEC"]])[-1][0]]
    barrier = threading.Barrier(len(ways), timeout=60)

    def add_all(add):
        won = []
        for keys in batches:
            barrier.wait()
            won += [key for key, added in zip(keys, add(keys), strict=True) if added]
        return won

    wins = Counter(key for won in in_parallel(*(partial(add_all, w) for w in ways)) for key in won)
    assert max(wins.values()) == 1 and len(wins) == sum(map(len, batches))


def test_an_add_brings_a_declared_filter_back_as_it_is_declared(serve_redis, dial, home):
    config = home / "declared.toml"
    config.write_text('[filters.seen]\nfpr = 1e-6\nnormalize = "url"\n'
                      '[filters.revoked]\nkind = "cuckoo"\n')
    server = serve_redis("--config", config)
    redis = dial(server)
    assert redis("FLUSHALL") == "OK"
    assert redis("BF.ADD", "seen", "http://a.example/") == 1
    assert redis("BF.EXISTS", "seen", "HTTP://A.example/") == 1
    assert server.info("seen")["fpr"] == 1e-6
    redis.refused("WRONGTYPE", "BF.ADD", "revoked", "a")
    assert redis("EXISTS", "revoked") == 0
