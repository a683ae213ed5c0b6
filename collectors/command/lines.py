"""Turns one stream of output into whole, masked lines, as a terminal would be left showing them."""

import re

from ..store.secrets import Masker, first_words

LONGEST_LINE = 16_000  # characters; a script's printed settings fit
_REDRAW_SECONDS = 5.0  # a bar may be the only place where a long epoch shows its loss
_CONTEXT_CHARS = 8000  # enough for a private key
_BREAK = re.compile(r"(\n|\r|\x08+|\x1b\[\d{0,3}[AF])")
_CONTROL = re.compile(r"\x1b\[[0-?]{0,40}[ -/]?[@-~]|\x1b\][^\x07\x1b]{0,500}(?:\x07|\x1b\\)|[\x00-\x08\x0b-\x1f\x7f]")


class LineReader:
    """Of a line that is redrawn, it gives the last state and one every few seconds."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._before = ""  # the text above, where a secret or its name may have begun
        self._unfinished = ""
        self._drawn = ""  # what the line showed when the cursor last went back
        self._kept_redraw = ""
        self._kept_at: float | None = None
        self._moved_up = self._lacks_start = False

    def read(self, text: str, now: float) -> str:
        """The lines that this text completes, each with its line end."""
        # A chunk may end in the middle of an escape sequence, so the unfinished part is split again.
        *parts, rest = _BREAK.split(self._unfinished + text)
        self._unfinished = rest[: 2 * LONGEST_LINE]
        lines = []
        for part, ending in zip(parts[::2], parts[1::2], strict=True):
            line = _CONTROL.sub("", part[: 2 * LONGEST_LINE])
            if self._lacks_start:
                self._lacks_start = False
            elif ending == "\n":
                lines += self._end_line(line)
            else:
                lines += self._redraw(line, now)
                self._moved_up |= ending.startswith("\x1b")
        return self._masked(lines)

    def finish(self) -> str:
        """The last line, if the stream ended without a line end."""
        self._moved_up = False
        return self.read("\n", 0.0) if self._unfinished or self._drawn else ""

    def skip(self) -> None:
        """Some text is missing here. The halves of lines around it go too, since half a secret is not recognised."""
        self._unfinished, self._drawn, self._lacks_start = "", "", True

    def _end_line(self, line: str) -> list[str]:
        drawn, moved_up = self._drawn, self._moved_up
        if moved_up and not line.strip():  # nested bars go down a line, draw, and go up again
            self._moved_up = False
            return []
        kept, self._drawn, self._kept_redraw, self._moved_up = self._kept_redraw, "", "", False
        line = line if line.strip() else drawn
        return [] if line and line == kept else [line]

    def _redraw(self, line: str, now: float) -> list[str]:
        if not line.strip():
            return self._wipe() if line else []
        self._drawn = line
        if self._kept_at is None:
            self._kept_at = now
        if now - self._kept_at < _REDRAW_SECONDS:
            return []
        self._kept_at, self._kept_redraw = now, line
        return [line]

    def _wipe(self) -> list[str]:
        """A bar is overwritten with spaces, as tqdm's with `leave=False` is after each epoch."""
        if self._drawn in ("", self._kept_redraw):
            return []
        self._kept_redraw = self._drawn
        return [self._drawn]

    def _masked(self, lines: list[str]) -> str:
        if not lines:
            return ""
        text = "".join(f"{line if len(line) <= LONGEST_LINE else _shortened(line)}\n" for line in lines)
        before, self._before = self._before, (self._before + text)[-_CONTEXT_CHARS:]
        masked = self._masker.mask_after(before, text)
        return masked if masked.endswith("\n") else f"{masked}\n"


def _shortened(line: str) -> str:
    return f"{first_words(line, LONGEST_LINE)} …"
