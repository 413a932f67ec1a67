"""The shapes of replies and the texts of errors. Those in AS_REDISBLOOM were observed on Redis 8.8
with RedisBloom, and --redis-peer checks them there again."""

import random
import re
import secrets

import pytest

from resp_client import Error

WRONGTYPE = "-WRONGTYPE Operation against a key holding the wrong kind of value"
FULL = "-ERR non scaling filter is full"
NOT_AN_INTEGER = "-ERR value is not an integer or out of range"

# An inline command, its reply with spaces for line ends, and its reply in RESP3 if that differs.
# Each @ stands for a prefix of names.
AS_REDISBLOOM = {
    "missing": [
        ("BF.EXISTS @x a", ":0", "#f"), ("BF.MEXISTS @x a b", "*2 :0 :0", "*2 #f #f"),
        ("CF.EXISTS @x a", ":0", "#f"), ("CF.MEXISTS @x a b", "*2 :0 :0", "*2 #f #f"),
        ("BF.CARD @x", ":0"), ("CF.COUNT @x a", ":0"), ("CF.DEL @x a", "-Not found"),
        *((command, "-ERR not found") for command in [
            "BF.INFO @x", "CF.INFO @x", "BF.SCANDUMP @x 0", "CF.SCANDUMP @x 0",
            "BF.INSERT @x NOCREATE ITEMS a", "CF.INSERTNX @x NOCREATE ITEMS a"]),
        ("TYPE @x", "+none"), ("TTL @x", ":-2"), ("EXPIRE @x 9", ":0"), ("PERSIST @x", ":0"),
        ("RENAME @x @y", "-ERR no such key"), ("DEL @x", ":0"), ("EXISTS @x", ":0")],
    "bloom": [
        ("BF.RESERVE @x +1e-9 50 EXPANSION 4", "+OK"), ("BF.RESERVE @x 0.1 5", "-ERR item exists"),
        ("BF.ADD @x a", ":1", "#t"), ("bf.add @x a", ":0", "#f"), ("BF.EXISTS @x a", ":1", "#t"),
        ("BF.MADD @x a b b", "*3 :0 :1 :0", "*3 #f #t #f"),
        ("BF.INSERT @x CAPACITY 7 ITEMS ITEMS a", "*2 :1 :0", "*2 #t #f"),
        ("BF.MEXISTS @x b z", "*2 :1 :0", "*2 #t #f"), ("BF.CARD @x", ":3"),
        ("BF.INFO @x CAPACITY", "*1 :50", "%1 +Capacity :50"),
        ("BF.INFO @x expansion", "*1 :4", "%1 +Expansion rate :4"),
        ("BF.INFO @x what", "-Invalid information value"), ("TYPE @x", "+MBbloom--"),
        ("BF.SCANDUMP @x first", "-Second argument must be numeric"),
        ("CF.ADD @x a", WRONGTYPE), ("CF.INFO @x", WRONGTYPE), ("CF.RESERVE @x 9", WRONGTYPE),
        ("BF.ADD @y a", ":1", "#t"), ("BF.INFO @y CAPACITY", "*1 :100", "%1 +Capacity :100")],
    "full": [
        ("BF.INSERT @x CAPACITY 2 ERROR 1e-9 NONSCALING ITEMS a b a c a d",
         f"*4 :1 :1 :0 {FULL}", f"*4 #t #t #f {FULL}"),
        ("BF.ADD @x c", FULL), ("BF.ADD @x a", ":0", "#f"),
        ("BF.MEXISTS @x b c d", "*3 :1 :0 :0", "*3 #t #f #f"),
        ("BF.INFO @x EXPANSION", "*1 $-1", "%1 +Expansion rate _")],
    "cuckoo": [
        ("CF.RESERVE @x 1000 BUCKETSIZE 4 MAXITERATIONS 9 EXPANSION 2", "+OK"),
        ("CF.ADD @x a", ":1", "#t"), ("CF.ADD @x a", ":1", "#t"), ("CF.ADDNX @x a", ":0", "#f"),
        ("CF.INSERT @x ITEMS a b", "*2 :1 :1", "*2 #t #t"),
        ("CF.INSERTNX @x ITEMS b c c", "*3 :0 :1 :0"), ("CF.COUNT @x a", ":3"),
        ("CF.DEL @x b", ":1", "#t"), ("CF.DEL @x b", ":0", "#f"),
        ("CF.MEXISTS @x a b", "*2 :1 :0", "*2 #t #f"), ("TYPE @x", "+MBbloomCF"),
        ("CF.SCANDUMP @x -1", "-Invalid position"), ("CF.LOADCHUNK @y z z", "-Invalid position"),
        ("BF.ADD @x a", WRONGTYPE), ("BF.CARD @x", WRONGTYPE)],
    "options": [
        ("BF.RESERVE @x z 9", "-ERR bad error rate"),
        ("BF.RESERVE @x 1 9", "-ERR error rate must be in the range (0.000000, 1.000000)"),
        ("BF.RESERVE @x 0.1 1e3", "-ERR bad capacity"),
        ("BF.RESERVE @x 0.1 007", "-ERR bad capacity"),
        ("BF.RESERVE @x 0.1 9 EXPANSION", "-ERR no expansion"),
        ("BF.RESERVE @x 0.1 9 EXPANSION -0", "-ERR bad expansion"),
        ("BF.RESERVE @x 0.1 9 EXPANSION -1", "-ERR expansion must be in the range [0, 32768]"),
        ("BF.RESERVE @x 0.1 9 EXPANSION -1 NONSCALING", "-Nonscaling filters cannot expand"),
        ("BF.INSERT @x ERROR 2 ITEMS a", "-Bad error rate"),
        ("BF.INSERT @x CAPACITY 0 ITEMS a", "-Bad capacity"),
        ("BF.INSERT @x WHAT ITEMS a", "-Unknown argument received"),
        ("BF.INSERT @x NOCREATE ITEMS", "-ERR wrong number of arguments for 'bf.insert' command"),
        ("CF.RESERVE @x z", "-Bad capacity"),
        ("CF.RESERVE @x 9 BUCKETSIZE z MAXITERATIONS z", "-Couldn't parse MAXITERATIONS"),
        ("CF.RESERVE @x 9 BUCKETSIZE 256", "-BUCKETSIZE: value must be in the range [1, 255]"),
        ("EXISTS @x", ":0")],
    "keys": [
        ("BF.ADD @x a", ":1", "#t"), ("CF.ADD @y a", ":1", "#t"), ("EXISTS @x @x @z", ":2"),
        ("TTL @x", ":-1"), ("EXPIRE @x 900 XX", ":0"), ("EXPIRE @x 900 NX", ":1"),
        ("EXPIRE @x 99 GT", ":0"), ("EXPIRE @x 99 LT", ":1"), ("EXPIRE @x 1.5", NOT_AN_INTEGER),
        ("RENAME @x @x", "+OK"), ("RENAME @x @y", "+OK"), ("TYPE @y", "+MBbloom--"),
        ("PERSIST @y", ":1"), ("PERSIST @y", ":0"), ("EXPIRE @y -1", ":1"), ("UNLINK @x @y", ":0")],
    "connection": [
        ("PING", "+PONG"), ("PING a", "$1 a"), ('ECHO "a\\x41\\tb"', "$4 aA\tb"),
        ("ECHO 'it\\'s'", "$4 it's"), ("SELECT 0", "+OK"), ("SELECT 00", NOT_AN_INTEGER),
        ("SELECT -1", "-ERR DB index is out of range"), ("CLIENT GETNAME", "$-1", "_"),
        ("CLIENT SETNAME me", "+OK"), ("CLIENT GETNAME", "$2 me"),
        ("CLIENT SETINFO lib-name it", "+OK"),
        ("CLIENT WHAT", "-ERR unknown subcommand 'WHAT'. Try CLIENT HELP."),
        ("HELLO 4", "-NOPROTO unsupported protocol version"),
        ("WHAT a", "-ERR unknown command 'WHAT', with args beginning with: 'a' "),
        ("BF.ADD @x", "-ERR wrong number of arguments for 'bf.add' command")],
    "transaction": [
        ("EXEC", "-ERR EXEC without MULTI"), ("DISCARD", "-ERR DISCARD without MULTI"),
        ("MULTI", "+OK"), ("EXEC", "*0"),
        ("MULTI", "+OK"), ("BF.ADD @x a", "+QUEUED"), ("DISCARD", "+OK"),
        ("MULTI", "+OK"), ("BF.ADD @x a", "+QUEUED"),
        ("ECHO", "-ERR wrong number of arguments for 'echo' command"),
        ("EXEC", "-EXECABORT Transaction discarded because of previous errors."),
        ("MULTI", "+OK"), ("BF.ADD @x a", "+QUEUED"),
        ("MULTI", "-ERR MULTI calls can not be nested"), ("CF.ADD @x a", "+QUEUED"),
        ("BF.CARD @x", "+QUEUED"), ("EXEC", f"*3 :1 {WRONGTYPE} :1", f"*3 #t {WRONGTYPE} :1")],
}


