"""A real file system that fills up."""

import errno
import shutil
import subprocess
from pathlib import Path

import pytest

from support import EXACT, make_keys, skip_unprivileged, wait_until


@pytest.fixture
def small_disk(home):
    """A tmpfs in a namespace of its own, kept by a process that ends when its input does.

    Gives the command that enters the namespace, and the tmpfs as it is seen from outside.
    """
    mount_point = home / "disk"
    mount_point.mkdir()
    script = 'mount -t tmpfs -o size=8m tmpfs "$0" && echo mounted && exec cat'
    with subprocess.Popen(["unshare", "-rm", "sh", "-c", script, mount_point], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT) as keeper:
        if (said := keeper.stdout.readline().strip()) != "mounted":
            skip_unprivileged(f"cannot mount a tmpfs here: {said}")
        yield (["nsenter", "-t", keeper.pid, "-U", "-m", "--preserve-credentials"],
               Path(f"/proc/{keeper.pid}/root{mount_point}"))


@pytest.fixture
def server(small_disk, serve, home):
    server = serve(wrapper=small_disk[0], data_dir=home / "disk/data")
    server.create("f", capacity=100000, fpr=EXACT)
    return server


@pytest.fixture
def ballast(small_disk):
    return small_disk[1] / "ballast"


def fill_disk(server, ballast):
    """Returns the keys that were still acknowledged, and the first batch that was refused."""
    with pytest.raises(OSError) as full:
        ballast.write_bytes(bytes(9 << 20))
    assert full.value.errno == errno.ENOSPC
    stored = []
    for number in range(1000):
        keys = make_keys(1000, f"batch{number}")
        reply = server.try_add("f", keys)
        if reply.status != 200:
            reply.refused(507, "disk_full")
            return stored, keys
        stored += keys
    pytest.fail("the full disk took every add")


def test_an_import_or_merge_that_does_not_fit_changes_nothing(server, ballast):
    server.create("part", like="f")
    server.add("part", ["a"])
    file = server.export("part")
    ballast.write_bytes(bytes(shutil.disk_usage(ballast.parent).free - len(file) // 2))
    before = server.filters()
    for reply in [server.try_import("f", file, replace=True), server.try_merge("f", "part")]:
        reply.refused(507, "disk_full")
    assert server.filters() == before
    wait_until(lambda: not server.files("attachment-*"), "the partial files to go")
    ballast.unlink()
    server.try_import("f", file, replace=True).expect()
    assert server.check("f", ["a"]) == [True]


def test_adds_are_refused_whole_and_resume_when_there_is_room(server, ballast):
    server.add("f", ["early"])
    stored, refused = fill_disk(server, ballast)
    assert all(server.check("f", ["early", *stored]))
    assert not any(server.check("f", refused))
    server.try_add("new", refused).refused(507, "disk_full")
    assert server.names() == ["f"]
    assert server.info("f")["items"] == 1 + len(stored)
    server.get("/healthz")
    server.wait_for_alerts(("StorageFailing", None))

    ballast.unlink()

    wait_until(lambda: server.try_add("f", ["late"]).status == 200, "adds to resume")
    assert all(server.add("f", refused))
    server.wait_for_alerts()
    server.crash_and_restart()
    assert all(server.check("f", ["early", "late", *stored, *refused]))


def test_a_failed_snapshot_and_a_restart_on_the_full_disk_lose_nothing(server, ballast):
    server.add("f", ["early"])
    server.snapshot()
    server.add("f", ["late"])
    stored, refused = fill_disk(server, ballast)
    server.request("POST", "/v1/snapshot").refused(507, "disk_full")
    assert server.metric("snapshot_failures_total") >= 1
    server.crash_and_restart()
    assert all(server.check("f", ["early", "late", *stored]))
    assert not any(server.check("f", refused))
    ballast.unlink()
    assert server.snapshot() == 1
