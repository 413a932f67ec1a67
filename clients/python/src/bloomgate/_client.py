"""The operations on a server."""

import os
import ssl
from collections.abc import Iterator
from typing import Any, cast
from urllib.parse import urlencode

from ._address import Address
from ._filter import Filter, filter_path
from ._transport import Transport
from ._types import Info, Settings


class Client:
    """Connects on first use and keeps its connections. Threads and forked processes may share it.

    `url` is http://HOST:PORT, https://HOST:PORT or unix:PATH; it and `token` default to
    $BLOOMGATE_URL and $BLOOMGATE_TOKEN. `timeout` bounds each wait on the network, and `retry_for`
    the time in which a failed request is sent again; both are seconds.
    """

    def __init__(self, url: str | None = None, *, token: str | None = None, timeout: float = 30,
                 retry_for: float = 10, tls: ssl.SSLContext | None = None) -> None:
        url = url or os.environ.get("BLOOMGATE_URL") or "http://127.0.0.1:7420"
        token = os.environ.get("BLOOMGATE_TOKEN") if token is None else token
        self._transport = Transport(Address(url, tls), token, timeout, retry_for)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the kept connections. A later call opens a new one."""
        self._transport.close()

    def filter(self, name: str, *, auto_create: bool = False) -> Filter:
        """Sends nothing. With `auto_create`, an add makes a missing filter with the defaults."""
        return Filter(self._transport, name, auto_create)

    def create(self, name: str, settings: Settings | None = None) -> Filter:
        """Also succeeds if the filter exists with just these settings."""
        self._transport.call_json("PUT", filter_path(name), settings or {})
        return self.filter(name)

    def filters(self) -> Iterator[Info]:
        """Sorted by name. A damaged filter has only `name` and `error`."""
        query = {"limit": "1000"}
        while True:
            page = self._transport.call_json("GET", f"/v1/filters?{urlencode(query)}")
            yield from page["filters"]
            if page["next"] is None:
                return
            query["after"] = page["next"]

    def alerts(self) -> list[dict[str, Any]]:
        return cast(list[dict[str, Any]], self._transport.call_json("GET", "/v1/alerts")["alerts"])

    def snapshot(self) -> int:
        """Returns the number of filters written, once they are on disk."""
        return cast(int, self._transport.call_json("POST", "/v1/snapshot")["filters_written"])
