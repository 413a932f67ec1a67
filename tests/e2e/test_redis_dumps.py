"""SCANDUMP and LOADCHUNK."""

import pytest

from support import EXACT, make_keys, wait_until

KEYS = make_keys(2000)


@pytest.fixture
def server(serve_redis):
    return serve_redis("--default-capacity", 1_000_000, "--default-fpr", EXACT)


@pytest.fixture
def redis(server, dial):
    return dial(server)


def fill(redis, name, family="BF"):
    assert all(redis(f"{family}.INSERT", name, "ITEMS", *KEYS))
    chunks = redis.dump(name, family)
    assert len(chunks) > 3
    return chunks


@pytest.mark.parametrize("family", ["BF", "CF"])
def test_a_filter_appears_only_with_its_last_chunk(server, redis, dial, family):
    chunks = fill(redis, "f", family)
    assert b"".join(data for _, data in chunks) == server.export("f")
    assert redis(f"{family}.SCANDUMP", "f", chunks[-1][0]) == [0, b"" if family == "BF" else None]
    pool = [dial(server), dial(server)]
    for number, chunk in enumerate(chunks):
        assert redis("EXISTS", "copy") == 0 and server.names() == ["f"]
        assert pool[number % 2](f"{family}.LOADCHUNK", "copy", *chunk) == "OK"
    server.crash_and_restart()
    assert server.check("copy", [*KEYS, "other"]) == [True] * len(KEYS) + [False]


def test_a_dump_goes_on_through_adds_but_not_through_growth(server, redis):
    fill(redis, "f")
    cursor = 0
    while (chunk := redis("BF.SCANDUMP", "f", cursor))[0] != 0:
        assert redis("BF.LOADCHUNK", "copy", *chunk) == "OK"
        cursor = chunk[0]
        assert all(redis("BF.MADD", "f", *make_keys(20, cursor)))
    assert all(server.check("copy", KEYS))
    cursor = redis("BF.SCANDUMP", "f", 0)[0]
    server.change("f", capacity=1_100_000)
    assert "start again" in redis.refused("ERR", "BF.SCANDUMP", "f", cursor)


def test_chunks_out_of_place_or_damaged_load_nothing(server, redis):
    chunks, others = fill(redis, "f"), fill(redis, "g")
    redis.refused("ERR not found", "BF.LOADCHUNK", "copy", *chunks[1])
    redis.refused("ERR item exists", "BF.LOADCHUNK", "g", *chunks[0])
    redis.refused("ERR received bad data", "BF.LOADCHUNK", "copy", chunks[0][0], "nonsense")
    assert redis("BF.LOADCHUNK", "copy", *chunks[0]) == "OK"
    for chunk in [chunks[2], others[1]]:
        redis.refused("ERR invalid offset", "BF.LOADCHUNK", "copy", *chunk)
    for cursor, data in chunks[1:-1]:
        assert redis("BF.LOADCHUNK", "copy", cursor, bytes([data[0] ^ 1]) + data[1:]) == "OK"
    redis.refused("ERR", "BF.LOADCHUNK", "copy", *chunks[-1])
    assert server.names() == ["f", "g"]
    assert {redis("BF.LOADCHUNK", "copy", *chunk) for chunk in chunks} == {"OK"}
    assert all(server.check("copy", KEYS))


def test_a_filter_made_during_a_load_is_not_replaced(server, redis):
    *chunks, last = fill(redis, "f")
    assert {redis("BF.LOADCHUNK", "copy", *chunk) for chunk in chunks} == {"OK"}
    assert redis("BF.ADD", "copy", "mine") == 1
    redis.refused("ERR", "BF.LOADCHUNK", "copy", *last)
    assert redis("BF.MEXISTS", "copy", "mine", KEYS[0]) == [1, 0]


def test_unfinished_loads_are_bounded_and_do_not_outlive_the_server(server, redis):
    header = fill(redis, "f")[0]
    assert {redis("BF.LOADCHUNK", number, *header) for number in range(16)} == {"OK"}
    redis.refused("ERR 16 other filters", "BF.LOADCHUNK", "one more", *header)
    assert len(server.files("*")) > 16
    server.crash_and_restart()
    assert server.names() == ["f"]
    wait_until(lambda: len(server.files("*")) < 16, "the uploads to go")


@pytest.mark.parametrize("family", ["BF", "CF"])
def test_a_redisbloom_dump_is_named_as_such(server, redis, family):
    # Its first chunk has the cursor 1.
    assert "RedisBloom dump" in redis.refused("ERR", f"{family}.LOADCHUNK", "f", 1, bytes(73))
    assert server.names() == []


def test_a_loaded_filter_does_not_inherit_an_expiry(redis):
    fill(redis, "f")
    assert redis("EXPIRE", "f", 500) == 1
    assert {redis("BF.LOADCHUNK", "copy", *chunk) for chunk in redis.dump("f")} == {"OK"}
    assert redis("TTL", "copy") == -1


def test_a_dump_of_the_other_family_is_refused(redis):
    redis.refused("WRONGTYPE", "BF.LOADCHUNK", "copy", *fill(redis, "f", "CF")[0])
