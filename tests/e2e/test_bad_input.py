"""Bad input gets a 400 that names the cause, and changes nothing."""

import json

import pytest

from client import TEXT, filter_path
from support import run_program, wait_until

BAD_KEY_BODIES = [
    (b"", "key"),
    (b"{}", "key"),
    (b"a plain word", "JSON"),
    (b'{"keys":["a","b"', "JSON"),
    (b'{"keys":["a",]}', "key number 2"),
    (b'{"key":"a"} {"key":"b"}', "JSON"),
    (b'["a"]', "object"),
    (b'{"kyes":["a"]}', "kyes"),
    (b'{"keys":["a"],"colour":1}', "colour"),
    (b'{"key":"a","keys":["b"]}', "keys"),
    (b'{"key":"a","key":"b"}', "key"),
    (b'{"keys":"a"}', "array"),
    (b'{"key":["a"]}', "string"),
    (b'{"keys":["a",null]}', "string"),
    (b'{"keys":["a",true]}', "string"),
    (b'{"keys":["a",1.5]}', "integer"),
    (b'{"keys":["a",["b"]]}', "string"),
    (b'{"keys":["a",{"b":1}]}', "string"),
    (b'{"keys":["a",012]}', ""),
    (b'{"keys":["a",12x]}', ""),
    (b'{"keys":["a","\\ud800"]}', ""),
    (b'{"keys":["a","\xff"]}', "UTF-8"),
    (b'{"\xff\xfe":1}', "UTF-8"),
    (b'{"key":"a","encoding":"rot13"}', "encoding"),
    (b'{"key":"a","if_absent":"please"}', "if_absent"),
    (b'{"key":"a","renew":null}', "renew"),
    (b'{"keys":["YQ==","!!"],"encoding":"base64"}', "base64"),
]

BAD_SETTINGS = {
    "capacity": [0, -1, 1.5, 1e13 + 1, 1e18, 1e300, 2 ** 64, "many", True, [1]],
    "fpr": [0, 1, -0.1, 0.51, 9e-16, 1e-320, "low", {}],
    "when_full": ["explode", 1],
    "max_memory": [-1, "12 parsecs", "99999999999TiB", False],
    "ttl": [0, -5, "500ms", "36600d", 1e300, "soon"],
    "kind": ["quotient", 1],
    "normalize": ["uri", 1],
    "sort_query": ["sometimes", 2],
    "drop_params": [[1], ["a=b"], ["a", ""], ["a" * 4097]],
    "window": [0, -5, "500ms", "36600d", "soon"],
    "renew": ["sometimes", 2],
    "like": [7],
    "capcity": [100],
}

HOSTILE_NAMES = [
    "../x", "../../x", "..", ".", "/", "a/add", "manifest", "seen:{news}/2027", "100%", "%2F",
    "a+b c", "a?b#c", "nul\0byte", 'q"} 1\nforged_metric 1\n#', "back\\slash\\", "{} {0} %s %n",
    "line\nFORGED LINE\r\x1b[2J", "<script>", "日本語🌸"]


@pytest.mark.parametrize("body, cause", BAD_KEY_BODIES)
def test_a_bad_key_body_stores_nothing_and_creates_no_filter(server, body, cause):
    before = server.create("f", capacity=100)
    for path in ["f/add", "f/check", "f/remove", "unknown/add"]:
        server.request("POST", f"/v1/filters/{path}", body).refused(400, "invalid", cause)
    assert server.filters() == [before]


@pytest.mark.parametrize("word, encoding", [
    ("café", "latin-1"), ("coffee", "utf-16"), ("coffee", "utf-16-le")])
def test_lines_that_are_not_utf8_are_refused(server, word, encoding):
    reply = server.request("POST", "/v1/filters/f/add", f"tea\n{word}\n".encode(encoding), TEXT)
    reply.refused(400, "invalid", "UTF-8")
    assert server.names() == []


@pytest.mark.parametrize("setting", BAD_SETTINGS)
def test_a_bad_setting_is_named_and_not_applied(server, setting):
    before = server.create("f", capacity=100)
    for value in BAD_SETTINGS[setting]:
        server.request("PUT", "/v1/filters/g", {setting: value}).refused(400, "invalid", setting)
        reply = server.request("PATCH", "/v1/filters/f", {"name": "g", setting: value})
        reply.refused(400, "invalid", setting)
    assert server.filters() == [before]


