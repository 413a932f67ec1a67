"""HTTP as it is on the wire."""

import gzip
import socket
import stat
import time
from email.utils import formatdate

import pytest

from client import TEXT, Api, encode_chunk, encode_head, encode_request
from support import EXACT, MIB, make_keys, run_program, wait_until

ADD = "/v1/filters/f/add"
CHECK = "/v1/filters/f/check"
CHUNKED = {"Transfer-Encoding": "chunked"}
HEALTH = encode_request("GET", "/healthz")


@pytest.fixture
def connection(server, connect):
    return connect(server)


def test_a_connection_stays_open_after_successes_and_refusals(connection):
    connection.request("POST", ADD, {"key": "a"}).expect()
    connection.request("POST", ADD, b"{").refused(400, "invalid")
    connection.request("POST", "/nowhere", {"key": "a"}).refused(404, "not_found")
    assert connection.request("GET", "/healthz").expect() == {"status": "ok"}


def test_connection_close_ends_the_pipeline(server, connection):
    connection.send(encode_request("GET", "/healthz", headers={"Connection": "close"})
                    + encode_request("PUT", "/v1/filters/f"))
    assert connection.read_reply().headers["connection"] == "close"
    assert connection.read_to_end() == b""
    assert server.names() == []


@pytest.mark.concurrent
@pytest.mark.parametrize("fsync", ["everysec", "always"])
def test_pipelined_operations_take_effect_and_are_answered_in_order(serve, connect, fsync):
    large = {"keys": ["x" * 1000] * 1100 + ["big"]}
    steps = [
        ("GET", f"{CHECK}?key=a", None, 404, {"code": "not_found"}),
        ("PUT", "/v1/filters/f", {"capacity": 100, "fpr": EXACT}, 201, {"items": 0}),
        ("POST", CHECK, {"key": "a"}, 200, {"present": False}),
        ("POST", ADD, {"key": "a"}, 200, {"added": True}),
        ("POST", ADD, {"keys": ["a", "b"]}, 200, {"added": [False, True]}),
        ("POST", ADD, b"{", 400, {"code": "invalid"}),
        ("GET", f"{CHECK}?key=b", None, 200, {"present": True}),
        ("POST", "/v1/snapshot", None, 200, {"filters_written": 1}),
        ("POST", ADD, large, 200, {}),
        ("POST", CHECK, {"key": "big"}, 200, {"present": True}),
        ("GET", "/v1/filters/f", None, 200, {"items": 4}),
        ("POST", "/v1/filters/f/clear", None, 200, {"items": 0}),
        ("POST", ADD, {"key": "a"}, 200, {"added": True}),
        ("PATCH", "/v1/filters/f", {"name": "g"}, 200, {"name": "g"}),
        ("POST", CHECK, {"key": "a"}, 404, {"code": "not_found"}),
        ("POST", "/v1/filters/g/check", {"key": "a"}, 200, {"present": True}),
        ("DELETE", "/v1/filters/g", None, 204, {}),
    ] * 3
    connection = connect(serve("--fsync", fsync))
    replies = connection.pipeline([encode_request(*step[:3]) for step in steps])
    for reply, (method, path, _, status, fields) in zip(replies, steps):
        assert (reply.expect(status) or {}).items() >= fields.items(), (method, path)


def test_a_long_pipeline_over_two_filters_keeps_each_answer_with_its_request(server, connection):
    requests, expected, stored = [], [], set()
    for name in "fg":
        server.create(name, capacity=100, fpr=EXACT)
    for number in range(5000):
        name, key = "fg"[number % 7 % 2], number * number % 997
        action = "check" if number % 3 else "add"
        requests.append(encode_request("POST", f"/v1/filters/{name}/{action}", {"key": key}))
        known = (name, key) in stored
        expected.append({"added": not known} if action == "add" else {"present": known})
        if action == "add":
            stored.add((name, key))
    assert [reply.expect() for reply in connection.pipeline(requests)] == expected


def test_requests_may_arrive_byte_by_byte(connection):
    requests = (encode_request("POST", ADD, {"keys": ["a", "b"]})
                + encode_head("POST", CHECK, CHUNKED)
                + encode_chunk(b'{"key"') + encode_chunk(b':"b"}') + encode_chunk(b""))
    for byte in requests:
        connection.send(bytes([byte]))
        time.sleep(0.001)
    assert connection.read_reply().expect() == {"added": [True, True]}
    assert connection.read_reply().expect() == {"present": True}


