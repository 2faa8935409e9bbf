"""Wall clocks that can be set, each for one node: `time.time` there adds an offset from a file."""

import struct

_SITECUSTOMIZE = """
import mmap, os, time
with open(os.path.join(os.path.dirname(__file__), "offset"), "r+b") as file:
    offset = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")
real_ns = time.time_ns
time.time_ns = lambda: real_ns() + offset[0] * 10**9
time.time = lambda: time.time_ns() / 1e9
"""


class Clock:
    def __init__(self, name, folder):
        self.name = name
        self.env = {"PYTHONPATH": str(folder)}
        self._offset = folder / "offset"
        folder.mkdir(parents=True)
        (folder / "sitecustomize.py").write_text(_SITECUSTOMIZE)
        self._offset.touch()
        self.skew(0)

    def skew(self, seconds):
        with self._offset.open("r+b") as file:
            file.write(struct.pack("q", seconds))
