"""The plug-in's Scrapy settings."""

import ssl
from pathlib import Path

from scrapy.settings import BaseSettings

from .. import Client, Settings


class Options:
    def __init__(self, settings: BaseSettings) -> None:
        self.filter_name: str | None = settings.get("BLOOMGATE_FILTER")
        self.done_filter_name: str | None = settings.get("BLOOMGATE_DONE_FILTER")
        if self.filter_name and self.filter_name == self.done_filter_name:
            raise ValueError("BLOOMGATE_FILTER and BLOOMGATE_DONE_FILTER must differ")
        self.prefix: str = settings.get("BLOOMGATE_PREFIX", "scrapy/")
        self.ttl: float = settings.getfloat("BLOOMGATE_TTL", 24 * 3600)
        # Less than DOWNLOAD_TIMEOUT's default, since downloads wait while the crawl is stalled.
        self.retry_for: float = settings.getfloat("BLOOMGATE_RETRY_FOR", 120)
        self.logs_every_duplicate: bool = settings.getbool("DUPEFILTER_DEBUG")
        job_folder = settings.get("JOBDIR")
        self.job_file = Path(job_folder, "bloomgate.filter") if job_folder else None
        self.new_filter: Settings = {
            "capacity": settings.getfloat("BLOOMGATE_CAPACITY", 1e6),
            "fpr": settings.getfloat("BLOOMGATE_FPR", 1e-6),
            "normalize": "url",
            "sort_query": settings.getbool("BLOOMGATE_SORT_QUERY", True),
            "drop_params": settings.getlist("BLOOMGATE_DROP_PARAMS"),
            # The server's own defaults could forget keys or let the rate rise.
            "kind": "bloom", "when_full": "grow", "window": None, "ttl": None,
        }
        self._url: str | None = settings.get("BLOOMGATE_URL")
        self._token: str | None = settings.get("BLOOMGATE_TOKEN")
        self._timeout: float = settings.getfloat("BLOOMGATE_TIMEOUT", 10)
        ca_file = settings.get("BLOOMGATE_CA_FILE")
        self._tls = ssl.create_default_context(cafile=ca_file) if ca_file else None

    def client(self, retry_for: float) -> Client:
        return Client(
            self._url, token=self._token, timeout=self._timeout, retry_for=retry_for, tls=self._tls)
