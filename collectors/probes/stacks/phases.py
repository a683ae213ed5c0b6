"""Tells from a stack which phase a light step is in, since no hook says so there."""

from collections import Counter

from .frames import Frame, Stack

_MOST_FRAMES = 5000
_FEWEST_SAMPLES = 3
_MOSTLY = 0.9
_INNERMOST = 40  # frames
# torch's functions, for lines that no detailed step has shown: the phase, and how many frames out the calling line is.
_BY_FUNCTION = {"backward": ("backward", 1), "_call_impl": ("forward", 2)}


class StackPhases:
    """Remembers in which phases each frame was sampled on detailed steps."""

    def __init__(self) -> None:
        self._seen: dict[Frame, Counter[str]] = {}

    def learn(self, stack: Stack, phase: str) -> None:
        """Takes a sample of a detailed step."""
        for frame in stack[-_INNERMOST:]:
            if frame not in self._seen and len(self._seen) < _MOST_FRAMES:
                self._seen[frame] = Counter()
            if frame in self._seen:
                self._seen[frame][phase] += 1

    def phase_of(self, stack: Stack, default: str) -> str:
        """The phase of the innermost frame that keeps to one."""
        telling = next((index for index, (_, function, _) in enumerate(stack) if function in _BY_FUNCTION), None)
        if telling is not None:
            # Frames further out are in every phase, though a few samples may have met them in only one.
            default, to_caller = _BY_FUNCTION[stack[telling][1]]
            stack = stack[max(0, telling - to_caller) :]
        for frame in reversed(stack):
            if (seen := self._seen.get(frame)) and (total := seen.total()) >= _FEWEST_SAMPLES:
                phase = max(seen, key=seen.__getitem__)
                if seen[phase] >= _MOSTLY * total:
                    return phase
        return default
