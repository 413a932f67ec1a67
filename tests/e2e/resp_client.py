"""The Redis protocol on raw sockets, with replies that keep their types apart."""

from dataclasses import dataclass

from client import Connection

REDIS_LISTEN = ("--redis-listen", "127.0.0.1:0")


@dataclass(frozen=True)
class Error:
    text: str


def encode(*words):
    words = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in words)


def redis_address(server):
    port, path = server.wait_for_log(
        r"Redis protocol on (?:rediss?://\S+:(\d+)|unix:(\S+))\s").groups()
    return path or ("127.0.0.1", int(port))


class RespConnection(Connection):
    """A status is a str, a bulk string bytes, a map a dict, and an error an Error."""

    def read(self):
        line = self._input.readline()
        if not line.endswith(b"\r\n"):
            raise ConnectionError(f"closed instead of a reply, after {line!r}")
        kind, text = chr(line[0]), line[1:-2].decode(errors="replace")
        if kind in "$*" and text == "-1" or kind == "_":
            return None
        if kind in "$=":
            return self._read_exactly(int(text) + 2)[:-2]
        if kind in "*~":
            return [self.read() for _ in range(int(text))]
        if kind == "%":
            return {self.read(): self.read() for _ in range(int(text))}
        return {"+": str, "-": Error, ":": int, "#": {"t": True, "f": False}.get}[kind](text)

    def read_verbatim(self):
        line = self._read_line().encode() + b"\r\n"
        count = max(0, int(line[1:])) if line[0] in b"$*%" else 0
        if line.startswith(b"$") and line != b"$-1\r\n":
            return line + self._read_exactly(count + 2)
        count *= 2 if line.startswith(b"%") else 1
        return line + b"".join(self.read_verbatim() for _ in range(count))

    def read_bytes(self, length):
        return self._read_exactly(length)

    def __call__(self, *words):
        self.offer(encode(*words))
        return self.read()

    def pipeline(self, commands):
        self.send(b"".join(encode(*words) for words in commands))
        return [self.read() for _ in commands]

    def refused(self, start, *words):
        reply = self(*words)
        assert isinstance(reply, Error) and reply.text.startswith(start), (words[:4], reply)
        return reply.text

    def dump(self, name, family="BF"):
        """The (cursor, bytes) pairs, without the one that marks the end."""
        chunks = [self(f"{family}.SCANDUMP", name, 0)]
        while chunks[-1][0] != 0:
            chunks.append(self(f"{family}.SCANDUMP", name, chunks[-1][0]))
        return chunks[:-1]
