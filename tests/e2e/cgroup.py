"""A memory cgroup for one server, below the cgroup of the test."""

import contextlib
import os
from pathlib import Path

from support import skip_unprivileged

ROOT = Path("/sys/fs/cgroup")


def find_own_cgroup():
    """Returns the directory of this process's memory cgroup, and the cgroup version."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    paths = {controller: path.lstrip("/") for _, controllers, path in (
        line.split(":", 2) for line in lines) for controller in controllers.split(",")}
    if "memory" not in paths:
        return ROOT / paths[""], 2
    # A container without a cgroup namespace has its own cgroup mounted as the root.
    directory = ROOT / "memory" / paths["memory"]
    return directory if directory.exists() else ROOT / "memory", 1


def set_memory_limit(directory, version, limit_bytes):
    """Also forbids swap, where the kernel accounts for it."""
    if version == 1:
        (directory / "memory.limit_in_bytes").write_text(str(limit_bytes))
        (directory / "memory.swappiness").write_text("0")
        return
    if not (directory / "memory.max").exists():
        (directory.parent / "cgroup.subtree_control").write_text("+memory")
    (directory / "memory.max").write_text(str(limit_bytes))
    if (directory / "memory.swap.max").exists():
        (directory / "memory.swap.max").write_text("0")


@contextlib.contextmanager
def create_memory_cgroup(limit_bytes):
    """Yields a `wrapper` for Server. The server must have exited before the block ends."""
    parent, version = find_own_cgroup()
    directory = parent / f"bloomgate-test-{os.getpid()}"
    with contextlib.ExitStack() as stack:
        try:
            directory.mkdir()
            stack.callback(directory.rmdir)
            set_memory_limit(directory, version, limit_bytes)
        except OSError as error:
            skip_unprivileged(f"cannot create a memory cgroup below {parent}: {error}")
        yield ["sh", "-c", 'echo $$ > "$0" && exec "$@"', directory / "cgroup.procs"]
