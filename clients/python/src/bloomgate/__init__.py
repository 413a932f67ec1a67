"""Client for the bloomgate Bloom filter service."""

from ._client import Client
from ._errors import BloomgateError, Conflict, Denied, NoRoom, NotFound, Refused, Unavailable
from ._filter import Filter
from ._keys import Key
from ._types import Changes, Info, Settings

__all__ = [
    "BloomgateError", "Changes", "Client", "Conflict", "Denied", "Filter", "Info", "Key", "NoRoom",
    "NotFound", "Refused", "Settings", "Unavailable",
]
