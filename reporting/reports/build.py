"""From paths to the right kind of report."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from ..model.errors import ColumnError, ReportError
from ..model.run_data import RunData
from ..model.withholding import withhold_code
from ..readers.large.reader import LargeReader, Reading
from ..readers.loader import Loader, PathLike
from .comparison import ComparisonReport
from .options import Options
from .output import write_atomically
from .run import RunReport

Report = RunReport | ComparisonReport
T = TypeVar("T")


def with_large_reader(reading: Reading, work: Callable[[LargeReader], T]) -> T:
    """Does work that reads runs. If the cache is full or is removed meanwhile, it is done again without one."""
    reader = LargeReader(reading)
    try:
        return work(reader)
    except ColumnError as error:
        used_cache = reader.uses_cache
        reader.close(discard=True)
        if not used_cache:
            raise ReportError(
                f"a large run's columns cannot be kept on disk ({error}): set RUNFOLIO_CACHE_DIR, or with "
                "--no-cache TMPDIR, to a folder with as much room as the run takes"
            ) from None
    finally:
        reader.close()
    return with_large_reader(replace(reading, cache=False), work)


def build_report(loader: Loader, paths: list[Path], options: Options) -> Report:
    """A report on the one run at the paths, or else a comparison."""
    if not paths:
        raise ReportError("no folder was given")
    runs = loader.load_all(paths)
    problems = list(loader.problems)
    baselines = [] if options.baseline is None else loader.load_all([options.baseline])
    return report_on(paths, runs, baselines, options, problems)


def report_on(
    paths: list[Path], runs: list[RunData], baselines: list[RunData], options: Options, problems: list[str]
) -> Report:
    """The report on runs that have been read from the paths. `problems` are about what could not be."""
    for run in () if options.code else (*runs, *baselines):
        withhold_code(run)
    title = paths[0].resolve().name if len(paths) == 1 else "Comparison"
    if options.baseline is not None:
        title = f"{title} against {options.baseline.resolve().name}"
        return ComparisonReport(title, runs, baselines, options, problems)
    if len(runs) > 1:
        return ComparisonReport(title, runs, [], options, problems)
    runs[0].warnings += [problem for problem in problems if problem not in runs[0].warnings]
    return RunReport(runs[0], options)


def report_path(paths: list[Path], output: PathLike | None) -> Path:
    """Where the page goes: as given, else beside the one path, else into the working directory."""
    if output is not None:
        return Path(output) / "report.html" if Path(output).is_dir() else Path(output)
    if len(paths) > 1:
        return Path.cwd() / "report.html"
    return (paths[0] if paths[0].is_dir() else paths[0].parent) / "report.html"


def create_report(folder: PathLike | Iterable[PathLike], output: PathLike | None = None, *, code: bool = True) -> Path:
    """Writes `report.html` into the folder, or to `output`, and returns its path.

    A folder of runs gives a comparison, and so does a list of folders, which is written to the working directory.
    `code=False` leaves scripts, diffs, source lines and captured output out of it.
    """
    if not isinstance(code, bool):
        raise ReportError(f"code must be True or False, not {code!r}")
    options = Options(code=code)
    paths = [Path(folder)] if isinstance(folder, str | os.PathLike) else [Path(one) for one in folder]
    # Other processes would have to fork the caller's, which may be a training, or import its script again.
    page = with_large_reader(Reading(jobs=1), lambda large: build_report(Loader(large=large), paths, options).html())
    path = report_path(paths, output)
    write_atomically(path, page, "-o")
    return path
