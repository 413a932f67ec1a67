"""No failure of the server or the crawler loses a page unnoticed."""

import itertools
from collections import Counter

from peers import Site
from support import wait_until

ONCE_EACH = Counter(Site.PAGES)
LEAVES = Site.PAGES[31:]


def test_the_crawl_waits_for_a_restart(serve, home, site, crawl):
    server = serve(listen=f"unix:{home}/socket")
    site.on_fetch = lambda path: path == "/page/9" and server.kill()
    running = crawl(server)
    wait_until(lambda: "trying for another" in running.log and not server.process, "the stall")
    server.start()
    running.finish()
    assert site.counts() == ONCE_EACH


def test_lost_replies_and_crashes_after_an_add_lose_no_page(server, relay, site, crawl):
    additions = itertools.count(1)

    def tamper(request, reply):
        if reply != (200, b"1\n") or (number := next(additions)) % 5:
            return reply
        if number % 25 == 0:
            server.crash_and_restart()
        return b""

    relay.tamper = tamper
    crawl(relay).finish()
    assert site.counts() == ONCE_EACH
    assert next(additions) > 63 + 10


def test_a_crawl_that_gave_up_resumes_from_its_jobdir(server, relay, home, site, crawl):
    def lose_replies(path):
        if path == "/page/9":
            relay.tamper = lambda *_: b""

    site.on_fetch = lose_replies
    stopped = crawl(relay, JOBDIR=home / "job", BLOOMGATE_RETRY_FOR=0.1)
    stats = stopped.finish("bloomgate_failed")
    assert "ERROR: Stopping the crawl" in stopped.log
    assert "/page/18" not in site.counts()
    assert server.info(stats["bloomgate/filter"])["ttl"] is None

    site.on_fetch = lambda _: None
    crawl(server, JOBDIR=home / "job").finish()
    assert site.counts().keys() >= ONCE_EACH.keys()
    assert site.counts()["/page/1"] == 1


def test_a_first_request_whose_reply_is_lost_is_saved(server, relay, home, site, crawl):
    relay.tamper = lambda request, reply: b"" if request.command == "POST" else reply
    crawl(relay, JOBDIR=home / "job", BLOOMGATE_RETRY_FOR=0).finish("bloomgate_failed")
    assert site.fetches == []
    crawl(server, JOBDIR=home / "job").finish()
    assert site.counts().keys() == ONCE_EACH.keys()


def test_a_paused_job_goes_on_with_its_filter_or_not_at_all(server, home, site, crawl):
    job = home / "job"
    crawl(server, JOBDIR=job, CLOSESPIDER_PAGECOUNT=5).finish("closespider_pagecount")
    assert len(site.fetches) < len(Site.PAGES)
    stats = crawl(server, JOBDIR=job).finish()
    assert site.counts() == ONCE_EACH

    state = (job / "spider.state").read_bytes()
    server.delete(stats["bloomgate/filter"])
    crawl(server, JOBDIR=job).refuses_to_start("is not on the server")
    assert server.names() == []
    assert (job / "spider.state").read_bytes() == state


def test_a_vanished_filter_stops_the_crawl(server, site, crawl):
    site.on_fetch = lambda path: path == "/page/1" and server.delete(server.names()[0])
    stopped = crawl(server)
    stopped.finish("bloomgate_failed")
    assert "deleted or has expired" in stopped.log
    assert site.counts() == {"/page/1": 1}
    assert server.names() == []


def test_without_a_server_nothing_is_fetched(serve, home, site, crawl):
    server = serve(listen=f"unix:{home}/socket")
    server.stop()
    crawl(server, BLOOMGATE_RETRY_FOR=0).refuses_to_start("is unavailable")
    assert site.fetches == []


def test_check_before_and_add_after_fetches_what_failed_or_was_cut_short(server, site, crawl):
    def kill_crawler(path):
        if path in LEAVES and len(site.counts().keys() & LEAVES) == 12:
            wait_until(lambda: server.info("done")["items"], "a page to be done")
            doomed.process.kill()

    site.broken = set(LEAVES[::3])
    site.on_fetch = kill_crawler
    doomed = crawl(server, BLOOMGATE_DONE_FILTER="done", CONCURRENT_REQUESTS=2)
    wait_until(lambda: doomed.process.poll() == -9, "the crawler's death")
    urls = [f"http://127.0.0.1:{site.address[1]}{path}" for path in Site.PAGES]
    done = set(itertools.compress(Site.PAGES, server.check("done", urls)))
    assert done and done <= (site.counts().keys() & LEAVES) - site.broken

    site.on_fetch = lambda _: None
    site.broken = set()
    site.fetches.clear()
    crawl(server, BLOOMGATE_DONE_FILTER="done").finish()
    assert site.counts() == ONCE_EACH - Counter(done)
    assert server.info("done")["items"] == len(LEAVES)