def test_chunks_may_split_keys_and_carry_extensions_and_trailers(server, connection):
    connection.send(encode_head("POST", ADD, {**CHUNKED, **TEXT})
                    + encode_chunk(b"caf\xc3") + b"2;note=1\r\n\xa9\r\r\n"
                    + encode_chunk(b"\ntea\n") + b"0\r\nX-Trailer: 1\r\n\r\n" + HEALTH)
    assert connection.read_reply().body == b"1\n1\n"
    connection.read_reply().expect()
    assert all(server.check("f", ["café", "tea"]))


def test_a_large_chunked_body_is_put_together(server, connection):
    keys = make_keys(20000, "k" * 100)
    body = "\n".join(keys).encode()
    assert len(body) > 2 * MIB
    chunks = [encode_chunk(body[at:at + 7777]) for at in range(0, len(body), 7777)]
    connection.send(encode_head("POST", ADD, {**CHUNKED, **TEXT}) + b"".join(chunks) + b"0\r\n\r\n")
    assert connection.read_reply().body.count(b"\n") == len(keys)
    assert all(server.check("f", keys))


def test_expect_100_continue_is_answered_in_its_turn_before_the_body(connection):
    body = b'{"key":"a"}'
    connection.send(HEALTH + encode_head(
        "POST", ADD, {"Expect": "100-continue", "Content-Length": len(body)}))
    connection.read_reply().expect(200)
    connection.read_reply().expect(100)
    connection.send(body)
    assert connection.read_reply().expect() == {"added": True}


def test_http_1_0_needs_no_host_and_closes_unless_asked_to_keep_alive(connection):
    connection.send(encode_request("POST", ADD, {"key": "a"}, {"Connection": "keep-alive"}, "1.0"))
    assert connection.read_reply().headers["connection"].lower() == "keep-alive"
    connection.send(encode_request("GET", f"{CHECK}?key=a", None, {"Host": None}, "1.0"))
    assert connection.read_reply().expect() == {"present": True}
    assert connection.read_to_end() == b""


def test_head_gives_the_headers_of_get_and_no_body(server, connection):
    server.add("f", ["a"])
    for path in ["/", "/healthz", "/readyz", "/openapi.json", "/v1/alerts", "/v1/filters",
                 "/v1/filters/f", f"{CHECK}?key=a", "/v1/filters/unknown", "/nowhere"]:
        head, get = connection.request("HEAD", path), connection.request("GET", path)
        assert (head.status, head.media_type) == (get.status, get.media_type), path
        assert int(head.headers["content-length"]) == len(get.body), path
    connection.request("HEAD", "/metrics").expect()
    connection.request("GET", "/healthz").expect()


def test_an_unknown_path_is_404(server):
    server.create("f", capacity=10)
    for path in ["/nowhere", "/v2/filters", "/v1/filtersf", "/v1/filters/f/frob", f"{ADD}/more"]:
        for method in ["GET", "POST"]:
            server.request(method, path).refused(404, "not_found")


def test_a_known_path_with_another_method_is_405_and_lists_its_methods(server):
    for method, path, allowed in [
            ("GET", ADD, "POST"), ("PUT", CHECK, "GET HEAD POST"), ("GET", "/v1/snapshot", "POST"),
            ("POST", "/v1/filters/f", "DELETE GET HEAD PATCH PUT"),
            ("DELETE", "/v1/filters", "GET HEAD"), ("BREW", "/healthz", "GET HEAD")]:
        reply = server.request(method, path)
        reply.refused(405, "method_not_allowed")
        assert sorted(reply.headers["allow"].replace(",", " ").split()) == allowed.split()


def test_a_client_that_half_closes_still_gets_every_reply(connection):
    connection.send(encode_request("POST", ADD, {"key": "a"})
                    + encode_request("POST", "/v1/snapshot") + HEALTH)
    connection.socket.shutdown(socket.SHUT_WR)
    assert [connection.read_reply().status for _ in range(3)] == [200] * 3
    assert connection.read_to_end() == b""


def test_a_body_that_is_cut_short_adds_nothing(server, connection):
    connection.send(encode_request("POST", ADD, b"a\nb\nc\n", TEXT)[:-2])
    connection.socket.shutdown(socket.SHUT_WR)
    assert b" 200 " not in connection.read_to_end()
    assert server.names() == []


