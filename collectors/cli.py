"""record-run: records any command from outside."""

import os
import sys
from collections.abc import Sequence

_USAGE = "usage: record-run [--attach] FOLDER -- COMMAND..."
_HELP = f"""{_USAGE}

Runs COMMAND and records in FOLDER how it ended, its peak memory, its output, and the load of this node.
Input, output, signals and the exit code pass through. Afterwards, run: make-report FOLDER

--attach  also record the steps, loss, layers and stacks of the torch, Keras, Lightning or Hugging Face training in
          any Python that COMMAND starts, with no change to its code"""


def main(argv: Sequence[str] | None = None) -> int:
    """Runs `record-run`, and returns the command's exit code."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    split = arguments.index("--") if "--" in arguments else len(arguments)
    ours, command = arguments[:split], arguments[split + 1 :]
    attach, ours = "--attach" in ours, [argument for argument in ours if argument != "--attach"]
    if {"-h", "--help"} & {*ours[:2]}:
        print(_HELP)
        return 0
    if mistake := _mistake(ours, command, has_separator=split < len(arguments)):
        return _refuse(f"{mistake} ({_USAGE})", 2)
    if sys.platform == "win32":
        return _refuse("this command needs Linux or macOS", 2)
    return _record(ours[0], command, attach)


def _mistake(ours: list[str], command: list[str], has_separator: bool) -> str | None:
    if not ours or not ours[0]:
        return "no folder was given"
    if ours[0].startswith("-"):
        return f"there is no option {ours[0]!r}"
    if not has_separator:
        return "'--' and the command must follow the folder"
    if len(ours) > 1:
        return "only the folder goes before '--'"
    return None if command else "no command follows '--'"


def _record(folder: str, command: list[str], attach: bool) -> int:
    from .attach.environment import attaching
    from .command.child import Child, exit_like
    from .command.recording import CommandRecording
    from .command.relay import Relay, reserve_standard_streams
    from .store.schema import StoreError

    reserve_standard_streams()
    try:
        recording = CommandRecording(folder, command)
    except (OSError, StoreError) as error:
        return _refuse(f"cannot record into {folder!r}: {getattr(error, 'strerror', None) or error}", 2)
    relay = Relay(recording.add_output)
    environment = attaching(folder, recording.environment) if attach else recording.environment
    try:
        child = Child(command, environment, relay)
    except OSError as error:
        recording.abandon()
        missing = isinstance(error, FileNotFoundError)
        cause = "command not found" if missing and not os.path.exists(command[0]) else error.strerror
        return _refuse(f"cannot run {command[0]!r}: {cause}", 127 if missing else 126)
    relay.start()
    recording.start()
    code = child.wait()
    recording.stop_clock()
    relay.drain(give_up=lambda: child.signalled_late)
    recording.finish(code, child.peak_memory, relay.stream_tails())
    return exit_like(code)


def _refuse(message: str, code: int) -> int:
    print(f"record-run: {message}", file=sys.stderr)
    return code


if __name__ == "__main__":
    sys.exit(main())
