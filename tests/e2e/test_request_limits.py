"""The limits on one request, from both sides, with and without a cap on the process's memory."""

import base64

import pytest

from client import TEXT, encode_chunk, encode_head, filter_path
from support import KIB, MIB, in_parallel, make_keys, measures_memory, resident_cap

ADD = "/v1/filters/f/add"
CHECK = "/v1/filters/f/check"
FLAGS = ["--threads", 2, "--max-memory", "64MiB", "--max-buffered", "160MiB"]


@pytest.fixture(params=["uncapped", pytest.param("capped", marks=measures_memory)])
def server(serve, request):
    cap = ["prlimit", f"--data={640 * MIB}"] if request.param == "capped" else []
    return serve(*FLAGS, wrapper=cap)


def test_100000_keys_in_32_mib_of_json_are_taken(server):
    keys = make_keys(100000, "k" * 330)
    assert sum(server.add("f", keys)) > 99900
    assert all(server.check("f", keys[::100]))


def test_a_body_may_have_64_mib_and_a_longer_one_is_refused_unread(server, connect):
    for expect in [None, "100-continue"]:
        connection = connect(server)
        connection.send(
            encode_head("POST", ADD, {"Content-Length": 64 * MIB + 1, "Expect": expect}))
        connection.read_reply().refused(413, "too_large", "64 MiB")
    assert server.names() == []
    body = (b"k" * (KIB - 1) + b"\n") * (64 * KIB)
    assert server.request("POST", ADD, body, TEXT).body.count(b"0") == 64 * KIB - 1


def test_an_endless_chunked_body_is_refused(server, connect):
    connection = connect(server)
    connection.send(encode_head("POST", ADD, {**TEXT, "Transfer-Encoding": "chunked"}))
    chunk = encode_chunk((b"k" * (KIB - 1) + b"\n") * KIB)
    for _ in range(65):
        connection.offer(chunk)
    connection.read_reply().refused(413, "too_large", "64 MiB")
    assert server.names() == []


def test_a_body_without_keys_may_have_64_kib(server):
    reply = server.request("PUT", "/v1/filters/f", b"{}".ljust(64 * KIB + 1))
    reply.refused(413, "too_large", "64 KiB")
    server.request("PUT", "/v1/filters/f", b"{}".ljust(64 * KIB)).expect(201)


def test_a_request_may_have_a_million_keys_or_lines(server):
    def json_keys(count):
        return b'{"keys":[' + b"7," * (count - 1) + b"7]}"

    for body, headers in [(json_keys(1000001), None), (b"7\n" * 1000001, TEXT),
                          (b"\n" * 1000001, TEXT)]:
        reply = server.request("POST", ADD, body, headers)
        assert "1000000" in reply.refused(413, "too_large")["detail"].replace(",", "")
    server.request("POST", ADD, json_keys(16 * MIB)).refused(413, "too_large")
    assert server.names() == []
    assert server.request("POST", ADD, json_keys(1000000)).body.count(b"false") == 999999
    assert server.request("POST", CHECK, b"7\n" * 1000000, TEXT).body.count(b"1\n") == 1000000


def test_a_key_may_have_64_kib_in_each_form(server):
    def add_in_each_form(key):
        encoded = {"key": base64.b64encode(key.encode()).decode(), "encoding": "base64"}
        return [server.try_add("f", ["a", key]), server.request("POST", ADD, encoded),
                server.request("POST", ADD, f"a\r\n{key}\r\n".encode(), TEXT)]

    longest = "é" * (32 * KIB)
    for reply in add_in_each_form(longest + "x"):
        reply.refused(413, "too_large", "64 KiB")
    assert server.names() == []
    assert [reply.status for reply in add_in_each_form(longest)] == [200] * 3
    assert server.info("f")["items"] == 2


def test_the_request_line_and_headers_may_have_32_kib(server):
    server.add("f", ["k" * 31 * KIB])
    assert server.get(f"{CHECK}?key={'k' * 31 * KIB}") == {"present": True}
    server.request("GET", f"{CHECK}?key={'k' * 32 * KIB}").refused(431, "header_too_large", "32")
    many = {f"X-{number}": "v" * 100 for number in range(330)}
    server.request("GET", "/healthz", headers=many).refused(431, "header_too_large", "32")


def test_deep_nesting_is_refused(server):
    deep = b'{"keys":' + b"[" * MIB + b"]" * MIB + b"}"
    server.request("POST", ADD, deep).refused(400, "invalid")
    for deep in [b'{"ttl":' + b"[" * 30000 + b"]" * 30000 + b"}",
                 b'{"ttl":' * 8000 + b"1" + b"}" * 8000]:
        server.request("PUT", "/v1/filters/f", deep).refused(400, "invalid")
    assert server.names() == []


def test_a_name_may_have_512_bytes(server):
    longest = "é" * 256
    server.create(longest, capacity=10)
    for reply in [server.request("PUT", filter_path(longest + "x")),
                  server.try_add(longest + "x", ["a"]),
                  server.request("PATCH", filter_path(longest), {"name": longest + "x"})]:
        reply.refused(400, "invalid", "512")
    assert server.names() == [longest]


def test_settings_may_reach_the_ends_of_their_ranges(server):
    for name, fpr in [("loose", 0.5), ("tight", 1e-15)]:
        server.create(name, capacity=1, fpr=fpr, ttl="36500d")
        assert server.add(name, ["a", "a"]) == [True, False]
    server.request("PUT", "/v1/filters/f", {"capacity": 1e13}).refused(507, "out_of_memory")
    server.request("PUT", "/v1/filters/f", {"capacity": 1e18}).refused(400, "invalid", "capacity")
    assert server.names() == ["loose", "tight"]


@pytest.mark.concurrent
@resident_cap(240 * MIB)
def test_many_large_requests_at_once_are_served_or_refused(serve, most_resident):
    server = serve(*FLAGS)
    server.create("f")
    body = b'{"keys":[' + b",".join([b'"%s"' % (b"k" * 1000)] * 32000) + b"]}"
    for reply in in_parallel(*[lambda: server.request("POST", CHECK, body)] * 10):
        if reply.status != 200:
            reply.refused(503, "overloaded")
    server.request("POST", CHECK, body).expect()
    assert server.peak_memory_bytes() < most_resident
