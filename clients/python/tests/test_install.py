"""pip installs the package, without a network."""

import shutil
import sys
from pathlib import Path

import pytest

from peers import url_of
from support import run_program

OFFLINE = ["--no-index", "--no-build-isolation", "--no-cache-dir", "--disable-pip-version-check"]
USE = """
import importlib.resources, importlib.util, sys, bloomgate
assert bloomgate.__file__.startswith(sys.prefix) and "scrapy" not in sys.modules
assert importlib.resources.files("bloomgate").joinpath("py.typed").is_file()
assert importlib.util.find_spec("bloomgate.scrapy")
bloomgate.Client(sys.argv[1]).create("seen").add("installed")
"""


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_install(server, home, source):
    def run(*command):
        result = run_program(home, *command)
        assert result.returncode == 0, result.stdout + result.stderr

    package = home / "checkout/clients/python"
    shutil.copytree(Path(__file__).parents[1], package,
                    ignore=shutil.ignore_patterns("build", "*.egg-info", ".*_cache"))
    # The system's packages supply pip, setuptools and wheel.
    run(sys.executable, "-m", "venv", "--without-pip", "--system-site-packages", "venv")
    python = home / "venv/bin/python"
    if source == "wheel":
        run(python, "-m", "pip", "wheel", *OFFLINE, package)
        [requirement] = home.glob("bloomgate-*-py3-none-any.whl")
    else:
        git = ["git", "-C", "checkout", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
        for step in (["init"], ["add", "."], ["commit", "-m", "Test"]):
            run(*git, *step)
        requirement = f"git+file://{home}/checkout#subdirectory=clients/python"
    run(python, "-m", "pip", "install", *OFFLINE, requirement)
    run(python, "-I", "-c", USE, url_of(server))
    assert server.check("seen", ["installed"]) == [True]
