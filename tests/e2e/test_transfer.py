"""Export and import."""

import json
import threading

import pytest

from client import encode_head, encode_request
from support import (EXACT, KIB, MIB, every_kind, in_parallel, make_keys, measures_memory,
                     run_program, wait_until)

EXPORT = "/v1/filters/f/export"
IMPORT = "/v1/filters/copy/import"
KEYS = make_keys(1000)


@pytest.fixture
def curl(home):
    """Returns what curl printed."""
    def run(server, path, *options):
        result = run_program(home, "curl", "-q", "-sS", *options,
                             "http://%s:%d" % server.address + path)
        assert result.returncode == 0, result
        return result.stdout

    return run


def fill(server, capacity=300000):
    """Makes the filter f. By default it is large enough to travel in several pieces."""
    server.create("f", capacity=capacity, fpr=EXACT)
    server.add("f", KEYS)
    return server


def begin_upload(connection, server, file, path=IMPORT):
    """Sends half of the file, and returns the rest once the server is writing it down."""
    half = len(file) // 2
    connection.send(encode_head("PUT", path, {"Content-Length": len(file)}) + file[:half])
    wait_until(lambda: server.files("attachment-*"), "the upload to begin")
    return file[half:]


def wait_for_no_uploads(server):
    wait_until(lambda: not server.files("attachment-*"), "the uploaded files to go")


@every_kind
def test_an_import_is_the_same_filter_on_another_server_and_after_crashes(
        server, serve, home, settings):
    server.create("f", capacity=2000 if settings.get("kind") == "counting" else 100, **settings)
    for keys in [KEYS[:100], KEYS[100:], KEYS[:500]]:
        server.add("f", keys)
    other = serve(data_dir=home / "other")
    info = other.try_import("copy", server.export("f")).expect(201)
    assert info == {**server.info("f"), "name": "copy"}
    probes = KEYS + make_keys(10000, "stranger")
    assert other.check("copy", probes) == server.check("f", probes)
    other.add("copy", ["later"])
    if "kind" in settings:
        assert all(other.remove("copy", KEYS[:500]))
    for _ in range(2):
        other.crash_and_restart()
        assert all(other.check("copy", KEYS + ["later"]))
        other.snapshot()
        assert not other.files("attachment-*")


def test_a_snapshot_file_can_be_imported(server):
    fill(server).snapshot()
    server.try_import("copy", server.files("filter-*")[0].read_bytes()).expect(201)
    assert all(server.check("copy", KEYS))


@pytest.mark.parametrize("capacity", [1000, 300000])
def test_curl_exports_and_imports_with_every_framing(server, curl, home, capacity):
    file = fill(server, capacity).export("f")
    assert b"key-" not in file
    for options in [[], ["--http1.0"], ["--http1.0", "-H", "Connection: keep-alive"]]:
        curl(server, EXPORT, "-o", "f.bgf", *options)
        assert (home / "f.bgf").read_bytes() == file
    # Without its "100 Continue", curl would wait for longer than the test does.
    expect = ["-H", "Expect: 100-continue", "--expect100-timeout", 600]
    chunked = ["-H", "Transfer-Encoding: chunked"]
    for options in [["-T", "f.bgf", *expect], ["-T", "f.bgf", "-H", "Expect:"],
                    ["-T", "f.bgf", *chunked, *expect], ["-T", "f.bgf", *chunked, "-H", "Expect:"],
                    ["-T", "f.bgf", "--http1.0"], ["-X", "PUT", "--data-binary", "@f.bgf"]]:
        assert json.loads(curl(server, IMPORT, *options))["items"] == len(KEYS), options
        assert all(server.check("copy", KEYS))
        server.delete("copy")
    assert "-T" in json.loads(curl(server, IMPORT, "-X", "PUT", "-d", "@f.bgf"))["detail"]


def test_transfers_and_head_leave_the_connection_usable(server, connect):
    file = fill(server).export("f")
    connection = connect(server)
    head = connection.request("HEAD", EXPORT)
    exported, imported, checked, again = connection.pipeline([
        encode_request("GET", EXPORT), encode_request("PUT", IMPORT, file),
        encode_request("GET", "/v1/filters/copy/check?key=key-0"), encode_request("GET", EXPORT)])
    assert (head.status, head.headers) == (200, exported.headers)
    assert exported.media_type == "application/octet-stream"
    assert exported.body == again.body == file
    assert (imported.status, checked.expect()) == (201, {"present": True})


def test_the_etag_changes_just_when_the_filter_does(server, curl):
    def poll():
        return int(curl(server, EXPORT, "--etag-compare", "etag", "--etag-save", "etag.new",
                        "-o", "f.bgf", "-w", "%{http_code}"))

    server.create("f", kind="cuckoo", capacity=100, fpr=EXACT)
    for change in [lambda: server.add("f", ["a", "b"]), lambda: server.add("f", ["a"]),
                   lambda: server.remove("f", ["b"]), lambda: server.change("f", ttl="1h"),
                   lambda: server.try_import("f", server.export("f"), replace=True).expect(),
                   lambda: server.clear("f")]:
        change()
        assert poll() == 200
        (server.home / "etag.new").replace(server.home / "etag")
        server.add("other", ["a"])
        server.remove("f", ["never"])
        server.snapshot()
        assert poll() == 304
    tag = (server.home / "etag").read_text().strip()
    assert f"ETag: {tag}" in curl(server, EXPORT, "--head")
    reply = server.request("GET", EXPORT, headers={"If-None-Match": f'"old", {tag}'})
    assert (reply.status, reply.headers["etag"]) == (304, tag)
    server.request("GET", "/v1/filters/unknown/export").refused(404, "not_found")


