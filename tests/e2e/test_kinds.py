"""What holds for every kind of filter, and which settings go together."""

import itertools

import pytest

from support import EXACT, KINDS, every_kind, in_parallel, make_keys

CONFLICTING_SETTINGS = [
    ({"kind": "counting", "when_full": "grow"}, "cuckoo"),
    ({"kind": "cuckoo", "when_full": "degrade"}, "degrade"),
    ({"kind": "cuckoo", "fpr": 1e-13}, "1e-12"),
    ({"kind": "counting", "window": "1h"}, "bloom"),
    ({"kind": "cuckoo", "window": "1h"}, "bloom"),
    ({"renew": True}, "window"),
]


@every_kind
def test_a_filter_filled_to_capacity_keeps_its_keys_and_its_rate(server, settings):
    server.create("f", capacity=20000, when_full="reject", **settings)
    keys, strangers = make_keys(20000), make_keys(50000, "stranger")
    server.add("f", keys)
    before, answers = server.info("f"), server.check("f", strangers)
    assert sum(answers) < 620  # Five standard deviations above 1%.
    server.crash_and_restart()
    assert server.info("f") == before
    assert all(server.check("f", keys)) and server.check("f", strangers) == answers


@every_kind
def test_a_full_filter_refuses_a_batch_whole_until_it_is_cleared(server, settings):
    server.create("f", capacity=100, fpr=EXACT, when_full="reject", **settings)
    server.add("f", make_keys(99))
    server.try_add("f", ["a", "b"]).refused(507, "filter_full")
    assert server.check("f", ["a", "b"]) == [False, False]
    assert server.add("f", ["a", "a", "key-0"]) == [True, False, False]
    assert server.clear("f").items() >= {"items": 0, "kind": settings.get("kind", "bloom")}.items()
    assert all(server.add("f", make_keys(100)))


def test_every_kind_has_gauges_and_alerts(server):
    for name, settings in KINDS.items():
        server.create(name, capacity=100, fpr=EXACT, when_full="reject", **settings)
        server.add(name, make_keys(100))
        for gauge in ["filter_items", "filter_capacity_items"]:
            assert server.metric(gauge, filter=name) == 100
    server.wait_for_alerts(*itertools.product(["NearCapacity", "FilterFull"], KINDS))


@pytest.mark.concurrent
@every_kind
def test_of_callers_that_add_the_same_keys_one_hears_added(serve, settings):
    server = serve("--threads", 3)
    grows = settings != KINDS["counting"]
    server.create("f", capacity=100 if grows else 4000, fpr=EXACT, **settings)
    batches = [make_keys(100, number) for number in range(40)]

    def add_all():
        return [added for keys in batches for added in server.add("f", keys)]

    assert {sum(answers) for answers in zip(*in_parallel(add_all, add_all, add_all))} == {1}


def test_settings_that_do_not_go_together_are_refused(server):
    for settings, word in CONFLICTING_SETTINGS:
        server.request("PUT", "/v1/filters/f", settings).refused(400, "invalid", word)
    assert server.names() == []


def test_kind_window_and_a_counting_filters_capacity_are_fixed(server):
    assert server.create("counting", kind="counting", capacity=10)["when_full"] == "reject"
    server.create("window", window="1h", capacity=10)
    before = server.filters()
    for name, change in [("counting", {"kind": "bloom"}), ("counting", {"capacity": 20}),
                         ("window", {"window": "2h"}), ("window", {"window": None})]:
        server.request("PATCH", f"/v1/filters/{name}", change).refused(409, "conflict", *change)
    server.request("PATCH", "/v1/filters/counting", {"when_full": "grow"}).refused(400, "invalid")
    assert server.filters() == before


def test_the_configuration_can_choose_kinds_and_windows(serve, home):
    (home / "config.toml").write_text(
        'default_kind = "counting"\n[filters.ids]\nkind = "bloom"\nwindow = "2h"\nrenew = true\n')
    server = serve("--config", home / "config.toml")
    server.add("f", ["a"])
    assert server.remove("f", ["a"]) == [True]
    assert server.info("ids").items() >= {"window": 7200, "renew": True}.items()

    server = serve("--default-window", "1h", data_dir=home / "other")
    server.add("f", ["a"])
    assert server.info("f")["window"] == 3600
    assert server.create("g", kind="cuckoo")["window"] is None


