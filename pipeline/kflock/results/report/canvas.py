"""A chart's frame and its marks, as inline SVG."""

import math
from collections.abc import Sequence

import htpy as h
import numpy as np
from markupsafe import Markup

from kflock.arrays import Floats

type Values = Sequence[float] | Floats

# The margins around the plot, in pixels.
_LEFT = 88
_RIGHT = 18
_TOP = 14
_BOTTOM = 46
_PADDING = 0.04  # of an axis's range, so that no mark lies on the frame
_MOST_TICKS = 7
_LONGEST_NAME = 60  # characters of an axis's name that fit beside the plot


def text(x: float, y: float, words: object, style: str = "middle") -> h.Element:
    """Returns words at a point, in pixels."""
    return h.text(x=f"{x:.1f}", y=f"{y:.1f}", class_=style)[str(words)]


class Axis:
    """Maps values to the pixels from `first` to `last`, and has ticks at round values: whole ones, with `whole`."""

    def __init__(self, values: Values, first: float, last: float, whole: bool = False) -> None:
        low = float(np.min(values))
        high = float(np.max(values))
        padding = (high - low) * _PADDING or abs(low) * _PADDING or 1
        self._low = low - padding
        self._span = high - low + 2 * padding
        self._first = first
        self._last = last

        power = 10.0 ** math.floor(math.log10(self._span / _MOST_TICKS))
        step = next(power * factor for factor in (1, 2, 5, 10) if self._span / (power * factor) <= _MOST_TICKS)
        if whole:
            step = max(step, 1.0)
        counts = range(math.ceil(self._low / step), math.floor((self._low + self._span) / step) + 1)
        digits_that_differ = math.ceil(math.log10(max(abs(low), abs(high), step) / step)) + 1
        digits = min(max(digits_that_differ, 4), 12)
        self.ticks = [(self(count * step), f"{count * step:.{digits}g}") for count in counts]

    def __call__(self, value: float) -> float:
        """Returns a value's pixel."""
        return self._first + (value - self._low) / self._span * (self._last - self._first)


class Canvas:
    """Two axes that span some values, on which marks are placed by value."""

    def __init__(self, xs: Values, ys: Values, size: tuple[int, int], whole_xs: bool = False) -> None:
        self._width, self._height = size
        self._floor = self._height - _BOTTOM
        self.x = Axis(xs, _LEFT, self._width - _RIGHT, whole_xs)
        self.y = Axis(ys, self._floor, _TOP)

    def line(self, xs: Sequence[float], ys: Sequence[float], colour: str) -> h.Element:
        """Returns a line through some points."""
        points = " ".join(f"{self.x(x):.1f},{self.y(y):.1f}" for x, y in zip(xs, ys, strict=True))
        return h.polyline(points=points, stroke=colour)

    def dot(self, x: float, y: float, radius: float, colour: str, style: str = "", hint: str = "") -> h.Element:
        """Returns a dot, which shows its hint under the pointer."""
        circle = h.circle(cx=f"{self.x(x):.1f}", cy=f"{self.y(y):.1f}", r=str(radius), fill=colour, class_=style)
        return circle[h.title[hint]] if hint else circle

    def many_dots(self, points: Floats, radius: float, colours: Sequence[str], style: str) -> h.Element:
        """Returns thousands of dots. Written as one string of numbers, they are far quicker than elements."""
        circles = (
            f'<circle cx="{self.x(x):.1f}" cy="{self.y(y):.1f}" r="{radius}" fill="{colour}"/>'
            for (x, y), colour in zip(points.tolist(), colours, strict=True)
        )
        return h.g(class_=style)[Markup("".join(circles))]

    def svg(self, marks: h.Node, across: str, up: str) -> h.Element:
        """Returns the whole chart, with the axes under these names."""
        grid = [h.path(class_="grid", d=f"M{_LEFT} {y:.1f}H{self._width - _RIGHT}") for y, _ in self.y.ticks]
        turned = f"translate(12 {self._floor / 2:.1f}) rotate(-90)"
        return h.svg(viewBox=f"0 0 {self._width} {self._height}", role="img", aria_label=f"{up} against {across}")[
            grid,
            [text(_LEFT - 6, y + 4, name, "end") for y, name in self.y.ticks],
            [text(x, self._floor + 16, name) for x, name in self.x.ticks],
            text((_LEFT + self._width) / 2, self._height - 8, across[:_LONGEST_NAME]),
            h.text(transform=turned, class_="middle")[up[:_LONGEST_NAME]],
            marks,
        ]
