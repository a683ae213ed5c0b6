"""`--watch`: judges runs again and again while they can go on, and keeps the page and the terminal up to date."""

import math
import time
from collections.abc import Hashable
from pathlib import Path

from ..analysis.trainings import is_live
from ..html.live import NEVER
from ..model.errors import NothingToRead, ReportError
from ..model.run_data import RunData
from ..readers.large.reader import LargeReader
from ..readers.loader import Loader
from ..terminal.parts import finding_line, sentences
from ..terminal.progress import ReadProgress
from ..terminal.text import Line, Need
from .alerts import Alerts
from .build import Report, report_on
from .liveness import has_process, may_go_on
from .news import News, identity
from .options import Options
from .output import CannotWrite
from .publishing import Publisher
from .stopping import StopRequest

# A hang is told by the clock, so runs are judged whether or not their files grew, and more often than the page is
# written: collectors record a hang after 10 s, and it must show within 15.
_LOOKS_PER_PAGE = 5
_LEAST_PAUSE_SECONDS = 1.0
_PAUSE_PER_CPU_SECOND = 4  # a large run is looked at less often, down to once for each page


class Watch:
    """One call of `make-report --watch`."""

    def __init__(
        self,
        paths: list[Path],
        options: Options,
        every: float,
        publisher: Publisher,
        alerts: Alerts | None,
        large: LargeReader,
    ) -> None:
        self._paths, self._options, self._every = paths, options, every
        self._publisher, self._screen, self._alerts = publisher, publisher.screen, alerts
        self._progress = ReadProgress()
        self._loader = Loader(self._progress, keep=True, large=large)
        self._news = News()
        self._statuses: dict[Hashable, str] = {}
        self._notes: list[str] = []  # on the latest look
        self._page_time = -math.inf  # when the page was last written
        self._page_note = ""

    def follow(self) -> Report:
        """Returns the last report, written, once nothing can go on or the user has asked to stop."""
        try:
            with StopRequest() as stop:
                report, goes_on = self._follow(stop)
                self._publisher.write(report, NEVER if goes_on else None)
                return report
        finally:
            self._screen.close()
            if self._alerts:
                self._alerts.finish()
            self._pass_on_messages()

    def _follow(self, stop: StopRequest) -> tuple[Report, bool]:
        """The last report, and whether its runs go on without a watcher."""
        was_over = False
        while True:
            is_last = stop.is_made or self._screen.is_gone
            began, began_cpu = time.monotonic(), time.process_time()
            try:
                runs, missing = self._load()
            except FileNotFoundError as error:  # not there yet, or removed to begin again
                if is_last:
                    raise
                self._screen.wait(str(error))
                stop.sleep(self._pause(0.0))
                continue
            goes_on = bool(missing) or any(map(may_go_on, runs))
            # A process may have written more between the reading and its end, so the last look comes after its end.
            if not (goes_on or was_over or is_last):
                was_over = True
                continue
            was_over = False
            report = self._judge(runs, missing, is_final=is_last or not goes_on)
            news = self._tell(report)
            if is_last or not goes_on:
                return report, goes_on
            pause = self._pause(time.process_time() - began_cpu)
            if news or time.monotonic() - self._page_time >= self._every:
                self._write_page(report, max(self._every, time.monotonic() - began))
            self._show(report, runs, news)
            stop.sleep(pause)

    def _pause(self, cpu_seconds: float) -> float:
        wanted = max(_LEAST_PAUSE_SECONDS, self._every / _LOOKS_PER_PAGE, _PAUSE_PER_CPU_SECOND * cpu_seconds)
        return min(self._every, wanted)

    def _load(self) -> tuple[list[RunData], list[str]]:
        """The runs that are there, and why each other path has none yet."""
        present, missing = [], []
        for path in self._paths:
            try:
                if len(self._paths) > 1:
                    self._loader.sources(path)
                present.append(path)
            except NothingToRead as error:
                missing.append(str(error))
        try:
            return self._loader.load_all(present or self._paths), missing
        finally:
            self._progress.close()

    def _judge(self, runs: list[RunData], missing: list[str], is_final: bool) -> Report:
        self._notes = [f"waiting: {reason}" for reason in missing]
        problems = list(self._loader.problems)
        baselines = self._loader.load_all([self._options.baseline]) if self._options.baseline else []
        try:
            return report_on(self._paths, runs, baselines, self._options, problems)
        except ReportError as error:
            # The metric that was asked for may not have been logged yet, and a hang before then must still be told.
            plain = Options(ignore=self._options.ignore, code=self._options.code)
            report = report_on(self._paths, runs, baselines, plain, problems)
            if is_final:
                self._tell(report)
                self._publisher.write(report)
                raise
            self._notes.append(f"judged without --metric, --target and --check for now: {error}")
            return report

    def _tell(self, report: Report) -> list[Line]:
        """Sends the alerts, and returns a line for each new finding and each change of status."""
        news = []
        for name, run in report.candidates.items():
            if self._statuses.get(identity(run)) != run.status:
                news.append(Line(f"{name}: {run.status}", indent=0))
                self._statuses[identity(run)] = run.status
            for finding in self._news.findings(run):
                news.append(finding_line(finding, name))
                if self._alerts:
                    self._alerts.send(run, name, finding)
        return news

    def _write_page(self, report: Report, refresh: float) -> None:
        """A full disk must not end the alerts. Only a place that never took a page is an error."""
        try:
            self._publisher.write(report, refresh)
            self._page_note = ""
        except CannotWrite as error:
            if self._page_time == -math.inf:
                raise
            if not self._page_note:
                self._screen.say(f"make-report: {error}")
            self._page_note = "the page cannot be written, and is out of date"
        self._page_time = time.monotonic()

    def _show(self, report: Report, runs: list[RunData], news: list[Line]) -> None:
        notes = [*self._notes, self._page_note]
        if not any(map(is_live, runs)) and any(map(has_process, runs)):
            notes.append("Still watching, as the process may go on. Ctrl-C stops.")
        self._pass_on_messages()
        footer = sentences(*notes, need=Need.ESSENTIAL)
        self._screen.update(lambda layout: [*report.view(layout), *footer], news, self._publisher.path)

    def _pass_on_messages(self) -> None:
        for message in self._alerts.messages() if self._alerts else ():
            self._screen.say(message)
