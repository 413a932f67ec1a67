"""Runs the server under test, and the few other things that several topics need."""

import math
import os
import re
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from client import PATIENCE_SECONDS, Api

REPOSITORY = Path(__file__).resolve().parents[2]
BINARY = Path(
    os.environ.get("BLOOMGATE_BINARY_UNDER_TEST") or REPOSITORY / "build/bloomgate").resolve()
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|FATAL|SUMMARY): \w+Sanitizer|: runtime error: ")
KIB = 1 << 10
MIB = 1 << 20
# Each filter has a random secret, so tests that assert "absent" need a rate that never shows.
EXACT = 1e-12
KINDS = {"bloom": {}, "window": {"window": "1h"}, "counting": {"kind": "counting"},
         "cuckoo": {"kind": "cuckoo"}}

every_kind = pytest.mark.parametrize("settings", KINDS.values(), ids=KINDS)
measures_memory = pytest.mark.skipif(
    bool(os.environ.get("SANITIZER")), reason="sanitizers need memory of their own")


def resident_cap(most_bytes):
    """Sets `most_resident`, where prlimit would also count memory that is mapped but untouched."""
    return pytest.mark.parametrize("most_resident", [
        pytest.param(math.inf, id="uncapped"),
        pytest.param(most_bytes, id="capped", marks=measures_memory)])


def skip_unprivileged(reason):
    """Skips a test that lacks a privilege. With CI=true it fails, so that CI cannot omit it."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI=true does not allow a skip for lack of privileges: {reason}")
    pytest.skip(reason)


def make_keys(count, prefix="key"):
    return [f"{prefix}-{number}" for number in range(count)]


def wait_until(probe, what):
    """Returns the first true value of probe()."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    pause = 0.002
    while not (value := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
        pause = min(pause * 1.3, 0.05)
    return value


def in_parallel(*tasks):
    """Returns the results of the tasks, or raises what one of them raised."""
    with ThreadPoolExecutor(len(tasks)) as pool:
        return [future.result() for future in [pool.submit(task) for task in tasks]]


def replace_file(path, text):
    """Atomically, so that a reload never sees half of the text."""
    draft = path.with_name(path.name + ".new")
    draft.write_text(text)
    draft.replace(path)


def folder_contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def clean_environment(home, extra=None):
    """Without the caller's settings, state folder and proxies."""
    kept = {name: value for name, value in os.environ.items()
            if not re.match(r"BLOOMGATE_|XDG_|\w+_proxy$", name, re.IGNORECASE)}
    return {**kept, "HOME": str(home), **{name: str(text) for name, text in (extra or {}).items()}}


def run_program(home, *command, env=None, stdin=""):
    result = subprocess.run(
        [str(word) for word in command], env=clean_environment(home, env), cwd=home, input=stdin,
        capture_output=True, text=True, errors="replace", timeout=PATIENCE_SECONDS)
    assert not SANITIZER_REPORT.search(result.stderr), result.stderr
    return result


class Certificate:
    """Self-signed, for localhost and 127.0.0.1."""

    def __init__(self, folder, name):
        self.cert = folder / f"{name}.crt"
        self.key = folder / f"{name}.key"
        run_program(
            folder, "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
            "ec_paramgen_curve:prime256v1", "-nodes", "-days", 2, "-subj", f"/CN={name}",
            "-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1",
            "-keyout", self.key, "-out", self.cert).check_returncode()
        self.flags = ["--tls-cert", self.cert, "--tls-key", self.key]

    def trust(self):
        return ssl.create_default_context(cafile=self.cert)


class Server(Api):
    """One data folder and the server process on it, which may be stopped and started again.

    `listen=None` and `data_dir=None` leave those flags out. `wrapper` is a command that execs
    the server, so that the process ID stays the server's.
    """

    def __init__(self, home, flags, data_dir, listen="127.0.0.1:0", env=None, wrapper=(),
                 tls=None, token=None):
        super().__init__(tls=tls, token=token)
        self.home = home
        self.flags = list(flags)
        self.data_dir = data_dir
        self.listen = listen
        self.env = env
        self.wrapper = wrapper
        self.process = None
        self._log_path = home / f"stderr-{id(self)}"

    def command(self, *more_flags):
        words = [*self.wrapper, BINARY, "serve", *self.flags, *more_flags]
        words += ["--listen", self.listen] if self.listen else []
        words += ["--data-dir", self.data_dir] if self.data_dir else []
        return [str(word) for word in words]

    def run_to_exit(self, *more_flags):
        """For a start that must fail, or --check-config; leaves a running process alone."""
        return run_program(self.home, *self.command(*more_flags), env=self.env)

    def spawn(self):
        """The umask is 0, so that private file modes are the server's own doing."""
        assert self.process is None
        with self._log_path.open("wb") as log:
            self.process = subprocess.Popen(
                self.command(), env=clean_environment(self.home, self.env), cwd=self.home,
                stdin=subprocess.DEVNULL, stderr=log, umask=0)
        return self

    def launch(self):
        """Returns once the server listens."""
        port, path = self.spawn().wait_for_log(
            r"listening on (?:https?://\S+:(\d+)|unix:(\S+))\s").groups()
        self.address = path or ("127.0.0.1", int(port))
        return self

    def wait_ready(self):
        wait_until(lambda: self.request("GET", "/readyz").status == 200, "/readyz")
        return self

    def start(self):
        return self.launch().wait_ready()

    def stop(self):
        self.process.terminate()
        self.wait_for_clean_exit()

    def wait_for_clean_exit(self):
        assert self.wait_for_exit() == 0, self.log

    def kill(self):
        self.process.kill()
        assert self.wait_for_exit() == -9, self.log

    def crash_and_restart(self):
        self.kill()
        self.start()

    @property
    def log(self):
        return self._log_path.read_text(errors="replace")

    def wait_for_log(self, pattern):
        def search():
            exited = self.process.poll() is not None
            match = re.search(pattern, self.log)
            assert match or not exited, f"the server exited:\n{self.log}"
            return match
        return wait_until(search, f"{pattern!r} in the log")

    def wait_for_alerts(self, *alerts):
        """Until just these (name, filter) pairs fire."""
        wait_until(lambda: self.alerts() == set(alerts), f"the alerts to be {alerts}")

    def ops(self):
        """A client of --ops-listen."""
        port = self.wait_for_log(r"health and metrics on https?://\S+:(\d+)\s")[1]
        return Api(("127.0.0.1", int(port)), self.tls)

    def files(self, pattern):
        return sorted(self.data_dir.glob(pattern))

    def reset_peak_memory(self):
        """Returns the resident memory, which is the peak from now on."""
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")
        return self.peak_memory_bytes()

    def peak_memory_bytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * KIB

    def wait_for_exit(self):
        process, self.process = self.process, None
        try:
            process.wait(PATIENCE_SECONDS)
        finally:
            process.kill()
            process.wait()
        assert not SANITIZER_REPORT.search(self.log), self.log
        return process.returncode
