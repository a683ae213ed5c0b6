"""Gives each profiler trace to the run that it lies in or beside, so that no trace is a run next to another."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from .formats.profiler_trace import is_trace
from .source import Source


def give_traces_to_runs(found: list[Source], root: Path, problems: list[str]) -> list[Source]:
    """The sources that are no traces, with the traces joined to them. Traces alone are one run."""
    traces, runs = [one for one in found if is_trace(one)], [one for one in found if not is_trace(one)]
    if not traces:
        return runs
    if not runs:
        return [_as_one(traces, root)]
    at: dict[Path, list[int]] = defaultdict(list)
    below: dict[Path, list[int]] = defaultdict(list)
    for index, run in enumerate(runs):
        at[_folder_of(run)].append(index)
        for folder in run.path.parents:
            below[folder].append(index)
    owned: dict[int, list[Source]] = defaultdict(list)
    for trace in traces:
        folders = (trace.path, *trace.path.parents)
        nearest = next((near for folder in folders if (near := at.get(folder) or below.get(folder))), [])
        if len(nearest) == 1:
            owned[nearest[0]].append(trace)
        else:
            reason = "it is not clear which run it belongs to. Give make-report its path for a report on it alone"
            problems.append(f"the profiler trace {trace.files[0].relative_to(root)} is left out, because {reason}")
    for index, its_traces in owned.items():
        run = runs[index]
        runs[index] = replace(run, joined=[*run.joined, _as_one(its_traces, _folder_of(run))])
    return runs


def _folder_of(run: Source) -> Path:
    return run.path if run.path.is_dir() else run.path.parent


def _as_one(traces: list[Source], folder: Path) -> Source:
    return replace(traces[0], path=folder, files=[file for trace in traces for file in trace.files])
