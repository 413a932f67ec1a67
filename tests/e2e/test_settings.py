"""Flags, environment and file; declared filters; --check-config."""

import os
import re

import pytest

from client import Api
from support import MIB, REPOSITORY, folder_contents, wait_until


@pytest.fixture
def config(home):
    """Writes the TOML file, and returns the flag that names it."""
    def write(text):
        (home / "etc").mkdir(exist_ok=True)
        (home / "etc/bloomgate.toml").write_text(text)
        return f"--config={home}/etc/bloomgate.toml"
    return write


def assert_exit(result, status, *words):
    assert result.returncode == status, result
    assert all(word in result.stdout + result.stderr for word in words), result


def test_a_flag_beats_the_environment_which_beats_the_file(serve, config):
    server = serve(
        config('default_capacity = 1\ndefault_fpr = 0.1\ndefault_when_full = "degrade"'),
        "--default-capacity", 3,
        env={"BLOOMGATE_DEFAULT_CAPACITY": 2, "BLOOMGATE_DEFAULT_FPR": 0.2})
    info = server.create("f")
    assert (info["capacity"], info["fpr"], info["when_full"]) == (3, 0.2, "degrade")


def test_a_switch_can_be_turned_off_from_the_environment(serve, config):
    server = serve(config("no_auto_create = true"))
    server.try_add("f", ["a"]).expect(404)
    server.stop()
    server.env = {"BLOOMGATE_NO_AUTO_CREATE": "false"}
    assert server.start().add("f", ["a"]) == [True]


def test_defaults_take_units_and_apply_to_filters_made_by_an_add(serve):
    server = serve("--default-capacity", "1e4", "--default-fpr", "0.5%", "--default-ttl", "2d",
                   "--default-max-memory", "3Mi", "--max-memory", "50MB")
    server.add("f", ["a"])
    assert server.info("f").items() >= {
        "capacity": 10000, "fpr": 0.005, "ttl": 2 * 86400, "max_memory": 3 * MIB}.items()
    assert server.create("g", ttl=None)["ttl"] is None
    assert server.metric("memory_budget_bytes") == 50e6


def test_relative_paths_in_the_file_start_at_its_folder(serve, config, home):
    config('data_dir = "state"\ntoken_file = "tokens"\nlisten = "127.0.0.1:0"')
    (home / "etc/tokens").write_text("admin-secret\n")
    server = serve(env={"BLOOMGATE_CONFIG": "etc/bloomgate.toml"}, data_dir=None, listen=None)
    server.request("GET", "/v1/filters").expect(401)
    assert (home / "etc/state/lock").exists()


@pytest.mark.parametrize("source", ["environment", "file"])
def test_several_listeners_come_from_commas_or_an_array(serve, config, source):
    if source == "file":
        server = serve(config('listen = ["127.0.0.1:0", "127.0.0.1:0"]'), listen=None)
    else:
        server = serve(env={"BLOOMGATE_LISTEN": "127.0.0.1:0,127.0.0.1:0"}, listen=None)
    ports = re.findall(r"listening on http://127.0.0.1:(\d+)", server.log)
    assert [Api(("127.0.0.1", int(port))).add("f", ["a"]) for port in ports] == [[True], [False]]


@pytest.mark.parametrize("xdg, folder", [("xdg", "xdg"), (None, ".local/state")])
def test_the_default_data_folder_is_in_the_state_folder_and_is_logged(serve, home, xdg, folder):
    server = serve(data_dir=None, env={"XDG_STATE_HOME": home / xdg} if xdg else {})
    assert (home / folder / "bloomgate/lock").exists()
    assert str(home / folder / "bloomgate") in server.log


def test_the_variables_of_a_kubernetes_service_are_ignored(serve):
    address = "tcp://127.0.0.1:7420"
    serve(env={"BLOOMGATE_SERVICE_HOST": "127.0.0.1", "BLOOMGATE_SERVICE_PORT": 7420,
               "BLOOMGATE_SERVICE_PORT_HTTP": 7420, "BLOOMGATE_PORT": address,
               "BLOOMGATE_PORT_7420_TCP": address, "BLOOMGATE_PORT_7420_TCP_PROTO": "tcp"})


def test_the_log_level_silences_lesser_messages(make_server, home):
    server = make_server("--log-level", "error", listen=f"unix:{home}/api.sock")
    server.spawn().address = f"{home}/api.sock"

    def is_ready():
        try:
            return server.request("GET", "/readyz").status == 200
        except (FileNotFoundError, ConnectionRefusedError):
            return False

    wait_until(is_ready, "/readyz")
    server.stop()
    assert server.log == ""


def test_the_number_of_threads_follows_the_affinity_unless_it_is_given(serve):
    def count_threads(*flags):
        server = serve(*flags, wrapper=["taskset", "-c", min(os.sched_getaffinity(0))])
        count = len(os.listdir(f"/proc/{server.process.pid}/task"))
        server.stop()
        return count

    # A helper thread may be just ending, so the counts are good to one.
    assert count_threads("--threads", 9) - count_threads() in (7, 8, 9)


def test_an_unknown_setting_is_named_wherever_it_is(make_server, config):
    assert_exit(make_server("--colour", "red").run_to_exit(), 2, "--colour")
    assert_exit(make_server(env={"BLOOMGATE_COLOUR": "red"}).run_to_exit(), 2, "BLOOMGATE_COLOUR")
    assert_exit(make_server(config('colour = "red"')).run_to_exit(), 2, "colour")
    assert_exit(make_server(config("[filters.f]\ncolour = 1")).run_to_exit(), 2, "colour")
    assert_exit(make_server(config("check_config = true")).run_to_exit(), 2, "check_config")


