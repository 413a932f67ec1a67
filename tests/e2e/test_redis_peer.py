"""Sends the same random commands to bloomgate and to RedisBloom, and compares the replies.

    pytest-3 test_redis_peer.py --redis-peer HOST:PORT [--redis-sequences N]

On the peer it touches only keys under a random prefix, and deletes them.
"""

import random
import re
import secrets

import pytest

from resp_client import Error

COMMANDS_PER_SEQUENCE = 50
# So few that neither side has a false positive.
ITEMS = ["a", "b", "c", "d", "e", "", "ITEMS", "a b", b"\x00\xff\r\n"]
BAD_NUMBERS = ["", "x", "-1", "0", "1.5", "1e2", " 7", "+7", "007", "-0", "99999999999999999999"]
BAD_RATES = ["", "x", "0", "1", "-0.1", "2", "nan", "inf", "1e-9x", " 1e-9", "+1e-9", "1e-999"]
PATTERNS = ["*", "?", "[bc]*", "[^b]*", "[!b]*", "[a-c]1", "[c-a]?", "b\\1", "*1", "**2", "[b", "",
            "b[", "[]1", "[\\b]1", "*\x00"]


class Commands:
    """Mostly valid commands on a few names, now and then with a word wrong, missing or extra."""

    def __init__(self, seed, prefix):
        self.random = random.Random(seed)
        self.prefix = prefix
        self.names = [prefix + name for name in ["b1", "b2", "c1", "c2"]]

    def pick(self, *usual, rarely=()):
        return self.random.choice(rarely if rarely and self.random.random() < 0.12 else usual)

    def number(self, *usual, too_large=()):
        return self.pick(*usual, rarely=[*BAD_NUMBERS, *too_large])

    def some(self, *options):
        chosen = self.random.sample(options, self.random.randint(0, len(options)))
        return [word for option in chosen for word in option] + self.pick([], rarely=[[], ["WHAT"]])

    def items(self):
        return self.random.choices(ITEMS, k=self.random.randint(1, 4))

    def bloom(self):
        name = self.pick(*self.names[:2], rarely=self.names)
        rate = self.pick("1e-9", "0.000000001", rarely=BAD_RATES)
        sizing = ["ERROR", rate, "CAPACITY", self.number(3, 100, too_large=[10**14])]
        growth = [["NONSCALING"], ["expansion", self.number(1, 2, 4, too_large=[32769])]]
        return self.pick(
            ["BF.RESERVE", name, rate, sizing[3], *self.some(*growth)],
            ["BF.INSERT", name, *self.some(sizing, ["NOCREATE"], *growth), "ITEMS", *self.items()],
            ["BF.ADD", name, self.pick(*ITEMS)], ["bf.exists", name, self.pick(*ITEMS)],
            ["BF.MADD", name, *self.items()], ["BF.MEXISTS", name, *self.items()],
            ["BF.CARD", name], ["BF.INFO", name],
            ["BF.INFO", name, self.pick("capacity", "SIZE", "FILTERS", "ITEMS", "EXPANSION", "x")])

    def cuckoo(self):
        name = self.pick(*self.names[2:], rarely=self.names)
        # With few buckets, the peer counts some keys twice.
        capacity = self.number(20_000, 50_000, too_large=[3, 10**14])
        options = [["BUCKETSIZE", self.number(2, 8, too_large=[256])],
                   ["MAXITERATIONS", self.number(20, 500, too_large=[65536])],
                   ["EXPANSION", self.pick(1, 2, 4, rarely=["x", -1, 32769])]]
        return self.pick(
            ["CF.RESERVE", name, capacity, *self.some(*options)],
            [self.pick("CF.INSERT", "CF.INSERTNX"), name,
             *self.some(["CAPACITY", capacity], ["nocreate"]), "items", *self.items()],
            ["CF.MEXISTS", name, *self.items()], ["CF.INFO", name],
            *([f"CF.{verb}", name, self.pick(*ITEMS)]
              for verb in ["ADD", "ADDNX", "EXISTS", "DEL", "COUNT"]))

    def other(self):
        name, second = self.random.choices(self.names, k=2)
        return self.pick(
            [self.pick("DEL", "UNLINK", "EXISTS"), name, second], ["RENAME", name, second],
            [self.pick("TYPE", "TTL", "PERSIST"), name], ["TTL", name],
            ["EXPIRE", name, self.number(self.random.randrange(1, 10**5) * 1000),
             *self.pick([], self.some(["NX"], ["XX"], ["gt"], ["LT"]))],
            ["KEYS", self.prefix + self.pick(*PATTERNS)],
            self.pick(["PING"], ["PING", "a"], ["ECHO", self.pick(*ITEMS)], ["NOSUCH", "a"],
                      ["SELECT", self.pick(0, "x", -1, "00")], ["CLIENT", "GETNAME"],
                      ["CLIENT", "SETNAME", self.pick("me", "", "a b")], ["CLIENT", "NOSUCH"]),
            [self.pick("MULTI", "EXEC", "EXEC", "DISCARD")])

    def next(self):
        words = self.pick(self.bloom, self.cuckoo, self.other)()
        if words[0] in ("DEL", "UNLINK", "EXISTS", "RENAME", "KEYS"):
            # Any other word would name a key outside the prefix.
            return self.pick(words, rarely=[words[:-1], words + self.names[:1]])
        return self.pick(words, rarely=[words[:max(1, len(words) - 1)], words + ["1"]])


