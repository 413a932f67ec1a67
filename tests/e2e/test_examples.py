"""The examples, built against the installed library and run on a server's exports."""

import contextlib
import os
import re
import sqlite3
import time

import pytest

from support import BINARY, EXACT, REPOSITORY, every_kind, make_keys, run_program

pytestmark = pytest.mark.skipif(
    bool(os.environ.get("SANITIZER")), reason="the library would need the sanitizer's runtime")


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    for arguments in [
            ["--install", BINARY.parent, "--component", "library", "--prefix", folder / "prefix"],
            ["-S", REPOSITORY / "examples", "-B", "build", "-G", "Ninja",
             f"-DCMAKE_PREFIX_PATH={folder}/prefix"],
            ["--build", "build", "-j", 1]]:
        result = run_program(folder, "cmake", *arguments)
        assert result.returncode == 0, result.stdout + result.stderr
    return folder / "build"


@pytest.fixture
def run_example(examples, home):
    def run(name, file, keys, *arguments):
        (home / "f.bgf").write_bytes(file)
        return run_program(home, examples / name, "f.bgf", *arguments, stdin="\n".join(keys))

    return run


@every_kind
def test_a_local_check_gives_the_servers_answers(server, run_example, settings):
    server.create("f", capacity=1000, fpr=0.1, **settings)
    keys = make_keys(5000) + ["日本語 and spaces"]
    server.add("f", keys[-1000:])
    result = run_example("check_keys", server.export("f"), keys)
    assert result.stdout.split() == [str(int(present)) for present in server.check("f", keys)]


def test_a_local_window_goes_on_expiring(server, run_example):
    server.create("f", window=1, capacity=10, fpr=EXACT)
    server.add("f", ["a"])
    file = server.export("f")
    time.sleep(1.26)
    assert run_example("check_keys", file, ["a"]).stdout == "0\n"


def test_a_damaged_file_gives_an_error_and_no_answers(server, run_example):
    server.add("f", ["a"])
    result = run_example("check_keys", server.export("f")[:-1], ["a"])
    assert (result.returncode, result.stdout) == (1, "") and "offset" in result.stderr


def test_the_gatekeeper_is_exact_and_counts_the_look_ups_that_it_saved(server, run_example, home):
    keys = make_keys(20000)
    blocked = keys[::20]
    with contextlib.closing(sqlite3.connect(home / "blocked.db")) as database, database:
        database.execute("CREATE TABLE blocked (key TEXT PRIMARY KEY)")
        database.executemany("INSERT INTO blocked VALUES (?)", zip(blocked))
    server.create("f", capacity=len(blocked))
    server.add("f", blocked)
    passed = sum(server.check("f", keys))
    assert passed > len(blocked), "the database has no false positive to correct"

    result = run_example("gatekeeper", server.export("f"), keys, "blocked.db")
    assert (result.returncode, result.stdout.split()) == (0, blocked)
    assert re.findall(r"\d+", result.stderr) == [str(len(keys) - passed), str(len(keys))]
