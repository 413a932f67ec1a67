"""The spider of the Scrapy tests. `requests` is a JSON list of arguments for its first requests."""

import json
from pathlib import Path

import scrapy

from bloomgate.scrapy import mark_done


class ByLanguage:
    def fingerprint(self, request):
        return request.url.encode() + request.headers["Accept-Language"]


class Spider(scrapy.Spider):
    name = "tree"
    requests = '[{"url": "/page/1"}]'

    @classmethod
    def from_crawler(cls, crawler, *args, **kwargs):
        spider = super().from_crawler(crawler, *args, **kwargs)
        crawler.signals.connect(spider.save_stats, scrapy.signals.engine_stopped)
        if crawler.settings.get("BLOOMGATE_DONE_FILTER"):
            crawler.signals.connect(spider.stored, scrapy.signals.item_scraped)
        return spider

    def start_requests(self):
        for arguments in json.loads(self.requests):
            yield scrapy.Request(**{**arguments, "url": self.site + arguments["url"]})

    async def start(self):
        for request in self.start_requests():
            yield request

    def parse(self, response):
        yield from response.follow_all(css="a")
        if len(response.css("a")) == 2:
            yield {"leaf": response.url}

    def stored(self, response):
        mark_done(self.crawler, response)

    def save_stats(self):
        Path(self.stats_path).write_text(json.dumps(self.crawler.stats.get_stats(), default=str))
