"""The operations on one filter."""

import os
from collections.abc import Iterable
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import BinaryIO, cast
from urllib.parse import quote

from ._errors import BloomgateError
from ._keys import Batch, Key, encode, encode_batches
from ._transport import Transport, header
from ._types import Changes, Info

_ANSWER_FIELDS = {"add": "added", "check": "present", "remove": "removed"}


def filter_path(name: str) -> str:
    return "/v1/filters/" + quote(name, safe="")


class Filter:
    """A name on a server, from Client.filter() or Client.create()."""

    def __init__(self, transport: Transport, name: str, auto_create: bool) -> None:
        self._transport = transport
        self._name = name
        self._path = filter_path(name)
        self._add_query = "" if auto_create else "?create=false"

    def __repr__(self) -> str:
        return f"<bloomgate.Filter {self._name!r}>"

    @property
    def name(self) -> str:
        return self._name

    def add(self, key: Key, *, idempotency_key: str | None = None) -> bool:
        """True if the key is certainly new. Of all callers that add it, at most one hears that."""
        return self._ask("add", [encode([key])], idempotency_key)[0]

    def add_many(self, keys: Iterable[Key], *, idempotency_key: str | None = None) -> list[bool]:
        """If this fails midway, the error's `answers` are those of the keys that were stored."""
        return self._ask("add", encode_batches(keys), idempotency_key)

    def check(self, key: Key) -> bool:
        """False if the key was certainly never added."""
        return self._ask("check", [encode([key])], None)[0]

    __contains__ = check

    def check_many(self, keys: Iterable[Key]) -> list[bool]:
        return self._ask("check", encode_batches(keys), None)

    def remove(self, key: Key, *, idempotency_key: str | None = None) -> bool:
        """For counting and cuckoo filters, and only for a key that was added."""
        return self._ask("remove", [encode([key])], idempotency_key)[0]

    def remove_many(self, keys: Iterable[Key], *, idempotency_key: str | None = None) -> list[bool]:
        return self._ask("remove", encode_batches(keys), idempotency_key)

    def normalize(self, key: str) -> str:
        """The spelling under which this filter stores the key."""
        reply = self._transport.call_json("POST", f"{self._path}/normalize", {"key": key})
        return cast(str, reply["normalized"])

    def info(self) -> Info:
        return cast(Info, self._transport.call_json("GET", self._path))

    def change(self, changes: Changes) -> Info:
        """After a change of `name`, this object follows the filter."""
        info: Info = self._transport.call_json(
            "PATCH", self._path, changes, repeatable="name" not in changes)
        self._name, self._path = info["name"], filter_path(info["name"])
        return info

    def clear(self) -> None:
        self._transport.call("POST", f"{self._path}/clear", repeatable=False)

    def delete(self) -> None:
        self._transport.call("DELETE", self._path, repeatable=False)

    def merge(self, source: str) -> None:
        """Adds the keys of the filter named `source`; one must have been made `like` the other."""
        self._transport.call_json("POST", f"{self._path}/merge", {"from": source}, repeatable=False)

    def export_to(self, path: str | os.PathLike[str]) -> None:
        """The file appears only once it is whole. It holds the filter's secret, so is private."""
        draft = NamedTemporaryFile(dir=Path(path).parent, suffix=".part", delete=False)
        try:
            with draft:
                self._transport.download(f"{self._path}/export", cast(BinaryIO, draft))
            os.replace(draft.name, path)
        finally:
            Path(draft.name).unlink(missing_ok=True)

    def import_from(self, path: str | os.PathLike[str], *, replace: bool = False) -> None:
        with open(path, "rb") as file:
            self._transport.upload(f"{self._path}/import{'?replace=true' if replace else ''}", file)

    def _ask(self, action: str, batches: list[Batch], idempotency_key: str | None) -> list[bool]:
        path = f"{self._path}/{action}{self._add_query if action == 'add' else ''}"
        if action != "check" and not idempotency_key:
            idempotency_key = os.urandom(16).hex()
        answers: list[bool] = []
        try:
            for number, batch in enumerate(batches):
                headers = batch.header
                if idempotency_key:
                    headers += header("Idempotency-Key", f"{idempotency_key}.{number}")
                reply = self._transport.call("POST", path, batch.body, headers)
                decoded = batch.decode(reply, _ANSWER_FIELDS[action])
                if decoded is None:
                    raise self._transport.strange(reply)
                answers += decoded
        except BloomgateError as error:
            error.answers = answers
            error.idempotency_key = idempotency_key
            raise
        return answers
