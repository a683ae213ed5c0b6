"""Records the code of each attempt, on the first rank only."""

import os
import threading
import time
from typing import Any

from ...recording.arguments import Options
from ...recording.attempt import Attempt
from ...recording.probe import Probe
from ...recording.ranks import awaits_process_group
from ...store.code_paths import CodePaths
from ...store.schema import CODE
from .capture import Capture
from .script import script_of_this_process
from .settings import environment_settings, framework_settings, scheduler_job
from .writer import PATIENCE_AFTER_SIGTERM_SECONDS, PATIENCE_SECONDS, CodeWriter

_of_main_script: Capture | None = None


def _capture_of_this_process() -> Capture:
    """The trials of a sweep run the code that the process began with, whatever is edited meanwhile."""
    global _of_main_script
    paths = CodePaths.of_this_process()
    script, kept = script_of_this_process(paths), _of_main_script
    # A forked child has the parent's result, but not its thread.
    if kept and kept.script == script and not kept.was_given_up and (kept.is_done.is_set() or kept.pid == os.getpid()):
        return kept
    capture = Capture(script, paths)
    if script.is_main:
        _of_main_script = capture
    return capture


class CodeProbe(Probe):
    """Starts a capture with the attempt, and describes the settings at its start, after a step, and at its end."""

    records = "the code"

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._writer = CodeWriter()
        self._attempt: Attempt | None = None  # unless this rank records no code
        self._capture: Capture | None = None
        self._described: dict[str, Any] = {}
        self._has_trained = self._got_sigterm = False
        self._thread = threading.get_ident()
        self._ended = 0.0

    def begin_attempt(self, attempt: Attempt) -> None:
        if not self.options.code or attempt.placement.rank or awaits_process_group():
            self._attempt = None
        elif attempt is not self._attempt:
            self._capture = _capture_of_this_process()
            self._writer.add(self._capture)
            self._attempt, self._described, self._has_trained = attempt, {}, False
            self._describe()

    def start(self, attempt: Attempt) -> None:
        self._thread, self._got_sigterm = threading.get_ident(), False
        self._describe()

    def read(self, attempt: Attempt, final: bool) -> None:
        if self._attempt:
            self._writer.write_ready(attempt.recorder)
            # Scripts often set their flags after the run has opened, and a job that is killed has no end.
            if attempt.recorder.has_trained and not self._has_trained:
                self._has_trained = True
                self._describe()

    def on_sigterm(self) -> None:
        self._got_sigterm = True

    def end_attempt(self, attempt: Attempt) -> None:
        self._ended = time.monotonic()
        self._describe()

    def stop(self) -> None:
        if self._attempt:
            patience = PATIENCE_AFTER_SIGTERM_SECONDS if self._got_sigterm else PATIENCE_SECONDS
            self._writer.finish(self._attempt.recorder, self._ended + patience)

    def _describe(self) -> None:
        if not (self._attempt and self._capture):
            return
        settings = self._described.get("settings", {})
        if self._attempt.placement.node:  # or else this is Tune's driver, whose settings are not the trial's
            settings = settings | framework_settings(threading.get_ident() == self._thread) | environment_settings()
        facts = {"id": self._capture.id, "job": scheduler_job(), "settings": settings}
        if facts != self._described:
            self._described = facts
            self._attempt.describe(CODE, facts)
