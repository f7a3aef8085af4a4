"""The report's pictures, as inline SVG. All text is escaped here."""

import colorsys
import math
from collections.abc import Sequence
from html import escape

import numpy as np

from kflock.arrays import Floats, Labels
from kflock.results.tree import leaf_order

_PALETTE = (
    "#2a6fbb",
    "#e8762c",
    "#2e9e5b",
    "#d13b40",
    "#8b63c7",
    "#8c5a44",
    "#e068b8",
    "#6b7280",
    "#b0a416",
    "#17a8be",
)
_LEFT, _RIGHT, _TOP, _BOTTOM = 88, 18, 14, 46
_MOST_NUMBERED = 60


def colour(label: int) -> str:
    if label < len(_PALETTE):
        return _PALETTE[label]
    channels = colorsys.hls_to_rgb(label * 0.618034 % 1, (0.38, 0.5, 0.62)[label % 3], 0.65)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)


def _text(x: float, y: float, words: object, style: str = "middle", turn: bool = False) -> str:
    place = f'transform="translate({x:.1f} {y:.1f}) rotate(-90)"' if turn else f'x="{x:.1f}" y="{y:.1f}"'
    return f'<text {place} class="{style}">{escape(str(words))}</text>'


class _Axis:
    def __init__(self, values: Sequence[float] | Floats, first: float, last: float, whole: bool = False) -> None:
        low, high = float(np.min(values)), float(np.max(values))
        margin = (high - low) * 0.04 or abs(low) * 0.04 or 1
        self._low, self._span, self._first, self._last = low - margin, high - low + 2 * margin, first, last
        power = 10.0 ** math.floor(math.log10(self._span / 7))
        step = max(next(power * factor for factor in (1, 2, 5, 10) if self._span / (power * factor) <= 7), float(whole))
        counts = range(math.ceil(self._low / step), math.floor((self._low + self._span) / step) + 1)
        digits = min(max(math.ceil(math.log10(max(abs(low), abs(high), step) / step)) + 1, 4), 12)
        self.ticks = [(self(count * step), f"{count * step:.{digits}g}") for count in counts]

    def __call__(self, value: float) -> float:
        return self._first + (value - self._low) / self._span * (self._last - self._first)


class _Chart:
    def __init__(
        self, xs: Sequence[float] | Floats, ys: Sequence[float] | Floats, size: tuple[int, int], whole: bool = False
    ) -> None:
        self._width, self._height = size
        self.floor = self._height - _BOTTOM
        self.x, self.y = _Axis(xs, _LEFT, self._width - _RIGHT, whole), _Axis(ys, self.floor, _TOP)
        self.marks: list[str] = []

    def line(self, xs: Sequence[float], ys: Sequence[float], stroke: str) -> None:
        points = " ".join(f"{self.x(x):.1f},{self.y(y):.1f}" for x, y in zip(xs, ys, strict=True))
        self.marks.append(f'<polyline points="{points}" stroke="{stroke}"/>')

    def dot(self, x: float, y: float, radius: float, fill: str, style: str = "", title: str = "") -> None:
        hint = f"<title>{escape(title)}</title>" if title else ""
        place = f'cx="{self.x(x):.1f}" cy="{self.y(y):.1f}"'
        self.marks.append(f'<circle {place} r="{radius}" fill="{fill}" class="{style}">{hint}</circle>')

    def svg(self, across: str, up: str) -> str:
        frame = [
            f'<path class="grid" d="M{_LEFT} {y:.1f}H{self._width - _RIGHT}"/>{_text(_LEFT - 6, y + 4, name, "end")}'
            for y, name in self.y.ticks
        ]
        frame += [_text(x, self.floor + 16, name) for x, name in self.x.ticks]
        frame += [
            _text((_LEFT + self._width) / 2, self._height - 8, across[:80]),
            _text(12, self.floor / 2, up[:60], turn=True),
        ]
        title = escape(f"{up} against {across}")
        box = f"0 0 {self._width} {self._height}"
        return f'<svg viewBox="{box}" role="img" aria-label="{title}">{"".join(frame + self.marks)}</svg>'


def scatter(points: Floats, labels: Labels, centers: Floats, names: Sequence[str]) -> str:
    if points.shape[1] == 1:  # each cluster gets a line of its own
        jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(labels))
        points, centers = (
            np.column_stack([points, labels + jitter]),
            np.column_stack([centers, np.arange(len(centers))]),
        )
        names = [names[0], "cluster"]
    xs, ys = np.concatenate([points, centers]).T
    chart = _Chart(xs, ys, (960, 600))
    for (x, y), label in zip(points.tolist(), labels.tolist(), strict=True):
        chart.dot(x, y, 4.5 if len(points) < 500 else 2.6, colour(label), "row")
    numbered = len(centers) <= _MOST_NUMBERED
    for label, (x, y) in enumerate(centers.tolist()):
        chart.dot(x, y, 11 if numbered else 2.5, colour(label), "center", f"cluster {label}")
        chart.marks += [_text(chart.x(x), chart.y(y) + 4, label, "middle inverse")] * numbered
    return chart.svg(*names)


def curves(
    series: Sequence[tuple[list[float], list[float]]],
    across: str,
    up: str,
    marked: Sequence[tuple[float, float, str]] = (),
) -> str:
    chart = _Chart([x for xs, _ in series for x in xs], [y for _, ys in series for y in ys], (480, 280), whole=True)
    for number, (xs, ys) in enumerate(series):
        chart.line(xs, ys, colour(number))
        for x, y in list(zip(xs, ys, strict=True)) * (len(xs) <= 60):
            chart.dot(x, y, 3, colour(number), title=f"{across} {x}: {y:.6g}")
    for x, y, words in marked:
        chart.dot(x, y, 7, "none", "ring")
        chart.marks.append(_text(chart.x(x), chart.y(y) + (22 if chart.y(y) < 40 else -12), words, "middle strong"))
    return chart.svg(across, up)


def dendrogram(linkage: Floats) -> str:
    count, order = len(linkage) + 1, leaf_order(linkage)
    chart = _Chart([-0.5, count - 0.5], [0, linkage[:, 2].max()], (960, 300))
    places, heights = [*np.argsort(order).tolist()], [0.0] * count
    for left, right, height in ((int(merge[0]), int(merge[1]), merge[2]) for merge in linkage):
        chart.line(
            [places[left], places[left], places[right], places[right]],
            [heights[left], height, height, heights[right]],
            "#667",
        )
        places.append((places[left] + places[right]) / 2)
        heights.append(height)
    for place, label in enumerate(order):
        chart.dot(place, 0, 5 if count <= _MOST_NUMBERED else 2, colour(label), title=f"cluster {label}")
    chart.x.ticks = [(chart.x(place), str(label)) for place, label in enumerate(order) if count <= _MOST_NUMBERED]
    return chart.svg("cluster", "Ward distance")


def bars(values: Sequence[float], up: str) -> str:
    """One for each cluster."""
    chart = _Chart([-0.5, len(values) - 0.5], [0, *values], (480, 280), whole=True)
    for label, value in enumerate(values):
        stroke = f'stroke="{colour(label)}" stroke-width="{0.7 * (chart.x(1) - chart.x(0)):.1f}"'
        chart.marks.append(f'<path d="M{chart.x(label):.1f} {chart.y(0):.1f}V{chart.y(value):.1f}" {stroke}/>')
    return chart.svg("cluster", up)
