"""Keys into request bodies, and replies into answers."""

import json
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

Key = str | bytes | int

# Larger batches are no quicker, and hold up the server's other clients.
BATCH_KEYS = 4096
_BATCH_BYTES = 4 << 20
_DIGITS_TO_BYTES = bytes.maketrans(b"01", b"\0\1")


class Batch(NamedTuple):
    size: int
    body: bytes
    is_lines: bool

    @property
    def header(self) -> str:
        # Without keys=lines, the server rejects lines that have the form of a JSON request.
        content_type = "text/plain; keys=lines" if self.is_lines else "application/json"
        return f"Content-Type: {content_type}\r\n"

    def decode(self, reply: bytes, field: str) -> list[bool] | None:
        """None unless the reply is one answer for each key."""
        answers: Any
        if self.is_lines:
            digits = reply[::2]
            if reply[1::2] != b"\n" * self.size or digits.translate(None, b"01"):
                return None
            answers = memoryview(digits.translate(_DIGITS_TO_BYTES)).cast("?").tolist()
        else:
            try:
                answers = json.loads(reply)[field]
                if set(map(type, answers)) != {bool}:
                    return None
            except (ValueError, KeyError, TypeError):
                return None
        return answers if len(answers) == self.size else None


def encode_batches(keys: Iterable[Key]) -> list[Batch]:
    """All at once, so that a key of the wrong type is found before any is stored."""
    if isinstance(keys, (str, bytes)):
        raise TypeError("expected many keys, not one; put it in a list")
    batches: list[Batch] = []
    rest = iter(keys)
    while group := list(islice(rest, BATCH_KEYS)):
        batches += _encode_within_limit(group)
    return batches


def _encode_within_limit(keys: Sequence[Key]) -> Iterator[Batch]:
    batch = encode(keys)
    if len(batch.body) <= _BATCH_BYTES or len(keys) == 1:
        yield batch
    else:
        yield from _encode_within_limit(keys[:len(keys) // 2])
        yield from _encode_within_limit(keys[len(keys) // 2:])


def encode(keys: Sequence[Any]) -> Batch:
    """As lines, which is quickest, unless that would change a key."""
    try:
        text = "\n".join(keys)
    except TypeError:
        if set(map(type, keys)) == {int}:
            return encode(list(map(str, keys)))
        encoded = b'","'.join([b64encode(_to_bytes(key)) for key in keys])
        return Batch(len(keys), b'{"encoding":"base64","keys":["%s"]}' % encoded, False)
    if (text.count("\n") == len(keys) - 1 and all(keys) and "\r" not in text
            and "\0" not in text and not text.startswith("\ufeff")):
        return Batch(len(keys), text.encode(), True)
    return Batch(len(keys), json.dumps({"keys": keys}, ensure_ascii=False).encode(), False)


def _to_bytes(key: object) -> bytes:
    if isinstance(key, bytes):
        return key
    if isinstance(key, str):
        return key.encode()
    if isinstance(key, int) and not isinstance(key, bool):
        return b"%d" % key
    raise TypeError(f"a key is str, bytes or int, not {type(key).__name__}")
