"""Unmodified Redis clients. BLOOMGATE_NODE_FOLDER may name a copy of node/ with other versions."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import redis

from resp_client import encode, redis_address
from support import EXACT, make_keys, run_program

TOKEN = "admin-secret"
HAS_RESP3 = redis.VERSION >= (5,)


@pytest.fixture
def flags(home):
    (home / "tokens").write_text(TOKEN)
    return ["--token-file", home / "tokens", "--default-fpr", EXACT]


@pytest.fixture
def server(serve_redis, flags):
    return serve_redis(*flags, token=TOKEN)


@pytest.fixture
def run(home):
    def run_tool(*command, stdin=""):
        result = run_program(home, *command, stdin=stdin, env={"REDISCLI_AUTH": TOKEN})
        assert (result.returncode, result.stderr) == (0, ""), result
        return result.stdout
    return run_tool


@pytest.fixture(scope="session")
def node_folder():
    folder = Path(os.environ.get("BLOOMGATE_NODE_FOLDER") or Path(__file__).parent / "node")
    installed = folder / "node_modules/installed-from.json"
    with (folder / "package-lock.json").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not installed.exists() or installed.read_text() != lock.read():
            subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"],
                           cwd=folder, check=True, timeout=300)
            shutil.copy(lock.name, installed)
    return folder


def test_redis_cli(server, run):
    cli = ["redis-cli", "-p", redis_address(server)[1]]
    assert run(*cli, "BF.MADD", "seen:{news}/2027", "a", "a") == "1\n0\n"
    assert run(*cli, "-3", "--no-raw", "BF.EXISTS", "seen:{news}/2027", "a") == "(true)\n"
    assert run(*cli, "--scan") == "seen:{news}/2027\n"
    assert run(*cli, stdin='MULTI\nCF.ADD c "a b"\nEXEC\n') == "OK\nQUEUED\n1\n"
    keys = make_keys(20_000)
    commands = b"".join(encode("BF.ADD", "piped", key) for key in keys).decode()
    assert "errors: 0, replies: 20000" in run(*cli, "--pipe", stdin=commands)
    assert all(server.check("piped", keys))


def test_redis_benchmark(server, run):
    benchmark = ["redis-benchmark", "-p", redis_address(server)[1], "-a", TOKEN, "-q", "-c", 5]
    run(*benchmark, "-n", 6400, "-P", 32, "-r", 100, "BF.ADD", "f", "__rand_int__")
    assert server.info("f")["items"] == 100
    assert run(*benchmark, "-n", 500, "-t", "ping").count("requests per second") == 2


def test_tls_and_a_unix_socket(serve, serve_redis, flags, certificate, run, home):
    server = serve_redis(*flags, *certificate.flags, tls=certificate.trust(), token=TOKEN)
    assert "Redis protocol on rediss://" in server.log
    port = redis_address(server)[1]
    assert run("redis-cli", "-p", port, "--tls", "--cacert", certificate.cert,
               "BF.ADD", "f", "a") == "1\n"
    with redis.Redis("localhost", port, password=TOKEN, ssl=True,
                     ssl_ca_certs=str(certificate.cert)) as client:
        pipeline = client.pipeline(transaction=False)
        for _ in range(400):
            pipeline.echo(b"x" * 50_000)
        assert pipeline.execute() == [b"x" * 50_000] * 400
    server.stop()
    serve(*flags, *certificate.flags, "--redis-listen", f"unix:{home}/redis.sock",
          tls=certificate.trust())
    assert run("redis-cli", "-s", home / "redis.sock", "BF.EXISTS", "f", "a") == "1\n"


def field(info, attribute, label):
    """In RESP3, redis-py may hand the map on as it is."""
    return info[label] if isinstance(info, dict) else getattr(info, attribute)


@pytest.mark.parametrize("options", [{}, *({"protocol": n} for n in (2, 3) if HAS_RESP3)], ids=str)
def test_redis_py(server, cleanup, options):
    client = cleanup.enter_context(
        redis.Redis(*redis_address(server), password=TOKEN, client_name="me", **options))
    bloom, cuckoo = client.bf(), client.cf()
    assert client.ping() and client.info()["loading"] == 0
    assert bloom.create("b", 1e-9, 1000, expansion=4)
    with pytest.raises(redis.ResponseError, match="item exists"):
        bloom.create("b", 0.01, 10)
    assert (bloom.add("b", b"\xff"), bloom.madd("b", "x", b"\xff")) == (1, [1, 0])
    assert bloom.insert("n", ["x"], capacity=5, error=0.001, noScale=True) == [1]
    assert (bloom.exists("b", "x"), bloom.mexists("b", "y", b"\xff")) == (1, [0, 1])
    assert field(bloom.info("b"), "insertedNum", b"Number of items inserted") == 2
    assert cuckoo.create("c", 1000, bucket_size=4, max_iterations=10, expansion=2)
    assert (cuckoo.add("c", "x"), cuckoo.addnx("c", "x")) == (1, 0)
    assert (cuckoo.insert("c", ["x"]), cuckoo.insertnx("c", ["x", "y"])) == ([1], [0, 1])
    assert (cuckoo.count("c", "x"), cuckoo.delete("c", "y"), cuckoo.exists("c", "y")) == (2, 1, 0)
    assert field(cuckoo.info("c"), "deletedNum", b"Number of items deleted") == 1

    for commands, name in [(bloom, "b"), (cuckoo, "c")]:
        cursor = 0
        while (chunk := commands.scandump(name, cursor))[0] != 0:
            commands.loadchunk(f"{name}-copy", *chunk)
            cursor = chunk[0]
        assert commands.exists(f"{name}-copy", "x")

    pipeline = client.pipeline()
    for key in make_keys(3000):
        pipeline.execute_command("BF.ADD", "p", key)
    assert pipeline.expire("p", 100).rename("p", "q").persist("q").execute() == [1] * 3003
    assert sorted(client.scan_iter("?")) == [b"b", b"c", b"n", b"q"]
    assert client.config_get("databases") == {"databases": "1"}
    assert client.command()["bf.add"]["arity"] == 3
    assert client.save() and client.delete("b", "z") == 1 and client.flushall()
    assert server.names() == []
    with pytest.raises(redis.RedisError, match="invalid username-password"):
        redis.Redis(*redis_address(server), password="wrong-secret", **options).ping()


@pytest.mark.parametrize("script", [["node_redis.js", 2], ["node_redis.js", 3], ["ioredis.js"]],
                         ids=str)
def test_node_clients(server, run, node_folder, script):
    run("node", node_folder / script[0], redis_address(server)[1], TOKEN, *script[1:])
    assert server.check("seen:{news}/2027", ["from node", "other"]) == [True, False]
