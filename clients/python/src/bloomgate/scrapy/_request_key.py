"""The key that stands for a request."""

import re
from hashlib import sha256

_LONGEST_KEY_BYTES = 1 << 16
_UP_TO_HOST = re.compile(r"([^:/?#]+://)([^/?#]*@)?")


def request_key(url: str, method: str = "GET", body: bytes = b"") -> str:
    """For a plain GET, the URL.

    Otherwise a digest of method and body goes in as the URL's user name: the one place that the
    server's normalisation keeps under all options, while it still treats the rest as usual.
    """
    key = url
    if method != "GET" or body:
        digest = sha256(method.encode() + b" " + body).hexdigest()
        if start := _UP_TO_HOST.match(url):
            key = f"{start[1]}{digest}{start[2] or '@'}{url[start.end():]}"
        else:
            key = f"{digest} {url}"
    encoded = key.encode()
    return key if len(encoded) <= _LONGEST_KEY_BYTES else sha256(encoded).hexdigest()
