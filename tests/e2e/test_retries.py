"""Idempotency-Key, and adds that must not create their filter."""

import json

import pytest

from client import TEXT, encode_chunk, encode_head, encode_request, filter_path
from support import EXACT, every_kind, make_keys, wait_until


def once(key, keys, action="add", name="f"):
    """The arguments of a request."""
    return "POST", filter_path(name, action), {"keys": keys}, {"Idempotency-Key": key}


@every_kind
def test_a_retry_gets_the_lost_answers_also_after_kills_and_snapshots(server, connect, settings):
    server.create("f", capacity=100, fpr=EXACT, **settings)
    server.add("f", ["old", "doomed"])
    add = once("add", ["a", "old", "a", "b"])
    remove = once("remove", ["doomed", "never"], "remove")
    can_remove = "kind" in settings
    connect(server).send((encode_request(*remove) if can_remove else b"") + encode_request(*add))
    wait_until(lambda: server.check("f", ["b"]) == [True], "the unread add")
    for mishap in [server.crash_and_restart, server.snapshot, server.crash_and_restart]:
        mishap()
        assert server.request(*add).expect() == {"added": [True, False, False, True]}
        server.request(*once("add", ["c"])).refused(422, "key_reused", "Idempotency-Key")
        if can_remove:
            assert server.request(*remove).expect() == {"removed": [True, False]}
    assert server.check("f", ["c"]) == [False]
    if can_remove:
        assert server.remove("f", ["b", "b"]) == [True, False]


@pytest.mark.concurrent
@pytest.mark.parametrize("fsync", ["everysec", "always"])
def test_retries_that_arrive_while_the_first_runs_get_its_answers(serve, connect, fsync):
    server = serve("--fsync", fsync, "--default-kind", "cuckoo", "--default-fpr", EXACT,
                   "--default-capacity", 1000, "--threads", 2)
    keys = make_keys(30_000)
    connections = [connect(server) for _ in range(4)]
    for action, field in [("add", "added"), ("remove", "removed")]:
        request = encode_request(*once(action, keys, action))
        for part in [request[:-1], request[-1:]]:
            for connection in connections:
                connection.send(part)
        for connection in connections:
            assert connection.read_reply().expect() == {field: [True] * len(keys)}
    assert server.info("f")["items"] == 0


def test_the_key_covers_just_its_own_request_of_a_pipeline(server, connect):
    server.create("f", fpr=EXACT)
    plain = encode_request("POST", filter_path("f", "add"), {"keys": ["a", "b"]})
    keyed = encode_request(*once("k", ["a"]))
    check = encode_request(*once("k", ["b"], "check"))
    replies = connect(server).pipeline([check, keyed, plain, keyed, plain, check])
    assert [reply.expect() for reply in replies] == [
        {"present": [False]}, {"added": [True]}, {"added": [False, True]}, {"added": [True]},
        {"added": [False, False]}, {"present": [True]}]


def test_a_retry_is_known_by_its_keys_whatever_their_form(server, connect):
    server.create("f", fpr=EXACT, normalize="text")
    server.request(*once("k", ["a", "a"])).expect()
    path, header = filter_path("f", "add"), {"idempotency-key": "k"}
    assert server.request("POST", path, b"A\n\na\n", {**header, **TEXT}).body == b"1\n\n0\n"
    connection = connect(server)
    connection.send(encode_head("POST", path, {**header, "Transfer-Encoding": "chunked"}))
    body = b" " * 100_000 + json.dumps({"keys": ["a", "a"]}).encode()
    connection.send(encode_chunk(body) + encode_chunk(b""))
    assert connection.read_reply().expect() == {"added": [True, False]}


def test_a_refusal_does_not_use_up_the_key(server):
    for key in ["", "k" * 256]:
        server.request(*once(key, ["a"])).refused(400, "invalid", "Idempotency-Key", "255")
    assert server.names() == []
    server.create("f", capacity=10, fpr=EXACT, when_full="reject")
    key = "k" * 255
    server.request(*once(key, ["a", None])).refused(400, "invalid")
    server.request(*once(key, ["a"], "remove")).refused(409, "conflict")
    server.request(*once(key, make_keys(20))).refused(507, "filter_full")
    server.change("f", capacity=20)
    assert server.request(*once(key, make_keys(20))).expect() == {"added": [True] * 20}


@pytest.mark.parametrize("action, field", [("add", "added"), ("remove", "removed")])
def test_a_retry_gets_the_first_result_after_max_receipts_is_exceeded(
        serve, connect, action, field):
    server = serve("--max-receipts", "64KiB")
    assert server.metric("oldest_receipt_age_seconds") == 0
    keys = make_keys(1500)
    server.create("f", kind="cuckoo", capacity=2000, fpr=EXACT)
    if action == "remove":
        server.add("f", keys + keys)

    def send_all():
        replies = connect(server).pipeline([encode_request(*once(k, [k], action)) for k in keys])
        assert [reply.expect()[field] for reply in replies] == [[True]] * len(keys)

    send_all()
    assert 0 < server.metric("idempotency_memory_bytes") <= 65 * 1024
    assert server.metric("idempotency_disk_bytes") > 0
    wait_until(lambda: len(server.files("log-idempotency-*")) <= 3, "the runs to be merged")
    send_all()
    server.snapshot()
    server.crash_and_restart()
    assert 0 < server.metric("oldest_receipt_age_seconds") < 600
    send_all()
    assert all(server.check("f", keys))


@pytest.mark.parametrize("headers", [{}, {"Idempotency-Key": "k"}])
def test_create_false_makes_an_unknown_name_a_404(server, headers):
    def add(switch):
        return server.request("POST", f"/v1/filters/f/add?create={switch}", {"key": "a"}, headers)

    add("false").refused(404, "not_found")
    add("perhaps").refused(400, "invalid", "create")
    assert server.names() == []
    assert add("true").expect() == {"added": True}
    assert add("false").expect() == {"added": bool(headers)}