def test_counting_and_cuckoo_filters_keep_their_bounds_on_memory(server):
    def size(name, **settings):
        return server.create(name, capacity=1e6, when_full="reject", **settings)["memory_bytes"]

    for fpr in [0.01, 1e-4]:
        assert size(f"counting{fpr}", kind="counting", fpr=fpr) <= 4.3 * size(f"{fpr}", fpr=fpr)
    assert size("cuckoo", kind="cuckoo", fpr=1e-4) * 8 < 19.2e6


@pytest.mark.parametrize("flags, auto_fpr, bloom_fpr, removable_fpr", [
    ([], 0.01, 0.01, 1e-9),
    (["--default-kind", "cuckoo"], 1e-9, 0.01, 1e-9),
    (["--default-kind", "counting", "--default-fpr", 0.01], 0.01, 0.01, 0.01),
    (["--default-fpr", 0.001], 0.001, 0.001, 0.001)])
def test_the_default_fpr_depends_on_the_kind_unless_it_is_configured(
        serve, home, flags, auto_fpr, bloom_fpr, removable_fpr):
    (home / "config.toml").write_text('[filters.declared]\nkind = "cuckoo"\n')
    server = serve("--config", home / "config.toml", "--default-capacity", 100, *flags)
    assert server.info("declared")["fpr"] == removable_fpr
    server.delete("declared")
    for name, expected in [("declared", removable_fpr), ("auto", auto_fpr)]:
        server.add(name, ["a"])
        assert server.info(name)["fpr"] == expected
    assert server.create("bloom", kind="bloom")["fpr"] == bloom_fpr
    for kind in ["counting", "cuckoo"]:
        assert server.create(kind, kind=kind)["fpr"] == removable_fpr
        server.request("PUT", f"/v1/filters/{kind}", {"kind": kind}).expect(200)
        assert server.create(f"{kind}-like", like="bloom", kind=kind)["fpr"] == removable_fpr
        assert server.create(f"{kind}-explicit", kind=kind, fpr=0.1)["fpr"] == 0.1
        assert server.request("POST", "/v1/size", {"kind": kind}).expect()["fpr"] == 1e-9


def test_like_passes_on_its_fpr_unless_that_is_too_high_for_another_removable_kind(server):
    for index, (model_kind, model_fpr, kind, expected) in enumerate([
            ("cuckoo", 0.01, "cuckoo", 0.01), ("counting", 0.01, "cuckoo", 1e-9),
            ("bloom", 1e-12, "counting", 1e-12), ("cuckoo", 1e-4, "bloom", 1e-4)]):
        server.create(f"model{index}", kind=model_kind, fpr=model_fpr, capacity=100)
        assert server.create(f"copy{index}", like=f"model{index}", kind=kind)["fpr"] == expected


@pytest.mark.parametrize("kind", ["counting", "cuckoo"])
def test_a_filter_stored_at_the_former_default_fpr_keeps_it(serve, home, kind):
    server = serve("--default-fpr", 0.01, "--default-capacity", 100)
    server.create("model")
    requests = {"plain": {"kind": kind}, "like": {"kind": kind, "like": "model"}}
    for name, settings in requests.items():
        server.create(name, **settings)
    server.create("other", kind=kind, fpr=0.1)
    server.add("plain", ["a"])
    server.stop()

    (home / "config.toml").write_text(f'[filters.plain]\nkind = "{kind}"\n')
    server = serve("--config", home / "config.toml", "--default-capacity", 100)
    for name, settings in requests.items():
        assert server.request("PUT", f"/v1/filters/{name}", settings).expect(200)["fpr"] == 0.01
    assert server.check("plain", ["a"]) == [True]
    for name, settings in [("plain", {"kind": kind, "fpr": 1e-9}), ("other", {"kind": kind})]:
        server.request("PUT", f"/v1/filters/{name}", settings).refused(409, "conflict", "fpr")
