"""Writes a capture's parts into a store as they come, each once, however many attempts ran that code."""

import time

from ...recording.recorder import Recorder
from .capture import Capture

PATIENCE_SECONDS = 4.5  # with the last write, `close` then takes at most 5 s
PATIENCE_AFTER_SIGTERM_SECONDS = 1.0
_GIVING_UP_SECONDS = 0.2


class CodeWriter:
    """Its records have no time and no attempt, so waiting for them adds nothing to a run's duration."""

    _git_is_slow = False  # in this process: a sweep must not wait in vain at the end of every trial

    def __init__(self) -> None:
        self._captures: list[Capture] = []
        self._written: set[tuple[str, str]] = set()

    def add(self, capture: Capture) -> None:
        """This code is to be written, unless it has been."""
        if capture not in self._captures:
            self._captures.append(capture)

    def write_ready(self, recorder: Recorder) -> bool:
        """Queues the parts that are new, and returns whether there were any."""
        before = len(self._written)
        for capture in list(self._captures):
            for name, data in capture.parts.items():
                if (capture.id, name) not in self._written:
                    self._written.add((capture.id, name))
                    recorder.outbox.put({"type": "code", "name": name, "data": data}, identity=True)
        return len(self._written) > before

    def finish(self, recorder: Recorder, deadline: float) -> None:
        """Waits for the rest until that time on the monotonic clock, and writes it."""
        for capture in self._captures:
            if not capture.is_done.is_set():
                capture.has_script.wait(max(0.0, deadline - time.monotonic()))
                if self.write_ready(recorder):  # SIGKILL may come while git is waited for
                    recorder.flush()
                if not capture.is_done.wait(0.0 if self._git_is_slow else max(0.0, deadline - time.monotonic())):
                    capture.give_up()
                    capture.is_done.wait(_GIVING_UP_SECONDS)
            CodeWriter._git_is_slow = capture.was_given_up
        if self.write_ready(recorder):
            recorder.flush()
        self._captures = []
