"""The sidecar example's own arguments and configuration, run by the binary."""

import base64
import re

import yaml

from client import Api
from support import EXACT, REPOSITORY, wait_until

EXAMPLE = REPOSITORY / "deploy/sidecar/example.yaml"


def stage(root, pod, container, objects):
    """Lays out a container's volumes under `root`, and returns its arguments for that layout.

    `objects` holds the ConfigMaps and Secrets that the pod names.
    """
    data = {(item["kind"], item["metadata"]["name"]): item.get("data") for item in objects}
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    mounted = "|".join(re.escape(mount["mountPath"]) for mount in container["volumeMounts"])

    def relocate(text):
        return re.sub(mounted, lambda path: f"{root}{path[0]}", text)

    for mount in container["volumeMounts"]:
        folder = root / mount["mountPath"].lstrip("/")
        folder.mkdir(parents=True, exist_ok=True)
        volume = volumes.get(mount["name"], {})
        if source := volume.get("configMap"):
            for name, text in data["ConfigMap", source["name"]].items():
                (folder / name).write_text(relocate(text))
        if source := volume.get("secret"):
            secret = data["Secret", source["secretName"]]
            for item in source.get("items") or [{"key": key, "path": key} for key in secret]:
                (folder / item["path"]).write_bytes(base64.b64decode(secret[item["key"]]))
    return [relocate(argument) for argument in container["args"]]


def on_free_ports(arguments):
    return [re.sub(r"=[\d.]+:\d+$", "=127.0.0.1:0", argument) for argument in arguments]


def logged_address(server, what):
    return "127.0.0.1", int(server.wait_for_log(what + r" on https?://127\.0\.0\.1:(\d+)\D")[1])


def example():
    config, deployment = yaml.safe_load_all(EXAMPLE.read_text())
    pod = deployment["spec"]["template"]["spec"]
    return config, pod, pod["initContainers"][0]


def test_only_the_probes_port_is_open_to_other_pods():
    _, _, sidecar = example()
    [(flag, port)] = re.findall(r"--([\w-]*listen)=(?!unix:|127\.0\.0\.1:)\S+:(\d+)",
                                " ".join(sidecar["args"]))
    assert flag == "ops-listen"
    for probe in ["startupProbe", "readinessProbe", "livenessProbe"]:
        assert sidecar[probe]["httpGet"]["port"] == int(port)


def test_the_example_holds_the_app_back_and_then_serves_it(home, serve, make_server, bloomgate):
    config, pod, sidecar = example()
    (home / "tokens").write_text("operator-token\nfollower-token admin blocklist\n")
    central = serve("--token-file", home / "tokens", token="operator-token")
    config["data"]["bloomgate.toml"] = (
        config["data"]["bloomgate.toml"].replace("bloomgate:7420", "%s:%d" % central.address)
        .replace('follow_interval = "30s"', 'follow_interval = "1s"'))
    secret = {"kind": "Secret", "metadata": {"name": "bloomgate"},
              "data": {"follower-token": base64.b64encode(b"follower-token")}}
    command, *flags = on_free_ports(stage(home, pod, sidecar, [config, secret]))
    assert command == "serve"
    server = make_server(*flags, listen=None, data_dir=None).spawn()
    ops = Api(logged_address(server, "health and metrics"))

    def probe(name):
        return ops.request("GET", sidecar[name]["httpGet"]["path"]).status

    wait_until(lambda: central.metric("errors_total", code="not_found"), "a failed fetch")
    assert (probe("livenessProbe"), probe("startupProbe")) == (200, 503)
    central.create("draft", fpr=EXACT, capacity=100)
    central.add("draft", ["bad"])
    central.change("draft", name="blocklist")
    wait_until(lambda: probe("startupProbe") == 200, "the first fetch")
    assert probe("readinessProbe") == 200

    [variable] = pod["containers"][0]["env"]
    app = {variable["name"]: variable["value"].replace("unix:", f"unix:{home}")}
    assert bloomgate("check", "blocklist", "bad", "good", env=app).stdout == "bad\n"
    local = Api(logged_address(server, "listening"))
    assert local.add("recent", ["a", "a"]) == [True, False]
    assert 400 <= local.try_add("blocklist", ["good"]).status < 500
    local.try_add("recnet", ["a"]).expect(404)
