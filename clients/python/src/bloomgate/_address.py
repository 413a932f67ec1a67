"""Where a server is, and how to open a socket to it."""

import socket
import ssl
from urllib.parse import urlsplit


class Address:
    def __init__(self, url: str, tls: ssl.SSLContext | None) -> None:
        self.url = url
        self.host_header = "localhost"
        self.path_prefix = ""
        self._target: str | tuple[str, int]
        if url.startswith("unix:"):
            self._target = url.removeprefix("unix:").removeprefix("//")
        else:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            if (parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc
                    or parts.query):
                raise ValueError(
                    "the URL must be http://HOST:PORT, https://HOST:PORT or unix:PATH")
            if parts.scheme == "https":
                tls = tls or ssl.create_default_context()
            self._target = (parts.hostname, parts.port or (443 if tls else 80))
            self.host_header = parts.netloc
            self.path_prefix = parts.path.rstrip("/")
        if tls and not url.lower().startswith("https://"):
            raise ValueError("tls needs a URL that starts with https://")
        self._tls = tls

    def connect(self, timeout: float) -> socket.socket:
        target = self._target
        if isinstance(target, str):
            stream = socket.socket(socket.AF_UNIX)
        else:
            stream = socket.create_connection(target, timeout)
        try:
            if isinstance(target, str):
                stream.settimeout(timeout)
                stream.connect(target)
                return stream
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return self._tls.wrap_socket(stream, server_hostname=target[0]) if self._tls else stream
        except BaseException:
            stream.close()
            raise
