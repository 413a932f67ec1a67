"""The commands about whole filters, and how a command finds its server."""

import json
import re
import shutil
import socket
import stat
import subprocess

import pytest

from client import PATIENCE_SECONDS
from support import BINARY, EXACT, Certificate, clean_environment, make_keys, run_program


def url_of(server):
    if isinstance(server.address, str):
        return f"unix:{server.address}"
    return "%s://%s:%d" % ("https" if server.tls else "http", *server.address)


def succeeds(result):
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def fails(result, *words):
    assert result.returncode == 2, result
    for word in words:
        assert word in result.stderr


class Cli:
    """Runs commands against one URL."""

    def __init__(self, home, url):
        self.home = home
        self.env = {"BLOOMGATE_URL": url}

    def __call__(self, *arguments, stdin="", **variables):
        return run_program(self.home, BINARY, *arguments, stdin=stdin,
                           env={**self.env, **variables})

    def json(self, *arguments):
        return json.loads(succeeds(self(*arguments, "--json")))

    def spawn(self, cleanup, *arguments, **streams):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        process = cleanup.enter_context(subprocess.Popen(
            [BINARY, *arguments], cwd=self.home, bufsize=0, **{**pipes, **streams},
            env=clean_environment(self.home, {**self.env, "TERM": "xterm"})))
        cleanup.callback(process.kill)
        return process


@pytest.fixture
def cli(home, server):
    return Cli(home, url_of(server))


def test_a_filter_from_creation_to_deletion(cli, server):
    name = "seen/{a b}?%é"
    info = cli.json("create", name, "--capacity", "1e4", "--fpr", "0.001%", "--ttl", "36h",
                    "--normalize", "url", "--sort-query", "--drop-params", "utm_*,ref")
    assert info == server.info(name) == cli.json("info", name)
    assert (info["capacity"], info["fpr"], info["sort_query"]) == (10000, 1e-5, True)
    fails(cli("create", name, "--capacity", 5), "exists")

    succeeds(cli("create", "today", "--like", name))
    server.add("today", ["a", "b"])
    succeeds(cli("merge", name, "today"))
    assert server.check(name, ["a", "c"]) == [True, False]
    shown = dict(line.split(None, 1) for line in succeeds(cli("info", name)).splitlines())
    assert (shown["name"], shown["capacity"], shown["ttl"]) == (name, "10,000", "36h")

    assert cli.json("snapshot") == {"filters_written": 2}
    assert cli.json("clear", name)["items"] == 0
    succeeds(cli("delete", name))
    assert server.names() == ["today"]
    fails(cli("info", "seem"), 'no filter named "seem"')


def test_list_has_every_page_and_shows_names_as_text(cli, server, connect):
    connection = connect(server)
    for number in range(1001):
        connection.request("PUT", f"/v1/filters/f%26{number}", {"capacity": 1}).expect(201)
    for name in ["\x1b[2Jwiped\n", "日本語"]:
        server.create(name, capacity=1)
    assert len({info["name"] for info in cli.json("list")["filters"]}) == 1003
    header, escaped, *_, wide = succeeds(cli("list")).splitlines()
    assert escaped.startswith(r'"\x1b[2Jwiped\x0a"')
    assert header.index("KIND") == escaped.index("bloom") == wide.index("bloom") + 3


def test_an_export_is_private_and_answers_with_or_without_a_server(cli, server, home, cleanup):
    server.create("f", capacity=500_000, fpr=EXACT, normalize="text")
    server.add("f", ["Alice", *make_keys(100)])
    (home / "f.bgf").write_text("old")
    assert cli.json("export", "f", "f.bgf")["bytes"] == (home / "f.bgf").stat().st_size
    assert stat.S_IMODE((home / "f.bgf").stat().st_mode) == 0o600

    assert cli.json("import", "copy", "f.bgf")["items"] == 101
    fails(cli("import", "copy", "f.bgf"), "--replace")
    server.clear("copy")
    export = cli.spawn(cleanup, "export", "f", "-")
    piped = cli.spawn(cleanup, "import", "copy", "-", "--replace", stdin=export.stdout)
    assert (piped.wait(PATIENCE_SECONDS), export.wait(PATIENCE_SECONDS)) == (0, 0)
    assert server.check("copy", ["alice", "bob"]) == [True, False]

    (home / "cut.bgf").write_bytes((home / "f.bgf").read_bytes()[:-9])
    fails(cli("import", "cut", "cut.bgf"), "not an intact export")
    server.stop()
    assert succeeds(cli("check", "--from", "f.bgf", "ALICE", "bob", "key-7")) == "ALICE\nkey-7\n"
    assert succeeds(cli("check", "--from", "f.bgf", "--absent", stdin="alice\nbob\n")) == "bob\n"
    fails(cli("check", "--from", "cut.bgf", "a"), "cut.bgf")


