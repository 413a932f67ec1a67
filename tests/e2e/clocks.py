"""Controls the clocks of the servers under test."""

import mmap
import os
from pathlib import Path

from support import run_program

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR


class ShiftedClock:
    """Real time plus offsets in whole seconds, for every server that is started with `env`."""

    def __init__(self, directory):
        library = directory / "clock_shim.so"
        result = run_program(directory, os.environ.get("CXX") or "c++", "-shared", "-fPIC",
                             Path(__file__).with_name("clock_shim.cpp"), "-o", library)
        assert result.returncode == 0, result.stderr
        offsets_path = directory / "clock-offsets"
        offsets_path.write_bytes(bytes(8))
        with offsets_path.open("r+b") as file:
            self._offsets = memoryview(mmap.mmap(file.fileno(), 8)).cast("Q")
        self._wall_seconds = self._boot_seconds = 0
        self.env = {"LD_PRELOAD": library, "CLOCK_OFFSETS_FILE": offsets_path}

    def advance(self, seconds):
        """Time passes, as it does while the system is suspended."""
        self._boot_seconds += int(seconds)
        self.step_wall_clock(seconds)

    def step_wall_clock(self, seconds):
        self._wall_seconds += int(seconds)
        self._offsets[0] = self._boot_seconds << 32 | self._wall_seconds % (1 << 32)
