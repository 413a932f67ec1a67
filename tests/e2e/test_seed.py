"""Declared filters that start from an export, or must not start empty."""

import pytest

from support import EXACT, every_kind, folder_contents, make_keys

KEYS = make_keys(100)


@pytest.fixture
def declare(home):
    """Writes the declaration of the filter f beside the seed, and returns the flag for it."""
    def write(text):
        (home / "etc/server.toml").write_text(f"[filters.f]\n{text}")
        return f"--config={home}/etc/server.toml"

    (home / "etc").mkdir()
    return write


@pytest.fixture
def make_seed(serve, home, declare):
    def make(**settings):
        source = serve(data_dir=home / "source")
        source.create("original", capacity=1000, fpr=1e-9, **settings)
        source.add("original", KEYS)
        (home / "etc/f.bgf").write_bytes(source.export("original"))
        return home / "etc/f.bgf"
    return make


def assert_refused(server, *words):
    for flags in ["--check-config"], []:
        result = server.run_to_exit(*flags)
        assert result.returncode == 2, result.stderr
        assert all(word in result.stderr for word in words), result.stderr


@every_kind
def test_a_seed_is_imported_once_and_never_replaces_stored_keys(
        make_server, declare, make_seed, settings):
    seed = make_seed(**settings)
    server = make_server(declare('seed = "f.bgf"\nmust_exist = true\nwhen_full = "reject"'))
    assert server.run_to_exit("--check-config").returncode == 0
    assert not server.data_dir.exists()
    server.start()
    assert server.info("f")["when_full"] == "reject"
    assert server.add("f", [*KEYS, "later"]) == [False] * 100 + [True]
    server.crash_and_restart()
    seed.unlink()
    server.crash_and_restart()
    assert server.check("f", [*KEYS, "later", "never"]) == [True] * 101 + [False]


def test_a_seed_that_cannot_be_used_stops_the_start(make_server, declare, make_seed):
    seed = make_seed()
    assert_refused(make_server(declare('seed = "f.bgf"\nfpr = 0.1')), "fpr")
    flag = declare('seed = "f.bgf"')
    assert_refused(make_server(flag, "--max-memory=4KiB"), "f.bgf", "--max-memory")
    server = make_server(flag)
    damaged = bytearray(seed.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    seed.write_bytes(damaged)
    assert_refused(server, "seed", "f.bgf")
    seed.unlink()
    assert_refused(server, "seed", "f.bgf")
    assert not any(folder_contents(server.data_dir).values())


def test_a_filter_may_be_like_a_seeded_one(serve, declare, make_seed):
    make_seed()
    server = serve(declare('seed = "f.bgf"\n[filters.a]\nlike = "f"'))
    server.merge("a", "f")
    assert all(server.check("a", KEYS))


def test_a_filter_that_must_exist_is_never_created_empty(serve_redis, make_server, declare, dial):
    assert_refused(make_server(declare("must_exist = true")), '"f"', "must_exist")
    server = serve_redis(declare(f"fpr = {EXACT}"))
    server.add("f", ["a"])
    declare("must_exist = true")
    server.crash_and_restart()
    assert server.add("f", ["a", "b"]) == [False, True]

    server.delete("f")
    server.try_add("f", ["a"]).refused(404, "not_found")
    redis = dial(server)
    for command in ["BF.ADD", "f"], ["CF.ADD", "f"], ["BF.INSERT", "f", "ITEMS"]:
        redis.refused("ERR not found", *command, "a")
    assert redis("BF.ADD", "other", "a") == 1
    assert server.names() == ["other"]
    server.create("f")


@pytest.mark.parametrize("text, word", [
    ('seed = "f.bgf"\nlike = "g"', "like"), ('must_exist = true\nttl = "1h"', "ttl"),
    ('seed = ""', "seed"), ('must_exist = "perhaps"', "must_exist")])
def test_keys_that_make_no_sense_are_named(make_server, declare, text, word):
    assert_refused(make_server(declare(text)), word, "line")