def test_settings_that_are_not_a_json_object_are_refused(server):
    before = server.create("f", capacity=100)
    for body in [b"{", b"[]", b"7", b'{"capacity":1e999}', b'{"\xff":1}', b'{"ttl":"\xc3"}']:
        server.request("PUT", "/v1/filters/g", body).refused(400, "invalid")
        server.request("PATCH", "/v1/filters/f", body).refused(400, "invalid")
    assert server.filters() == [before]


def test_a_bad_query_is_named(server):
    before = server.create("f", capacity=100)
    for rest, cause in [("/f/check", "key"), ("/f/check?key=a&kye=b", "kye"),
                        ("/f/check?key=a&key=b", "key"), ("/f/check?key=%zz", ""),
                        ("/f/check?key=a&encoding=hex", "encoding"), ("/f/check?%FF=1", ""),
                        ("/f/check?key=!&encoding=base64", "base64"), ("/f?verbose=1", "verbose"),
                        ("?limit=0", "limit"), ("?limit=1001", "limit"), ("?limit=ten", "limit"),
                        ("?page=2", "page")]:
        server.request("GET", f"/v1/filters{rest}").refused(400, "invalid", cause)
    reply = server.request("POST", "/v1/filters/f/add?dry_run=1", {"key": "a"})
    reply.refused(400, "invalid", "dry_run")
    server.request("DELETE", "/v1/filters/f?dry_run=1").refused(400, "invalid", "dry_run")
    assert server.filters() == [before]


def test_a_name_that_is_not_text_is_refused(server):
    for name, cause in [("%FF", "UTF-8"), ("%C0%AF", "UTF-8"), ("%ED%A0%80", "UTF-8"),
                        ("a%2", ""), ("a%zz", "")]:
        server.request("PUT", f"/v1/filters/{name}").refused(400, "invalid", cause)
        reply = server.request("POST", f"/v1/filters/{name}/add", {"key": "a"})
        reply.refused(400, "invalid", cause)
    server.create("f", capacity=10)
    server.request("PATCH", "/v1/filters/f", {"name": ""}).refused(400, "invalid", "name")
    assert server.names() == ["f"]


def test_an_error_that_echoes_invalid_utf8_is_still_json(server, connect):
    connection = connect(server)
    connection.send(b"GET /\xff\xfe\" HTTP/1.1\r\nHost: localhost\r\n\r\n")
    reply = connection.read_reply()
    assert reply.json()["status"] == reply.status in (400, 404)


def test_hostile_names_stay_out_of_file_paths(serve, home):
    server = serve(data_dir=home / "outer/data")
    for name in HOSTILE_NAMES:
        server.request("GET", filter_path(name)).refused(404, "not_found")
        assert server.create(name, capacity=10)["name"] == name
        server.add(name, [name])
    server.snapshot()
    server.crash_and_restart()
    assert server.names() == sorted(HOSTILE_NAMES)
    assert all(server.check(name, [name]) == [True] for name in HOSTILE_NAMES)
    assert list((home / "outer").iterdir()) == [server.data_dir]
    assert not (home / "x").exists()
    assert {path.name.rstrip("-0123456789") for path in server.files("*")} == {
        "lock", "manifest", "synced", "log", "filter"}


def test_hostile_names_stay_text_in_logs_and_labels(serve, home):
    server = serve("--log-level", "debug")
    for name in HOSTILE_NAMES:
        server.create(name, capacity=1, when_full="reject")
        server.add(name, ["a"])
    wait_until(lambda: server.alerts() >= {("FilterFull", name) for name in HOSTILE_NAMES},
               "an alert for each name")
    metrics = server.metrics_text()
    checked = run_program(home, "promtool", "check", "metrics", stdin=metrics)
    assert checked.returncode == 0, checked.stderr
    prefix = "bloomgate_filter_items{filter="
    labels = [json.loads(line[len(prefix):line.rindex("}")], strict=False)
              for line in metrics.split("\n") if line.startswith(prefix)]
    assert sorted(labels) == sorted(HOSTILE_NAMES)
    server.stop()
    assert "FORGED LINE" in server.log
    assert not any(raw in server.log for raw in ["\nFORGED", "\nforged", "\x1b[2J", "\0"])
