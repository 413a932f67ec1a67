"""Tokens, roles and prefixes in the Redis protocol."""

import signal

import pytest

from resp_client import Error, encode
from support import KIB, replace_file, wait_until

ADMIN = "admin-secret"
TOKENS = f"""{ADMIN}
reader-secret read
writer-secret write
crawl-secret admin crawl/
"""
ROLES = ["stranger", "reader", "writer", "admin"]
LEAST_ROLE = {
    "reader": ["PING", "ECHO a", "HELLO 2", "SELECT 0", "CLIENT ID", "COMMAND", "INFO",
               "CONFIG GET *", "MODULE LIST", "BF.EXISTS b a", "BF.MEXISTS b a", "BF.CARD b",
               "BF.INFO b", "CF.EXISTS c a", "CF.MEXISTS c a", "CF.COUNT c a", "CF.INFO c",
               "EXISTS b", "TYPE b", "TTL b", "KEYS *", "SCAN 0", "DBSIZE", "MULTI", "DISCARD"],
    "writer": ["BF.ADD new x", "BF.MADD b x", "BF.INSERT b CAPACITY 9 ITEMS y", "CF.ADD c x",
               "CF.ADDNX c y", "CF.INSERT c ITEMS z", "CF.INSERTNX c ITEMS w", "CF.DEL c a"],
    "admin": ["BF.RESERVE r 0.1 9", "CF.RESERVE s 9", "BF.INSERT t CAPACITY 9 ITEMS a",
              "BF.INSERT u NONSCALING ITEMS a", "BF.SCANDUMP b 0", "CF.SCANDUMP c 0",
              "BF.LOADCHUNK v 0 ", "CF.LOADCHUNK v 0 ", "EXPIRE b 99", "PERSIST b", "RENAME b d",
              "DEL d", "UNLINK c", "SAVE", "BGSAVE", "FLUSHDB", "FLUSHALL"],
}


@pytest.fixture
def token_file(home):
    (home / "tokens").write_text(TOKENS)
    return home / "tokens"


@pytest.fixture
def guarded(serve_redis, token_file):
    return serve_redis("--token-file", token_file, "--log-level", "debug", token=ADMIN)


@pytest.mark.parametrize("role", ROLES)
def test_a_role_may_do_just_what_is_listed_for_it(guarded, dial, role):
    dial(guarded, ADMIN).pipeline([["BF.ADD", "b", "a"], ["CF.ADD", "c", "a"]])
    redis = dial(guarded, None if role == "stranger" else f"{role}-secret")
    for needed, commands in LEAST_ROLE.items():
        before = guarded.filters()
        for words in (command.split(" ") for command in commands):
            if ROLES.index(role) >= ROLES.index(needed):
                assert not isinstance(redis(*words), Error), words
            else:
                redis.refused("NOAUTH" if role == "stranger" else "NOPERM", *words)
                assert guarded.filters() == before


def test_auth_and_hello_log_in_and_a_wrong_token_changes_nothing(guarded, dial):
    redis = dial(guarded)
    for words in [["AUTH", "wrong-secret"], ["AUTH", ADMIN, ""], ["AUTH", ADMIN[:-1]],
                  ["HELLO", 3, "AUTH", "default", "wrong-secret"]]:
        redis.refused("WRONGPASS", *words)
        redis.refused("NOAUTH", "PING")
    assert redis("HELLO", 3, "AUTH", "anyone", "reader-secret", "SETNAME", "me")[b"proto"] == 3
    redis.refused("WRONGPASS", "AUTH", "wrong-secret")
    redis.refused("NOPERM", "BF.ADD", "f", "a")
    assert redis.pipeline([["AUTH", "default", ADMIN], ["BF.ADD", "f", "a"]]) == ["OK", True]
    assert "-secret" not in guarded.log


