"""What a crawl has seen and finished, as kept on the server."""

import logging

from .. import Filter
from ._losses import Losses
from ._options import Options
from ._setup import is_temporary, open_crawl_filter, open_filter

logger = logging.getLogger("bloomgate.scrapy")

# Nothing is at stake before the first request, so a wrong address is reported soon.
_RETRY_AT_START_SECONDS = 10


class Memory:
    """Any call may raise BloomgateError. None creates a filter that has vanished."""

    def __init__(self, options: Options, spider_name: str) -> None:
        self._options = options
        self._client = options.client(options.retry_for)
        self.done: Filter | None = None
        self._losses: dict[Filter, Losses] = {}
        with options.client(min(options.retry_for, _RETRY_AT_START_SECONDS)) as starter:
            if options.done_filter_name:
                info = open_filter(starter, options, options.done_filter_name)
                self.done = self._client.filter(info["name"])
                self._losses[self.done] = Losses(self.done, info)
            info = open_crawl_filter(starter, options, spider_name)
        self.seen = self._client.filter(info["name"])
        self._losses[self.seen] = Losses(self.seen, info)
        logger.info("Using the filter %r, which holds %d requests, at a false-positive rate of %g",
                    info["name"], info["items"], info["fpr"])

    def is_done(self, key: str) -> bool:
        if self.done is None:
            return False
        if self.done.check(key):
            return True
        self._losses[self.done].count_passed()
        return False

    def claim(self, key: str) -> bool:
        """True for just one of all who ask."""
        is_new = self.seen.add(key)
        if is_new:
            self._losses[self.seen].count_passed()
        return is_new

    def expected_losses(self, *, exact: bool = False) -> float:
        total = 0.0
        for losses in self._losses.values():
            if exact or losses.is_stale:
                losses.update()
            total += losses.expected
        return total

    def renew(self) -> None:
        self.seen.change({"ttl": self._options.ttl})

    def release(self, *, patiently: bool) -> None:
        self._client.close()
        if is_temporary(self._options):
            with self._options.client(self._options.retry_for if patiently else 0) as client:
                client.filter(self.seen.name).delete()
