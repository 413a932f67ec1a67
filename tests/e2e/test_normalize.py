"""Filters whose keys are URLs or text. The rules themselves are pinned in tests/filter."""

import base64
from urllib.parse import quote

import pytest

from client import TEXT, filter_path
from support import EXACT, KIB, every_kind

URLS = {"normalize": "url", "sort_query": True, "drop_params": ["id", "utm_*"]}
NORMAL = "http://xn--bcher-kva.example/b%20c?a=1&z=2"
SPELLINGS = ["HTTP://Bücher.example:80/a/../b c?z=2&utm_source=x&a=1#top",
             " http://bücher.example/b%20c?id=7&%61=1&z=2", NORMAL]


def normalize(server, name, body, headers=None):
    return server.request("POST", filter_path(name, "normalize"), body, headers)


@every_kind
def test_spellings_are_one_key_in_every_form_of_request_and_no_url_fails_its_batch(
        server, settings):
    server.create("f", capacity=100, fpr=EXACT, **URLS, **settings)
    keys = [*SPELLINGS, "no URL", "NO url", "http://[", "", NORMAL + "3"]
    assert server.add("f", keys, if_absent=True) == [True, False, False] + [True] * 5
    spelling = SPELLINGS[0].encode()
    path = filter_path("f", "check")
    assert server.get(f"{path}?key={quote(spelling)}") == {"present": True}
    assert server.request("POST", path, spelling + b"\nno url\n", TEXT).body == b"1\n0\n"
    encoded = {"key": base64.b64encode(spelling).decode(), "encoding": "base64"}
    assert server.request("POST", path, encoded).expect() == {"present": True}
    assert server.check("f", SPELLINGS * 3000) == [True] * 9000
    if "kind" in settings:
        assert server.remove("f", SPELLINGS) == [True, False, False]


def test_the_rules_outlast_restarts_and_travel_with_like_and_import(server):
    server.create("f", capacity=100, fpr=EXACT, **URLS)
    server.add("f", SPELLINGS[:1])
    server.create("merged", like="f")
    server.merge("merged", "f")
    server.try_import("imported", server.export("f")).expect(201)
    for _ in range(2):
        server.crash_and_restart()
        for name in ["f", "merged", "imported"]:
            assert server.info(name).items() >= URLS.items()
            assert server.check(name, [*SPELLINGS, NORMAL + "3"]) == [True, True, True, False]
        server.snapshot()


@pytest.mark.parametrize("other", [
    {"normalize": "text"}, {"sort_query": False}, {"drop_params": ["id"]}, {"drop_params": []}])
def test_other_rules_cannot_be_put_patched_or_merged_in(server, other):
    before = server.create("f", capacity=100, **URLS)
    same = {"capacity": 100, **URLS, "drop_params": ["utm_*", "id", "id"]}
    server.request("PUT", filter_path("f"), same).expect(200)
    server.request("PUT", filter_path("f"), {"like": "f", **other}).refused(409, "conflict", *other)
    server.request("PATCH", filter_path("f"), other).refused(409, "conflict", *other)
    server.create("g", like="f", **other)
    server.try_merge("f", "g").refused(409, "conflict", "normalises")
    assert server.info("f") == before


def test_the_call_shows_normal_forms_and_stores_nothing(server):
    normalize(server, "urls", {"key": "a"}).refused(404, "not_found")
    before = [server.create("plain"), server.create("urls", **URLS),
              server.create("words", normalize="text")]
    assert normalize(server, "urls", {"key": SPELLINGS[0]}).expect() == {"normalized": NORMAL}
    for name, body, headers, shown in [
            ("urls", {"keys": [*SPELLINGS, " A ", 7]}, None, [NORMAL] * 3 + [" A ", "7"]),
            ("urls", {"keys": []}, None, []),
            ("words", {"keys": ["QQ==", "/w=="], "encoding": "base64"}, None, ["a", "\ufffd"]),
            ("words", " Straße\r\n\nE\u0301".encode(), TEXT, ["strasse", "é"]),
            ("plain", {"keys": SPELLINGS}, None, SPELLINGS)]:
        assert normalize(server, name, body, headers).expect() == {"normalized": shown}
    normalize(server, "urls", {"keys": ["a" * KIB] * 65}).refused(413, "too_large")
    assert server.filters() == before


def test_the_rules_can_be_a_default_and_be_declared(serve, home):
    (home / "c.toml").write_text(
        '[filters.f]\nnormalize = "url"\nsort_query = true\ndrop_params = ["utm_*", "id"]\n')
    server = serve("--config", home / "c.toml", "--default-normalize", "text")
    assert server.info("f").items() >= URLS.items()
    assert server.add("names", ["Zoë", " ZOE\u0308"]) == [True, False]
