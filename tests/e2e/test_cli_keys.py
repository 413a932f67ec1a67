"""add, check, remove and dedupe: their input, their output, and what they do when things break."""

import os
import pty
import re
import select
import signal
import socketserver
import threading

import pytest

from client import PATIENCE_SECONDS
from support import EXACT, make_keys, wait_until
from test_cli import Cli, fails, succeeds, url_of

WORDS = ["alice", "Zoë van Dijk", "5 €"]


@pytest.fixture
def cli(home, server):
    server.create("f", capacity=1000, fpr=EXACT)
    return Cli(home, url_of(server))


def lines(keys):
    return "".join(f"{key}\n" for key in keys)


def read_until(descriptor, pattern):
    seen = b""
    while not re.search(pattern, seen):
        assert select.select([descriptor], [], [], PATIENCE_SECONDS)[0], seen
        piece = os.read(descriptor, 4096)
        assert piece, seen
        seen += piece
    return seen


class LossyProxy(socketserver.TCPServer):
    """Closes in place of passing on the first reply to each POST."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            while head := b"".join(iter(lambda: self.rfile.readline().strip(b"\n").lstrip(), b"")):
                length = re.search(rb"Content-Length: (\d+)", head)
                body = self.rfile.read(int(length[1])) if length else b""
                with self.server.target.connect() as upstream:
                    upstream.send(head.replace(b"\r", b"\r\n") + b"\r\n" + body)
                    reply = upstream.read_reply()
                self.server.loses = head.startswith(b"POST") and not self.server.loses
                if self.server.loses:
                    return
                self.wfile.write(b"HTTP/1.1 %d \r\nContent-Length: %d\r\n\r\n%s"
                                 % (reply.status, len(reply.body), reply.body))

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.target = target
        self.loses = False


def test_add_check_and_remove_with_the_exit_status_of_grep(cli, server):
    odd = ["[::1]", "[a,b]", "list", "-5", "--json"]
    assert succeeds(cli("add", "f", "a", "a", "--", *odd)) == "6 added, 1 seen before\n"
    assert all(server.check("f", odd))
    assert succeeds(cli("check", "f", "b", "a")) == "a\n"
    assert succeeds(cli("check", "f", "--absent", stdin="b\na\nc")) == "b\nc\n"
    assert succeeds(cli("check", "f", "--count", "a", "list", "z")) == "2\n"
    assert succeeds(cli("check", "f", "--quiet", "a")) == ""
    assert cli("check", "f", "b").returncode == cli("check", "f").returncode == 1
    fails(cli("check", "unknown"), "no filter named")
    fails(cli("add", "unknown", "a", "--no-create"), "no filter named")
    fails(cli("add", "f", "two\nlines"), "one line")
    fails(cli("add", "f", "--file", "missing.txt"), "missing.txt")
    fails(cli("remove", "f", "a"), "cannot remove")

    server.create("c", kind="cuckoo", capacity=100, fpr=EXACT)
    assert cli.json("add", "c", "a", "a", "--if-absent") == {"keys": 2, "added": 1}
    assert cli.json("remove", "c", "a", "a") == {"keys": 2, "removed": 1}


def test_key_files_as_people_save_them(cli, server, home):
    server.add("f", WORDS)
    clean = lines(WORDS)
    for text, encoding in [
            (clean.replace("\n", "\r\n"), "utf-8"), (clean.replace("\n", "\r"), "utf-8"),
            (clean.strip(), "utf-8"), (lines("\ufeff" + word for word in WORDS), "utf-8"),
            (lines(f"\n \t{word}\u00a0 \n " for word in WORDS), "utf-8"),
            (clean, "windows-1252"), (" " * 65_533 + clean * 2, "utf-16")]:
        (home / "keys").write_bytes(text.encode(encoding))
        flags = [] if encoding == "utf-8" else ["--encoding", encoding]
        assert succeeds(cli("check", "f", "--file", "keys", *flags)) == clean * text.count("€")
    assert succeeds(cli("check", "f", "--exact", "--absent", stdin="alice \r\nalice\r\n")) == (
        "alice \n")


def test_an_unreadable_line_is_named_after_those_before_it_are_done(cli, home):
    keys = make_keys(70_000)
    for number, (bad, flags, remedy) in enumerate([
            (b"Zo\xeb", [], "--encoding"), (b"a\0", [], "zero byte"),
            (b"\x81", ["--encoding", "windows-1252"], "not windows-1252"),
            (b"x" * 3_000_000, [], "64 KiB")]):
        (home / "keys").write_bytes("\r\n".join(keys).encode() + b"\r\n\r\n" + bad + b"\r\nlast")
        result = cli("dedupe", f"d{number}", "--file", "keys", *flags)
        fails(result, '"keys", line 70002', remedy)
        assert result.stdout.split() == keys
    fails(cli("add", "f", "--encoding", "klingon"), "--encoding")


def test_dedupe_keeps_each_first_line_in_order_and_remembers_it(cli, server, home):
    keys = [f"https://example.com/{number * number % 150_001}" for number in range(200_000)]
    (home / "urls").write_text(lines(keys))
    assert succeeds(cli("dedupe", "seen", "--file", "urls")).split() == list(dict.fromkeys(keys))
    assert succeeds(cli("dedupe", "seen", stdin=lines([keys[5], "new"]))) == "new\n"
    assert server.info("seen")["fpr"] == 1e-9


def test_dedupe_does_not_quietly_use_a_filter_that_is_not_as_asked(cli, server):
    server.create("coarse", capacity=1000, fpr=0.01)
    result = cli("dedupe", "coarse", stdin="a")
    assert (result.returncode, result.stdout) == (0, "a\n")
    assert "one new line in 100" in result.stderr
    assert succeeds(cli("dedupe", "coarse", "--fpr", "1%", stdin="b")) == "b\n"
    fails(cli("dedupe", "coarse", "--fpr", "1e-6"), "--fpr")
    fails(cli("dedupe", "f", "--normalize", "url"), "--normalize")
    flags = ["--normalize", "url", "--sort-query", "--drop-params", "utm_*,ref", "--capacity", 9]
    for new in ["HTTP://a.example?utm_id=1\n", ""]:
        assert succeeds(cli("dedupe", "urls", *flags,
                            stdin="HTTP://a.example?utm_id=1\nhttp://a.example/")) == new


def test_lost_replies_lose_no_line_and_change_nothing_twice(server, home, cleanup):
    proxy = cleanup.enter_context(LossyProxy(server))
    threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
    cleanup.callback(proxy.shutdown)
    cli = Cli(home, "%s:%d" % proxy.server_address)
    keys = make_keys(150_000)
    result = cli("dedupe", "seen", "--capacity", "1e6", stdin=lines(keys))
    assert (result.returncode, result.stdout.split()) == (0, keys)
    assert "trying again" in result.stderr

    server.create("c", kind="counting", capacity=100, fpr=1e-9)
    server.add("c", ["a"])
    assert cli("add", "c", "a", "b").stdout == "1 added, 1 seen before\n"
    assert cli("remove", "c", "a", "b").stdout == "2 removed, 0 absent\n"
    assert server.check("c", ["a", "b"]) == [True, False]
    fails(cli("add", "c", "z", "--retry-for", 0), "may or may not")


def test_dedupe_passes_on_a_slow_pipe_at_once_and_outlasts_a_restart(serve, home, cleanup):
    server = serve(listen=f"unix:{home}/socket")
    dedupe = Cli(home, url_of(server)).spawn(cleanup, "dedupe", "seen", "--capacity", "100")
    dedupe.stdin.write(b"a\na\nhal")
    assert read_until(dedupe.stdout.fileno(), b"\n") == b"a\n"
    server.kill()
    dedupe.stdin.write(b"f\na\n")
    read_until(dedupe.stderr.fileno(), b"trying again")
    server.start()
    assert read_until(dedupe.stdout.fileno(), b"\n") == b"half\n"
    server.delete("seen")
    dedupe.stdin.write(b"b\n")
    assert dedupe.wait(PATIENCE_SECONDS) == 2
    assert server.names() == []


@pytest.fixture
def blocked_dedupe(cli, server, home, cleanup):
    """It has added two batches, and nobody has read its output."""
    (home / "keys").write_text(lines(make_keys(400_000)))
    server.create("seen", capacity=400_000, fpr=EXACT)
    dedupe = cli.spawn(cleanup, "dedupe", "seen", "--file", "keys")
    wait_until(lambda: server.info("seen")["items"] > 100_000, "two batches")
    return dedupe


def test_an_interrupted_dedupe_writes_all_that_it_added(blocked_dedupe, server):
    blocked_dedupe.terminate()
    written = blocked_dedupe.communicate(timeout=PATIENCE_SECONDS)[0].decode().split()
    assert blocked_dedupe.returncode == -signal.SIGTERM
    assert written == make_keys(server.info("seen")["items"])
    assert len(written) < 400_000


def test_dedupe_says_which_lines_a_closed_output_lost(blocked_dedupe, server):
    blocked_dedupe.stdout.close()
    assert blocked_dedupe.wait(PATIENCE_SECONDS) == 2
    last = re.search(rb"not written: [\d,]+ new lines .* 1 to (\d+)", blocked_dedupe.stderr.read())
    assert int(last[1]) == server.info("seen")["items"] < 400_000


def test_dedupe_adds_nothing_for_a_reader_that_has_gone(cli, server, cleanup):
    dedupe = cli.spawn(cleanup, "dedupe", "f")
    dedupe.stdout.close()
    dedupe.stdin.write(b"a\n")
    assert dedupe.wait(PATIENCE_SECONDS) == 2
    assert server.check("f", ["a"]) == [False]


def test_a_terminal_gets_progress_and_keys_as_text(cli, cleanup):
    screen, terminal = pty.openpty()
    for descriptor in [screen, terminal]:
        cleanup.callback(os.close, descriptor)
    dedupe = cli.spawn(cleanup, "dedupe", "f", stdout=terminal, stderr=terminal)
    dedupe.stdin.write(b"plain\n\x1b]0;title\x07\n")
    assert read_until(screen, rb"2 keys  \d+/s").count(rb'"\x1b]0;title\x07"') == 1
    dedupe.stdin.close()
    assert dedupe.wait(PATIENCE_SECONDS) == 0
    read_until(screen, rb"(^|\r)\x1b\[K\r$")


def test_keys_in_the_form_of_a_json_request_are_ordinary_keys(cli, server):
    key = '{"keys":["a"]}'
    server.create("c", kind="cuckoo", capacity=100)
    succeeds(cli("add", "c", key))
    assert server.check("c", [key, "a"]) == [True, False]
    assert succeeds(cli("check", "c", key)) == lines([key])
    succeeds(cli("remove", "c", key))
    assert server.check("c", [key]) == [False]
    document = lines(["{", '"key": "a"', "}"])
    assert succeeds(cli("dedupe", "f", stdin=document)) == document