@pytest.mark.parametrize("malformed", [
    pytest.param(b"hello\r\n\r\n", id="not HTTP"),
    pytest.param(b"GET /healthz HTTP/1.1\r\nno colon\r\n\r\n", id="header"),
    pytest.param(encode_head("POST", ADD, {"Content-Length": -1}), id="negative length"),
    pytest.param(encode_request("POST", ADD, b"a\n", {**TEXT, "content-length": 1}),
                 id="two lengths"),
    pytest.param(encode_request("POST", ADD, b"1\r\na\r\n0\r\n\r\n", {**TEXT, **CHUNKED}),
                 id="length and chunks"),
    pytest.param(encode_head("POST", ADD, {**TEXT, "Transfer-Encoding": "gzip"}),
                 id="unknown framing"),
    pytest.param(encode_head("POST", ADD, {**TEXT, **CHUNKED}) + b"2\r\na\n\r\nzz\r\n\r\n",
                 id="chunk size"),
])
def test_malformed_http_is_400_after_the_earlier_replies_and_closes(server, connection, malformed):
    connection.send(HEALTH + malformed + HEALTH)
    connection.read_reply().expect()
    connection.read_reply().refused(400, "invalid")
    assert connection.read_to_end() == b""
    assert server.names() == []


@pytest.mark.parametrize("method, path", [
    ("POST", ADD), ("POST", CHECK), ("PUT", "/v1/filters/g"), ("PUT", "/v1/filters/g/import")])
def test_an_unsupported_content_encoding_is_415(server, connect, method, path):
    for encoding in ["gzip", "identity, br"]:
        connection = connect(server)
        # This request fills the connection's header cache.
        connection.request("POST", ADD, {"key": "a"}, {"Content-Encoding": "Identity"}).expect()
        reply = connection.request(
            method, path, gzip.compress(b"{}"), {"Content-Encoding": encoding})
        reply.refused(415, "unsupported_encoding", "Content-Encoding", encoding)
        assert reply.headers["accept-encoding"] == "identity"
    assert [(info["name"], info["items"]) for info in server.filters()] == [("f", 1)]


def test_every_kind_of_response_has_the_current_date(serve, connect):
    connection = connect(serve(env={"TZ": "XYZ-9"}))
    requests = [("POST", ADD, {"key": "a"}), ("POST", CHECK, b"a", TEXT), ("HEAD", "/healthz"),
                ("GET", "/v1/filters/f/export"), ("GET", "/nowhere"), ("DELETE", "/v1/filters/f")]
    for request in requests:
        start = int(time.time())
        date = connection.request(*request).headers["date"]
        # The server's coarse clock may be a few milliseconds behind.
        seconds = range(start - 1, int(time.time()) + 1)
        assert date in [formatdate(second, usegmt=True) for second in seconds]
    first_date = connection.request("GET", "/healthz").headers["date"]
    wait_until(lambda: connection.request("GET", "/healthz").headers["date"] != first_date,
               "the Date header to advance")


def test_unix_and_tcp_listeners_serve_the_same_filters(serve, home):
    path = home / "api.sock"
    server = serve("--listen", f"unix:{path}")
    tcp = Api(("127.0.0.1", int(server.wait_for_log(r"listening on http://\S+:(\d+)\s")[1])))
    assert Api(str(path)).add("f", ["a"]) == [True]
    assert tcp.check("f", ["a"]) == [True]
    result = run_program(home, "curl", "-fsS", "--unix-socket", path, f"http://localhost{ADD}",
                         "-d", '{"key":"a"}')
    assert result.stdout.strip() == '{"added":false}'
    assert stat.S_IMODE(path.stat().st_mode) & 0o667 == 0o660


def test_a_socket_file_left_by_a_crash_is_taken_over(serve, home):
    server = serve(listen=f"unix:{home}/api.sock")
    server.add("f", ["a"])
    server.crash_and_restart()
    assert server.check("f", ["a"]) == [True]


def test_a_live_socket_a_taken_port_and_a_plain_file_are_not_taken_over(serve, make_server, home):
    unix = serve(listen=f"unix:{home}/api.sock", data_dir=home / "unix")
    tcp = serve(data_dir=home / "tcp")
    (home / "notes").write_text("precious")
    for address in [unix.listen, "%s:%d" % tcp.address, f"unix:{home}/notes"]:
        result = make_server(listen=address).run_to_exit()
        assert result.returncode == 1 and address.split(":")[1] in result.stderr, result
    unix.get("/healthz")
    assert (home / "notes").read_text() == "precious"