def test_an_import_replaces_only_when_asked_and_refuses_before_the_body(server, connect):
    file = fill(server).export("f")
    server.create("copy", kind="cuckoo", capacity=10)
    server.add("copy", ["old"])
    for query, status in [("", 409), ("?replace=false", 409), ("?replace=maybe", 400),
                          ("?replac=true", 400)]:
        connection = connect(server)
        connection.send(encode_head(
            "PUT", IMPORT + query, {"Content-Length": len(file), "Expect": "100-continue"}))
        assert "replace" in connection.read_reply().expect(status)["detail"]
    assert server.check("copy", ["old"]) == [True]
    assert server.try_import("copy", file, replace=True).expect(200)["kind"] == "bloom"
    server.try_import("new", file, replace=True).expect(201)
    server.crash_and_restart()
    assert server.check("copy", ["old", "key-0"]) == [False, True]


def test_a_name_taken_during_the_upload_is_not_replaced(server, connect):
    connection = connect(fill(server))
    rest = begin_upload(connection, server, server.export("f"))
    server.try_check("copy", ["a"]).refused(404, "not_found")
    server.add("copy", ["a"])
    connection.send(rest)
    connection.read_reply().refused(409, "conflict")
    assert server.check("copy", ["a"]) == [True]


def test_a_damaged_upload_leaves_nothing(server):
    file = fill(server).export("f")
    before, used = server.filters(), server.metric("memory_used_bytes")
    flipped = [file[:at] + bytes([file[at] ^ 1]) + file[at + 1:]
               for at in [0, 8, 12, 16, 100, 300, len(file) // 2, len(file) - 1]]
    for body in [*flipped, b"", b'{"capacity":10}', file[:50], file[:-1], file + b"\n"]:
        for name in ["f", "copy"]:
            server.try_import(name, body, replace=True).refused(400, "invalid")
    wait_for_no_uploads(server)
    assert (server.filters(), server.metric("memory_used_bytes")) == (before, used)


@pytest.mark.parametrize("end", ["hang up", "stall", "crash"])
def test_an_interrupted_upload_leaves_nothing(serve, connect, end):
    server = fill(serve(*(["--read-timeout", "500ms"] if end == "stall" else [])))
    file = server.export("f")
    server.add("f", ["later"])
    before = server.filters()
    connection = connect(server)
    begin_upload(connection, server, file, "/v1/filters/f/import?replace=true")
    if end == "stall":
        connection.read_reply().refused(408, "timeout")
    if end == "crash":
        server.crash_and_restart()
    connection.close()
    wait_for_no_uploads(server)
    assert server.filters() == before


def test_an_import_needs_room_in_the_budget_beside_the_filter_that_it_replaces(serve, curl, home):
    server = fill(serve("--max-memory", "4MiB"))
    (home / "f.bgf").write_bytes(server.export("f"))
    before = server.filters()
    for options in [[], ["-H", "Transfer-Encoding: chunked"]]:
        reply = curl(server, "/v1/filters/f/import?replace=true", "-T", "f.bgf", *options)
        assert json.loads(reply)["code"] == "out_of_memory"
    assert server.filters() == before


def test_losing_an_imported_file_before_its_snapshot_is_damage(server):
    server.try_import("copy", fill(server).export("f")).expect(201)
    server.stop()
    server.files("attachment-*")[0].unlink()
    server.start().try_check("copy", ["key-0"]).refused(503, "damaged")
    server.try_import("copy", server.export("f"), replace=True).expect(200)
    server.crash_and_restart()
    assert all(server.check("copy", KEYS))


@measures_memory
def test_a_file_larger_than_any_other_body_travels_in_bounded_memory(serve, curl, home):
    server = serve("--max-buffered", "4MiB", "--threads", 2)
    size = fill(server, 1.1e7).info("f")["memory_bytes"]
    resident = server.reset_peak_memory()
    curl(server, EXPORT, "-o", "f.bgf")
    assert 64 * MIB < size < (home / "f.bgf").stat().st_size < size + 512 * KIB
    assert server.peak_memory_bytes() < resident + 16 * MIB
    for options in [[], ["-H", "Transfer-Encoding: chunked"]]:
        curl(server, IMPORT, "--fail", "-T", "f.bgf", *options)
        assert all(server.check("copy", KEYS))
        server.delete("copy")
    assert server.peak_memory_bytes() < resident + size + 24 * MIB


@pytest.mark.concurrent
def test_a_slow_export_holds_up_no_change_and_has_every_earlier_add(server, connect):
    connection = connect(fill(server, 3e6))
    connection.send(encode_request("GET", EXPORT))
    connection.read_reply(head_only=True).expect()
    server.add("f", make_keys(1000, "later"))
    server.clear("f")
    server.delete("f")
    server.try_import("copy", connection.read_chunks()).expect(201)
    assert all(server.check("copy", KEYS))


@pytest.mark.concurrent
def test_checks_see_one_whole_list_or_the_other_while_it_is_replaced(serve):
    server = serve("--threads", 2)
    files = []
    for name, kind in [("even", "bloom"), ("odd", "cuckoo")]:
        server.create(name, kind=kind, capacity=20000, fpr=EXACT)
        server.add(name, KEYS + [name])
        files.append(server.export(name))
    server.try_import("list", files[0]).expect(201)
    done = threading.Event()

    def replace():
        try:
            for number in range(1, 31):
                server.try_import("list", files[number % 2], replace=True).expect(200)
                assert server.check("list", ["odd"]) == [number % 2 == 1]
        finally:
            done.set()

    def check():
        while not done.is_set():
            even, odd, *shared = server.check("list", ["even", "odd", *KEYS[::20]])
            assert all(shared) and even != odd

    in_parallel(check, check, replace)
    server.crash_and_restart()
    assert server.check("list", ["even", "odd"]) == [True, False]