@pytest.mark.parametrize("flag, value", [
    ("fsync", "never"), ("threads", "0"), ("threads", "two"), ("max-memory", "12 parsecs"),
    ("snapshot-interval", "soon"), ("listen", "127.0.0.1:99999"), ("listen", "127.0.0.1"),
    ("default-fpr", "1"), ("default-capacity", "1e18"), ("default-when-full", "explode"),
    ("log-format", "xml"), ("alertmanager", "127.0.0.1:9093"),
    ("log-level", "loud"), ("alert-webhook", "ftp://127.0.0.1/"), ("max-connections", "-1")])
def test_a_wrong_value_is_named_before_anything_is_created(make_server, flag, value):
    server = make_server(f"--{flag}={value}")
    assert_exit(server.run_to_exit(), 2, flag)
    assert not server.data_dir.exists()


def test_a_missing_or_malformed_file_is_named(make_server, config):
    assert_exit(make_server("--config", "absent.toml").run_to_exit(), 2, "absent.toml")
    assert_exit(make_server(config("threads = = 2")).run_to_exit(), 2, "bloomgate.toml")


def test_help_lists_every_documented_flag(bloomgate):
    flags = re.findall(r"`(--[a-z-]+)", (REPOSITORY / "docs/configuration.md").read_text())
    assert len(flags) > 20
    assert_exit(bloomgate("serve", "--help"), 0, *flags)


def test_declared_filters_exist_once_the_server_is_ready(serve, config):
    server = serve(config('[filters.seen]\ncapacity = 1e4\nfpr = 1e-6\n'
                          '[filters."blocked/ips"]\nwhen_full = "reject"'))
    assert [(info["name"], info["capacity"], info["fpr"], info["when_full"])
            for info in server.filters()] == [
        ("blocked/ips", 1000000, 0.01, "reject"), ("seen", 10000, 1e-6, "grow")]


def test_a_changed_declaration_is_patched_in_and_a_removed_one_deletes_nothing(serve, config):
    server = serve(config("[filters.f]\ncapacity = 100\nfpr = 1e-6\n[filters.g]"))
    server.add("f", ["a"])
    server.change("f", max_memory=MIB)
    config('[filters.f]\ncapacity = 500\nwhen_full = "reject"')
    for _ in range(2):
        server.crash_and_restart()
        assert server.info("f").items() >= {
            "capacity": 500, "when_full": "reject", "fpr": 1e-6, "max_memory": MIB, "layers": 2,
            "items": 1}.items()
    assert server.check("f", ["a"]) == [True]
    assert server.names() == ["f", "g"]


@pytest.mark.parametrize("change", ["fpr = 0.001", "capacity = 50"])
def test_an_impossible_declaration_stops_the_start_before_any_is_applied(serve, config, change):
    server = serve(config("[filters.b]\ncapacity = 100\n[filters.seen]\ncapacity = 100"))
    server.add("seen", ["a"])
    before = server.filters()
    server.stop()
    config(f"[filters.a]\n[filters.b]\ncapacity = 200\n[filters.seen]\n{change}")
    for flags in [["--check-config"], []]:
        assert_exit(server.run_to_exit(*flags), 2, "seen", change.split()[0])
    config("")
    assert server.start().filters() == before


def test_check_config_creates_nothing_and_accepts_the_example(make_server):
    server = make_server("--config", REPOSITORY / "config/example.toml")
    result = server.run_to_exit("--check-config")
    assert result.returncode == 0 and result.stdout, result
    assert not server.data_dir.exists()


def test_check_config_runs_beside_the_server_and_sees_its_filters(server, make_server, config):
    server.create("seen", capacity=100)
    server.snapshot()
    server.create("recent", capacity=100)
    before = folder_contents(server.data_dir)

    def check(text):
        twin = make_server(config(text), listen="%s:%d" % server.address)
        return twin.run_to_exit("--check-config")

    assert_exit(check("[filters.seen]\ncapacity = 200\n[filters.new]"), 0)
    assert_exit(check("[filters.seen]\nfpr = 0.2"), 2, "seen", "fpr")
    assert_exit(check("[filters.recent]\nfpr = 0.2"), 2, "recent", "fpr")
    after = folder_contents(server.data_dir)
    assert {**after, "synced": None} == {**before, "synced": None}


def test_check_config_holds_the_declarations_together_against_the_budget(make_server, config):
    server = make_server(config("[filters.a]"), "--max-memory", "2MiB")
    assert_exit(server.run_to_exit("--check-config"), 0)
    config("[filters.a]\n[filters.b]")
    assert_exit(server.run_to_exit("--check-config"), 2, "memory")


def test_check_config_reads_the_token_file_and_the_certificate(make_server, certificate, home):
    (home / "tokens").write_text("admin-secret\n")
    server = make_server("--token-file", home / "tokens", *certificate.flags)
    assert_exit(server.run_to_exit("--check-config"), 0)
    (home / "tokens").write_text("short\n")
    assert_exit(server.run_to_exit("--check-config"), 2, "tokens")
    (home / "tokens").write_text("admin-secret\n")
    certificate.cert.write_text("not a certificate")
    assert_exit(server.run_to_exit("--check-config"), 2, certificate.cert.name)


@pytest.mark.parametrize("flag", ["--listen", "--ops-listen", "--redis-listen"])
def test_a_listen_address_that_does_not_resolve_exits_with_a_status_that_is_retried(
        make_server, flag):
    # A DNS query cannot hold a label of this length, so the resolver fails without sending one.
    result = make_server(flag, "x" * 300 + ":0").run_to_exit()
    assert result.returncode == 1 and "cannot listen on" in result.stderr
    assert make_server(flag, "no-port").run_to_exit().returncode == 2
