"""Which requests a crawl makes, and what becomes of its filter."""

import json
import threading
import time
from collections import Counter

from bloomgate.scrapy import request_key
from client import PATIENCE_SECONDS
from peers import Site
from support import wait_until

ONCE_EACH = Counter(Site.PAGES)


def test_each_run_starts_afresh_and_leaves_nothing(server, site, crawl):
    during = []
    site.on_fetch = lambda path: path == "/page/1" and during.extend(server.filters())
    for _ in range(2):
        stats = crawl(server).finish()
        assert site.counts() == ONCE_EACH
        assert (stats["bloomgate/new"], stats["dupefilter/filtered"]) == (63, 126)
        assert server.names() == []
        site.fetches.clear()
    assert [(info["fpr"], info["ttl"]) for info in during] == [(1e-6, 86400)] * 2


def test_two_crawlers_share_the_work(server, site, crawl):
    both_fetch = threading.Barrier(2, timeout=PATIENCE_SECONDS)
    site.on_fetch = lambda path: path in ("/page/2", "/page/3") and both_fetch.wait()
    crawls = [crawl(server, BLOOMGATE_FILTER="shared", requests=json.dumps([{"url": start}]))
              for start in ("/page/2", "/page/3")]
    shares = [one.finish()["bloomgate/new"] for one in crawls]
    assert site.counts() == ONCE_EACH
    assert sorted(shares) == [31, 32]
    assert (server.info("shared")["items"], server.info("shared")["ttl"]) == (63, None)


def test_methods_bodies_redirects_and_dont_filter(server, site, crawl):
    site.redirects = {"/old": "/new", "/older": "/new", "/loop": "/loop", "/ad?utm_id=1": "/ad"}
    distinct = [
        {"url": "/form?a=1&b=2"}, {"url": "/form?a=1&b=2", "method": "POST"},
        {"url": "/form?a=1&b=2", "method": "POST", "body": "x"},
        {"url": "/form?a=1&b=2", "method": "PUT", "body": "x"},
        {"url": "/form?a=1&b=2", "dont_filter": True}, *[{"url": url} for url in site.redirects]]
    repeated = [{"url": "/form?b=2&a=1&utm_id=3#c", "method": "POST", "body": "x"}]
    crawl(server, requests=json.dumps(distinct + repeated), BLOOMGATE_DROP_PARAMS="utm_*").finish()
    assert sorted(site.fetches) == sorted(
        (one.get("method", "GET"), one["url"], one.get("body", "").encode())
        for one in [*distinct, {"url": "/new"}, {"url": "/ad"}])


def test_keys_with_a_body_are_still_normalised(client):
    urls = client.create("urls", {"normalize": "url", "fpr": 1e-9})
    for first, second, is_same in [
            ("http://a.example/b", "HTTP://A.example:80/c/../b#d", True),
            ("http://u:p@a.example", "http://u:p@A.example:80/", True),
            ("http://u@a.example/c", "http://v@a.example/c", False),
            ("data:,a", "data:,b", False),
            ("data:," + "a" * 70000, "data:," + "a" * 70001, False)]:
        keys = [request_key(first, "POST", b"x"), request_key(second, "POST", b"x"),
                request_key(first, "POST", b"y")]
        assert urls.add_many(keys) == [True, not is_same, True]


def test_a_custom_fingerprinter_decides(server, site, crawl):
    requests = [{"url": "/a", "headers": {"Accept-Language": code}} for code in ("en", "de", "en")]
    crawl(server, requests=json.dumps(requests),
          REQUEST_FINGERPRINTER_CLASS="spider.ByLanguage").finish()
    assert site.counts() == {"/a": 2}


def test_the_stats_tell_how_many_pages_were_skipped(server, crawl):
    server.create("full", capacity=2000, fpr=0.3, normalize="url")
    server.add("full", list(range(1500)))
    before = server.info("full")["estimated_fpr"]
    stats = crawl(server, BLOOMGATE_FILTER="full", BLOOMGATE_FPR=0.3,
                  requests=json.dumps([{"url": f"/{number}"} for number in range(50)])).finish()
    after = server.info("full")["estimated_fpr"]
    for_each_new = stats["bloomgate/expected_false_positives"] / stats["bloomgate/new"]
    assert 0.05 < before / (1 - before) < for_each_new < after / (1 - after)


def test_a_filter_with_a_worse_rate_is_refused(server, site, crawl):
    server.add("careless", ["a"])
    crawl(server, BLOOMGATE_FILTER="careless").refuses_to_start("BLOOMGATE_FPR = 0.01")
    assert site.fetches == []


def test_a_write_token_needs_a_filter_that_exists(serve, home, site, crawl):
    (home / "tokens").write_text("admin-token\nwrite-token write crawl/\n")
    server = serve("--token-file", home / "tokens", token="admin-token")
    server.create("crawl/a", fpr=1e-9, normalize="url")
    refused = crawl(server, BLOOMGATE_TOKEN="write-token", BLOOMGATE_FILTER="crawl/b")
    crawl(server, BLOOMGATE_TOKEN="write-token", BLOOMGATE_FILTER="crawl/a").finish()
    refused.refuses_to_start("BLOOMGATE_FILTER to a filter that exists")
    assert site.counts() == ONCE_EACH
    assert server.names() == ["crawl/a"]


def test_an_idle_crawl_renews_its_filter_and_a_dead_one_does_not(server, site, crawl):
    released = threading.Event()
    site.on_fetch = lambda _: released.wait(PATIENCE_SECONDS)
    running = crawl(server, BLOOMGATE_TTL=3)
    [first] = wait_until(server.filters, "the filter")
    wait_until(lambda: server.info(first["name"])["expires_at"] > first["expires_at"], "renewal")
    running.process.kill()
    assert server.info(first["name"])["expires_at"] <= time.time() + 4
    released.set()