def test_an_export_that_is_cut_short_leaves_the_old_file(home, cleanup):
    listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    listener.settimeout(PATIENCE_SECONDS)
    (home / "f.bgf").write_text("old")
    export = Cli(home, "%s:%d" % listener.getsockname()).spawn(cleanup, "export", "f", "f.bgf")
    with listener.accept()[0] as peer:
        for reply in [b'Content-Length: 18\r\n\r\n{"memory_bytes":9}',
                      b"Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"]:
            assert peer.recv(4096).startswith(b"GET ")
            peer.sendall(b"HTTP/1.1 200 OK\r\n" + reply)
    assert export.wait(PATIENCE_SECONDS) == 2
    assert b"cut short" in export.stderr.read()
    assert [(path.name, path.read_text()) for path in home.iterdir()] == [("f.bgf", "old")]


def test_size_is_what_the_server_then_takes(cli):
    for flags in [[], ["--kind", "cuckoo"], ["--kind", "counting"], ["--when-full", "reject"]]:
        flags += ["--capacity", "3e5", "--fpr", "0.1%"]
        size = cli.json("size", *flags)
        assert size["memory_bytes"] == pytest.approx(
            cli.json("create", "".join(flags).strip("-"), *flags)["memory_bytes"], rel=0.01)
        assert size["disk_bytes"] > 3 * size["memory_bytes"]
    assert re.search(r"memory +1\.2\d* GiB", succeeds(cli("size", "--capacity", "1e9")))
    fails(cli("size", "--fpr", "2"), "--fpr")


def test_size_and_create_use_the_default_fpr_of_the_kind(cli):
    for kind, expected in [("bloom", 0.01), ("counting", 1e-9), ("cuckoo", 1e-9)]:
        flags = ["--kind", kind, "--capacity", 100]
        assert cli.json("size", *flags)["fpr"] == expected
        assert cli.json("create", kind, *flags)["fpr"] == expected


def test_tokens_come_from_a_file_or_the_environment(serve, home):
    (home / "tokens").write_bytes(b"\xef\xbb\xbf# ours\r\nadmin-secret\r\nreader-secret read\r\n")
    server = serve("--token-file", "tokens", listen=f"unix:{home}/socket",
                   env={"BLOOMGATE_URL": "unix:socket", "BLOOMGATE_TOKEN": "reader-secret"})
    cli = Cli(home, url_of(server))
    fails(cli("list"), "BLOOMGATE_TOKEN")
    fails(cli("add", "f", stdin="\n".join(make_keys(200_000))), "BLOOMGATE_TOKEN")
    fails(cli("create", "f", BLOOMGATE_TOKEN="reader-secret"), "role admin")
    succeeds(cli("create", "f", "--token-file", "tokens", BLOOMGATE_TOKEN="reader-secret"))
    succeeds(cli("list", BLOOMGATE_TOKEN_FILE="tokens"))
    succeeds(cli("health", BLOOMGATE_TOKEN_FILE="missing"))


def test_https_needs_a_trusted_certificate_for_the_right_name(serve, home, certificate):
    server = serve(*certificate.flags, tls=certificate.trust())
    cli = Cli(home, url_of(server))
    fails(cli("list"), "certificate", "--ca-file")
    fails(cli("list", "--ca-file", Certificate(home, "other").cert), "certificate")
    added = cli("add", "f", "--ca-file", certificate.cert, stdin="\n".join(make_keys(100_000)))
    assert "added" in succeeds(added)
    port = server.address[1]
    succeeds(cli("list", "--url", f"https://localhost:{port}", BLOOMGATE_CA_FILE=certificate.cert))
    # The same address, spelled as the certificate does not have it.
    fails(cli("list", "--url", f"https://127.1:{port}", "--ca-file", certificate.cert), "mismatch")


def test_health_and_a_server_that_is_gone_or_silent(cli, server, cleanup):
    assert succeeds(cli("health")) == "ready\n"
    assert succeeds(cli("health", "--live")) == "live\n"
    assert cli("health", "--url", url_of(server) + "/elsewhere").returncode == 1
    server.stop()
    assert cli("health").returncode == 1
    fails(cli("check", "f", "a"), "cannot connect")
    silent = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    fails(cli("list", "--url", "%s:%d" % silent.getsockname(), "--timeout", "50ms"), "timed out")


def test_every_client_command_has_an_example(bloomgate):
    commands = re.findall(r"^  (\w+)  ", succeeds(bloomgate("--help")), re.MULTILINE)
    assert "dedupe" in commands
    for command in set(commands) - {"serve", "verify"}:
        assert "Example" in succeeds(bloomgate(command, "--help"))


@pytest.mark.parametrize("shell", ["bash", "fish"])
def test_completion_offers_commands_flags_and_choices(bloomgate, home, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    (home / "script").write_text(succeeds(bloomgate("completion", shell)))
    for line, word in [("ded", "dedupe"), ("serve --fs", "--fsync"), ("check --ab", "--absent"),
                       ("create f --kind cu", "cuckoo")]:
        words = ["bloomgate", *line.split()]
        ask = f"complete -C 'bloomgate {line}'" if shell == "fish" else (
            f"COMP_WORDS=(bloomgate {line}) COMP_CWORD={len(words) - 1};"
            f"_bloomgate bloomgate {words[-1]} {words[-2]}; echo ${{COMPREPLY[@]}}")
        offered = run_program(home, shell, "-c", f"source ./script; {ask}").stdout
        assert offered.strip().split("\t")[0] == word
