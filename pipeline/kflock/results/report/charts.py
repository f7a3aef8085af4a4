"""The report's pictures."""

import colorsys
from collections.abc import Sequence

import htpy as h
import numpy as np

from kflock.arrays import Floats, Labels
from kflock.results.report.canvas import Canvas, text

_PALETTE = "#2a6fbb #e8762c #2e9e5b #d13b40 #8b63c7 #8c5a44 #e068b8 #6b7280 #b0a416 #17a8be"
_COLOURS = _PALETTE.split()
_GOLDEN_RATIO = 0.618034  # as a step in hue, it keeps any run of further colours far apart
_LIGHTNESSES = (0.38, 0.5, 0.62)
_MOST_NUMBERED = 60  # more numbers, or dots on a curve, would run into each other
_FEW_POINTS = 500  # which get larger dots
_WIDE = (960, 600)
_FLAT = (960, 300)
_SMALL = (480, 280)


def colour(label: int) -> str:
    """Returns a cluster's colour."""
    if label < len(_COLOURS):
        return _COLOURS[label]
    channels = colorsys.hls_to_rgb(label * _GOLDEN_RATIO % 1, _LIGHTNESSES[label % len(_LIGHTNESSES)], 0.65)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)


def scatter(points: Floats, labels: Labels, centers: Floats, names: Sequence[str]) -> h.Element:
    """Draws rows and centres of one or two coordinates, which have these names."""
    if points.shape[1] == 1:  # each cluster gets a line of its own
        jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(labels))
        points = np.column_stack([points, labels + jitter])
        centers = np.column_stack([centers, np.arange(len(centers))])
        names = [names[0], "cluster"]
    xs, ys = np.concatenate([points, centers]).T
    canvas = Canvas(xs, ys, _WIDE)
    radius = 4.5 if len(points) < _FEW_POINTS else 2.6
    marks = [canvas.many_dots(points, radius, [colour(label) for label in labels.tolist()], "rows")]
    is_numbered = len(centers) <= _MOST_NUMBERED
    for label, (x, y) in enumerate(centers.tolist()):
        marks.append(canvas.dot(x, y, 11 if is_numbered else 2.5, colour(label), "center", f"cluster {label}"))
        if is_numbered:
            marks.append(text(canvas.x(x), canvas.y(y) + 4, label, "middle inverse"))
    return canvas.svg(marks, *names)


def curves(
    series: Sequence[tuple[list[float], list[float]]],
    across: str,
    up: str,
    marked: Sequence[tuple[float, float, str]] = (),
) -> h.Element:
    """Draws a line for each pair of xs and ys, and a ring with a word at each marked point."""
    every_x = [x for xs, _ in series for x in xs]
    every_y = [y for _, ys in series for y in ys]
    canvas = Canvas(every_x, every_y, _SMALL, whole_xs=True)
    marks = []
    for number, (xs, ys) in enumerate(series):
        marks.append(canvas.line(xs, ys, colour(number)))
        if len(xs) <= _MOST_NUMBERED:
            for x, y in zip(xs, ys, strict=True):
                marks.append(canvas.dot(x, y, 3, colour(number), hint=f"{across} {x}: {y:.6g}"))
    for x, y, word in marked:
        is_near_top = canvas.y(y) < 40
        marks.append(canvas.dot(x, y, 7, "none", "ring"))
        marks.append(text(canvas.x(x), canvas.y(y) + (22 if is_near_top else -12), word, "middle strong"))
    return canvas.svg(marks, across, up)


def dendrogram(linkage: Floats) -> h.Element:
    """Draws the tree of the clusters."""
    count = len(linkage) + 1
    merges = [(int(left), int(right), height) for left, right, height, _ in linkage.tolist()]
    leaves = [[label] for label in range(count)]  # under each node, from left to right
    for left, right, _ in merges:
        leaves.append(leaves[left] + leaves[right])
    order = leaves[-1]

    canvas = Canvas([-0.5, count - 0.5], [0, linkage[:, 2].max()], _FLAT)
    xs = np.argsort(order).tolist()
    heights = [0.0] * count
    marks = []
    for left, right, height in merges:
        corner_xs = [xs[left], xs[left], xs[right], xs[right]]
        marks.append(canvas.line(corner_xs, [heights[left], height, height, heights[right]], "#667"))
        xs.append((xs[left] + xs[right]) / 2)
        heights.append(height)
    is_numbered = count <= _MOST_NUMBERED
    for x, label in enumerate(order):
        marks.append(canvas.dot(x, 0, 5 if is_numbered else 2, colour(label), hint=f"cluster {label}"))
    canvas.x.ticks = [(canvas.x(x), str(label)) for x, label in enumerate(order)] if is_numbered else []
    return canvas.svg(marks, "cluster", "Ward distance")


def bars(values: Sequence[float], up: str) -> h.Element:
    """Draws a bar for each cluster."""
    canvas = Canvas([-0.5, len(values) - 0.5], [0, *values], _SMALL, whole_xs=True)
    width = f"{0.7 * (canvas.x(1) - canvas.x(0)):.1f}"
    marks = []
    for label, value in enumerate(values):
        upright = f"M{canvas.x(label):.1f} {canvas.y(0):.1f}V{canvas.y(value):.1f}"
        marks.append(h.path(d=upright, stroke=colour(label), stroke_width=width))
    return canvas.svg(marks, "cluster", up)
