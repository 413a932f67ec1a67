"""Tokens, roles and prefixes; the ops listener; keeping web pages out."""

import signal
import stat

import pytest

from client import Api, encode_request, filter_path
from support import replace_file, wait_until

ADMIN = "admin-secret"
TOKENS = f"""# token  role  prefix
{ADMIN}

reader-secret   read
writer-secret\twrite
crawl-admin-secret  admin  crawl/
crawl-writer-secret write  crawl/
"""
ROLES = ["reader", "writer", "admin"]
CALLS = [
    ("reader", "GET", "/v1/filters/f/check?key=a", None),
    ("reader", "POST", "/v1/filters/f/check", {"key": "a"}),
    ("reader", "POST", "/v1/filters/f/normalize", {"key": "a"}),
    *(("reader", "GET", path, None) for path in [
        "/v1/filters/f", "/v1/filters", "/v1/alerts", "/metrics", "/openapi.json", "/v1/server",
        "/v1/filters/f/forecast"]),
    ("reader", "POST", "/v1/size", {"capacity": 10}),
    ("writer", "POST", "/v1/filters/f/add", {"key": "b"}),
    ("writer", "POST", "/v1/filters/made-by-add/add", {"key": "b"}),
    ("writer", "POST", "/v1/filters/f/remove", {"key": "a"}),
    ("admin", "GET", "/v1/filters/f/export", None),
    ("admin", "PUT", "/v1/filters/g", None),
    ("admin", "POST", "/v1/filters/union/merge", {"from": "part"}),
    ("admin", "PATCH", "/v1/filters/f", {"ttl": 600}),
    ("admin", "POST", "/v1/filters/f/clear", None),
    ("admin", "POST", "/v1/snapshot", None),
    ("admin", "DELETE", "/v1/filters/f", None),
]


@pytest.fixture
def token_file(home):
    (home / "tokens").write_text(TOKENS)
    return home / "tokens"


@pytest.fixture
def guarded(serve, token_file):
    return serve("--token-file", token_file, "--log-level", "debug", token=ADMIN)


def admits(server, token):
    return server.with_token(token).request("GET", "/v1/filters").status == 200


def test_without_the_right_token_only_health_answers(guarded):
    for value in [None, "Bearer", "Bearer wrong-secret", f"Bearer {ADMIN[:-1]}", f"Bearer {ADMIN}x",
                  f"Bearer {ADMIN.upper()}", f"Basic {ADMIN}", ADMIN, "Bearer #"]:
        headers = {"Authorization": value}
        reply = guarded.request("POST", "/v1/filters/f/add", {"key": "a"}, headers)
        reply.refused(401, "unauthenticated")
        assert reply.headers["www-authenticate"].startswith("Bearer")
        for path in ["/healthz", "/readyz"]:
            guarded.request("GET", path, headers=headers).expect()
    assert guarded.names() == []
    guarded.request("GET", "/v1/server", headers={"Authorization": f"bearer {ADMIN}"}).expect()


def test_a_token_counts_for_its_own_request_and_not_for_the_connection(guarded, connect):
    replies = connect(guarded).pipeline([
        encode_request("POST", "/v1/filters/f/add", {"key": "a"}, {"Authorization": value})
        for value in [f"Bearer {ADMIN}", "Bearer reader-secret", f"Bearer {ADMIN}", None]])
    assert [reply.status for reply in replies] == [200, 403, 200, 401]


@pytest.mark.parametrize("role", ROLES)
def test_a_role_may_do_just_what_is_listed_for_it(guarded, role):
    guarded.create("f", kind="cuckoo")
    guarded.add("f", ["a"])
    guarded.create("union")
    guarded.create("part", like="union")
    guarded.add("part", ["a"])
    importing = ("admin", "PUT", "/v1/filters/copy/import", guarded.export("f"))
    for needed, method, path, body in [*CALLS, importing]:
        before = guarded.filters()
        reply = guarded.with_token(f"{role}-secret").request(method, path, body)
        if ROLES.index(role) >= ROLES.index(needed):
            assert reply.status in (200, 201, 204), (method, path, reply)
        else:
            reply.refused(403, "forbidden")
            assert guarded.filters() == before


