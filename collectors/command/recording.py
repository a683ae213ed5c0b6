"""The attempt of a wrapped command: its status, heartbeats, output and node samples."""

import contextlib
import os
import time
from pathlib import Path

from ..probes.code.capture import Capture
from ..probes.code.script import script_of_command
from ..probes.code.settings import environment_settings, scheduler_job
from ..probes.code.writer import PATIENCE_AFTER_SIGTERM_SECONDS, PATIENCE_SECONDS, CodeWriter
from ..probes.output import OutputTail
from ..probes.provenance import describe_command
from ..recording.arguments import check_switch
from ..recording.attempt import Attempt, new_attempt_id
from ..recording.destination import Folder
from ..recording.ending import RUNNING
from ..recording.errors import warn_once
from ..recording.ranks import COMMANDS_VARIABLE, enclosing_commands, find_placement
from ..recording.recorder import Recorder
from ..recording.threads import run_aside
from ..store.clock import Clock
from ..store.code_paths import CodePaths
from ..store.schema import CODE, output_file, rank_file
from ..system.election import Election
from ..system.node import NodeLease
from ..system.usage import RankUsage
from .outcome import ending_of_command
from .output_log import OutputLog

_INTERVAL_SECONDS = 1.0
_LOG_PATIENCE_SECONDS = 20.0


class CommandRecording:
    """Writes nothing and starts no thread before `start`, so a command that cannot be run leaves no attempt."""

    def __init__(self, folder: str, command: list[str]) -> None:
        path = Path(os.path.realpath(folder))
        self._created = [one for one in (path, *path.parents) if not one.exists()]
        self._folder = Folder(path)
        self._placement = find_placement()
        self._file_name = rank_file(self._placement.rank)
        if (path / self._file_name).exists():
            self._folder.open(self._file_name)  # a store that cannot be continued raises now
        self._attempt_id = new_attempt_id()
        self.environment = os.environ | {COMMANDS_VARIABLE: ",".join([*enclosing_commands(), self._attempt_id])}
        self._program = describe_command(command)
        self._command, self._code = command, CodeWriter()
        self._output = OutputTail()
        self._log = OutputLog(path / output_file(self._placement.rank), self._attempt_id)
        self._attempt: Attempt | None = None
        self._node: NodeLease | None = None
        self._usage = RankUsage(_INTERVAL_SECONDS, include_self=False) if self._placement.world_size > 1 else None
        # Before a collector in the command can: only this process sees the whole tree.
        Election(self._folder.key, self._placement.node).win()
        self._clock = Clock()
        self._started = self._ended = self._clock.now()

    def add_output(self, stream: int, text: str) -> None:
        """Takes what the command has just printed."""
        self._output.add(text)
        self._log.add(stream, text)

    def abandon(self) -> None:
        """Removes the folders that were made for a command that could not be run."""
        with contextlib.suppress(OSError):
            for path in self._created:
                path.rmdir()

    def start(self) -> None:
        """Begins the attempt, once the command is running."""
        try:
            recorder = Recorder(self._folder, self._file_name, lambda values, _: dict(values), clock=self._clock)
            self._attempt = attempt = Attempt(recorder, self._placement, self._attempt_id, self._started, command=True)
            attempt.describe("program", self._program, timestamp=self._started)
            attempt.set_status(RUNNING, self._started)
            recorder.flush()
            recorder.start(lambda: self._tick(attempt))
            self._node = NodeLease(self._folder, self._placement.node, _INTERVAL_SECONDS, "train", includes_self=False)
            if check_switch("code", True) and not self._placement.rank:
                self._start_code(attempt)
        except Exception as error:  # the command is running, and must be left to run
            warn_once("command", f"the command cannot be fully recorded in {self._folder.key}: {error}")

    def stop_clock(self) -> None:
        """A slow reader of the output adds nothing to the command's time."""
        self._ended = self._clock.now()
        if self._node:
            self._node.release()
        if self._attempt:
            self._attempt.recorder.stop()

    def finish(self, code: int, peak_memory: float, streams: list[str]) -> None:
        """Records how the command ended, from its exit code and the end of each of its streams."""
        if attempt := self._attempt:
            if excerpt := self._output.take(final=True):
                attempt.recorder.note("output", "tail", excerpt, timestamp=self._ended)
            attempt.set_status(ending_of_command(code, streams), self._ended, peak_memory=round(peak_memory, 1))
            attempt.recorder.flush()
            run_aside(lambda: self._log.write(final=True), _LOG_PATIENCE_SECONDS)
            patience = PATIENCE_AFTER_SIGTERM_SECONDS if code < 0 else PATIENCE_SECONDS
            self._code.finish(attempt.recorder, time.monotonic() + patience)

    def _start_code(self, attempt: Attempt) -> None:
        """The command may use another Python or none, so its packages are not known."""
        paths = CodePaths.of_this_process()
        capture = Capture(script_of_command(self._command, paths), paths, is_own_process=False)
        self._code.add(capture)
        facts = {"id": capture.id, "job": scheduler_job(), "settings": environment_settings()}
        attempt.describe(CODE, facts, timestamp=self._started)

    def _tick(self, attempt: Attempt) -> None:
        if excerpt := self._output.take():
            attempt.recorder.note("output", "tail", excerpt)
        if self._usage and (usage := self._usage.take()):
            attempt.recorder.note("usage", "process", usage)
        self._code.write_ready(attempt.recorder)
        attempt.beat()
        self._log.write()
