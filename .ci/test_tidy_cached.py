"""The clang-tidy cache hits across checkouts and never hides a diagnostic."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().with_name("tidy_cached.py")
VIOLATION = "int* const kPointer = 0;\n"
FILES = {
    ".clang-tidy": "Checks: -*,modernize-use-nullptr\nHeaderFilterRegex: .*\n",
    "main.cpp": f'#include "outer.h"\n#ifdef VIOLATE\n{VIOLATION}#endif\ntypedef int Number;\n',
    "outer.h": '#include "inner.h"\n',
    "inner.h": "",
}
CACHED = "clang-tidy: 1 cached, 0 passed, 0 failed\n"
PASSED = "clang-tidy: 0 cached, 1 passed, 0 failed\n"
FAILED = "clang-tidy: 0 cached, 0 passed, 1 failed\n"


def run_tidy(checkout, changed_files=None, flags=""):
    checkout.mkdir(exist_ok=True)
    for name, text in (FILES | (changed_files or {})).items():
        (checkout / name).write_text(text)
    source = checkout / "main.cpp"
    (checkout / "compile_commands.json").write_text(json.dumps([{
        "directory": str(checkout), "file": str(source),
        "command": f"/usr/bin/clang++-22 -I{checkout} {flags} -c {source}"}]))
    result = subprocess.run(
        [sys.executable, SCRIPT, "--database", "compile_commands.json",
         "--cache-directory", checkout.parent / "cache", "main.cpp"],
        cwd=checkout, stdout=subprocess.PIPE, text=True, timeout=60)
    assert result.returncode == int(result.stdout.endswith(FAILED))
    return result.stdout


def test_a_checkout_at_another_path_hits_the_cache(tmp_path):
    assert run_tidy(tmp_path / "first") == PASSED
    assert run_tidy(tmp_path / "second") == CACHED


@pytest.mark.parametrize("changed_files, flags, expected", [
    ({"main.cpp": VIOLATION}, "", "main.cpp:1:23: warning: use nullptr"),
    ({"inner.h": VIOLATION}, "", "inner.h:1:23: warning: use nullptr"),
    ({"inner.h": '#include "missing.h"\n'}, "", "'missing.h' file not found"),
    ({".clang-tidy": "Checks: -*,modernize-use-using\n"}, "", "[modernize-use-using]"),
    ({}, "-DVIOLATE", "main.cpp:3:23: warning: use nullptr"),
], ids=["source", "header", "missing header", "configuration", "flags"])
def test_a_changed_input_is_reported_on_every_run(tmp_path, changed_files, flags, expected):
    checkout = tmp_path / "checkout"
    assert run_tidy(checkout) == PASSED
    for _ in range(2):
        output = run_tidy(checkout, changed_files, flags)
        assert expected in output and output.endswith(FAILED)
    assert run_tidy(checkout) == CACHED
