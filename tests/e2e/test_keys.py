"""The forms that a key can take, and that they all name the same key."""

import base64
import json
import random
from pathlib import Path
from urllib.parse import quote_plus

import pytest

from client import TEXT
from support import EXACT, make_keys, run_program

ADD = "/v1/filters/f/add"
CHECK = "/v1/filters/f/check"
WORD_LIST = Path("/usr/share/dict/american-english-insane")


@pytest.fixture
def server(serve):
    return serve("--default-capacity", 1000, "--default-fpr", EXACT)


def post_lines(server, path, body, headers=TEXT):
    reply = server.request("POST", path, body, headers)
    assert (reply.status, reply.media_type) == (200, "text/plain"), reply
    return reply.body


def test_one_key_gets_one_boolean(server):
    assert server.request("POST", ADD, {"key": "a"}).body.strip() == b'{"added":true}'
    assert server.request("POST", ADD, {"key": "a"}).expect()["added"] is False
    assert server.request("POST", CHECK, {"key": "a"}).expect()["present"] is True
    assert server.request("POST", CHECK, {"key": "b"}).expect()["present"] is False


def test_a_batch_is_answered_in_order_and_a_repeat_is_not_new(server):
    assert server.add("f", ["a", "b", "a"]) == [True, True, False]
    assert server.check("f", ["c", "b", "d", "a"]) == [False, True, False, True]
    assert server.add("f", []) == server.check("f", []) == []
    assert server.info("f")["items"] == 2


def test_an_integer_is_its_decimal_text(server):
    numbers = [42, 0, -7, 2 ** 53 + 1, 2 ** 64 - 1, -2 ** 63]
    assert all(server.add("f", numbers))
    assert all(server.check("f", [str(number) for number in numbers]))
    assert server.check("f", [2 ** 53, "042"]) == [False, False]


def test_a_key_is_the_same_in_every_form(server):
    def answers(key):
        encoded = base64.b64encode(key.encode()).decode()
        bodies = [{"key": key}, json.dumps({"key": key}, ensure_ascii=False).encode(),
                  {"key": encoded, "encoding": "base64"}]
        queries = [f"key={quote_plus(key)}", f"encoding=base64&key={quote_plus(encoded)}"]
        return {*(server.request("POST", CHECK, body).expect()["present"] for body in bodies),
                *(server.get(f"{CHECK}?{query}")["present"] for query in queries),
                post_lines(server, CHECK, f"{key}\n".encode()) == b"1\n"}

    server.create("f")
    for key in ["plain", "a b+c&d=e%20#?", 'q"\\/\t', "żółć 日本 🌸", "\x01\x7f", " padded "]:
        assert answers(key) == {False}, key
        server.add("f", [key])
        assert answers(key) == {True}, key


def test_keys_are_compared_byte_for_byte(server):
    assert all(server.add("f", ["", "a", "A", "a ", "a\0", "a\0b", "a\n", "\u00e9", "e\u0301"]))
    assert server.get(f"{CHECK}?key=") == {"present": True}


def test_base64_carries_bytes_that_are_not_text(server):
    body = {"keys": ["AP8=", "AP4=", "AP8="], "encoding": "base64"}
    assert server.request("POST", ADD, body).expect() == {"added": [True, True, False]}
    reordered = {"encoding": "base64", "key": "AP8="}
    assert server.request("POST", CHECK, reordered).expect() == {"present": True}
    assert server.check("f", ["AP8="]) == [False]


def test_lines_end_in_lf_or_crlf_and_are_not_trimmed(server):
    body = b"\xef\xbb\xbfa\r\nb\n\n b \r\n\r\na\nlast"
    assert post_lines(server, ADD, body) == b"1\n1\n\n1\n\n0\n1\n"
    assert all(server.check("f", ["a", "b", " b ", "last"]))
    assert not any(server.check("f", ["", "a\r", "\ufeffa"]))
    assert post_lines(server, CHECK, b"") == b""


def test_only_text_plain_is_read_as_lines(server):
    body = b'{"key":"a"}'
    for kind in ["application/json", "application/x-www-form-urlencoded", "text/plainer", None]:
        assert "added" in server.request("POST", ADD, body, {"Content-Type": kind}).expect()
    for kind in ["text/plain; charset=utf-8", "Text/Plain"]:
        assert post_lines(server, CHECK, b'a\n"a"', {"Content-Type": kind}) == b"1\n0\n"


