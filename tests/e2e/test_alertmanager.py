"""The built-in alerts, through a real Alertmanager to its receiver."""

import json
import re
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from client import PATIENCE_SECONDS, Api
from support import EXACT, clean_environment, make_keys, wait_until


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.alerts.extend(body["alerts"])
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(cleanup):
    server = cleanup.enter_context(HTTPServer(("127.0.0.1", 0), Receiver))
    server.alerts = []
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    cleanup.callback(server.shutdown)
    return server


@pytest.fixture
def alertmanager(home, cleanup, receiver):
    (home / "alertmanager.yml").write_text(json.dumps({
        "route": {"receiver": "test", "group_by": ["..."], "group_wait": "0s",
                  "group_interval": "200ms"},
        "receivers": [{"name": "test", "webhook_configs": [
            {"url": f"http://127.0.0.1:{receiver.server_port}/", "send_resolved": True}]}]}))
    log = home / "alertmanager.log"
    process = cleanup.enter_context(subprocess.Popen(
        ["prometheus-alertmanager", "--config.file=alertmanager.yml", "--storage.path=state",
         "--web.listen-address=127.0.0.1:0", "--cluster.listen-address="],
        cwd=home, env=clean_environment(home), stderr=cleanup.enter_context(log.open("wb"))))
    cleanup.callback(process.kill)
    port = wait_until(lambda: re.search(r'Listening on" address=[\d.]+:(\d+)\s', log.read_text()),
                      "the Alertmanager")[1]
    return Api(("127.0.0.1", int(port)))


def overfill(server, name):
    server.create(name, capacity=100, fpr=EXACT, when_full="degrade")
    server.add(name, make_keys(500))


@pytest.mark.concurrent
def test_an_overfilled_filter_is_notified_sent_again_and_resolved(alertmanager, receiver, serve):
    def notified(status, name):
        return {alert["labels"]["alertname"]: alert for alert in receiver.alerts
                if (alert["status"], alert["labels"]["filter"]) == (status, name)}

    def updates():
        return {alert["updatedAt"] for alert in alertmanager.get("/api/v2/alerts")
                if alert["labels"]["filter"] == "stays"}

    name = 'odd "name"\\\n日本'
    server = serve("--alertmanager", f"http://127.0.0.1:{alertmanager.address[1]}/")
    overfill(server, "stays")
    overfill(server, name)
    wait_until(lambda: len(notified("firing", name)) == 2, "two notifications")
    firing = notified("firing", name)
    assert firing["FprAboveTarget"]["labels"] == {
        "alertname": "FprAboveTarget", "filter": name, "instance": socket.gethostname(),
        "severity": "critical"}
    assert "the target is" in firing["FprAboveTarget"]["annotations"]["description"]
    assert firing["NearCapacity"]["labels"]["severity"] == "warning"

    first = max(wait_until(updates, "the other filter's alerts"))
    server.clear(name)
    wait_until(lambda: len(notified("resolved", name)) == 2, "two resolutions")
    wait_until(lambda: min(updates()) > first, "the alerts to be sent again")
    assert not notified("resolved", "stays")
    assert server.metric("alertmanager_failures_total") == 0


def test_failures_are_counted_and_a_silent_alertmanager_delays_no_shutdown(serve, cleanup):
    listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    listener.settimeout(PATIENCE_SECONDS)
    server = serve("--alertmanager", f"http://127.0.0.1:{listener.getsockname()[1]}/prefix")
    overfill(server, "a")
    with listener.accept()[0] as connection:
        assert connection.recv(4096).startswith(b"POST /prefix/api/v2/alerts ")
    server.wait_for_log("Alertmanager at .* will try again")
    assert server.metric("alertmanager_failures_total") >= 1
    overfill(server, "b")
    with listener.accept()[0]:
        start = time.monotonic()
        server.stop()
        assert time.monotonic() - start < 4
