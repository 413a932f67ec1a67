"""Steps of the wall clock."""

import os
import time
from pathlib import Path

import pytest

from clocks import DAY, HOUR, MINUTE, ShiftedClock
from resp_client import REDIS_LISTEN
from support import EXACT, replace_file, wait_until

STEP_HOLD_SECONDS = 5 * MINUTE


@pytest.fixture
def clock(home):
    return ShiftedClock(home)


def advance_one_generation(server, clock, name):
    """For a 4-hour window that is ahead of the clock, and has keys in its last generations."""
    # Expiry has seen the newest generation once it has deleted a filter that was created later.
    server.create("marker", capacity=1, ttl=1)
    clock.advance(2)
    wait_until(lambda: "marker" not in server.names(), "the marker to expire")
    path = f"/v1/filters/{name}/export"
    etag = server.request("GET", path).headers["etag"]
    clock.advance(HOUR + 1)
    wait_until(lambda: server.request("GET", path).headers["etag"] != etag, "the next generation")


@pytest.mark.skipif(bool(os.environ.get("SANITIZER")),
                    reason="libfaketime allocates inside the sanitizer's own clock_gettime calls")
@pytest.mark.parametrize("step", ["+2d", "-2d"])
def test_a_brief_step_is_logged_and_changes_nothing(serve, dial, home, step):
    [library] = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    offset_path = home / "faketime"
    offset_path.write_text("+0")
    server = serve(*REDIS_LISTEN, env={
        "LD_PRELOAD": library, "FAKETIME_TIMESTAMP_FILE": offset_path, "FAKETIME_NO_CACHE": 1,
        "FAKETIME_DONT_FAKE_MONOTONIC": 1})
    server.create("ttl", capacity=10, ttl=DAY)
    server.create("day", capacity=100, fpr=EXACT, window=DAY)
    server.create("second", capacity=100, fpr=EXACT, window=1)
    server.add("day", ["before"])

    replace_file(offset_path, step)
    server.wait_for_log(rf"the wall clock stepped to \{step[0]}17\d{{4}}\.")
    assert server.add("day", ["before", "during"]) == [False, True]
    server.add("second", ["during"])
    expires_at = server.create("created during", capacity=10, ttl=DAY)["expires_at"]
    assert expires_at == pytest.approx(time.time() + DAY, abs=HOUR)
    assert dial(server)("TTL", "ttl") == pytest.approx(DAY, abs=HOUR)

    replace_file(offset_path, "+0")
    server.wait_for_log("the wall clock agrees")
    wait_until(lambda: server.info("second")["layers"] == 0, "the short window to expire")
    server.stop()
    server.start()
    assert server.names() == ["created during", "day", "second", "ttl"]
    assert server.check("day", ["before", "during"]) == [True, True]


def test_a_step_forward_is_followed_once_it_has_lasted(serve, clock):
    server = serve(env=clock.env)
    server.create("ttl", capacity=10, ttl=DAY)
    server.create("window", capacity=100, fpr=EXACT, window=DAY)
    server.add("window", ["a"])
    clock.step_wall_clock(2 * DAY)
    server.wait_for_log("the wall clock stepped")
    assert server.check("window", ["a"]) == [True]
    clock.advance(STEP_HOLD_SECONDS)
    server.wait_for_log("has lasted")
    assert server.check("window", ["a"]) == [False]
    wait_until(lambda: server.names() == ["window"], "the ttl to end")


def test_a_suspend_counts_at_once_and_is_no_step(serve, clock):
    server = serve(env=clock.env)
    server.create("ttl", capacity=10, ttl=DAY)
    clock.advance(DAY)
    wait_until(lambda: server.names() == [], "the ttl to end")
    assert "wall clock" not in server.log


def test_a_window_goes_on_expiring_keys_after_a_lasting_step_back(serve, clock):
    server = serve(env=clock.env)
    server.create("f", capacity=100, fpr=EXACT, window=4 * HOUR)
    server.add("f", ["before"])
    clock.step_wall_clock(-365 * DAY)
    server.wait_for_log("the wall clock stepped")
    clock.advance(STEP_HOLD_SECONDS)
    server.wait_for_log("has lasted")
    server.add("f", ["after"])
    for _ in range(5):
        assert server.check("f", ["before", "after"]) == [True, True]
        advance_one_generation(server, clock, "f")
    assert server.check("f", ["before", "after"]) == [False, False]


def test_a_cluster_goes_on_expiring_keys_after_a_restart_with_an_earlier_clock(cluster, clock):
    first, second = (cluster.start_node(env=clock.env) for _ in range(2))
    first.create("f", capacity=100, fpr=EXACT, window=4 * HOUR)
    first.add("f", ["before"])
    for node in [first, second]:
        node.stop()
    clock.step_wall_clock(-365 * DAY)
    first.start().add("f", ["after"])
    for _ in range(5):
        assert first.check("f", ["before", "after"]) == [True, True]
        advance_one_generation(first, clock, "f")
    assert second.start().add("f", ["before", "after"]) == [True, True]
