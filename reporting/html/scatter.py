"""Figures that are plain SVG: dots, lines and labels between two axes."""

from dataclasses import dataclass, field

from .scales import Scale, Tick, is_number

__all__ = ["Dot", "Label", "Scale", "Scatter", "Tick", "is_number"]

LETTER_PIXELS = 6.3  # the width of a digit in a label
NARROWEST_PIXELS = 260  # of a figure's plot, as on a phone
_MOST_ROWS = 6  # of labels under the x axis


@dataclass
class Dot:
    """One point, in percent of each axis. Without a text, static/figures.js tells of it from its run's values."""

    x: float
    y: float
    text: str = ""
    run: int = -1
    style: str = ""


@dataclass
class Label:
    """Words at a place in a figure, moved by so many pixels down."""

    x: float
    text: str
    anchor: str
    down: int
    y: float = 0
    run: int = -1


@dataclass
class Scatter:
    """Dots and lines between two axes."""

    title: str
    note: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    dots: list[Dot]
    lines: list[tuple[str, str]] = field(default_factory=list)  # points, style
    axes: tuple[str, str] = ("", "")  # their names, for a picture that stands without the page
    columns: list[int] = field(default_factory=list)  # which of its section's columns of values it shows
    labels: list[Label] = field(default_factory=list)  # of dots

    @property
    def left(self) -> int:
        """The pixels that the y axis's labels need."""
        return max([56, *(round(LETTER_PIXELS * len(tick.text)) + 8 for tick in self.y_ticks)])

    def x_labels(self) -> list[Label]:
        """The x axis's labels. One that would touch its neighbour in the narrowest figure goes a row lower."""
        labels, ends = [], [-100.0] * _MOST_ROWS
        for tick in self.x_ticks:
            anchor, start, end = extent(tick.at, tick.text, before=15, after=4)
            row = next((row for row, taken in enumerate(ends) if start > taken + 2), None)
            if row is not None:
                ends[row] = end
                labels.append(Label(tick.at, tick.text, anchor, 16 + 13 * row))
        return labels


def extent(at: float, text: str, before: float = 0, after: float = 0) -> tuple[str, float, float]:
    """A label's anchor, start and end, in percent of the narrowest plot. It may stick out by `before` and `after`."""
    width = 100 * LETTER_PIXELS * len(text) / NARROWEST_PIXELS
    if at + width / 2 > 100 + after:
        return "end", at - width, at
    if at - width / 2 < -before:
        return "start", at, at + width
    return "middle", at - width / 2, at + width / 2