@pytest.fixture
def server(serve_redis):
    return serve_redis()


@pytest.fixture
def redis(server, dial):
    return dial(server)


def play(connection, protocol, script):
    prefix = f"bloomgate-test-{secrets.token_hex(8)}:"
    connection("HELLO", protocol)
    try:
        for command, *replies in script:
            connection.send(command.replace("@", prefix).encode() + b"\r\n")
            reply = connection.read_verbatim()[:-2].decode().replace("\r\n", " ")
            assert reply == replies[-1 if protocol == 3 else 0], command
    finally:
        connection.pipeline([["DISCARD"], ["DEL", prefix + "x", prefix + "y"]])


@pytest.mark.parametrize("protocol", [2, 3])
@pytest.mark.parametrize("side", ["redis", "peer"])
def test_replies_are_those_of_redisbloom(request, side, protocol):
    for script in AS_REDISBLOOM.values():
        play(request.getfixturevalue(side), protocol, script)


def test_the_deliberate_differences(redis):
    play(redis, 2, [
        ("BF.RESERVE @x 0.1 9 WHAT", "-ERR syntax error"),
        ("CF.RESERVE @x 9 WHAT 1", "-ERR syntax error"),
        ("BF.RESERVE @x 1e-16 9", "-ERR error rate must be at least 1e-15"),
        ("BF.RESERVE @x 0.1 0", "-ERR capacity must be in the range [1, 10000000000000]"),
        ("BF.ADD @x a", ":1"), ("CF.ADD @y a", ":1"), ("SELECT 1", "-ERR DB index is out of range"),
        *((command, WRONGTYPE) for command in [
            "BF.EXISTS @y a", "BF.MEXISTS @y a", "CF.EXISTS @x a", "CF.MEXISTS @x a",
            "CF.COUNT @x a", "CF.DEL @x a"])])


