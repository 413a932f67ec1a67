"""The class that Scrapy's scheduler calls."""

import logging

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.defer import deferred_from_coro
from scrapy.utils.request import RequestFingerprinter, referer_str
from twisted.internet.task import LoopingCall

from .. import BloomgateError, NotFound
from ._memory import Memory
from ._options import Options
from ._request_key import request_key
from ._setup import is_temporary

logger = logging.getLogger("bloomgate.scrapy")

_page_done = object()
_LOSSES_STAT = "bloomgate/expected_false_positives"


def mark_done(crawler: Crawler, response: Response) -> None:
    """Records in BLOOMGATE_DONE_FILTER that no later run needs to fetch this page."""
    if not crawler.settings.get("BLOOMGATE_DONE_FILTER"):
        raise ValueError("mark_done() needs the setting BLOOMGATE_DONE_FILTER")
    crawler.signals.send_catch_log(_page_done, request=response.request)


class DupeFilter:
    """Calls block, as Scrapy's interface demands: while the server is away, the crawl stalls."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._options = Options(crawler.settings)
        # Not in open(): after a failure there, Scrapy closes a spider that it has not opened, and
        # so overwrites the spider's state in JOBDIR.
        try:
            self._memory = Memory(self._options, crawler.spider.name)
        except BloomgateError as error:
            logger.error("Cannot start the crawl: %s", error)
            raise
        self._renewal = LoopingCall(self._renew)
        self._has_failed = False
        self._has_logged_duplicate = False
        self._unasked: set[str] = set()

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> "DupeFilter":
        return cls(crawler)

    def open(self) -> None:
        self._crawler.stats.set_value("bloomgate/filter", self._memory.seen.name)
        self._crawler.signals.connect(self._mark_done, _page_done)
        if is_temporary(self._options):
            self._renewal.start(self._options.ttl / 4, now=False)

    def close(self, reason: str) -> None:
        if self._renewal.running:
            self._renewal.stop()
        try:
            if not self._has_failed:
                self._crawler.stats.set_value(
                    _LOSSES_STAT, self._memory.expected_losses(exact=True))
            self._memory.release(patiently=not self._has_failed)
        except NotFound:
            pass
        except BloomgateError as error:
            logger.warning("Could not finish with the filter %r: %s", self._memory.seen.name, error)

    def request_seen(self, request: Request) -> bool:
        key = self._key(request)
        if not self._has_failed:
            try:
                return self._ask(request, key)
            except BloomgateError as error:
                self._stop(error)
        # Scrapy would log an exception and drop the request. Queued, it is not fetched, since the
        # engine has stopped, but it is saved in JOBDIR.
        if key in self._unasked:
            return True
        self._unasked.add(key)
        self._crawler.stats.inc_value("bloomgate/unchecked")
        return False

    def log(self, request: Request, spider: Spider) -> None:
        if self._options.logs_every_duplicate:
            logger.debug("Filtered duplicate request: %s (referer: %s)", request,
                         referer_str(request), extra={"spider": spider})
        elif not self._has_logged_duplicate:
            logger.debug("Filtered duplicate request: %s (DUPEFILTER_DEBUG shows the others)",
                         request, extra={"spider": spider})
            self._has_logged_duplicate = True
        self._crawler.stats.inc_value("dupefilter/filtered")

    def _key(self, request: Request) -> str:
        fingerprinter = self._crawler.request_fingerprinter
        if type(fingerprinter) is RequestFingerprinter:
            return request_key(request.url, request.method, request.body)
        # It may tell requests apart by more than a URL can hold.
        return bytes(fingerprinter.fingerprint(request)).hex()

    def _ask(self, request: Request, key: str) -> bool:
        self._crawler.stats.set_value(_LOSSES_STAT, self._memory.expected_losses())
        if self._memory.is_done(key):
            return True
        if self._memory.claim(key):
            self._crawler.stats.inc_value("bloomgate/new")
            return False
        return not self._follow_respelling(request)

    def _follow_respelling(self, request: Request) -> bool:
        """A redirect from /a?utm_id=1 to /a looks seen, though nobody has fetched the page."""
        sources = request.meta.get("redirect_urls", [])
        # A spider that hands meta on to its next requests must not go round in circles.
        followed = request.meta.get("bloomgate_followed", [])
        if not sources or request.url in sources or request.url in followed:
            return False
        normalize = self._memory.seen.normalize
        target = normalize(self._key(request))
        if all(normalize(self._key(request.replace(url=url))) != target for url in sources):
            return False
        request.meta["bloomgate_followed"] = [*followed, request.url]
        return True

    def _mark_done(self, request: Request) -> None:
        if self._memory.done and not self._has_failed:
            try:
                self._memory.done.add(self._key(request))
            except BloomgateError as error:
                self._stop(error)

    def _renew(self) -> None:
        if not self._has_failed:
            try:
                self._memory.renew()
            except BloomgateError as error:
                self._stop(error)

    def _stop(self, error: BloomgateError) -> None:
        self._has_failed = True
        cause = "its filter was deleted or has expired" if isinstance(error, NotFound) else error
        logger.error("Stopping the crawl, which cannot tell new pages from old ones: %s", cause)
        self._crawler.engine.pause()
        # Importing it installs one, and that choice is Scrapy's.
        from twisted.internet import reactor
        # Later, since the scheduler has yet to queue the request in hand.
        reactor.callLater(0, self._close_spider)

    def _close_spider(self) -> None:
        engine, reason = self._crawler.engine, "bloomgate_failed"
        if engine.spider is None:
            return
        if hasattr(engine, "close_spider_async"):
            deferred_from_coro(engine.close_spider_async(reason=reason))
        else:
            engine.close_spider(self._crawler.spider, reason)
