"""Creating, listing, changing, clearing and deleting filters, and what happens when they fill."""

import math
import time
from urllib.parse import quote_plus

import pytest

from client import encode_request, filter_path
from support import EXACT, MIB, make_keys, wait_until

DEFAULTS = {"kind": "bloom", "capacity": 1000000, "fpr": 0.01, "when_full": "grow",
            "normalize": "none", "window": None, "renew": False, "max_memory": None, "ttl": None,
            "expires_at": None, "sort_query": False, "drop_params": []}
EMPTY = {"items": 0, "layers": 1, "estimated_fpr": 0}


def test_a_put_without_a_body_creates_an_empty_filter_with_the_defaults(server):
    info = server.request("PUT", "/v1/filters/f").expect(201)
    assert info == server.info("f")
    assert info.items() >= {"name": "f", "current_capacity": 1000000, **DEFAULTS, **EMPTY}.items()


def test_settings_take_exponents_and_units(server):
    body = (b'{"capacity":1e4,"fpr":1e-6,"when_full":"reject","max_memory":"2MiB","ttl":"36h",'
            b'"kind":"bloom","normalize":"none","window":null}')
    info = server.request("PUT", "/v1/filters/f", body).expect(201)
    assert info.items() >= {"capacity": 10000, "fpr": 1e-6, "when_full": "reject",
                            "max_memory": 2 * MIB, "ttl": 36 * 3600}.items()
    assert info["expires_at"] == pytest.approx(time.time() + 36 * 3600, abs=120)


def test_a_repeated_put_keeps_the_keys_and_other_settings_conflict(server):
    server.create("f", capacity=100)
    server.add("f", ["a"])
    before = server.info("f")
    assert server.request("PUT", "/v1/filters/f", {"capacity": 100}).expect(200) == before
    for other in [{"capacity": 200}, {"fpr": 0.1}, {"when_full": "reject"}, {"ttl": 60},
                  {"kind": "cuckoo"}, {"window": 60}, {"normalize": "url"}]:
        server.request("PUT", "/v1/filters/f", {"capacity": 100, **other}).refused(409, "conflict")
    assert server.info("f") == before


def test_an_add_creates_an_unknown_filter_with_the_defaults(server):
    assert server.add("f", ["a"]) == [True]
    assert server.info("f").items() >= {**DEFAULTS, "items": 1}.items()


def test_no_auto_create_refuses_an_add_to_an_unknown_filter(serve):
    server = serve("--no-auto-create")
    server.try_add("f", ["a"]).refused(404, "not_found")
    server.create("f")
    assert server.add("f", ["a"]) == [True]


def test_other_calls_on_an_unknown_filter_are_404_and_create_nothing(server):
    for method, rest, body in [("POST", "/check", {"key": "a"}), ("GET", "/check?key=a", None),
                               ("GET", "", None), ("PATCH", "", {"ttl": 60}),
                               ("POST", "/clear", None), ("DELETE", "", None)]:
        server.request(method, f"/v1/filters/seem{rest}", body).refused(404, "not_found", "seem")
    server.request("PUT", "/v1/filters/f", {"like": "seem"}).refused(404, "not_found", "seem")
    assert server.names() == []


def test_like_takes_the_settings_but_not_the_keys_and_yields_to_its_neighbours(server):
    model = server.create("model", capacity=500, fpr=EXACT, when_full="reject", max_memory=MIB)
    server.add("model", ["a"])
    assert server.create("twin", like="model") == {**model, "name": "twin"}
    assert server.check("twin", ["a"]) == [False]
    larger = server.create("larger", like="model", capacity=900)
    assert (larger["capacity"], larger["fpr"], larger["when_full"]) == (900, EXACT, "reject")


def test_only_like_shares_the_secret_and_so_the_false_positives(server):
    server.create("model", capacity=1000, fpr=0.2)
    server.create("stranger", capacity=1000, fpr=0.2)
    server.create("twin", like="model")
    answers = {}
    for name in server.names():
        server.add(name, make_keys(900))
        answers[name] = server.check(name, make_keys(2000, "unseen"))
    assert answers["twin"] == answers["model"] != answers["stranger"]


def test_the_list_is_sorted_and_comes_in_pages(server):
    names = [f"a b+&/{number:03}" for number in range(150)]
    with server.connect() as connection:
        connection.pipeline([encode_request("PUT", filter_path(name), {"capacity": 10})
                             for name in reversed(names)])
    assert server.names() == names[:100]
    assert server.filters()[0] == server.info(names[0])
    page = server.get("/v1/filters?limit=50")
    pages = [page]
    while page["next"] is not None:
        page = server.get(f"/v1/filters?limit=50&after={quote_plus(page['next'])}")
        pages.append(page)
    assert [[info["name"] for info in page["filters"]] for page in pages] == [
        names[:50], names[50:100], names[100:]]


def test_a_rename_moves_the_keys_and_frees_the_name(server):
    server.create("old", capacity=10, fpr=EXACT)
    server.add("old", ["a"])
    assert server.change("old", name="new")["name"] == "new"
    server.try_check("old", ["a"]).refused(404, "not_found")
    assert server.add("old", ["b"]) == [True]
    assert server.check("new", ["a", "b"]) == [True, False]


