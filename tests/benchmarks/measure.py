"""Shared ways of measuring. Every target is a ratio of two things timed in turn, or a size."""

import statistics
import subprocess
import sys
import time

MB = 10**6

_PARSE_ONLY = """
import pathlib, sys, orjson, pandas, bokeh.plotting
for path in pathlib.Path(sys.argv[1]).rglob("*.json"):
    orjson.loads(path.read_bytes())
"""
# The process reports its own peak: the kernel's figure for a child starts from its parent's.
_MAKE_REPORT = """
from reporting.cli import main
assert main() == 0
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


class Results:
    def __init__(self, title):
        self.missed = 0
        print(f"\n{title}\n\n| what | measured | target | |\n| --- | --- | --- | --- |", flush=True)

    def add(self, what, measured, target="", met=None):
        self.missed += met is not None and not met
        print(f"| {what} | {measured} | {target} | {'' if met is None else 'met' if met else 'MISSED'} |", flush=True)

    def ratio(self, what, ours, theirs, most, unit="s"):
        text = f"{ours:.3g} {unit} against {theirs:.3g} {unit}: {ours / theirs:.2f}×"
        self.add(what, text, f"at most {most:g}×", ours <= most * theirs)

    def size(self, what, byte_count, most_mb):
        self.add(what, f"{byte_count / MB:,.2f} MB", f"at most {most_mb:,} MB", byte_count <= most_mb * MB)


def timed(*command, **options):
    start = time.perf_counter()
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr[-3000:]
    return time.perf_counter() - start, result.stdout


def in_turn(*tasks, rounds=3):
    """The median of each task's results, with the tasks interleaved so that a drifting machine favours none."""
    return [
        statistics.median(results) for results in zip(*([task() for task in tasks] for _ in range(rounds)), strict=True)
    ]


def report_against_parsing(folder):
    """Seconds of make-report, seconds of only importing and parsing, and make-report's peak memory in bytes."""
    peaks = []

    def report():
        seconds, printed = timed(sys.executable, "-c", _MAKE_REPORT, folder)
        peaks.append(int(printed.split()[-1]) * 1024)
        return seconds

    return *in_turn(report, lambda: timed(sys.executable, "-c", _PARSE_ONLY, folder)[0]), max(peaks)
