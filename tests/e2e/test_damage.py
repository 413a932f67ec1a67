"""Damage is never skipped in silence: a key is present, or the server refuses to answer."""

import os
import random
import re
import shutil

import pytest

from support import EXACT, folder_contents, make_keys, wait_until

EARLY, LATE = make_keys(500, "early"), make_keys(500, "late")


def flip_byte(path, offset=None):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 if offset is None else offset] ^= 0x10
    path.write_bytes(data)


def cut_in_half(path):
    os.truncate(path, path.stat().st_size // 2)


def assert_damaged(server, name, path):
    for method, rest, body in [("POST", "/check", {"key": "a"}), ("GET", "/check?key=a", None),
                               ("POST", "/add", {"key": "a"})]:
        reply = server.request(method, f"/v1/filters/{name}{rest}", body)
        detail = reply.refused(503, "damaged", path.name)["detail"]
        assert re.search(r"offset \d+", detail), detail


@pytest.fixture
def snapshot_file(server):
    """That of the filter `hurt`, in the folder of a stopped server that also holds `sound`."""
    server.create("hurt", capacity=2000, fpr=EXACT)
    server.add("hurt", EARLY)
    server.snapshot()
    [path] = server.files("filter-*")
    server.create("sound", capacity=2000, fpr=EXACT)
    server.add("sound", EARLY)
    server.snapshot()
    server.add("sound", LATE)
    server.stop()
    return path


@pytest.fixture
def log_file(server):
    """The segment of a stopped server whose filter `f` has EARLY in a snapshot, and LATE only
    in the log; with the offset at which the record of LATE starts."""
    server.create("f", capacity=2000, fpr=EXACT)
    server.add("f", EARLY)
    server.snapshot()
    server.add("f", ["first in the log"])
    path = server.files("log-*")[-1]
    boundary = path.stat().st_size
    server.add("f", LATE)
    server.stop()
    return path, boundary


@pytest.mark.parametrize("damage", [
    flip_byte, cut_in_half, os.unlink,
    pytest.param(lambda path: flip_byte(path, 0), id="first byte"),
    pytest.param(lambda path: flip_byte(path, -1), id="last byte")])
def test_a_damaged_snapshot_fails_its_filter_while_the_others_serve(
        server, snapshot_file, bloomgate, damage):
    damage(snapshot_file)
    verdict = bloomgate("verify", server.data_dir)
    assert verdict.returncode == 1 and snapshot_file.name in verdict.stdout, verdict
    server.start()
    assert_damaged(server, "hurt", snapshot_file)
    assert all(server.check("sound", EARLY + LATE))
    assert server.add("sound", ["more"]) == server.add("new", ["more"]) == [True]
    assert set(server.filters()[0]) == {"name", "error"}


def test_damage_outlasts_snapshots_and_restarts_and_alerts_until_the_filter_is_deleted(
        server, snapshot_file):
    flip_byte(snapshot_file)
    server.start().snapshot()
    server.crash_and_restart()
    assert_damaged(server, "hurt", snapshot_file)
    server.wait_for_alerts(("FilterDamaged", "hurt"))
    assert snapshot_file.name in server.log
    server.delete("hurt")
    assert server.add("hurt", ["a"]) == [True]
    server.crash_and_restart()
    assert server.check("hurt", ["a"]) == [True]


def test_the_snapshot_of_another_filter_is_not_accepted(server, snapshot_file):
    [other] = set(server.files("filter-*")) - {snapshot_file}
    shutil.copyfile(other, snapshot_file)
    assert_damaged(server.start(), "hurt", snapshot_file)


@pytest.mark.parametrize("damage", [
    pytest.param(lambda path, boundary: flip_byte(path, boundary + 100), id="flipped byte"),
    pytest.param(lambda path, boundary: os.truncate(path, boundary + 100), id="cut in a record"),
    pytest.param(lambda path, boundary: os.truncate(path, boundary), id="cut between records"),
    pytest.param(lambda path, boundary: path.unlink(), id="missing")])
def test_a_damaged_log_fails_its_filters_and_unknown_names(server, log_file, bloomgate, damage):
    path, boundary = log_file
    damage(path, boundary)
    verdict = bloomgate("verify", server.data_dir)
    assert verdict.returncode == 1 and path.name in verdict.stdout, verdict
    for _ in range(2):
        server.start()
        assert_damaged(server, "f", path)
        assert_damaged(server, "perhaps-lost", path)
        server.request("POST", "/v1/snapshot")
        server.kill()


def test_a_damaged_segment_header_is_reported_though_it_costs_no_record(
        server, log_file, bloomgate):
    path, _ = log_file
    flip_byte(path, 0)
    verdict = bloomgate("verify", server.data_dir)
    assert verdict.returncode == 1 and path.name in verdict.stdout, verdict
    assert path.name in server.start().log
    assert all(server.check("f", EARLY + LATE))


def test_a_damaged_log_alerts_that_whole_filters_may_be_hidden(server, log_file):
    flip_byte(log_file[0])
    server.start()
    wait_until(lambda: ("FilterDamaged", None) in server.alerts(), "an alert without a filter")


@pytest.mark.parametrize("has_snapshot", [True, False])
def test_a_segment_from_another_folder_is_not_accepted(serve, home, has_snapshot):
    ours, theirs = serve(), serve(data_dir=home / "theirs")
    for server in [ours, theirs]:
        server.add("f", EARLY)
        if has_snapshot:
            server.snapshot()
            server.add("f", LATE)
        server.stop()
    path = ours.files("log-*")[-1]
    shutil.copyfile(theirs.data_dir / path.name, path)
    if has_snapshot:
        assert_damaged(ours.start(), "f", path)
    else:
        # With no other segment or snapshot to side with it, the manifest seems the stranger.
        result = ours.run_to_exit()
        assert result.returncode == 1 and "another folder" in result.stderr, result


def test_a_torn_unsynced_tail_is_not_damage(server, log_file, bloomgate):
    with log_file[0].open("ab") as log:
        log.write(random.Random(1).randbytes(100))
    assert bloomgate("verify", server.data_dir).returncode == 0
    server.start().add("f", ["after the tear"])
    server.crash_and_restart()
    assert all(server.check("f", EARLY + LATE + ["after the tear"]))


@pytest.mark.parametrize("damage", [flip_byte, cut_in_half, os.unlink])
def test_a_damaged_manifest_stops_the_start_and_costs_no_file(
        server, snapshot_file, bloomgate, damage):
    damage(server.data_dir / "manifest")
    before = folder_contents(server.data_dir)
    result = server.run_to_exit()
    assert result.returncode == 1 and "manifest" in result.stderr, result
    assert bloomgate("verify", server.data_dir).returncode == 1
    assert folder_contents(server.data_dir) == before


def test_verify_passes_a_sound_folder_and_changes_nothing(server, snapshot_file, bloomgate):
    before = folder_contents(server.data_dir)
    verdict = bloomgate("verify", server.data_dir)
    assert verdict.returncode == 0 and verdict.stdout, verdict
    assert folder_contents(server.data_dir) == before


def test_verify_does_not_pass_a_folder_that_is_not_there(bloomgate, home):
    assert bloomgate("verify", home / "typo").returncode != 0
    assert not (home / "typo").exists()


def test_salvage_leaves_the_folder_of_a_running_server_alone(server, bloomgate):
    verdict = bloomgate("verify", server.data_dir, "--salvage")
    assert verdict.returncode == 1 and "in use" in verdict.stdout + verdict.stderr, verdict


def test_salvage_names_the_filter_of_a_damaged_snapshot_and_keeps_the_others(
        server, snapshot_file, bloomgate):
    flip_byte(snapshot_file)
    verdict = bloomgate("verify", server.data_dir, "--salvage")
    assert verdict.returncode == 0 and "hurt" in verdict.stdout, verdict
    assert bloomgate("verify", server.data_dir).returncode == 0
    server.start()
    assert all(server.check("sound", EARLY + LATE))
    server.add("hurt", ["a"])


def test_salvage_keeps_what_precedes_the_damage_in_a_log(server, log_file, bloomgate):
    path, boundary = log_file
    flip_byte(path, boundary + 100)
    verdict = bloomgate("verify", server.data_dir, "--salvage")
    assert verdict.returncode == 0 and path.name in verdict.stdout, verdict
    assert bloomgate("verify", server.data_dir).returncode == 0
    server.start()
    assert all(server.check("f", EARLY + ["first in the log"]))
    assert server.add("new", ["a"]) == [True]


def test_a_copy_of_the_folder_restores_elsewhere(server, snapshot_file, serve, home):
    shutil.copytree(server.data_dir, home / "restored")
    shutil.rmtree(server.data_dir)
    assert all(serve(data_dir=home / "restored").check("sound", EARLY + LATE))