def test_info_has_just_redisblooms_fields_in_its_order(server, redis):
    redis.pipeline([["BF.MADD", "b", "x", "y"], ["CF.INSERT", "c", "ITEMS", "x", "x", "y"],
                    ["CF.DEL", "c", "y"]])
    assert redis("BF.INFO", "b") == [
        "Capacity", 100, "Size", server.info("b")["memory_bytes"], "Number of filters", 1,
        "Number of items inserted", 2, "Expansion rate", 2]
    assert redis("HELLO", 3)[b"proto"] == 3
    info = redis("CF.INFO", "c")
    assert list(info) == [
        "Size", "Number of buckets", "Number of filters", "Number of items inserted",
        "Number of items deleted", "Bucket size", "Expansion rate", "Max iterations"]
    assert (info["Number of items inserted"], info["Number of items deleted"]) == (2, 1)


def test_the_server_describes_itself(redis):
    assert b"loading:0\r\n" in redis("INFO") and b"db0" not in redis("INFO")
    redis("BF.ADD", "f", "a")
    assert redis("INFO", "KeySpace") == b"# Keyspace\r\ndb0:keys=1\r\n"
    assert redis("CONFIG", "GET", "appendf*", "what") == [b"appendfsync", b"everysec"]
    redis.refused("ERR unknown subcommand", "CONFIG", "SET", "save", "")
    assert len(redis("COMMAND")) == redis("COMMAND", "COUNT") == len(redis("COMMAND", "LIST")) > 40
    add, unknown = redis("COMMAND", "INFO", "BF.ADD", "what")
    assert (add[:6], unknown) == ([b"bf.add", 3, ["write"], 1, 1, 1], None)
    assert redis("MODULE", "LIST")[0][:2] == [b"name", b"bf"]
    assert redis("CLIENT", "INFO").startswith(b"id=%d " % redis("CLIENT", "ID"))
    assert redis(b"a\r\n+b") == Error("ERR unknown command 'a  +b'")