def test_a_prefix_confines_every_way_of_reaching_a_filter(guarded):
    confined = guarded.with_token("crawl-admin-secret")
    guarded.create("other", capacity=10)
    confined.create("crawl/a", capacity=10)
    file = confined.export("crawl/a")
    before = guarded.filters()
    for name in ["other", "missing", "crawl", "x/crawl/a"]:
        for method, rest, body in [("GET", "", None), ("PUT", "", None), ("PATCH", "", {"ttl": 9}),
                                   ("DELETE", "", None), ("POST", "/clear", None),
                                   ("POST", "/add", {"key": "a"}), ("GET", "/check?key=a", None),
                                   ("POST", "/remove", {"key": "a"}), ("GET", "/export", None),
                                   ("POST", "/merge", {"from": "crawl/a"}),
                                   ("PUT", "/import?replace=true", file)]:
            confined.request(method, filter_path(name) + rest, body).refused(403, "forbidden")
    for call in [("PATCH", filter_path("crawl/a"), {"name": "escaped"}),
                 ("PATCH", filter_path("other"), {"name": "crawl/taken"}),
                 ("PUT", filter_path("crawl/b"), {"like": "other"}),
                 ("POST", filter_path("crawl/a", "merge"), {"from": "other"}),
                 ("GET", "/metrics"), ("POST", "/v1/snapshot")]:
        confined.request(*call).refused(403, "forbidden")
    assert guarded.filters() == before
    confined.create("crawl/b", like="crawl/a")
    confined.try_import("crawl/copy", file).expect(201)
    confined.merge("crawl/b", "crawl/copy")
    confined.change("crawl/b", name="crawl/c")
    assert guarded.with_token("crawl-writer-secret").add("crawl/d", ["a"]) == [True]


def test_a_prefix_hides_other_filters_from_lists_and_alerts(guarded):
    for name in ["a", "crawl/1", "crawl/2", "z"]:
        guarded.create(name, capacity=1, when_full="reject")
        guarded.add(name, ["key"])
    confined = guarded.with_token("crawl-writer-secret")
    for query, names, following in [("limit=1", ["crawl/1"], "crawl/1"),
                                    ("limit=2&after=0", ["crawl/1", "crawl/2"], None),
                                    ("after=crawl%2F2", [], None)]:
        page = confined.get(f"/v1/filters?{query}")
        assert ([info["name"] for info in page["filters"]], page["next"]) == (names, following)
    wait_until(lambda: len({name for _, name in guarded.alerts()}) == 4, "the alerts")
    assert {name for _, name in confined.alerts()} == {"crawl/1", "crawl/2"}


def test_a_prefix_may_hold_spaces_and_a_comment_may_follow(serve, token_file):
    token_file.write_text(f"{ADMIN} # all\nspaced-secret write my list#1  # the crawler\n")
    server = serve("--token-file", token_file, token=ADMIN)
    server.snapshot()
    spaced = server.with_token("spaced-secret")
    assert spaced.add("my list#1/a", ["a"]) == [True]
    for name in ["my", "my list"]:
        spaced.try_add(name, ["a"]).refused(403, "forbidden")


def test_tokens_are_neither_logged_nor_echoed(guarded):
    for token in [ADMIN, "reader-secret", "wrong-secret"]:
        assert b"-secret" not in guarded.with_token(token).request("PUT", "/v1/filters/f").body
    guarded.stop()
    assert "-secret" not in guarded.log


@pytest.mark.parametrize("line", [
    "sEcReT7", "sEcReT-token owner", "read sEcReT-token", "first-token sEcReT-token",
    "sEcReT-tökén"])
def test_a_bad_token_file_stops_the_start_without_showing_a_token(make_server, token_file, line):
    token_file.write_text(f"{ADMIN}\n{line}\n")
    result = make_server("--token-file", token_file).run_to_exit()
    assert result.returncode == 2 and str(token_file) in result.stderr, result
    assert "sEcReT" not in result.stderr


@pytest.mark.concurrent
def test_a_changed_token_file_takes_effect_on_open_connections(guarded, token_file, connect):
    connection = connect(guarded)
    call = ("GET", "/v1/filters", None, {"Authorization": f"Bearer {ADMIN}"})
    connection.request(*call).expect()
    replace_file(token_file, "successor-secret\r\n")
    wait_until(lambda: admits(guarded, "successor-secret"), "the new token")
    connection.request(*call).refused(401, "unauthenticated")