def test_a_patch_sets_and_removes_max_memory_and_ttl_and_leaves_the_rest(server):
    before = server.create("f", capacity=10, when_full="reject")
    info = server.change("f", max_memory="1MB", ttl=90)
    assert (info["max_memory"], info["ttl"], info["when_full"]) == (1000000, 90, "reject")
    assert server.change("f", max_memory=None, ttl=None) == before


def test_a_patch_that_conflicts_applies_none_of_its_changes(server):
    server.create("f", capacity=100000)
    server.create("taken", capacity=10)
    before = server.filters()
    for change, cause in [({"capacity": 99999}, "capacity"), ({"fpr": 0.02}, "fpr"),
                          ({"name": "taken"}, "taken"), ({"max_memory": 5000}, "max_memory")]:
        reply = server.request("PATCH", "/v1/filters/f", {"when_full": "reject", **change})
        reply.refused(409, "conflict", cause)
    assert server.filters() == before


def test_a_higher_capacity_adds_a_layer_and_makes_room(server):
    keys = make_keys(1000)
    server.create("f", capacity=100, fpr=EXACT, when_full="reject")
    server.add("f", keys[:100])
    info = server.change("f", capacity=1000)
    assert (info["capacity"], info["layers"], info["items"]) == (1000, 2, 100)
    assert server.add("f", keys) == [False] * 100 + [True] * 900


def test_clear_forgets_the_keys_and_the_growth(server):
    keys = make_keys(1000)
    fresh = server.create("f", capacity=10)
    server.add("f", keys)
    assert server.clear("f") == fresh
    assert not any(server.check("f", keys))


def test_a_deleted_filter_leaves_nothing_to_its_successor(server):
    server.add("f", ["a"])
    server.delete("f")
    assert server.names() == []
    server.create("f")
    assert server.check("f", ["a"]) == [False]


def test_a_filter_is_deleted_after_its_ttl_unless_that_was_removed(server):
    server.create("spared", ttl=2)
    server.change("spared", ttl=None)
    expires_at = server.create("brief", ttl=2)["expires_at"]
    wait_until(lambda: "brief" not in server.names(), "the expiry")
    assert time.time() > expires_at - 1
    server.crash_and_restart()
    assert server.names() == ["spared"]


def test_a_growing_filter_keeps_its_keys_and_its_rate(server):
    keys = make_keys(50000)
    server.create("f", capacity=100)
    added = sum(sum(server.add("f", keys[at:at + 5000])) for at in range(0, len(keys), 5000))
    info = server.info("f")
    assert info["layers"] > 1 and info["capacity"] == 100
    assert added == info["items"] <= info["current_capacity"]
    assert all(server.check("f", keys))
    # The rate of so small a first layer varies with the secret.
    assert sum(server.check("f", make_keys(50000, "unseen"))) < 50000 * 0.02


def test_reject_refuses_a_whole_batch_whose_new_keys_do_not_fit(server):
    keys = make_keys(101)
    server.create("f", capacity=100, fpr=EXACT, when_full="reject")
    server.add("f", keys[:95])
    server.try_add("f", keys[95:]).refused(507, "filter_full")
    assert not any(server.check("f", keys[95:]))
    assert sum(server.add("f", keys[:100] * 2)) == 5
    assert not any(server.add("f", keys[:100]))
    server.try_add("f", keys[100:]).refused(507, "filter_full")
    server.change("f", when_full="grow")
    assert server.add("f", keys[100:]) == [True]


def test_degrade_takes_every_key_and_reports_the_rising_rate(server):
    keys = make_keys(50000)
    fresh = server.create("f", capacity=10000, when_full="degrade")
    server.add("f", keys)
    assert all(server.check("f", keys))
    info = server.info("f")
    assert (info["layers"], info["memory_bytes"]) == (1, fresh["memory_bytes"])
    measured = sum(server.check("f", make_keys(20000, "unseen"))) / 20000
    assert measured > 0.1
    assert info["estimated_fpr"] == pytest.approx(measured, rel=0.1)


def test_a_growing_filter_stopped_by_its_max_memory_rejects(server):
    server.create("f", capacity=1000, fpr=EXACT, max_memory="32KiB")
    server.add("f", make_keys(1000))
    before = server.info("f")
    server.try_add("f", make_keys(20000)).refused(507, "filter_full")
    assert server.info("f") == before
    server.change("f", max_memory=None)
    assert sum(server.add("f", make_keys(20000))) == 19000


@pytest.mark.parametrize("when_full, fpr, most_bits", [
    ("reject", 0.01, 10.0), ("grow", 0.01, 10.7),
    ("reject", 1e-6, 1.05 * -math.log(1e-6) / math.log(2) ** 2)])
def test_a_filter_takes_few_bits_for_each_key(server, when_full, fpr, most_bits):
    for capacity in [100000, 10000000]:
        info = server.create(str(capacity), capacity=capacity, fpr=fpr, when_full=when_full)
        assert -math.log2(fpr) < info["memory_bytes"] * 8 / capacity <= most_bits
