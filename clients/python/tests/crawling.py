"""Runs spider.py under the real Scrapy, in a process of its own."""

import json
import subprocess
import sys
from pathlib import Path

from client import PATIENCE_SECONDS
from peers import url_of
from support import clean_environment

TESTS = Path(__file__).parent


class Crawl:
    def __init__(self, home, site, server_url, options):
        self._log_path = home / f"crawl-{id(self)}.log"
        self._stats_path = self._log_path.with_suffix(".json")
        options = {
            "DUPEFILTER_CLASS": "bloomgate.scrapy.DupeFilter", "BLOOMGATE_URL": server_url,
            "TELNETCONSOLE_ENABLED": False, "RETRY_ENABLED": False, "LOG_LEVEL": "INFO",
            "site": url_of(site), "stats_path": self._stats_path, **options}
        command = [sys.executable, "-m", "scrapy", "runspider", TESTS / "spider.py"]
        for name, value in options.items():
            command += ["-s" if name.isupper() else "-a", f"{name}={value}"]
        paths = {"PYTHONPATH": f"{TESTS.parent / 'src'}:{TESTS}"}
        with self._log_path.open("wb") as log:
            self.process = subprocess.Popen(
                command, env=clean_environment(home, paths), cwd=home, stderr=log)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        print(self.log[-4000:])

    @property
    def log(self):
        return self._log_path.read_text()

    def finish(self, reason="finished"):
        """Returns the crawl's stats."""
        self.process.wait(PATIENCE_SECONDS)
        assert "Traceback" not in self.log
        stats = json.loads(self._stats_path.read_text())
        assert stats["finish_reason"] == reason
        return stats

    def refuses_to_start(self, *words):
        self.process.wait(PATIENCE_SECONDS)
        [message] = [line for line in self.log.splitlines() if "Cannot start the crawl" in line]
        assert all(word in message for word in words), message