@pytest.mark.concurrent
def test_an_unusable_token_file_is_ignored_and_an_empty_one_admits_no_one(guarded, token_file):
    logged = len(guarded.log)
    replace_file(token_file, "successor-secret\nbroken-secret owner\n")
    guarded.process.send_signal(signal.SIGHUP)
    wait_until(lambda: str(token_file) in guarded.log[logged:], "the complaint")
    assert admits(guarded, ADMIN) and not admits(guarded, "successor-secret")
    replace_file(token_file, "")
    guarded.process.send_signal(signal.SIGHUP)
    wait_until(lambda: not admits(guarded, ADMIN), "the token to go")
    assert not admits(guarded, None)
    assert "-secret" not in guarded.log


def test_sighup_does_not_end_a_server_with_nothing_to_reload(server):
    server.process.send_signal(signal.SIGHUP)
    assert server.add("f", ["a"]) == [True]


def test_beyond_loopback_a_lasting_token_is_made_and_asked_for_everywhere(serve, home):
    server = serve("--listen", f"unix:{home}/api.sock", listen="0.0.0.0:0")
    path = server.data_dir / "admin-token"
    token = path.read_text().strip()
    assert len(token) >= 32 and stat.S_IMODE(path.stat().st_mode) == 0o600
    for _ in range(2):
        assert str(path) in server.log and token not in server.log
        port = int(server.wait_for_log(r"listening on http://0.0.0.0:(\d+)\s")[1])
        for listener in [Api(("127.0.0.1", port)), Api(f"{home}/api.sock")]:
            listener.get("/readyz")
            listener.request("GET", "/metrics").refused(401, "unauthenticated")
            listener.with_token(token).snapshot()
        server.crash_and_restart()
    other = serve(listen="0.0.0.0:0", data_dir=home / "other")
    assert not admits(other, token)


def test_no_auth_opens_a_server_beyond_loopback(serve):
    server = serve("--no-auth", listen="0.0.0.0:0")
    server.create("f")
    assert not server.files("admin-token")


def test_the_ops_listener_serves_health_and_metrics_without_a_token_and_nothing_else(
        serve, token_file):
    server = serve("--token-file", token_file, "--ops-listen", "127.0.0.1:0", token=ADMIN)
    server.add("f", ["a"])
    before = server.filters()
    ops = server.ops()
    assert (ops.get("/healthz"), ops.get("/readyz")) == ({"status": "ok"}, {"status": "ready"})
    assert ops.metric("filter_items", filter="f") == 1
    for _, method, path, body in CALLS:
        if path != "/metrics":
            ops.with_token(ADMIN).request(method, path, body).refused(404, "not_found")
    assert server.filters() == before


def test_without_tokens_a_web_page_is_refused(server):
    host = "localhost:%d" % server.address[1]
    for header, value in [
            ("Origin", "http://evil.example"), ("Origin", "null"), ("Origin", "http://localhost:1"),
            ("Origin", f"http://{host}.evil.example"), ("Sec-Fetch-Site", "cross-site"),
            ("Sec-Fetch-Site", "same-site"), ("Host", "evil.example"), ("Host", "evil.example:80"),
            ("Host", "127.0.0.1.evil.example"), ("Host", "localhost.evil.example"),
            ("Host", "evil.notlocalhost")]:
        for call in [("POST", "/v1/filters/f/add", {"key": "a"}), ("GET", "/metrics", None)]:
            server.request(*call, {"Host": host, header: value}).refused(403, "forbidden")
    assert server.names() == []


def test_without_tokens_local_callers_and_allowed_hosts_pass(serve):
    server = serve("--allow-host", "bloom.example")
    own = "localhost:%d" % server.address[1]
    for headers in [{"Host": own, "Origin": f"http://{own}", "Sec-Fetch-Site": "same-origin"},
                    {"Sec-Fetch-Site": "none"},
                    *({"Host": host} for host in [
                        "127.0.0.1:7420", "[::1]:7420", "192.0.2.1", "bloomgate:7420",
                        "app.localhost", "bloom.example", "Bloom.Example:7420"])]:
        server.request("GET", "/v1/filters", headers=headers).expect()
    server.request("GET", "/v1/filters", headers={"Host": "other.example"}).expect(403)


def test_any_host_passes_with_a_token_or_over_a_unix_socket(guarded, serve, home):
    foreign = {"Host": "bloom.example"}
    guarded.request("GET", "/v1/server", None, {**foreign, "Origin": "http://app.example"}).expect()
    unix = serve(listen=f"unix:{home}/api.sock", data_dir=home / "unix")
    unix.request("GET", "/v1/server", headers=foreign).expect()