def test_a_json_request_labeled_as_text_is_rejected_and_changes_nothing(server):
    server.create("f", kind="cuckoo")
    server.add("f", ["a"])
    before = server.filters()
    bodies = [b'{"keys":["a"]}', b'{"key":"a"}\n', b'\xef\xbb\xbf \r\n\t{"key":1}\r\n\r\n',
              json.dumps({"if_absent": True, "keys": ["a", "b"]}, indent=2).encode(),
              b'{"other":{"a":[1,null]},"k\\u0065y":"\\ud800"}', b'{"keys":[]}']
    paths = [ADD, CHECK, "/v1/filters/f/remove", "/v1/filters/f/normalize", "/v1/filters/new/add"]
    cases = [(path, body) for path in paths for body in bodies]
    cases.append((ADD, json.dumps({"keys": make_keys(50_000)}).encode()))
    cases.append((ADD, json.dumps({"keys": make_keys(50_000)}, indent=0).encode()))
    for path, body in cases:
        for content_type in ["text/plain", "text/plain;charset=UTF-8", "Text/Plain; a=keys=lines;"]:
            server.request("POST", path, body, {"Content-Type": content_type}).refused(
                400, "invalid", "Content-Type: application/json", "text/plain; keys=lines")
    assert server.filters() == before and server.check("f", ["a"]) == [True]


def test_lines_that_only_resemble_a_json_request_are_keys(server):
    for keys in [['{"id":"key"}'], ['{"a":{"key":1}}'], ['{"key":"a"}', '{"key":"b"}'],
                 ['{"key":"c"} x'], ['{"key":d}'], ['[{"key":"e"}]'], ['{"keyset":1}']]:
        assert post_lines(server, ADD, "\n".join(keys).encode()) == b"1\n" * len(keys)
        assert all(server.check("f", keys))


def test_the_keys_parameter_makes_a_json_request_an_ordinary_key(server):
    for index, content_type in enumerate(["text/plain; keys=lines",
                                          "text/plain;charset=utf-8;\tKeys=Lines ; a=b"]):
        key = json.dumps({"key": index})
        assert post_lines(server, ADD, key.encode(), {"Content-Type": content_type}) == b"1\n"
        assert server.check("f", [key, index]) == [True, False]


def test_a_bare_curl_adds_and_checks(server, home):
    url = "http://%s:%d" % server.address
    added = run_program(home, "curl", "-sS", url + ADD, "-d", '{"key":"a b"}')
    assert json.loads(added.stdout) == {"added": True}
    checked = run_program(home, "curl", "-sS", f"{url}{CHECK}?key=a+b")
    assert json.loads(checked.stdout) == {"present": True}


def test_a_real_word_list_survives_a_crash_and_keeps_its_rate(server):
    words = WORD_LIST.read_bytes().splitlines()
    assert len(words) > 600000 and not any(b"#" in word for word in words)
    server.create("f", capacity=len(words), fpr=0.01)
    half = len(words) // 2
    added = post_lines(server, ADD, b"\n".join(words[:half])).count(b"1")
    server.snapshot()
    added += post_lines(server, ADD, b"\n".join(words[half:])).count(b"1")
    assert added > 0.99 * len(words)

    server.crash_and_restart()

    assert post_lines(server, CHECK, WORD_LIST.read_bytes()).count(b"1\n") == len(words)
    rate = post_lines(server, CHECK, b"#\n".join(words) + b"#").count(b"1") / len(words)
    assert 0.001 < rate <= 0.01 + 5 * (0.01 / len(words)) ** 0.5
    info = server.info("f")
    assert info["estimated_fpr"] == pytest.approx(rate, rel=0.1)
    assert info["items"] == pytest.approx(added, rel=0.01)


@pytest.mark.parametrize("count", [7, 700, 70_000])
def test_keys_with_and_without_escapes_may_stand_in_any_order(server, count):
    chance, endings = random.Random(count), ["", "", "ż", "/", "&", "\\", '"']
    keys = [f"{number}{chance.choice(endings)}" for number in range(count)]
    server.create("f", capacity=count, fpr=EXACT)
    body = json.dumps({"keys": keys}).replace("&", "\\u0026").replace("/", "\\/").encode()
    assert all(server.request("POST", ADD, body).expect()["added"])
    assert post_lines(server, CHECK, "\n".join(keys).encode()).count(b"1\n") == count
