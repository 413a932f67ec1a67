import os
import runpy
from pathlib import Path

import pytest

_shared = runpy.run_path(str(Path(__file__).parents[3] / "tests/e2e/conftest.py"))
globals().update({name: _shared[name] for name in (
    "cleanup", "home", "make_server", "serve", "server", "certificate")})

from bloomgate import Client  # noqa: E402
from crawling import Crawl  # noqa: E402
from peers import Relay, Site, url_of  # noqa: E402


@pytest.fixture(autouse=True)
def no_settings_from_outside(monkeypatch):
    for name in [name for name in os.environ if name.startswith("BLOOMGATE_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def client(server):
    with Client(url_of(server)) as client:
        yield client


@pytest.fixture
def relay(server):
    with Relay(server) as relay:
        yield relay


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def crawl(home, site, cleanup):
    """Starts a crawler process on the site. Settings are upper case, spider arguments lower."""
    return lambda peer, **options: cleanup.enter_context(Crawl(home, site, url_of(peer), options))
