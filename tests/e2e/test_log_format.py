"""JSON logs, and the health check beside a server: what a container runtime sees."""

import json
import os
from datetime import datetime

import pytest

from support import EXACT, Certificate, make_keys


def read_entries(log):
    entries = [json.loads(line) for line in log.splitlines()]
    for entry in entries:
        assert list(entry) == ["time", "level", "message"]
        datetime.strptime(entry["time"], "%Y-%m-%dT%H:%M:%S.%f%z")
    return entries


def test_each_line_is_one_object_whatever_the_names_hold(make_server, home):
    folder = home / os.fsdecode(b'a"\\\n\x1b\xff%v')
    server = make_server("--log-format", "json", data_dir=folder).spawn()
    server.address = ("127.0.0.1", int(server.wait_for_log(r'listening on \S+:(\d+)"')[1]))
    name = '"}\n\\\u2028日本'
    server.wait_ready().create(name, capacity=10, fpr=EXACT, when_full="reject")
    server.add(name, make_keys(10))
    server.wait_for_log("alert firing")
    server.stop()
    entries = read_entries(server.log)
    assert entries[0]["message"].endswith('a"\\\n\x1b\ufffd%v')
    assert any(entry["level"] == "warning" and "日本" in entry["message"] for entry in entries)
    assert (entries[-1]["level"], entries[-1]["message"]) == ("info", "stopping")


def test_a_failed_start_is_json_by_flag_variable_and_file(make_server, home):
    (home / "c.toml").write_text('log_format = "json"\n[filters.f]\nmust_exist = true')
    for server in [make_server("--log-format=json", "--threads=0"),
                   make_server("--threads=0", env={"BLOOMGATE_LOG_FORMAT": "json"}),
                   make_server("--config=c.toml")]:
        assert read_entries(server.run_to_exit().stderr)[-1]["level"] == "error"
    result = make_server("--config=c.toml", "--log-format=text").run_to_exit()
    assert "Z error " in result.stderr


def test_health_finds_the_server_by_its_variables(serve, bloomgate, home):
    path = f"unix:{home}/api.sock"
    server = serve("--ops-listen", "127.0.0.1:0", listen=path)
    port = server.ops().address[1]
    (home / "c.toml").write_text(f'listen = "{path}"')
    gone = f"unix:{home}/gone.sock"
    for env, status in [
            ({"LISTEN": path}, 0), ({"CONFIG": "c.toml"}, 0), ({"LISTEN": f"0.0.0.0:{port}"}, 0),
            ({"LISTEN": gone, "OPS_LISTEN": f"0.0.0.0:{port},{gone}"}, 0), ({"LISTEN": gone}, 1),
            ({"LISTEN": path, "URL": gone}, 1), ({"LISTEN": "nonsense"}, 1),
            ({"LISTEN": "127.0.0.1:0"}, 1)]:
        result = bloomgate("health", env={f"BLOOMGATE_{key}": env[key] for key in env})
        assert result.returncode == status, (env, result.stderr)


@pytest.mark.parametrize("is_own", [True, False])
def test_health_trusts_just_the_servers_own_certificate(make_server, bloomgate, home, is_own):
    served = Certificate(home, "served")
    # An address that the certificate does not name.
    server = make_server(*served.flags, listen="127.0.0.2:0").spawn()
    address = server.wait_for_log(r"listening on https://(\S+)\s")[1]
    known = served if is_own else Certificate(home, "other")
    result = bloomgate("health", "--live", env={
        "BLOOMGATE_LISTEN": address, "BLOOMGATE_TLS_CERT": known.cert,
        "BLOOMGATE_TLS_KEY": known.key})
    assert result.returncode == (0 if is_own else 1), result.stderr