def test_patterns_pick_names(redis):
    names = ["a", "a\0b", "ab", "b", "c*", "!", "[", "a" * 500]
    redis.pipeline([["BF.ADD", name, "x"] for name in names])
    for pattern, expected in [
            ("*", names), ("a", ["a"]), ("a?b", ["a\0b"]), ("*b", ["a\0b", "ab", "b"]),
            ("[c-a]", ["a", "b"]), ("[^a-z]", ["!", "["]), ("[!a]", ["!", "a"]), ("?\\*", ["c*"]),
            ("[ab", ["a", "b"]), ("", []), ("a\0*", ["a\0b"]), ("*a" * 40 + "c", [])]:
        assert sorted(redis("KEYS", pattern)) == sorted(map(str.encode, expected)), pattern


def test_patterns_agree_with_regular_expressions_up_to_the_longest_name(redis):
    generator = random.Random(1)
    lengths = [1, 2, 3, 62, 63, 64, 65, 127, 128, 129, 300, 511, 512]
    names = {"".join(generator.choices("abc", [8, 1, 1], k=length)) for length in lengths * 2}
    redis.pipeline([["BF.ADD", name, "x"] for name in names])
    for name in sorted(names) * 4:
        # Pairs of a glob and its regular expression, which match the name unless one is changed.
        parts = [generator.choice([(c, c), ("?", "."), (f"[{c}-a]", f"[a-{c}]"), ("[^d]", ".")])
                 for c in name]
        for _ in range(generator.randrange(4)):
            start = generator.randrange(len(parts) + 1)
            parts[start:start + generator.choice([0, 1, 5])] = [
                generator.choice([("*", ".*"), ("**", ".*"), ("b", "b")])]
        glob, expression = map("".join, zip(*parts, strict=True))
        expected = sorted(other.encode() for other in names if re.fullmatch(expression, other))
        assert sorted(redis("KEYS", glob)) == expected, glob


def test_large_patterns_are_answered(redis):
    names = [b"%0512d" % number for number in range(300)]
    redis.pipeline([["BF.ADD", name, "x"] for name in names])
    # Reading the set again for each byte of each name would outlast the client's timeout.
    large_set = b"*[" + b"b" * 1_000_000 + b"7]"
    assert redis("KEYS", large_set) == names[7::10]
    assert redis("SCAN", 0, "MATCH", large_set) == [b"0", names[7::10]]
    for pattern, expected in [(b"*" * 100_000 + b"299", names[-1:]), (b"*0" * 512, names[:1]),
                              (b"?" * 512, names), (b"?" * 513, []), (b"*?" * 50_000, [])]:
        assert redis("KEYS", pattern) == expected
    assert redis("CONFIG", "GET", *["s?ve"] * 256) == [b"save", b""]
    redis.refused("ERR CONFIG GET takes at most 256 patterns", "CONFIG", "GET", *["s?ve"] * 257)


def test_a_scan_meets_each_lasting_filter_once(redis):
    names = [b"f%d" % number for number in range(1200)]
    redis.pipeline([["CF.ADD", "c", "x"], *(["BF.ADD", name, "x"] for name in names)])
    cursor, first = redis("SCAN", 0, "MATCH", "f*")
    assert cursor != b"0" and redis("DEL", *first[:50]) == 50
    cursor, second = redis("SCAN", cursor)
    assert cursor == b"0" and sorted(first + second) == sorted(names)
    assert redis("SCAN", 0, "TYPE", "mbbloomcf", "COUNT", 5000) == [b"0", [b"c"]]
    assert redis.pipeline([["DBSIZE"], ["FLUSHDB", "ASYNC"], ["DBSIZE"]]) == [1151, "OK", 0]
