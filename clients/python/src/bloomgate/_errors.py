"""What calls raise."""

from collections.abc import Sequence


class BloomgateError(Exception):
    """A call got no answer."""

    answers: Sequence[bool] = ()
    """For a call on many keys: the answers to the leading keys, whose batches did succeed."""
    idempotency_key: str | None = None
    """For an add or remove: repeat the call with this to get its first answers."""


class Unavailable(BloomgateError):
    """The server could not be reached, or not in time. The request may have been applied."""


class Refused(BloomgateError):
    """The server refused the request, which changed nothing."""

    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(status, code, detail)
        self.status = status
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.detail} ({self.status} {self.code})"


class Denied(Refused):
    """The token is missing or unknown, or its role or prefix does not allow this."""


class NotFound(Refused):
    """There is no such filter."""


class Conflict(Refused):
    """The filter exists with other settings, or cannot change that way."""


class NoRoom(Refused):
    """The filter, the memory budget or the disk is full."""


REFUSALS: dict[int, type[Refused]] = {
    401: Denied, 403: Denied, 404: NotFound, 409: Conflict, 507: NoRoom}
