"""The client against a sound server."""

import os
import pickle

import pytest

import bloomgate
from bloomgate import Client
from bloomgate._keys import BATCH_KEYS
from peers import url_of
from support import EXACT, in_parallel, make_keys


@pytest.fixture
def seen(client):
    return client.create("seen:{a}/é ?", {"fpr": EXACT, "capacity": 1e5})


def test_answers_come_in_order_across_batches(seen):
    keys = make_keys(2 * BATCH_KEYS + 5)
    assert seen.add_many(keys[::3]) == [True] * len(keys[::3])
    assert seen.check_many(iter(keys)) == [number % 3 == 0 for number in range(len(keys))]
    assert seen.add(keys[1]) is True and seen.add(keys[1]) is False
    assert keys[1] in seen and keys[2] not in seen
    assert seen.add_many([]) == []


def test_awkward_keys_arrive_unchanged(server, seen):
    keys = ["", "a\nb", "c\r", "\ufeffd", " e ", "\0", "é😀", '"\\', "f\n"]
    assert [seen.add(key) for key in keys] == [True] * len(keys)
    assert server.check(seen.name, keys) == [True] * len(keys)
    assert seen.check_many([key.encode() for key in keys]) == [True] * len(keys)
    assert seen.check_many(["a", "b", "", "c", "d", "e", "f"]) == [False] * 2 + [True] + [False] * 4


def test_keys_in_the_form_of_a_json_request_are_ordinary_keys(server, seen):
    for keys in [['{"keys":["a"]}'], ["{", '"key": "a"', "}"]]:
        assert seen.add_many(keys) == seen.check_many(keys) == [True] * len(keys)
        assert server.check(seen.name, [*keys, "a"]) == [True] * len(keys) + [False]


def test_integers_are_their_decimal_text_and_bytes_need_not_be_text(seen):
    assert seen.add_many([42, -10**30]) == [True, True]
    assert seen.add_many(["42", b"42", -10**30, b"\xff", b"\xfe"]) == [False] * 3 + [True] * 2


@pytest.mark.parametrize("wrong", [None, 1.5, True, "\ud800"], ids=ascii)
def test_a_wrong_key_is_found_before_any_is_stored(seen, wrong):
    with pytest.raises((TypeError, UnicodeEncodeError)):
        seen.add_many([*range(BATCH_KEYS + 1), wrong])
    assert seen.info()["items"] == 0


def test_a_string_is_not_taken_for_many_keys(seen):
    with pytest.raises(TypeError):
        seen.add_many("abc")


def test_long_keys_are_split_to_fit_the_body_limit(seen):
    assert seen.add_many(f"{number:060000}" for number in range(1200)) == [True] * 1200


def test_a_refusal_midway_keeps_the_earlier_answers(client):
    small = client.create("few", {"capacity": BATCH_KEYS + 9, "fpr": EXACT, "when_full": "reject"})
    with pytest.raises(bloomgate.NoRoom) as caught:
        small.add_many(make_keys(2 * BATCH_KEYS))
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.status, error.code, error.answers) == (507, "filter_full", [True] * BATCH_KEYS)


def test_an_add_creates_a_filter_only_when_asked_to(client):
    with pytest.raises(bloomgate.NotFound, match="missing"):
        client.filter("missing").add("a")
    assert client.filter("missing", auto_create=True).add("a")
    with pytest.raises(bloomgate.Conflict):
        client.create("missing", {"fpr": 0.25})


def test_managing_filters(client, seen):
    assert seen.info().keys() == bloomgate.Info.__annotations__.keys()
    other = client.create("other", {"like": seen.name})
    other.add("a")
    seen.merge("other")
    other.clear()
    assert "a" in seen and "a" not in other
    other.delete()
    seen.change({"name": "renamed"})
    assert "a" in seen
    assert [info["name"] for info in client.filters()] == ["renamed"]
    assert (client.snapshot(), client.alerts()) == (1, [])


def test_the_list_goes_past_one_page(client):
    names = sorted(make_keys(1001, "a&b +"))
    for name in names:
        client.create(name, {"capacity": 1})
    assert [info["name"] for info in client.filters()] == names


def test_normalize(client):
    urls = client.create("urls", {"normalize": "url", "drop_params": ["utm_*"]})
    assert urls.normalize("HTTP://Example.com:80/a?utm_id=1#b") == "http://example.com/a"


def test_export_and_import(client, home):
    large = client.create("large", {"capacity": 1e6, "fpr": EXACT})
    large.add_many(make_keys(100))
    large.export_to(home / "file")
    copy = client.filter("copy")
    copy.import_from(home / "file")
    copy.add("extra")
    with pytest.raises(bloomgate.Conflict):
        copy.import_from(home / "file")
    copy.import_from(home / "file", replace=True)
    assert copy.check_many([*make_keys(100), "extra"]) == [True] * 100 + [False]


def test_threads_share_a_client(seen):
    keys = make_keys(300)
    answers = in_parallel(*[lambda: [seen.add(key) for key in keys]] * 4)
    assert [sum(column) for column in zip(*answers)] == [1] * len(keys)


def test_one_connection_is_kept_but_not_shared_with_a_forked_child(relay):
    seen = Client(url_of(relay)).create("seen")
    if (child := os.fork()) == 0:
        try:
            seen.add("child")
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert not seen.add("child")
    before, in_child, after = [source for source, _, _ in relay.requests]
    assert before == after != in_child


def test_unix_socket_and_token_from_the_environment(serve, home, monkeypatch):
    (home / "tokens").write_text("admin-token\n")
    server = serve("--token-file", home / "tokens", listen=f"unix:{home}/socket")
    monkeypatch.setenv("BLOOMGATE_URL", url_of(server))
    with pytest.raises(bloomgate.Denied):
        Client().filter("seen").add_many(["a" * 1000] * BATCH_KEYS)
    monkeypatch.setenv("BLOOMGATE_TOKEN", "admin-token")
    assert Client().create("seen").add("a")


def test_tls_checks_the_certificate(serve, certificate):
    server = serve(*certificate.flags, tls=certificate.trust())
    url = url_of(server).replace("http", "https")
    assert Client(url, tls=certificate.trust()).create("seen").add("a")
    with pytest.raises(bloomgate.Unavailable, match="cannot trust"):
        Client(url).filter("seen").check("a")


@pytest.mark.parametrize("options", [
    {"url": "redis://127.0.0.1"}, {"url": "http://user:secret@127.0.0.1"}, {"token": "a\r\nb: c"},
    {"timeout": 0}, {"retry_for": 3600}])
def test_unusable_options(options):
    with pytest.raises(ValueError):
        Client(**options)