def is_error(reply, start=""):
    return isinstance(reply, Error) and reply.text.startswith(start)


def without_sizes(command, reply):
    """Sizes, layer counts and growth steps follow from the layout."""
    if is_error(reply) or reply == "QUEUED":
        return reply
    if len(command) == 3 and command[2] not in ("ITEMS", "EXPANSION"):
        return re.sub(r"\d+", "N", repr(reply))
    return re.sub(r"('(Capacity|Size|Number of (filters|buckets)|Bucket size|Max iterations)'.) "
                  r"\d+", r"\1 N", repr(reply))


def deliberate_difference(command, ours, theirs):
    """Names what docs/redis.md says of two unequal replies, or returns None."""
    verb = command[0].upper()
    if verb.endswith(".INFO") and without_sizes(command, ours) == without_sizes(command, theirs):
        return "sizes"
    if re.search("EXISTS|COUNT|CF.DEL", verb) and is_error(ours, "WRONGTYPE"):
        return "a filter of the other family is not taken for an absent key"
    if verb.endswith(".RESERVE") and is_error(ours, "ERR syntax error"):
        return "unknown options are errors"
    if verb == "CLIENT" and ours == "QUEUED" and is_error(theirs) or (
            verb == "EXEC" and len(command) > 1 and is_error(ours) and is_error(theirs)):
        return "a malformed CLIENT or EXEC does not end a transaction"
    if is_error(ours) and ours.text.replace(str(10**13), str(2**30)) == getattr(theirs, "text", ""):
        return "the largest capacity"
    if verb == "KEYS" and isinstance(ours, list) and sorted(ours) == sorted(theirs):
        return "the order of names"
    if verb == "TTL" and isinstance(ours, int) and ours > 0 and abs(ours - theirs) < 100:
        return "the passing of time"
    return None


class Comparison:
    def __init__(self, ours, theirs, names):
        self.sides = (ours, theirs)
        self.names = names
        self.queued = None
        self.history = []

    def send(self, command):
        self.history.append(command)
        ours, theirs = (side(*command) for side in self.sides)
        pairs = [(command, ours, theirs)]
        if command == ["MULTI"] and theirs == "OK":
            self.queued = []
        elif theirs == "QUEUED":
            self.queued.append(command)
        elif command == ["EXEC"] and isinstance(ours, list) and isinstance(theirs, list):
            assert len(ours) == len(theirs)
            pairs = zip(self.queued, ours, theirs)
        for command, ours, theirs in pairs:
            # By repr, since True == 1.
            if repr(ours) == repr(theirs):
                continue
            assert deliberate_difference(command, ours, theirs), (
                f"{command}\nbloomgate: {ours}\npeer: {theirs}\nafter {self.history}")
            if theirs == "OK" or command[0] in ("CLIENT", "EXEC"):
                # Their states have parted, so the two cannot be compared any further.
                return False
        return True

    def clean_up(self):
        for side in self.sides:
            side.pipeline([["DISCARD"], ["DEL", *self.names], ["CLIENT", "SETNAME", ""]])


@pytest.mark.parametrize("protocol", [2, 3])
def test_random_commands_get_the_peers_replies(peer, serve_redis, dial, request, protocol):
    ours = dial(serve_redis("--default-fpr", "1e-12"))
    for side in (ours, peer):
        assert not is_error(side("HELLO", protocol))
    prefix = f"bloomgate-test-{secrets.token_hex(8)}:"
    sent = 0
    for seed in range(request.config.getoption("--redis-sequences")):
        commands = Commands(f"{protocol}/{seed}", prefix)
        comparison = Comparison(ours, peer, commands.names)
        try:
            all(comparison.send(commands.next()) for _ in range(COMMANDS_PER_SEQUENCE))
        finally:
            comparison.clean_up()
        sent += len(comparison.history)
    print(f"{sent} commands compared")
