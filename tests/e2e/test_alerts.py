"""Alerts in the log, at /v1/alerts, as a metric and at the webhook."""

import base64
import json
import socket
import ssl
import threading
import time
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from client import PATIENCE_SECONDS
from support import EXACT, make_keys, wait_until


class Webhook(HTTPServer):
    """Records each delivery, and answers the first `failures` of them with 500."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.server.requests.append((self.path, self.headers))
            self.server.events.append(event)
            self.send_response(500 if len(self.server.events) <= self.server.failures else 204)
            self.end_headers()

        def log_message(self, *_):
            pass

    def __init__(self, failures=0, certificate=None):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.failures = failures
        self.requests = []
        self.events = []
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate.cert, certificate.key)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}/hook?a=1"

    def wait_for(self, count):
        wait_until(lambda: len(self.events) >= count, f"{count} deliveries")


@pytest.fixture
def make_webhook(cleanup):
    def make(**options):
        webhook = cleanup.enter_context(Webhook(**options))
        threading.Thread(target=webhook.serve_forever, args=(0.02,), daemon=True).start()
        cleanup.callback(webhook.shutdown)
        return webhook
    return make


def fill(server, name, count, **settings):
    server.create(name, **{"capacity": 100, "fpr": EXACT, "when_full": "reject", **settings})
    server.add(name, make_keys(count))


@pytest.mark.concurrent
def test_alerts_fire_once_and_resolve_once_in_all_four_places(make_webhook, serve):
    webhook = make_webhook()
    server = serve("--alert-webhook", webhook.url)
    fill(server, "roomy", 89)
    fill(server, "growing", 100, when_full="grow")
    fill(server, "near", 90)
    fill(server, "full", 100)
    fill(server, "degraded", 500, when_full="degrade")
    expected = {("NearCapacity", "near"), ("NearCapacity", "full"), ("FilterFull", "full"),
                ("NearCapacity", "degraded"), ("FprAboveTarget", "degraded")}

    server.wait_for_alerts(*expected)
    webhook.wait_for(len(expected))
    for alert in server.get("/v1/alerts")["alerts"]:
        assert {**alert, "status": "firing", "detail": None} in [
            {**event, "detail": None} for event in webhook.events]
        since = datetime.strptime(alert["since"], "%Y-%m-%dT%H:%M:%S%z")
        assert since.timestamp() == pytest.approx(time.time(), abs=120)
        assert server.metric("alert_firing", alert=alert["name"], filter=alert["filter"]) == 1

    relieved = time.monotonic()
    server.change("near", capacity=1000)
    server.delete("full")
    server.clear("degraded")
    server.wait_for_alerts()
    assert time.monotonic() - relieved > 2
    webhook.wait_for(2 * len(expected))
    assert server.metric("alert_firing") is None
    for status in ["firing", "resolved"]:
        assert sorted((event["name"], event["filter"]) for event in webhook.events
                      if event["status"] == status) == sorted(expected)
        for name, count in [("NearCapacity", 3), ("FilterFull", 1), ("FprAboveTarget", 1)]:
            assert server.log.count(f"alert {status}: {name}") == count


def test_a_condition_that_comes_and_goes_does_not_flap(server):
    fill(server, "f", 95)
    server.wait_for_alerts(("NearCapacity", "f"))
    server.clear("f")
    time.sleep(1.2)
    server.add("f", make_keys(100))
    server.wait_for_alerts(("NearCapacity", "f"), ("FilterFull", "f"))
    assert server.log.count("alert firing: NearCapacity") == 1
    assert "alert resolved" not in server.log


def test_filters_that_cannot_take_more_alert_whatever_stops_them(serve):
    server = serve("--max-memory", "1MiB")
    fill(server, "refused early", 10)
    server.try_add("refused early", make_keys(200)).expect(507)
    fill(server, "refused late", 95)
    server.try_add("refused late", make_keys(200)).expect(507)
    fill(server, "capped", 950, capacity=1000, when_full="grow")
    server.change("capped", max_memory=server.info("capped")["memory_bytes"])
    fill(server, "over budget", 95000, capacity=100000, when_full="grow")
    server.wait_for_alerts(("NearCapacity", "refused late"), ("FilterFull", "refused late"),
                           ("NearCapacity", "capped"), ("NearCapacity", "over budget"))


@pytest.mark.concurrent
def test_a_failed_delivery_is_tried_again_in_order_with_its_password(make_webhook, serve):
    webhook = make_webhook(failures=1)
    server = serve("--alert-webhook", webhook.url.replace("//", "//user:hush-hush@"))
    fill(server, "f", 100)
    webhook.wait_for(3)
    first, again, second = webhook.events
    assert first == again != second
    path, headers = webhook.requests[0]
    assert (path, headers["Content-Type"]) == ("/hook?a=1", "application/json")
    assert headers["Authorization"] == "Basic " + base64.b64encode(b"user:hush-hush").decode()
    assert server.metric("alert_webhook_failures_total") == 1
    assert "hush-hush" not in server.log


def test_an_https_webhook_must_have_a_trusted_certificate(make_webhook, serve, certificate, home):
    webhook = make_webhook(certificate=certificate)
    wary = serve("--alert-webhook", webhook.url, data_dir=home / "wary")
    trusting = serve("--alert-webhook", webhook.url, env={"SSL_CERT_FILE": certificate.cert})
    fill(wary, "wary", 90)
    fill(trusting, "trusting", 90)
    webhook.wait_for(1)
    wait_until(lambda: wary.metric("alert_webhook_failures_total"), "a failed delivery")
    assert [event["filter"] for event in webhook.events] == ["trusting"]


@pytest.mark.concurrent
def test_a_dead_webhook_holds_up_neither_requests_nor_alerts_and_times_out(serve, cleanup):
    dead = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    dead.settimeout(PATIENCE_SECONDS)
    server = serve("--threads", 1, "--alert-webhook", "http://%s:%d/" % dead.getsockname())
    fill(server, "f", 90)
    cleanup.enter_context(dead.accept()[0])
    fill(server, "g", 90)
    server.wait_for_alerts(("NearCapacity", "f"), ("NearCapacity", "g"))
    # No failure yet: all of that happened while the first delivery hung.
    assert server.metric("alert_webhook_failures_total") == 0
    wait_until(lambda: server.metric("alert_webhook_failures_total"), "the time-out")
