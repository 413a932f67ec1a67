"""HTTP/1.1 on one socket. http.client takes longer to parse a reply than the server to make it."""

import socket
import ssl
from collections.abc import Iterable, Iterator

PIECE_BYTES = 1 << 20
_LINE_BYTES = 1 << 16
_MOST_HEADERS = 100


class Connection:
    """Every failure, a malformed or cut-off reply included, is an OSError."""

    def __init__(self, stream: socket.socket) -> None:
        self._socket = stream
        self._input = stream.makefile("rb")
        self._length: int | None = None
        self._is_chunked = False
        self.stays_open = True

    def close(self) -> None:
        self._input.close()
        self._socket.close()

    __del__ = close

    def exchange(self, request: Iterable[bytes]) -> int:
        """Returns the reply's status. Its body must be read next."""
        try:
            for piece in request:
                self._socket.sendall(piece)
        except (ConnectionError, ssl.SSLEOFError):
            # A server that refuses a large request says why, and closes before it has read it all.
            self.stays_open = False
        line = self._read_line()
        if not line.startswith(b"HTTP/1."):
            raise ConnectionError("the reply is not HTTP")
        self.stays_open &= line.startswith(b"HTTP/1.1")
        status = _number(line[9:12], 10)
        self._length = 0 if status == 204 else None
        self._is_chunked = False
        self._read_headers()
        return status

    def read_body(self) -> Iterator[bytes]:
        if self._is_chunked:
            while size := _number(self._read_line().partition(b";")[0], 16):
                yield from self._read_exactly(size)
                self._read_line()
            self._read_headers()
        elif self._length is not None:
            yield from self._read_exactly(self._length)
        else:
            self.stays_open = False
            while piece := self._input.read(PIECE_BYTES):
                yield piece

    def _read_headers(self) -> None:
        for _ in range(_MOST_HEADERS):
            name, colon, value = self._read_line().lower().partition(b":")
            if not colon:
                return
            if name == b"content-length":
                self._length = _number(value, 10)
            elif name == b"transfer-encoding":
                self._is_chunked = b"chunked" in value
            elif name == b"connection" and b"close" in value:
                self.stays_open = False
        raise ConnectionError("the reply has too many headers")

    def _read_line(self) -> bytes:
        line = self._input.readline(_LINE_BYTES)
        if not line.endswith(b"\n"):
            raise ConnectionError("the connection was closed before the end of the reply")
        return line

    def _read_exactly(self, size: int) -> Iterator[bytes]:
        while size:
            piece = self._input.read(min(size, PIECE_BYTES))
            if not piece:
                raise ConnectionError("the connection was closed before the end of the reply")
            size -= len(piece)
            yield piece


def _number(text: bytes, base: int) -> int:
    try:
        if (number := int(text, base)) >= 0:
            return number
    except ValueError:
        pass
    raise ConnectionError("the reply is not HTTP")