def test_a_stranger_may_send_only_small_commands(guarded, dial):
    for data in [encode("AUTH", "x" * (17 * KIB)), b"AUTH " + b"x" * (17 * KIB) + b"\r\n"]:
        redis = dial(guarded)
        redis.offer(data)
        assert redis.read().text.startswith("ERR Protocol error") and redis.read_to_end() == b""
    assert dial(guarded).pipeline([["AUTH", ADMIN], ["BF.ADD", "f", "x" * (17 * KIB)]]) == ["OK", 1]


def test_a_prefix_confines_every_way_of_reaching_a_filter(guarded, dial):
    guarded.add("other", ["a"])
    redis = dial(guarded, "crawl-secret")
    assert redis("BF.ADD", "crawl/a", "a") == 1
    before = guarded.filters()
    for command in ["BF.ADD other b", "BF.MEXISTS other a", "BF.INSERT new ITEMS a", "TTL other",
                    "BF.INFO other", "BF.CARD missing", "CF.COUNT other a", "CF.RESERVE new 9",
                    "BF.SCANDUMP other 0", "BF.LOADCHUNK new 1 a", "TYPE other", "EXPIRE other 0",
                    "EXISTS crawl/a other", "DEL crawl/a other", "RENAME crawl/a other",
                    "RENAME other crawl/b", "FLUSHDB", "FLUSHALL", "SAVE", "BGSAVE"]:
        redis.refused("NOPERM", *command.split())
    assert redis("MULTI") == "OK"
    redis.refused("NOPERM", "DEL", "other")
    redis.refused("EXECABORT", "EXEC")
    assert guarded.filters() == before
    assert redis.pipeline([["KEYS", "*"], ["SCAN", 0], ["DBSIZE"]]) == [
        [b"crawl/a"], [b"0", [b"crawl/a"]], 1]
    assert b"db0:keys=1\r" in redis("INFO")


def test_a_scan_with_a_prefix_returns_full_pages_of_its_own_filters(guarded, dial):
    admin, confined = dial(guarded, ADMIN), dial(guarded, "crawl-secret")
    # Name order is the reverse of ID order, and every third filter is outside the prefix.
    names = [b"%s/%04d" % (b"crawl" if number % 3 else b"other", number)
             for number in reversed(range(1800))]
    admin.pipeline([["BF.ADD", name, "x"] for name in names])
    own_names = [name for name in names if name.startswith(b"crawl/")]
    assert (admin("DBSIZE"), confined("DBSIZE")) == (1800, 1200)
    cursor, first_page = confined("SCAN", 0)
    assert first_page == own_names[:1000]
    assert confined("SCAN", cursor) == [b"0", own_names[1000:]]
    assert confined("SCAN", 0, "COUNT", 2**63 - 1) == [b"0", own_names]
    # The cursor stays valid when the token is left with less than a page of filters.
    assert confined("DEL", *first_page[:300]) == 300
    assert confined("SCAN", cursor) == [b"0", own_names[1000:]]


@pytest.mark.concurrent
def test_a_changed_token_file_takes_effect_on_open_connections(guarded, dial, token_file):
    removed, demoted = dial(guarded, "reader-secret"), dial(guarded, ADMIN)
    assert demoted.pipeline([["MULTI"], ["BF.ADD", "f", "a"]]) == ["OK", "QUEUED"]
    replace_file(token_file, f"{ADMIN} read\n")
    guarded.process.send_signal(signal.SIGHUP)
    wait_until(lambda: removed("PING") == Error("NOAUTH Authentication required."), "the reload")
    assert demoted("EXEC")[0].text.startswith("NOPERM") and guarded.names() == []


def test_a_token_is_made_when_only_this_listener_is_beyond_loopback(serve, dial):
    server = serve("--redis-listen", "0.0.0.0:0")
    dial(server).refused("NOAUTH", "BF.ADD", "f", "a")
    server.request("GET", "/v1/filters").refused(401, "unauthenticated")
    token = (server.data_dir / "admin-token").read_text().strip()
    assert dial(server, token)("BF.ADD", "f", "a") == 1
