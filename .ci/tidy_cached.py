"""Runs clang-tidy on each source file whose inputs have not already passed it.

A cache entry is an empty file named by the hash of the tool version, the configuration, the compile
command, and the path and content of the source file and of every header that it includes. Paths
are hashed relative to the working directory, so checkouts at different paths share entries.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CLANG_TIDY = ["clang-tidy-22", "--quiet"]
CLANG_SCAN_DEPS = "clang-scan-deps-22"
JOB_COUNT = len(os.sched_getaffinity(0))
MAX_UNUSED_SECONDS = 30 * 24 * 3600


def read_output(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


@functools.cache
def hash_file(path: Path, modification_time_ns: int) -> str:
    """`modification_time_ns` only invalidates the memoized result."""
    return hashlib.sha256(path.read_bytes()).hexdigest()


@functools.cache
def read_configuration(directory: Path) -> str:
    """Returns the effective clang-tidy configuration of the source files in `directory`."""
    return read_output(*CLANG_TIDY, "--dump-config", directory / "any.cpp", "--")


class CacheKeys:
    """Computes the cache keys of the source files in a compilation database."""

    def __init__(self, database: Path) -> None:
        self._tool = read_output(*CLANG_TIDY, "--version") + Path(__file__).read_text()
        self._commands: dict[Path, list[str]] = defaultdict(list)
        entries = json.loads(database.read_text())
        for entry in entries:
            # Scan the precompiled header's source instead: its binary form is not reproducible.
            entry["command"] = re.sub(r"-Xclang -include-pch -Xclang \S+", "", entry["command"])
            self._commands[Path(entry["file"]).resolve()].append(entry["command"])
        scan_database = database.with_name("scan_commands.json")
        scan_database.write_text(json.dumps(entries))
        # The scanner omits a source file that fails to preprocess; clang-tidy reports that error.
        scan = subprocess.run(
            [CLANG_SCAN_DEPS, f"--compilation-database={scan_database}",
             "--format=experimental-full"], stdout=subprocess.PIPE, text=True)
        self._dependencies: dict[Path, set[str]] = defaultdict(set)
        for unit in json.loads(scan.stdout)["translation-units"]:
            for command in unit["commands"]:
                source = Path(command["input-file"]).resolve()
                self._dependencies[source].update(command["file-deps"])

    def compute_key(self, source: Path) -> str | None:
        """Returns None if the dependencies of `source` are unknown, which makes it uncacheable."""
        source = source.resolve()
        if source not in self._dependencies:
            return None
        inputs = [self._tool, read_configuration(source.parent), *self._commands[source]]
        for path in map(Path, self._dependencies[source]):
            inputs.append(f"{path} {hash_file(path, path.stat().st_mtime_ns)}")
        checkout = os.getcwd()
        relocated = sorted(text.replace(checkout, ".") for text in inputs)
        return hashlib.sha256(json.dumps(relocated).encode()).hexdigest()


def check_source(source: Path, database: Path) -> bool:
    """Returns whether `source` passes. Prints the diagnostics if it does not."""
    result = subprocess.run([*CLANG_TIDY, "-p", database.parent, source],
                            capture_output=True, text=True, errors="replace")
    if result.returncode == 0 and not result.stdout:
        return True
    print(f"{result.stdout}{result.stderr}{source}: failed, exit status {result.returncode}",
          flush=True)
    return False


def evict_unused_entries(cache_directory: Path) -> None:
    for entry in cache_directory.iterdir():
        if entry.stat().st_mtime < time.time() - MAX_UNUSED_SECONDS:
            entry.unlink(missing_ok=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", type=Path, required=True, help="compile_commands.json")
    parser.add_argument("--cache-directory", type=Path, required=True)
    parser.add_argument("sources", type=Path, nargs="+")
    arguments = parser.parse_args()
    arguments.cache_directory.mkdir(parents=True, exist_ok=True)
    keys = CacheKeys(arguments.database)

    def check_unless_cached(source: Path) -> str:
        key = keys.compute_key(source)
        is_cached = key is not None and (arguments.cache_directory / key).exists()
        if not is_cached and not check_source(source, arguments.database):
            return "failed"
        # If an input was edited while clang-tidy ran, the result does not belong to `key`.
        if key is not None and (is_cached or key == keys.compute_key(source)):
            (arguments.cache_directory / key).touch()
        return "cached" if is_cached else "passed"

    with ThreadPoolExecutor(JOB_COUNT) as pool:
        results = list(pool.map(check_unless_cached, arguments.sources))
    evict_unused_entries(arguments.cache_directory)
    counts = (f"{results.count(result)} {result}" for result in ("cached", "passed", "failed"))
    print("clang-tidy:", ", ".join(counts))
    return int("failed" in results)


if __name__ == "__main__":
    sys.exit(main())
