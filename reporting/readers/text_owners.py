"""Decides whether a file of printed output is a run, adds to a better record of one, or only lies beside the runs."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from ..model import units
from .formats import console, damaged, nvidia_smi
from .formats.profiler_trace import is_trace
from .source import Source

_FOR_LOGS = re.compile(r"(?:(?:slurm|job|sbatch|console|text)[_-]?)?(?:logs?|outs?|outputs?|stdout|jobs)|slurm", re.I)
_MOST_JOINED = 4


def give_text_to_runs(sources: list[Source], root: Path, problems: list[str]) -> list[Source]:
    """Where there are better records, a text is a run only if it has a folder to itself, as they have."""
    others = [source for source in sources if not console.is_console(source)]
    records = [one for one in others if one.format not in (nvidia_smi.__name__, damaged.__name__) and not is_trace(one)]
    texts: dict[Path, list[Source]] = defaultdict(list)
    left_out = list[Source]()
    for source in filter(console.is_console, sources):
        # Nothing tells whether a job that printed no value was one of the recorded runs.
        (left_out if records and console.has_no_values(source) else texts[source.path.parent]).append(source)
    if not texts and not left_out:
        return sources
    at: dict[Path, list[Source]] = defaultdict(list)
    for record in records:
        at[record.path].append(record)
    above_runs = {folder for record in records for folder in record.path.parents}
    additions: dict[Path, list[Source]] = defaultdict(list)
    runs = list[Source]()
    for folder, own in texts.items():
        is_for_logs = folder != root and bool(_FOR_LOGS.fullmatch(folder.name))
        home = folder.parent if is_for_logs and folder not in at and folder not in above_runs else folder
        if len(at.get(home, ())) == 1:
            for text in own:
                is_its_own = home not in above_runs or console.is_captured(text)
                (additions[home] if is_its_own else left_out).append(text)
        elif records and (home in above_runs or own[1:] or not at.keys().isdisjoint([folder, *folder.parents])):
            left_out += own
        elif own[1:] or (folder == root and len(texts) > 1):
            runs += own
        else:
            gpu_logs = [one for one in others if one.format == nvidia_smi.__name__ and one.path.parent == folder]
            others = [one for one in others if one not in gpu_logs] if gpu_logs else others
            runs.append(replace(own[0], path=folder, name=home.resolve().name, joined=gpu_logs))
    for home, own in additions.items():
        own.sort(key=_latest_first)
        at[home][0].joined += [console.as_addition(text, not place) for place, text in enumerate(own[:_MOST_JOINED])]
        left_out += own[_MOST_JOINED:]
    if left_out:
        names = units.listing((str(text.path.relative_to(root)) for text in left_out), 3)
        problems.append(f"printed output that belongs to no one run is left out: {names}. Name a file to read it")
    return others + runs


def _latest_first(text: Source) -> tuple[bool, list[int]]:
    """`record-run`'s own, then by the job's number, since a copied folder has lost its files' times."""
    return not console.is_captured(text), [-int(digits) for digits in re.findall(r"\d{1,18}", text.path.name)]
