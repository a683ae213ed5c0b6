"""`make-report`."""

import argparse
import contextlib
import gc
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from .analysis.comparison.gate import parse_check
from .analysis.findings.finding import SEVERITIES
from .analysis.verdict import check_kinds, findings
from .model import units
from .model.errors import ReportError, describe_fault
from .readers.large.reader import LargeReader, Reading
from .readers.loader import Loader
from .reports.alerts import Alerts
from .reports.build import Report, build_report, with_large_reader
from .reports.options import Options
from .reports.publishing import Publisher
from .reports.stopping import interrupting_signals
from .reports.watch import Watch
from .terminal.parts import sentences
from .terminal.progress import ReadProgress
from .terminal.screen import Screen, complain, is_terminal

_OUT_OF_MEMORY = (
    "out of memory: read with fewer processes (--jobs 1) or fewer runs, or run it as a job with more memory"
)


class _Parser(argparse.ArgumentParser):
    """Reports wrong use in one line, like any other error."""

    def error(self, message: str) -> NoReturn:
        """Raises instead of printing the usage and exiting."""
        raise ReportError(f"{message} (see make-report --help)")


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0; paths go before --watch")


def _count(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of processes above 0")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="make-report", description="Turns run folders into one offline report.html.")
    parser.add_argument(
        "paths", metavar="PATH", nargs="+", type=Path, help="a run, or runs or a folder of runs to compare"
    )
    parser.add_argument("-o", "--output", metavar="FILE", type=Path, help="where to write (default: PATH/report.html)")
    parser.add_argument("--json", metavar="FILE", type=Path, help="also write the page's numbers as JSON")
    parser.add_argument("--open", action="store_true", help="open the report in a browser")
    parser.add_argument(
        "--watch", metavar="SECONDS", nargs="?", const=5.0, type=_seconds, help="keep the view and the page live"
    )
    parser.add_argument("--metric", metavar="NAME", help="the metric to judge by (default: a validation metric)")
    parser.add_argument("--direction", choices=["min", "max"], help="which way is better (default: from the name)")
    parser.add_argument("--target", metavar="VALUE", type=float, help="report the steps, time and energy to get there")
    parser.add_argument("--baseline", metavar="PATH", type=Path, help="a run, or a folder of repeats, to compare with")
    parser.add_argument(
        "--check",
        metavar="METRIC:PERCENT",
        action="append",
        default=[],
        help="exit 1 if the metric is worse than the baseline's by more than this, as in val_loss:2%%",
    )
    parser.add_argument(
        "--ignore", metavar="KIND", action="append", default=[], help="leave out this kind of finding; may be repeated"
    )
    parser.add_argument(
        "--fail-on", choices=["warning", "critical"], help="exit 1 if there is a finding of this severity or worse"
    )
    parser.add_argument(
        "--on-finding",
        metavar="COMMAND",
        help="with --watch: run this shell command for each new warning or critical finding, given as JSON on stdin",
    )
    parser.add_argument("--jobs", metavar="N", type=_count, help="read with N processes (default: as many as pay off)")
    parser.add_argument(
        "--ray", metavar="ADDRESS", nargs="?", const="auto", help="read on a running Ray cluster that sees the folder"
    )
    parser.add_argument("--no-cache", action="store_true", help="neither use nor write the cache of large runs")
    parser.add_argument(
        "--no-code", action="store_true", help="leave out scripts, diffs, source lines and captured output"
    )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Runs `make-report`. Returns 0 if the report is written, 1 if `--check` or `--fail-on` failed, and else 2."""
    gc.set_threshold(100_000)  # parsing makes millions of short-lived containers, and no cycles
    try:
        flags = _parser().parse_intermixed_args(argv)
        reading = Reading(flags.jobs, flags.ray, cache=not flags.no_cache)
        with interrupting_signals():
            return with_large_reader(reading, lambda large: _make_report(flags, large))
    except (ReportError, OSError) as error:
        complain(f"make-report: {error}")
    except MemoryError:
        complain(f"make-report: {_OUT_OF_MEMORY}")
    except KeyboardInterrupt:
        complain("make-report: interrupted")
    except Exception as error:  # Python would exit with 1, which a script takes for a failed check
        complain(f"make-report: stopped with an error in Runfolio ({describe_fault(error)})")
    return 2


def _make_report(flags: argparse.Namespace, large: LargeReader) -> int:
    options, screen = _options(flags), _screen()
    publisher = Publisher(flags.paths, flags.output, flags.json, flags.open, screen)
    if flags.watch:
        if options.baseline:
            Loader().sources(options.baseline)  # only the runs are waited for
        alerts = Alerts(flags.on_finding) if flags.on_finding else None
        report = Watch(flags.paths, options, flags.watch, publisher, alerts, large).follow()
    else:
        report = _read_once(flags.paths, options, large)
        publisher.write(report)
    failure = _failure(report, flags.fail_on) if flags.fail_on else ""
    screen.show(lambda layout: [*report.view(layout), *sentences(failure)])
    screen.show_path(publisher.path)
    return 0 if report.passed and not failure else 1


def _options(flags: argparse.Namespace) -> Options:
    checks = [parse_check(text) for text in flags.check]
    check_kinds(flags.ignore)
    if checks and flags.baseline is None:
        raise ReportError("--check needs a --baseline to compare with")
    if flags.on_finding is not None and not flags.watch:
        raise ReportError("--on-finding needs --watch")
    if flags.on_finding is not None and not flags.on_finding.strip():
        raise ReportError("--on-finding was given an empty command")
    return Options(flags.metric, flags.direction, flags.target, flags.baseline, checks, flags.ignore, not flags.no_code)


def _screen() -> Screen:
    if not is_terminal():
        return Screen()
    from .terminal.live import LiveScreen  # only a terminal pays for importing rich

    return LiveScreen()


def _read_once(paths: list[Path], options: Options, large: LargeReader) -> Report:
    progress = ReadProgress()
    try:
        return build_report(Loader(progress, large=large), paths, options)
    finally:
        progress.close()


def _failure(report: Report, severity: str) -> str:
    """The line that says why `--fail-on` failed, or nothing."""
    failing = SEVERITIES[: SEVERITIES.index(severity) + 1]
    kinds = [one.kind for run in report.candidates.values() for one in findings(run) if one.severity in failing]
    return f"FAIL: --fail-on {severity}: {units.listing(dict.fromkeys(kinds))}" if kinds else ""


if __name__ == "__main__":
    sys.exit(main())
